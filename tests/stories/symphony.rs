//! A Symphony user's own `WORKFLOW.md`.

use crate::day::*;

const CLONE: &str = "git clone -q https://github.com/acme/web.git .";

/// `front` is more front matter, and `tracker` more of that key's.
fn workflow(day: &Day, tracker: &str, front: &str, prompt: &str) -> String {
    let slug = day.config["projects"]["web"]
        .get("linear_project")
        .map_or("", |link| link.as_str().unwrap().rsplit('/').next().unwrap());
    format!(
        "---\ntracker:\n  kind: linear\n  provider: {{project_slug: '{slug}', endpoint: '{}/linear/graphql', api_key: $MY_KEY}}\n  {tracker}\n{front}\n---\n{prompt}\n",
        day.world.url
    )
}

async fn under(tracker: &str, front: &str) -> Day {
    let mut day = Day::new().await;
    day.write(
        "WORKFLOW.md",
        &workflow(
            &day,
            tracker,
            front,
            "Do {{ issue.identifier }} in {{ issue.state }}{% if attempt %}, attempt {{ attempt }}{% endif %}.",
        ),
    );
    day.config.remove("projects");
    day.set("projects.web.workflow = 'WORKFLOW.md'");
    day.env.push(("MY_KEY", "lin_api_standin".into()));
    day.start().await;
    day
}

fn graphql(query: String) -> Step {
    Step::Call("linear_graphql", json!({"query": query}))
}

#[tokio::test]
async fn a_workflow_alone_runs_with_symphonys_flags_and_no_slack() {
    let mut day = Day::new().await;
    let codex = real_codex().unwrap_or(day.world.stand_in_codex());
    let front = format!(
        "workspace: {{root: ~/spaces}}\nhooks: {{after_create: '{CLONE}'}}\ncodex: {{command: '{codex}', approval_policy: {{reject: {{rules: true}}}}}}"
    );
    // As Notepad saves it.
    day.write(
        "repo/WORKFLOW.md",
        &format!("\u{feff}{}", workflow(&day, "", &front, "全角 {{ issue.title }}").replace('\n', "\r\n")),
    );
    day.env.push(("MY_KEY", "lin_api_standin".into()));
    let key = day.issue("Åke's bug", "In Progress");
    day.will(
        &key,
        [
            Step::run("cat README.md; echo \"key=$MY_KEY.\""),
            Step::Call("ask", json!({"question": "Which?"})),
            Step::say("Asked."),
        ],
    );
    day.start_with(&[
        "run",
        "--i-understand-that-this-will-be-running-without-the-usual-guardrails",
        "--logs-root",
        "logs",
        "--port",
        "0",
        "repo/WORKFLOW.md",
    ])
    .await;

    assert!(day.hears(&key, "Hello\nkey=.").await.contains("全角 Åke's bug"));
    day.until("the question on the issue", |it| it.linear.comments_on(&key).concat().contains("Which?")).await;
    day.with(|it| it.linear.comment(&key, "Ana", "The first"));
    day.hears(&key, "The first").await;
    assert!(day.path("home/spaces/WEB-1/.git").is_dir() && day.path("logs/log").read_dir().unwrap().count() == 1);
    assert!(
        day.world.log().contains("pass_env") && day.with(|it| it.calls.keys().all(|call| call.starts_with("linear")))
    );
    assert_eq!(day.stop(Signal::SIGTERM).await, Some(0));
    assert!(day.refused(&["run", "absent.md"]).await.contains("absent.md cannot be read"));
}

