//! campaign: work lands only on evidence from the exact commit.
//!
//! Start at [`gate`], a pure function from [`facts`] to unmet conditions. A [`Home`] is one
//! campaign's files in its repository. [`jobs`] runs commands on commits and knows nothing of quests.

pub mod accept;
mod ci;
pub mod driven;
mod facts;
pub mod gate;
mod git;
mod home;
pub mod jobs;
pub mod land;
pub mod messages;
pub mod quests;
pub mod setup;
pub mod state;
pub mod verify;
pub mod views;
pub mod worktrees;

pub use git::{Git, warn_of_uncommitted};
pub use home::Home;

pub use crate::model::refuse;

/// Whether the binary was called through a link named `campaign`.
pub fn is_called_by_name() -> bool {
    std::env::args_os().next().is_some_and(|program| std::path::Path::new(&program).ends_with("campaign"))
}

/// The campaign that this user named on the command line.
pub static CHOSEN: std::sync::OnceLock<String> = std::sync::OnceLock::new();

/// A command line, as this user would type it.
pub fn command(arguments: impl std::fmt::Display) -> String {
    let chosen = CHOSEN.get().map_or(String::new(), |name| format!("--campaign {name} "));
    format!("{}campaign {chosen}{arguments}", if is_called_by_name() { "" } else { "downbeat " })
}

/// What a sub-task's branch, work tree and journal are named after.
pub fn task_writer(id: &str, task: &str) -> String {
    format!("{id}--{task}")
}

fn quoted(path: &std::path::Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into()
}
