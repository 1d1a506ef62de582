//! Adding and changing quests.

use super::{
    Git, Home, command, gate,
    home::write,
    refuse,
    state::{self, Check, Quest, Status},
};
use crate::model::*;
use std::collections::BTreeSet;

const KEYS: [&str; 12] = [
    "title",
    "risk",
    "files",
    "repo",
    "needs",
    "after",
    "provides",
    "consumes",
    "lenses",
    "milestone",
    "status",
    "reason",
];

#[derive(Default)]
pub struct Edit {
    pub fields: Vec<(String, String)>,
    /// Each replaces its whole list, unless it is empty.
    pub checks: Vec<Check>,
    pub later: Vec<Check>,
    pub weaken: Option<String>,
}

impl Edit {
    fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().rfind(|(own, _)| own == key).map(|(_, value)| value.trim())
    }
}

pub fn list<T: PartialEq>(typed: &str, item: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
    let mut items = Vec::new();
    for typed in typed.split([',', '、']).map(str::trim).filter(|typed| !typed.is_empty()) {
        items.extend(Some(item(typed)?).filter(|item| !items.contains(item)));
    }
    Ok(items)
}

pub fn new(home: &mut Home, id: &str, edit: &Edit) -> Outcome {
    if home.state.quests.contains_key(id) {
        return refuse(format!("There is already a quest {id}. Change it with `{}`.", command(format!("set {id}"))));
    }
    let mut quest = edited(home, Quest::default(), edit)?;
    quest.lenses.extend(quest.missing_lenses());
    let text = include_str!("templates/quest.md").replace("{id}", id).replace("{title}", &quest.title);
    put(home, id, quest)?;
    let path = home.git.root.join(home.quest_path(id));
    if !path.exists() {
        write(&path, text.as_bytes())?;
    }
    home.save(&format!("add {id}"), &[home.quest_path(id)])
}

pub fn set(home: &mut Home, id: &str, edit: &Edit) -> Outcome {
    let before = home.state.quest(id)?.clone();
    if before.status == Status::Landed {
        return refuse(format!("{id} has landed, and stays as it is. Make a new quest for more work."));
    }
    let mut quest = edited(home, before.clone(), edit)?;
    let has_branch = home.ground(&before).is_ok_and(|ground| ground.head_of(&home.branch(id)).is_some());
    if quest.repo != before.repo && has_branch {
        return refuse(format!("{id} has a branch in its repository already. Drop it, and make a new quest."));
    }
    if let (Some(_), [lens, ..]) =
        (edit.field("lenses").filter(|_| quest.risk <= before.risk), &quest.missing_lenses()[..])
    {
        return refuse(format!("At {} risk, a review such as {lens} cannot be removed.", quest.risk));
    }
    quest.lenses.extend(quest.missing_lenses());

    let criteria = documents::criteria(&home.document(&home.quest_path(id))?.unwrap_or_default());
    let reworded = criteria.iter().filter(|_| edit.weaken.is_some()).flat_map(|now| gate::reworded(&before, now));
    let reworded =
        reworded.map(|criterion| format!("changed {criterion}, which was “{}”", before.criteria[&criterion]));
    let weakenings: Vec<String> = weakenings(&before, &quest).into_iter().chain(reworded).collect();
    match (&edit.weaken, weakenings.join(", ")) {
        (_, what) if what.is_empty() => {}
        (Some(reason), what) => {
            quest.record(what, reason);
            quest.criteria.retain(|id, _| criteria.iter().flatten().any(|now| now.id == *id));
            criteria.iter().flatten().for_each(|now| {
                quest.criteria.iter_mut().filter(|(id, _)| **id == now.id).for_each(|(_, it)| *it = now.wording())
            });
        }
        (None, what) => return refuse(format!("That weakens the gate: it {what}. Say why with --weaken REASON.")),
    }
    if let Some(cause) =
        (!weakenings.is_empty()).then_some("a weakening").or((quest.risk != before.risk).then_some("a change of risk"))
    {
        quest.acceptances.iter_mut().for_each(|accepted| _ = accepted.voided_by.get_or_insert(cause.into()));
    }
    if quest.status != before.status {
        change_status(home, id, before.status, &mut quest, edit.field("reason"), has_branch)?;
    }
    if quest.status.is_in_progress() {
        fix_criteria(&mut quest, criteria.iter().flatten());
        if quest.files != before.files || !before.status.is_in_progress() {
            overlap(home, id, &quest)
                .map_or(Ok(()), |why| refuse(format!("{why} Land that first, or narrow `files`.")))?;
        }
    }
    put(home, id, quest)?;
    home.save(&format!("change {id}"), &[home.quest_path(id)])
}

