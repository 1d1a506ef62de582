use super::{Terms, text::same_name};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A source of work and its own id for one piece of it, as `source:id`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub String);

impl TaskId {
    pub fn new(source: &str, id: &str) -> Self {
        Self(format!("{source}:{id}"))
    }

    pub fn source(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    pub fn at_source(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, id)| id)
    }
}

/// What the tracker says about an issue.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub id: TaskId,
    /// What people call it, such as `WEB-12`. It changes when the issue changes team.
    pub key: String,
    pub title: String,
    pub description: Option<String>,
    pub url: String,
    pub branch: String,
    /// 1 is urgent, 4 is low and 0 is none.
    pub priority: u8,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub state: State,
    /// Every state that it could be moved to, in the order of the team's board.
    pub states: Vec<State>,
    pub team: String,
    pub project: Option<String>,
    pub archived: bool,
    pub labels: Vec<String>,
    pub assignee: Option<String>,
    pub creator_email: Option<String>,
    pub blockers: Vec<Related>,
    /// The addresses attached to it.
    pub links: Vec<String>,
    pub terms: Option<Box<Terms>>,
}

impl Issue {
    /// The team's state for the first of `names` that it has.
    pub fn state_named(&self, names: &[String]) -> Option<&State> {
        names.iter().find_map(|name| self.states.iter().find(|state| state.is_among(std::slice::from_ref(name))))
    }

    pub fn related(&self) -> Related {
        Related {
            id: self.id.clone(),
            key: self.key.clone(),
            title: self.title.clone(),
            url: self.url.clone(),
            state: self.state.clone(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub id: String,
    pub name: String,
    pub kind: StateKind,
    /// The tracker moves issues here by itself when their pull request changes.
    pub automated: bool,
    /// Its name until it was renamed while Downbeat ran. It keeps the meaning of that name.
    pub former_name: Option<String>,
}

impl State {
    pub fn is_among(&self, names: &[String]) -> bool {
        let own = || [&self.name].into_iter().chain(&self.former_name);
        names.iter().any(|name| own().any(|own| same_name(name, own)))
    }
}

/// In the order of a board's columns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StateKind {
    Triage,
    #[default]
    Backlog,
    Unstarted,
    Started,
    Completed,
    Canceled,
    Other,
}

/// Another issue, as far as a link to it needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Related {
    pub id: TaskId,
    pub key: String,
    pub title: String,
    pub url: String,
    pub state: State,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub id: String,
    pub author: String,
    pub body: String,
    pub at: Timestamp,
    /// Written by a person, rather than by Downbeat or an integration.
    pub by_person: bool,
}
