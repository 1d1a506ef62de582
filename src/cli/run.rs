use super::{LogFormat, failed};
use crate::{settings::Settings, supervisor::supervise, web, workspace::Folders};
use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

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
    /// How the log is written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "DOWNBEAT_LOG_FORMAT", ignore_case = true)]
    log_format: LogFormat,
    /// The port of the dashboard and the HTTP API. 0 takes any free one
    #[arg(long)]
    port: Option<u16>,
    /// Symphony requires this; Downbeat does not
    #[arg(long = "i-understand-that-this-will-be-running-without-the-usual-guardrails", hide = true)]
    _acknowledged: bool,
}

pub async fn run(arguments: Arguments) -> miette::Result<()> {
    let settings = Settings::find(&arguments.workflows, arguments.config.as_deref())?;
    let folders = Folders::create(&settings.data_dir).map_err(failed)?;
    super::start_logging(&arguments.logs_root.unwrap_or(folders.private()).join("log"), Some(arguments.log_format))?;
    settings.environment.overrides().iter().for_each(|hint| tracing::warn!("{hint}"));
    let of_workflows = settings.project_names().into_iter().filter_map(|name| settings.project(&name).ok()?.listen);
    let mut addresses =
        Vec::from_iter(settings.dashboard().map_or_else(|| of_workflows.collect(), |own| BTreeSet::from([own])));
    if let Some(port) = arguments.port {
        addresses = vec![SocketAddr::new(addresses.first().map_or(Ipv4Addr::LOCALHOST.into(), SocketAddr::ip), port)];
    }
    supervise(settings, super::stop_signal()?, async |hub| web::serve(hub, &addresses).await).await.map_err(failed)?;
    tracing::info!("Downbeat has stopped");
    Ok(())
}
