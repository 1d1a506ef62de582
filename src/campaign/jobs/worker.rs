//! Decides which jobs start. There is one worker at most, and it leaves when the queue is empty.

use super::{Job, JobState, Level, Queue};
use crate::{model::*, platform::cores::Machine, process};
use jiff::{SignedDuration, Timestamp};
use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

/// How long a deferred job that needs the machine lets newer jobs pass it.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// `None` while another process holds it.
fn try_lock(path: &Path) -> Outcome<Option<File>> {
    let file = File::create(path).during(format!("{} could not be opened", path.display()))?;
    Ok(file.try_lock().ok().map(|()| file))
}

/// Starts this program, which takes the lock over and outlives the terminal.
fn spawn(queue: &Queue, arguments: &[&str], lock: File) -> Outcome<Child> {
    let mut program = Command::new(std::env::current_exe().during("Downbeat cannot find its own program")?);
    program
        .arg0("campaign")
        .args(arguments)
        .env("CAMPAIGN_JOBS", &queue.folder)
        .env_remove(process::MARKER)
        .current_dir(&queue.folder);
    // It outlives a supervisor that holds secrets, and runs what agents wrote.
    for (name, _) in std::env::vars_os().filter(|(_, value)| process::is_masked(&value.to_string_lossy())) {
        program.env_remove(name);
    }
    let log = File::options()
        .create(true)
        .append(true)
        .open(queue.folder.join("worker.log"))
        .during("The worker's log could not be opened")?;
    program
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(log)
        .process_group(0)
        .spawn()
        .during("The worker could not be started")
}

pub fn ensure(queue: &Queue) -> Outcome {
    match try_lock(&queue.folder.join("worker.lock"))? {
        Some(lock) if !queue.unfinished()?.is_empty() => {
            let mut worker = spawn(queue, &["worker", "--locked"], lock)?;
            std::thread::spawn(move || worker.wait());
            Ok(())
        }
        _ => Ok(()),
    }
}

/// With `is_locked`, standard input is the worker's lock.
pub fn work(queue: &Queue, is_locked: bool) -> Outcome {
    let mut lock = if is_locked { None } else { try_lock(&queue.folder.join("worker.lock"))? };
    if lock.is_none() && !is_locked {
        return crate::campaign::refuse("A worker is running already.");
    }
    let (mut runners, mut changed_at, mut last) = (Vec::<Child>::new(), Instant::now(), Vec::new());
    loop {
        runners.retain_mut(|runner| runner.try_wait().is_ok_and(|ended| ended.is_none()));
        let jobs = queue.unfinished()?;
        if jobs.is_empty() {
            break;
        }
        for job in startable(&ready(queue, &jobs)?, Machine::here(), Timestamp::now()) {
            let folder = queue.folder_of(&job.id);
            fs::create_dir_all(&folder).during("The job's folder could not be made")?;
            let Some(lock) = try_lock(&folder.join("lock"))? else { continue };
            let begin = |job: &mut Job| {
                (job.state, job.started_at, job.attempts) =
                    (JobState::Running, Some(Timestamp::now()), job.attempts + 1)
            };
            if queue.change(&job.id, JobState::Queued, begin)? {
                runners.push(spawn(queue, &["runner", &job.id], lock)?);
            }
        }
        if std::mem::replace(&mut last, jobs) != last {
            changed_at = Instant::now();
        }
        std::thread::sleep((changed_at.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
    // A job that was submitted just now saw the lock held, and started no worker.
    match lock.take() {
        Some(lock) => drop(lock),
        None => File::open("/dev/null")
            .and_then(|null| Ok(nix::unistd::dup2_stdin(null)?))
            .during("The lock could not be released")?,
    }
    ensure(queue)
}

/// Settles jobs whose runner has died or whose `after` failed. Returns those that run or could.
fn ready<'a>(queue: &Queue, jobs: &'a [Job]) -> Outcome<Vec<&'a Job>> {
    let mut ready = Vec::new();
    for job in jobs.iter().rev() {
        let state = |id: &String| queue.find(id).map(|found| found.map_or(JobState::Corrupt, |job| job.state));
        let worst = job.request.after.iter().map(state).collect::<Outcome<Vec<_>>>()?;
        match job.state {
            JobState::Running if try_lock(&queue.folder_of(&job.id).join("lock"))?.is_some() => {
                if queue.get(&job.id)?.state == JobState::Running {
                    process::end_family(&job.family());
                }
                queue.change(&job.id, JobState::Running, |job| match job.attempts <= job.request.retries {
                    true => job.state = JobState::Queued,
                    false => job.end(JobState::Interrupted),
                })?;
            }
            JobState::Corrupt => _ = queue.change(&job.id, JobState::Corrupt, |_| {})?,
            _ if worst.iter().any(|state| *state > JobState::Done) => {
                _ = queue.change(&job.id, JobState::Queued, |job| job.end(JobState::Skipped))?
            }
            _ => ready.extend(worst.iter().all(|state| *state == JobState::Done).then_some(job)),
        }
    }
    Ok(ready)
}

/// Which of the queued jobs may start beside those that run. `jobs` come oldest first.
fn startable<'a>(jobs: &[&'a Job], machine: Machine, now: Timestamp) -> Vec<&'a Job> {
    let (mut running, mut queued): (Vec<&Job>, Vec<&Job>) = jobs.iter().partition(|job| job.state == JobState::Running);
    let is_alone = |job: &Job| {
        job.request.level == Level::Exclusive || job.request.level == Level::Strict && !machine.can_reserve_cores
    };
    // Nothing that came after a job which needs the machine goes before it, or it might never have it.
    let is_due =
        |job: &&Job| is_alone(job) && (job.request.priority >= 0 || now.duration_since(job.submitted_at) > PATIENCE);
    queued.truncate(queued.iter().position(is_due).map_or(queued.len(), |first| first + 1));
    queued.sort_by_key(|job| std::cmp::Reverse(job.request.priority));
    let already = running.len();
    for job in queued {
        let alike = running.iter().filter(|other| other.request.level == job.request.level).count();
        let most = match job.request.level {
            Level::None => 4 * machine.cores,
            Level::Light => (machine.cores / 4).max(1),
            Level::Strict | Level::Exclusive => 1,
        };
        let clashes = |other: &&Job| {
            is_alone(job) || is_alone(other) || job.request.slot.is_some() && job.request.slot == other.request.slot
        };
        if alike < most && !running.iter().any(clashes) {
            running.push(job);
        }
    }
    running.split_off(already)
}

