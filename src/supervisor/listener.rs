//! Keeps Slack's socket open, and writes down what comes through it.

use super::{backoff, hub::Hub, patiently};
use crate::{
    model::*,
    slack::{Incoming, Listener, Slack},
    store::Along,
};
use jiff::{SignedDuration, Timestamp};
use std::{cell::Cell, time::Duration};

const HEARD_UNTIL: &str = "Slack heard until";
/// A socket can be dead for a while before that shows. Hearing a reply twice does no harm.
const OVERLAP: SignedDuration = SignedDuration::from_mins(2);

pub(super) async fn listen<'a>(hub: &'a Hub, mut socket: Option<Listener<'a>>) {
    let Some(slack) = &hub.slack else { return };
    for failures in 0.. {
        let connected = match socket.take() {
            Some(socket) => Ok(socket),
            None => patiently(|| Listener::connect(slack)).await,
        };
        let began = tokio::time::Instant::now();
        let failure = match connected {
            Ok(socket) => {
                hub.report("Slack's socket", None);
                hear(hub, slack, socket).await
            }
            Err(failure) => failure,
        };
        tracing::warn!("{failure} Connecting again.");
        if !failure.passes() {
            hub.report("Slack's socket", Some(format!("Replies and clicks are not being heard. {failure}")));
        }
        let was_brief = began.elapsed() < Duration::from_secs(30);
        tokio::time::sleep(backoff(if was_brief { failures.min(4) } else { 0 }, &failure)).await;
    }
}

async fn hear(hub: &Hub, slack: &Slack, socket: Listener<'_>) -> Failure {
    hub.caught_up.send_replace(false);
    // The mark moves only once nothing before it can be missing.
    let marked = Cell::new(None::<Timestamp>);
    let mark = || hub.store.set(HEARD_UNTIL, &hub.now()).map(|()| marked.set(Some(hub.now())));
    let live = socket.listen(|incoming| match incoming {
        Some(Incoming::Heard(heard)) => store(hub, heard),
        Some(Incoming::Deleted(ts)) => hub.store.forget_message(&ts),
        None if marked.get().is_some_and(|at| hub.now().duration_since(at) > OVERLAP / 4) => mark(),
        None => Ok(()),
    });
    let missed = async {
        let fetched = patiently(|| async {
            let fetched = catch_up(hub, slack).await;
            hub.caught_up.send_replace(true);
            fetched
        });
        if let Err(failure) = fetched.await.and_then(|()| mark()) {
            tracing::warn!("Replies written while Downbeat was away could not be read. {failure}");
        }
        std::future::pending().await
    };
    let failure = tokio::select! { failure = live => failure, never = missed => never };
    hub.caught_up.send_replace(true);
    failure
}

fn store(hub: &Hub, heard: Heard) -> Outcome {
    hub.queue(None, Along::Once(&heard.key.clone()), Effect::Obey(heard))
}

async fn catch_up(hub: &Hub, slack: &Slack) -> Outcome {
    let Some(since) = hub.store.setting::<Timestamp>(HEARD_UNTIL)? else { return Ok(()) };
    let oldest = hub.store.tasks().iter().filter_map(|task| Some(task.timeline.first()?.at.min(task.opened_at))).min();
    slack.missed(since - OVERLAP, oldest.unwrap_or(since)).await?.into_iter().try_for_each(|heard| store(hub, heard))
}
