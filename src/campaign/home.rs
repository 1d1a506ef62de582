//! One campaign in its home repository: finding it, reading it, and changing it under a lock.

use super::{
    Git, command,
    git::{self, FOLDER},
    jobs::Queue,
    refuse,
    state::{PROGRAM, Quest, State, VERSION},
};
use crate::{model::*, settings::read_text};
use git2::Oid;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

pub struct Home {
    /// Opened at the main checkout.
    pub git: Git,
    pub state: State,
    pub queue: Queue,
    /// The quest whose work tree the command was given in.
    pub here: Option<String>,
    /// Set if the command was given anywhere but the main checkout.
    is_elsewhere: bool,
    pub(super) lock: Option<File>,
}

/// The repository that a quest works in.
pub struct Ground<'a> {
    home: &'a Git,
    other: Option<Git>,
    pub main: String,
}

impl std::ops::Deref for Ground<'_> {
    type Target = Git;

    fn deref(&self) -> &Git {
        self.other.as_ref().unwrap_or(self.home)
    }
}

impl Ground<'_> {
    pub fn main_head(&self) -> Outcome<Oid> {
        self.resolve(&format!("refs/heads/{}", self.main))
    }
}

/// The campaigns in a checkout. It refuses whatever another program wrote there.
pub(super) fn names(root: &Path) -> Outcome<Vec<String>> {
    let folders = fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut names = Vec::new();
    for folder in folders {
        match (folder.join("state.json").exists() || folder.join("PLAN.md").exists(), folder.file_name()) {
            (true, Some(name)) => names.push(name.to_string_lossy().into_owned()),
            _ if folder.ends_with("state.json") => return foreign(&folder),
            _ => {}
        }
    }
    names.sort();
    Ok(names)
}

fn foreign<T>(path: &Path) -> Outcome<T> {
    refuse(format!(
        "{} was written by another program, so it is left as it is. Go on with that program, or move {FOLDER}/ away.",
        path.display()
    ))
}

/// The state is what main has committed. The file in the checkout is a copy for people to read.
pub(super) fn read_state(git: &Git, name: &str) -> Outcome<State> {
    #[derive(Deserialize)]
    struct Label {
        program: Option<String>,
        version: Option<u64>,
    }
    let path = format!("{FOLDER}/{name}/state.json");
    let read = |commit: Option<Oid>| {
        let Some(bytes) = commit.and_then(|commit| git.read(commit, &path)) else {
            return foreign(&git.root.join(&path));
        };
        let state = serde_json::from_slice::<State>(&bytes);
        let label =
            state.as_ref().ok().map(|it| Label { program: Some(it.program.clone()), version: Some(it.version) });
        match label.or_else(|| serde_json::from_slice(&bytes).ok()) {
            Some(Label { program, .. }) if program.as_deref() != Some(PROGRAM) => foreign(&git.root.join(&path)),
            Some(Label { version, .. }) if version > Some(VERSION) => {
                refuse(format!("{path} is from a newer Downbeat. Upgrade Downbeat."))
            }
            _ => state.during(format!("{path} is damaged (restore it from git's history)")),
        }
    };
    let state = read(git.repository.refname_to_id("HEAD").ok())?;
    if git.branch().as_ref() == Some(&state.main) {
        Ok(state)
    } else {
        git.head_of(&state.main).map_or(Ok(state), |main| read(Some(main)))
    }
}

impl Home {
    /// The campaign of that name, or else of the quest or the repository that `folder` is in.
    pub fn find(folder: &Path, name: Option<&str>) -> Outcome<Self> {
        let (git, queue) = (Git::open(folder)?, Queue::open()?);
        let branch = git.branch().unwrap_or_default();
        let on_quest = branch.strip_prefix("quest/").and_then(|rest| rest.split_once('/'));
        let names = names(&git.root)?;
        let name = match (name.or(on_quest.map(|(campaign, _)| campaign)), &names[..]) {
            (Some(name), _) => name,
            (None, [only]) => only,
            (None, []) => {
                return refuse(format!("This checkout has no campaign. Begin one with `{}`.", command("init")));
            }
            (None, _) => return refuse(format!("Choose a campaign with --campaign: {}.", names.join(", "))),
        };
        let root = if names.iter().any(|own| own == name) { git.root.clone() } else { registered(&queue, name)? };
        let mut home = Self::at(&root, name, queue)?;
        home.is_elsewhere = git.repository.is_worktree() || git.root != root;
        home.here =
            on_quest.filter(|(own, _)| *own == name).and_then(|(_, id)| id.split("--").next()).map(String::from);
        home.register()?;
        if ["landing", "syncing"].iter().any(|note| home.note_path(note).exists()) {
            home.lock()?;
            home.lock = None;
        }
        Ok(home)
    }

