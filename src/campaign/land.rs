//! Landing. Main moves in one step, to exactly the code that was tested.

use super::{
    Home, ci, command,
    gate::{self, Facts, Gap, Kind, gap},
    git,
    home::Ground,
    refuse,
    state::{self, Landing, Quest, Status},
    verify, worktrees,
};
use crate::model::*;
use git2::Oid;
use serde::{Deserialize, Serialize};

#[derive(Default, clap::Args)]
pub struct Land {
    pub id: String,
    /// Land only the commits up to this one, as "May land early" allows
    #[arg(long, value_name = "REF", requires = "reason")]
    upto: Option<String>,
    /// Note a merge that was made by hand, with the conditions that it did not meet
    #[arg(long, value_name = "REF", requires = "reason", conflicts_with = "upto")]
    record: Option<String>,
    /// Why, for --upto and --record
    #[arg(long, value_parser = state::reason)]
    reason: Option<String>,
    /// Why CI need not have passed
    #[arg(long, value_name = "REASON", value_parser = state::reason)]
    no_ci: Option<String>,
    /// Push main to origin afterwards
    #[arg(long)]
    push: bool,
    /// Keep the work trees, branches and build slot
    #[arg(long)]
    keep: bool,
}

impl Land {
    pub fn of(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

pub enum Attempt {
    /// With what there is to say of the clearing up.
    Landed(Landing, Vec<String>),
    Held(Vec<Gap>),
}

/// Written down before main moves, so that the next command can finish what is left.
#[derive(Serialize, Deserialize)]
struct Intent {
    id: String,
    /// As it is once landed.
    quest: Quest,
    /// Main, before and after.
    old: String,
    new: String,
    push: bool,
    keep: bool,
}

pub fn land(home: &mut Home, asked: &Land) -> Outcome<Attempt> {
    let id = asked.id.as_str();
    let mut quest = home.state.quest(id)?.clone();
    if quest.status == Status::Landed {
        return refuse(format!("{id} has landed already."));
    }
    let journals: Vec<String> = home.writers(id).iter().map(|writer| home.journal_path(writer)).collect();
    if quest.repo.is_some() {
        home.save(&format!("update the journal of {id}"), &journals)?;
    }
    let commit = home.tip(id, asked.upto.as_deref().or(asked.record.as_deref()))?;
    let (facts, old) = (home.facts(id, commit)?, home.ground(&quest)?.main_head()?);
    let mut gaps = gaps(home, asked, &quest, &facts, commit)?;
    let mut landing = Landing {
        at: state::now(),
        commit: commit.to_string(),
        is_increment: asked.upto.is_some(),
        jobs: facts.checks.values().chain(facts.cited.values()).map(|job| job.id.clone()).collect(),
        unverified: Vec::new(),
    };
    if asked.record.is_some() {
        landing.unverified = gaps.drain(..).filter(|gap| gap.kind != Kind::Main).map(|gap| gap.what).collect();
    }
    gaps.extend(checkout_gaps(home, &home.ground(&quest)?)?);
    if !gaps.is_empty() {
        return Ok(Attempt::Held(gaps));
    }
    let how = asked
        .upto
        .as_ref()
        .map(|_| "landed an increment")
        .or(asked.record.as_ref().map(|_| "recorded a merge made by hand"));
    let relaxed = [how.zip(asked.reason.as_ref()), Some("landed without CI").zip(asked.no_ci.as_ref())];
    relaxed
        .into_iter()
        .flatten()
        .for_each(|(what, reason)| quest.record(format!("{what} at {}", facts.commit), reason));
    quest.landings.push(landing.clone());
    quest.status = if landing.is_increment { quest.status } else { Status::Landed };
    home.state.quests.insert(id.into(), quest.clone());

    let (ground, message) = (home.ground(&quest)?, format!("campaign: land {id}: {}", quest.title));
    let journals: Vec<_> =
        journals.into_iter().filter_map(|path| Some((path.clone(), ground.read(commit, &path)?))).collect();
    let mut new = match asked.record {
        Some(_) => old,
        None if ground.contains(commit, old) => commit,
        None => ground.merge(old, commit, &journals, &message)?,
    };
    if quest.repo.is_none() {
        new = ground.commit_files(new, &[home.state_file()?], &format!("campaign: record the landing of {id}"))?;
    }
    let intent =
        Intent { id: id.into(), quest, old: old.to_string(), new: new.to_string(), push: asked.push, keep: asked.keep };
    git::run(&ground.root, &["read-tree", "--dry-run", "-mu", &intent.old, &intent.new], home.lock.as_ref())?;
    home.set_note("landing", &intent)?;
    if let Err(error) =
        ground.repository.reference_matching(&format!("refs/heads/{}", ground.main), new, true, old, &message)
    {
        home.drop_note("landing")?;
        return refuse(format!(
            "{} could not be moved, so nothing landed: {}. Try again.",
            ground.main,
            error.message()
        ));
    }
    finish(home).map(|remarks| Attempt::Landed(landing, remarks))
}

fn gaps(home: &Home, asked: &Land, quest: &Quest, facts: &Facts, commit: Oid) -> Outcome<Vec<Gap>> {
    let (id, ground) = (&asked.id, home.ground(quest)?);
    let (main, mut gaps) = (ground.main_head()?, gate::gaps(quest, facts));
    match (
        &asked.record,
        ground.contains(main, commit) && ground.code(commit)? == ground.code(ground.fork(main, commit)?)?,
    ) {
        (Some(name), false) => {
            return refuse(format!("{name} is not on {}. --record only notes what is there already.", ground.main));
        }
        (None, true) if quest.repo.is_none() || facts.main_has_moved || quest.landings.is_empty() => {
            let record = command(format!("land {id} --record {} --reason REASON", facts.commit));
            gaps.push(gap(
                Kind::Main,
                format!("{} has all of its commits.", ground.main),
                format!("commit its work, or note a merge made by hand: {record}"),
            ));
        }
        _ => {}
    }
    if let Some(name) = &asked.upto {
        let tip = home.tip(id, None)?;
        if !ground.contains(tip, commit) || facts.changed.is_empty() || ground.code(tip)? == ground.code(commit)? {
            return refuse(format!("{name} must be on the quest's branch, with some of its code and not all."));
        }
        gaps.retain(|gap| gap.kind.holds_up_an_increment());
        if documents::filled(&facts.quest_file, "May land early").is_none_or(|what| documents::is_nothing(&what)) {
            gaps.push(gap(
                Kind::Criteria,
                "Nothing of it may land early.",
                format!("say what may, under “May land early” in {}", facts.quest_path),
            ));
        }
    }
    if home.state.settings.get("ci").is_some_and(|ci| ci == "github") && asked.no_ci.is_none() {
        let later = home.state.settings.get("ci_later").map_or(Vec::new(), |names| names.split(',').collect());
        gaps.extend(match ci::runs(&ground, commit) {
            Ok(runs) => gate::ci_gaps(facts, &runs, &later),
            Err(why) => vec![gap(
                Kind::Ci,
                format!("CI could not be read. {why}"),
                format!("mend that, or {}", command(format!("land {id} --no-ci REASON"))),
            )],
        });
    }
    Ok(gaps)
}

fn checkout_gaps(home: &Home, ground: &Ground) -> Outcome<Vec<Gap>> {
    let switch = format!("git -C {} switch {}", super::quoted(&ground.root), ground.main);
    let is_away = ground.branch().as_ref() != Some(&ground.main);
    let mut gaps = Vec::from_iter(
        is_away.then(|| gap(Kind::Status, format!("Its repository is not on {}.", ground.main), switch)),
    );
    for root in std::collections::BTreeSet::from([&home.git.root, &ground.root]) {
        let changed = git::run(root, &["status", "--porcelain", "--untracked-files=no"], home.lock.as_ref())?;
        let paths: Vec<&str> = changed.lines().filter_map(|line| line.get(3..)).collect();
        let what = format!("The main checkout has uncommitted changes: {}.", text::head(&paths.join(", "), 400));
        gaps.extend(
            (!paths.is_empty())
                .then(|| gap(Kind::Status, what, format!("commit or stash them, in {}", root.display()))),
        );
    }
    Ok(gaps)
}

/// Does whatever follows the move of main, or forgets a landing that did not get that far.
pub(super) fn finish(home: &mut Home) -> Outcome<Vec<String>> {
    let Some(Intent { id, quest, old, new, push, keep }) = home.note("landing")? else { return Ok(Vec::new()) };
    let ground = home.ground(&quest)?;
    let (head, root, main) = (ground.main_head()?, ground.root.clone(), ground.main.clone());
    if !ground.contains(head, new.parse()?) {
        return home.drop_note("landing").map(|()| Vec::new());
    }
    if head.to_string() == new && ground.branch().as_ref() == Some(&main) {
        git::run(&root, &["read-tree", "-mu", &old, &new], home.lock.as_ref()).or_else(|why| {
            refuse(format!(
                "{id} has landed, but {} could not be brought up to date. Move what is in the way. {why}",
                root.display()
            ))
        })?;
    }
    let (mut remarks, is_final) = (Vec::new(), quest.status == Status::Landed);
    if home.state.quest(&id)?.landings != quest.landings {
        home.state.quests.insert(id.clone(), quest);
    }
    if is_final {
        let jobs = verify::deferred(home, &id, new.parse()?, false)?;
        remarks.extend(jobs.iter().map(|job| format!("Queued {} as {}.", job.request.what, job.id)));
    }
    home.save(&format!("record the landing of {id}"), &[])?;
    if is_final && !keep {
        remarks.extend(
            worktrees::clean(home, &id, false).unwrap_or_else(|why| vec![format!("It was not cleared up. {why}")]),
        );
    }
    let pushed = push.then(|| git::run(&root, &["push", "--quiet", "origin", &main], None)).transpose();
    home.drop_note("landing")?;
    pushed
        .map(|_| remarks)
        .or_else(|why| refuse(format!("{id} has landed, but was not pushed. Run `git push origin {main}`. {why}")))
}
