//! Polls GitHub once for all the pull requests of a token.

use super::hub::Hub;
use crate::{
    github::{GitHub, PULLS_A_REQUEST},
    model::*,
};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{sync::Notify, time::Instant};

/// An edit to an old comment escapes the fingerprint, so each is read in full this often.
const REREAD: Duration = Duration::from_secs(15 * 60);

pub(super) struct Forge {
    pub github: GitHub,
    pub name: String,
    look_wanted: Notify,
}

impl Forge {
    pub fn new(github: GitHub, token_source: &str) -> Self {
        let name = if token_source == "GITHUB_TOKEN" { "GitHub".into() } else { format!("GitHub ({token_source})") };
        Self { github, name, look_wanted: Notify::new() }
    }

    pub fn look_now(&self) {
        self.look_wanted.notify_one();
    }
}

/// A pull request's fingerprint from just before it was last read in full, and when to read it anyway.
type Prints = HashMap<String, (Option<String>, Instant)>;

pub(super) async fn poll(hub: Arc<Hub>, forge: Arc<Forge>) -> Outcome {
    let (mut prints, mut batch) = (Prints::new(), PULLS_A_REQUEST);
    loop {
        // Ten requests every ten seconds still leave a quarter of the quota.
        let crowding = prints.len().div_ceil(5 * PULLS_A_REQUEST).max(1) as u32;
        let pause = hub.settings().github_poll() * crowding * forge.github.budget.slowdown();
        let _either = tokio::time::timeout(pause, forge.look_wanted.notified()).await;
        let result = look(&hub, &forge, &mut prints, batch).await;
        // GitHub gives up on a request that takes it ten seconds.
        batch = if matches!(result, Err(Failure::Passing(_))) { (batch / 2).max(5) } else { PULLS_A_REQUEST };
        hub.note_health(&forge.name, &result);
    }
}

async fn look(hub: &Hub, forge: &Arc<Forge>, prints: &mut Prints, batch: usize) -> Outcome {
    let projects = hub.projects();
    let is_watched = |task: &Arc<Task>| {
        let own = projects
            .get(&task.project)
            .and_then(|project| project.forge.as_ref())
            .is_some_and(|own| Arc::ptr_eq(own, forge));
        own && task.phase == Phase::Open
            && task.review.is_some()
            && task.pull().is_none_or(|pull| pull.state != PullState::Merged)
    };
    let tasks: Vec<_> = hub.store.tasks().into_iter().filter(is_watched).collect();
    let ids: Vec<String> = tasks.iter().filter_map(|task| Some(task.pull()?.id.clone())).collect();
    prints.retain(|id, _| ids.contains(id));
    let mut fresh = HashMap::new();
    for ids in ids.chunks(batch) {
        fresh.extend(forge.github.fingerprints(ids).await?);
    }
    let mut result = Ok(());
    for (task, review) in tasks.iter().filter_map(|task| Some((task, task.review.as_ref()?))) {
        let known = review.pull.as_ref();
        let print = known.and_then(|pull| fresh.remove(&pull.id));
        let is_same = |pull: &Pull| {
            pull.head == review.head
                && prints.get(&pull.id).is_some_and(|(last, until)| *last == print && Instant::now() < *until)
        };
        if known.is_some_and(is_same) {
            if hub.look(task.id(), |view| review.needs_confirming(&view.rules.review, view.now))? {
                hub.tell(task.id(), Event::PullUnchanged)?;
            }
            continue;
        }
        match forge.github.pull(&review.link, known).await {
            Ok(Some(mut pull)) => {
                // Just after a push, a conflict may be the last head's. It counts if the next look confirms it.
                if known.is_some_and(|known| known.head != pull.head) && pull.conflicts.take_if(|it| *it).is_some() {
                    prints.remove(&pull.id);
                } else {
                    prints.insert(
                        pull.id.clone(),
                        (print, Instant::now() + REREAD.mul_f64(0.75 + fastrand::f64() / 2.0)),
                    );
                }
                hub.tell(task.id(), Event::Pull(Box::new(pull)))?;
            }
            Ok(None) => hub.tell(task.id(), Event::PullGone(review.link.clone()))?,
            // One that cannot be read must not hide what happens on the others.
            Err(failure) => result = Err(failure),
        }
    }
    result
}
