//! Beginning a campaign, and its settings.

use super::{
    Git, Home,
    home::{self, write},
    jobs::Queue,
    refuse,
    state::{self, Entry, PROGRAM, State, VERSION},
};
use crate::model::*;
use std::path::Path;

macro_rules! embedded {
    ($($path:literal)*) => { [$(($path, include_str!(concat!("skill/", $path)))),*] };
}

const SKILL: [(&str, &str); 12] = embedded!(
    "SKILL.md" "references/prompts.md" "references/review.md" "references/measurement.md" "references/harness.md"
    "references/host.md" "references/assignments/design.md" "references/assignments/research.md"
    "references/assignments/performance.md" "references/assignments/exploration.md"
    "references/assignments/documentation.md" "references/assignments/maintenance.md"
);
/// Where Codex and Claude Code look for a repository's skills.
const SKILL_FOLDERS: [&str; 2] = [".agents/skills/campaign", ".claude/skills/campaign"];
const AGENTS: [(&str, &str); 2] = embedded!("campaign-contributor.md" "campaign-reviewer.md");

/// Whether the repository has that campaign, or any.
pub fn is_there(folder: &Path, name: Option<&str>) -> Outcome<bool> {
    Ok(home::names(&Git::open(folder)?.root)?.iter().any(|own| name.is_none_or(|name| name == own)))
}

/// With `skill`, it may be run again, to bring the skill up to date.
pub fn init(folder: &Path, name: Option<String>, ci: Option<String>, skill: bool) -> Outcome<Home> {
    let (git, queue) = (Git::open(folder)?, Queue::open()?);
    let lock = home::lock(&git)?;
    let known = home::names(&git.root)?;
    known.iter().try_for_each(|name| home::read_state(&git, name).map(drop))?;
    let Some(main) = git.branch().filter(|main| git.head_of(main).is_some() && !git.repository.is_worktree()) else {
        return refuse(
            "Begin a campaign in the main checkout, on the branch that work lands on, after its first commit.",
        );
    };
    let words = git.root.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let Some(name) = name.or(known.first().cloned()).or(state::name(&words.join("-")).ok()) else {
        return refuse("Name the campaign with --name.");
    };
    let mut home = if known.contains(&name) && skill {
        drop(lock);
        Home::at(&git.root, &name, queue)?.lead()?
    } else if let Some(root) = known.contains(&name).then(|| git.root.clone()).or(home::registered(&queue, &name).ok())
    {
        return refuse(format!("There is already a campaign {name}, in {}. Choose another --name.", root.display()));
    } else {
        let state = State {
            program: PROGRAM.into(),
            version: VERSION,
            campaign: name.clone(),
            created_at: state::now(),
            main,
            ..State::default()
        };
        let mut home = Home::of(state, git, queue);
        home.lock = Some(lock);
        write(
            &home.git.root.join(home.path("PLAN.md")),
            include_str!("templates/PLAN.md").replace("{name}", &name).as_bytes(),
        )?;
        home
    };
    home.state.settings.extend(ci.map(|ci| ("ci".into(), ci)));
    let skills = SKILL_FOLDERS.iter().flat_map(|folder| SKILL.map(|(path, text)| (format!("{folder}/{path}"), text)));
    let files: Vec<_> =
        skills.chain(AGENTS.map(|(path, text)| (format!(".claude/agents/{path}"), text))).filter(|_| skill).collect();
    files.iter().try_for_each(|(path, text)| write(&home.git.root.join(path), text.as_bytes()))?;
    home.save(&format!("set up {name}"), &Vec::from_iter(files.into_iter().map(|(path, _)| path)))?;
    home.register().map(|()| home)
}

/// Dollars for a million tokens: read anew, read from the cache, and written.
pub fn price(typed: &str) -> Option<[f64; 3]> {
    let figures = typed.split(',').map(|it| it.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0));
    figures.collect::<Option<Vec<f64>>>()?.try_into().ok()
}

/// An empty value takes the setting away.
pub fn configure(home: &mut Home, pairs: &[(&str, &str)], reason: Option<&str>) -> Outcome {
    for &(key, value) in pairs {
        let before = home.state.settings.get(key).map_or("", String::as_str);
        let weakens = match (key, value) {
            ("ci", "github" | "none" | "") => before == "github" && value != "github",
            ("ci", _) => return refuse("`ci` is github or none."),
            ("ci_later", _) => {
                value.split(',').any(|name| !name.is_empty() && !before.split(',').any(|known| known == name))
            }
            _ if key.starts_with("price.") && (value.is_empty() || price(value).is_some()) => false,
            _ if key.starts_with("price.") => {
                return refuse("Write a price as INPUT,CACHED,OUTPUT, in dollars for a million tokens.");
            }
            _ => return refuse(format!("There is no setting {key}. They are ci, ci_later and price.MODEL.")),
        };
        match reason.filter(|_| weakens) {
            Some(reason) => home.state.history.push(Entry::now(format!("set {key}={value}"), reason)),
            None if weakens => {
                return refuse(format!("{key}={value} takes CI out of the gate. Say why with --reason."));
            }
            None => {}
        }
        home.state.settings.insert(key.into(), value.into());
    }
    home.state.settings.retain(|_, value| !value.is_empty());
    home.save("change settings", &[])
}
