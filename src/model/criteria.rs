//! Finds the acceptance criteria in an issue's description.

use super::{Criterion, Demand};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// How a list of them is headed. In any other language it is a task list, or the agent quotes it.
const HEADINGS: [&str; 34] = [
    "acceptance",
    "criteria",
    "definition of done",
    "done when",
    "done means",
    "akzeptanz",
    "abnahme",
    "kriterien",
    "acceptation",
    "critères",
    "criterios",
    "critérios",
    "criteri di",
    "acceptatie",
    "kryteria",
    "kabul kriter",
    "критери",
    "受け入れ",
    "受入",
    "完了条件",
    "完了の定義",
    "完了基準",
    "達成条件",
    "验收",
    "驗收",
    "完成标准",
    "인수 조건",
    "인수 기준",
    "완료 조건",
    "수용 기준",
    "nghiệm thu",
    "tiêu chí",
    "เกณฑ์",
    "معايير",
];
/// A longer line is prose that happens to use the word.
const LONGEST_HEADING: usize = 60;
const BULLETS: [char; 3] = ['・', '•', '●'];

#[derive(Default)]
struct Item {
    text: String,
    is_headed: bool,
    is_task: bool,
}

/// The items under such a heading or, with no such heading, those of any task list.
pub fn in_description(description: &str) -> Vec<Criterion> {
    let items = items(&description.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"));
    let has_heading = items.iter().any(|item| item.is_headed);
    numbered(items.iter().filter(|item| if has_heading { item.is_headed } else { item.is_task }).map(|it| &*it.text))
}

pub fn numbered<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Criterion> {
    let texts = texts.into_iter().map(|text| super::text::line(text, 2_000)).filter(|text| !text.is_empty());
    texts.zip(1..).map(|(text, number)| Criterion { id: format!("A{number}"), proof: Demand::Any, text }).collect()
}

/// What stays of a text through reformatting, and through ticking its boxes.
pub fn essence(text: &str) -> String {
    let unticked = text.replace("[x]", "").replace("[X]", "");
    unticked.chars().filter(|c| !c.is_whitespace() && !"[]*_`\\#-".contains(*c)).collect()
}

fn items(description: &str) -> Vec<Item> {
    let (mut items, mut text, mut depth) = (Vec::<Item>::new(), String::new(), 0);
    // The level of the heading that is in force. A line that only looks like one is below them all.
    let mut headed = None;
    let mut is_task = false;
    for event in Parser::new_ext(description, Options::ENABLE_TASKLISTS) {
        match event {
            Event::Text(more) | Event::InlineHtml(more) => text += &more,
            Event::Code(code) => text += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak | Event::Start(Tag::Paragraph | Tag::List(_)) => text += "\n",
            Event::TaskListMarker(_) => is_task = true,
            Event::Start(Tag::Item) => {
                depth += 1;
                text += "\n";
            }
            Event::End(TagEnd::Item) if depth > 1 => depth -= 1,
            Event::End(TagEnd::Item) => {
                depth = 0;
                let (text, is_task) = (std::mem::take(&mut text), std::mem::take(&mut is_task));
                items.push(Item { text, is_headed: headed.is_some(), is_task });
            }
            _ if depth > 0 => {}
            Event::End(TagEnd::Heading(level)) => {
                let (level, text) = (level as usize, std::mem::take(&mut text));
                headed = headed.filter(|own| *own < level).or(is_heading(&text).then_some(level));
            }
            Event::End(TagEnd::Paragraph) => {
                for line in std::mem::take(&mut text).lines().map(str::trim).filter(|line| !line.is_empty()) {
                    match line.strip_prefix(BULLETS) {
                        Some(text) => items.push(Item { text: text.into(), is_headed: headed.is_some(), is_task }),
                        None => headed = headed.filter(|own| *own < 7).or(is_heading(line).then_some(7)),
                    }
                }
            }
            Event::End(TagEnd::CodeBlock) => text.clear(),
            _ => {}
        }
    }
    items
}

fn is_heading(line: &str) -> bool {
    let line = line.to_lowercase();
    line.chars().count() <= LONGEST_HEADING
        && (line.trim_end_matches([':', '：']) == "ac" || HEADINGS.iter().any(|words| line.contains(words)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn criteria_are_found_as_people_write_them() {
        for (description, expected) in [
            ("Make it so.\n- a thought", &[][..]),
            (
                "- no\n## Acceptance Criteria\nAll of:\n1. `a` <b>\n   - even so\n### More\n* b\n## Notes\n- no",
                &["`a` <b> even so", "b"],
            ),
            ("**Done when:**\n\n- [ ] a\n\n- [x] b\n\nNotes:\n- [ ] no", &["a", "b"]),
            ("\u{feff}受け入れ条件：\r\n・速い\r\n・正しい\r\n\r\n備考\r\n・いいえ", &["速い", "正しい"]),
            ("Hyväksymisehdot\r- [ ] a\r- [X] b\r\r```\r- [ ] no\r```", &["a", "b"]),
            ("The search criteria that people type into the box at the top are lost when:\n- no", &[]),
        ] {
            let found: Vec<String> = super::in_description(description).into_iter().map(|it| it.text).collect();
            assert_eq!(found, expected, "{description}");
        }
    }
}
