//! Lets another process, the job runner's, run a command in a workspace's sandbox.

use super::{Sandbox, Workspace};
use crate::{
    codex::Codex,
    model::*,
    process::{Child, Family, MARKER, looks_secret},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ffi::OsString, path::Path, process::Stdio, time::Duration};

#[derive(Serialize, Deserialize)]
struct Cell {
    /// How Codex is started.
    program: OsString,
    arguments: Vec<OsString>,
    env: BTreeMap<String, String>,
    /// What `setup` does not get, and what the command does not get beside that.
    hidden: Vec<String>,
    lent: Vec<String>,
    setup: Option<String>,
    is_unsandboxed: bool,
}

impl Workspace {
    /// A command line that takes a script as its last argument, and the file that it reads first.
    pub fn cell(&self, is_unsandboxed: bool) -> Outcome<(Vec<String>, tempfile::TempPath)> {
        let (shell, hidden) = Sandbox::command(self, &self.family)?;
        let (shell, settings) = (shell.as_std(), &self.site.settings);
        let env =
            shell.get_envs().filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value?.to_str()?.to_owned())));
        let is_secret = |name: &&String| looks_secret(name) || self.site.secrets.variables.contains(*name);
        let cell = Cell {
            program: shell.get_program().into(),
            arguments: shell.get_args().map(OsString::from).collect(),
            env: env.filter(|(name, _)| !hidden.contains(name)).collect(),
            lent: settings.pass_env.keys().filter(is_secret).cloned().collect(),
            hidden,
            setup: settings.setup.clone(),
            is_unsandboxed,
        };
        let file =
            tempfile::NamedTempFile::new_in(self.site.folders.cells()).during("data_dir could not be written to")?;
        serde_json::to_writer(&file, &cell).during("data_dir could not be written to")?;
        let program = std::env::current_exe().during("Downbeat cannot find its own program")?;
        let via = [program.as_path(), "in-cell".as_ref(), file.path()].map(|word| word.to_string_lossy().into_owned());
        Ok((via.into(), file.into_temp_path()))
    }
}

/// Runs the project's `setup` and then `script` in this folder, printing what they print. Returns the exit code.
pub async fn run_in_cell(file: &Path, script: &str) -> Outcome<i32> {
    let text = std::fs::read(file).during("Whoever asked for this job is gone")?;
    // It may hold a token that was lent to `setup`.
    let _read_once = std::fs::remove_file(file);
    let cell: Cell = serde_json::from_slice(&text).during("The job's sandbox could not be read")?;
    let env = cell.env.iter().map(|(name, value)| (name.into(), value.into()));
    let family = Family::new(cell.env.get(MARKER).cloned().unwrap_or_default(), env);
    let folder = std::env::current_dir().during("The job's checkout is gone")?;
    let mut codex =
        Codex::connect(Child::spawn(family.command(&cell.program).args(&cell.arguments))?, Duration::from_secs(60))
            .await?;
    if let Some(setup) = &cell.setup
        && let failed @ (..=-1 | 1..) = codex.stream(setup, &folder, &cell.hidden).await?
    {
        println!("\nThe project's setup, `{setup}`, failed.");
        return Ok(failed);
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
