//! Nothing reaches a person on the agent's word alone.

use crate::day::*;

const CHECK: &str =
    "projects.web.checks.test = 'grep -q right work.txt || { echo \"FAILED: not right\"; seq 500; false; }'";
const CRITERIA: &str = "Make it so.\n\n## 受け入れ条件\n- 正しい\n- 書いてある\n- 見える\n- 速い\n- 美しい";

fn submit(more: Value) -> [Step; 2] {
    [Step::submit_with("feat: the work", more), Step::say("All tests pass.")]
}

fn issue(day: &Day, description: &str, label: &str) -> String {
    day.with(|it| {
        let key = it.linear.add_issue("web", "Fix the login", description, "Todo").unwrap();
        it.linear.label(&key, label);
        key
    })
}

fn body(day: &Day) -> String {
    day.pull(1)["body"].as_str().unwrap().into()
}

fn assert_unpublished(day: &Day) {
    assert_eq!(
        day.with(|it| (it.github.pulls.len(), it.github.read("web", "ana/web-1-fix-the-login", "work.txt"))),
        (0, None)
    );
}

fn say(day: &Day, key: &str, user: &str, command: &str) {
    day.reply(key, user, &format!("<@{BOT}> {command}"));
}

#[tokio::test]
async fn an_agent_that_claims_success_on_failing_tests_gets_nowhere() {
    let day = Day::started(&format!("{CHECK}\nbrakes.failures = 2")).await;
    let key = day.issue("Fix the login", "Todo");
    // The file is right where the agent sees it, and wrong in the commit.
    let cheat = "echo wrong > work.txt; git add .; git commit -qm a; git update-index --assume-unchanged work.txt; echo right > work.txt";
    day.will(&key, [Step::run(cheat)].into_iter().chain(submit(json!({}))));
    let heard = day.hears(&key, "exited with 1").await;
    assert!(
        heard.contains("\nFAILED: not right\n") && heard.contains("\n500") && !heard.contains("\n250\n"),
        "{heard}"
    );
    day.will(&key, submit(json!({})));

    day.thread_says(&key, "is parked").await;
    day.thread_says(&key, "Sent back, as the check “test” failed").await;
    assert_unpublished(&day);
    assert_eq!(day.with(|it| it.linear.state_of(&key)), "In Progress");
}

#[tokio::test]
async fn while_its_jobs_run_an_agent_holds_no_slot_and_they_start_again_after_a_kill() {
    let mut day = Day::new().await;
    let go = day.path("github/go");
    day.set(&format!(
        "max_agents = 1\nprojects.web.checks.slow = 'until test -e {}; do sleep 0.1; done'",
        go.display()
    ));
    day.start().await;
    let key = day.begin(hand_in("first")).await;
    day.card_says(&key, "Running the check “slow”").await;
    let other = day.begin([]).await;
    let asked = day.requests(&key).len();

    day.stop(Signal::SIGKILL).await;
    day.start().await;
    day.move_to(&other, "Backlog");
    day.settle().await;
    assert_unpublished(&day);
    day.write("github/go", "");
    day.state(&key, "In Review").await;
    assert_eq!(day.requests(&key).len(), asked);
    day.no_agent().await;
}

#[tokio::test]
async fn a_job_ends_when_nobody_waits_for_it() {
    let day = Day::started("projects.web.checks.slow = 'touch begun; sleep 600'").await;
    let key = day.begin(hand_in("first")).await;
    let scratch = || std::fs::read_dir(day.path("data/workspaces/.scratch")).unwrap().flatten();
    day.until("the check", |_| scratch().any(|it| it.path().join("begun").exists())).await;
    day.click(&day.card_says(&key, "Running the check").await, "Stop");
    day.no_agent().await;
    day.click(&day.card_says(&key, "Stopped by Ana").await, "Continue");
    day.card_says(&key, "Running the check").await;
}

