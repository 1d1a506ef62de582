//! The sandbox, as arguments for Codex.

use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// The agent's profile, and the one for commands that Downbeat itself runs in a workspace.
pub(super) const AGENT: &str = "downbeat";
pub(super) const OWN: &str = "downbeat-own";

/// Where people usually keep credentials, from their home folder.
const CREDENTIALS: [&str; 27] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".vault-token",
    ".password-store",
    ".claude",
    ".claude.json",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".config/gh",
    ".config/gcloud",
    ".config/op",
    ".config/git/credentials",
    ".local/share/keyrings",
    ".bash_history",
    ".zsh_history",
    "Library/Keychains",
];
/// Codex's login, settings and transcripts. Its skills and helper programs stay readable.
const CODEX_PRIVATE: [&str; 10] = [
    "auth.json",
    ".credentials.json",
    "config.toml",
    "sessions",
    "archived_sessions",
    "shell_snapshots",
    "memories",
    "log",
    "*.jsonl",
    "*.sqlite*",
];
/// Sockets in the user's runtime folder that hand out secrets or start programs.
const SESSION_SOCKETS: [&str; 4] = ["bus", "systemd", "keyring", "gnupg"];

pub fn codex_home() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".codex");
    std::env::var_os("CODEX_HOME").filter(|folder| !folder.is_empty()).map_or_else(home, PathBuf::from)
}

pub struct Profile {
    pub workspace: PathBuf,
    /// The agent may only read the workspace.
    pub read_only: bool,
    pub network: bool,
    pub writable: Vec<PathBuf>,
    /// Kept from being written, even inside the temporary folder.
    pub readable: Vec<PathBuf>,
    pub denied: Vec<PathBuf>,
    /// What exists of the [`secret_places`].
    pub secrets: Vec<PathBuf>,
    pub codex_home: PathBuf,
    /// Protecting what is not there would keep an agent from making its own clone.
    pub protected: Vec<&'static str>,
    /// Set for commands, but not for Codex itself, which runs outside the sandbox.
    pub env: Vec<(String, String)>,
}

impl Profile {
    pub fn arguments(&self) -> Vec<String> {
        // A trusted workspace could start programs outside the sandbox from its .codex/config.toml.
        let untrusted = Table::from_iter([(key(&self.workspace), toml::toml! { trust_level = "untrusted" }.into())]);
        let mut settings = vec![
            format!("permissions.{AGENT}={}", self.permissions(self.read_only, self.network)),
            format!("permissions.{OWN}={}", self.permissions(false, true)),
            format!("default_permissions=\"{AGENT}\""),
            format!("projects={}", Value::from(untrusted)),
            // Snapshots hold the environment, and are denied.
            "features.shell_snapshot=false".into(),
        ];
        settings.extend(
            self.env
                .iter()
                .map(|(name, value)| format!("shell_environment_policy.set.{name}={}", Value::from(value.as_str()))),
        );
        settings.into_iter().flat_map(|setting| ["-c".into(), setting]).collect()
    }

    fn permissions(&self, read_only: bool, network: bool) -> Value {
        // Codex would otherwise search all of its home folder for each command, and fail if a file there comes or goes.
        let mut files = toml::toml! { glob_scan_max_depth = 1 };
        let mut rule =
            |paths: &[PathBuf], access: &str| files.extend(paths.iter().map(|path| (key(path), access.into())));
        rule(&self.readable, "read");
        rule(&self.secrets, "deny");
        rule(&CODEX_PRIVATE.map(|name| self.codex_home.join(name)), "deny");
        // Beneath a denied folder Codex ignores "read", so the folder that holds the workspace must stay open.
        let denied = self.denied.iter().filter(|folder| !read_only || !self.workspace.starts_with(folder));
        rule(&denied.cloned().collect::<Vec<_>>(), "deny");
        if !read_only {
            rule(&self.writable, "write");
            rule(std::slice::from_ref(&self.workspace), "write");
            // Codex protects these by default, which breaks a commit, and a merge that touches them.
            let mut inside = toml::toml! { ".git" = "write" ".codex" = "write" ".agents" = "write" };
            inside.extend(self.protected.iter().map(|path| (path.to_string(), "read".into())));
            files.insert(":workspace_roots".into(), inside.into());
        }
        let base = if read_only { ":read-only" } else { ":workspace" };
        toml::toml! { extends = base filesystem = files network = { enabled = network } }.into()
    }
}

/// Where a machine with those variables may keep credentials.
pub fn secret_places(
    variable: impl Fn(&str) -> Option<PathBuf>,
    allows_docker: bool,
    allows_ssh_agent: bool,
) -> Vec<PathBuf> {
    let variable = |name| variable(name).filter(|path| path.is_absolute());
    let under = |folder: Option<PathBuf>, names: &[&str]| {
        folder.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect::<Vec<_>>()
    };
    let mut places =
        [under(variable("HOME"), &CREDENTIALS), under(variable("XDG_RUNTIME_DIR"), &SESSION_SOCKETS)].concat();
    places.extend(variable("SSH_AUTH_SOCK").filter(|_| !allows_ssh_agent));
    places.extend(variable("KUBECONFIG").iter().flat_map(std::env::split_paths));
    // In a pod: its own rights, and the Secret with Codex's login.
    places.extend(["/var/run/secrets/kubernetes.io".into(), "/login".into()]);
    // Docker's socket is as good as root. A denial holds even for an approved command.
    if !allows_docker {
        places.extend(under(Some("/var/run".into()), &["docker.sock"]));
        places.extend(under(variable("XDG_RUNTIME_DIR"), &["docker.sock", "podman"]));
    }
    places
}

fn key(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
