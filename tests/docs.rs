//! Keeps the docs' references true.

use std::{fs, path::Path};

fn all_text(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| if path.is_dir() { all_text(&path) } else { fs::read_to_string(path).unwrap_or_default() })
        .collect()
}

#[test]
fn every_test_that_the_docs_name_exists() {
    let (code, docs) = (all_text("src".as_ref()) + &all_text("tests".as_ref()), all_text("docs".as_ref()));
    let is_test =
        |word: &&str| word.matches('_').count() > 4 && word.chars().all(|c| c == '_' || c.is_ascii_lowercase());
    let names: Vec<&str> = docs.split('`').filter(is_test).collect();
    assert!(names.len() > 50);
    assert_eq!(Vec::from_iter(names.iter().filter(|name| !code.contains(&format!("fn {name}(")))), [&""; 0]);
}

fn downbeat(arguments: &[&str]) -> String {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_downbeat"));
    String::from_utf8(command.args(arguments).env("COLUMNS", "120").output().unwrap().stdout).unwrap()
}

/// `UPDATE=1 cargo test --test docs` writes the file instead.
fn assert_generated(file: &str, text: &str) {
    if std::env::var_os("UPDATE").is_some() {
        fs::write(file, text).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == text, "{file} is out of date: UPDATE=1 cargo test --test docs");
}

#[test]
fn the_schema_is_current_and_the_example_has_each_of_its_keys() {
    let schema = downbeat(&["schema"]);
    assert_generated("config.schema.json", &schema);
    let (schema, example): (serde_json::Value, _) =
        (serde_json::from_str(&schema).unwrap(), fs::read_to_string("config.example.toml").unwrap());
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = tables.filter_map(|table| table["properties"].as_object()).flat_map(|properties| properties.keys());
    let is_shown = |key: &&String| [" =", "]", "."].iter().any(|end| example.contains(&format!("{key}{end}")));
    assert_eq!(Vec::from_iter(keys.filter(|key| !is_shown(key))), [""; 0]);
}

#[test]
fn the_command_reference_is_current() {
    fn describe(words: &[&str]) -> String {
        let help = downbeat(&[words, &["-h"]].concat());
        let listed = help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
        let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let below = names.filter(|name| !["", "help", "campaign"].contains(name));
        let below: String = below.map(|name| describe(&[words, &[name]].concat())).collect();
        let own: String =
            help.lines().filter(|it| !it.contains("-h, --help")).map(|it| format!("{}\n", it.trim_end())).collect();
        let own = own.trim_end().trim_end_matches("Options:").trim_end();
        if below.is_empty() { format!("\n## {}\n\n```text\n{own}\n```\n", words.join(" ")) } else { below }
    }
    let lead = "# Commands\n\nGenerated from `downbeat --help`. `downbeat campaign` has [its own page](campaign.md).\n";
    assert_generated("docs/commands.md", &(lead.to_owned() + &describe(&[])));
}
