//! A plan is a task whose agent only reads, and whose result is other tasks.

use super::{Brakes, GateRules, LifeCycle, Rules, StateNames, Step};
use crate::model::*;

const STATES: [(&str, StateKind); 3] =
    [("Planning", StateKind::Started), ("Filed", StateKind::Completed), ("Canceled", StateKind::Canceled)];

impl Rules {
    /// For the plans of this project.
    pub fn for_planning(&self) -> Self {
        let named = |place: usize| vec![STATES[place].0.to_owned()];
        Self {
            life_cycle: LifeCycle::Planning,
            names: StateNames { in_progress: named(0), done: named(1), ..StateNames::default() },
            required_labels: Vec::new(),
            assignee: None,
            hooks: Vec::new(),
            unsandboxed: Vec::new(),
            gate: GateRules::default(),
            // Its workspace never changes, so a turn without a proposal or a question is an idle one.
            brakes: Brakes { idle_turns: 2, ..self.brakes },
            ..self.clone()
        }
    }
}

impl Step<'_> {
    pub fn begin_plan(&mut self, id: TaskId, goal: &str, owner: Person) {
        if self.task.id() == &id && self.task.phase != Phase::Closed {
            return;
        }
        let states = STATES.map(|(name, kind)| State { id: name.into(), name: name.into(), kind, ..State::default() });
        self.admit(Issue {
            id,
            key: format!("{}-plan", self.rules.project),
            title: text::line(goal, 120),
            description: Some(goal.into()),
            created_at: self.now,
            // A person is waiting for it.
            priority: 1,
            state: states[0].clone(),
            states: states[..1].iter().chain(&states[2..]).cloned().collect(),
            project: Some(self.rules.source.clone()),
            ..Issue::default()
        });
        (self.task.ours, self.task.owners) = (true, vec![owner]);
    }

    pub(super) fn proposed(&mut self, proposal: Proposal) {
        if self.view().may_run() {
            self.allow_grace();
            (self.task.hold, self.task.allowance.idle_turns) = (None, 0);
            self.task.work.proposal = Some(proposal.clone());
            self.task.work.handover = Some(Handover::Proposed);
            self.tell(Notice::Proposal(proposal));
        }
    }

    pub(super) fn file(&mut self, person: Person, start: bool) {
        let Some(proposal) = self.task.work.proposal.clone() else { return };
        (self.task.work.handover, self.task.work.is_pushing) = (Some(Handover::Publishing), true);
        self.emit(Effect::File { proposal, start, by: person.name });
    }

    pub(super) fn filed(&mut self, issues: &[Related]) {
        let line = |it: &Related| match it.url.is_empty() {
            true => format!("\n- {}: {}", it.key, text::plain(&it.title)),
            false => format!("\n- [{}]({}) {}, in {}", it.key, it.url, text::plain(&it.title), it.state.name),
        };
        self.tell(Notice::Info(format!("Filed:\n{}", issues.iter().map(line).collect::<String>())));
        let (name, kind) = STATES[1];
        self.task.work.is_pushing = false;
        self.move_to(
            State { id: name.into(), name: name.into(), kind, ..State::default() },
            Mover::Rule("the plan was approved".into()),
        );
    }

    pub(super) fn filing_refused(&mut self, why: &str) {
        (self.task.work.handover, self.task.work.is_pushing) = (Some(Handover::Proposed), false);
        self.tell(Notice::Trouble(format!(
            "The plan was not filed in full. Filing it again adds only what is missing. {why}"
        )));
    }
}
