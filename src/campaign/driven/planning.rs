//! From the owner's goal to quests.

use super::super::{
    Home,
    home::write,
    quests::{self, Edit},
    refuse,
    state::{self, Check, Entry},
};
use crate::model::*;

const SET: &str = "set a goal";
const PLANNED: &str = "approved a plan for a goal";

/// Puts a new goal on record. Returns the one that has no approved plan yet, if any.
pub fn goal(home: Home, new: Option<&str>) -> Outcome<Option<String>> {
    let mut home = home.lead()?;
    if let Some(goal) = new.filter(|goal| !home.state.history.iter().any(|it| it.what == SET && it.reason == *goal)) {
        let plan = home.plan()?.replace("<what must be true when the campaign is over>\n", "");
        let plan = documents::append(&plan, "Goals", &format!("\n- {}", text::line(goal, 10_000)));
        write(&home.git.root.join(home.path("PLAN.md")), plan.as_bytes())?;
        home.state.history.push(Entry::now(SET, goal));
        home.save(SET, &[])?;
    }
    let history = &home.state.history;
    let newest = new.map(String::from).or(history.iter().rfind(|it| it.what == SET).map(|it| it.reason.clone()));
    let written = documents::filled(&home.plan()?, "Goals").filter(|_| home.state.quests.is_empty());
    Ok(newest.or(written).filter(|goal| !history.iter().any(|it| it.what == PLANNED && it.reason == *goal)))
}

fn quest_file(piece: &Piece) -> String {
    let criteria =
        piece.criteria.iter().zip(1..).map(|(text, number)| format!("- A{number} {}\n", text::line(text, 2_000)));
    // Quoted, so that no heading in it can open a section.
    let outcome: String = piece.description.lines().map(|line| format!("> {line}\n")).collect();
    let Piece { id, title, .. } = piece;
    format!(
        "# {id}: {}\n\n## Outcome\n\n{outcome}\n## Acceptance criteria\n\n{}",
        text::line(title, 300),
        criteria.collect::<String>()
    )
}

fn edit(piece: &Piece, start: bool) -> Result<Edit, String> {
    state::name(&piece.id).map_err(|why| format!("for its id, {why}"))?;
    documents::criteria(&quest_file(piece))?;
    quests::list(&piece.files.join(","), files::glob)?;
    let checks = piece.checks.iter().map(|(name, command)| format!("{name}={command}").parse::<Check>());
    let checks =
        checks.collect::<Result<Vec<_>, _>>().map_err(|_| "give each check a name of one word, and a command")?;
    if checks.is_empty() {
        return Err("it needs an entry in `checks`".into());
    }
    let (risk, files, needs) = (piece.risk.to_string(), piece.files.join(","), piece.needs.join(","));
    let mut fields = vec![("title", &*piece.title), ("risk", &risk), ("files", &files), ("needs", &needs)];
    fields.extend([("status", "blocked"), ("reason", "filed for later")].into_iter().filter(|_| !start));
    Ok(Edit {
        fields: fields.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        checks,
        ..Edit::default()
    })
}

pub fn vet(home: &Home, proposal: &Proposal) -> Outcome {
    proposal.issues.iter().try_for_each(|piece| match edit(piece, true) {
        _ if home.state.quests.contains_key(&piece.id) => refuse(format!("There is already a quest {}.", piece.id)),
        Err(why) => refuse(format!("{}: {why}.", piece.id)),
        Ok(_) => Ok(()),
    })
}

pub fn file(mut home: Home, goal: &str, proposal: &Proposal, start: bool, by: &str) -> Outcome<Vec<Issue>> {
    for piece in &proposal.issues {
        let (path, text) = (home.quest_path(&piece.id), quest_file(piece));
        match home.state.quests.contains_key(&piece.id) {
            true if home.document(&path)?.as_ref() == Some(&text) => continue,
            true => return refuse(format!("There is already another quest {}. Ask for a new id.", piece.id)),
            false => write(&home.git.root.join(path), text.as_bytes())?,
        }
        quests::new(&mut home, &piece.id, &edit(piece, start).or_else(refuse)?)?;
    }
    let ids: Vec<&str> = proposal.issues.iter().map(|piece| piece.id.as_str()).collect();
    if !home.state.history.iter().any(|it| it.what == PLANNED && it.reason == goal) {
        home.decide(&format!("Take on {}", ids.join(", ")), &format!("{by} approved the plan"))?;
        home.state.history.push(Entry::now(PLANNED, goal));
        home.save("record the approval of a plan", &[])?;
    }
    let mut issues = home.issues(&[])?;
    issues.retain(|issue| ids.contains(&issue.key.as_str()));
    Ok(issues)
}
