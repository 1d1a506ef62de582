use super::*;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Work for the outbox. Carrying one out twice does no harm.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// Acts on what a person did in the chat.
    Obey(Heard),
    Tracker(TrackerWrite),
    Forge(ForgeWrite),
    Chat(ChatWrite),
    /// A message in the channel itself, about no one task.
    Announce(Notice),
    /// Saves unpushed work and removes the workspace.
    Clear,
    /// Runs a command as a job on that commit.
    Prove {
        commit: String,
        name: String,
        command: String,
    },
    /// Files a plan's issues, and with `start` has them worked on.
    File {
        proposal: Proposal,
        start: bool,
        by: String,
    },
    /// Finds out who is called when nobody is assigned.
    FindOwner,
    /// Runs the status hook of that name.
    Hook {
        name: String,
        from: String,
        to: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TrackerWrite {
    Move(Move),
    Reply { author: Person, reply: Reply },
    Comment(String),
    Attach(PullRef),
    Share { file: PathBuf, caption: String },
    FollowUp { title: String, body: String, blocks: bool },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ForgeWrite {
    Publish {
        branch: String,
        submission: Submission,
    },
    Comment {
        pull: PullRef,
        body: String,
    },
    Answer {
        pull: PullRef,
        thread: String,
        body: String,
        resolve: bool,
    },
    Merge {
        pull: PullRef,
        head: String,
    },
    /// Takes it out of the merge queue.
    Dequeue(PullRef),
    Close(PullRef),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ChatWrite {
    /// In the task's thread.
    Notice(Notice),
    /// Seen by one person only.
    Whisper {
        user: String,
        text: String,
    },
    /// On a reply, or on the card when `ts` is `None`.
    React {
        ts: Option<String>,
        name: String,
        on: bool,
    },
    Upload {
        file: PathBuf,
        caption: String,
    },
}

impl Effect {
    /// Effects of one task that share a lane are carried out in order.
    pub fn lane(&self) -> String {
        match self {
            Self::Obey(heard) => format!("heard/{}", heard.user),
            Self::Tracker(_) | Self::File { .. } => "tracker".into(),
            Self::Prove { command, .. } => format!("job/{}", text::digest(command)),
            Self::Forge(_) => "forge".into(),
            // Apart, so that a question never queues behind a slow upload or a rationed reaction.
            Self::Chat(ChatWrite::React { .. }) => "reactions".into(),
            Self::Chat(ChatWrite::Upload { .. }) => "uploads".into(),
            Self::Chat(_) | Self::Announce(_) | Self::FindOwner => "chat".into(),
            Self::Clear => "workspace".into(),
            Self::Hook { name, .. } => format!("hook/{name}"),
        }
    }
}

impl From<Notice> for Effect {
    fn from(notice: Notice) -> Self {
        Self::Chat(ChatWrite::Notice(notice))
    }
}

impl From<ChatWrite> for Effect {
    fn from(write: ChatWrite) -> Self {
        Self::Chat(write)
    }
}

impl From<TrackerWrite> for Effect {
    fn from(write: TrackerWrite) -> Self {
        Self::Tracker(write)
    }
}

impl From<ForgeWrite> for Effect {
    fn from(write: ForgeWrite) -> Self {
        Self::Forge(write)
    }
}
