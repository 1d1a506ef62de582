//! Messages for a reader who has no Slack.

use crate::{model::*, slack::blocks::Message};
use serde_json::Value;

/// What a reader sees of some mrkdwn. Nothing in it can steer a terminal.
pub fn plain(mrkdwn: &str) -> String {
    let mut parts = mrkdwn.split('<');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (tag, rest) in parts.map(|part| part.split_once('>').unwrap_or(("", part))) {
        text += tag.split_once('|').map_or(if tag.starts_with('@') { "" } else { tag }, |(_, label)| label);
        text += if tag.starts_with('@') { rest.trim_start_matches(' ') } else { rest };
    }
    let unbold = |line: &str| {
        // A glob has stars too, and keeps them inside its backticks.
        let parts =
            line.split('`').enumerate().map(|(at, part)| if at % 2 == 0 { part.replace('*', "") } else { part.into() });
        parts.collect::<Vec<_>>().join("`")
    };
    let text = unbold(&text).replace("```", "\n").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// Its words, and each button's label and meaning.
pub fn as_text(message: &Message) -> (String, Vec<(String, Action)>) {
    let (mut lines, mut choices) = (Vec::new(), Vec::new());
    let text = |value: &Value| value["text"].as_str().or(value["text"]["text"].as_str()).map(plain);
    for block in &message.blocks {
        let (own, accessory) = (text(block), &block["accessory"]);
        for element in block["elements"].as_array().into_iter().flatten().chain([accessory]) {
            match serde_json::from_str(element["value"].as_str().unwrap_or_default()) {
                Ok(Press::On(_, action)) => {
                    let label = own.clone().filter(|_| element == accessory).or(text(element));
                    choices.push((label.unwrap_or_default(), action));
                }
                _ => lines.extend(
                    text(element).filter(|_| element["type"] == "mrkdwn" && block["block_id"] != super::notice::HINT),
                ),
            }
        }
        lines.extend(own.filter(|_| accessory.is_null()));
    }
    (lines.join("\n"), choices)
}
