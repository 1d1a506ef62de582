//! Finds the acceptance criteria in an issue's description.

use super::{Criterion, Demand};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::mem::take;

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
const LONGEST_HEADING: usize = 60;
/// The level of a line that only looks like a heading, below all real ones.
const LINE: usize = 7;
/// Stands for the start and the end of bold text. Markdown's parser lets none through.
const BOLD: char = '\0';
const BULLETS: [char; 3] = ['・', '•', '●'];

#[derive(Default)]
struct Item {
    text: String,
    is_headed: bool,
    is_task: bool,
}

/// The items under such a heading or, with no such heading, those of any task list.
pub fn in_description(description: &str) -> Vec<Criterion> {
    let (items, has_heading) =
        items(&description.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"));
    numbered(items.iter().filter(|item| if has_heading { item.is_headed } else { item.is_task }).map(|it| &*it.text))
}

pub fn numbered<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Criterion> {
    let texts = texts.into_iter().map(|text| super::text::line(text, 2_000)).filter(|text| !text.is_empty());
    texts.zip(1..).map(|(text, number)| Criterion { id: format!("A{number}"), proof: Demand::Any, text }).collect()
}

/// What stays of a text through reformatting, and through ticking its boxes.
pub fn essence(text: &str) -> String {
    let unticked = text.replace("[x]", "").replace("[X]", "");
    let lines =
        unticked.lines().map(|line| line.trim_start_matches(|c: char| c.is_whitespace() || "#*+-\\".contains(c)));
    lines.flat_map(str::chars).filter(|c| !c.is_whitespace() && !"[]*_`\\".contains(*c)).collect()
}

/// The part of a description that a heading for criteria is in force over.
struct Section {
    level: usize,
    has_items: bool,
    /// Whether bold lines group its items, rather than end it.
    has_groups: bool,
}

#[derive(Default)]
struct Reader {
    items: Vec<Item>,
    section: Option<Section>,
    has_heading: bool,
}

impl Reader {
    fn heading(&mut self, text: &str, level: usize) {
        if self.section.as_ref().is_none_or(|own| own.level >= level) {
            self.section = is_heading(text).then_some(Section { level, has_items: false, has_groups: false });
            self.has_heading |= self.section.is_some() && level < LINE;
        }
    }

    fn line(&mut self, line: &str) {
        let is_bold = line.trim_end_matches([':', '：']).strip_prefix(BOLD).is_some_and(|it| it.ends_with(BOLD));
        let line = line.replace(BOLD, "");
        match (line.strip_prefix(BULLETS), &mut self.section) {
            (Some(text), _) => self.item(text.into(), false),
            (None, Some(own)) if !own.has_items && (own.level < LINE || !is_bold) => own.has_groups |= is_bold,
            (None, Some(own)) if own.level < LINE && (own.has_groups || !is_bold) => {}
            (None, _) => {
                self.section = None;
                self.heading(&line, LINE);
            }
        }
    }

    fn item(&mut self, text: String, is_task: bool) {
        self.section.iter_mut().for_each(|own| (own.has_items, self.has_heading) = (true, true));
        self.items.push(Item { text: text.replace(BOLD, ""), is_headed: self.section.is_some(), is_task });
    }
}

/// Every item, and whether any heading speaks of criteria.
fn items(description: &str) -> (Vec<Item>, bool) {
    let (mut reader, mut text, mut depth, mut is_task) = (Reader::default(), String::new(), 0, false);
    for event in Parser::new_ext(description, Options::ENABLE_TASKLISTS) {
        match event {
            Event::Text(more) | Event::InlineHtml(more) => text += &more,
            Event::Code(code) => text += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak | Event::Start(Tag::Paragraph | Tag::List(_)) => text += "\n",
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => text.push(BOLD),
            Event::TaskListMarker(_) => is_task = true,
            Event::Start(Tag::Item) => {
                depth += 1;
                text += "\n";
            }
            Event::End(TagEnd::Item) if depth > 1 => depth -= 1,
            Event::End(TagEnd::Item) => {
                depth = 0;
                reader.item(take(&mut text), take(&mut is_task));
            }
            _ if depth > 0 => {}
            Event::End(TagEnd::Heading(level)) => reader.heading(&take(&mut text).replace(BOLD, ""), level as usize),
            Event::End(TagEnd::Paragraph) => take(&mut text)
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .for_each(|line| reader.line(line)),
            Event::End(TagEnd::CodeBlock) => text.clear(),
            _ => {}
        }
    }
    (reader.items, reader.has_heading)
}

/// Prose that happens to use such a word is longer, and does not begin with it.
fn is_heading(line: &str) -> bool {
    let line = line.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let is_short = line.split_whitespace().count() <= 3;
    let heads = |words: &&str| line.starts_with(words) || is_short && line.contains(words);
    line.chars().count() <= LONGEST_HEADING && (line == "ac" || HEADINGS.iter().any(heads))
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
            ("## Acceptance criteria\n- **a**\n\n**Out of scope:**\n- no", &["a"]),
            ("## Done when\n**Server**\n- a\n\n**Page**\n- b", &["a", "b"]),
            ("Search criteria are lost when:\n1. no\n\nTo do\n- [ ] a", &["a"]),
            ("**Acceptance criteria**\n\nAll of the following:\n- a", &["a"]),
            ("## Acceptance criteria\nGiven a, then b.\n## Also\n- [ ] no", &[]),
            ("The search criteria that people type into the box at the top are lost when:\n- no", &[]),
        ] {
            let found: Vec<String> = super::in_description(description).into_iter().map(|it| it.text).collect();
            assert_eq!(found, expected, "{description}");
        }
    }
}
