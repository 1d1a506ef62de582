//! `check`: whether the state, git and the jobs agree.

use super::*;
use crate::campaign::{command, gate::Kind, home::Ground};
use git2::Oid;

/// Which of the commits main lacks. One walk serves all, and ends when they are found.
fn off_main(ground: &Ground, mut wanted: BTreeSet<Oid>) -> Outcome<BTreeSet<Oid>> {
    let (mut next, mut seen) =
        (std::collections::VecDeque::from([ground.main_head()?]), std::collections::HashSet::new());
    while let Some(id) = next.pop_front().filter(|_| !wanted.is_empty()) {
        wanted.remove(&id);
        // A shallow clone lacks the oldest parents.
        if let Ok(commit) = ground.repository.find_commit(id) {
            next.extend(commit.parent_ids().filter(|parent| seen.insert(*parent)));
        }
    }
    Ok(wanted)
}

pub fn check(home: &Home) -> Outcome<Report> {
    let (mut errors, mut warnings) =
        (Vec::from_iter(home.state.fault().into_iter().chain(home.tampering())), Vec::new());
    let (mut in_progress, mut landed) =
        (Vec::<(&String, &Quest, Facts)>::new(), BTreeMap::<_, Vec<(&String, &Quest)>>::new());
    for (id, quest) in home.state.quests.iter().filter(|(_, quest)| quest.status != Status::Dropped) {
        let ground = match home.ground(quest) {
            Ok(ground) => ground,
            Err(why) => {
                errors.push(format!("{id}: {why}"));
                continue;
            }
        };
        landed.entry(&quest.repo).or_default().push((id, quest));
        for (name, job) in home
            .deferred(quest)?
            .into_iter()
            .filter_map(|(name, job)| Some((name, job?)))
            .filter(|(_, job)| job.state > JobState::Done)
        {
            let said = format!(
                "{id}: the deferred check {name} ended as {} in {}. Mend main, then run `{}`.",
                job.state,
                job.id,
                command(format!("verify {id} --deferred"))
            );
            if job.state.is_conclusive() { &mut errors } else { &mut warnings }.push(said);
        }
        if !quest.status.is_in_progress() {
            continue;
        }
        let start = command(format!("start {id}"));
        let Some(head) = ground.head_of(&home.branch(id)) else {
            errors.push(format!(
                "{id}: its branch {} is gone. Restore it, or begin again with `{start}`.",
                home.branch(id)
            ));
            continue;
        };
        let facts = home.facts(id, head)?;
        let stray = gate::gaps(quest, &facts)
            .into_iter()
            .filter(|gap| gap.kind == Kind::Files)
            .map(|gap| format!("{} Run {}.", gap.what, gap.fix));
        let no_tree =
            (!home.worktree(&ground, id).exists()).then(|| format!("its work tree is gone. `{start}` makes it again."));
        let is_merged = (quest.repo.is_none() || facts.main_has_moved)
            && facts.changed.is_empty()
            && ground.contains(ground.main_head()?, head);
        let merged = is_merged.then(|| {
            format!(
                "main has its branch. If it was merged by hand, run `{}`.",
                command(format!("land {id} --record {} --reason REASON", facts.commit))
            )
        });
        let cut = facts.checks.values().chain(facts.cited.values()).filter(|job| job.state == JobState::Interrupted);
        let cut =
            cut.map(|job| format!("{} was interrupted. Run `{}`.", job.id, command(format!("job rerun {}", job.id))));
        warnings.extend(stray.chain(no_tree).chain(merged).chain(cut).map(|what| format!("{id}: {what}")));
        for (other, theirs, their_facts) in &in_progress {
            let file = facts
                .changed
                .iter()
                .find(|path| theirs.repo == quest.repo && their_facts.changed.binary_search(path).is_ok());
            let shared = file
                .map(|path| format!("both change {path}"))
                .or(quest.shared_contract(theirs).map(|name| format!("share the contract {name}")));
            warnings.extend(
                shared.map(|what| format!("{other} and {id} {what}. Ask a `system` reviewer whether they fit.")),
            );
        }
        in_progress.push((id, quest, facts));
    }
    for quests in landed.values() {
        let commits = || {
            quests.iter().flat_map(|(id, quest)| {
                quest.landings.iter().map(move |it| (id, it.commit.parse().unwrap_or(Oid::ZERO_SHA1)))
            })
        };
        let lost = off_main(&home.ground(quests[0].1)?, commits().map(|(_, commit)| commit).collect())?;
        errors.extend(commits().filter(|(_, commit)| lost.contains(commit)).map(|(id, commit)| {
            format!("{id}: it landed as {commit}, which main no longer has. Restore main's history.")
        }));
    }
    let lines =
        errors.iter().map(|it| format!("error: {it}")).chain(warnings.iter().map(|it| format!("warning: {it}")));
    let all_clear = (errors.len() + warnings.len() == 0).then(|| "Nothing is wrong.".into());
    Ok(Report::lines(lines.chain(all_clear), json!({"errors": errors, "warnings": warnings}))
        .exiting(u8::from(!errors.is_empty())))
}
