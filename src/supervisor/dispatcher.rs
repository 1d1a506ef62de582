//! Hands out the slots, over all projects.

use super::{hub::Hub, run};
use crate::{codex::codex_home, model::*, policy, store::Along};
use std::{sync::Arc, time::Duration};

/// Below this much free disk, nothing new is started.
const DISK_FLOOR: u64 = 1 << 30;
const DEFAULT_AGENTS: usize = 10;

pub(super) async fn dispatch(hub: Arc<Hub>) -> Outcome {
    let mut changes = hub.store.watch();
    let login_stamp = || codex_home().join("auth.json").metadata().and_then(|about| about.modified()).ok();
    let mut login = login_stamp();
    loop {
        let in_outage = hub.store.desk().gates.outage.is_some();
        if std::mem::replace(&mut login, login_stamp()) != login && in_outage {
            hub.change_desk(|desk| desk.retry_account(hub.now()))?;
        }
        let is_full = hub.folders.free_bytes().is_some_and(|free| free < DISK_FLOOR);
        hub.report(
            "The disk",
            is_full.then(|| {
                format!(
                    "Less than 1 GiB is free in {}, so no agent is started. Free some space.",
                    hub.folders.root.display()
                )
            }),
        );
        // Without a limit of its own, Downbeat leaves each of the user's workflows the limit that it has in Symphony.
        let own_workflows = hub.projects().into_values().filter(|project| !project.rules().is_managed());
        let theirs: usize = own_workflows.map(|project| project.rules().max_agents.unwrap_or(DEFAULT_AGENTS)).sum();
        let slots = hub.settings.max_agents().unwrap_or(theirs.max(DEFAULT_AGENTS));
        for id in hub.survey(|views| policy::pick(views, if is_full { 0 } else { slots })) {
            let (_, project) = hub.task(&id)?;
            hub.decide(&id, project.rules(), Along::Nothing, |step| step.take_slot())?;
            hub.runs.spawn_local(run::run(hub.clone(), project, id));
        }
        hub.wait(&mut changes, None, Duration::from_secs(if in_outage { 2 } else { 30 })).await;
    }
}
