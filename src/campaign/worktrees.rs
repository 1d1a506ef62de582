//! Starting a quest on its branch, and clearing up after it.

use super::{
    Home, command, gate, git,
    home::{Ground, write},
    messages, quests, quoted, refuse,
    state::{Quest, Status, SubTask},
};
use crate::model::*;
use git2::Oid;
use std::path::PathBuf;

impl Home {
    pub fn worktree(&self, ground: &Ground, writer: &str) -> PathBuf {
        let mut folder = ground.root.clone().into_os_string();
        folder.push("-wt");
        PathBuf::from(folder).join(self.name()).join(writer)
    }

    /// Refuses files that one of the quest's sub-tasks is still writing.
    pub(super) fn keep_apart(&self, id: &str, quest: &Quest, own: &[String]) -> Outcome {
        let writing = self.facts(id, self.tip(id, None)?)?.unmerged;
        match quest
            .tasks
            .iter()
            .find(|(name, it)| writing.iter().any(|(task, _)| task == *name) && files::overlap(&it.files, own))
        {
            Some((task, _)) => refuse(format!(
                "Its files overlap those of the sub-task {task}. Narrow them with --files, or merge that first."
            )),
            None => Ok(()),
        }
    }

    /// Makes whichever of the branch and the journal is not there.
    pub(super) fn open_branch(&self, id: &str, writer: &str, from: Oid) -> Outcome {
        let quest = self.state.quest(id)?;
        let (ground, branch, journal) = (self.ground(quest)?, self.branch(writer), self.journal_path(writer));
        let rows: String = quest
            .criteria
            .keys()
            .filter(|_| id == writer)
            .map(|criterion| format!("| {criterion} | <evidence> |\n"))
            .collect();
        let text = include_str!("templates/journal.md").replace("{id}", writer).replace("{rows}", &rows);
        if quest.repo.is_some() && self.document(&journal)?.is_none() {
            write(&self.git.root.join(&journal), text.as_bytes())?;
            self.save(&format!("begin the journal of {writer}"), std::slice::from_ref(&journal))?;
        }
        if ground.head_of(&branch).is_none() {
            let message = format!("campaign: begin {writer}");
            let files =
                Vec::from_iter((quest.repo.is_none() && !ground.has(from, &journal)).then(|| (journal, text.into())));
            // A sub-task needs a commit of its own, or it would count as merged from the start.
            let start =
                if files.is_empty() && id == writer { from } else { ground.commit_files(from, &files, &message)? };
            ground.repository.reference(&format!("refs/heads/{branch}"), start, false, &message)?;
        }
        Ok(())
    }

    fn open_worktree(&self, id: &str, writer: &str, from: Oid) -> Outcome<PathBuf> {
        self.open_branch(id, writer, from)?;
        let (ground, branch) = (self.ground(self.state.quest(id)?)?, self.branch(writer));
        let path = self.worktree(&ground, writer);
        if !path.join(".git").exists() {
            git::run(
                &ground.root,
                &["worktree", "add", "--quiet", "--force", &path.to_string_lossy(), &branch],
                self.lock.as_ref(),
            )?;
        }
        Ok(path)
    }
}

/// Returns the work tree. For a quest that is under way, it only brings back what is missing.
pub fn start(home: &mut Home, id: &str, files: Option<Vec<String>>, force: Option<&str>) -> Outcome<PathBuf> {
    activate(home, id, files, force)?;
    home.open_worktree(id, id, home.ground(home.state.quest(id)?)?.main_head()?)
}

