//! The shape of a workflow's YAML. As in Symphony, unknown keys are ignored and null means default.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map of settings")]
pub(super) struct FrontMatter {
    #[serde(deserialize_with = "or_default")]
    pub tracker: Tracker,
    #[serde(deserialize_with = "or_default")]
    pub polling: Polling,
    #[serde(deserialize_with = "or_default")]
    pub workspace: Workspace,
    #[serde(deserialize_with = "or_default")]
    pub hooks: Hooks,
    #[serde(deserialize_with = "or_default")]
    pub agent: Agent,
    #[serde(deserialize_with = "or_default")]
    pub codex: Codex,
    #[serde(deserialize_with = "or_default")]
    pub worker: Worker,
    #[serde(deserialize_with = "or_default")]
    pub server: Server,
    #[serde(deserialize_with = "or_default")]
    pub downbeat: Downbeat,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Tracker {
    pub kind: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub provider: Provider,
    // The older spellings of `provider`'s keys.
    pub endpoint: Option<String>,
    pub api_key: Option<String>,
    pub project_slug: Option<String>,
    pub assignee: Option<String>,
    pub required_labels: Option<Vec<String>>,
    pub active_states: Option<Vec<String>>,
    pub terminal_states: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Provider {
    pub endpoint: Option<String>,
    pub api_key: Option<String>,
    pub project_slug: Option<String>,
    pub assignee: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Polling {
    /// Checked, and no more: the shared poll is quicker and cheaper than any that Symphony allows.
    #[serde(rename = "interval_ms")]
    _interval_ms: Option<NonZeroU64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Workspace {
    pub root: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Hooks {
    pub after_create: Option<String>,
    pub before_run: Option<String>,
    pub after_run: Option<String>,
    pub before_remove: Option<String>,
    pub timeout_ms: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Agent {
    pub max_concurrent_agents: Option<NonZeroUsize>,
    pub max_concurrent_agents_by_state: Option<BTreeMap<String, NonZeroUsize>>,
    pub max_turns: Option<NonZeroU32>,
    pub max_retry_backoff_ms: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Codex {
    pub command: Option<String>,
    pub approval_policy: Option<Value>,
    pub thread_sandbox: Option<String>,
    pub turn_sandbox_policy: Option<SandboxPolicy>,
    pub turn_timeout_ms: Option<NonZeroU32>,
    pub read_timeout_ms: Option<NonZeroU32>,
    pub stall_timeout_ms: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SandboxPolicy {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub network_access: Option<Value>,
    pub writable_roots: Option<Vec<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Worker {
    pub ssh_hosts: Option<Vec<String>>,
    pub max_concurrent_agents_per_host: Option<std::num::NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Server {
    pub port: Option<u16>,
    pub host: Option<std::net::IpAddr>,
}

/// Downbeat's own keys, which Symphony ignores.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Downbeat {
    pub managed: bool,
    pub linear_graphql: Option<bool>,
    pub pass_env: Vec<String>,
}