#[cfg(test)]
mod tests {
    use super::{super::Request, *};

    /// Each word is a job: its level's letter, a capital if it runs, then `+` or `-` for its priority.
    fn starts(jobs: &str, cores: usize, can_reserve_cores: bool, waited_minutes: i64) -> Vec<usize> {
        let job = |(place, word): (usize, &str)| {
            let level = [Level::None, Level::Light, Level::Strict, Level::Exclusive]
                ["nlse".find(&word.to_lowercase()[..1]).unwrap()];
            let request = Request {
                level,
                priority: i32::from(word.ends_with('+')) - i32::from(word.ends_with('-')),
                ..Request::default()
            };
            let state = if word.starts_with(char::is_uppercase) { JobState::Running } else { JobState::Queued };
            Job { id: place.to_string(), state, request, ..Job::default() }
        };
        let jobs: Vec<Job> = jobs.split(' ').enumerate().map(job).collect();
        let (machine, now) =
            (Machine { cores, can_reserve_cores }, Timestamp::UNIX_EPOCH + SignedDuration::from_mins(waited_minutes));
        startable(&Vec::from_iter(&jobs), machine, now).iter().map(|job| job.id.parse().unwrap()).collect()
    }

    #[test]
    fn each_level_gets_its_room_and_an_exclusive_job_is_not_starved() {
        for (jobs, expected) in [
            ("l- l l+ n", &[2, 1, 3][..]),
            ("L s s", &[1]),
            ("E n l s", &[]),
            ("L e l+ n", &[]),
            ("e l+", &[0]),
            ("l e", &[0]),
            ("L e- l", &[2]),
        ] {
            assert_eq!(starts(jobs, 8, true, 0), expected, "{jobs}");
        }
        assert_eq!(starts("L e- l", 8, true, 11), [0; 0]);
        assert_eq!(starts("l l", 2, true, 0), [0]);
        assert_eq!(starts("L s", 8, false, 0), [0; 0]);
    }
}
