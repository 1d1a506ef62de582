//! State changes: asking for one, noticing one, and deciding whose wins.

use super::{Stage, Step, View};
use crate::model::*;
use jiff::SignedDuration;

/// How many lines of the timeline are kept.
const TIMELINE: usize = 30;
/// How soon after a push the tracker's automation may still be reacting to it.
const AUTOMATION_LAG: SignedDuration = SignedDuration::from_secs(60);

impl Step<'_> {
    pub(super) fn ask_move(&mut self, asked: Move) {
        self.task.moves.push(asked.clone());
        self.emit(TrackerWrite::Move(asked));
    }

    pub(super) fn move_to(&mut self, to: State, mover: Mover) {
        self.ask_move(Move { from: self.task.issue.state.id.clone(), to, at: self.now, mover });
    }

    pub(super) fn move_to_named(&mut self, names: &[String], reason: &str) {
        let state = self.task.issue.state_named(names).cloned();
        self.move_by_rule(state, names, reason);
    }

    pub(super) fn move_to_work(&mut self, reason: &str) {
        let state = self.rules.working_state(&self.task.issue).cloned();
        self.move_by_rule(state, &self.rules.names.in_progress, reason);
    }

    fn move_by_rule(&mut self, state: Option<State>, names: &[String], reason: &str) {
        match state {
            Some(state) => self.move_to(state, Mover::Rule(reason.into())),
            None => self.park(format!(
                "The issue's team has no state named “{}”. Add one, or name yours under [states] in config.toml.",
                names.join("” or “")
            )),
        }
    }

    pub(super) fn move_settled(&mut self) {
        if self.task.moves.is_empty() {
            return;
        }
        let asked = self.task.moves.remove(0);
        if let Mover::Person(person) = &asked.mover
            && asked.to.id != self.task.issue.state.id
        {
            let (now_in, source) = (&self.task.issue.state.name, self.rules.source_name);
            let text =
                format!("It was moved to {now_in} in {source} after you chose {}, so it stays there.", asked.to.name);
            self.snap_back(person, text);
        }
    }

    pub(super) fn move_refused(&mut self, asked: Move, why: &str) {
        self.task.moves.retain(|pending| *pending != asked);
        let (to, stays) = (&asked.to.name, &self.task.issue.state.name);
        match &asked.mover {
            Mover::Person(person) => {
                let text = format!("{} chose {to}, but it stays in {stays}. {why}", person.name);
                self.task.snap_backs += 1;
                self.task.review.iter_mut().for_each(|review| review.merge = None);
                self.tell(Notice::Trouble(text));
            }
            Mover::Rule(_) => self.park(format!("It could not be moved to {to}. {why}")),
        }
    }

    pub(super) fn snap_back(&mut self, person: &Person, text: impl Into<String>) {
        self.task.snap_backs += 1;
        self.whisper(person, text);
    }

    /// Takes in that the issue, which `self.task` already shows as it is now, has left `from`.
    pub(super) fn state_changed(&mut self, from: State) {
        let to = self.task.issue.state.clone();
        let asked = self.task.moves.first().filter(|asked| asked.to.id == to.id);
        // What a person decided on is what they saw when they chose, however late that reaches the tracker.
        let chosen_at = asked.map_or(self.task.issue.updated_at, |asked| asked.at);
        let mut stage = self.rules.stage(&to);
        let cause = match asked.map(|asked| asked.mover.clone()) {
            Some(Mover::Rule(reason)) => reason,
            Some(Mover::Person(person)) => {
                self.task.ours = true;
                self.defer_to_person();
                format!("by {}", person.name)
            }
            None if self.cuts_a_round_short(&from, &to) => {
                self.task.review.iter_mut().for_each(|review| review.restored = Some(review.round_key()));
                self.move_to(from.clone(), Mover::Rule("the agent has findings to deal with".into()));
                stage = Stage::Working;
                "by Linear's GitHub automation".into()
            }
            None if self.is_automation(&from, &to) => {
                self.undo_automation(&from);
                "by Linear's GitHub automation".into()
            }
            None => {
                self.task.moved_elsewhere_at = Some(self.task.issue.updated_at);
                self.defer_to_person();
                format!("in {}", self.rules.source_name)
            }
        };
        self.entered(stage, chosen_at);
        for (name, state) in &self.rules.hooks {
            if text::same_name(state, &to.name) {
                self.emit(Effect::Hook { name: name.clone(), from: from.name.clone(), to: to.name.clone() });
            }
        }
        self.record(Some(from.name), cause);
    }

    fn entered(&mut self, stage: Stage, moved_at: jiff::Timestamp) {
        if !matches!(stage, Stage::Todo | Stage::Working) {
            self.task.work.attempt = 0;
            self.task.work.handover.take_if(|handover| *handover != Handover::Publishing);
            self.task.hold.take_if(|hold| !matches!(hold, Hold::Parked { .. }));
        }
        let Some(review) = &mut self.task.review else { return };
        let was_sent =
            review.merge.as_ref().is_some_and(|it| matches!(it.progress, MergeProgress::Sent | MergeProgress::Queued));
        match stage {
            Stage::Merging if review.merge.is_none() => review.merge = Some(super::review::approval(review, moved_at)),
            Stage::Merging => {}
            // A refusal stays, as it is why the issue is back in review.
            Stage::InReview => drop(review.merge.take_if(|merge| !matches!(merge.progress, MergeProgress::Refused(_)))),
            _ => review.merge = None,
        }
        if was_sent && review.merge.is_none() && self.task.issue.state.kind != StateKind::Completed {
            self.effects.push(ForgeWrite::Dequeue(review.link.clone()).into());
        }
    }

    /// A person's move outranks whatever Downbeat was about to do.
    fn defer_to_person(&mut self) {
        self.task.work.handover = None;
        // An agent that moves its own issue must not talk its way past the brakes.
        if self.task.run.is_none() && !matches!(self.task.hold, None | Some(Hold::Asking(_))) {
            self.release();
        }
        if let Some(review) = &mut self.task.review {
            review.merge.take_if(|merge| matches!(merge.progress, MergeProgress::Refused(_)));
        }
        if self.view().stage() == Stage::Working && self.task.run.is_none() {
            self.task.allowance.machine_rounds = 0;
            self.hand_over_findings();
        } else if self.task.run.as_ref().is_none_or(|run| run.grace_until.is_none()) {
            self.task.notes.iter_mut().for_each(|note| note.wakes = false);
        }
    }

    fn is_automation(&self, from: &State, to: &State) -> bool {
        let Some(review) = &self.task.review else {
            return to.automated && self.task.work.handover.is_some();
        };
        let pushed_at = self.task.work.pushed.as_ref().map_or(review.head_seen_at, |(_, at)| *at);
        let from_review = self.rules.stage(from) == Stage::InReview;
        to.automated
            && self.rules.stage(to) == Stage::Working
            && self.now.duration_since(pushed_at) < AUTOMATION_LAG
            && (self.task.work.handover.is_some() || from_review && review.restored.as_ref() != Some(&review.head))
    }

    /// Any review on the pull request can make the tracker move it, though the agent is not done.
    fn cuts_a_round_short(&self, from: &State, to: &State) -> bool {
        let is_news = |review: &Review| !review.round.is_empty() && review.restored != Some(review.round_key());
        let is_unpublished = matches!(self.task.work.handover, None | Some(Handover::Proving));
        let is_at_work = self.rules.is_managed() && self.rules.stage(from) == Stage::Working && is_unpublished;
        to.automated
            && self.rules.stage(to) == Stage::InReview
            && is_at_work
            && self.task.review.as_ref().is_some_and(is_news)
    }

    /// Only once a head, so that a person who insists gets their way.
    fn undo_automation(&mut self, from: &State) {
        if let Some(review) = &mut self.task.review
            && self.rules.stage(from) == Stage::InReview
        {
            review.restored = Some(review.head.clone());
            self.task.work.handover = Some(Handover::Done);
        }
    }

    pub(super) fn record(&mut self, from: Option<String>, cause: String) {
        let timeline = &mut self.task.timeline;
        timeline.push(Change { at: self.now, from, to: self.task.issue.state.name.clone(), cause });
        timeline.drain(..timeline.len().saturating_sub(TIMELINE));
    }
}

impl Review {
    /// Changes with each new remark. A second move without one is a person's.
    fn round_key(&self) -> String {
        format!("{} {}", self.head, self.pull.as_ref().map_or(0, |pull| pull.remarks.len()))
    }
}

impl View<'_> {
    /// Whether a queued merge should still be sent.
    pub fn still_merges(&self, head: &str) -> bool {
        let merge = self.task.review.as_ref().and_then(|review| review.merge.as_ref());
        !self.task.gone && merge.is_some_and(|merge| merge.head == head && merge.progress == MergeProgress::Sent)
    }

    /// Whether a queued move should still be sent, now that the issue has been read again.
    pub fn still_wants(&self, asked: &Move) -> bool {
        let state = &self.task.issue.state;
        state.id != asked.to.id
            && !self.task.gone
            && match asked.mover {
                Mover::Rule(_) => state.id == asked.from,
                Mover::Person(_) => self.task.moved_elsewhere_at.is_none_or(|at| at <= asked.at),
            }
    }
}
