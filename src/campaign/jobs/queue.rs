//! The jobs' records, in SQLite, and their folders.

use super::{Job, JobState, MOST_ISOLATED_MINUTES, Request, toolchain, worker};
use crate::{
    campaign::{command, refuse},
    model::*,
};
use jiff::Timestamp;
use rusqlite::{Connection, Params, Transaction, TransactionBehavior, params};
use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Seek, SeekFrom},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

/// How much of a log's end is read.
const LOG_END: u64 = 8 << 20;

pub struct Queue {
    pub folder: PathBuf,
    db: Connection,
}

impl Queue {
    pub fn shared_folder() -> Option<PathBuf> {
        let usual = || Some(directories::BaseDirs::new()?.data_dir().join("downbeat-jobs"));
        std::env::var_os("CAMPAIGN_JOBS").filter(|it| !it.is_empty()).map(PathBuf::from).or_else(usual)
    }

    /// The one that all campaigns on this machine share.
    pub fn open() -> Outcome<Self> {
        let nowhere = || refuse("This user has no home folder. Set CAMPAIGN_JOBS to a folder for the jobs.");
        Self::shared_folder().map_or_else(nowhere, |folder| Self::at(&folder))
    }

    pub fn at(folder: &Path) -> Outcome<Self> {
        let made =
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| folder.canonicalize());
        let folder =
            made.during(format!("{} could not be made (CAMPAIGN_JOBS names another folder)", folder.display()))?;
        let db = Connection::open(folder.join("jobs.db"))?;
        db.busy_timeout(Duration::from_secs(30))?;
        let format = || db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
        if format()? == 0 {
            let _only_one = fs::File::create(folder.join("setup.lock"))
                .and_then(|it| it.lock().map(|()| it))
                .during("The queue could not be set up")?;
            db.execute_batch(include_str!("schema.sql"))?;
        } else if format()? > 1 {
            return refuse(format!("The jobs in {} are from a newer Downbeat. Upgrade Downbeat.", folder.display()));
        }
        db.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self { folder, db })
    }

    pub fn folder_of(&self, job: &str) -> PathBuf {
        self.folder.join("jobs").join(job)
    }

    pub(super) fn slot(&self, repo: &Path, name: &str) -> PathBuf {
        self.folder.join("slots").join(text::digest(&format!("{} {name}", repo.display())))
    }

    /// A slot that a job still wants stays, until it is pruned.
    pub fn drop_slot(&self, repo: &Path, name: &str) -> Outcome {
        let is_wanted = self.unfinished()?.iter().any(|job| job.request.slot.as_deref() == Some(name));
        if is_wanted { Ok(()) } else { crate::workspace::remove_now(&self.slot(repo, name)) }
    }

    /// Newest first. A record that cannot be read shows as corrupt.
    fn select(&self, condition: &str, values: impl Params) -> Outcome<Vec<Job>> {
        let mut select =
            self.db.prepare_cached(&format!("SELECT id, job FROM jobs WHERE {condition} ORDER BY seq DESC"))?;
        let job = |row: &rusqlite::Row| {
            let corrupt = Job { id: row.get(0)?, state: JobState::Corrupt, ..Job::default() };
            Ok(serde_json::from_str(&row.get::<_, String>(1)?).unwrap_or(corrupt))
        };
        Ok(select.query_map(values, job)?.collect::<Result<_, _>>()?)
    }

    pub fn find(&self, id: &str) -> Outcome<Option<Job>> {
        Ok(self.select("id = ?", [id])?.pop())
    }

    pub fn get(&self, id: &str) -> Outcome<Job> {
        self.find(id)?.map_or_else(
            || refuse(format!("This machine has no job {id}. `{}` lists them.", command("job list --all"))),
            Ok,
        )
    }

    pub fn all(&self) -> Outcome<Vec<Job>> {
        self.select("true", [])
    }

    pub fn unfinished(&self) -> Outcome<Vec<Job>> {
        self.select("state IN ('queued', 'running')", [])
    }

    pub fn tagged(&self, tag: &str) -> Outcome<Vec<Job>> {
        self.select("id IN (SELECT job FROM tags WHERE tag = ?)", [tag])
    }

    /// How each finished job ended, of those whose tag begins so.
    pub fn endings(&self, prefix: &str) -> Outcome<BTreeMap<String, String>> {
        let mut select = self.db.prepare_cached(
            "SELECT id, state FROM tags JOIN jobs ON id = tags.job WHERE tag >= ?1 AND tag < ?1 || '~' AND state NOT IN ('queued', 'running')",
        )?;
        Ok(select.query_map([prefix], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    /// The run that speaks for the request's code. One in a warm slot does not speak for a fresh build.
    pub fn run_of(&self, request: &Request) -> Outcome<Option<Job>> {
        let runs = self.select("recipe = ? AND code = ?", [&request.recipe(), &request.source.code])?;
        Ok(telling(runs.into_iter().filter(|run| run.request.slot.is_none() || !request.fresh)))
    }

    /// The run of job `id`, itself or again, that speaks for that code.
    pub fn run_on(&self, id: &str, repo: &Path, code: &str) -> Outcome<Option<Job>> {
        let Some(job) = self.find(id)? else { return Ok(None) };
        let runs = self.select("first = ? OR recipe = ? AND code = ?", [&job.first, &job.recipe, code])?;
        let saw_it = |run: &Job| {
            [&run.request.source]
                .into_iter()
                .chain(run.request.refs.values())
                .any(|it| it.repo == repo && it.code == code)
        };
        Ok(telling(runs.into_iter().filter(saw_it)))
    }

    /// Returns a job that has done, or is doing, the same, unless `force` is set.
    pub fn submit(&self, request: Request, tag: Option<&str>, force: bool) -> Outcome<Job> {
        self.add(request, None, tag, force)
    }

    pub fn rerun(&self, job: &Job, request: Request) -> Outcome<Job> {
        let again = self.add(request, Some(&job.first), None, true)?;
        self.db.execute("INSERT OR IGNORE INTO tags SELECT tag, ? FROM tags WHERE job = ?", [&again.id, &job.id])?;
        Ok(again)
    }

    fn add(&self, mut request: Request, first: Option<&str>, tag: Option<&str>, force: bool) -> Outcome<Job> {
        if request.level.is_isolated() && request.minutes > MOST_ISOLATED_MINUTES {
            return refuse(format!(
                "A {} job may take {MOST_ISOLATED_MINUTES} minutes at most. Split it, or lower --minutes.",
                request.level
            ));
        }
        request.after.iter().try_for_each(|id| self.get(id).map(drop))?;
        let tx = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let earlier = self.run_of(&request)?;
        request.slot.take_if(|_| {
            earlier.as_ref().is_some_and(|run| run.state == JobState::Failed && run.request.slot.is_none())
        });
        let job = match earlier.filter(|run| !force && run.state <= JobState::Done) {
            Some(same) => same,
            None => {
                let now = Timestamp::now();
                let id = format!("{}-{:06x}", now.strftime("%y%m%d-%H%M%S"), fastrand::u32(..1 << 24));
                let job = Job {
                    first: first.unwrap_or(&id).into(),
                    id,
                    recipe: request.recipe(),
                    request,
                    submitted_at: now,
                    ..Job::default()
                };
                let values = params![
                    job.id,
                    job.recipe,
                    job.request.source.code,
                    job.first,
                    encode(&job)?,
                    encode(&toolchain::inherited())?
                ];
                tx.execute(
                    "INSERT INTO jobs (id, state, recipe, code, first, job, env) VALUES (?, 'queued', ?, ?, ?, ?, ?)",
                    values,
                )?;
                job
            }
        };
        tag.map(|tag| tx.execute("INSERT OR IGNORE INTO tags VALUES (?, ?)", [tag, &job.id])).transpose()?;
        tx.commit()?;
        worker::ensure(self).map(|()| job)
    }

    /// What the job inherits from whoever submitted it.
    pub(super) fn env(&self, id: &str) -> Outcome<BTreeMap<String, String>> {
        let text: String = self.db.query_row("SELECT env FROM jobs WHERE id = ?", [id], |row| row.get(0))?;
        serde_json::from_str(&text).during("The job's record is damaged")
    }

    /// Changes a job if it is still in the state `from`. Returns whether it was.
    pub(super) fn change(&self, id: &str, from: JobState, change: impl FnOnce(&mut Job)) -> Outcome<bool> {
        let tx = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let Some(mut job) = self.find(id)?.filter(|job| job.state == from) else { return Ok(false) };
        change(&mut job);
        tx.execute("UPDATE jobs SET state = ?, job = ? WHERE id = ?", [&job.state.to_string(), &encode(&job)?, id])?;
        Ok(tx.commit().map(|()| true)?)
    }

    /// A running job keeps its place until its runner has ended its processes.
    pub fn call_off(&self, id: &str) -> Outcome {
        if !self.change(id, JobState::Queued, |job| job.end(JobState::Cancelled))? && !self.get(id)?.state.is_over() {
            fs::write(self.folder_of(id).join("cancel"), "").during("The job could not be cancelled")?;
        }
        Ok(())
    }

    pub fn cancel(&self, id: &str) -> Outcome<Job> {
        self.call_off(id)?;
        self.wait(&[id.into()], false, None).map(|mut jobs| jobs.remove(0))
    }

    /// The end of what the job has printed.
    pub fn log(&self, id: &str) -> Outcome<String> {
        let Ok(mut file) = fs::File::open(self.folder_of(&self.get(id)?.id).join("log")) else {
            return Ok(String::new());
        };
        let mut end = Vec::new();
        let start = file.metadata().map(|about| about.len().saturating_sub(LOG_END));
        start
            .and_then(|start| file.seek(SeekFrom::Start(start)))
            .and_then(|_| file.read_to_end(&mut end))
            .during("The log could not be read")?;
        Ok(String::from_utf8_lossy(&end).into())
    }

    /// The jobs that ended more than that many days ago.
    pub fn older_than(&self, days: u16) -> Outcome<Vec<Job>> {
        let oldest = Timestamp::now() - jiff::SignedDuration::from_hours(24 * i64::from(days));
        Ok(self
            .all()?
            .into_iter()
            .filter(|job| job.state.is_over() && job.ended_at.unwrap_or_default() < oldest)
            .collect())
    }

    /// Returns the jobs once all, or `any`, are over, or as they stand when the time is up.
    pub fn wait(&self, ids: &[String], any: bool, limit: Option<Duration>) -> Outcome<Vec<Job>> {
        let began = std::time::Instant::now();
        loop {
            let jobs = ids.iter().map(|id| self.get(id)).collect::<Outcome<Vec<_>>>()?;
            let over = jobs.iter().filter(|job| job.state.is_over()).count();
            if over == jobs.len() || any && over > 0 || limit.is_some_and(|limit| began.elapsed() >= limit) {
                return Ok(jobs);
            }
            worker::ensure(self)?;
            std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)));
        }
    }

    /// Removes a finished job, and its slot if no other job has used that since.
    pub fn forget(&self, job: &Job) -> Outcome {
        crate::workspace::remove_now(&self.folder_of(&job.id))?;
        self.db.execute("DELETE FROM tags WHERE job = ?", [&job.id])?;
        self.db.execute("DELETE FROM jobs WHERE id = ?", [&job.id])?;
        let Some(slot) = &job.request.slot else { return Ok(()) };
        let is_used = self
            .db
            .prepare_cached("SELECT 1 FROM jobs WHERE json_valid(job) AND job ->> 'slot' = ?")?
            .exists([slot])?;
        if is_used { Ok(()) } else { self.drop_slot(&job.request.source.repo, slot) }
    }
}

/// The newest that was not cut short. No pass in a warm slot outweighs a failure in a clean checkout.
fn telling(newest_first: impl Iterator<Item = Job>) -> Option<Job> {
    let mut runs: Vec<Job> = newest_first.filter(|run| run.request.unversioned.is_none()).collect();
    runs.sort_by_key(|run| run.state.is_over() && !run.state.is_conclusive());
    let clean_failure = runs.iter().find(|run| run.request.slot.is_none()).filter(|run| run.state == JobState::Failed);
    clean_failure.or(runs.first()).cloned()
}

fn encode(value: &impl serde::Serialize) -> Outcome<String> {
    serde_json::to_string(value).during("The job could not be recorded")
}
