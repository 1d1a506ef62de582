fn main() -> miette::Result<()> {
    downbeat::cli::main()
}
