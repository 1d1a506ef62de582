//! A goal, cut into pieces of work that nobody has filed yet.

use super::{Risk, TaskId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Each needs a block of its own in one Slack message.
const MOST_PIECES: usize = 40;

impl TaskId {
    pub fn of_plan(cause: &str) -> Self {
        Self::new("plan", cause)
    }

    pub fn is_plan(&self) -> bool {
        self.source() == "plan"
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub summary: String,
    pub issues: Vec<Piece>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Piece {
    pub id: String,
    pub title: String,
    pub description: String,
    pub criteria: Vec<String>,
    pub risk: Risk,
    /// The ids of the pieces that must be done first.
    pub needs: Vec<String>,
    /// For a quest: what it may change, and the commands that must pass, by name.
    pub files: Vec<String>,
    pub checks: BTreeMap<String, String>,
}

impl Proposal {
    /// Tells one revision from the next.
    pub fn version(&self) -> String {
        super::text::digest(&format!("{self:?}"))
    }

    /// Why it cannot be filed, for its author. That a piece needs only earlier ones rules out a circle.
    pub fn fault(&self) -> Option<String> {
        if !(1..=MOST_PIECES).contains(&self.issues.len()) {
            return Some(format!("A plan has from 1 to {MOST_PIECES} entries in `issues`."));
        }
        self.issues.iter().enumerate().find_map(|(place, piece)| {
            let (id, is_earlier) = (&piece.id, |id: &String| self.issues[..place].iter().any(|it| it.id == *id));
            match piece.needs.iter().find(|needed| !is_earlier(needed)) {
                _ if id.trim().is_empty() || is_earlier(id) => {
                    Some(format!("Entry {} needs an id of its own.", place + 1))
                }
                _ if piece.title.trim().is_empty() => Some(format!("{id} has no title.")),
                _ if piece.criteria.is_empty() || piece.criteria.iter().any(|it| it.trim().is_empty()) => {
                    Some(format!("{id} needs criteria, and none may be blank."))
                }
                needed => needed.map(|needed| format!("{id} needs {needed}, which must come before it in the list.")),
            }
        })
    }
}
