//! What each issue's agents were told, said and did, as a file of JSON lines.

use crate::model::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

/// At this size the file is set aside, in place of the one before it.
const MOST_BYTES: u64 = 4 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub role: String,
    /// One word, such as `said` or `ran`.
    pub kind: String,
    pub text: String,
}

pub struct Transcript(PathBuf);

impl Transcript {
    pub fn of(folder: &Path, project: &str, key: &str) -> Self {
        Self(folder.join(format!("{}{project}.jsonl", prefix(key))))
    }

    /// The newest, should two projects have had that key.
    pub fn find(folder: &Path, key: &str) -> Option<Self> {
        let paths = fs::read_dir(folder).ok()?.flatten();
        let own = paths.filter(|it| {
            it.file_name().to_str().is_some_and(|name| name.starts_with(&prefix(key)) && name.ends_with(".jsonl"))
        });
        own.max_by_key(|it| it.metadata().and_then(|about| about.modified()).ok()).map(|it| Self(it.path()))
    }

    pub fn add(&self, entry: &Entry) -> Outcome {
        let write = || {
            if self.0.metadata().is_ok_and(|about| about.len() > MOST_BYTES) {
                fs::rename(&self.0, self.0.with_extension("old"))?;
            }
            File::options()
                .create(true)
                .append(true)
                .open(&self.0)?
                .write_all(format!("{}\n", serde_json::json!(entry)).as_bytes())
        };
        write().during("The transcript could not be written")
    }

    /// The entries from that byte on, and the byte to go on from. Without one, all that is kept.
    pub fn read(&self, from: Option<u64>) -> (Vec<Entry>, u64) {
        let length = self.0.metadata().map_or(0, |about| about.len());
        let older = |from| read(&self.0.with_extension("old"), from).0;
        match from {
            Some(from) if from <= length => read(&self.0, from),
            _ => {
                let (entries, end) = read(&self.0, 0);
                (older(from.unwrap_or(0)).into_iter().chain(entries).collect(), end)
            }
        }
    }

    /// About that many bytes from its end.
    pub fn end(&self, bytes: u64) -> (Vec<Entry>, u64) {
        read(&self.0, self.0.metadata().map_or(0, |about| about.len().saturating_sub(bytes)))
    }
}

fn prefix(key: &str) -> String {
    format!("{}@", key.to_lowercase().replace(['/', '@'], "_"))
}

/// A line that is still being written is left for the next time.
fn read(path: &Path, from: u64) -> (Vec<Entry>, u64) {
    let mut bytes = Vec::new();
    let _absent = File::open(path)
        .and_then(|mut file| file.seek(SeekFrom::Start(from)).and_then(|_| file.read_to_end(&mut bytes)));
    let whole = &bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1)];
    (
        whole.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect(),
        from + whole.len() as u64,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_misses_nothing_when_the_file_is_set_aside_and_the_disk_stays_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let (transcript, mut from) = (Transcript::of(folder.path(), "web", "WEB-1"), 0);
        for round in 0..8 {
            for number in 0..3 {
                let (kind, text) = (format!("{round} {number}"), "x".repeat(500_000));
                transcript.add(&Entry { at: Timestamp::UNIX_EPOCH, role: String::new(), kind, text }).unwrap();
            }
            let (entries, end) = Transcript::find(folder.path(), "web-1").unwrap().read(Some(from));
            assert_eq!(
                Vec::from_iter(entries.into_iter().map(|it| it.kind)),
                [0, 1, 2].map(|number| format!("{round} {number}"))
            );
            from = end;
        }
        assert_eq!(transcript.read(None).0.len(), 15);
    }
}
