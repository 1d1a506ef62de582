//! Polls Linear once for all the projects of a key.

use super::hub::{Hub, Project};
use crate::{linear::Linear, model::*, store::Along};
use jiff::{SignedDuration, Timestamp};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::watch, time::Instant};

/// Relations, attachments and deletions leave `updatedAt` alone, so everything is read again this
/// often, for each hundred tasks.
const SWEEP: Duration = Duration::from_secs(60);
/// A change can become visible a moment after its time.
const OVERLAP: SignedDuration = SignedDuration::from_secs(10);
/// Where a first poll starts, in case our clock is ahead of Linear's.
const FIRST_LOOK_BACK: SignedDuration = SignedDuration::from_mins(5);

pub(super) struct Tracker {
    pub linear: Linear,
    name: String,
    sweep_wanted: watch::Sender<()>,
}

impl Tracker {
    pub fn new(linear: Linear, key_source: &str) -> Self {
        let name = if key_source == "LINEAR_API_KEY" { "Linear".into() } else { format!("Linear ({key_source})") };
        Self { linear, name, sweep_wanted: watch::Sender::new(()) }
    }

    pub fn sweep_now(&self) {
        self.sweep_wanted.send_replace(());
    }
}

pub(super) async fn poll(hub: Arc<Hub>, tracker: Arc<Tracker>) -> Outcome {
    let cursor = format!("{} read until", tracker.name);
    let mut since = hub.store.setting(&cursor)?.unwrap_or(hub.now() - FIRST_LOOK_BACK);
    let (mut sweep_at, mut seen) = (Instant::now(), HashMap::new());
    let mut sweep_wanted = tracker.sweep_wanted.subscribe();
    loop {
        let pause = hub.settings.linear_poll() * tracker.linear.budget.slowdown();
        if tokio::time::timeout(pause, sweep_wanted.changed()).await.is_ok() {
            sweep_at = Instant::now();
        }
        let projects: Vec<_> =
            hub.projects().into_values().filter(|project| Arc::ptr_eq(&project.tracker, &tracker)).collect();
        if projects.is_empty() {
            continue;
        }
        let poll = Poll { hub: &hub, linear: &tracker.linear, projects };
        let round = async {
            if Instant::now() >= sweep_at {
                sweep_at = Instant::now()
                    + SWEEP * poll.sweep().await?.div_ceil(100).max(1) as u32 * tracker.linear.budget.slowdown();
            }
            if let Some(until) = poll.changes(since - OVERLAP, &mut seen).await?.filter(|until| *until > since) {
                since = until;
                hub.store.set(&cursor, &since)?;
            }
            Ok(())
        };
        hub.note_health(&tracker.name, &round.await);
    }
}

struct Poll<'a> {
    hub: &'a Hub,
    linear: &'a Linear,
    projects: Vec<Arc<Project>>,
}

