//! Queues a quest's checks.

use super::{
    Home,
    jobs::{Job, Request},
    refuse,
    state::Check,
};
use crate::model::*;
use git2::Oid;

#[derive(clap::Args)]
pub struct Verify {
    /// A quest, or a milestone whose validation is to run on main
    pub id: String,
    /// The code to check [default: the head of the quest's branch]
    #[arg(long, value_name = "REF")]
    commit: Option<String>,
    /// Run the deferred checks too
    #[arg(long)]
    all: bool,
    /// Run a landed quest's deferred checks again, on main
    #[arg(long, conflicts_with_all = ["all", "commit"])]
    deferred: bool,
    /// Build from nothing, without the quest's warm slot
    #[arg(long)]
    fresh: bool,
    /// Run them even if this code has a result
    #[arg(long)]
    force: bool,
}

pub fn verify(home: Home, asked: &Verify) -> Outcome<Vec<Job>> {
    let id = asked.id.as_str();
    if !home.state.quests.contains_key(id)
        && let Some(validation) = validation(&home.plan()?, id)
    {
        return validate(home.lead()?, id, &validation, asked.force);
    }
    let quest = home.state.quest(id)?.clone();
    if asked.deferred {
        if quest.landings.is_empty() || quest.later.is_empty() {
            return refuse(format!("{id} has no deferred check on landed code. --all runs them on its branch."));
        }
        let mut home = home.lead()?;
        let main = home.ground(&quest)?.main_head()?;
        let jobs = deferred(&mut home, id, main, asked.force)?;
        return home.save(&format!("run the deferred checks of {id} again"), &[]).map(|()| jobs);
    }
    let (ground, commit) = (home.ground(&quest)?, home.tip(id, asked.commit.as_deref())?);
    if asked.commit.is_none() {
        super::warn_of_uncommitted(&home.worktree(&ground, id));
    }
    let submit = |check: &Check| {
        let mut request = home.request(id, &ground, check, commit)?;
        request.fresh |= asked.fresh;
        request.slot.take_if(|_| asked.fresh);
        home.queue.submit(request, Some(&home.tag(id)), asked.force)
    };
    quest.checks.iter().chain(quest.later.iter().filter(|_| asked.all)).map(submit).collect()
}

/// Queues the deferred checks, and notes their jobs in the state.
pub(super) fn deferred(home: &mut Home, id: &str, commit: Oid, force: bool) -> Outcome<Vec<Job>> {
    let (mut quest, mut jobs) = (home.state.quest(id)?.clone(), Vec::new());
    for check in &quest.later {
        let request = Request { priority: -1, slot: None, ..home.request(id, &home.ground(&quest)?, check, commit)? };
        let job = home.queue.submit(request, Some(&home.tag(id)), force)?;
        quest.deferred.insert(check.name.clone(), job.id.clone());
        jobs.push(job);
    }
    home.state.quests.insert(id.into(), quest);
    Ok(jobs)
}

/// The command in the last cell of the milestone's row in the plan.
pub(super) fn validation(plan: &str, milestone: &str) -> Option<String> {
    let row = documents::rows(plan, "Milestones")
        .into_iter()
        .find(|row| row.len() > 2 && text::same_name(&row[0], milestone))?;
    row.last().filter(|cell| !documents::is_open(cell)).map(|cell| cell.trim_matches('`').into())
}

fn validate(mut home: Home, milestone: &str, command: &str, force: bool) -> Outcome<Vec<Job>> {
    let request = Request {
        what: format!("{milestone}: validation"),
        ..Request::new(&home.git, home.git.resolve("HEAD")?, command)?
    };
    let job = home.queue.submit(request, Some(&home.tag(milestone)), force)?;
    home.state.validations.insert(milestone.to_lowercase(), job.id.clone());
    home.save(&format!("validate {milestone}"), &[]).map(|()| vec![job])
}
