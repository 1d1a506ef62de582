//! The queue.

use crate::camp::Camp;

/// Runs until the test lets it go.
const HOLD: &str = "touch ~/held; until test -e ~/go; do sleep 0.05; done";

fn submit(camp: &Camp, options: &str, script: &str) -> String {
    camp.ok(&format!("campaign job submit {options} -- '{script}'"))
}

fn state(camp: &Camp, job: &str) -> String {
    camp.json(&format!("job show {job}"))["state"].as_str().unwrap().into()
}

#[test]
fn a_job_sees_its_commit_and_nothing_else_of_its_submitter() {
    let camp = Camp::new("mkdir sub; echo committed > sub/file; git add .; git commit -qm file; echo loose > sub/file");
    let look =
        "'cat file; ls -A $JOB_SRC; git status --porcelain; echo ${SECRET:-unset} $GIVEN; echo kept > $JOB_OUT/result'";
    let job = camp.ok(&format!("SECRET=leak campaign job submit --cwd sub --env GIVEN='a b' -- {look} 2> ~/warning"));
    camp.says("cat ~/warning", "has uncommitted changes");
    assert_eq!(
        camp.ok(&format!("campaign wait {job} >/dev/null; campaign job log {job}; cat ~/jobs/jobs/{job}/out/result")),
        "committed\n.git\n.gitignore\nsub\nunset a b\nkept"
    );
    camp.says("campaign job submit --sync -- printf '%s|' 'a b' '$(id)'", "a b|$(id)|");
    camp.exits(1, "campaign job submit --sync -- 'echo 理由; exit 7'", "理由");
    camp.refuses("campaign job submit --cwd ../.. -- true", "inside the checkout");
    camp.refuses("campaign job submit --level exclusive --minutes 31 -- true", "30 minutes at most");
}

#[test]
fn a_result_is_reused_only_for_the_same_code_command_level_environment_and_toolchain() {
    let camp = Camp::new("printf '#!/bin/sh' > ~/bin/tool; chmod +x ~/bin/tool");
    let mut seen = vec![submit(&camp, "", "tool")];
    camp.ok("plan a");
    assert_eq!(submit(&camp, "--minutes 5", "tool"), seen[0]);
    for (change, options) in [
        ("true", "--level none"),
        ("true", "--env A=1"),
        ("true", "--ref other=main"),
        ("true", "--force"),
        ("campaign wait; echo >> ~/bin/tool", ""),
        ("cp ~/bin/tool ~/bin/zig", ""),
        ("touch new; git add new; git commit -qm new", ""),
    ] {
        camp.ok(change);
        let job = submit(&camp, options, "tool");
        assert!(!seen.contains(&job), "{change} {options}");
        seen.push(job);
    }
    let failed = submit(&camp, "", "false");
    camp.exits(1, &format!("campaign wait {failed}"), "failed");
    assert_ne!(submit(&camp, "", "false"), failed);
}

#[test]
fn a_slot_keeps_build_output_and_nothing_else() {
    let camp = Camp::new("echo one > file; git add .; git commit -qm file");
    let script =
        "cat file; ls; echo built >> build; touch junk; echo changed > file; git update-index --assume-unchanged file";
    camp.ok(&format!("campaign job submit --sync --slot warm -- '{script}'"));
    camp.says(&format!("campaign job submit --sync --slot warm --force -- '{script}'"), "one\nbuild\nfile\n2");
    camp.says(&format!("campaign job submit --sync --force -- '{script}'"), "one\nfile\n2");
}

#[test]
fn an_exclusive_job_has_the_machine_and_is_not_starved() {
    let camp = Camp::new("");
    submit(&camp, "", &format!("{HOLD}; echo light >> ~/order"));
    camp.until("test -e ~/held");
    let alone = submit(&camp, "--level exclusive", "sleep 0.3; echo exclusive $(nice) >> ~/order");
    submit(&camp, "--level none --priority 9", "echo later >> ~/order");
    camp.exits(3, &format!("campaign wait {alone} --timeout 0.3"), "queued");
    assert_eq!(
        camp.ok("touch ~/go; campaign wait >/dev/null; cat ~/order"),
        format!("light\nexclusive {}\nlater", camp.ok("nice"))
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_strict_job_has_cores_that_a_light_one_leaves() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return;
    }
    let camp = Camp::new("");
    let cores = |name| format!("grep Cpus_allowed: /proc/$$/status | cut -f2 | tr -d , > ~/{name}");
    submit(&camp, "", &format!("{HOLD}; {}; nice > ~/nice", cores("light")));
    camp.until("test -e ~/held");
    submit(&camp, "--level strict", &format!("{}; sleep 1; touch ~/go; sleep 0.3", cores("strict")));
    assert_eq!(camp.ok("campaign wait >/dev/null; cat ~/nice"), "19");
    let [light, strict] = ["light", "strict"].map(|name| camp.ok(&format!("cat ~/{name}")));
    assert!(
        light.chars().zip(strict.chars()).all(|(a, b)| a.to_digit(16).unwrap() & b.to_digit(16).unwrap() == 0),
        "{light} {strict}"
    );
}

