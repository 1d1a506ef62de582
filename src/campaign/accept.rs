//! Accepting a review, which binds it to the code and to its own text.

use super::{
    Home, command,
    facts::own_changes,
    gate,
    home::Ground,
    jobs::JobState,
    quests::fix_criteria,
    refuse,
    state::{self, Acceptance, Confirmation, Status},
};
use crate::model::{documents::Review, *};
use git2::Oid;

#[derive(Default, clap::Args)]
pub struct Accept {
    pub id: String,
    #[arg(ignore_case = true)]
    pub lens: Lens,
    /// The code to accept [default: the head of the quest's branch]
    #[arg(long, value_name = "REF")]
    commit: Option<String>,
    /// The jobs that show a blocking finding to be fixed
    #[arg(long, value_name = "FINDING=JOBS")]
    confirm: Vec<String>,
    /// Why fixes outside the reviewed files need no new review
    #[arg(long, value_name = "REASON", value_parser = state::reason)]
    fix_scope: Option<String>,
    /// Why this low or normal risk needs no review
    #[arg(long, value_name = "REASON", value_parser = state::reason, conflicts_with_all = ["confirm", "fix_scope"])]
    waive: Option<String>,
    /// Why a third round of fixes is right
    #[arg(long, value_parser = state::reason)]
    reason: Option<String>,
    /// A remark to keep with the acceptance
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

impl Accept {
    pub fn of(id: &str, lens: Lens) -> Self {
        Self { id: id.into(), lens, ..Self::default() }
    }
}

pub fn accept(home: &mut Home, asked: &Accept) -> Outcome<Acceptance> {
    let (id, lens) = (asked.id.as_str(), asked.lens);
    let mut quest = home.state.quest(id)?.clone();
    let (ground, path) = (home.ground(&quest)?, home.review_path(id, lens));
    let commit = match quest.status {
        Status::Planned if lens == Lens::Design && asked.commit.is_none() => ground.main_head()?,
        Status::Landed | Status::Dropped => {
            return refuse(format!("{id} is {}, so there is nothing to accept.", quest.status));
        }
        _ => home.tip(id, asked.commit.as_deref())?,
    };
    let mut accepted = Acceptance {
        lens,
        at: state::now(),
        commit: commit.to_string(),
        binding: home.binding(id, lens, &ground, commit, &own_changes(&ground, commit)?)?,
        note: asked.note.clone(),
        ..Acceptance::default()
    };
    match (home.document(&path)?, &asked.waive) {
        (None, None) => return refuse(format!("There is no review. Have a fresh reviewer write {path}.")),
        (_, Some(_)) if quest.risk >= Risk::High => {
            return refuse(format!("At {} risk, a review cannot be waived.", quest.risk));
        }
        (text, Some(_))
            if text.is_some()
                || home.git.has(home.git.resolve("HEAD")?, &path)
                || quest.acceptances.iter().any(|it| it.lens == lens && it.verdict.is_some()) =>
        {
            return refuse(format!("{path} has been written, so the review cannot be waived. Deal with its findings."));
        }
        (_, Some(reason)) => quest.record(format!("waived the {lens} review"), reason),
        (Some(text), None) if documents::review(&text).is_ok_and(|it| it.verdict == Some(Ruling::Reject)) => {
            quest.acceptances.push(Acceptance {
                verdict: Some(Ruling::Reject),
                voided_by: Some("a rejection".into()),
                ..accepted
            });
            home.state.quests.insert(id.into(), quest);
            home.save(&format!("record the rejection of {id}"), &[path])?;
            return refuse("The reviewer rejected it, which is now on record. Plan the quest again.");
        }
        (Some(text), None) => {
            let review = documents::review(&text)
                .and_then(|review| sound(review, asked))
                .or_else(|why| refuse(format!("{path}: {why}")))?;
            let reviewed = review.commit.as_ref().and_then(|commit| ground.resolve(commit).ok());
            if lens != Lens::Design {
                let Some(reviewed) = reviewed else {
                    return refuse(format!("{path} must name the commit that it saw, as `Commit: HASH`."));
                };
                let then = home.binding(id, lens, &ground, reviewed, &own_changes(&ground, reviewed)?)?;
                let is_same = gate::covers(&then, &accepted.binding, quest.risk);
                let unseen = unseen_files(&ground, reviewed, commit)?;
                match (review.verdict, &asked.fix_scope) {
                    (Some(Ruling::Approve), _) if !is_same => {
                        return refuse("The code has changed since it was approved. Have it reviewed again.");
                    }
                    _ if then.changes == accepted.binding.changes && review.blocking.iter().any(|it| it.is_defect) => {
                        return refuse("The review found a defect, and the code has not changed. Fix it first.");
                    }
                    _ if unseen.is_empty() => {}
                    (_, Some(reason)) => quest.record(format!("accepted unreviewed fixes in {unseen}"), reason),
                    (_, None) => {
                        return refuse(format!(
                            "The fixes touch {unseen}, which the review never saw. Have them reviewed, or use --fix-scope REASON."
                        ));
                    }
                }
            }
            accepted.confirmed = confirmations(home, asked, &review, &ground, commit, reviewed)?;
            accepted.blocking_defects = review.blocking.iter().filter(|it| it.is_defect).count();
            accepted.verdict = review.verdict;
        }
    }
    let rounds =
        quest.acceptances.iter().chain([&accepted]).filter(|it| it.lens == lens && it.verdict == Some(Ruling::Changes));
    let rounds = std::collections::BTreeSet::from_iter(rounds.map(|it| it.binding.review.clone())).len();
    if accepted.verdict == Some(Ruling::Changes) && rounds > FIX_ROUNDS.max(quest.fix_rounds) {
        let Some(reason) = &asked.reason else {
            return refuse("After two rounds of fixes, plan again or ask the owner. To go on, add --reason.");
        };
        quest.record(format!("accepted fix round {rounds}"), reason);
    }
    quest.fix_rounds = quest.fix_rounds.max(rounds);
    if quest.status.is_in_progress() {
        fix_criteria(
            &mut quest,
            documents::criteria(&home.document(&home.quest_path(id))?.unwrap_or_default()).iter().flatten(),
        );
    }
    quest.acceptances.push(accepted.clone());
    home.state.quests.insert(id.into(), quest);
    home.save(&format!("accept the {lens} review of {id}"), &[path, home.quest_path(id)]).map(|()| accepted)
}

/// A review whose verdict agrees with its findings.
fn sound(review: Review, asked: &Accept) -> Result<Review, String> {
    match review.ruling()? {
        Ruling::Approve if !asked.confirm.is_empty() => Err("It approves, so there is nothing to --confirm.".into()),
        _ => Ok(review),
    }
}

fn unseen_files(ground: &Ground, reviewed: Oid, commit: Oid) -> Outcome<String> {
    let seen = own_changes(ground, reviewed)?;
    let unseen: Vec<String> =
        own_changes(ground, commit)?.into_keys().filter(|path| !seen.contains_key(path)).collect();
    Ok(text::head(&unseen.join(", "), 400))
}

fn confirmations(
    home: &Home,
    asked: &Accept,
    review: &Review,
    ground: &Ground,
    commit: Oid,
    reviewed: Option<Oid>,
) -> Outcome<Vec<Confirmation>> {
    let mut confirmed = Vec::new();
    for typed in &asked.confirm {
        let (finding, jobs) = typed.split_once('=').unwrap_or((typed, ""));
        let finding = finding.trim().to_uppercase();
        if !review.blocking.iter().any(|it| it.id == finding) {
            return refuse(format!("The review has no blocking finding {finding}. Write --confirm FINDING=JOB."));
        }
        for job in jobs.split(',').map(str::trim).filter(|job| !job.is_empty()) {
            let state = |commit| home.run_on(job, ground, commit).map(|run| run.map(|run| run.state));
            if state(commit)? != Some(JobState::Done) {
                return refuse(format!(
                    "{job} has not passed on this code. Run `{}`.",
                    command(format!("job rerun {job} --commit {commit}"))
                ));
            }
            let before = reviewed.map(state).transpose()?.flatten().filter(|state| state.is_conclusive());
            confirmed.push(Confirmation {
                finding: finding.clone(),
                job: job.into(),
                failed_before: before.map(|it| it != JobState::Done),
            });
        }
    }
    let open = review.blocking.iter().filter(|open| !confirmed.iter().any(|it| it.finding == open.id));
    let open: Vec<String> = open.map(|open| format!("--confirm {}=JOB", open.id)).collect();
    if open.is_empty() {
        Ok(confirmed)
    } else {
        refuse(format!("Each blocking finding needs a job that passed on the fix. Add {}.", open.join(" ")))
    }
}