/// Adds those that are new. One that is fixed already changes only as a weakening.
pub(super) fn fix_criteria<'a>(quest: &mut Quest, criteria: impl IntoIterator<Item = &'a Criterion>) {
    for criterion in criteria {
        quest.criteria.entry(criterion.id.clone()).or_insert_with(|| criterion.wording());
    }
}

fn change_status(
    home: &Home,
    id: &str,
    from: Status,
    quest: &mut Quest,
    reason: Option<&str>,
    has_branch: bool,
) -> Outcome {
    let to = quest.status;
    if !from.may_become().contains(&to) || to.is_in_progress() && !has_branch {
        let choices: Vec<String> =
            from.may_become().iter().filter(|it| has_branch || !it.is_in_progress()).map(Status::to_string).collect();
        return refuse(format!(
            "{id} is {from}, and can be set to: {}. `start` and `land` make the other moves.",
            choices.join(", ")
        ));
    }
    if let (false, true, [other, ..]) = (from.is_in_progress(), to.is_in_progress(), &home.unlanded(&quest.needs)[..]) {
        return refuse(format!(
            "{other} has not landed. Wait for it, or use `{}`.",
            command(format!("start {id} --force REASON"))
        ));
    }
    let is_fix_round = (from, to) == (Status::Review, Status::Active);
    quest.fix_rounds += usize::from(is_fix_round);
    let what = match to {
        Status::Blocked | Status::Dropped => Some(to.to_string()),
        _ => (is_fix_round && quest.fix_rounds > FIX_ROUNDS).then(|| format!("began fix round {}", quest.fix_rounds)),
    };
    quest.reason = reason.filter(|reason| !reason.is_empty()).map(String::from);
    match (what, quest.reason.clone()) {
        (Some(what), Some(reason)) => {
            quest.record(what, &reason);
            Ok(())
        }
        (Some(_), None) if is_fix_round => {
            refuse("After two rounds of fixes, plan again or ask the owner. To go on, add reason=REASON.")
        }
        (Some(_), None) => refuse(format!("Say why it is {to}, with reason=REASON.")),
        (None, _) => Ok(()),
    }
}

fn weakenings(before: &Quest, after: &Quest) -> Vec<String> {
    let mut found = Vec::from_iter(
        (after.risk < before.risk).then(|| format!("lowered the risk from {} to {}", before.risk, after.risk)),
    );
    found.extend(
        before
            .lenses
            .iter()
            .filter(|lens| !after.lenses.contains(lens))
            .map(|lens| format!("removed the {lens} review")),
    );
    let gates = before.checks.iter().filter(|check| !after.checks.contains(check));
    let deferred = before.later.iter().filter(|check| !after.later.contains(check) && !after.checks.contains(check));
    found.extend(
        gates
            .chain(deferred)
            .map(|check| format!("removed, changed or deferred the check {} (`{}`)", check.name, check.command)),
    );
    let kept = |id: &&String| after.needs.contains(id) || after.after.contains(id);
    let waits = before.needs.iter().chain(&before.after).filter(|id| !before.criteria.is_empty() && !kept(id));
    found.extend(waits.map(|id| format!("stopped waiting for {id}")));
    found
}

fn edited(home: &Home, mut quest: Quest, edit: &Edit) -> Outcome<Quest> {
    for (key, value) in &edit.fields {
        set_field(home, &mut quest, key, value.trim()).or_else(|why| refuse(format!("`{key}`: {why}.")))?;
    }
    for (own, new) in [(&mut quest.checks, &edit.checks), (&mut quest.later, &edit.later)] {
        if !new.is_empty() {
            own.clone_from(new);
        }
    }
    let mut names = BTreeSet::new();
    for (check, is_deferred) in quest.checks.iter().map(|it| (it, false)).chain(quest.later.iter().map(|it| (it, true)))
    {
        let most = if is_deferred { 10.0 } else { super::jobs::MOST_ISOLATED_MINUTES };
        if !names.insert(&check.name) {
            return refuse(format!("Two checks are called {}. Give each its own name.", check.name));
        } else if check.level.is_isolated() && check.minutes > most {
            return refuse(format!(
                "{0} may hold the machine for {most} minutes at most. Write {0}:{1}:{most}=…",
                check.name, check.level
            ));
        }
    }
    match quest.checks.is_empty() {
        true => refuse("A quest needs a check, such as --check test='cargo test'."),
        false => Ok(quest),
    }
}

