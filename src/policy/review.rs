//! Acts on the verdict: sends work back, calls a person, or merges.

use super::{
    ReviewRules, Stage, Step, Verdict,
    findings::{self, newest_checks},
    verdict::Reviewers,
};
use crate::model::{text::short_commit, *};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeSet;

/// How long after a push "no checks" may only mean "not yet".
const CHECKS_APPEAR: SignedDuration = SignedDuration::from_secs(15);

/// When the waits on this head run out.
pub(super) fn deadlines(review: &Review, rules: &ReviewRules) -> [Timestamp; 3] {
    [CHECKS_APPEAR, rules.settle, rules.patience].map(|wait| review.head_seen_at + wait)
}

impl Review {
    /// Whether a wait has run out since the forge was last heard.
    pub fn needs_confirming(&self, rules: &ReviewRules, now: Timestamp) -> bool {
        deadlines(self, rules).iter().any(|at| self.known_at < *at && *at <= now)
    }
}

/// What a person who moved the issue to Merging at `moved_at` can have meant.
pub(super) fn approval(review: &Review, moved_at: Timestamp) -> Merge {
    let progress = match review.head_seen_at <= moved_at + SignedDuration::from_secs(1) {
        true => MergeProgress::Wanted,
        false => MergeProgress::Refused("A commit arrived after it was moved to Merging.".into()),
    };
    Merge { head: review.head.clone(), progress }
}

