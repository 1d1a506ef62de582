use super::Spent;
use jiff::{SignedDuration, Timestamp, civil::Date};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What is true of the whole installation rather than of one task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Desk {
    pub gates: Gates,
    pub today: Today,
    /// Per project, commands that a person allowed outside the sandbox for good.
    pub allowed: BTreeMap<String, BTreeSet<String>>,
    /// What is wrong, by project or service, as last announced.
    pub problems: BTreeMap<String, String>,
    /// When each project last got a slot.
    pub served: BTreeMap<String, Timestamp>,
    pub quota: Option<Quota>,
}

/// Whatever keeps agents from running across tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gates {
    pub paused: BTreeSet<String>,
    pub outage: Option<Outage>,
}

/// The agent's account cannot be used for now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub kind: OutageKind,
    /// When one agent may try again for all.
    pub retry_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum OutageKind {
    UsageLimit,
    SignedOut,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Today {
    pub date: Date,
    pub by_project: BTreeMap<String, Spent>,
    /// How long issues waited for a person, by project. A wait counts on the day that it ends.
    pub waited: BTreeMap<String, SignedDuration>,
    /// Counts against the daily budget. A person's Continue resets it.
    pub charged: Spent,
}

/// How much of the account's usage window is gone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub used_percent: u8,
    pub resets_at: Option<Timestamp>,
}
