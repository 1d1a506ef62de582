//! What a wrong set-up says.

use crate::day::*;

#[tokio::test]
async fn each_wrong_setting_is_named_with_its_fix() {
    let mut day = Day::new().await;
    let good = day.config.clone();
    for (setting, expected) in [
        ("projects.web.repos = 'x'", &["config.toml, line", "unknown key `repos`", "Did you mean `repo`?"][..]),
        ("max_agents = 2.6", &["`max_agents`", "floating point"]),
        ("slack.channel = '#nowhere'", &["`slack.channel`", "#nowhere", "/invite"]),
        ("linear.api_url = 'http://linear.example/graphql'", &["`api_url`", "use https"]),
        ("projects.web.linear_project = 'gone-0123456789ab'", &["no project “0123456789ab”", "`linear_project`"]),
        ("projects.web.repo = 'acme/gone'", &["GITHUB_TOKEN cannot see acme/gone"]),
        ("states.in_review = 'QA'", &["no state “QA”", "`states.in_review`", "Backlog, Todo, In Progress"]),
        ("codex.command = 'no-such-codex app-server'", &["npm install -g @openai/codex"]),
    ] {
        day.config = good.clone();
        day.set(setting);
        let said = day.refused(&["run"]).await;
        assert!(expected.iter().all(|part| said.contains(part)), "{setting}: {said}");
    }
}

#[tokio::test]
async fn each_wrong_token_is_named_and_never_shown() {
    let mut day = Day::new().await;
    for name in ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "LINEAR_API_KEY", "GITHUB_TOKEN"] {
        day.env = vec![(name, "wrong-secret".into())];
        let said = day.refused(&["run"]).await;
        assert!(said.contains(&format!("does not accept {name}")) && !said.contains("wrong-secret"), "{said}");
    }
    day.env.clear();
    day.write(".env", "");
    assert!(day.refused(&["run"]).await.contains("SLACK_BOT_TOKEN is not set"));
    assert!(day.refused(&["run", "--config", "absent.toml"]).await.contains("absent.toml cannot be read"));
}

#[tokio::test]
async fn one_broken_project_does_not_stop_the_others() {
    let mut day = Day::new().await;
    day.add_project("api");
    day.write("api.md", "Work on {{ issue.nmae }}");
    day.set("projects.api.workflow = 'api.md'");
    day.start().await;

    let said = text_of(&day.channel_says("Project api is not running").await);
    assert!(said.contains("api.md") && said.contains("nmae"), "{said}");
    day.begin([]).await;
    day.command("status");
    assert!(text_of(&day.channel_says("Running (1)").await).contains("Project api is not running"));

    day.write("api.md", "Work on {{ issue.title }}");
    day.channel_says("Project api works again").await;
}

#[tokio::test]
async fn a_second_downbeat_is_refused_and_told_of_the_first() {
    let mut day = Day::started("").await;
    assert!(day.refused(&["run"]).await.contains("Another Downbeat (process"));
    day.set("data_dir = 'other'");
    assert!(day.refused(&["run"]).await.contains("is using the Linear project of web"));
}

#[tokio::test]
async fn a_service_that_is_down_at_start_is_waited_for() {
    let mut day = Day::new().await;
    day.with(|it| it.faults.push(("linear", Fault::Down)));
    day.start().await;
    day.with(|it| it.faults.clear());
    day.begin([]).await;
}
