//! The shape of `config.toml`. Its comments are what editors show.

use super::roles::Roles;
use crate::model::{Emoji, Risk};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use std::{
    borrow::Borrow,
    collections::BTreeMap,
    net::SocketAddr,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
};
use url::Url;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Downbeat's config.toml")]
pub(super) struct ConfigFile {
    /// The database, mirrors, workspaces and logs.
    pub data_dir: Option<PathBuf>,
    /// Agents at once, over all projects.
    pub max_agents: Option<NonZeroUsize>,
    /// Added to every project's prompt.
    pub instructions: Option<String>,
    pub slack: Option<SlackFile>,
    pub linear: ServiceFile,
    pub github: ServiceFile,
    pub codex: CodexFile,
    pub dashboard: DashboardFile,
    /// Where agents run, if not on this machine.
    pub worker: super::worker::WorkerFile,
    /// Over all projects, from local midnight.
    pub daily_budget: BudgetFile,
    /// What each stage is called in Linear.
    pub states: StatesFile,
    /// Which work needs a reviewer, or its owner's approval.
    pub risk: RiskFile,
    /// The model for each role and risk.
    pub roles: Roles,
    /// How a pull request's reviews are read.
    pub review: ReviewFile,
    /// When an issue is parked.
    pub brakes: BrakesFile,
    /// Programs that run when an issue enters a state.
    pub hooks: BTreeMap<Name, HookFile>,
    /// Programs that people run from a card's thread.
    pub commands: BTreeMap<Name, CommandFile>,
    pub projects: BTreeMap<Name, ProjectFile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SlackFile {
    /// A name, an ID or a link.
    pub channel: String,
    #[serde(default = "slack_api")]
    pub api_url: ApiUrl,
    /// Who is called when nobody is assigned: names, addresses or IDs.
    #[serde(default)]
    pub owners: Vec<String>,
    /// The IDs of guests and outsiders who are obeyed all the same.
    #[serde(default)]
    pub allow: Vec<String>,
}

pub(super) fn slack_api() -> ApiUrl {
    ApiUrl::usual("https://slack.com/api")
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServiceFile {
    pub api_url: Option<ApiUrl>,
    pub poll: Option<Wait>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CodexFile {
    /// How Codex's app server is started.
    pub command: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DashboardFile {
    /// The address of the dashboard and the HTTP API.
    pub listen: Option<SocketAddr>,
    /// Names by which it is reached, beside localhost and its addresses.
    pub hosts: Names,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProjectFile {
    pub enabled: Option<bool>,
    /// The Linear project's link.
    pub linear_project: Option<String>,
    /// A repository with a campaign, in place of `linear_project` and `repo`.
    pub campaign: Option<PathBuf>,
    /// The GitHub repository's address.
    pub repo: Option<String>,
    /// Where pull requests go.
    pub base_branch: Option<String>,
    /// A Symphony WORKFLOW.md.
    pub workflow: Option<PathBuf>,
    /// Added to this project's prompt.
    pub instructions: Option<String>,
    /// Agents at once in this project.
    pub max_agents: Option<NonZeroUsize>,
    /// Run in the sandbox, in each new workspace and before each job.
    pub setup: Option<String>,
    /// Untracked files for each workspace, which are never pushed.
    pub copy: Copies,
    /// Commands that may run outside the sandbox. This trusts the repository's code.
    pub unsandboxed: Names,
    /// Commands, by name, that must pass on a commit before it is published.
    pub checks: BTreeMap<String, String>,
    /// Variables that the agent gets, although they look like secrets.
    pub pass_env: Names,
    /// The variable that holds this project's Linear key.
    pub linear_key_env: Option<String>,
    /// The variable that holds this project's GitHub token.
    pub github_token_env: Option<String>,
    pub worker: super::worker::WorkerFile,
    pub states: StatesFile,
    pub risk: RiskFile,
    pub roles: Roles,
    pub review: ReviewFile,
    pub brakes: BrakesFile,
    pub hooks: BTreeMap<Name, HookFile>,
    pub commands: BTreeMap<Name, CommandFile>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StatesFile {
    pub todo: Option<Names>,
    pub in_progress: Option<Names>,
    pub in_review: Option<Names>,
    pub rework: Option<Names>,
    pub merging: Option<Names>,
    pub done: Option<Names>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RiskFile {
    /// For an issue without a risk label.
    pub default: Option<RiskName>,
    /// Globs for the files whose change has at least this risk.
    pub normal: Names,
    /// Globs for the files whose change has at least this risk.
    pub high: Names,
    /// Globs for the files whose change has this risk.
    pub critical: Names,
}

/// In any letter case.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("examples" = ["low", "normal", "high", "critical"]))]
pub(super) struct RiskName(#[schemars(with = "String")] pub Risk);

impl TryFrom<String> for RiskName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        crate::model::word(&name).map(Self)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReviewFile {
    /// The bots whose findings count.
    pub bots: Option<Names>,
    /// The people whose findings do not.
    pub ignore: Option<Names>,
    #[schemars(with = "Option<Vec<String>>")]
    pub working: Option<Vec<Emoji>>,
    #[schemars(with = "Option<Vec<String>>")]
    pub clean: Option<Vec<Emoji>>,
    #[schemars(with = "Option<Vec<String>>")]
    pub findings: Option<Vec<Emoji>>,
    /// How long a new commit waits for a reviewer to show up.
    pub settle: Option<Wait>,
    /// How long it waits for reviewers and checks.
    pub patience: Option<Wait>,
    /// How often in a row machines may send the work back.
    pub machine_rounds: Option<u32>,
    /// The comment that asks for a review when none has started.
    pub request: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BrakesFile {
    /// Turns in a row that may change nothing.
    pub idle_turns: Option<NonZeroU32>,
    /// Runs or submissions in a row that may fail.
    pub failures: Option<NonZeroU32>,
    /// Tokens for one issue.
    pub tokens: Option<NonZeroU64>,
    /// Agent time for one issue.
    pub time: Option<Wait>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BudgetFile {
    pub tokens: Option<NonZeroU64>,
    pub time: Option<Wait>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookFile {
    /// The state that sets it off.
    pub status: String,
    /// A shell command. It gets JSON on standard input.
    pub run: String,
    #[serde(default = "one_minute")]
    pub timeout: Wait,
    #[serde(default = "three")]
    pub attempts: u32,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandFile {
    /// A shell command. It gets JSON on standard input.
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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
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

#[derive(Deserialize, JsonSchema)]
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

#[derive(Deserialize, JsonSchema)]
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

/// A time with its unit, such as "30s", "20m" or "4h".
#[derive(Debug, Clone, Copy, JsonSchema)]
#[schemars(with = "String")]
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
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct ApiUrl(#[schemars(with = "String")] pub Url);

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