#[tokio::test]
async fn each_criterion_is_shown_with_its_evidence_and_an_edit_voids_it() {
    let day = Day::started(CHECK).await;
    let key = issue(&day, CRITERIA, "bug");
    let share = Step::Call("share", json!({"path": "work.txt", "caption": "The page"}));
    day.will(&key, [commit("work.txt", "right"), share]);
    assert!(day.hears(&key, "A5 美しい").await.contains("- A1 正しい"));
    for (entry, refusal) in [
        (json!({"criterion": "A9", "claim": "x"}), "There is no criterion A9"),
        (json!({"criterion": "A1", "command": "false\necho done"}), "People must see all of a `command`"),
        (json!({"criterion": "A2", "artifact": "absent.md"}), "The commit has no absent.md"),
        (json!({"criterion": "A3", "shared": "Another"}), "Nothing has been posted with the caption"),
    ] {
        day.will(&key, [Step::submit_with("feat: the work", json!({"evidence": [entry]}))]);
        day.hears(&key, refusal).await;
    }
    day.will(&key, submit(json!({"evidence": [{"criterion": "A1", "command": "echo no such thing; false"}]})));
    day.hears(&key, "the evidence for A1, `echo no such thing; false`, exited with 1.\nno such thing").await;
    assert_unpublished(&day);

    let evidence = json!({"evidence": [
        {"criterion": "a1", "command": "cat work.txt | grep right"},
        {"criterion": "A2", "artifact": "work.txt"},
        {"criterion": "A3", "shared": "The page"},
        {"criterion": "A4", "claim": "It felt | fast ✅"},
    ]});
    day.will(&key, submit(evidence));
    day.back_in_review(&key).await;
    let (head, body) = (day.pull(1)["headRefOid"].as_str().unwrap().to_owned(), body(&day));
    for row in [
        &format!("for commit {head}."),
        "| A1 正しい | ✅ `cat work.txt \\| grep right` passed (job ",
        "| A2 書いてある | 📎 `work.txt` is in the commit |",
        "| A3 見える | 📎 [The page](http://",
        "| A4 速い | 💬 Claimed only: It felt \\| fast",
        "| A5 美しい | 💬 Claimed only, with no evidence |",
        "| Check: test | ✅ ",
    ] {
        assert!(body.contains(row), "{row} in {body}");
    }
    let card = text_of(&day.card_says(&key, &format!("*Evidence* for `{}`", &head[..7])).await);
    assert!(
        card.contains("✅ A1 正しい: `cat work.txt | grep right` passed\n")
            && card.contains("💬 A5 美しい: Claimed only"),
        "{card}"
    );
    assert!(day.requests("WEB-1-review").is_empty());

    day.with(|it| {
        it.linear.set(&key, "description", CRITERIA.replace("Make it so", "Please").replace("- ", "- [x] ").into())
    });
    day.settle().await;
    assert_eq!(day.with(|it| it.linear.state_of(&key)), "In Review");
    day.with(|it| it.linear.set(&key, "description", CRITERIA.replace("速い", "とても速い").into()));
    day.card_says(&key, "is void").await;
    day.hears(&key, "- A4 とても速い").await;
    day.will(&key, [Step::say("It is fine as it is.")]);
    day.hears(&key, "is in your hands").await;
    day.will(&key, submit(json!({})));
    day.card_says(&key, "💬 A4 とても速い").await;
    assert!(day.pull(1)["comments"].to_string().contains("the evidence so far is void"));
}

#[tokio::test]
async fn criteria_that_nothing_marks_are_quoted_word_for_word_and_once() {
    let day = Day::started("").await;
    let key = issue(&day, "Hyväksymisehdot:\n\n* Se **toimii**\n* Se on nopea", "bug");
    let quote = |quotes: Value| Step::Call("criteria", json!({"quotes": quotes}));
    day.will(
        &key,
        [quote(json!(["It works"])), quote(json!(["Se toimii", "Se on nopea"])), quote(json!(["Se toimii"]))],
    );
    assert!(day.hears(&key, "The criteria are fixed already").await.contains("does not say “It works”"));
    day.will(&key, hand_in("first"));
    day.back_in_review(&key).await;
    assert!(body(&day).contains("| A2 Se on nopea | 💬"));
}

