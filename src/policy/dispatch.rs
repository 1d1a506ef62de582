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
        waiting.retain(|view| lack_of_room(view, &running).is_none());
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

/// What keeps a queued task from a slot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hindrance {
    Disk,
    Account,
    Project(usize),
    State(usize),
    Slots { most: usize, ahead: usize },
}

pub fn hindrance(views: &[View<'_>], id: &TaskId, max_agents: usize) -> Option<Hindrance> {
    let view = views.iter().find(|view| view.task.id() == id && view.standing() == Standing::Queued)?;
    let running: Vec<&Task> = views.iter().filter(|v| v.holds_a_slot()).map(|v| v.task).collect();
    match lack_of_room(view, &running) {
        _ if max_agents == 0 => Some(Hindrance::Disk),
        _ if pick(views, max_agents).contains(id) => None,
        Some(own) => Some(own),
        None if view.desk.gates.outage.is_some() => Some(Hindrance::Account),
        None => Some(Hindrance::Slots {
            most: max_agents,
            ahead: pick(views, usize::MAX).iter().take_while(|it| *it != id).count(),
        }),
    }
}

fn lack_of_room(view: &View, running: &[&Task]) -> Option<Hindrance> {
    let own = || running.iter().filter(|task| task.project == view.task.project);
    let state = &view.task.issue.state.name;
    let in_state = || own().filter(|task| same_name(&task.issue.state.name, state)).count();
    let full = view.rules.max_agents_by_state.iter().find(|(name, most)| same_name(name, state) && in_state() >= *most);
    let project = view.rules.max_agents.filter(|most| own().count() >= *most).map(Hindrance::Project);
    project.or(full.map(|(_, most)| Hindrance::State(*most)))
}

impl Step<'_> {
    pub fn take_slot(&mut self) {
        self.task.run = Some(Run { since: self.now, role: self.view().role(), ..Run::default() });
        self.task.work.progress = Progress { diff: self.task.work.progress.diff, ..Progress::default() };
        self.desk.served.insert(self.task.project.clone(), self.now);
    }
}