impl Poll<'_> {
    fn project_ids(&self) -> Vec<String> {
        self.projects.iter().map(|project| project.info.id.clone()).collect()
    }

    fn tasks(&self) -> Vec<Arc<Task>> {
        let is_own = |task: &Arc<Task>| {
            task.phase != Phase::Closed && self.projects.iter().any(|project| project.rules().project == task.project)
        };
        self.hub.store.tasks().into_iter().filter(is_own).collect()
    }

    /// `seen` keeps the overlap from being read in full twice. Returns how far this has read.
    async fn changes(
        &self,
        since: Timestamp,
        seen: &mut HashMap<TaskId, (Timestamp, String)>,
    ) -> Outcome<Option<Timestamp>> {
        let changes = self.linear.changes(&self.project_ids(), since).await?;
        let tasks = self.tasks();
        let mut wanted = BTreeSet::new();
        for changed in changes.issues.iter().filter(|it| seen.get(&it.id) != Some(&(it.at, it.state.id.clone()))) {
            let is_news = match self.hub.store.task(&changed.id)? {
                Some(task) => (task.issue.updated_at, &task.issue.state.id) != (changed.at, &changed.state.id),
                None => self
                    .projects
                    .iter()
                    .any(|it| changed.project.as_ref() == Some(&it.info.id) && it.rules().invites(&changed.state)),
            };
            wanted.extend(is_news.then(|| changed.id.clone()));
            let waits_on_it = |task: &&Arc<Task>| {
                task.issue.blockers.iter().any(|it| it.id == changed.id && it.state.id != changed.state.id)
            };
            wanted.extend(tasks.iter().filter(waits_on_it).map(|task| task.id().clone()));
        }
        refresh(self.hub, self.linear, &Vec::from_iter(wanted)).await?;
        *seen = changes.issues.into_iter().map(|it| (it.id, (it.at, it.state.id))).collect();
        for (id, comment) in
            changes.comments.into_iter().filter(|(id, it)| it.by_person && tasks.iter().any(|task| task.id() == id))
        {
            self.hub.tell_along(&id, Along::Once(&format!("comment {}", comment.id)), Event::Commented(comment))?;
        }
        Ok(changes.until)
    }

    /// Returns how many issues it read.
    async fn sweep(&self) -> Outcome<usize> {
        let teams = self
            .linear
            .teams(&self.projects.iter().flat_map(|project| project.info.teams.clone()).collect::<Vec<_>>())
            .await?;
        let invites = |state: &&State| self.projects.iter().any(|project| project.rules().invites(state));
        let states: Vec<String> =
            teams.iter().flat_map(|team| &team.states).filter(invites).map(|state| state.id.clone()).collect();
        let mut ids = BTreeSet::from_iter(self.linear.in_states(&self.project_ids(), &states).await?);
        ids.extend(self.tasks().iter().map(|task| task.id().clone()));
        let ids = Vec::from_iter(ids);
        refresh(self.hub, self.linear, &ids).await.map(|()| ids.len())
    }
}

/// Reads the issues again, and takes on those that ask for it.
pub(super) async fn refresh(hub: &Hub, linear: &Linear, ids: &[TaskId]) -> Outcome {
    let mut issues = linear.issues(ids).await?;
    for id in ids.iter().filter(|id| !issues.iter().any(|issue| issue.id == **id)) {
        if hub.task(id).is_ok() {
            hub.tell(id, Event::IssueGone)?;
        }
    }
    // Cards appear in the order in which their issues will run.
    issues.sort_by_key(|issue| (crate::policy::rank(issue), issue.created_at));
    issues.into_iter().try_for_each(|issue| take_in(hub, issue, false))
}

/// With `adopt`, the issue is taken on whatever its state.
pub(super) fn take_in(hub: &Hub, issue: Issue, adopt: bool) -> Outcome {
    let id = issue.id.clone();
    let known = hub.store.task(&id)?;
    let has_run = known.as_ref().is_some_and(|task| task.ours);
    let wants = |project: &Arc<Project>| {
        let rules = project.rules();
        let is_back = has_run
            && rules.covers(&issue)
            && !matches!(rules.stage(&issue.state), crate::policy::Stage::Resting | crate::policy::Stage::Finished);
        rules.admits(&issue) || is_back || adopt && rules.covers(&issue)
    };
    let is_open = known.as_ref().is_some_and(|task| {
        task.phase != Phase::Closed && !matches!(hub.project(&task.project), Err(Failure::Refused(_)))
    });
    match hub.projects().into_values().find(wants).filter(|_| !is_open) {
        Some(project) => hub.decide(&id, project.rules(), Along::Nothing, |step| {
            match step.task.phase == Phase::Closed || step.task.project.is_empty() {
                true => step.admit(issue),
                // Its project was renamed in the configuration.
                false => step.task.project = step.rules.project.clone(),
            }
        }),
        None if hub.task(&id).is_ok() => hub.tell(&id, Event::Issue(Box::new(issue))),
        None => Ok(()),
    }
}
