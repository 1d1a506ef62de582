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
mod host;
mod mirror;
mod port;
mod reading;
mod sandbox;
mod saving;

pub use cell::{Bench, Launch, run_in_cell};
pub use export::Snapshot;
pub use folders::Folders;
pub use host::{Host, Waiting, run_in_pod};
pub use mirror::{Mirror, Mirrors};
pub use sandbox::{Sandbox, Secrets};

use crate::{
    model::*,
    process::{self, Family},
    settings::ProjectSettings,
};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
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
    root: PathBuf,
    pub path: PathBuf,
    pub purpose: Purpose,
    pub host: Host,
    family: Family,
    port: port::Lease,
    /// The folder that goes with it, if it is for one use.
    scrap: Option<PathBuf>,
    is_closed: AtomicBool,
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

/// Which workspace is wanted.
pub enum Wanted<'a> {
    /// The task's own, which may not exist yet.
    Own(&'a Task),
    /// An empty folder for one use.
    Scratch(Purpose),
    /// An empty folder to read in. A planner's host keeps its thread, and a reviewer's nothing.
    Reading { name: &'a str, planner: Option<&'a Task> },
}

impl Site {
    /// With links resolved, since the sandbox's rules go by real paths.
    async fn root(&self, host: &Host) -> Outcome<PathBuf> {
        if host.name.is_none() {
            let root = &self.settings.workspace_root;
            return fs::create_dir_all(root)
                .and_then(|()| root.canonicalize())
                .during(format!("{} could not be made", root.display()));
        }
        let home = host.variable("HOME").unwrap_or_default();
        let typed = self.settings.worker.root.as_deref().map(|root| home.join(root.strip_prefix("~").unwrap_or(root)));
        let root = typed.unwrap_or(host.folders.workspaces().join(&self.settings.name));
        let real = host
            .sh("Making the workspaces' folder", r#"mkdir -p "$1" && cd "$1" && pwd -P"#, &[&root.to_string_lossy()])
            .await?;
        Ok(real.trim_end().into())
    }

    /// The project's workspaces on a host, whoever made them. The visit also clears what a killed Downbeat left there.
    pub async fn workspaces(self: &Arc<Self>, host: Option<&str>) -> Outcome<Vec<PathBuf>> {
        let visit = Workspace::enter(self, host, Wanted::Scratch(Purpose::Work), &drop).await?;
        let names = visit.host.sh("Listing the workspaces", r#"ls "$1""#, &[&visit.root.to_string_lossy()]).await;
        visit.close().await;
        Ok(names?.lines().map(|name| visit.root.join(name)).collect())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let (host, scrap) = (self.host.clone(), self.scrap.clone());
        match (&host.name, self.is_closed.load(Ordering::Relaxed)) {
            (None, _) => scrap.iter().for_each(|scrap| _ = remove_now(scrap)),
            (Some(_), false) => drop(tokio::spawn(async move { host.leave(scrap.as_deref()).await })),
            (Some(_), true) => {}
        }
    }
}

impl Workspace {
    /// Ends whatever an earlier run left running in it. `host` is `None` for this machine.
    pub async fn enter(
        site: &Arc<Site>,
        host: Option<&str>,
        wanted: Wanted<'_>,
        waiting: Waiting<'_>,
    ) -> Outcome<Self> {
        let (task, purpose) = match wanted {
            Wanted::Own(task) => (Some(task), Purpose::Work),
            Wanted::Scratch(purpose) => (None, purpose),
            Wanted::Reading { planner, .. } => (planner, Purpose::Reading),
        };
        let once = format!("{}-{:x}", host::owner(site), fastrand::u64(..));
        let what = task.map_or(once.clone(), |task| task.id().0.clone());
        let mut workspace = Self {
            site: site.clone(),
            root: PathBuf::new(),
            path: PathBuf::new(),
            purpose,
            host: Host::new(site, host, &what, task.is_some())?,
            family: site.family.branch(),
            port: port::Lease::take(&what)?,
            scrap: None,
            is_closed: false.into(),
        };
        let mut env = site.settings.pass_env.clone();
        env.retain(|name, _| {
            name != "SSH_AUTH_SOCK" && (purpose != Purpose::Reading || !workspace.lent().contains(name))
        });
        workspace.host.enter(env, waiting).await?;
        workspace.root = site.root(&workspace.host).await?;
        let folders = &workspace.host.folders;
        (workspace.path, workspace.scrap) = match wanted {
            Wanted::Own(task) => {
                (task.work.workspace.clone().unwrap_or(workspace.root.join(folder_name(&task.issue.key))), None)
            }
            Wanted::Scratch(_) => (folders.scratch().join(&once), Some(folders.scratch().join(&once))),
            Wanted::Reading { name, .. } => {
                (folders.readings().join(&once).join(folder_name(name)), Some(folders.readings().join(&once)))
            }
        };
        let Self { path, root, .. } = &workspace;
        let outside = format!("{} does not lie inside {}. Remove it.", path.display(), root.display());
        if path.file_name().is_none() || path == root {
            return Err(Failure::Refused(outside));
        }
        let script =
            if workspace.scrap.is_some() { r#"mkdir -p "$1""# } else { r#"test ! -L "$1" || { echo "$2"; exit 1; }"# };
        workspace.host.sh("Finding the workspace", script, &[&path.to_string_lossy(), &outside]).await?;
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
        self.host.folders.making().join(text::digest(&self.path.to_string_lossy()))
    }

    /// Runs a script outside the sandbox, with the workspace as `$1` and that marker as `$2`.
    async fn sh(&self, what: &str, script: &str) -> Outcome<String> {
        self.host.sh(what, script, &[&self.path.to_string_lossy(), &self.unfinished_marker().to_string_lossy()]).await
    }

    pub async fn is_ready(&self) -> Outcome<bool> {
        let found = self.host.real(&[self.path.clone(), self.unfinished_marker()]).await?;
        Ok(matches!(found[..], [Some(_), None]))
    }

    /// Makes the workspace if it is not ready, and starts Codex in it. The mirror must have been fetched.
    pub async fn open(&self, branch: &str) -> Outcome<Sandbox> {
        let is_new = self.scrap.is_some() || !self.is_ready().await?;
        if is_new {
            let script = format!(r#"echo "$1" > "$2" && {{ {} }} && mkdir "$1""#, host::REMOVE);
            self.sh("Making the workspace", &script).await?;
            if self.is_cloned_by_downbeat() {
                self.check_out(branch, None).await?;
            }
            self.hook(Hook::AfterCreate).await?;
            self.copy_files().await?;
        }
        let mut sandbox = Sandbox::start(self).await?;
        if is_new {
            sandbox.set_up().await?;
            self.host.remove(&self.unfinished_marker()).await?;
        } else if let Some((mirror, _)) = self.site.mirror.as_ref().filter(|_| self.is_cloned_by_downbeat()) {
            mirror.ship(&self.host, None).await?;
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
        let Some(script) = script else { return Ok(()) };
        let can_run = match hook {
            Hook::AfterRun => self.is_ready().await?,
            _ => self.host.real(std::slice::from_ref(&self.path)).await? != [None],
        };
        if !can_run {
            return Ok(());
        }
        // The usual ways for a repository to make git run a program.
        let guard = "export GIT_CONFIG_PARAMETERS=\"'core.hooksPath=/dev/null' 'core.fsmonitor=false'\"\n";
        let words = self.shell(true, &format!("{}{script}", if hook == Hook::AfterCreate { "" } else { guard }));
        let done = process::run(&mut self.command(&self.family, &words), "", hooks.timeout).await?;
        self.host.judge(&format!("The {name} hook"), done).map(drop)
    }

    /// A command line. A login shell's profile may export secrets again and reset the PATH, which is undone.
    fn shell(&self, login: bool, script: &str) -> Vec<String> {
        let mut words = vec!["env".to_owned()];
        words.extend(self.own_env().map(|(name, value)| format!("{name}={value}")));
        if login {
            let secrets = self.site.secrets.withheld(&self.site.settings).collect::<Vec<_>>().join(" ");
            let script = format!("unset {secrets}; PATH=$DOWNBEAT_PATH:$PATH; cd \"$0\" || exit\n{script}");
            let path = format!("DOWNBEAT_PATH={}", self.host.variable("PATH").unwrap_or_default().display());
            words.extend([path, "bash".into(), "-lc".into(), script]);
        } else {
            words.extend(["sh", "-c", script].map(String::from));
        }
        words.into_iter().chain([self.path.to_string_lossy().into()]).collect()
    }

    /// A command line that gets no lent secret.
    fn shell_without_lent(&self, script: &str) -> Vec<String> {
        let unset = self.lent().into_iter().flat_map(|name| ["-u".into(), name]);
        ["env".into()].into_iter().chain(unset).chain(self.shell(false, script)).collect()
    }

    fn command(&self, family: &Family, words: &[String]) -> tokio::process::Command {
        self.host.command(family, &self.path, &Vec::from_iter(words.iter().map(String::as_str)))
    }

    /// Copies a plain file out, to a place that no agent can write. No path or link leads out of the workspace.
    pub async fn get_to(&self, path: &Path, most: u64, to: &Path) -> Outcome {
        self.host.get(&self.path, path, most, fs::File::create(to).during("data_dir could not be written to")?).await
    }

    /// The repository's instructions for agents, which Codex does not load from a folder it distrusts.
    pub async fn agent_instructions(&self) -> Outcome<String> {
        let copy =
            tempfile::NamedTempFile::new_in(self.site.folders.private()).during("data_dir could not be written to")?;
        for name in ["AGENTS.override.md", "AGENTS.md"] {
            match self.get_to(Path::new(name), 256 << 10, copy.path()).await {
                Err(Failure::Refused(_)) => {}
                copied => {
                    let text = copied.map(|()| fs::read_to_string(copy.path()).unwrap_or_default())?;
                    return Ok(format!("# The repository's AGENTS.md\n\n{text}"));
                }
            }
        }
        Ok(String::new())
    }

    /// Ends every process that was started for the workspace, and lets go of its host.
    pub async fn close(&self) {
        self.family.end().await;
        self.is_closed.store(true, Ordering::Relaxed);
        self.host.leave(self.scrap.as_deref()).await.unwrap_or_else(|failure| tracing::warn!("{failure}"));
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
