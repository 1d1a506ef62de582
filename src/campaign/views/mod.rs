//! What the commands that only look have to say, for people and as JSON.

mod check;
mod map;
mod status;
mod usage;

pub use check::check;
pub use map::map;
pub use status::{brief, quest_status, reviews, status};
pub use usage::usage;

use super::{
    Home,
    gate::{self, Facts, Gap},
    jobs::{Job, JobState},
    state::{Quest, Status},
    verify,
};
use crate::model::*;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub struct Report {
    pub text: String,
    pub json: Value,
    pub exit_code: u8,
}

impl Report {
    pub fn new(text: impl Into<String>, json: impl Serialize) -> Self {
        Self { text: text.into(), json: json!(json), exit_code: 0 }
    }

    pub fn lines(lines: impl IntoIterator<Item = String>, json: impl Serialize) -> Self {
        Self::new(lines.into_iter().collect::<Vec<_>>().join("\n"), json)
    }

    pub fn exiting(self, exit_code: u8) -> Self {
        Self { exit_code, ..self }
    }
}

pub fn gap_lines(gaps: &[Gap]) -> impl Iterator<Item = String> {
    gaps.iter().map(|gap| format!("  ✗ {}\n    → {}", gap.what, gap.fix))
}

pub fn job_line(job: &Job) -> String {
    let request = &job.request;
    let what = text::line(if request.what.is_empty() { &request.command } else { &request.what }, 80);
    format!(
        "{}  {:<11} {:<9} {}  {:>6.1} s  {what}",
        job.id,
        job.state,
        request.level,
        text::short_commit(&request.source.commit),
        job.seconds()
    )
}

impl Home {
    /// The facts at the quest's head, or as it landed.
    fn standing(&self, id: &str) -> Outcome<Facts> {
        let quest = self.state.quest(id)?;
        let commit = match quest.landings.last().filter(|_| quest.status == Status::Landed) {
            Some(landing) => landing.commit.parse()?,
            None => self.tip(id, None).or_else(|_| self.ground(quest)?.main_head())?,
        };
        self.facts(id, commit)
    }

    /// Each deferred check of a landed quest, with its job if this machine has it.
    fn deferred<'a>(&self, quest: &'a Quest) -> Outcome<Vec<(&'a str, Option<Job>)>> {
        let job = |name: &str| quest.deferred.get(name).map_or(Ok(None), |id| self.queue.find(id));
        quest
            .later
            .iter()
            .filter(|_| quest.status == Status::Landed)
            .map(|check| Ok((check.name.as_str(), job(&check.name)?)))
            .collect()
    }

    /// Each milestone, with what keeps it open.
    fn milestones(&self) -> Outcome<BTreeMap<&str, Option<String>>> {
        let (plan, mut milestones) = (self.plan()?, BTreeMap::<&str, Vec<&Quest>>::new());
        for quest in self.state.quests.values().filter(|quest| quest.status != Status::Dropped) {
            quest.milestone.iter().for_each(|name| milestones.entry(name).or_default().push(quest));
        }
        let is_green = |job: &Option<Job>| job.as_ref().is_some_and(|job| job.state == JobState::Done);
        let open = |name: &str, quests: &[&Quest]| {
            let unlanded = quests.iter().filter(|quest| quest.status != Status::Landed).count();
            if unlanded > 0 {
                return Ok(Some(format!("{} to land", text::count(unlanded, "quest"))));
            }
            for quest in quests {
                if !self.deferred(quest)?.iter().all(|(_, job)| is_green(job)) {
                    return Ok(Some("its deferred checks are not green".into()));
                }
            }
            let landed_at = quests.iter().filter_map(|quest| Some(quest.landings.last()?.at)).max().unwrap_or_default();
            let job = self.state.validations.get(&name.to_lowercase()).map_or(Ok(None), |id| self.queue.find(id))?;
            let is_current = |job: &Job| {
                job.submitted_at >= landed_at
                    || self
                        .git
                        .resolve("HEAD")
                        .and_then(|it| self.git.code(it))
                        .is_ok_and(|it| it == job.request.source.code)
            };
            let is_validated = verify::validation(&plan, name).is_none() || is_green(&job.filter(is_current));
            Outcome::Ok(
                (!is_validated).then(|| {
                    format!("its validation is not green; run `{}`", super::command(format!("verify {name}")))
                }),
            )
        };
        milestones.into_iter().map(|(name, quests)| Ok((name, open(name, &quests)?))).collect()
    }

    /// The jobs that the state or a journal names, or that speak for a quest's head.
    pub fn referenced_jobs(&self) -> Outcome<BTreeSet<String>> {
        let mut texts = vec![json!(self.state).to_string()];
        for (id, quest) in &self.state.quests {
            texts.extend(self.document(&self.journal_path(id))?);
            if let Some(facts) = (quest.status != Status::Landed).then(|| self.standing(id).ok()).flatten() {
                texts.extend(
                    facts.checks.into_values().chain(facts.cited.into_values()).map(|job| job.id).chain(facts.journals),
                );
            }
        }
        Ok(texts.iter().flat_map(|text| documents::job_ids(text)).map(String::from).collect())
    }
}

fn journal_state(facts: &Facts) -> Option<&str> {
    documents::fields(facts.journals.first()?, "State").first().copied()
}

fn criteria(facts: &Facts) -> Vec<(Criterion, Option<String>)> {
    gate::criteria(facts).into_iter().flatten().map(|it| (it.clone(), gate::evidence(&it, facts).ok())).collect()
}