    /// `path` is its repository, or its own folder in `.campaign/`.
    pub fn named_by(path: &Path) -> Outcome<Self> {
        let name = path.parent().filter(|parent| parent.ends_with(FOLDER)).and(path.file_name());
        Self::find(path, name.and_then(|name| name.to_str()))
    }

    pub(super) fn at(root: &Path, name: &str, queue: Queue) -> Outcome<Self> {
        let git = Git::open(root)?;
        Ok(Self::of(read_state(&git, name)?, git, queue))
    }

    pub(super) fn of(state: State, git: Git, queue: Queue) -> Self {
        Self { git, state, queue, here: None, is_elsewhere: false, lock: None }
    }

    /// Another campaign on this machine.
    pub fn other(&self, name: &str) -> Outcome<Self> {
        Self::at(&registered(&self.queue, name)?, name, Queue::open()?)
    }

    /// Every campaign on this machine that can still be read.
    pub fn all(queue: &Queue) -> Vec<Self> {
        let entries = fs::read_dir(queue.folder.join("campaigns")).into_iter().flatten().flatten();
        let names = std::collections::BTreeSet::from_iter(
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()),
        );
        names
            .iter()
            .filter_map(|name| Self::at(&registered(queue, name).ok()?, name, Queue::open().ok()?).ok())
            .collect()
    }

    /// Takes the name on this machine, unless a campaign that still exists has it.
    pub(super) fn register(&self) -> Outcome {
        if registered(&self.queue, self.name()).is_ok() {
            return Ok(());
        }
        let link = self.queue.folder.join("campaigns").join(self.name());
        let _dangling_or_absent = fs::remove_file(&link);
        let made = fs::create_dir_all(self.queue.folder.join("campaigns"))
            .and_then(|()| std::os::unix::fs::symlink(&self.git.root, &link));
        made.or_else(|error| if link.is_symlink() { Ok(()) } else { Err(error) })
            .during(format!("{} could not be made", link.display()))
    }

    pub fn name(&self) -> &str {
        &self.state.campaign
    }

    pub fn path(&self, rest: &str) -> String {
        format!("{FOLDER}/{}/{rest}", self.name())
    }

    pub fn quest_path(&self, id: &str) -> String {
        self.path(&format!("quests/{id}.md"))
    }

    /// `writer` is a quest's id, or a sub-task's `ID--TASK`.
    pub fn journal_path(&self, writer: &str) -> String {
        self.path(&format!("journal/{writer}.md"))
    }

    pub fn review_path(&self, id: &str, lens: Lens) -> String {
        self.path(&format!("reviews/{id}-{lens}.md"))
    }

    pub fn branch(&self, writer: &str) -> String {
        format!("quest/{}/{writer}", self.name())
    }

    /// What a quest's jobs are tagged with, and its build slot is called.
    pub fn tag(&self, id: &str) -> String {
        format!("{}:{id}", self.name())
    }

    /// One of the lead's files, as it is in the main checkout.
    pub fn document(&self, path: &str) -> Outcome<Option<String>> {
        let path = self.git.root.join(path);
        path.exists().then(|| read_text(&path)).transpose().or_else(|report| refuse(report.to_string()))
    }

    pub fn plan(&self) -> Outcome<String> {
        Ok(self.document(&self.path("PLAN.md"))?.unwrap_or_default())
    }

    pub fn ground(&self, quest: &Quest) -> Outcome<Ground<'_>> {
        let other = quest.repo.as_ref().map(|(path, _)| Git::open(&self.git.root.join(path))).transpose()?;
        Ok(Ground {
            home: &self.git,
            other,
            main: quest.repo.as_ref().map_or(&self.state.main, |(_, main)| main).clone(),
        })
    }

    /// The commit that `name` stands for, or else the head of the quest's branch.
    pub fn tip(&self, id: &str, name: Option<&str>) -> Outcome<Oid> {
        let ground = self.ground(self.state.quest(id)?)?;
        match (name, ground.head_of(&self.branch(id))) {
            (Some("HEAD") | None, Some(head)) => Ok(head),
            (Some(name), _) => ground.resolve(name),
            (None, None) => refuse(format!("{id} has no branch. Make it with `{}`.", command(format!("start {id}")))),
        }
    }

    fn note_path(&self, name: &str) -> PathBuf {
        self.git.repository.commondir().join("campaign").join(format!("{}.{name}.json", self.name()))
    }

    /// What is kept on this machine only, in git's own folder.
    pub(super) fn note<T: DeserializeOwned>(&self, name: &str) -> Outcome<Option<T>> {
        let (path, bytes) = (self.note_path(name), fs::read(self.note_path(name)).ok());
        bytes
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()
            .during(format!("{} is damaged (remove it)", path.display()))
    }

    pub(super) fn set_note(&self, name: &str, value: &impl Serialize) -> Outcome {
        write(&self.note_path(name), &serde_json::to_vec_pretty(value).during("A note could not be written")?)
    }

    pub(super) fn drop_note(&self, name: &str) -> Outcome {
        fs::remove_file(self.note_path(name)).during("A note could not be removed")
    }

    /// Waits for other commands in this repository, and finishes what a killed one began.
    pub(super) fn lock(&mut self) -> Outcome {
        self.lock = Some(lock(&self.git)?);
        self.sync()?;
        self.state = read_state(&self.git, self.name())?;
        super::land::finish(self).map(drop)
    }

    /// Gets ready to change the state.
    pub fn lead(mut self) -> Outcome<Self> {
        if self.is_elsewhere {
            return refuse(format!(
                "Only the lead changes a campaign, from its main checkout: {}.",
                self.git.root.display()
            ));
        }
        self.lock()?;
        let main = &self.state.main;
        if self.git.branch().as_ref() != Some(main) {
            return refuse(format!("The campaign is changed on {main} only. Run `git switch {main}`."));
        }
        if self.git.repository.state() != git2::RepositoryState::Clean {
            return refuse("A merge or rebase is under way in the main checkout. Finish it first.");
        }
        self.tampering().map_or(Ok(self), refuse)
    }

    /// What to say if the checkout's copy of the state is not what main has.
    pub(super) fn tampering(&self) -> Option<String> {
        let path = self.path("state.json");
        let (copy, own) = (
            fs::read(self.git.root.join(&path)).ok(),
            self.git.resolve("HEAD").ok().and_then(|head| self.git.read(head, &path)),
        );
        let read = |bytes: &Option<Vec<u8>>| serde_json::from_slice::<serde_json::Value>(bytes.as_ref()?).ok();
        (copy != own && read(&copy) != read(&own)).then(|| {
            format!(
                "{path} was edited by hand. Undo that with `git checkout HEAD -- {path}`, and use `{}`.",
                command("set")
            )
        })
    }

    pub(super) fn state_file(&self) -> Outcome<(String, Vec<u8>)> {
        let text = serde_json::to_string_pretty(&self.state).during("The state could not be written")?;
        Ok((self.path("state.json"), (text + "\n").into()))
    }

    /// Commits the state, the plan and those of `paths` that exist, and nothing else that is staged.
    pub(super) fn save(&self, message: &str, paths: &[String]) -> Outcome {
        let paths: Vec<String> = paths.iter().cloned().chain([self.path("PLAN.md")]).collect();
        let mut files = vec![self.state_file()?];
        for path in paths.iter().filter(|path| self.git.root.join(path).exists()) {
            // As git would store it, with the user's rule for line endings.
            let blob = self.git.repository.blob_path(&self.git.root.join(path))?;
            files.push((path.clone(), self.git.repository.find_blob(blob)?.content().into()));
        }
        let (main, message) = (format!("refs/heads/{}", self.state.main), format!("campaign: {message}"));
        let old = self.git.resolve(&main)?;
        if files.iter().all(|(path, content)| self.git.read(old, path).as_ref() == Some(content)) {
            return Ok(());
        }
        self.set_note("syncing", &Vec::from_iter(files.iter().map(|(path, _)| path)))?;
        self.git.repository.reference_matching(
            &main,
            self.git.commit_files(old, &files, &message)?,
            true,
            old,
            &message,
        )?;
        self.sync()
    }

    /// Brings the checkout and its index up to the last commit that `save` made.
    fn sync(&self) -> Outcome {
        let Some(paths) = self.note::<Vec<String>>("syncing")? else { return Ok(()) };
        let state = self.path("state.json");
        if let Some(content) = self.git.read(self.git.resolve("HEAD")?, &state) {
            write(&self.git.root.join(state), &content)?;
        }
        let arguments: Vec<&str> = ["reset", "-q", "--"].into_iter().chain(paths.iter().map(String::as_str)).collect();
        git::run(&self.git.root, &arguments, self.lock.as_ref())?;
        self.drop_note("syncing")
    }
}

/// One for the repository, as all its campaigns commit to one branch.
pub(super) fn lock(git: &Git) -> Outcome<File> {
    let path = git.repository.commondir().join("campaign.lock");
    File::create(&path)
        .and_then(|file| file.lock().map(|()| file))
        .during(format!("{} could not be locked", path.display()))
}

pub(super) fn registered(queue: &Queue, name: &str) -> Outcome<PathBuf> {
    let root = fs::read_link(queue.folder.join("campaigns").join(name)).ok();
    root.filter(|root| root.join(FOLDER).join(name).is_dir()).map_or_else(
        || refuse(format!("This machine has no campaign {name}. `{}` lists them.", command("status --all"))),
        Ok,
    )
}

/// Whole or not at all.
pub(super) fn write(path: &Path, content: &[u8]) -> Outcome {
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension(format!("{}.tmp", std::process::id())));
    let written =
        fs::create_dir_all(folder).and_then(|()| fs::write(&draft, content)).and_then(|()| fs::rename(&draft, path));
    written.during(format!("{} could not be written", path.display()))
}
