//! Lets another process, a job's or a person's, use a workspace's sandbox.

use super::{Purpose, Sandbox, Site, Workspace};
use crate::{
    codex::Codex,
    model::*,
    process::{Child, Family, MARKER},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

/// A command line and its whole environment, for another process to start.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    program: OsString,
    arguments: Vec<OsString>,
    env: BTreeMap<String, String>,
    folder: Option<PathBuf>,
}

impl Launch {
    fn of(command: &tokio::process::Command, without: &[String]) -> Self {
        let command = command.as_std();
        let env = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value?.to_str()?.to_owned())));
        Self {
            program: command.get_program().into(),
            arguments: command.get_args().map(OsString::from).collect(),
            env: env.filter(|(name, _)| !without.contains(name)).collect(),
            folder: command.get_current_dir().map(PathBuf::from),
        }
    }

    /// In the caller's terminal.
    pub fn in_terminal(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        let terminal = std::env::vars_os().filter(|(name, _)| {
            name.to_str().is_some_and(|name| name.contains("TERM") || name.starts_with("TMUX") || name == "LANG")
        });
        command
            .args(&self.arguments)
            .env_clear()
            .envs(&self.env)
            .envs(terminal)
            .current_dir(self.folder.clone().unwrap_or(".".into()));
        command
    }
}

#[derive(Serialize, Deserialize)]
struct Cell {
    codex: Launch,
    /// What `setup` does not get, and what the command does not get beside that.
    hidden: Vec<String>,
    lent: Vec<String>,
    setup: Option<String>,
    is_unsandboxed: bool,
}

impl Workspace {
    /// Codex's own interface on that thread, in the agent's sandbox. It outlives Downbeat.
    pub fn hands_on(&self, thread: &str) -> Outcome<Launch> {
        let server = &self.site.settings.workflow.codex.command;
        let program = server.rsplit_once(" app-server").map_or(server.as_str(), |(program, _)| program);
        let (mut shell, hidden) = Sandbox::command(self, &self.family.apart(), &format!("{program} resume"))?;
        shell.args(["-c", &format!("shell_environment_policy.exclude={}", serde_json::json!(hidden)), thread]);
        Ok(Launch::of(&shell, &[]))
    }
}

/// A clean checkout for one job, which goes when this is dropped.
pub struct Bench {
    pub workspace: Workspace,
    /// A command line that takes the job's script as its last argument.
    pub via: Vec<String>,
    cell: tempfile::TempPath,
    _folder: tempfile::TempDir,
}

impl Bench {
    pub async fn new(
        site: &Arc<Site>,
        branch: &str,
        commit: Option<&str>,
        command: &str,
        is_check: bool,
    ) -> Outcome<Self> {
        let (mut workspace, _folder) = Workspace::scratch(site)?;
        workspace.purpose = if is_check { Purpose::Check } else { Purpose::Work };
        workspace.check_out(branch, commit).await?;
        workspace.copy_files()?;
        let settings = &site.settings;
        let (shell, hidden) = Sandbox::command(&workspace, &workspace.family, &settings.workflow.codex.command)?;
        let cell = Cell {
            codex: Launch::of(&shell, &hidden),
            lent: workspace.lent(),
            hidden,
            setup: settings.setup.clone(),
            is_unsandboxed: crate::policy::is_listed(command, &settings.rules.unsandboxed),
        };
        let file = tempfile::NamedTempFile::new_in(site.folders.cells()).during("data_dir could not be written to")?;
        serde_json::to_writer(&file, &cell).during("data_dir could not be written to")?;
        let program = std::env::current_exe().during("Downbeat cannot find its own program")?;
        let via = [program.as_path(), "in-cell".as_ref(), file.path()].map(|word| word.to_string_lossy().into_owned());
        Ok(Self { workspace, via: via.into(), cell: file.into_temp_path(), _folder })
    }

    /// If not, the job's failure says nothing about the commit.
    pub fn had_a_sandbox(&self) -> bool {
        !self.cell.exists()
    }
}

/// Runs the project's `setup` and then `script` in this folder, printing what they print. Returns the exit code.
pub async fn run_in_cell(file: &Path, script: &str) -> Outcome<i32> {
    let text = std::fs::read(file).during("Whoever asked for this job is gone")?;
    let cell: Cell = serde_json::from_slice(&text).during("The job's sandbox could not be read")?;
    let env = cell.codex.env.iter().map(|(name, value)| (name.into(), value.into()));
    let family = Family::new(cell.codex.env.get(MARKER).cloned().unwrap_or_default(), env);
    let folder = std::env::current_dir().during("The job's checkout is gone")?;
    let mut codex = Codex::connect(
        Child::spawn(family.command(&cell.codex.program).args(&cell.codex.arguments))?,
        Duration::from_secs(60),
    )
    .await?;
    // It may hold a token that was lent to `setup`, and its absence says that the sandbox came up.
    let _read_once = std::fs::remove_file(file);
    // A registry's hiccup is not worth waking the agent for.
    if let Some(setup) = &cell.setup
        && codex.stream(setup, &folder, &cell.hidden).await? != 0
    {
        tokio::time::sleep(Duration::from_secs(3)).await;
        if let failed @ (..=-1 | 1..) = codex.stream(setup, &folder, &cell.hidden).await? {
            println!("\nThe project's setup, `{setup}`, failed twice. If your commit is not the cause, `ask`.");
            return Ok(failed);
        }
    }
    let code = if cell.is_unsandboxed {
        let mut shell = family.command("sh");
        cell.lent.iter().for_each(|name| _ = shell.env_remove(name));
        shell.args(["-c", script]).stdin(Stdio::null()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
        Child::spawn(&mut shell)?.0.wait().await.during("The command could not be waited for")?.code().unwrap_or(1)
    } else {
        codex.stream(script, &folder, &[cell.hidden, cell.lent].concat()).await?
    };
    codex.close().await;
    Ok(code)
}
