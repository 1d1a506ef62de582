//! From Todo to Done.

use crate::day::*;

#[tokio::test]
async fn an_issue_goes_from_todo_to_done_and_frees_what_it_blocked() {
    let mut day = Day::new().await;
    day.set("instructions = 'Be brief.'\nprojects.web.instructions = 'Use tabs.'");
    day.start().await;
    let [first, second, third] =
        ["ログインを直す", "Add logout", "Write it up"].map(|title| day.issue(title, "Backlog"));
    day.with(|it| {
        (
            it.linear.block(&first, &second),
            it.linear.block(&first, &third),
            it.linear.comment(&first, "Ben", "Only on Safari."),
        )
    });
    day.will(&first, hand_in("fixed"));
    day.move_to(&second, "Todo");
    day.card_says(&second, "Blocked by <https://linear.app/acme/issue/WEB-1|WEB-1>").await;
    day.move_to(&first, "Todo");

    day.back_in_review(&first).await;
    let prompt = day.hears(&first, "Submitted as https://github.com/acme/web/pull/1").await;
    for part in ["WEB-1: ログインを直す", "Make it so.", "Only on Safari.", "Be brief.", "Use tabs."] {
        assert!(prompt.contains(part), "{part}");
    }
    assert_eq!(day.with(|it| it.github.read("web", "ana/web-1", "work.txt")).unwrap(), "fixed\n");
    assert_eq!(day.pull(1)["title"], "feat: the work");
    assert_eq!(day.with(|it| it.linear.issue(&first).unwrap()["attachments"][0]["url"].clone()), day.pull(1)["url"]);
    assert!(day.requests(&second).is_empty());

    day.with(|it| it.github.react(1, REVIEWER, Some("THUMBS_UP")));
    let call = day.thread_says(&first, &format!("<@{ANA}> Your turn")).await;
    assert_eq!(call["reply_broadcast"], true);
    day.with(|it| it.github.merge(1)).unwrap();
    let finish = day.thread_says(&first, "is Done").await;
    day.hears(&second, "Add logout").await;
    assert!(!day.path("data/workspaces/web/WEB-1").exists());

    let timeline = day.thread_says(&first, "In Review → *Done*").await;
    assert!(text_of(&timeline).contains("Todo → *In Progress*"));
    let kinds: Vec<char> =
        day.with(|it| it.slack.thread(&first)).iter().map(|it| text_of(it).chars().next().unwrap()).collect();
    assert_eq!(kinds, ['*', '🔀', '🙋', '🏁']);
    assert_eq!(day.with(|it| it.slack.cards(&first).len()), 1);

    day.click(&finish, "Start");
    day.hears(&third, "Write it up").await;
}

#[tokio::test]
async fn slots_go_by_priority_and_then_to_the_project_that_has_waited() {
    let mut day = Day::new().await;
    day.add_project("api");
    day.set("max_agents = 1");
    let [old, urgent] = ["Old", "Urgent"].map(|title| day.issue(title, "Todo"));
    let other = day.with(|it| {
        (it.linear.set(&urgent, "priority", 1.0.into()), it.linear.add_issue("api", "Newest", "", "Todo")).1.unwrap()
    });
    day.start().await;

    for key in [&urgent, &other, &old] {
        day.hears(key, key).await;
        assert!(key == &old || day.requests(&old).is_empty());
        day.card_says(&old, if key == &old { "Working" } else { "Queued" }).await;
        day.state(key, "In Progress").await;
        day.move_to(key, "Canceled");
    }
}

#[tokio::test]
async fn the_select_stops_and_starts_the_agent_in_the_same_thread() {
    let day = Day::started("").await;
    let key = day.begin([commit("work.txt", "begun"), Step::run("echo marker")]).await;
    day.hears(&key, "marker").await;

    day.choose(&key, "Backlog").await;
    day.state(&key, "Backlog").await;
    day.no_agent().await;
    assert_eq!(day.read("data/workspaces/web/WEB-1/work.txt"), "begun\n");
    day.thread_says(&key, "*Backlog*  ·  by Ana").await;

    day.choose(&key, "In Progress").await;
    day.hears(&key, "is in your hands").await;
    let requests = day.requests(&key);
    assert_eq!(requests[0]["thread"], requests[requests.len() - 1]["thread"]);
}

#[tokio::test]
async fn a_choice_that_linear_refuses_snaps_back_with_the_reason() {
    let day = Day::started("").await;
    let key = day.begin([]).await;
    let before = day.card_says(&key, "In Progress").await;
    day.with(|it| it.faults.push(("linear SetState", Fault::Refuse("Sub-issues are still open"))));

    day.choose(&key, "Done").await;
    day.thread_says(&key, "Ana chose Done, but it stays in In Progress. Linear says: Sub-issues are still open").await;
    let redrawn = |card: &Value| card["blocks"][2]["block_id"] != before["blocks"][2]["block_id"];
    let after = day.find("a new select", |it| it.slack.card(&key).filter(redrawn)).await;
    assert_eq!(after["blocks"][2]["elements"][0]["initial_option"]["text"]["text"], "In Progress");
}

#[tokio::test]
async fn an_issue_that_a_person_took_up_is_left_alone() {
    let day = Day::started("").await;
    let theirs = day.issue("Mine", "In Progress");
    day.begin([]).await;
    assert!(day.requests(&theirs).is_empty());
    assert_eq!(day.with(|it| it.slack.card(&theirs)), None);
}

#[tokio::test]
async fn a_stop_ends_every_agent_and_the_next_start_keeps_the_cards() {
    let mut day = Day::started("").await;
    let key = day.begin([Step::run("touch begun; sleep 600")]).await;
    day.until("the command", |_| day.path("data/workspaces/web/WEB-1/begun").exists()).await;

    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        assert_eq!(day.stop(signal).await, Some(0));
        assert_eq!(day.agent_processes(), 0);
        let before = day.requests(&key).len();
        day.start().await;
        day.until("the agent back", |it| it.model.requests[&key].len() > before).await;
    }
    day.will(&key, hand_in("done"));
    day.card_says(&key, "PR #1").await;
    assert_eq!(day.with(|it| it.slack.cards(&key).len()), 1);
    assert_eq!(day.said("*Timeline*"), 1);
}

#[tokio::test]
async fn ten_projects_share_one_poll() {
    let mut day = Day::new().await;
    (1..10).for_each(|number| day.add_project(&format!("p{number}")));
    day.start().await;
    day.settle().await;
    let others = |it: &mut Services| {
        it.calls.iter().filter(|(name, _)| *name != "linear Changes").map(|(_, count)| count).sum::<usize>()
    };
    let before = day.with(others);
    day.settle().await;
    assert_eq!(day.with(others), before);
    assert_eq!(day.with(|it| it.calls["linear InStates"]), 1);
}

#[test]
fn the_demo_plays_itself_to_the_end() {
    let demo = std::process::Command::new(env!("CARGO_BIN_EXE_downbeat")).args(["demo", "--auto"]).output().unwrap();
    let story = String::from_utf8_lossy(&demo.stdout);
    assert!(demo.status.success(), "{story}{}", String::from_utf8_lossy(&demo.stderr));
    assert_eq!(story.matches("is Done.").count(), 5, "{story}");
    for part in ["as the check “test” failed", "Sent back by the reviewer", "✅ A1", "💬 A3"] {
        assert!(story.contains(part), "{part} in {story}");
    }
}
