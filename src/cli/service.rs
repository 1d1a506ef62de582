use super::{Place, say};
use crate::platform::service::{Manager, Service};
use miette::{IntoDiagnostic, WrapErr, miette};
use std::path::Path;

/// A service starts with none of the user's variables. These find their tools and logins.
const CARRIED: [&str; 12] = [
    "PATH",
    "CODEX_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "XDG_DATA_HOME",
    "CAMPAIGN_JOBS",
    "KUBECONFIG",
    "LANG",
    "SSL_CERT_FILE",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start it now and at each login, under systemd or launchd, with this shell's PATH
    Install {
        /// Only print the service's file
        #[arg(long)]
        print: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Stop it, and remove the service
    Uninstall,
}

pub fn run(command: &Command) -> miette::Result<()> {
    let manager = Manager::here();
    let file = manager.file(&std::env::home_dir().ok_or_else(|| miette!("This user has no home folder"))?);
    let Command::Install { print, place } = command else {
        let _was_not_running = shell(&manager.stop(), &file);
        std::fs::remove_file(&file)
            .into_diagnostic()
            .wrap_err_with(|| format!("{} cannot be removed", file.display()))?;
        say("The service is stopped and removed. Your data stays.");
        return Ok(());
    };
    let definition = manager.definition(&describe(place)?);
    if *print {
        say(&definition);
        return Ok(());
    }
    let _was_not_running = shell(&manager.stop(), &file);
    let written =
        std::fs::create_dir_all(file.parent().unwrap_or(&file)).and_then(|()| std::fs::write(&file, definition));
    written.into_diagnostic().wrap_err_with(|| format!("{} cannot be written", file.display()))?;
    shell(manager.start(), &file)
        .wrap_err_with(|| format!("{} is written, but the service did not start", file.display()))?;
    say(&format!(
        "The service is installed as {}, and started. `downbeat status` shows how it stands.\n{}",
        file.display(),
        manager.advice()
    ));
    Ok(())
}

fn describe(place: &Place) -> miette::Result<Service> {
    let settings = place.settings()?;
    let mut needed = crate::supervisor::secrets(&settings).variables;
    for name in settings.project_names() {
        needed.extend(settings.project(&name)?.pass_env.into_keys());
    }
    let environment = &settings.environment;
    if let Some(name) = needed.iter().find(|name| environment.get(name).is_some() && !environment.is_in_file(name)) {
        let help = "Put it in a .env beside config.toml, as `downbeat init` does.";
        return Err(miette!(help = help, "{name} is only in this shell's environment, which a service does not get"));
    }
    let text = |path: std::io::Result<std::path::PathBuf>| {
        path.map(|path| path.to_string_lossy().into_owned()).into_diagnostic()
    };
    let mut command = vec![text(std::env::current_exe())?, "run".into()];
    if environment.file.is_some() {
        command.extend(["--config".into(), text(Ok(settings.path.clone()))?]);
    }
    command
        .extend(place.workflow.iter().map(|path| text(std::path::absolute(path))).collect::<miette::Result<Vec<_>>>()?);
    let env = CARRIED.into_iter().filter_map(|name| Some((name.into(), std::env::var(name).ok()?))).collect();
    Ok(Service { command, folder: text(Ok(settings.path.parent().unwrap_or(&settings.path).into()))?, env })
}

fn shell(script: &str, file: &Path) -> miette::Result<()> {
    let done = std::process::Command::new("sh").args(["-c", script]).arg(file).output().into_diagnostic()?;
    if done.status.success() {
        Ok(())
    } else {
        Err(miette!("`{script}`: {}", String::from_utf8_lossy(&done.stderr).trim()))
    }
}
