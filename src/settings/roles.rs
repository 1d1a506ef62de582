//! Which model does what.

use crate::{
    codex::Model,
    model::{Risk, Role},
};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    contributor: Choice,
    reviewer: Choice,
    planner: Choice,
}

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Choice {
    model: Option<String>,
    provider: Option<String>,
    effort: Option<String>,
    command: Option<String>,
    /// Each applies from that risk up.
    normal: Option<Box<Choice>>,
    high: Option<Box<Choice>>,
    critical: Option<Box<Choice>>,
}

impl Choice {
    /// The last one counts most.
    fn layers(&self, risk: Option<Risk>) -> impl DoubleEndedIterator<Item = &Choice> {
        let levels = [(Risk::Normal, &self.normal), (Risk::High, &self.high), (Risk::Critical, &self.critical)];
        let reached = levels.into_iter().filter(move |(level, _)| Some(*level) <= risk);
        [self].into_iter().chain(reached.filter_map(|(_, choice)| choice.as_deref()))
    }
}

impl Roles {
    pub fn model(&self, role: Role, risk: Option<Risk>) -> Model {
        let choice = match role {
            Role::Contributor => &self.contributor,
            Role::Reviewer(_) => &self.reviewer,
            Role::Planner => &self.planner,
        };
        let last = |field: fn(&Choice) -> &Option<String>| choice.layers(risk).rev().find_map(|it| field(it).clone());
        Model { name: last(|it| &it.model), provider: last(|it| &it.provider), effort: last(|it| &it.effort) }
    }

    /// The program that reviews in Codex's place, unless a model is named for a higher risk.
    pub fn review_command(&self, risk: Option<Risk>) -> Option<&str> {
        self.reviewer.layers(risk).rfind(|it| it.command.is_some() || it.model.is_some())?.command.as_deref()
    }

    pub(super) fn fault(&self) -> Option<&'static str> {
        let all = [&self.contributor, &self.planner].into_iter().flat_map(|it| it.layers(Some(Risk::Critical)));
        let is_misplaced = all.into_iter().any(|it| it.command.is_some());
        is_misplaced.then_some("only the reviewer can be a `command`. Set `model` or `provider` for the others.")
    }
}