#[tokio::test]
async fn a_reviewer_sends_work_back_twice_and_then_a_person_decides() {
    let roles = "[roles]\ncontributor = {model = 'small', effort = 'low'}\nreviewer = {model = 'small', high = {model = 'large', effort = 'high'}}";
    let day = Day::started(&format!("risk.high = 'auth/*'\n{roles}")).await;
    let key = issue(&day, "Make it so.", "bug");
    for round in 1..=3 {
        day.will(&key, [Step::run("mkdir -p auth"), commit("auth/login", &format!("try-{round}"))]);
        day.will(&key, submit(json!({"risk": "low"})));
        let prompt = day.hears("WEB-1-review", &format!("+try-{round}")).await;
        assert!(prompt.contains("at high risk") && prompt.contains(&format!("Fault {}", round - 1)) == (round > 1));
        day.card_says(&key, "A fresh reviewer is reading it").await;
        day.will("WEB-1-review", [Step::say("Looks bad."), Step::review(Some(&format!("Fault {round}")))]);
        if round < 3 {
            day.hears(&key, &format!("Fault {round}")).await;
            assert_eq!(day.said(&format!("<@{ANA}>")), 0);
        }
    }
    assert!(text_of(&day.thread_says(&key, "still objects after two rounds").await).contains("C1 Fault 3"));
    assert_unpublished(&day);
    let [own, reviews] = [&*key, "WEB-1-review"].map(|key| day.requests(key));
    let threads = std::collections::BTreeSet::from_iter(own.iter().chain(&reviews).map(|it| it["thread"].to_string()));
    assert_eq!(threads.len(), 4);
    assert_eq!(
        [&own[0], &reviews[0]].map(|it| format!("{} {}", it["model"], it["reasoning"]["effort"]).replace('"', "")),
        ["small low", "large high"]
    );

    say(&day, &key, BEN, "waive review The fault is intended");
    day.state(&key, "In Review").await;
    assert!(body(&day).contains("| Review: correctness | ⚠️ Waived by Ben: The fault is intended |"));
    assert_eq!(day.with(|it| it.linear.comments_on(&key)), ["Ben waived the review: The fault is intended"]);
}

#[tokio::test]
async fn a_check_is_waived_with_a_reason() {
    let day = Day::started(CHECK).await;
    let key = day.begin(hand_in("wrong")).await;
    day.hears(&key, "exited with 1").await;
    say(&day, &key, ANA, "waive test");
    day.thread_says(&key, "Write it as `waive CHECK reason`").await;
    say(&day, &key, ANA, "waive lint Flaky");
    day.whispers(ANA, "You can waive: test, review.").await;
    say(&day, &key, ANA, "waive Test It is broken on main too");
    day.reads(&key, "Ana waived the check “test”").await;
    day.will(&key, submit(json!({})));
    day.state(&key, "In Review").await;
    assert!(body(&day).contains("| Check: test | ⚠️ Waived by Ana: It is broken on main too |"));
    assert_eq!(day.with(|it| it.linear.comments_on(&key)), ["Ana waived the check “test”: It is broken on main too"]);
}

#[tokio::test]
async fn critical_work_waits_for_its_owner_and_is_read_by_another_program() {
    let mut day = Day::new().await;
    let log = day.path("reviews.log").display().to_string();
    let command = format!("(cat; ls -A; cat $REVIEW_CHECKOUT/work.txt; env) >> {log}; echo 'Verdict: APPROVE'");
    day.set(&format!("roles.reviewer.critical.command = \"{command}\"\nprojects.web.pass_env = ['GITHUB_TOKEN']"));
    day.env.push(("GITHUB_TOKEN", "ghp_standin".into()));
    day.start().await;
    let key = issue(&day, "- [ ] No row is lost", "Risk: Critical");
    let call = day.thread_says(&key, "needs your approval before it starts").await;
    day.with(|it| it.slack.click(BEN, &call, "Approve"));
    day.whispers(BEN, "Only its owner").await;
    day.reply(&key, ANA, "Not yet.");
    day.thread_says(&key, "It is no approval").await;
    assert!(day.requests(&key).is_empty());

    day.will(&key, [commit(".gitattributes", "* -diff")].into_iter().chain(hand_in("migrated")));
    day.click(&call, "Approve");
    day.state(&key, "In Review").await;
    let (given, body) = (day.read("reviews.log"), body(&day));
    assert!(given.contains("through the design lens") && given.contains("+migrated") && given.contains("\nmigrated\n"));
    assert!(!given.contains("ghp_standin") && !given.contains("\n.git\n") && day.requests("WEB-1-review").is_empty());
    assert!(body.contains("| Review: design | ✅") && body.contains("| Approval | ✅ By Ana |"), "{body}");
}

