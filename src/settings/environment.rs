//! Variables from the process and from `.env`.

use super::read_text;
use miette::miette;
use secrecy::SecretString;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// `.env` is never loaded into the process, so no child inherits what it holds.
#[derive(Default)]
pub struct Environment {
    pub file: Option<PathBuf>,
    from_file: BTreeMap<String, String>,
}

impl Environment {
    pub fn beside(config: &Path) -> miette::Result<Self> {
        let file = std::path::absolute(config.with_file_name(".env")).map_err(miette::Report::from_err)?;
        let text = if file.exists() { read_text(&file)? } else { String::new() };
        let mut from_file = BTreeMap::new();
        for (place, entry) in dotenvy::from_read_iter(text.as_bytes()).enumerate() {
            // The library's message would quote the line, secret and all.
            let (name, value) = entry.map_err(|_| {
                let help = "Write each as NAME=value, and quote a value that has spaces.";
                miette!(help = help, "{}: entry {} cannot be read", file.display(), place + 1)
            })?;
            from_file.insert(name, value);
        }
        Ok(Self { file: Some(file), from_file })
    }

    /// The process's own environment wins. An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<String> {
        let values = std::env::var(name).ok().into_iter().chain(self.from_file.get(name).cloned());
        values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
    }

    /// What a service would have, which starts without the user's variables.
    pub fn is_in_file(&self, name: &str) -> bool {
        self.from_file.get(name).is_some_and(|value| !value.trim().is_empty())
    }

    /// A stale token in the shell would otherwise survive every edit of the file.
    pub fn overrides(&self) -> Vec<String> {
        let differs = |(name, own): &(&String, &String)| {
            self.is_in_file(name) && self.get(name).is_some_and(|it| it != own.trim())
        };
        let hint = |(name, _)| {
            format!("{name} comes from this shell, which overrides the one in .env. To use that, unset it.")
        };
        self.from_file.iter().filter(differs).map(hint).collect()
    }

    pub(super) fn digest(&self) -> String {
        crate::model::text::digest(&format!("{:?}", self.from_file))
    }

    pub(super) fn secret(&self, name: &str, what: &str) -> miette::Result<SecretString> {
        let place = self.file.as_ref().map_or(String::new(), |file| format!(" or in {}", file.display()));
        let help = format!("Set it to {what}, in the environment{place}.");
        match self.get(name) {
            Some(value) if value.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(value.into()),
            Some(_) => Err(miette!(help = help, "{name} has a space or another character that no token has")),
            None => Err(miette!(help = help, "{name} is not set")),
        }
    }
}
