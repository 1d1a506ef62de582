use crate::{settings::Settings, supervisor::supervise};
use miette::miette;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// Symphony workflow files to run, each as a project
    #[arg(value_name = "WORKFLOW.md")]
    workflows: Vec<PathBuf>,
    /// The configuration [default: config.toml here, else WORKFLOW.md here]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write the log files under DIR/log, instead of in data_dir
    #[arg(long, value_name = "DIR")]
    logs_root: Option<PathBuf>,
    /// Symphony's flag for its dashboard, which Downbeat does not serve
    #[arg(long, hide = true)]
    port: Option<u16>,
    /// Symphony requires this; Downbeat does not
    #[arg(long = "i-understand-that-this-will-be-running-without-the-usual-guardrails", hide = true)]
    _acknowledged: bool,
}

pub async fn run(arguments: Arguments) -> miette::Result<()> {
    let (usual, symphonys) = (Path::new("config.toml"), PathBuf::from("WORKFLOW.md"));
    let settings = match (&arguments.workflows[..], arguments.config.as_deref()) {
        ([], None) if !usual.exists() && symphonys.exists() => Settings::of_workflows(&[symphonys], None)?,
        ([], config) => Settings::load(config.unwrap_or(usual))?,
        (workflows, config) => Settings::of_workflows(workflows, config)?,
    };
    let folders = crate::workspace::Folders::create(&settings.data_dir).map_err(|failure| miette!("{failure}"))?;
    super::start_logging(&arguments.logs_root.unwrap_or(folders.private()).join("log"), true)?;
    let mut projects = settings.project_names().into_iter().filter_map(|name| settings.project(&name).ok());
    if arguments.port.is_some() || settings.dashboard().is_some() || projects.any(|project| project.listen.is_some()) {
        tracing::warn!("This version has no dashboard or HTTP API, so nothing listens on the port that was asked for.");
    }
    supervise(settings, super::stop_signal()?).await.map_err(|failure| miette!("{failure}"))?;
    tracing::info!("Downbeat has stopped");
    Ok(())
}
