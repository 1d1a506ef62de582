//! One story for every kind of host.

use crate::day::*;

pub const SETTINGS: &str = "risk.default = 'normal'
projects.web = {setup = 'echo built > .git/built', copy = {'.env' = 'web.env'}, checks.test = 'grep first work.txt .git/built .env'}";

/// From Todo to Done, through a reply, a question, the gate and a finding. `day` has [`SETTINGS`], and has not started.
pub async fn travel(day: &mut Day, host: Option<&str>) {
    day.write("web.env", "COPIED=yes\n");
    day.with(|it| it.github.commit("web", "main", &[("AGENTS.md", "Mind the gap.")])).unwrap();
    day.start().await;
    let key = day.issue("Fix the login", "Todo");
    let began = std::time::Instant::now();
    day.hears(&key, &key).await;
    assert!(day.requests(&key)[0].to_string().contains("Mind the gap."));
    eprintln!("Todo to agent on {host:?}: {:?}", began.elapsed());
    let board: Value = serde_json::from_str(&day.cli(&["status", "--json"], 0).await).unwrap();
    assert_eq!(board["issues"][0]["host"], json!(host));
    day.will(
        &key,
        [Step::run("ln -s /etc/passwd .git/out; echo $(cat .git/built .env) $SLACK_BOT_TOKEN$GITHUB_TOKEN.")],
    );
    day.hears(&key, "built COPIED=yes .").await;
    day.card_says(&key, "Working").await;
    day.reply(&key, ANA, "Keep it short.");
    day.reads(&key, "Keep it short.").await;

    let share = |path| Step::Call("share", json!({"path": path, "caption": "The proof"}));
    let ask = Step::Call("ask", json!({"question": "Go on?", "options": ["Yes"]}));
    day.will(&key, [share(".git/out"), share("README.md"), ask, Step::say("Asked.")]);
    day.hears(&key, "it leads out of the workspace").await;
    day.thread_says(&key, "The proof").await;
    day.click(&day.thread_says(&key, "Go on?").await, "Yes");
    day.hears(&key, "Ana answered").await;

    day.will(&key, hand_in("first"));
    day.hears("WEB-1-review", "+first").await;
    day.will("WEB-1-review", [Step::run("echo read $(cat work.txt)"), Step::review(None)]);
    day.hears("WEB-1-review", "read first").await;
    day.state(&key, "In Review").await;
    assert!(day.pull(1)["body"].as_str().unwrap().contains("| Check: test | ✅"));

    day.with(|it| it.github.start_thread(1, "ben", "work.txt", "Rename it"));
    day.hears(&key, "Rename it").await;
    day.will("WEB-1-review", [Step::review(None)]);
    day.will(&key, hand_in("second"));
    day.until("the fix", |it| {
        it.github.read("web", "ana/web-1-fix-the-login", "work.txt").is_some_and(|it| it.contains("second"))
    })
    .await;
    day.state(&key, "In Review").await;
    let threads = std::collections::BTreeSet::from_iter(day.requests(&key).iter().map(|it| it["thread"].to_string()));
    assert_eq!(threads.len(), 1);
    day.choose(&key, "Merging").await;
    day.state(&key, "Done").await;
    day.thread_says(&key, "is Done").await;
    assert_eq!(day.with(|it| it.github.read("web", "main", "work.txt")).unwrap(), "first\nsecond\n");
}

/// An agent with work that is in no commit.
pub async fn at_work(day: &Day) -> String {
    let key = day.begin([Step::run("echo half > draft.txt; echo drafted $(cat draft.txt)")]).await;
    day.hears(&key, "drafted half").await;
    key
}

/// After a break, the same thread goes on in the same workspace. Cancelling the issue then saves the work.
pub async fn goes_on_and_is_saved(day: &Day, key: &str) {
    day.hears(key, "is in your hands").await;
    day.until("the draft read again", |it| {
        it.model.scripts.insert(key.into(), [Step::run("echo still $(cat draft.txt); sleep 0.2")].into());
        it.model.heard(key).contains("still half")
    })
    .await;
    day.move_to(key, "Canceled");
    day.thread_says(key, "Unpushed work is saved").await;
    let mirror = std::fs::read_dir(day.path("data/mirrors")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(git(&mirror, "show $(git for-each-ref --format='%(objectname)' refs/downbeat/saved):draft.txt"), "half");
}
