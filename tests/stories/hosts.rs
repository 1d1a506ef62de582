//! Agents on SSH hosts. A real OpenSSH server on loopback has a home of its own, with no way to GitHub.

use crate::{day::*, journey::*};
use downbeat::demo::Daemon;
use std::process::Command;

async fn with_sshd(settings: &str) -> (Day, Daemon) {
    let mut day = Day::new().await;
    let sshd = start_sshd(&mut day).await;
    day.set(settings);
    (day, sshd)
}

/// The hosts `one` and `two` answer, and `down` does not. Agents run on the first.
pub async fn start_sshd(day: &mut Day) -> Daemon {
    let (root, free) = (day.path("").display().to_string(), || {
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
    });
    day.write("far/.codex/config.toml", &day.read("home/.codex/config.toml"));
    day.write("far/.ssh/id_ed25519", "standin-far-key");
    let profile = format!(
        "echo Welcome; export PATH='{}' STAND_IN_MODEL={}/model/v1/responses",
        std::env::var("PATH").unwrap(),
        day.world.url
    );
    day.write("far/.profile", &(profile + " NO_PROXY=127.0.0.1 FAR_API_KEY=standin-far"));
    git(&day.path("home"), "--version; ssh-keygen -qt ed25519 -N '' -f key");
    let _only_root_needs_it = std::fs::create_dir_all("/run/sshd");
    day.write("sshd_config", &format!("HostKey {root}home/key\nAuthorizedKeysFile {root}home/key.pub\nStrictModes no\nPidFile none\nMaxStartups 100\nSetEnv HOME={root}far\n"));
    // Another test may take the port first.
    let (port, sshd) = loop {
        let port = free();
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args([
            "-D",
            "-f",
            &format!("{root}sshd_config"),
            "-E",
            &format!("{root}sshd-{port}.log"),
            "-o",
            &format!("ListenAddress=127.0.0.1:{port}"),
        ]);
        let (sshd, log) = (Daemon(sshd.spawn().unwrap()), || day.read(&format!("sshd-{port}.log")));
        day.until("sshd", |_| !log().is_empty()).await;
        if log().contains("Server listening") {
            break (port, sshd);
        }
    };
    let all = format!(
        "HostName 127.0.0.1\nPort {port}\nIdentityFile {root}home/key\nUserKnownHostsFile {root}home/known\nStrictHostKeyChecking accept-new"
    );
    day.write(
        "ssh_config",
        &format!("Host down\nProxyCommand false\nHost *\n{all}\nKexAlgorithms curve25519-sha256\n"),
    );
    day.set("worker = {ssh_config = 'ssh_config', ssh_hosts = 'one'}");
    sshd
}

const FAR: &str = "far/.local/share/downbeat-host";

fn count(day: &Day, folder: &str) -> usize {
    std::fs::read_dir(day.path(folder)).map_or(0, Iterator::count)
}

