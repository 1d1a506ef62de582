//! A queue of commands to run on exact commits, shared by everything on this machine.
//!
//! [`Queue::submit`] starts a [`worker`] if there is none. The worker only decides what may start.
//! Each job has a [`runner`] process of its own, which holds a lock for as long as it lives.

mod checkout;
mod queue;
pub mod runner;
mod toolchain;
pub mod worker;

pub use queue::Queue;

use super::Git;
use crate::model::{Outcome, text::digest, words};
use git2::Oid;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf};

/// For a job that keeps others from running.
pub const MOST_ISOLATED_MINUTES: f64 = 30.0;

words!(Level {
    None,
    #[default]
    Light,
    Strict,
    Exclusive
});
words!(JobState {
    #[default]
    Queued,
    Running,
    Done,
    Failed,
    Timeout,
    Interrupted,
    Cancelled,
    Skipped,
    Corrupt
});

impl Level {
    pub fn is_isolated(self) -> bool {
        self >= Self::Strict
    }
}

impl JobState {
    pub fn is_over(self) -> bool {
        self > Self::Running
    }

    /// Whether it says something about the code.
    pub fn is_conclusive(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Timeout)
    }
}

pub fn minutes(typed: &str) -> Result<f64, String> {
    let minutes = typed.trim().parse().ok().filter(|minutes| (0.001..=10_080.0).contains(minutes));
    minutes.ok_or(format!("“{typed}” is not a number of minutes, up to a week's"))
}

/// A commit of a repository.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub repo: PathBuf,
    pub commit: String,
    pub code: String,
}

impl Source {
    pub fn of(git: &Git, commit: Oid) -> Outcome<Self> {
        Ok(Self { repo: git.root.clone(), commit: commit.to_string(), code: git.code(commit)? })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub source: Source,
    /// Further checkouts, by name.
    pub refs: BTreeMap<String, Source>,
    /// For `sh -c`.
    pub command: String,
    /// Inside the checkout.
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub level: Level,
    pub minutes: f64,
    pub priority: i32,
    pub after: Vec<String>,
    /// Keeps the files that git ignores from one job to the next.
    pub slot: Option<String>,
    /// No result from a slot will do instead.
    pub fresh: bool,
    pub retries: u32,
    pub what: String,
    pub keep: bool,
    /// A folder to run in as it is, which proves nothing about any commit.
    pub unversioned: Option<PathBuf>,
    pub prepared: Option<Prepared>,
}

/// A checkout of the commit that the submitter made for this job alone, to run an untrusted command in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    pub folder: PathBuf,
    /// The command line that takes the place of `sh -c`.
    pub via: Vec<String>,
}

impl Request {
    pub fn new(git: &Git, commit: Oid, command: &str) -> Outcome<Self> {
        Ok(Self { source: Source::of(git, commit)?, command: command.into(), minutes: 30.0, ..Self::default() })
    }

    /// All that decides a result, beside the code.
    fn recipe(&self) -> String {
        let refs: Vec<_> = self.refs.iter().map(|(name, it)| (name, &it.repo, &it.code)).collect();
        let parts = (
            toolchain::fingerprint(&self.command),
            &self.source.repo,
            refs,
            &self.command,
            &self.cwd,
            self.level,
            &self.env,
            &self.unversioned,
        );
        digest(&serde_json::to_string(&parts).unwrap_or_else(|_| format!("{parts:?}")))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub id: String,
    pub state: JobState,
    #[serde(flatten)]
    pub request: Request,
    pub recipe: String,
    /// The job that this runs again, or else its own id.
    pub first: String,
    pub attempts: u32,
    pub exit_code: Option<i32>,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Job {
    pub fn seconds(&self) -> f64 {
        self.started_at.map_or(0.0, |at| self.ended_at.unwrap_or_else(Timestamp::now).duration_since(at).as_secs_f64())
    }

    fn end(&mut self, state: JobState) {
        (self.state, self.ended_at) = (state, Some(Timestamp::now()));
    }

    /// Names its processes.
    fn family(&self) -> String {
        format!("job-{}", self.id)
    }
}
