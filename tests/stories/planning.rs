//! From a goal to issues.

use crate::day::*;

const PLANNER: &str = "web-plan";

fn propose(second: &str, needs: &str) -> [Step; 1] {
    let issues = json!([
        {"id": "form", "title": "Add the form", "description": "In `web`.", "criteria": ["It is shown", "It posts"], "risk": "low"},
        {"id": "store", "title": second, "description": "Store it.", "criteria": ["It is kept"], "risk": "high", "needs": [needs]},
    ]);
    [Step::Call("propose", json!({"summary": "Two steps.", "issues": issues}))]
}

async fn says(day: &Day, thread: &str, text: &str) -> Value {
    let is_it = |it: &&Value| it["thread_ts"] == thread && it["user"] == BOT && text_of(it).contains(text);
    day.find(&format!("{text:?} in the plan's thread"), |it| it.slack.messages.iter().rfind(is_it).cloned()).await
}

fn ask_for_a_plan(day: &Day) -> String {
    day.with(|it| it.slack.say(ANA, None, &format!("<@{BOT}> plan Web Let visitors sign up")))
}

#[tokio::test]
async fn a_plan_is_questioned_revised_and_filed_once() {
    let day = Day::started("").await;
    let thread = ask_for_a_plan(&day);
    let ask = Step::Call("ask", json!({"question": "With a password?", "options": ["Yes", "No"]}));
    day.will(PLANNER, [Step::run("cat README.md"), ask, Step::say("Asked.")]);
    day.click(&says(&day, &thread, "asks:\nWith a password?").await, "Yes");
    assert!(day.hears(PLANNER, "Ana answered").await.contains("Hello"));
    day.will(
        PLANNER,
        propose("Store passwords", "later")
            .into_iter()
            .chain(propose("Store passwords", "form"))
            .chain([Step::say("Done.")]),
    );
    let first = says(&day, &thread, "store: Store passwords*\nhigh risk  ·  after form").await;
    day.hears(PLANNER, "store needs later, which must come before it").await;

    let reply = |text: &str| day.with(|it| it.slack.say(ANA, Some(&thread), text));
    day.until("the turn's end", |it| it.model.scripts[PLANNER].is_empty()).await;
    reply("Why two?");
    day.hears(PLANNER, "Why two?").await;
    day.will(PLANNER, [Step::say("Each can be reviewed alone.")]);
    says(&day, &thread, "Each can be reviewed alone.").await;
    reply("Hash them.");
    day.hears(PLANNER, "Hash them.").await;
    day.will(PLANNER, propose("Store hashes", "form").into_iter().chain([Step::say("Done.")]));
    let second = says(&day, &thread, "Store hashes").await;
    day.click(&first, "File in Backlog");
    day.whispers(ANA, "That plan has been filed, or is being revised.").await;

    day.with(|it| {
        it.faults
            .extend(["linear CreateIssue", "linear CreateLabel", "linear Relate"].map(|call| (call, Fault::LoseAnswer)))
    });
    day.click(&second, "File in Backlog");
    day.click(&second, "File and start");
    says(&day, &thread, "WEB-2> Store hashes, in Backlog").await;
    says(&day, &thread, "is Filed").await;
    day.with(|it| {
        let [form, store] = &it.linear.issues[..] else { panic!("{:?}", it.linear.issues) };
        assert!(
            form["description"]
                .as_str()
                .unwrap()
                .ends_with("## Acceptance criteria\n\n- [ ] It is shown\n- [ ] It posts")
        );
        assert_eq!(
            [&form["labels"][0]["name"], &store["labels"][0]["name"], &store["state"]["name"]],
            ["risk:low", "risk:high", "Backlog"]
        );
        let [relation] = &it.linear.relations[..] else { panic!() };
        assert_eq!(
            [&relation["issueId"], &relation["relatedIssueId"], &relation["type"]],
            [&form["id"], &store["id"], &json!("blocks")]
        );
        assert_eq!(it.linear.labels.len(), 2);
    });
    let threads =
        std::collections::BTreeSet::from_iter(day.requests(PLANNER).iter().map(|it| it["thread"].to_string()));
    assert_eq!(threads.len(), 1);
}

#[tokio::test]
async fn a_plan_that_is_started_runs_in_its_order() {
    let mut day = Day::started("").await;
    let thread = ask_for_a_plan(&day);
    day.will(PLANNER, propose("Store hashes", "form").into_iter().chain([Step::say("Done.")]));
    let plan = says(&day, &thread, "Store hashes").await;
    day.stop(Signal::SIGTERM).await;
    day.start().await;
    day.click(&plan, "File and start");
    day.hears("WEB-1", "- A2 It posts").await;
    day.card_says("WEB-2", "Blocked by").await;
    assert!(day.requests("WEB-2").is_empty());
}
