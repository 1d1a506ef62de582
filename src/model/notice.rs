use super::*;
use serde::{Deserialize, Serialize};

/// A new message for people.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    PullOpened {
        link: PullRef,
        title: String,
    },
    /// It is a person's turn with the pull request.
    Review {
        head: String,
        call: Call,
    },
    Question(Question),
    /// Critical work waits for its owner.
    Approval,
    Proposal(Proposal),
    /// Which of a question's buttons was pressed.
    Answered {
        by: String,
        answer: String,
    },
    Parked {
        cause: String,
    },
    /// The agent's own words, in Markdown.
    AgentSaid(String),
    /// A comment made in the tracker. `offer` names the note that a button would send on.
    Commented {
        author: String,
        body: String,
        offer: Option<String>,
    },
    /// Offers to send a reply to the agent, which would otherwise not be woken for it.
    Offer {
        author: String,
        note: String,
    },
    Finished {
        state: String,
        saved: Option<String>,
        unblocked: Vec<Related>,
    },
    /// Downbeat's own words, in Markdown.
    Info(String),
    /// Something failed. Plain text.
    Trouble(String),
    /// What a hook or a custom command printed.
    Output {
        name: String,
        text: String,
    },
    Outage(Outage),
}

impl Notice {
    /// Whether work stands still until someone reads it.
    pub fn needs_a_person(&self) -> bool {
        matches!(
            self,
            Self::Review { .. } | Self::Question(_) | Self::Approval | Self::Proposal(_) | Self::Parked { .. }
        )
    }
}

/// Why a pull request is handed to a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Call {
    /// A reviewer found nothing.
    Clean {
        reviewer: String,
    },
    /// Nothing is left to fix or to wait for.
    Settled,
    /// No review came, for this reason.
    Unreviewed(String),
    /// What it waited for never came.
    TimedOut(String),
    /// Findings that the agent has had remain open.
    Disputed(Vec<Finding>),
    /// Machines have sent it back too often, and have these findings still.
    Circling(Vec<Finding>),
    NotMerged(String),
    Closed,
}
