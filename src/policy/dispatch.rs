//! Decides which waiting tasks get the free slots.

use super::{Standing, Step, View};
use crate::model::{text::same_name, *};
use jiff::Timestamp;
use std::collections::BTreeMap;

/// A task that holds a slot, and its host.
type Placed<'a> = (&'a Task, Option<&'a str>);

fn placed<'a>(views: &[View<'a>]) -> Vec<Placed<'a>> {
    views.iter().filter(|view| view.holds_a_slot()).map(|view| (view.task, view.task.work.host.as_deref())).collect()
}

/// The tasks to start now, best first, each with its host.
///
/// Priority comes first. Among equals, the project with the fewest agents and then the longest
/// wait is served, and within a project the oldest issue.
pub fn pick(views: &[View<'_>], max_agents: usize) -> Vec<(TaskId, Option<String>)> {
    let Some(desk) = views.first().map(|view| view.desk) else {
        return Vec::new();
    };
    let mut running = placed(views);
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
            let agents = running.iter().filter(|(task, _)| task.project == *project).count();
            (rank(issue), agents, served.get(&**project), issue.created_at, &issue.key)
        });
        let Some((place, _)) = best else { break };
        let view = waiting.swap_remove(place);
        served.insert(&view.task.project, view.now);
        let host = host_for(view, &running).flatten();
        running.push((view.task, host));
        picked.push((view.task.id().clone(), host.map(String::from)));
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
    Hosts(usize),
    Slots { most: usize, ahead: usize },
}

pub fn hindrance(views: &[View<'_>], id: &TaskId, max_agents: usize) -> Option<Hindrance> {
    let view = views.iter().find(|view| view.task.id() == id && view.standing() == Standing::Queued)?;
    let running = placed(views);
    match lack_of_room(view, &running) {
        _ if max_agents == 0 => Some(Hindrance::Disk),
        _ if pick(views, max_agents).iter().any(|(picked, _)| picked == id) => None,
        Some(own) => Some(own),
        None if view.desk.gates.outage.is_some() => Some(Hindrance::Account),
        None => Some(Hindrance::Slots {
            most: max_agents,
            ahead: pick(views, usize::MAX).iter().take_while(|(picked, _)| picked != id).count(),
        }),
    }
}

/// The host that has its workspace or thread, or else the least busy. `None` if that, or each, is full.
fn host_for<'a>(view: &View<'a>, running: &[Placed]) -> Option<Option<&'a str>> {
    let Work { host, workspace, thread, .. } = &view.task.work;
    let load = |host: &str| running.iter().filter(|(_, own)| *own == Some(host)).count();
    let has_room = |host: &&str| view.rules.max_agents_per_host.is_none_or(|most| load(host) < most);
    let hosts = &view.rules.hosts;
    match host.as_deref() {
        own if workspace.is_some() || thread.is_some() => own.as_ref().is_none_or(has_room).then_some(own),
        _ if hosts.is_empty() => Some(None),
        // A host that it is not bound to is one where it could not start, so those after that come first.
        Some(failed) => {
            let after = hosts.iter().position(|host| host == failed).map_or(0, |at| at + 1);
            hosts[after..].iter().chain(&hosts[..after]).map(String::as_str).find(has_room).map(Some)
        }
        None => hosts.iter().map(String::as_str).filter(has_room).min_by_key(|host| load(host)).map(Some),
    }
}

fn lack_of_room(view: &View, running: &[Placed]) -> Option<Hindrance> {
    let own = || running.iter().map(|(task, _)| task).filter(|task| task.project == view.task.project);
    let state = &view.task.issue.state.name;
    let in_state = || own().filter(|task| same_name(&task.issue.state.name, state)).count();
    let full = view.rules.max_agents_by_state.iter().find(|(name, most)| same_name(name, state) && in_state() >= *most);
    let project = view.rules.max_agents.filter(|most| own().count() >= *most).map(Hindrance::Project);
    let hosts = view.rules.max_agents_per_host.filter(|_| host_for(view, running).is_none()).map(Hindrance::Hosts);
    project.or(full.map(|(_, most)| Hindrance::State(*most))).or(hosts)
}

impl Step<'_> {
    pub fn take_slot(&mut self, host: Option<String>) {
        self.task.work.host = host;
        self.task.run = Some(Run { since: self.now, role: self.view().role(), ..Run::default() });
        self.task.work.progress = Progress { diff: self.task.work.progress.diff, ..Progress::default() };
        self.desk.served.insert(self.task.project.clone(), self.now);
    }
}
