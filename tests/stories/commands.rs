//! Commands, the App Home, and the user's own programs.

use crate::day::*;

#[tokio::test]
async fn the_overview_lists_everything_and_starts_backlog_issues() {
    let day = Day::started("").await;
    let asking = day.begin([Step::Call("ask", json!({"question": "Which?"})), Step::say("Asked.")]).await;
    let running = day.begin([]).await;
    let [blocked, ready, unready] = ["Blocked", "Ready", "Unready"].map(|title| day.issue(title, "Backlog"));
    day.with(|it| {
        (it.linear.block(&running, &blocked), it.linear.block(&running, &unready), it.linear.move_to(&blocked, "Todo"))
    });
    day.card_says(&blocked, "Blocked by").await;
    let card = day.card_says(&asking, "Your turn").await;

    day.command("STATUS");
    let status = text_of(&day.channel_says("Needs you (1)").await);
    let places =
        ["Needs you", "WEB-1", "Running (1)", "WEB-2", "Blocked (1)", "WEB-3", "Ready to start (1)", "Make it so."]
            .map(|part| status.find(part).unwrap());
    assert!(places.is_sorted() && !status.contains("Unready"), "{status}");
    assert!(status.contains(&format!("/archives/C0AGENTS01/p{}", card["ts"].as_str().unwrap().replace('.', ""))));

    day.with(|it| it.slack.open_home(ANA));
    day.click(&day.find("the App Home", |it| it.slack.homes.get(ANA).cloned()).await, "Start");
    day.hears(&ready, "Ready").await;
    day.until("the App Home redrawn", |it| !text_of(&it.slack.homes[ANA]).contains("Ready to start")).await;
}

#[tokio::test]
async fn new_pause_resume_usage_and_help_answer_in_the_channel() {
    let day = Day::started("").await;
    day.command("new Web Fix the footer\nIt overlaps.");
    day.channel_says("Filed <https://linear.app/acme/issue/WEB-1|WEB-1>").await;
    day.will("WEB-1", [Step::say("Looking.")]);
    assert!(day.hears("WEB-1", "is in your hands").await.contains("It overlaps."));

    day.command("pause web");
    day.card_says("WEB-1", "Paused").await;
    day.no_agent().await;
    day.command("resume");
    day.card_says("WEB-1", "Working").await;

    for (command, answer) in [
        ("usage", "• web: 10k tokens"),
        ("help", "`take-pr URL [PROJECT]`"),
        ("staus", "Did you mean `status`?"),
        ("adopt", "`adopt ISSUE`."),
    ] {
        day.command(command);
        day.channel_says(answer).await;
    }
    day.command("pause nowhere");
    day.whispers(ANA, "These are: web.").await;
}

#[tokio::test]
async fn assign_decides_who_is_mentioned() {
    let day = Day::started("").await;
    let key = day.begin([]).await;
    for command in ["assign me".into(), "assign ben".into(), format!("unassign <@{ANA}>")] {
        day.marked(&day.reply(&key, ANA, &format!("<@{BOT}> {command}")), "white_check_mark").await;
    }
    day.card_says(&key, "for Ben").await;
    day.will(&key, [Step::Call("ask", json!({"question": "Which?"}))]);
    let question = text_of(&day.thread_says(&key, "Which?").await);
    assert!(question.contains(BEN) && !question.contains(ANA));
    assert!(day.with(|it| it.linear.comments_on(&key).is_empty()));

    day.marked(&day.reply(&key, ANA, &format!("<@{BOT}> help me choose between them")), "white_check_mark").await;
    assert!(day.with(|it| it.linear.comments_on(&key))[0].ends_with("\nhelp me choose between them"));
}

#[tokio::test]
async fn take_pr_and_adopt_go_on_with_a_persons_branch() {
    let day = Day::started("").await;
    let theirs = day.issue("Under way", "In Progress");
    day.with(|it| {
        for branch in ["bens", "anas"] {
            it.github.commit("web", branch, &[("work.txt", &format!("{branch}\n"))]).unwrap();
            it.github.open("web", branch, "Half done", "Needs tests.");
        }
        it.linear.issue(&theirs).unwrap()["attachments"] = json!([{"url": "https://github.com/acme/web/pull/2/files"}]);
    });
    for (command, key, branch) in
        [("take-pr <https://github.com/acme/web/pull/1>", "WEB-2", "bens"), ("adopt web-1", "WEB-1", "anas")]
    {
        day.will(key, hand_in("finished"));
        day.command(command);
        day.back_in_review(key).await;
        assert_eq!(day.with(|it| it.github.read("web", branch, "work.txt")).unwrap(), format!("{branch}\nfinished\n"));
    }
    day.channel_says("for <https://github.com/acme/web/pull/1|acme/web#1>").await;
    day.command("take-pr https://github.com/acme/web/pull/1");
    day.channel_says("There is already").await;
    assert_eq!(day.with(|it| [it.github.pulls.len(), it.linear.issues.len()]), [2, 2]);
}

#[tokio::test]
async fn hooks_and_custom_commands_get_json_and_answer_in_the_thread() {
    let day = Day::started(
        r#"
        hooks.deploy = {status = "in review", run = "cat > hook.json; echo Deployed, token ${GITHUB_TOKEN:-absent}"}
        hooks.slow = {status = "In Review", run = "echo try >> tries; sleep 60", timeout = "200ms", attempts = 2}
        projects.web.commands.echo = {run = "cat > command.json; echo '<!channel> done'"}
        "#,
    )
    .await;
    let key = day.in_review().await;
    day.thread_says(&key, "Deployed, token absent").await;
    day.thread_says(&key, "The hook slow ran out of time").await;
    assert_eq!(day.read("tries"), "try\ntry\n");
    let input: Value = serde_json::from_str(&day.read("hook.json")).unwrap();
    assert_eq!(
        [&input["issue"]["identifier"], &input["transition"]["from"], &input["pullRequest"]["number"]],
        [&json!("WEB-1"), &json!("In Progress"), &json!(1)]
    );

    day.reply(&key, BEN, &format!("<@{BOT}> Echo $(id) two"));
    day.thread_says(&key, "&lt;!channel&gt; done").await;
    let input: Value = serde_json::from_str(&day.read("command.json")).unwrap();
    assert_eq!([&input["args"], &input["user"]["name"]], [&json!(["$(id)", "two"]), &json!("Ben")]);
}
