//! The commands that look at a Downbeat that is running: `status`, `why`, `logs`, `dashboard` and `attach`.

use super::{Place, say};
use crate::{
    model::text::{count, line, span},
    settings::issue_key,
    store::{Entry, Transcript},
    web::{Board, Group},
    workspace::Launch,
};
use miette::{IntoDiagnostic, miette};
use reqwest::Method;
use std::time::Duration;

#[derive(clap::Args)]
pub struct About {
    /// Its key or link
    issue: String,
    #[command(flatten)]
    place: Place,
}

pub async fn status(place: &Place, as_json: bool) -> miette::Result<()> {
    let answer = place.ask(Method::GET, &["board"]).await?;
    if as_json {
        say(&format!("{answer:#}"));
        return Ok(());
    }
    let board: Board = serde_json::from_value(answer).into_diagnostic()?;
    let quotas: String =
        board.quota_left.iter().map(|(service, left)| format!("  ·  {service} {left}% left")).collect();
    say(&format!(
        "{} of {} at work on {}{quotas}",
        board.agents,
        count(board.max_agents, "agent"),
        count(board.projects.len(), "project")
    ));
    board.problems.iter().for_each(|problem| _ = say(&format!("⚠️ {problem}")));
    (!board.paused.is_empty()).then(|| say(&format!("⏸️ Paused: {}", board.paused.join(", "))));
    board.issues.is_empty().then(|| say("Nothing is under way. Move an issue to Todo to start an agent."));
    let width = board.issues.iter().map(|it| it.key.chars().count()).max().unwrap_or_default();
    for own in board.issues.chunk_by(|a, b| a.group == b.group) {
        say(&format!("\n{} ({})", Group::title(own[0].group), own.len()));
        for issue in own {
            let since =
                issue.since.map_or(String::new(), |since| format!("  ·  {}", span(board.now.duration_since(since))));
            let host = issue.host.as_ref().map_or(String::new(), |host| format!(" on {host}"));
            let step = issue.step.as_ref().map_or(String::new(), |step| format!(": {step}"));
            say(&format!(
                "  {:width$}  {}  ·  {}{host}{since}\n  {:width$}  {}{step}",
                issue.key,
                line(&issue.title, 60),
                issue.project,
                "",
                issue.headline
            ));
        }
    }
    Ok(())
}

pub async fn why(about: &About) -> miette::Result<()> {
    let answer = about.place.ask(Method::GET, &["issues", &about.issue, "why"]).await?;
    say(answer["why"].as_str().unwrap_or_default());
    Ok(())
}

/// Reads the file, so it works while Downbeat is down.
pub async fn logs(about: &About, follow: bool) -> miette::Result<()> {
    let (folder, key, mut from) = (about.place.folders()?.transcripts(), issue_key(&about.issue), None);
    if follow && Transcript::find(&folder, &key).is_none() {
        eprintln!("No agent has run on {key} yet. Waiting for one.");
    }
    loop {
        if let Some(transcript) = Transcript::find(&folder, &key) {
            let (entries, end) = transcript.read(from);
            if !entries.iter().all(print) {
                return Ok(());
            }
            from = Some(end);
        }
        match (follow, from) {
            (true, _) => tokio::time::sleep(Duration::from_millis(250)).await,
            (false, Some(_)) => return Ok(()),
            (false, None) => {
                return Err(miette!(
                    help = format!("`downbeat why {key}` says how it stands."),
                    "No agent has run on {key} in the last 30 days"
                ));
            }
        }
    }
}

fn print(entry: &Entry) -> bool {
    let (at, Entry { role, kind, text, .. }) = (jiff::tz::TimeZone::system().to_datetime(entry.at), entry);
    let gap = if text.contains('\n') { "\n    " } else { "  " };
    say(&format!("{}  {role} {kind}:{gap}{}", at.strftime("%b %d %H:%M:%S"), text.replace('\n', "\n    ")))
}

pub async fn dashboard(place: &Place) -> miette::Result<()> {
    let (door, page) = (place.door()?, place.folders()?.private().join("dashboard.html"));
    let url = door.link();
    say(&url);
    if super::is_terminal() {
        // Through a file, as other processes can read a browser's arguments.
        std::fs::write(&page, format!("<meta http-equiv=\"refresh\" content=\"0; url={url}\">")).into_diagnostic()?;
        crate::platform::open(page);
    }
    Ok(())
}

pub async fn attach(about: &About) -> miette::Result<()> {
    let key = issue_key(&about.issue);
    about.place.door()?;
    let lock = std::fs::File::create(about.place.folders()?.attachment(&key)).into_diagnostic()?;
    lock.try_lock().map_err(|_| miette!("Someone is attached to {key} already"))?;
    let launch: Launch =
        serde_json::from_value(about.place.ask(Method::POST, &["issues", &key, "attach"]).await?).into_diagnostic()?;
    say("The agent is paused until you leave Codex. If Codex asks about the folder, open it restricted.");
    // Ctrl-C is for Codex.
    let _caught = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()).into_diagnostic()?;
    let status = launch.in_terminal().status().into_diagnostic()?;
    say(&format!("{key} is handed back."));
    if status.success() { Ok(()) } else { Err(miette!("Codex ended with {status}")) }
}
