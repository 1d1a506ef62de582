//! The commands that name, change and write to quests.

use crate::{
    campaign::{
        Home, command, messages,
        quests::{self, Edit},
        refuse,
        state::{self, Check},
        views::Report,
        worktrees,
    },
    model::*,
};
use serde_json::{Value, json};

#[derive(clap::Args)]
struct Checks {
    /// What must pass before it lands. LEVEL is light unless given, and MINUTES 30
    #[arg(long, value_name = "NAME[:LEVEL[:MINUTES]]=COMMAND")]
    check: Vec<Check>,
    /// What runs on the landed code instead
    #[arg(long, value_name = "CHECK")]
    later: Vec<Check>,
}

impl Checks {
    fn edit(&self, fields: Vec<(String, String)>, weaken: Option<String>) -> Edit {
        Edit { fields, checks: self.check.clone(), later: self.later.clone(), weaken }
    }
}

#[derive(clap::Args)]
pub struct New {
    /// Lowercase letters, digits and single dashes
    #[arg(value_parser = state::name)]
    id: String,
    #[arg(long)]
    title: String,
    /// low, normal, high or critical [default: normal]
    #[arg(long)]
    risk: Option<String>,
    /// The files that it may change. Lists have commas between their items [default: all]
    #[arg(long, value_name = "GLOBS")]
    files: Option<String>,
    /// Another repository to work in, from the main checkout
    #[arg(long, value_name = "PATH")]
    repo: Option<String>,
    /// Quests that must land before it starts
    #[arg(long, value_name = "IDS")]
    needs: Option<String>,
    /// Quests that must land before it lands; CAMPAIGN:ID for another campaign's
    #[arg(long, value_name = "IDS")]
    after: Option<String>,
    /// The APIs, formats and protocols that it defines
    #[arg(long, value_name = "CONTRACTS")]
    provides: Option<String>,
    /// Those that it builds on
    #[arg(long, value_name = "CONTRACTS")]
    consumes: Option<String>,
    /// Reviews, of correctness, security, durability, design and system [default: by risk]
    #[arg(long)]
    lenses: Option<String>,
    #[arg(long)]
    milestone: Option<String>,
    #[command(flatten)]
    checks: Checks,
}

impl New {
    pub fn run(&self, mut home: Home) -> Outcome<Report> {
        let Self { id, risk, files, repo, needs, after, provides, consumes, lenses, milestone, .. } = self;
        let title = &Some(self.title.clone());
        let fields = [
            ("title", title),
            ("risk", risk),
            ("files", files),
            ("repo", repo),
            ("needs", needs),
            ("after", after),
            ("provides", provides),
            ("consumes", consumes),
            ("lenses", lenses),
            ("milestone", milestone),
        ];
        let fields = fields.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?)));
        quests::new(&mut home, id, &self.checks.edit(fields.collect(), None))?;
        let path = home.quest_path(id);
        Ok(Report::new(
            format!("Added {id}. Write its criteria in {path}, then run `{}`.", command(format!("start {id}"))),
            json!({"id": id, "file": path}),
        ))
    }
}

#[derive(clap::Args)]
pub struct Get {
    id: String,
    /// With one key, only its value is printed
    keys: Vec<String>,
    #[arg(long)]
    task: Option<String>,
}

impl Get {
    pub fn run(&self, home: &Home) -> Outcome<Report> {
        let (id, quest) = (&self.id, home.state.quest(&self.id)?);
        let (mut fields, writer) = match self.task.as_ref().map(|task| (task, quest.tasks.get(task))) {
            Some((name, Some(task))) => (json!(task), crate::campaign::task_writer(id, name)),
            Some((name, None)) => return refuse(format!("{id} has no sub-task {name}.")),
            None => (json!(quest), id.clone()),
        };
        let ground = home.ground(quest)?;
        (fields["repo"], fields["worktree"]) =
            (ground.root.to_string_lossy().into(), home.worktree(&ground, &writer).to_string_lossy().into());
        (fields["branch"], fields["journal"]) = (home.branch(&writer).into(), home.journal_path(&writer).into());
        let mut fields = fields.as_object().cloned().unwrap_or_default();
        if let Some(unknown) = self.keys.iter().find(|key| !fields.contains_key(*key)) {
            return refuse(format!(
                "There is no key {unknown}. They are {}.",
                Vec::from_iter(fields.keys().cloned()).join(", ")
            ));
        }
        fields.retain(|key, _| self.keys.is_empty() || self.keys.contains(key));
        let line = |(key, value)| if self.keys.len() == 1 { plain(value) } else { format!("{key}={}", plain(value)) };
        Ok(Report::lines(fields.iter().map(line), &fields))
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => Vec::from_iter(items.iter().map(plain)).join(","),
        other => other.to_string(),
    }
}

