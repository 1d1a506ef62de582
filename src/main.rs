fn main() -> miette::Result<std::process::ExitCode> {
    downbeat::cli::main()
}
