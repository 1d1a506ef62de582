//! The shape of `config.toml`.

use super::roles::Roles;
use crate::model::{Emoji, Risk};
use jiff::SignedDuration;
use serde::Deserialize;
use std::{
    borrow::Borrow,
    collections::BTreeMap,
    net::SocketAddr,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
};
use url::Url;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ConfigFile {
    pub data_dir: Option<PathBuf>,
    pub max_agents: Option<NonZeroUsize>,
    pub instructions: Option<String>,
    pub slack: Option<SlackFile>,
    pub linear: ServiceFile,
    pub github: ServiceFile,
    pub codex: CodexFile,
    pub dashboard: DashboardFile,
    pub daily_budget: BudgetFile,
    pub states: StatesFile,
    pub risk: RiskFile,
    pub roles: Roles,
    pub review: ReviewFile,
    pub brakes: BrakesFile,
    pub hooks: BTreeMap<Name, HookFile>,
    pub commands: BTreeMap<Name, CommandFile>,
    pub projects: BTreeMap<Name, ProjectFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SlackFile {
    pub channel: String,
    #[serde(default = "slack_api")]
    pub api_url: ApiUrl,
    #[serde(default)]
    pub owners: Vec<String>,
    #[serde(default)]
    pub allow: Vec<String>,
}

fn slack_api() -> ApiUrl {
    ApiUrl::usual("https://slack.com/api")
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServiceFile {
    pub api_url: Option<ApiUrl>,
    pub poll: Option<Wait>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CodexFile {
    pub command: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DashboardFile {
    pub listen: Option<SocketAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProjectFile {
    pub enabled: Option<bool>,
    pub linear_project: Option<String>,
    pub campaign: Option<PathBuf>,
    pub repo: Option<String>,
    pub base_branch: Option<String>,
    pub workflow: Option<PathBuf>,
    pub instructions: Option<String>,
    pub max_agents: Option<NonZeroUsize>,
    pub setup: Option<String>,
    pub copy: Copies,
    pub unsandboxed: Names,
    pub checks: BTreeMap<String, String>,
    pub pass_env: Names,
    pub linear_key_env: Option<String>,
    pub github_token_env: Option<String>,
    pub states: StatesFile,
    pub risk: RiskFile,
    pub roles: Roles,
    pub review: ReviewFile,
    pub brakes: BrakesFile,
    pub hooks: BTreeMap<Name, HookFile>,
    pub commands: BTreeMap<Name, CommandFile>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StatesFile {
    pub todo: Option<Names>,
    pub in_progress: Option<Names>,
    pub in_review: Option<Names>,
    pub rework: Option<Names>,
    pub merging: Option<Names>,
    pub done: Option<Names>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RiskFile {
    pub default: Option<RiskName>,
    pub normal: Names,
    pub high: Names,
    pub critical: Names,
}

/// In any letter case.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct RiskName(pub Risk);

impl TryFrom<String> for RiskName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        crate::model::word(&name).map(Self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReviewFile {
    pub bots: Option<Names>,
    pub ignore: Option<Names>,
    pub working: Option<Vec<Emoji>>,
    pub clean: Option<Vec<Emoji>>,
    pub findings: Option<Vec<Emoji>>,
    pub settle: Option<Wait>,
    pub patience: Option<Wait>,
    pub machine_rounds: Option<u32>,
    pub request: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BrakesFile {
    pub idle_turns: Option<NonZeroU32>,
    pub failures: Option<NonZeroU32>,
    pub tokens: Option<NonZeroU64>,
    pub time: Option<Wait>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BudgetFile {
    pub tokens: Option<NonZeroU64>,
    pub time: Option<Wait>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookFile {
    pub status: String,
    pub run: String,
    #[serde(default = "one_minute")]
    pub timeout: Wait,
    #[serde(default = "three")]
    pub attempts: u32,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandFile {
    pub run: String,
    #[serde(default = "one_minute")]
    pub timeout: Wait,
    pub help: Option<String>,
}

fn one_minute() -> Wait {
    Wait(SignedDuration::from_mins(1))
}

fn three() -> u32 {
    3
}

/// The name of a project, hook or command. It is typed in Slack and names a folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        is_plain.then_some(Self(name)).ok_or("use only letters, digits, `-`, `_` and `.` in this name")
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a text in quotes, or a list of them")]
pub(super) enum Names {
    One(String),
    Many(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Names {
    pub fn to_vec(&self) -> Vec<String> {
        match self {
            Self::One(name) => vec![name.clone()],
            Self::Many(names) => names.clone(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a list of paths, or a table of \"path in the workspace\" = \"source\"")]
pub(super) enum Copies {
    Paths(Names),
    Renamed(BTreeMap<PathBuf, PathBuf>),
}

impl Default for Copies {
    fn default() -> Self {
        Self::Paths(Names::default())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Wait(pub SignedDuration);

impl<'de> Deserialize<'de> for Wait {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sensible = SignedDuration::from_millis(10)..=SignedDuration::from_hours(100_000);
        let wait = SignedDuration::deserialize(deserializer).ok().filter(|wait| sensible.contains(wait));
        wait.map(Self)
            .ok_or_else(|| serde::de::Error::custom("write a time with its unit, such as \"30s\", \"20m\" or \"4h\""))
    }
}

/// An address that a secret may be sent to.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ApiUrl(pub Url);

impl ApiUrl {
    pub fn usual(address: &'static str) -> Self {
        Self(Url::parse(address).expect("a literal address"))
    }
}

impl TryFrom<String> for ApiUrl {
    type Error = &'static str;

    fn try_from(address: String) -> Result<Self, Self::Error> {
        let url = Url::parse(address.trim()).map_err(|_| "write a whole address, starting with https://")?;
        match url.scheme() {
            "https" | "http" if crate::net::is_private_channel(&url) => Ok(Self(url)),
            _ => Err("use https; plain http is accepted on loopback only"),
        }
    }
}