#[tokio::test]
async fn the_agent_moves_the_issue_and_the_review_watch_works_the_same() {
    let day = under("", &format!("hooks: {{after_create: '{CLONE}'}}")).await;
    let key = day.issue("Fix it", "Todo");
    let review = day.with(|it| {
        it.github.commit("web", "own", &[("a", "a")]).unwrap();
        it.github.open("web", "own", "Own", "");
        it.linear.teams[0]["states"][3]["id"].clone()
    });
    let comment = |body: &str| {
        graphql(format!("mutation {{ commentCreate(input: {{issueId: \"{key}\", body: \"{body}\"}}) {{ success }} }}"))
    };
    day.will(&key, [
        graphql("{ nonsense }".into()),
        Step::Call("linear_graphql", json!({"query": " "})),
        comment("## Codex Workpad\\nPlan"),
        comment("A note of my own"),
        graphql(format!("mutation {{ attachmentCreate(input: {{issueId: \"{key}\", title: \"PR\", url: \"https://github.com/acme/web/pull/1\"}}) {{ success }} }}")),
        graphql(format!("mutation {{ issueUpdate(id: \"{key}\", input: {{stateId: {review}}}) {{ success }} }}")),
        Step::say("In review."),
    ]);
    day.back_in_review(&key).await;
    let heard = day.hears(&key, "Do WEB-1 in Todo.").await;
    assert!(
        heard.contains("\"errors\"") && heard.contains("`query` must be") && !heard.contains("commented on the issue")
    );
    day.card_says(&key, "PR #1").await;

    day.marked(&day.reply(&key, BEN, "Noted"), "white_check_mark").await;
    day.with(|it| assert_eq!(it.linear.comments[2]["parentId"], it.linear.comments[0]["id"]));
    day.with(|it| {
        (it.github.comment(1, "ana", "[codex] my own answer"), it.github.start_thread(1, "ben", "a", "Rename it"))
    });
    let heard = day.hears(&key, "Rename it").await;
    assert!(heard.contains("Do WEB-1 in In Progress.") && !heard.contains("my own answer"));
}

#[tokio::test]
async fn hooks_run_in_order_and_only_the_first_two_can_fail_a_run() {
    let note = |name: &str, more: &str| format!("  {name}: 'echo {name}$MY_KEY $(ls) >> ~/hooks; {more}'\n");
    let hooks = [
        note("after_create", "touch made; test -e ~/once || { touch ~/once; echo half made; exit 1; }; sleep 600 &"),
        note("before_run", "test -e ~/twice || { touch ~/twice; sleep 600; }"),
        note("after_run", "exit 1"),
        note("before_remove", "exit 1"),
    ];
    let day =
        under("", &format!("agent: {{max_retry_backoff_ms: 500}}\nhooks:\n  timeout_ms: 2000\n{}", hooks.concat()))
            .await;
    let key = day.issue("Fix it", "Todo");
    day.hears(&key, "attempt 2").await;
    assert!(day.world.log().contains("half made") && day.world.log().contains("The before_run hook ran out of time"));
    day.move_to(&key, "Done");
    day.thread_says(&key, "is Done").await;
    assert_eq!(
        day.read("home/hooks"),
        "after_create\nafter_create\nbefore_run made\nafter_run made\nbefore_run made\nafter_run made\nbefore_remove made\n"
    );
    assert!(day.agent_processes() == 0 && !day.path("data/workspaces/web/WEB-1").exists());
}

#[tokio::test]
async fn labels_and_limits_per_state_decide_what_runs() {
    let day = under("required_labels: [' Agent']", "agent: {max_concurrent_agents_by_state: {TODO: 1}}").await;
    let [first, second, active, plain] =
        ["Todo", "Todo", "In Progress", "Todo"].map(|state| day.issue("Fix it", state));
    for key in [&first, &second, &active] {
        day.with(|it| it.linear.set(key, "labels", json!([{"name": "agent"}])));
    }
    day.hears(&first, "Do").await;
    day.hears(&active, "Do").await;
    day.card_says(&second, "Queued").await;
    day.with(|it| it.linear.set(&first, "labels", json!([])));
    day.hears(&second, "Do").await;
    day.card_says(&first, "it lacks the label").await;
    assert!(day.requests(&plain).is_empty() && day.path("data/workspaces/web/WEB-1").exists());
}

#[tokio::test]
async fn turns_continue_up_to_the_limit_and_then_a_new_run_does() {
    let day = under("", "agent: {max_turns: 2}").await;
    let key = day.issue("Fix it", "In Progress");
    day.will(&key, [Step::run("touch a"), Step::say("One."), Step::run("touch b"), Step::say("Two.")]);
    let heard = day.hears(&key, "Do WEB-1 in In Progress, attempt 1.").await;
    assert_eq!(heard.matches("is still in In Progress").count(), 1);
}