#[derive(clap::Args)]
pub struct Set {
    id: String,
    /// The options of `new`, and status and reason
    #[arg(value_name = "KEY=VALUE", value_parser = pair)]
    fields: Vec<(String, String)>,
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    checks: Checks,
    /// Why the risk may be lower, or a review, check or criterion may go or change
    #[arg(long, value_name = "REASON", value_parser = state::reason)]
    weaken: Option<String>,
}

pub fn pair(typed: &str) -> Result<(String, String), String> {
    let pair = typed.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE".into())
}

impl Set {
    pub fn run(&self, mut home: Home) -> Outcome<Report> {
        let edit = self.checks.edit(self.fields.clone(), self.weaken.clone());
        match &self.task {
            Some(task) => quests::set_task(&mut home, &self.id, task, &edit)?,
            None => quests::set(&mut home, &self.id, &edit)?,
        }
        let quest = home.state.quest(&self.id)?;
        Ok(Report::new(format!("{} is {}, at {} risk.", self.id, quest.status, quest.risk), quest))
    }
}

#[derive(clap::Args)]
pub struct Start {
    id: String,
    /// Start a parallel writer, on a branch of the quest's
    #[arg(long, value_parser = state::name)]
    task: Option<String>,
    #[arg(long, value_name = "GLOBS")]
    files: Option<String>,
    /// Why it may start before what it needs, or on another quest's files
    #[arg(long, value_name = "REASON", value_parser = state::reason, conflicts_with = "task")]
    force: Option<String>,
}

impl Start {
    pub fn run(&self, mut home: Home) -> Outcome<Report> {
        let files = self.files.as_ref().map(|typed| quests::list(typed, files::glob)).transpose().or_else(refuse)?;
        let path = match &self.task {
            Some(task) => worktrees::start_task(&mut home, &self.id, task, files)?,
            None => worktrees::start(&mut home, &self.id, files, self.force.as_deref())?,
        };
        let writer = path.file_name().unwrap_or_default().to_string_lossy();
        let is_abroad = home.state.quest(&self.id)?.repo.is_some();
        let (branch, journal) =
            (home.branch(&writer), if is_abroad { &home.git.root } else { &path }.join(home.journal_path(&writer)));
        let text =
            format!("Started {writer} on {branch}.\nWork tree: {}\nJournal: {}", path.display(), journal.display());
        Ok(Report::new(
            text,
            json!({"id": writer, "branch": branch, "worktree": path.to_string_lossy(), "journal": journal.to_string_lossy()}),
        ))
    }
}

#[derive(clap::Args)]
pub struct Message {
    /// ID or CAMPAIGN:ID for a quest; CAMPAIGN: or : for a lead
    target: String,
    /// Without it, the target's open messages are listed
    #[arg(value_parser = state::reason)]
    text: Option<String>,
    /// [default: this work tree's quest, or else the lead]
    #[arg(long, value_name = "WHO")]
    from: Option<String>,
    /// Dismiss a message unanswered
    #[arg(long, value_name = "msg-N", requires = "reason", conflicts_with = "text")]
    close: Option<String>,
    #[arg(long, value_parser = state::reason, requires = "close")]
    reason: Option<String>,
}

impl Message {
    pub fn run(&self, home: Home) -> Outcome<Report> {
        let (name, id) = self.target.split_once(':').unwrap_or(("", &self.target));
        let other = (!name.is_empty() && name != home.name()).then(|| home.other(name)).transpose()?;
        let (target, to) = (other.as_ref().unwrap_or(&home), Some(id).filter(|id| !id.is_empty()));
        to.map(|id| target.state.quest(id)).transpose()?;
        match (&self.text, self.close.as_ref().zip(self.reason.as_ref())) {
            (_, Some(_)) if other.is_some() => refuse(format!("Only the lead of {name} closes its messages.")),
            (_, Some((message, reason))) => messages::close(&mut home.lead()?, to, message, reason)
                .map(|()| Report::new(format!("Closed {message}."), json!({"closed": message}))),
            (Some(text), None) => {
                let from = self.from.clone().unwrap_or(home.tag(home.here.as_deref().unwrap_or_default()));
                messages::send(target, to, &from, text).map(|sent| Report::new(sent.id.clone(), sent))
            }
            (None, None) => messages::open(target, to).map(|open| {
                Report::lines(open.iter().map(|it| format!("{} from {}: {}", it.id, it.from, it.text)), &open)
            }),
        }
    }
}
