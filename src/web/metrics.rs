//! Figures for Prometheus. They name projects and services, and no issue.

use super::Group;
use crate::supervisor::Hub;
use axum::{extract::State, response::IntoResponse};
use prometheus_client::{
    metrics::{counter::ConstCounter, family::Family, gauge::Gauge},
    registry::Registry,
};
use std::sync::Arc;

pub(super) async fn metrics(State(hub): State<Arc<Hub>>) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("downbeat");
    let mut gauge = |name: &str, help: &str, samples: Vec<(Vec<(&'static str, String)>, i64)>| {
        let family = Family::<Vec<(&str, String)>, Gauge>::default();
        samples.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        registry.register(name, help, family);
    };
    let labels = |project: &str, group: Group| vec![("project", project.to_owned()), ("group", group.name())];
    let none = hub.projects().into_keys().flat_map(|project| Group::ALL.map(|group| (labels(&project, group), 0)));
    let (issues, agents) = hub.survey(|views| {
        let each = views.iter().map(|view| (labels(&view.task.project, Group::of(&view.standing())), 1));
        (none.chain(each).collect(), views.iter().filter(|view| view.holds_a_slot()).count())
    });
    gauge("issues", "Issues that Downbeat has taken on", issues);
    let quotas = hub.quota_left().into_iter().map(|(service, left)| (vec![("service", service)], left.into()));
    gauge("quota_left_percent", "What is left of each rate limit", quotas.collect());
    for (name, help, value) in [
        ("agents", "Agents that hold a slot", agents),
        ("max_agents", "Slots", hub.slots()),
        ("problems", "Services and projects that are failing", hub.store.desk().problems.len()),
        ("outbox_lanes", "Queues of writes that are not empty", hub.store.lanes().unwrap_or_default().len()),
    ] {
        gauge(name, help, vec![(Vec::new(), value as i64)]);
    }
    let ([input, output], time) = {
        let shared = hub.shared();
        (shared.tokens, shared.agent_time)
    };
    registry.register("input_tokens", "Tokens read since Downbeat started", ConstCounter::new(input));
    registry.register("output_tokens", "Tokens written since Downbeat started", ConstCounter::new(output));
    registry.register("agent_seconds", "Agent time since Downbeat started", ConstCounter::new(time.as_secs()));
    let mut text = String::new();
    let _a_string_takes_all = prometheus_client::encoding::text::encode(&mut text, &registry);
    ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