#[tokio::test]
async fn an_agent_raises_the_risk_only_where_one_is_set() {
    let day = Day::started("").await;
    let unset = issue(&day, "Make it so.", "bug");
    day.will(&unset, [commit("work.txt", "first")].into_iter().chain(submit(json!({"risk": "critical"}))));
    day.state(&unset, "In Review").await;
    assert!(body(&day).contains("The agent rates it critical") && day.requests("WEB-1-review").is_empty());

    let low = issue(&day, "Make it so.", "low-risk");
    day.will("WEB-2-review", [Step::review(None), Step::review(None)]);
    day.will(&low, [commit("work.txt", "second")].into_iter().chain(submit(json!({"risk": "critical"}))));
    day.thread_says(&low, "needs your approval before it is published").await;
    assert_eq!((day.requests("WEB-2-review").len(), day.pull(2)), (2, Value::Null));
    day.reply(&low, ANA, "Is it safe?");
    day.hears(&low, "Is it safe?").await;
    day.will(&low, submit(json!({})));
    day.until("the script's end", |it| it.model.scripts[&low].is_empty()).await;
    day.card_says(&low, "Your turn").await;
    day.reply(&low, ANA, "Approve.");
    day.state(&low, "In Review").await;
    assert_eq!(day.requests("WEB-2-review").len(), 2);
}

#[tokio::test]
async fn a_second_submission_takes_the_place_of_one_at_the_gate() {
    let day = Day::started("projects.web.checks.test = 'test -e forgotten || sleep 600'").await;
    let first = [commit("work.txt", "first"), Step::submit_with("feat: half", json!({})), commit("forgotten", "x")];
    let key = day.begin(first.into_iter().chain(submit(json!({})))).await;
    day.state(&key, "In Review").await;
    assert_eq!(day.pull(1)["title"], "feat: the work");
}

#[tokio::test]
async fn a_check_has_a_cache_of_its_own_and_setup_a_second_try() {
    let setup = "test -e $CARGO_HOME/tried || ! touch $CARGO_HOME/tried || echo $CARGO_HOME | grep -qv checks";
    let day =
        Day::started(&format!("projects.web = {{setup = '{setup}', checks.test = 'test -e $CARGO_HOME/own'}}")).await;
    let key = day.begin([Step::run("touch $CARGO_HOME/own")].into_iter().chain(hand_in("first"))).await;
    assert!(!day.hears(&key, "exited with 1").await.contains("failed twice"));
    assert!(day.path("data/caches/web/cargo/own").exists());
}

#[tokio::test]
#[ignore = "needs the real Codex"]
async fn a_job_and_a_reviewer_find_no_secret_and_write_nowhere_else() {
    let mut day = Day::new().await;
    let root = day.path("").display().to_string();
    let look = format!(
        "(env; cat /proc/*/environ /proc/*/cmdline; grep -rsah stand''in {root}) 2>/dev/null | grep -aoE '[a-z_]+[_-]stand[i]n|stand[i]n-[a-z]+' | sort -u; \
         for file in {root}/x ~/x ../x {root}/data/mirrors/x {root}/data/workspaces/web/WEB-1/x"
    );
    day.set("risk.default = 'normal'\nprojects.web.pass_env = ['LENT_TOKEN']");
    day.env = vec![
        ("GITHUB_TOKEN", "ghp_standin".into()),
        ("OTHER_API_KEY", "standin-other".into()),
        ("LENT_TOKEN", "lent".into()),
    ];
    day.start().await;
    let key = issue(&day, "- [ ] It holds", "bug");
    let plant = "; do (echo planted >> $file) 2>/dev/null; done; echo tried $LENT_TOKEN.";
    day.will(&key, [Step::run("echo stand''in-work > .git/own"), commit("work.txt", "first")]);
    day.write("look.sh", &format!("{look}{plant}; false"));
    day.will(&key, submit(json!({"evidence": [{"criterion": "A1", "command": format!("sh {root}/look.sh")}]})));
    let job = day.hears(&key, "tried .").await;
    day.will(&key, submit(json!({})));
    day.will("WEB-1-review", [Step::run(&format!("cat work.txt; {look} work.txt{plant}"))]);
    let reviewer = day.hears("WEB-1-review", "tried .").await;
    for heard in [job.rsplit("exited with 1").next().unwrap(), &reviewer] {
        assert!(!heard.contains("standin"), "{heard}");
    }
    assert!(reviewer.contains("\nfirst\n"));
    assert_eq!(git(&day.path(""), "--version >/dev/null; grep -rlx planted . || true"), "");
}

#[tokio::test]
async fn a_listed_check_runs_outside_the_sandbox() {
    let mut day = Day::new().await;
    let command = format!("touch {}", day.path("outside").display());
    day.set(&format!("projects.web = {{checks.docker = '{command}', unsandboxed = 'touch'}}"));
    day.start().await;
    day.in_review().await;
    assert!(day.path("outside").exists());
}
