//! Edits `config.toml` and `.env`, keeping whatever people wrote in them.

use crate::{
    model::*,
    settings::{self, Environment, Settings, explain, read_text},
};
use std::{
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use toml_edit::{DocumentMut, Item, Table};

const SCHEMA: &str = "config.schema.json";

pub(super) fn refusal(report: miette::Report) -> Failure {
    Failure::Refused(explain(&report))
}

pub(super) struct Draft {
    pub path: PathBuf,
    document: DocumentMut,
}

impl Draft {
    pub fn open(path: &Path) -> Outcome<Self> {
        let path = std::path::absolute(path).during("The configuration's path cannot be used")?;
        let text = if path.exists() { read_text(&path).map_err(refusal)? } else { String::new() };
        Settings::parse_without_slack(&path, &text, Environment::default()).map_err(refusal)?;
        Ok(Self { document: text.parse().during("The configuration cannot be edited")?, path })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn settings(&self) -> Outcome<Settings> {
        let mut document = self.document.clone();
        if document.contains_key("slack") && self.get(&["slack", "channel"]).is_none() {
            document["slack"]["channel"] = toml_edit::value("");
        }
        Settings::parse_without_slack(
            &self.path,
            &document.to_string(),
            Environment::beside(&self.path).map_err(refusal)?,
        )
        .map_err(refusal)
    }

    pub fn get(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key))?.as_str()
    }

    /// With those that are not enabled.
    pub fn projects(&self) -> Vec<String> {
        let table = self.document.get("projects").and_then(Item::as_table_like);
        table.into_iter().flat_map(|table| table.iter()).map(|(name, _)| name.into()).collect()
    }

    pub fn set(&mut self, tables: &[&str], key: &str, text: &str) {
        let mut item = self.document.as_item_mut();
        for name in tables {
            let mut table = Table::new();
            table.set_implicit(true);
            let new =
                if item.is_inline_table() { toml_edit::value(table.into_inline_table()) } else { Item::Table(table) };
            item = item[name].or_insert(new);
        }
        let mut value = toml_edit::Value::from(text);
        item.get(key).and_then(Item::as_value).into_iter().for_each(|old| *value.decor_mut() = old.decor().clone());
        item[key] = Item::Value(value);
    }

    pub fn save(&self) -> Outcome {
        self.settings()?;
        let text = self.document.to_string();
        let header = if text.contains("#:schema") { String::new() } else { format!("#:schema ./{SCHEMA}\n\n") };
        replace(&self.folder().join(SCHEMA), &settings::schema(), 0o644)?;
        replace(
            &self.path,
            &(header + text.trim_start()),
            self.path.metadata().map_or(0o644, |about| about.permissions().mode()),
        )
    }

    /// Saved at once, so that a set-up that is broken off need not ask again.
    pub fn keep_secret(&self, name: &str, secret: &str) -> Outcome {
        let path = self.folder().join(".env");
        let text = if path.exists() { read_text(&path).map_err(refusal)? } else { String::new() };
        let sets_it = |line: &&str| {
            line.split_once('=').is_some_and(|(own, _)| own.trim().trim_start_matches("export ").trim() == name)
        };
        let others: String = text.lines().filter(|line| !sets_it(line)).flat_map(|line| [line, "\n"]).collect();
        replace(&path, &format!("{others}{name}={}\n", shlex::try_quote(secret).unwrap_or_default()), 0o600)?;
        if git2::Repository::discover(self.folder()).is_ok_and(|git| git.is_path_ignored(&path) == Ok(false)) {
            let list = std::fs::File::options().create(true).append(true).open(self.folder().join(".gitignore"));
            list.and_then(|mut list| writeln!(list, "\n.env")).during(".gitignore could not be written")?;
        }
        Ok(())
    }
}

/// Whole or not at all, and through a link if it is one.
fn replace(path: &Path, text: &str, mode: u32) -> Outcome {
    let path = path.canonicalize().unwrap_or(path.into());
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(std::fs::Permissions::from_mode(mode))?;
        Ok::<_, std::io::Error>(draft.persist(&path).map(drop)?)
    };
    write().during(format!("{} could not be written", path.display()))
}
