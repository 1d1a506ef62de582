//! What a commit has to show, and what a plan proposes.

use super::*;
use crate::slack::blocks::{actions, context, section};
use serde_json::Value;

/// A card is read on a phone. The pull request has them all.
const MOST_ROWS: usize = 8;

pub(super) fn sheet(task: &Task) -> Option<Value> {
    let sheet = task.work.gate.sheet.as_ref().filter(|sheet| !sheet.rows.is_empty())?;
    let commit = short_commit(&sheet.commit);
    if sheet.is_void {
        return Some(context(&format!("⚠️ The evidence for `{commit}` is void, as the criteria were edited")));
    }
    let is_old = task.review.as_ref().is_some_and(|review| review.head != sheet.commit);
    let mut text = dotted([
        Some(format!("*Evidence* for `{commit}`{}", if is_old { ", *not the newest commit*" } else { "" })),
        sheet.risk.map(|risk| format!("{risk} risk")),
    ]);
    // Where not all fit, what rests on a word is not what gets left out.
    let mut rows: Vec<_> = sheet.rows.iter().enumerate().collect();
    rows.sort_by_key(|(_, row)| matches!(row.backing, Backing::Proven | Backing::Shown));
    rows.truncate(MOST_ROWS);
    rows.sort_by_key(|(place, _)| *place);
    for (_, row) in &rows {
        let evidence = row.evidence.split(" (job ").next().unwrap_or_default();
        let evidence = crate::slack::mrkdwn::fit(from_markdown(evidence).trim(), 220);
        text += &format!("\n{} {}: {evidence}", row.backing.mark(), escape(&line(&row.subject, 80)));
    }
    text.extend((sheet.rows.len() > rows.len()).then(|| format!("\nand {} more", sheet.rows.len() - rows.len())));
    Some(context(&text))
}

pub(super) fn proposal(view: &View, proposal: &Proposal) -> Vec<Value> {
    let code = |text: &str| escape(&text::code(text));
    let piece = |piece: &Piece| {
        let facts = dotted([
            Some(format!("{} risk", piece.risk)),
            (!piece.needs.is_empty()).then(|| format!("after {}", escape(&piece.needs.join(", ")))),
            (!piece.files.is_empty()).then(|| format!("changes {}", code(&piece.files.join(" ")))),
        ]);
        let criteria = piece.criteria.iter().map(|text| format!("\n☐ {}", escape(&line(text, 300))));
        let checks =
            piece.checks.values().map(|command| format!("\nMust pass: `{}`", escape(command).replace('`', "'")));
        let (id, title, about) =
            (escape(&line(&piece.id, 80)), escape(&line(&piece.title, 200)), escape(&line(&piece.description, 400)));
        section(&format!("*{id}: {title}*\n{facts}\n{about}{}", checks.chain(criteria).collect::<String>()))
    };
    let file = |start| Action::File { version: proposal.version(), start };
    let buttons = match view.rules.source_name {
        "Linear" => [("File in Backlog", false), ("File and start", true)],
        _ => [("Approve and start", true), ("Keep for later", false)],
    };
    let buttons = buttons.map(|(label, start)| Button::new(label, &Press::On(view.task.id().clone(), file(start))).0);
    let mut blocks =
        Vec::from_iter((!proposal.summary.trim().is_empty()).then(|| section(&from_markdown(&proposal.summary))));
    blocks.extend(proposal.issues.iter().map(piece));
    blocks.extend([actions(buttons), super::notice::hint("A reply in this thread revises it.")]);
    blocks
}