fn set_field(home: &Home, quest: &mut Quest, key: &str, value: &str) -> Result<(), String> {
    let any = |typed: &str| Ok(typed.to_owned());
    let dependency = |typed: &str| match typed.split_once(':') {
        Some((name, id)) if name != home.name() => {
            home.other(name).and_then(|it| it.state.quest(id).map(|_| typed.to_owned())).map_err(|it| it.to_string())
        }
        _ => state::name(typed.rsplit(':').next().unwrap_or(typed)),
    };
    match key {
        "title" => quest.title = text::line(&state::reason(value)?, 300),
        "risk" => quest.risk = word(value)?,
        "files" => quest.files = list(value, files::glob)?,
        "repo" if value.is_empty() => quest.repo = None,
        "repo" => {
            let other = Git::open(&home.git.root.join(value))
                .and_then(|git| Git::open(&git.root))
                .map_err(|it| it.to_string())?;
            let main = other.branch().ok_or("its main checkout must be on the branch that work lands on")?;
            quest.repo = (other.root != home.git.root).then(|| (value.into(), main));
        }
        "needs" => quest.needs = list(value, dependency)?,
        "after" => quest.after = list(value, dependency)?,
        "provides" => quest.provides = list(value, any)?,
        "consumes" => quest.consumes = list(value, any)?,
        "lenses" => quest.lenses = list(value, word)?,
        "milestone" => quest.milestone = Some(value.to_owned()).filter(|name| !name.is_empty()),
        "status" => quest.status = word(value)?,
        "reason" => quest.reason = Some(state::reason(value)?),
        _ => {
            return Err(text::nearest(key, KEYS).map_or(format!("the keys are {}", KEYS.join(", ")), |meant| {
                format!("there is no such key; `{meant}` is one")
            }));
        }
    }
    Ok(())
}

fn put(home: &mut Home, id: &str, quest: Quest) -> Outcome {
    home.state.quests.insert(id.into(), quest);
    home.state.fault().map_or(Ok(()), refuse)
}

impl Home {
    /// The quests of `other` in progress that may write where `quest` does.
    pub(super) fn rivals<'a>(&self, quest: &Quest, other: &'a Home) -> impl Iterator<Item = &'a String> {
        let root = |home: &Home, quest: &Quest| {
            quest.repo.as_ref().map_or(Some(home.git.root.clone()), |_| Some(home.ground(quest).ok()?.root.clone()))
        };
        let own = root(self, quest);
        let is_rival = move |it: &Quest| {
            it.status.is_in_progress() && files::overlap(&it.files, &quest.files) && root(other, it) == own
        };
        other.state.quests.iter().filter(move |(_, it)| is_rival(it)).map(|(id, _)| id)
    }
}

pub(super) fn overlap(home: &Home, id: &str, quest: &Quest) -> Option<String> {
    let rivals: Vec<&str> = home.rivals(quest, home).filter(|other| *other != id).map(String::as_str).collect();
    (!rivals.is_empty()).then(|| format!("Its files overlap those of {}, in progress.", rivals.join(" and ")))
}

pub fn set_task(home: &mut Home, id: &str, task: &str, edit: &Edit) -> Outcome {
    let mut quest = home.state.quest(id)?.clone();
    let Some(mut own) = quest.tasks.remove(task) else { return refuse(format!("{id} has no sub-task {task}.")) };
    let is_known = |(key, _): &(String, String)| ["files", "status", "reason"].contains(&key.as_str());
    match (edit.field("status"), edit.field("reason").filter(|reason| !reason.is_empty())) {
        _ if !edit.fields.iter().all(is_known) || !edit.checks.is_empty() => {
            return refuse("A sub-task has only files, status and reason.");
        }
        (Some("dropped"), Some(reason)) => {
            own.dropped = Some(reason.into());
            quest.record(format!("dropped the sub-task {task}"), reason);
        }
        (Some("active"), _) => own.dropped = None,
        (Some(_), _) => {
            return refuse(
                "A sub-task is status=active, or status=dropped with reason=REASON. git says when it is merged.",
            );
        }
        (None, _) => {}
    }
    own.files = edit.field("files").map_or(Ok(own.files), |typed| list(typed, files::glob)).or_else(refuse)?;
    if own.dropped.is_none() {
        home.keep_apart(id, &quest, &own.files)?;
    }
    quest.tasks.insert(task.into(), own);
    put(home, id, quest)?;
    home.save(&format!("change {id}--{task}"), &[])
}
