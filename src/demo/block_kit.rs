//! The limits that Slack puts on blocks.

use super::{items, string};
use serde_json::Value;

pub fn is_valid(blocks: &Value, most: usize) -> bool {
    items(blocks).len() <= most && items(blocks).all(block)
}

fn fits(text: &Value, most: usize) -> bool {
    (1..=most).contains(&string(text).encode_utf16().count())
}

fn block(block: &Value) -> bool {
    let elements = || items(&block["elements"]);
    let is_unique = |own: &Value| elements().filter(|other| other["action_id"] == own["action_id"]).count() == 1;
    (block["block_id"].is_null() || fits(&block["block_id"], 255))
        && match string(&block["type"]) {
            "header" => fits(&block["text"]["text"], 150),
            "section" => {
                fits(&block["text"]["text"], 3_000) && (block["accessory"].is_null() || control(&block["accessory"]))
            }
            "context" => {
                (1..=10).contains(&elements().len()) && elements().all(|element| fits(&element["text"], 3_000))
            }
            "actions" => {
                (1..=25).contains(&elements().len()) && elements().all(|element| control(element) && is_unique(element))
            }
            _ => false,
        }
}

fn control(control: &Value) -> bool {
    let (options, confirm) = (|| items(&control["options"]), &control["confirm"]);
    fits(&control["action_id"], 255)
        && match string(&control["type"]) {
            "button" => {
                fits(&control["text"]["text"], 75)
                    && fits(&control["value"], 2_000)
                    && (confirm.is_null()
                        || fits(&confirm["title"]["text"], 100) && fits(&confirm["text"]["text"], 300))
            }
            "static_select" => {
                options().len() <= 100
                    && options().all(|option| fits(&option["text"]["text"], 75) && fits(&option["value"], 150))
                    && options().any(|option| *option == control["initial_option"])
            }
            _ => false,
        }
}
