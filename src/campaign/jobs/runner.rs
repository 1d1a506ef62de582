//! Runs one job to its end, whatever becomes of the worker.

use super::{Job, JobState, Level, Queue, checkout::check_out};
use crate::{
    model::*,
    platform::cores,
    process::{self, Family},
    workspace::remove_now,
};
use nix::{sys::signal, unistd::Pid};
use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

/// Between asking a job to stop and killing it.
const GRACE: Duration = Duration::from_secs(10);
const MAX_LOG: u64 = 1 << 30;

pub fn run(queue: &Queue, id: &str) -> Outcome {
    let (job, folder) = (queue.get(id)?, queue.folder_of(id));
    let mut log = File::options()
        .create(true)
        .append(true)
        .open(folder.join("log"))
        .during("The job's log could not be opened")?;
    let (state, exit_code) = attend(queue, &job, &log).unwrap_or_else(|failure| {
        let _nowhere_else_to_say_it = writeln!(log, "The job could not be run. {failure}");
        (JobState::Interrupted, None)
    });
    queue.change(id, JobState::Running, |job| {
        job.end(state);
        job.exit_code = exit_code;
    })?;
    if job.request.keep { Ok(()) } else { remove_now(&folder.join("checkouts")) }
}

fn attend(queue: &Queue, job: &Job, log: &File) -> Outcome<(JobState, Option<i32>)> {
    cores::adopt_orphans();
    let guard = Family::new(job.family(), []).guard()?;
    let mut command = prepare(queue, job)?;
    let output = || log.try_clone().during("The job's log could not be opened");
    if job.request.level == Level::Strict && cores::Machine::here().can_reserve_cores {
        cores::pin(true);
        // The other runners look this often for a strict job to make way for.
        std::thread::sleep(if queue.unfinished()?.len() > 1 { 3 * LOOK } else { Duration::ZERO });
    }
    let mut child = command
        .stdin(Stdio::null())
        .stdout(output()?)
        .stderr(output()?)
        .spawn()
        .during("`sh` could not be started (is --cwd in the commit?)")?;
    let ending = watch(queue, job, &mut child, log);
    let _already_gone = signal::killpg(Pid::from_raw(child.id() as i32), signal::SIGKILL);
    cores::kill_orphans(guard.id());
    if !cores::ADOPTS_ORPHANS {
        process::end_family(&job.family());
    }
    dismiss(guard);
    ending
}

/// Spares it a search for processes that are known to be gone.
fn dismiss(mut guard: Child) {
    let _already_gone = guard.kill().and_then(|()| guard.wait());
}

fn prepare(queue: &Queue, job: &Job) -> Outcome<Command> {
    let (request, folder) = (&job.request, queue.folder_of(&job.id));
    let (checkouts, out) = (folder.join("checkouts"), folder.join("out"));
    remove_now(&checkouts)?;
    fs::create_dir_all(&out).during("The job's folder could not be made")?;
    let given = request.unversioned.as_ref().or(request.prepared.as_ref().map(|it| &it.folder));
    let source = match (given, &request.slot) {
        (Some(folder), _) => folder.clone(),
        (None, Some(slot)) => queue.slot(&request.source.repo, slot),
        (None, None) => checkouts.join("src"),
    };
    if given.is_none() {
        check_out(&request.source, &source)?;
    }
    let mut command = Command::new("nice");
    let shell = request.prepared.as_ref().map_or(vec!["sh".into(), "-c".into()], |it| it.via.clone());
    command.args(["-n", if request.level == Level::Light { "19" } else { "0" }]).args(shell).arg(&request.command);
    command.env_clear().envs(queue.env(&job.id)?).envs(&request.env).env(process::MARKER, job.family());
    command
        .env("JOB_ID", &job.id)
        .env("JOB_SRC", &source)
        .env("JOB_OUT", out)
        .current_dir(source.join(&request.cwd))
        .process_group(0);
    for (name, other) in &request.refs {
        let folder = checkouts.join(format!("ref-{name}"));
        check_out(other, &folder)?;
        command.env(format!("JOB_REF_{name}"), folder);
    }
    Ok(command)
}

const LOOK: Duration = Duration::from_millis(100);

fn watch(queue: &Queue, job: &Job, child: &mut Child, mut log: &File) -> Outcome<(JobState, Option<i32>)> {
    let (began, limit) = (Instant::now(), Duration::from_secs_f64(job.request.minutes * 60.0));
    let (mut stopped, mut may_share) = (None::<(JobState, Instant)>, !job.request.level.is_isolated());
    loop {
        let status = child.try_wait().during("The job could not be waited for")?;
        match (stopped, status) {
            (Some((state, at)), _) if status.is_some() || at.elapsed() > GRACE => {
                return Ok((state, (state == JobState::Timeout).then_some(124)));
            }
            (None, Some(status)) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok((if status.success() { JobState::Done } else { JobState::Failed }, code));
            }
            (None, None) => {
                let causes = [
                    (queue.folder_of(&job.id).join("cancel").exists(), JobState::Cancelled, "It was cancelled."),
                    (began.elapsed() > limit, JobState::Timeout, "It ran out of time. --minutes gives it more."),
                    (
                        log.metadata().is_ok_and(|about| about.len() > MAX_LOG),
                        JobState::Failed,
                        "Its log passed the limit of 1 GiB.",
                    ),
                ];
                if let Some((_, state, why)) = causes.into_iter().find(|(holds, ..)| *holds) {
                    let _best_effort =
                        (writeln!(log, "\n{why}"), signal::killpg(Pid::from_raw(child.id() as i32), signal::SIGTERM));
                    stopped = Some((state, Instant::now()));
                }
            }
            _ => {}
        }
        if may_share
            && queue.unfinished()?.iter().any(|it| it.state == JobState::Running && it.request.level == Level::Strict)
        {
            cores::pin(false);
            may_share = false;
        }
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(2), LOOK));
    }
}
