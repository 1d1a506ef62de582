//! Keeps the transcript of a run, and what the HTTP API says of it.

use super::session::Session;
use crate::{
    codex::{Event, Request},
    model::{text::*, *},
    store::Entry,
};
use jiff::Timestamp;

/// An agent's process as it stands. None of this outlives Downbeat.
#[derive(Clone, Default)]
pub struct Live {
    /// The thread and the turn.
    pub session: String,
    pub last: Option<(Timestamp, &'static str, String)>,
    /// Read and written, in this run.
    pub tokens: [u64; 2],
}

impl Session<'_> {
    pub(super) fn record(&self, kind: &'static str, text: &str) {
        let role = match self.role {
            Role::Contributor => "agent",
            Role::Reviewer(_) => "reviewer",
            Role::Planner => "planner",
        };
        let entry = Entry { at: self.hub.now(), role: role.into(), kind: kind.into(), text: head(text.trim(), 20_000) };
        self.hub.shared().live.entry(self.id.clone()).or_default().last = Some((entry.at, kind, line(text, 200)));
        self.transcript.add(&entry).unwrap_or_else(|failure| tracing::warn!("{failure}"));
    }

    pub(super) fn record_event(&self, event: &Event) {
        match event {
            Event::CommandBegan { command, .. } => self.record("ran", command),
            Event::CommandEnded { code: Some(0), output, .. } if output.trim().is_empty() => {}
            Event::CommandEnded { code: Some(0), output, .. } => self.record("saw", output),
            Event::CommandEnded { code, output, .. } => self.record(
                "saw",
                &format!(
                    "{}\n{}",
                    output.trim_end(),
                    code.map_or("(cut short)".into(), |code| format!("(exit {code})"))
                ),
            ),
            Event::Edited(paths) => self.record("edited", &paths.join("\n")),
            Event::Plan(Some(step)) => self.record("planned", step),
            Event::Said { text, .. } => self.record("said", text),
            Event::Asked { text, .. } | Event::Request(_, Request::Question { text, .. }) => self.record("asked", text),
            Event::Request(_, Request::Tool { name, arguments }) => {
                self.record("called", &format!("{name} {arguments:#}"))
            }
            Event::Request(_, Request::Approval { command, .. }) => {
                self.record("asked", &format!("to run outside the sandbox: {command}"))
            }
            _ => {}
        }
    }

    pub(super) fn count_tokens(&self, more: [u64; 2]) {
        let shared = &mut *self.hub.shared();
        for tokens in [&mut shared.live.entry(self.id.clone()).or_default().tokens, &mut shared.tokens] {
            *tokens = [0, 1].map(|side| tokens[side].saturating_add(more[side]));
        }
    }
}