impl Step<'_> {
    pub(super) fn tend_review(&mut self) {
        let merging = self.view().stage() == Stage::Merging;
        if self.task.notes.iter().any(|note| note.wakes) && self.task.ours {
            return self.move_to_work("a message is waiting for the agent");
        }
        self.request_review();
        self.tend_merge();
        let Some(review) = &self.task.review else { return };
        let call = match (&review.merge, self.view().verdict(review)) {
            (Some(Merge { progress: MergeProgress::Refused(_), .. }) | None, _) if merging => {
                return self.move_to_named(&self.rules.names.in_review, "it was not merged");
            }
            (Some(Merge { progress: MergeProgress::Wanted, .. }), Verdict::Person(call @ Call::TimedOut(_))) => call,
            (Some(merge), _) if !matches!(merge.progress, MergeProgress::Refused(_)) => return,
            (_, Verdict::Agent(found)) if self.task.ours => return self.send_back(found),
            (_, Verdict::Person(call)) => call,
            _ => return,
        };
        self.call(call);
    }

    /// Mentions the owner once a head, and again only for news that they must act on.
    fn call(&mut self, call: Call) {
        let Some(review) = &mut self.task.review else { return };
        let head = review.head.clone();
        let news = match &call {
            Call::Closed => "closed",
            Call::Circling(_) => "circling",
            Call::Disputed(_) => "disputed",
            Call::NotMerged(_) => "not merged",
            _ => "",
        };
        let key = format!("{head} {news}");
        if review.called.as_ref().is_some_and(|called| called.starts_with(&key)) {
            return;
        }
        review.called = Some(key);
        self.tell(Notice::Review { head, call });
    }

    fn send_back(&mut self, found: Vec<Finding>) {
        // An agent that was lent a token writes on GitHub as a person does, but only while it runs.
        let entered_at = self.task.timeline.last().map_or(self.now, |change| change.at);
        let remarks = self.task.pull().into_iter().flat_map(|pull| &pull.remarks);
        let is_echo = |finding: &Finding| {
            !self.rules.is_managed() && remarks.clone().any(|it| it.id == finding.id && it.at <= entered_at)
        };
        let by_machines = found.iter().all(|finding| finding.by_machine || is_echo(finding));
        let rounds = &mut self.task.allowance.machine_rounds;
        if by_machines && *rounds >= self.rules.review.machine_rounds {
            return self.park("It keeps coming back for comments that were made while its agent ran. The agent may be answering itself.".into());
        }
        *rounds = if by_machines { *rounds + 1 } else { 0 };
        let reason = match &found[..] {
            [only] => only.title.clone(),
            _ => text::count(found.len(), "finding"),
        };
        self.give(found);
        self.move_to_work(&reason);
    }

    /// Gives the agent what is open, when a person sends the issue back themselves.
    pub(super) fn hand_over_findings(&mut self) {
        let Some(review) = &self.task.review else { return };
        if let Verdict::Agent(found) | Verdict::Person(Call::Circling(found)) = self.view().verdict(review) {
            self.give(found);
        }
    }

    fn give(&mut self, found: Vec<Finding>) {
        let Some(review) = &mut self.task.review else { return };
        let text = findings::brief(&review.link, &found, self.rules.is_managed());
        review.given.extend(found.iter().map(|finding| finding.id.clone()));
        review.round.extend(found);
        self.leave(Note { id: format!("findings {}", text::digest(&text)), text, wakes: true, ..Note::default() });
    }

    /// Asks for a review, once a head, when none has started by itself.
    fn request_review(&mut self) {
        let rules = &self.rules.review;
        let (Some(body), Some(review)) = (&rules.request, &mut self.task.review) else { return };
        let Some(pull) = review.pull.as_ref().filter(|pull| pull.head == review.head && pull.state == PullState::Open)
        else {
            return;
        };
        let reviewers = Reviewers::of(review, pull, rules);
        let is_due =
            review.known_at >= review.head_seen_at + rules.settle && review.requested.as_ref() != Some(&review.head);
        if is_due && !reviewers.spoke && reviewers.working.is_none() {
            review.requested = Some(review.head.clone());
            let pull = review.link.clone();
            self.emit(ForgeWrite::Comment { pull, body: body.clone() });
        }
    }

    fn tend_merge(&mut self) {
        let Some(review) = &mut self.task.review else { return };
        let [checks_appeared, ..] = deadlines(review, &self.rules.review);
        let (Some(merge), Some(pull)) = (&mut review.merge, &review.pull) else { return };
        let checks = newest_checks(pull);
        let with = |result| checks.iter().find(|check| check.result == result).map(|check| &check.name);
        let refusal = match &merge.progress {
            MergeProgress::Refused(_) => {
                review.merge.take_if(|merge| merge.head != review.head);
                return;
            }
            _ if merge.head != review.head => {
                merge.head = review.head.clone();
                format!("The commit to merge was replaced by {}.", short_commit(&review.head))
            }
            _ if pull.head != review.head => return,
            _ if pull.state == PullState::Closed => "The pull request is closed.".into(),
            _ if pull.in_merge_queue => return merge.progress = MergeProgress::Queued,
            MergeProgress::Queued => "GitHub took it out of the merge queue.".into(),
            _ if pull.conflicts == Some(true) => format!("It conflicts with {}.", pull.base),
            MergeProgress::Sent => return,
            MergeProgress::Wanted => match with(CheckResult::Failed).or(with(CheckResult::Unsettled)) {
                Some(name) => format!("The check “{name}” has not passed."),
                None if with(CheckResult::Running).is_some() => return,
                None if checks.is_empty() && review.known_at < checks_appeared => return,
                None => {
                    merge.progress = MergeProgress::Sent;
                    let write = ForgeWrite::Merge { pull: review.link.clone(), head: merge.head.clone() };
                    return self.emit(write);
                }
            },
        };
        self.merge_refused(refusal);
    }

    pub(super) fn merge_refused(&mut self, why: String) {
        let Some(review) = &mut self.task.review else { return };
        if let Some(merge) = &mut review.merge {
            merge.progress = MergeProgress::Refused(why);
            review.called = None;
        }
    }

    pub(super) fn mirror_reactions(&mut self) {
        let reactions = self.task.pull().into_iter().flat_map(|pull| &pull.reactions);
        let wanted: BTreeSet<Emoji> = reactions.filter(|r| r.on_description).map(|r| r.emoji).collect();
        let shown = std::mem::replace(&mut self.task.mirrored, wanted.clone());
        for emoji in wanted.symmetric_difference(&shown) {
            self.emit(ChatWrite::React { ts: None, name: emoji.spelling().1.into(), on: wanted.contains(emoji) });
        }
    }
}
