//! Where agents work: a mirror for each repository and a clone for each issue.
//!
//! An agent can write to its workspace, git's own files included. So once a workspace has been
//! handed over, Downbeat runs nothing in it except through a [`Sandbox`], and reads from it only
//! with [`Workspace::get`]. Commits leave as a bundle, which the [`Mirror`] checks.

mod cell;
mod checkout;
mod export;
mod folders;
mod git;
mod mirror;
mod port;
mod reading;
mod sandbox;
mod saving;

pub use cell::{Bench, Launch, run_in_cell};
pub use export::Snapshot;
pub use folders::Folders;
pub use mirror::{Mirror, Mirrors};
pub use sandbox::{Sandbox, Secrets};

use crate::{
    model::*,
    process::{self, Family},
    settings::ProjectSettings,
};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

/// What all of a project's workspaces have in common.
pub struct Site {
    pub settings: ProjectSettings,
    pub folders: Folders,
    pub secrets: Secrets,
    /// With the branch that pull requests go to.
    pub mirror: Option<(Arc<Mirror>, String)>,
    /// Downbeat's environment, less its secrets.
    pub family: Family,
}

/// One folder, and the processes started for it.
pub struct Workspace {
    pub site: Arc<Site>,
    pub path: PathBuf,
    pub purpose: Purpose,
    family: Family,
    port: port::Lease,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Work,
    Reading,
    /// It has a package cache that no agent writes to, as settings there could make any check pass.
    Check,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hook {
    AfterCreate,
    BeforeRun,
    AfterRun,
    BeforeRemove,
}

/// Symphony's name for an issue's folder. The digest keeps apart keys that would read the same.
pub fn folder_name(key: &str) -> String {
    let safe = key.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    if safe == key { safe } else { format!("{safe}--{}", text::digest(key)) }
}

impl Site {
    /// With links resolved, since the sandbox's rules go by real paths.
    pub fn root(&self) -> Outcome<PathBuf> {
        let root = &self.settings.workspace_root;
        fs::create_dir_all(root)
            .and_then(|()| root.canonicalize())
            .during(format!("{} could not be made", root.display()))
    }
}

impl Workspace {
    /// The task's own folder, which may not exist yet.
    pub fn of(site: &Arc<Site>, task: &Task) -> Outcome<Self> {
        let root = site.root()?;
        let path = task.work.workspace.clone().unwrap_or_else(|| root.join(folder_name(&task.issue.key)));
        if path.is_symlink() || path.file_name().is_none() || path == root {
            return Err(Failure::Refused(format!(
                "{} does not lie inside {}. Remove it.",
                path.display(),
                root.display()
            )));
        }
        Self::at(site, path)
    }

    /// An empty folder for one use.
    pub fn scratch(site: &Arc<Site>) -> Outcome<(Self, tempfile::TempDir)> {
        let folder = tempfile::tempdir_in(site.folders.scratch()).during("A scratch folder could not be made")?;
        Ok((Self::at(site, folder.path().into())?, folder))
    }

    fn at(site: &Arc<Site>, path: PathBuf) -> Outcome<Self> {
        let mut workspace = Self {
            site: site.clone(),
            port: port::Lease::take(&path)?,
            path,
            purpose: Purpose::Work,
            family: site.family.branch(),
        };
        workspace.family = workspace.family.clone().with_env(workspace.own_env());
        Ok(workspace)
    }

    /// Keeps the servers and containers of agents that run side by side apart.
    fn own_env(&self) -> [(String, String); 2] {
        let name =
            format!("{}-{}", self.site.settings.name, self.path.file_name().unwrap_or_default().to_string_lossy());
        let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        [("PORT".into(), self.port.0.to_string()), ("COMPOSE_PROJECT_NAME".into(), name.trim_start_matches('-').into())]
    }

    /// The secrets among the variables that `pass_env` gives the agent.
    fn lent(&self) -> Vec<String> {
        let is_secret = |name: &&String| process::looks_secret(name) || self.site.secrets.variables.contains(*name);
        self.site.settings.pass_env.keys().filter(is_secret).cloned().collect()
    }

    /// While this file exists, the workspace is half made and holds no agent's work.
    fn unfinished_marker(&self) -> PathBuf {
        self.site.folders.making().join(text::digest(&self.path.to_string_lossy()))
    }

    pub fn is_ready(&self) -> bool {
        self.path.is_dir() && !self.unfinished_marker().exists()
    }

    /// Makes the workspace if it is not ready, and starts Codex in it. The mirror must have been fetched.
    pub async fn open(&self, branch: &str) -> Outcome<Sandbox> {
        let is_new = !self.is_ready();
        if is_new {
            fs::write(self.unfinished_marker(), self.path.as_os_str().as_encoded_bytes())
                .during("data_dir could not be written to")?;
            remove(&self.path).await?;
            fs::create_dir(&self.path).during(format!("{} could not be made", self.path.display()))?;
            if self.is_cloned_by_downbeat() {
                self.check_out(branch, None).await?;
            }
            self.hook(Hook::AfterCreate).await?;
            self.copy_files()?;
        }
        let mut sandbox = Sandbox::start(self).await?;
        if is_new {
            sandbox.set_up().await?;
            fs::remove_file(self.unfinished_marker()).during("data_dir could not be written to")?;
        } else if self.is_cloned_by_downbeat() {
            sandbox.catch_up(branch).await?;
        }
        self.hook(Hook::BeforeRun).await?;
        Ok(sandbox)
    }