pub(super) fn activate(home: &mut Home, id: &str, files: Option<Vec<String>>, force: Option<&str>) -> Outcome {
    let mut quest = home.state.quest(id)?.clone();
    if matches!(quest.status, Status::Dropped | Status::Landed) || quest.status.is_in_progress() && files.is_some() {
        return refuse(format!("{id} is {}. `{}` changes a quest.", quest.status, command(format!("set {id}"))));
    }
    if !quest.status.is_in_progress() {
        let path = home.quest_path(id);
        let criteria = documents::criteria(&home.document(&path)?.unwrap_or_default())
            .or_else(|why| refuse(format!("{path}: {why}")))?;
        if criteria.is_empty() {
            return refuse(format!(
                "Criteria come before code. Write them under “Acceptance criteria” in {path}, as `- A1 …`."
            ));
        }
        let quest_file = home.document(&home.quest_path(id))?.unwrap_or_default();
        if let Some(gap) = gate::owners_decision(id, &quest, &quest_file, &home.plan()?, &home.path("PLAN.md")) {
            return refuse(format!("{} First {}.", gap.what, gap.fix));
        }
        quest.files = files.unwrap_or(quest.files);
        let unlanded = home.unlanded(&quest.needs).into_iter().map(|other| format!("{other} has not landed."));
        match (unlanded.chain(quests::overlap(home, id, &quest)).collect::<Vec<_>>().join(" "), force) {
            (obstacles, _) if obstacles.is_empty() => {}
            (obstacles, Some(reason)) => quest.record(format!("started by force ({obstacles})"), reason),
            (obstacles, None) => {
                return refuse(format!("{obstacles} Wait, or start it all the same with --force REASON."));
            }
        }
        home.ground(&quest)?.main_head()?;
        quests::fix_criteria(&mut quest, &criteria);
        (quest.status, quest.reason) = (Status::Active, None);
        home.state.quests.insert(id.into(), quest.clone());
        home.save(&format!("start {id}"), &[path])?;
        messages::tell_neighbours(home, id, &quest)?;
    }
    Ok(())
}

pub fn start_task(home: &mut Home, id: &str, task: &str, files: Option<Vec<String>>) -> Outcome<PathBuf> {
    let mut quest = home.state.quest(id)?.clone();
    if !quest.status.is_in_progress() {
        return refuse(format!("{id} is {}. Start it before its sub-tasks.", quest.status));
    }
    if !quest.tasks.contains_key(task) {
        let files = files.unwrap_or(quest.files.clone());
        home.keep_apart(id, &quest, &files)?;
        quest.tasks.insert(task.into(), SubTask { files, dropped: None });
        home.state.quests.insert(id.into(), quest);
        home.save(&format!("start {id}--{task}"), &[])?;
    }
    home.open_worktree(id, &super::task_writer(id, task), home.tip(id, None)?)
}

/// Removes the work trees, merged branches and build slot. Returns what it kept, and why.
pub fn clean(home: &Home, id: &str, force: bool) -> Outcome<Vec<String>> {
    let quest = home.state.quest(id)?;
    if quest.status.is_in_progress() && !force {
        return refuse(format!("{id} is {}. Land or drop it first, or use --force.", quest.status));
    }
    let (ground, mut kept) = (home.ground(quest)?, Vec::new());
    let git = |arguments: &[&str]| git::run(&ground.root, arguments, home.lock.as_ref());
    for writer in home.writers(id) {
        let (path, branch) = (home.worktree(&ground, &writer), home.branch(&writer));
        let has_changes = || {
            git::run(&path, &["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"], None)
                .map_or(true, |it| !it.is_empty())
        };
        let is_astray = || super::Git::open(&path).is_ok_and(|own| own.branch().as_ref() != Some(&branch));
        if path.exists() && !force && (has_changes() || is_astray()) {
            kept.push(format!(
                "Kept {}, which has work that is not on its branch. `{}` discards it.",
                quoted(&path),
                command(format!("clean {id} --force"))
            ));
            continue;
        }
        // git has forgotten a work tree that was removed by an earlier try.
        git(&["worktree", "remove", "--force", &path.to_string_lossy()])
            .or_else(|why| if path.exists() { Err(why) } else { Ok(String::new()) })?;
        path.ancestors().skip(1).take(2).for_each(|folder| drop(std::fs::remove_dir(folder)));
        match ground.head_of(&branch) {
            Some(head) if ground.contains(ground.main_head()?, head) && !quest.status.is_in_progress() => {
                drop(git(&["branch", "-D", &branch])?)
            }
            Some(_) => kept.push(format!("Kept the branch {branch}, which is not merged.")),
            None => {}
        }
    }
    home.queue.drop_slot(&ground.root, &home.tag(id))?;
    Ok(kept)
}
