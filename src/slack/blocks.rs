//! Block Kit, kept inside Slack's limits.

use super::mrkdwn::fit;
use crate::model::{Press, State, text};
use serde_json::{Value, json};

pub(super) const SELECT: &str = "status";
/// In a message. The App Home takes twice as many.
pub const MAX_BLOCKS: usize = 50;

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Message {
    /// What a notification shows.
    pub text: String,
    pub blocks: Vec<Value>,
}

impl Message {
    pub fn new(text: &str, blocks: impl IntoIterator<Item = Value>) -> Self {
        Self { text: fit(text, 3_000), blocks: blocks.into_iter().collect() }
    }

    pub fn simple(mrkdwn: &str) -> Self {
        Self::new(mrkdwn, [section(mrkdwn)])
    }

    pub fn digest(&self) -> String {
        text::digest(&json!(self).to_string())
    }
}

/// `verbatim` keeps Slack from making a mention of a bare `@here`.
fn formatted(mrkdwn: &str) -> Value {
    json!({"type": "mrkdwn", "text": if mrkdwn.trim().is_empty() { "…".into() } else { fit(mrkdwn, 3_000) }, "verbatim": true})
}

fn plain(text: &str, most: usize) -> Value {
    let wide = text.chars().filter(|c| c.len_utf16() > 1).count();
    let text = text::line(text, most.saturating_sub(wide).max(most / 2));
    json!({"type": "plain_text", "text": if text.is_empty() { "…" } else { &text }})
}

pub fn header(text: &str) -> Value {
    json!({"type": "header", "text": plain(text, 150)})
}

pub fn section(mrkdwn: &str) -> Value {
    json!({"type": "section", "text": formatted(mrkdwn)})
}

pub fn section_with(mrkdwn: &str, button: Button) -> Value {
    json!({"type": "section", "text": formatted(mrkdwn), "accessory": button.0})
}

pub fn context(mrkdwn: &str) -> Value {
    json!({"type": "context", "elements": [formatted(mrkdwn)]})
}

pub fn actions(elements: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "actions", "elements": elements.into_iter().take(25).collect::<Vec<_>>()})
}

pub fn select(states: &[State], current: &State) -> Value {
    let option = |state: &State| json!({"text": plain(&state.name, 75), "value": state.id});
    let mut options: Vec<Value> = states.iter().take(99).map(option).collect();
    options.extend(Some(option(current)).filter(|current| !options.contains(current)));
    json!({"type": "static_select", "action_id": SELECT, "placeholder": plain("Status", 150), "options": options, "initial_option": option(current)})
}

pub struct Button(pub Value);

impl Button {
    pub fn new(label: &str, press: &Press) -> Self {
        let value = json!(press).to_string();
        Self(
            json!({"type": "button", "action_id": format!("press-{}", text::digest(&value)), "text": plain(label, 75), "value": value}),
        )
    }

    pub fn primary(mut self) -> Self {
        self.0["style"] = "primary".into();
        self
    }

    /// Asks first.
    pub fn confirmed(mut self, title: &str, question: &str) -> Self {
        self.0["confirm"] = json!({"title": plain(title, 100), "text": plain(question, 300), "confirm": self.0["text"], "deny": plain("Cancel", 30)});
        self
    }
}
