//! Whose turn is it, in review?

use super::{
    ReviewRules,
    findings::{self, Meaning, newest_checks},
};
use crate::model::*;
use jiff::{SignedDuration, Timestamp};
use std::fmt;

/// The forge's times are whole seconds, and its clock is not ours.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Agent(Vec<Finding>),
    Nobody(Wait),
    Person(Call),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Wait {
    /// The forge has not shown the newest head yet.
    Forge,
    Reviewer(String),
    Checks(Vec<String>),
    /// A reviewer may yet show up.
    FirstWord,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forge => write!(f, "GitHub to show the pull request"),
            Self::Reviewer(login) => write!(f, "{login} to finish reviewing"),
            Self::Checks(names) => write!(f, "checks: {}", text::head(&names.join(", "), 120)),
            Self::FirstWord => write!(f, "a reviewer"),
        }
    }
}

/// `rounds` is how many times in a row machines alone have sent the work back.
pub fn verdict(review: &Review, rounds: u32, rules: &ReviewRules, now: Timestamp) -> Verdict {
    let is_known = review.pull.as_ref().is_some_and(|pull| pull.head == review.head);
    let age = if is_known { review.known_at } else { now }.duration_since(review.head_seen_at);
    let wait = |wait: Wait| match age < rules.patience {
        true => Verdict::Nobody(wait),
        false => Verdict::Person(Call::TimedOut(format!("It waited {} for {wait}.", text::span(rules.patience)))),
    };
    let pull = match &review.pull {
        Some(pull) if pull.state == PullState::Closed => return Verdict::Person(Call::Closed),
        Some(pull) if pull.head == review.head => pull,
        _ => return wait(Wait::Forge),
    };
    let (had, new): (Vec<_>, Vec<_>) =
        findings::all(review, pull, rules).into_iter().partition(|finding| review.given.contains(&finding.id));
    if !new.is_empty() {
        let circling = rounds >= rules.machine_rounds && new.iter().all(|finding| finding.by_machine);
        return match circling {
            true => Verdict::Person(Call::Circling(new)),
            false => Verdict::Agent(new),
        };
    }
    if let Some(Merge { progress: MergeProgress::Refused(why), .. }) = &review.merge {
        return Verdict::Person(Call::NotMerged(why.clone()));
    }
    let running = newest_checks(pull).into_iter().filter(|check| check.result == CheckResult::Running);
    let running: Vec<String> = running.map(|check| check.name.clone()).collect();
    let reviewers = Reviewers::of(review, pull, rules);
    let defects = findings::defects(pull);
    let disputed: Vec<Finding> = had
        .into_iter()
        .filter(|finding| {
            finding.by_machine && finding.thread.is_some() && !review.fixed.contains(&finding.id)
                || defects.contains(finding)
        })
        .collect();
    let requested = review.requested.as_ref() == Some(&review.head);
    match reviewers {
        Reviewers { working: Some(login), .. } => wait(Wait::Reviewer(login)),
        _ if !running.is_empty() => wait(Wait::Checks(running)),
        Reviewers { spoke: false, .. } if age < rules.settle || requested => wait(Wait::FirstWord),
        _ if !disputed.is_empty() => Verdict::Person(Call::Disputed(disputed)),
        Reviewers { clean: Some(reviewer), .. } => Verdict::Person(Call::Clean { reviewer }),
        Reviewers { unavailable: Some(login), .. } => {
            Verdict::Person(Call::Unreviewed(format!("the reviewer {login} is unavailable")))
        }
        Reviewers { spoke: true, .. } => Verdict::Person(Call::Settled),
        _ if pull.draft => Verdict::Person(Call::Unreviewed("it is a draft, which reviewers skip".into())),
        _ => Verdict::Person(Call::Unreviewed("no reviewer has looked at this commit".into())),
    }
}

/// What reviewers have said about the current head.
#[derive(Default)]
pub(super) struct Reviewers {
    pub working: Option<String>,
    pub clean: Option<String>,
    pub unavailable: Option<String>,
    pub spoke: bool,
}

impl Reviewers {
    pub(super) fn of(review: &Review, pull: &Pull, rules: &ReviewRules) -> Self {
        let since = review.head_seen_at - CLOCK_SLACK;
        let mut found = Self::default();
        // Who gave their word on this head, and when.
        let mut words: Vec<(&Author, Timestamp)> = Vec::new();
        for remark in &pull.remarks {
            let about_head = match &remark.place {
                Place::Review { commit: Some(commit), .. } => *commit == review.head,
                _ => remark.at >= since && !review.stale.contains(&remark.id),
            };
            let login = || Some(remark.author.login.clone());
            match rules.meaning(remark, pull) {
                _ if !about_head => continue,
                Meaning::Noise => continue,
                Meaning::Clean => found.clean = login(),
                Meaning::Unavailable => found.unavailable = login(),
                Meaning::Finding | Meaning::Aside => {}
            }
            words.push((&remark.author, remark.at));
        }
        let trusted = || pull.reactions.iter().filter(|reaction| rules.trusts(&reaction.author));
        let fresh = |reaction: &Reaction| reaction.at >= since && !review.stale.contains(&reaction.id);
        for reaction in trusted().filter(|r| rules.clean.contains(&r.emoji) && fresh(r)) {
            // On a comment, a person's 👍 agrees with that comment and no more.
            if reaction.on_description || reaction.author.bot {
                found.clean = Some(reaction.author.login.clone());
                words.push((&reaction.author, reaction.at));
            }
        }
        let is_at_it = |reaction: &&Reaction| {
            rules.working.contains(&reaction.emoji)
                && (reaction.on_description || fresh(reaction))
                && !words.iter().any(|(author, at)| author.login == reaction.author.login && *at >= reaction.at)
        };
        found.working = trusted().find(is_at_it).map(|reaction| reaction.author.login.clone());
        found.spoke = !words.is_empty();
        found
    }
}