#[tokio::test]
async fn a_bad_edit_keeps_the_last_good_workflow_and_a_good_one_applies() {
    let day = under("", "").await;
    let good = day.read("WORKFLOW.md");
    day.write("WORKFLOW.md", &good.replace("\n\n---", "\ncodex: {approval_policy: sometimes}\n---"));
    assert!(text_of(&day.channel_says("keeps its last good settings").await).contains("never, on-request, untrusted"));
    day.hears(&day.issue("Fix it", "Todo"), "Do WEB-1").await;
    day.write("WORKFLOW.md", &good.replace("Do ", "Finish "));
    day.channel_says("works again").await;
    day.hears(&day.issue("Fix it", "Todo"), "Finish WEB-2").await;
}

#[tokio::test]
async fn a_start_clears_finished_issues_workspaces_and_reuses_the_others() {
    let mut day = under("", "hooks: {after_create: 'touch fresh'}").await;
    day.stop(Signal::SIGTERM).await;
    let [done, open] = ["Done", "Todo"].map(|state| day.issue("Fix it", state));
    for folder in [&done, &open, "notes"] {
        day.write(&format!("data/workspaces/web/{folder}/old"), "");
    }
    day.will(&open, [Step::run("echo files: $(ls).")]);
    day.start().await;
    day.hears(&open, "files: old.").await;
    day.until("the clean-up", |_| !day.path("data/workspaces/web/WEB-1").exists()).await;
    assert!(day.path("data/workspaces/web/notes/old").exists());
}

#[tokio::test]
async fn the_workflow_in_the_current_folder_is_the_default_and_many_pages_are_read() {
    let mut day = Day::new().await;
    let front = format!(
        "agent: {{max_concurrent_agents: 1}}\ncodex: {{command: '{}'}}",
        day.config["codex"]["command"].as_str().unwrap()
    );
    day.write("repo/WORKFLOW.md", &workflow(&day, "", &front, "Do {{ issue.identifier }}."));
    day.env.push(("MY_KEY", "lin_api_standin".into()));
    let keys: Vec<String> = (0..260).map(|_| day.issue("Fix it", "Todo")).collect();
    day.will(&keys[0], [Step::Call("no_such_tool", json!({})), Step::run("echo still-here")]);
    let mut run = day.world.command(false);
    let _daemon = day.world.spawn(run.arg("run").envs(day.env.clone()).current_dir(day.path("repo"))).unwrap();
    day.hears(&keys[0], "still-here").await;
    assert!(
        day.world.log().contains("project=\"repo\" issue=\"WEB-1\" issue_id=")
            && day.world.log().contains("session_id=")
    );
    assert_eq!(day.with(|it| it.model.requests.len()), 1);
}

#[tokio::test]
async fn a_codex_that_does_not_answer_in_time_fails_the_run() {
    let mut day = Day::new().await;
    // It says hello amid noise, and then nothing.
    day.write("mute.sh", "read -r _; echo noise >&2; echo 'not json'; echo '{\"id\": 1, \"result\": {}}'; sleep 600");
    day.write("w.md", "---\ncodex: {read_timeout_ms: 200, thread_sandbox: danger-full-access}\n---");
    day.set(&format!("projects.web.workflow = 'w.md'\ncodex.command = 'sh {}'", day.path("mute.sh").display()));
    assert!(day.refused(&["run"]).await.contains("Codex did not answer config/read"));
}

#[tokio::test]
async fn a_command_that_stays_silent_past_the_turn_timeout_fails_the_run() {
    let day = under("", "codex: {turn_timeout_ms: 3000, stall_timeout_ms: 0}").await;
    let key = day.issue("Fix it", "Todo");
    day.will(&key, [Step::run("sleep 600")]);
    day.card_says(&key, "nothing happened for 3 s").await;
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_log_that_cannot_be_written_stops_nothing() {
    let day = Day::new().await;
    day.write("config.toml", &day.config.to_string());
    let full = std::fs::File::create("/dev/full").unwrap();
    let _daemon = downbeat::demo::Daemon(day.world.command(false).arg("run").stderr(full).spawn().unwrap());
    day.in_review().await;
}