#[test]
fn a_jobs_processes_die_with_it_however_it_ends() {
    let camp = Camp::new("");
    let hidden = if cfg!(target_os = "linux") { "env -i setsid" } else { "" };
    let daemon = |name: &str| format!("({hidden} sleep 600 & echo $! > ~/{name})");
    let done = submit(&camp, "--level none", &daemon("done"));
    let late = submit(&camp, "--level none --minutes 0.005", &format!("{}; sleep 600", daemon("late")));
    let cancelled = submit(&camp, "--level none", &format!("{}; sleep 600", daemon("cancelled")));
    let after = submit(&camp, &format!("--after {done},{late}"), "true");
    camp.until("test -s ~/cancelled");
    camp.exits(1, &format!("campaign job cancel {cancelled}; campaign wait {done} {late} {after}"), "");
    assert_eq!(
        [&done, &late, &cancelled, &after].map(|job| state(&camp, job)),
        ["done", "timeout", "cancelled", "skipped"]
    );
    assert_eq!(camp.json(&format!("job show {late}"))["exit_code"], 124);
    assert_eq!(
        camp.ok("for name in done late cancelled; do kill -0 $(cat ~/$name) 2>/dev/null && echo $name; done; true"),
        ""
    );
}

fn parent(process: &str) -> u32 {
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::All, true);
    system.process(process.parse().unwrap()).unwrap().parent().unwrap().as_u32()
}

#[test]
fn a_killed_worker_loses_no_job_and_a_killed_runner_is_retried_or_reported() {
    let camp = Camp::new("");
    let running = submit(&camp, "", &format!("echo $PPID > ~/runner; echo ran >> ~/runs; {HOLD}"));
    let queued = submit(&camp, "--level exclusive", "true");
    camp.until("test -e ~/held");
    camp.ok(&format!("kill -9 {}; touch ~/go; campaign wait {running} {queued}", parent(&camp.ok("cat ~/runner"))));
    assert_eq!(camp.ok("cat ~/runs"), "ran");

    let dies_once = |name: &str| format!("test -e ~/{name} || {{ echo $$ > ~/{name}; kill -9 $PPID; sleep 600; }}");
    let (retried, lost) = (submit(&camp, "--retries 1", &dies_once("a")), submit(&camp, "", &dies_once("b")));
    camp.exits(1, &format!("campaign wait {retried} {lost}"), "");
    assert_eq!([state(&camp, &retried), state(&camp, &lost)], ["done", "interrupted"]);
    camp.until("! ps -o stat= -p $(cat ~/a),$(cat ~/b) | grep -v Z");
}

#[test]
fn the_lead_sleeps_until_there_is_news() {
    let camp = Camp::new("quest a");
    let wait = "campaign wait --commits --timeout";
    for (news, said) in [
        ("build a", "a moved to"),
        ("campaign verify a", "ended as done"),
        ("campaign message : Help", "msg-1 to the lead"),
    ] {
        camp.exits(3, &format!("campaign set a title=Other; {wait} 0"), "");
        camp.says(&format!("{news} >/dev/null; {wait} 40"), said);
    }
}

#[test]
fn pruning_keeps_what_a_campaign_names() {
    let camp = Camp::new("quest a --risk low; build a; prove a; campaign job submit --sync --slot old -- true");
    camp.says("campaign job prune; campaign job prune --days 0 --dry-run", "Removed 0 jobs.\nIt would remove 1 job.");
    assert_eq!(camp.ok("campaign job prune --days 0; ls ~/jobs/slots | wc -l | tr -d ' '"), "Removed 1 job.\n1");
    camp.ok("campaign land a");
}
