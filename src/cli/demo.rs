use crate::demo::{Options, play};
use miette::{IntoDiagnostic, WrapErr};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also play the person, and exit once every sample issue is Done
    #[arg(long)]
    auto: bool,
    /// Let your own Codex do the work, instead of a script
    #[arg(long)]
    codex: bool,
    /// Serve the page on this port of 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn demo(arguments: Arguments) -> miette::Result<()> {
    let options = Options { auto: arguments.auto, real_codex: arguments.codex, port: arguments.port.unwrap_or(0) };
    play(options, super::stop_signal()?).await.into_diagnostic().wrap_err("The demo failed")
}
