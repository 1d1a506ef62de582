//! Sets each criterion beside its evidence, and says which of it is only the agent's word.

use super::View;
use crate::model::{text::short_commit, *};

impl View<'_> {
    pub fn sheet(&self, trial: &Trial) -> Sheet {
        let waived = |waiver: &Waiver| (Backing::Waived, format!("Waived by {}: {}", waiver.by, waiver.reason));
        let job = |command: &str| match (
            trial.end_of(command).filter(|end| end.failure.is_none()),
            self.waiver_of(command),
        ) {
            (Some(end), _) => (Backing::Proven, format!("{} passed (job {})", text::code(command), end.id)),
            (None, Some(waiver)) => waived(waiver),
            (None, None) => (Backing::Claimed, format!("{} has not passed", text::code(command))),
        };
        let weigh = |evidence: &Evidence| match evidence {
            Evidence::Job(command) => job(command),
            Evidence::Artifact(path) => (Backing::Shown, format!("{} is in the commit", text::code(path))),
            Evidence::Shared { caption, url } => (Backing::Shown, format!("[{}]({url})", text::plain(caption))),
            Evidence::Claim(words) => (Backing::Claimed, format!("Claimed only: {}", text::plain(words))),
        };
        let mut rows = Vec::new();
        for Criterion { id, text, .. } in self.criteria() {
            let offered = trial.submission.evidence.iter().filter(|(own, _)| *own == id);
            let mut weighed: Vec<_> = offered.map(|(_, evidence)| weigh(evidence)).collect();
            weighed.extend(weighed.is_empty().then(|| (Backing::Claimed, "Claimed only, with no evidence".into())));
            rows.extend(weighed.into_iter().map(|weight| (format!("{id} {text}"), weight)));
        }
        rows.extend(self.checks().iter().map(|(name, command)| (format!("Check: {name}"), job(command))));
        for lens in self.lenses() {
            let approval = trial.readings.get(&lens).filter(|reading| reading.ruling == Ruling::Approve);
            let approved =
                approval.map(|it| (Backing::Proven, format!("A fresh reviewer approved {}", short_commit(&it.commit))));
            rows.extend(approved.or(self.waiver(None).map(waived)).map(|weight| (format!("Review: {lens}"), weight)));
        }
        let gate = &self.task.work.gate;
        rows.extend(gate.approved_by.iter().map(|by| ("Approval".into(), (Backing::Proven, format!("By {by}")))));
        let unheeded = gate.raised.filter(|raised| self.risk().is_none() && *raised >= Risk::High);
        rows.extend(unheeded.map(|risk| ("Risk".into(), (Backing::Claimed, format!("The agent rates it {risk}")))));
        let rows = rows.into_iter().map(|(subject, (backing, evidence))| SheetRow { subject, backing, evidence });
        Sheet { commit: trial.submission.commit.clone(), risk: self.risk(), rows: rows.collect(), is_void: false }
    }
}

impl Sheet {
    pub fn markdown(&self) -> String {
        let cell = |markdown: &str| text::line(markdown, 600).replace('|', "\\|");
        let row = |row: &SheetRow| {
            format!("\n| {} | {} {} |", cell(&row.subject.replace('<', "\\<")), row.backing.mark(), cell(&row.evidence))
        };
        let risk = self.risk.map_or(String::new(), |risk| format!(", at {risk} risk"));
        let rows: String = self.rows.iter().map(row).collect();
        format!(
            "### Evidence\n\nRecorded by Downbeat for commit {}{risk}.\n\n| Criterion | Evidence |\n|---|---|{rows}",
            self.commit
        )
    }
}

/// The criteria as an agent reads them.
pub fn list_criteria(criteria: &[Criterion]) -> String {
    let line = |it: &Criterion| {
        format!("- {} {}\n", it.id, if it.proof == Demand::Any { it.text.clone() } else { it.wording() })
    };
    criteria.iter().map(line).collect()
}
