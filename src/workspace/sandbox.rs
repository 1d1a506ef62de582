//! Codex, started in a workspace with its limits, and the commands that Downbeat runs through it.

use super::{Purpose, Workspace};
use crate::{
    codex::{Codex, Profile},
    model::*,
    process::{Child, Family, MARKER, Output, looks_secret},
    settings::{Access, ProjectSettings, Settings},
};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

/// For a project's `setup`.
const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);
const GIT_TIMEOUT: Duration = Duration::from_secs(600);
/// The home folder is read-only, so package managers keep their files in the project's cache.
const CACHES: [(&str, &str); 15] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("npm_config_store_dir", "pnpm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("PNPM_HOME", "pnpm-home"),
    ("COREPACK_HOME", "corepack"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("GOMODCACHE", "go-mod"),
    ("GOCACHE", "go-build"),
    ("GRADLE_USER_HOME", "gradle"),
];

/// What an agent must not get hold of.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    /// The variables that hold Downbeat's own.
    pub variables: BTreeSet<String>,
    /// `.env`, and every project's workspaces and copied files.
    pub paths: Vec<PathBuf>,
    /// Settings, which an agent could otherwise rewrite if they are in the temporary folder.
    pub settings: Vec<PathBuf>,
}

impl Secrets {
    /// Whether a variable is one of them, or a copy of one.
    pub fn hides(&self, settings: &Settings, name: &OsStr, value: &OsStr) -> bool {
        self.variables
            .iter()
            .any(|secret| name == &**secret || settings.environment.get(secret).is_some_and(|own| value == &*own))
    }

    pub(super) fn withheld<'a>(&'a self, project: &'a ProjectSettings) -> impl Iterator<Item = &'a str> {
        let is_name = |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.variables.iter().filter(is_name).filter(|name| !project.pass_env.contains_key(*name)).map(String::as_str)
    }
}

pub struct Sandbox {
    pub codex: Codex,
    /// Variables that Codex may need, such as its API key, and that commands do not get.
    pub hidden: Vec<String>,
    pub(super) folder: PathBuf,
    setup: Option<String>,
    family: Family,
}

impl Sandbox {
    pub async fn start(workspace: &Workspace) -> Outcome<Self> {
        let (settings, family) = (&workspace.site.settings, workspace.family.branch());
        let (mut shell, hidden) = Self::command(workspace, &family, &settings.workflow.codex.command)?;
        let codex = Codex::connect(Child::spawn(&mut shell)?, settings.workflow.codex.read_timeout).await?;
        Ok(Self { codex, hidden, folder: workspace.path.clone(), setup: settings.setup.clone(), family })
    }

    /// What starts Codex, and the variables to hide from its commands.
    pub(super) fn command(
        workspace: &Workspace,
        family: &Family,
        program: &str,
    ) -> Outcome<(tokio::process::Command, Vec<String>)> {
        let settings = &workspace.site.settings;
        let codex = &settings.workflow.codex;
        let mut shell = workspace.shell(family, codex.login_shell, &format!("exec {} \"$@\"", program.trim()));
        shell.args(profile(workspace, family)?.arguments());
        let hidden =
            family.variables().filter(|name| looks_secret(name)).chain(workspace.site.secrets.withheld(settings));
        let mut hidden: Vec<_> =
            hidden.filter(|name| !settings.pass_env.contains_key(*name)).map(String::from).collect();
        hidden.extend(workspace.lent().into_iter().filter(|_| workspace.purpose == Purpose::Reading));
        Ok((shell, hidden))
    }

    /// Runs a project's own command.
    pub async fn build(&mut self, command: &str) -> Outcome<Output> {
        self.codex.exec(command, &[], &self.folder, &self.hidden, BUILD_TIMEOUT).await
    }

    /// Runs one of Downbeat's scripts. The agent can tamper with what it prints.
    pub(super) async fn script(&mut self, what: &str, script: &str, arguments: &[&str]) -> Outcome<String> {
        self.codex.exec(script, arguments, &self.folder, &self.hidden, GIT_TIMEOUT).await?.success(what)
    }

