//! Views over all projects: the App Home, `status`, `usage` and `help`.

use super::*;
use crate::{
    policy::{command::COMMANDS, rank},
    slack::blocks::{self, Message, context, header, section, section_with},
};

const LINES_A_BLOCK: usize = 4;
const MOST_IN_A_GROUP: usize = 24;

pub struct Row<'a> {
    pub view: View<'a>,
    /// The link to its card.
    pub card: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    NeedsYou,
    Running,
    Waiting,
    Blocked,
    Resting,
}

impl Group {
    pub const ALL: [Self; 5] = [Self::NeedsYou, Self::Running, Self::Waiting, Self::Blocked, Self::Resting];

    pub fn of(standing: &Standing) -> Self {
        use Standing::*;
        match standing {
            _ if standing.needs_a_person() => Self::NeedsYou,
            Working | Attached | Proving(_) | Publishing | StartingOver | Merging(_) => Self::Running,
            Blocked(_) => Self::Blocked,
            Gone | Finished | Resting | Theirs | Excluded(_) => Self::Resting,
            _ => Self::Waiting,
        }
    }

    pub fn title(self) -> &'static str {
        ["Needs you", "Running", "Waiting", "Blocked", "Resting"][self as usize]
    }

    pub fn name(self) -> String {
        self.title().to_lowercase().replace(' ', "_")
    }
}

/// `ready` holds Backlog issues that nothing blocks, each with its project.
pub fn overview(rows: &[Row], desk: &Desk, ready: &[(String, Issue)]) -> Message {
    let mut blocks = Vec::new();
    let problems: Vec<String> =
        desk.problems.values().map(|problem| format!("⚠️ {}", escape(&line(problem, 300)))).collect();
    blocks.extend((!problems.is_empty()).then(|| section(&problems.join("\n"))));
    let paused: Vec<&str> = desk.gates.paused.iter().map(String::as_str).collect();
    blocks.extend((!paused.is_empty()).then(|| context(&format!("⏸️ Paused: {}", escape(&paused.join(", "))))));

    let mut tally = Vec::new();
    for (group, title) in Group::ALL.into_iter().filter(|it| *it != Group::Resting).map(|it| (it, it.title())) {
        let mut own: Vec<&Row> = rows.iter().filter(|row| Group::of(&row.view.standing()) == group).collect();
        own.sort_by_key(|row| (rank(&row.view.task.issue), row.view.task.issue.created_at));
        let entry = |row: &&Row| {
            let Task { project, issue, .. } = row.view.task;
            let title = issue_link(row.card.as_ref().unwrap_or(&issue.url), &issue.key, &head(&issue.title, 80));
            format!("{title}  ·  {}\n{}", escape(project), crate::slack::mrkdwn::fit(&headline(&row.view), 300))
        };
        let entries: Vec<String> = own.iter().take(MOST_IN_A_GROUP).map(entry).collect();
        tally.push(format!("{title}: {}", own.len()));
        blocks.extend((!own.is_empty()).then(|| header(&format!("{title} ({})", own.len()))));
        blocks.extend(entries.chunks(LINES_A_BLOCK).map(|entries| section(&entries.join("\n\n"))));
        blocks.extend((own.len() > entries.len()).then(|| context(&format!("and {} more", own.len() - entries.len()))));
    }
    if blocks.is_empty() {
        blocks.push(section("Nothing is under way. Move an issue to Todo to start an agent."));
    }

    let room = (blocks::MAX_BLOCKS - 2).saturating_sub(blocks.len());
    blocks.extend((!ready.is_empty()).then(|| header(&format!("Ready to start ({})", ready.len()))));
    blocks.extend(ready.iter().take(room).map(|(project, issue)| {
        let about = issue.description.as_ref().map_or(String::new(), |text| format!("\n{}", escape(&line(text, 280))));
        section_with(
            &format!("{}  ·  {}{about}", issue_link(&issue.url, &issue.key, &issue.title), escape(project)),
            start_button(project, &issue.id),
        )
    }));
    blocks.extend((ready.len() > room).then(|| context(&format!("and {} more", ready.len() - room))));
    Message::new(&tally.join(", "), blocks)
}

pub fn usage(desk: &Desk, today: jiff::civil::Date, budget: Spent) -> Message {
    let figures = |spent: &Spent| format!("{} tokens, {}", amount(spent.tokens), span(spent.time));
    let projects = || desk.today.by_project.iter().filter(|_| desk.today.date == today);
    let mut total = Spent::default();
    projects().for_each(|(_, spent)| total += *spent);
    let mut text = format!("*Today:* {}. The daily budget is {}.", figures(&total), figures(&budget));
    text.extend(desk.quota.map(|quota| {
        let reset = quota.resets_at.map_or(String::new(), |at| format!(", which resets {}", time(at, true)));
        format!("\nCodex has used {}% of its limit{reset}.", quota.used_percent)
    }));
    text.extend(projects().map(|(project, spent)| format!("\n• {}: {}", escape(project), figures(spent))));
    Message::simple(&text)
}

pub fn help<'a>(custom: impl Iterator<Item = (&'a str, &'a str)>) -> Message {
    let lines: String = COMMANDS
        .into_iter()
        .chain(custom)
        .map(|(usage, does)| format!("\n`{}`  {}", escape(usage), escape(does)))
        .collect();
    Message::simple(&format!(
        "Mention me with a command:{lines}\n\nA reply in a card's thread goes to the issue and its agent. Start it with `//` to keep it in Slack."
    ))
}
