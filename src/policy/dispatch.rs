//! Decides which waiting tasks get the free slots.

use super::{Standing, Step, View};
use crate::model::{text::same_name, *};
use jiff::Timestamp;
use std::collections::BTreeMap;

/// The tasks to start now, best first.
///
/// Priority comes first. Among equals, the project with the fewest agents and then the longest
/// wait is served, and within a project the oldest issue.
pub fn pick(views: &[View<'_>], max_agents: usize) -> Vec<TaskId> {
    let Some(desk) = views.first().map(|view| view.desk) else {
        return Vec::new();
    };
    let mut running: Vec<&Task> = views.iter().filter(|v| v.holds_a_slot()).map(|v| v.task).collect();
    // While the account is in doubt, one agent finds out for all.
    let slots = if desk.gates.outage.is_some() { max_agents.min(1) } else { max_agents };
    if running.len() >= slots {
        return Vec::new();
    }
    let mut waiting: Vec<&View> = views.iter().filter(|v| v.standing() == Standing::Queued).collect();
    let mut served: BTreeMap<&str, Timestamp> = desk.served.iter().map(|(p, at)| (&**p, *at)).collect();
    let mut picked = Vec::new();
    while running.len() < slots {
        waiting.retain(|view| has_room(view, &running));
        let best = waiting.iter().enumerate().min_by_key(|(_, view)| {
            let Task { project, issue, .. } = view.task;
            let agents = running.iter().filter(|task| task.project == *project).count();
            (rank(issue), agents, served.get(&**project), issue.created_at, &issue.key)
        });
        let Some((place, _)) = best else { break };
        let view = waiting.swap_remove(place);
        served.insert(&view.task.project, view.now);
        running.push(view.task);
        picked.push(view.task.id().clone());
    }
    picked
}

/// Urgent first, and no priority last.
pub fn rank(issue: &Issue) -> u8 {
    match issue.priority {
        1..=4 => issue.priority,
        _ => 5,
    }
}

fn has_room(view: &View, running: &[&Task]) -> bool {
    let own = || running.iter().filter(|task| task.project == view.task.project);
    let state = &view.task.issue.state.name;
    let in_state = || own().filter(|task| same_name(&task.issue.state.name, state)).count();
    let state_is_full = |(name, most): &(String, usize)| same_name(name, state) && in_state() >= *most;
    view.rules.max_agents.is_none_or(|most| own().count() < most)
        && !view.rules.max_agents_by_state.iter().any(state_is_full)
}

impl Step<'_> {
    pub fn take_slot(&mut self) {
        self.task.run = Some(Run { since: self.now, role: self.view().role(), ..Run::default() });
        self.task.work.progress = Progress { diff: self.task.work.progress.diff, ..Progress::default() };
        self.desk.served.insert(self.task.project.clone(), self.now);
    }
}