    /// Shows that a commit will work here, and runs the project's `setup`.
    pub async fn set_up(&mut self) -> Outcome {
        let probe =
            "folder=.; test -e .git/HEAD && folder=.git; touch $folder/downbeat-probe && rm $folder/downbeat-probe";
        self.script("Writing to the workspace from Codex's sandbox", probe, &[]).await?;
        match self.setup.clone() {
            Some(setup) => self.build(&setup).await?.success(format!("The project's setup, `{setup}`,")).map(drop),
            None => Ok(()),
        }
    }

    /// Shows the agent what others have pushed, and follows them where that loses nothing.
    pub(super) async fn catch_up(&mut self, branch: &str) -> Outcome {
        let script = r#"rm -f .git/index.lock; git fetch -q --prune origin; git merge -q --ff-only "refs/remotes/origin/$1"; true"#;
        self.script("Updating the workspace", script, &[branch]).await.map(drop)
    }

    /// Ends Codex and whatever it started.
    pub async fn close(self) {
        self.codex.close().await;
        self.family.end().await;
    }
}

fn profile(workspace: &Workspace, family: &Family) -> Outcome<Profile> {
    let site = &workspace.site;
    let (settings, folders) = (&site.settings, &site.folders);
    let is_read_only = workspace.purpose == Purpose::Reading;
    let cache =
        folders.caches().join(if workspace.purpose == Purpose::Check { ".checks" } else { "" }).join(&settings.name);
    make_cache(&cache).during(format!("{} could not be made", cache.display()))?;
    let mut env: Vec<(String, String)> =
        CACHES.iter().map(|(name, folder)| (name.to_string(), cache.join(folder).to_string_lossy().into())).collect();
    env.extend(workspace.own_env());
    env.extend([(MARKER.into(), family.name.clone()), ("GIT_CONFIG_PARAMETERS".into(), git_settings(settings))]);
    let real = |paths: &[PathBuf]| paths.iter().filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>();
    let own = [folders.private(), folders.workspaces(), folders.caches(), site.root()?];
    Ok(Profile {
        workspace: workspace.path.clone(),
        read_only: is_read_only || settings.workflow.codex.access == Access::ReadOnly,
        network: !is_read_only && settings.workflow.codex.network,
        writable: [&settings.workflow.codex.writable[..], &[cache]].concat(),
        readable: [real(&site.secrets.settings), vec![folders.root.clone()]].concat(),
        denied: outermost([real(&site.secrets.paths), own.into()].concat()),
        allows_docker: !settings.rules.unsandboxed.is_empty(),
        allows_ssh_agent: settings.pass_env.contains_key("SSH_AUTH_SOCK"),
        env,
    })
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

fn make_cache(cache: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(cache.parent().unwrap_or(cache))?;
    // After this an agent can write there, and Downbeat no longer does.
    if std::fs::create_dir(cache).is_ok() {
        std::fs::create_dir(cache.join("cargo"))?;
        let cargo = std::env::var_os("CARGO_HOME")
            .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".cargo"), PathBuf::from);
        if cargo.join("config.toml").exists() {
            std::os::unix::fs::symlink(cargo.join("config.toml"), cache.join("cargo/config.toml"))?;
        }
    }
    Ok(())
}

/// Makes `git commit` work without the user's signing key, or without a user.
fn git_settings(settings: &ProjectSettings) -> String {
    let mut lines = vec!["commit.gpgsign=false", "tag.gpgsign=false"];
    let global = std::env::var_os("GIT_CONFIG_GLOBAL")
        .map_or_else(git2::Config::open_default, |file| git2::Config::open(file.as_ref()));
    if global.and_then(|config| config.get_string("user.email")).is_err() {
        lines.extend(["user.name=Downbeat", "user.email=downbeat@users.noreply.github.com"]);
    }
    if ["GITHUB_TOKEN", "GH_TOKEN"].iter().any(|token| settings.pass_env.contains_key(*token)) {
        lines.extend([
            "credential.https://github.com.helper=",
            r#"credential.https://github.com.helper=!f() { echo username=x-access-token; echo "password=${GH_TOKEN:-$GITHUB_TOKEN}"; }; f"#,
            "url.https://github.com/.insteadOf=git@github.com:",
        ]);
    }
    lines.iter().map(|line| format!("'{line}'")).collect::<Vec<_>>().join(" ")
}
