//! The command line. Each command parses, calls and prints.

mod campaign;
mod demo;
mod doctor;
mod logging;
mod look;
mod place;
mod run;
mod service;

use clap::{CommandFactory, Parser, Subcommand};
use logging::{LogFormat, start_logging};
use miette::IntoDiagnostic;
use place::Place;
use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write config.toml and .env, or add projects to them, checking each answer
    Init(crate::setup::init::Init),
    /// Check all that `run` needs, and list what it would start. This changes nothing
    Doctor(doctor::Arguments),
    /// Start every project, and run until stopped
    Run(run::Arguments),
    /// Show what needs you, runs, waits and is blocked
    Status {
        /// Answer in JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Say why an issue is, or is not, moving
    Why(look::About),
    /// Show what an issue's agents were told, said and did
    Logs {
        #[command(flatten)]
        about: look::About,
        /// Go on showing what is added
        #[arg(short, long)]
        follow: bool,
    },
    /// Pause an issue's agent and work in its Codex thread yourself. Leaving hands it back
    Attach(look::About),
    /// Open the dashboard, and print its address with the token
    Dashboard(Place),
    /// Keep `downbeat run` running in the background
    #[command(subcommand)]
    Service(service::Command),
    /// Try Downbeat on sample projects, with no account and no network
    Demo(demo::Arguments),
    /// Land work only on evidence from the exact commit, in any git repository
    Campaign(campaign::Arguments),
    /// Work with the built-in workflow
    #[command(subcommand)]
    Workflow(Workflow),
    /// Print the JSON Schema of config.toml, for editors
    Schema,
    /// Print a script that completes commands in that shell
    Completions { shell: clap_complete::Shell },
    /// End what a killed Downbeat left running
    #[command(hide = true)]
    Reap { family: String },
    /// Run a job's command in its sandbox
    #[command(hide = true)]
    InCell {
        cell: std::path::PathBuf,
        #[arg(allow_hyphen_values = true)]
        script: String,
    },
    /// Run a script in a pod, as `ssh` does on a host
    #[command(hide = true)]
    InPod { namespace: String, pod: String, script: String },
    /// Stand in for `codex app-server`
    #[command(hide = true)]
    StandInCodex {
        #[arg(short)]
        config: Vec<String>,
        /// `resume THREAD`, for a shell in place of Codex's own interface
        resume: Vec<String>,
    },
}

#[derive(Subcommand)]
enum Workflow {
    /// Print it, to be saved as WORKFLOW.md and customised
    Print,
}

pub fn main() -> miette::Result<ExitCode> {
    if crate::campaign::is_called_by_name()
        && std::env::args_os().nth(1).is_none_or(|word| !["reap", "in-cell", "in-pod"].iter().any(|own| word == *own))
    {
        return Ok(campaign::main(parse()));
    }
    // A path that is broken across lines cannot be copied.
    miette::set_hook(Box::new(|_| Box::new(miette::MietteHandlerOpts::new().wrap_lines(false).build())))?;
    let done = match parse::<Cli>().command {
        Command::Campaign(arguments) => return Ok(campaign::main(arguments)),
        Command::Run(arguments) => block_on(run::run(arguments)),
        Command::Init(init) => block_on(async { init.run().await.map_err(failed) }),
        Command::Doctor(arguments) => return Ok(u8::from(!block_on(doctor::doctor(arguments))?).into()),
        Command::Status { json, place } => block_on(look::status(&place, json)),
        Command::Why(about) => block_on(look::why(&about)),
        Command::Logs { about, follow } => block_on(look::logs(&about, follow)),
        Command::Attach(about) => block_on(look::attach(&about)),
        Command::Dashboard(place) => block_on(look::dashboard(&place)),
        Command::Service(command) => service::run(&command),
        Command::Schema => std::io::stdout().write_all(crate::settings::schema().as_bytes()).into_diagnostic(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "downbeat", &mut script);
            std::io::stdout().write_all(&script).into_diagnostic()
        }
        Command::Demo(arguments) => block_on(demo::demo(arguments)),
        Command::Workflow(Workflow::Print) => {
            std::io::stdout().write_all(crate::settings::BUILT_IN.as_bytes()).into_diagnostic()
        }
        Command::Reap { family } => {
            crate::process::end_family(&family);
            Ok(())
        }
        Command::InCell { cell, script } => {
            let code = block_on(async { crate::workspace::run_in_cell(&cell, &script).await.into_diagnostic() })?;
            return Ok(u8::try_from(code).unwrap_or(1).into());
        }
        Command::InPod { namespace, pod, script } => {
            let ended = block_on(async { Ok(crate::workspace::run_in_pod(&namespace, &pod, &script).await) })?;
            return Ok(ended.inspect_err(|why| eprintln!("{why}")).unwrap_or(crate::process::UNREACHABLE as u8).into());
        }
        Command::StandInCodex { resume, .. } if !resume.is_empty() => {
            say(&resume.join(" "));
            std::process::Command::new("sh").status().map(drop).into_diagnostic()
        }
        Command::StandInCodex { config, .. } => {
            block_on(async { crate::demo::stand_in_codex(config).await.into_diagnostic() })
        }
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// A script that asked for JSON gets it for a wrong command line too.
fn parse<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|word| word == "--json") {
            let _reader_is_gone = writeln!(std::io::stdout(), "{:#}", serde_json::json!({"error": error.to_string()}));
            std::process::exit(2);
        }
        error.exit()
    })
}

/// One thread is plenty for waiting on others, and keeps memory small.
fn block_on<T>(work: impl Future<Output = miette::Result<T>>) -> miette::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default()).into_diagnostic()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Cancelled by Ctrl-C, SIGTERM or a closed terminal. A second signal ends the process at once.
fn stop_signal() -> miette::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, stop) = (signal(kind).into_diagnostic()?, stop.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() && !stop.is_cancelled() {
                stop.cancel();
            }
            std::process::exit(130);
        });
    }
    Ok(stop)
}

fn failed(failure: crate::model::Failure) -> miette::Report {
    miette::miette!("{failure}")
}

/// Prints text that agents or strangers may have written, which must not steer the terminal. False if nobody reads on.
fn say(text: &str) -> bool {
    writeln!(std::io::stdout(), "{}", strip_ansi_escapes::strip_str(text.replace('\t', "    "))).is_ok()
}

fn is_terminal() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}