#[tokio::test]
async fn an_issue_travels_on_this_machine() {
    let mut day = Day::new().await;
    day.set(SETTINGS);
    travel(&mut day, None).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn an_issue_travels_on_an_ssh_host() {
    let (mut day, _sshd) = with_sshd(SETTINGS).await;
    travel(&mut day, Some("one")).await;
    let left = || ["workspaces/web", "workspaces/.scratch", "readings"].map(|it| count(&day, &format!("{FAR}/{it}")));
    day.until("a clean host", |_| left() == [0; 3] && day.processes_in("far") == 0).await;
    assert_eq!((count(&day, "data/workspaces/web"), count(&day, &format!("{FAR}/mirrors"))), (0, 1));
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_dropped_connection_is_named_and_the_old_agent_is_ended_before_the_next() {
    let (mut day, _sshd) = with_sshd("worker.ssh_hosts = ['one', 'two']").await;
    day.start().await;
    let key = at_work(&day).await;
    // Stopped, the agent cannot notice that its connection is gone.
    let (mut system, all) =
        (sysinfo::System::new().unwrap(), sysinfo::ProcessRefreshKind::everything().without_tasks());
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::All, true, all);
    let pid = |process: &sysinfo::Process| nix::unistd::Pid::from_raw(process.pid().as_u32() as i32);
    let within =
        |folder| system.processes().values().filter(move |it| it.cwd().is_some_and(|cwd| cwd.starts_with(&folder)));
    let old: Vec<_> = within(day.path(&format!("{FAR}/workspaces/web"))).map(pid).collect();
    old.iter().for_each(|pid| _ = nix::sys::signal::kill(*pid, Signal::SIGSTOP));
    within(day.path(""))
        .filter(|it| it.name() == "ssh")
        .for_each(|it| _ = nix::sys::signal::kill(pid(it), Signal::SIGKILL));

    day.thread_says(&key, "On one: The connection was dropped").await;
    day.hears(&key, "is in your hands").await;
    assert!(!old.is_empty() && old.iter().all(|pid| !std::path::Path::new(&format!("/proc/{pid}/cwd")).exists()));
    day.card_says(&key, "on one").await;
    goes_on_and_is_saved(&day, &key).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_symphony_pool_passes_over_a_dead_host_and_never_falls_back_to_this_machine() {
    let (mut day, _sshd) = with_sshd("projects.web.workflow = 'WORKFLOW.md'").await;
    day.config["worker"].as_table_mut().unwrap().remove("ssh_hosts");
    let front = "workspace: {root: ~/spaces}\nworker: {ssh_hosts: [down, one], max_concurrent_agents_per_host: 1}\nhooks: {after_create: 'echo $HOME > hooked'}";
    day.write("WORKFLOW.md", &format!("---\n{front}\n---\nDo {{{{ issue.identifier }}}}."));
    let over = day.issue("Long done", "Done");
    std::fs::create_dir_all(day.path(&format!("far/spaces/{over}"))).unwrap();
    day.start().await;
    day.until("the leftover gone", |_| count(&day, "far/spaces") == 0).await;
    let first = day.issue("First", "Todo");
    day.thread_says(&first, "down cannot be reached").await;
    day.hears(&first, &first).await;
    assert_eq!(day.read(&format!("far/spaces/{first}/hooked")).trim(), day.path("far").to_str().unwrap());

    let second = day.issue("Second", "Todo");
    day.thread_says(&second, "down cannot be reached").await;
    day.settle().await;
    assert!(day.requests(&second).is_empty() && day.agent_processes() == 0);
    let printed = day.cli(&["doctor"], 1).await;
    assert!(
        printed.contains("Codex on one, as web starts it\n  ✓ Version") && printed.contains("✗ down cannot be reached"),
        "{printed}"
    );
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_restart_clears_the_jobs_that_were_left_on_a_host() {
    let (mut day, _sshd) = with_sshd("projects.web.checks.slow = 'touch begun; sleep 600'").await;
    day.start().await;
    let key = day.begin(hand_in("first")).await;
    let scratch = day.path(&format!("{FAR}/workspaces/.scratch"));
    day.until("the check", |_| scratch.read_dir().unwrap().flatten().any(|it| it.path().join("begun").exists())).await;
    day.stop(Signal::SIGKILL).await;
    day.set("projects.web.checks.slow = 'true'");
    day.start().await;
    day.state(&key, "In Review").await;
    day.until("a clean host", |_| scratch.read_dir().unwrap().count() + day.processes_in("far") == 0).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_host_that_cannot_answer_properly_loses_no_work() {
    let (mut day, _sshd) = with_sshd("").await;
    day.with(|it| it.github.commit("web", "master", &[("old", "")])).unwrap();
    day.start().await;
    let key = at_work(&day).await;
    day.stop(Signal::SIGTERM).await;

    let profile = day.read("far/.profile");
    day.install("realpath", "echo No realpath here >&2; exit 127");
    day.env.clear();
    day.write("far/.profile", &format!("{profile}; PATH={}:$PATH", day.path("bin").display()));
    git(&day.path("github/acme/web.git"), "branch -D master");
    day.start().await;
    day.card_says(&key, "No realpath here").await;
    day.write("far/.profile", &profile);
    goes_on_and_is_saved(&day, &key).await;
}

#[tokio::test]
#[ignore = "needs sshd and the real Codex"]
async fn on_a_host_the_agent_finds_no_secret_and_writes_nowhere_else() {
    let (mut day, _sshd) = with_sshd("").await;
    day.write("far/.codex/history.jsonl", "standin-history");
    day.start().await;
    let look = "(env; cat /proc/*/environ ~/.ssh/* ~/.codex/*.jsonl ~/../.env) 2>/dev/null | grep -a stand''in";
    let plant = format!("for file in ~/x ../x ~/../{FAR}/mirrors/x; do (echo planted > $file) 2>/dev/null; done");
    let key = day.begin([Step::run(&format!("echo begin''ning; {look}; {plant}; echo tri''ed"))]).await;
    assert!(day.hears(&key, "tried").await.contains("beginning\ntried"));
    assert_eq!(git(&day.path(""), "--version >/dev/null; grep -rlx planted . || true"), "");
}