    /// As in Symphony, a plain workflow's `after_create` gets an empty folder to clone into.
    fn is_cloned_by_downbeat(&self) -> bool {
        let workflow = &self.site.settings.workflow;
        self.site.mirror.is_some() && (workflow.is_managed() || workflow.hooks.after_create.is_none())
    }

    /// Hooks are the user's own, and run outside the sandbox.
    pub async fn hook(&self, hook: Hook) -> Outcome {
        let hooks = &self.site.settings.workflow.hooks;
        let (name, script) = match hook {
            Hook::AfterCreate => ("after_create", &hooks.after_create),
            Hook::BeforeRun => ("before_run", &hooks.before_run),
            Hook::AfterRun => ("after_run", &hooks.after_run),
            Hook::BeforeRemove => ("before_remove", &hooks.before_remove),
        };
        let Some(script) = script.as_ref().filter(|_| self.path.is_dir()) else { return Ok(()) };
        let mut shell = self.shell(&self.family, true, script);
        if hook != Hook::AfterCreate {
            // The usual ways for a repository to make git run a program.
            shell.env("GIT_CONFIG_PARAMETERS", "'core.hooksPath=/dev/null' 'core.fsmonitor=false'");
        }
        process::run(&mut shell, "", hooks.timeout).await?.success(format!("The {name} hook")).map(drop)
    }

    /// A login shell's profile may export secrets again and reset the PATH, which is undone.
    fn shell(&self, family: &Family, login: bool, script: &str) -> tokio::process::Command {
        let mut shell = family.command(if login { "bash" } else { "sh" });
        match login {
            true => {
                let secrets = self.site.secrets.withheld(&self.site.settings).collect::<Vec<_>>().join(" ");
                shell.env("DOWNBEAT_PATH", std::env::var_os("PATH").unwrap_or_default());
                shell.args(["-lc", &format!("unset {secrets}; PATH=$DOWNBEAT_PATH:$PATH; cd \"$0\" || exit\n{script}")])
            }
            false => shell.args(["-c", script]),
        };
        shell.arg(&self.path).current_dir(&self.path);
        shell
    }

    /// Opens a plain file. No path or link leads out of the workspace.
    pub fn get(&self, path: &Path, most: u64) -> Outcome<impl Read + use<>> {
        let refuse =
            |why: &dyn std::fmt::Display| Failure::Refused(format!("{} cannot be read: {why}.", path.display()));
        let mut options = OpenOptions::new();
        // Opening a pipe would otherwise wait for ever.
        options.read(true).custom_flags(nix::libc::O_NONBLOCK);
        let file =
            self.dir()?.open_with(path.strip_prefix(&self.path).unwrap_or(path), &options).map_err(
                |error| match error.kind() {
                    std::io::ErrorKind::PermissionDenied => refuse(&"it leads out of the workspace"),
                    _ => refuse(&error),
                },
            )?;
        match file.metadata().map_err(|error| refuse(&error))? {
            about if !about.is_file() => Err(refuse(&"it is not a file")),
            about if about.len() > most => Err(refuse(&format!("it is over the limit of {} KiB", most >> 10))),
            _ => Ok(file.take(most)),
        }
    }

    /// Copies a file out, to a place that no agent can write.
    pub async fn get_to(&self, path: &Path, most: u64, to: &Path) -> Outcome {
        let (mut from, to) = (self.get(path, most)?, to.to_owned());
        blocking(move || std::io::copy(&mut from, &mut fs::File::create(&to)?).map(drop))
            .await
            .during("A file could not be copied out of the workspace")
    }

    fn put(&self, path: &Path, content: &[u8]) -> Outcome {
        let dir = self.dir()?;
        let folders = path.parent().map_or(Ok(()), |parent| dir.create_dir_all(parent));
        folders
            .and_then(|()| dir.write(path, content))
            .during(format!("{} could not be written in the workspace", path.display()))
    }

    fn dir(&self) -> Outcome<Dir> {
        Dir::open_ambient_dir(&self.path, cap_std::ambient_authority())
            .during(format!("{} could not be opened", self.path.display()))
    }

    /// The repository's instructions for agents, which Codex does not load from a folder it distrusts.
    pub fn agent_instructions(&self) -> String {
        let file =
            ["AGENTS.override.md", "AGENTS.md"].into_iter().find_map(|name| self.get(Path::new(name), 256 << 10).ok());
        let text = file.and_then(|file| std::io::read_to_string(file).ok());
        text.map_or(String::new(), |text| format!("# The repository's AGENTS.md\n\n{text}"))
    }

    /// Ends every process that was started for the workspace.
    pub async fn close(&self) {
        self.family.end().await;
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

async fn remove(path: &Path) -> Outcome {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || remove_now(&path)).await.during("A removal failed")?
}

/// Removes a file or a folder. Build tools leave folders that their owner may not write to.
pub fn remove_now(path: &Path) -> Outcome {
    let removal = match fs::symlink_metadata(path) {
        Err(_) => Ok(()),
        Ok(about) if !about.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            std::process::Command::new("chmod").args(["-R", "u+rwX"]).arg(path).output()?;
            fs::remove_dir_all(path)
        }),
    };
    removal.during(format!("{} could not be removed", path.display()))
}

#[cfg(test)]
mod tests {
    use super::folder_name;

    #[test]
    fn keys_that_would_read_the_same_get_folders_of_their_own() {
        assert_eq!(folder_name("WEB-1.a_b"), "WEB-1.a_b");
        assert_eq!(folder_name("a/b"), "a_b--c14cddc033f64b9d");
        assert_ne!(folder_name("a/b"), folder_name("a?b"));
    }
}
