use super::*;
use crate::{
    model::*,
    policy::{LifeCycle, tests::Case},
};
use secrecy::ExposeSecret;
use serde_json::json;

const EXAMPLE: &str = include_str!("../../config.example.toml");
const WITH_WORKFLOW: &str = "projects.web.workflow = 'WORKFLOW.md'";
const SECRETS: &str =
    "SLACK_BOT_TOKEN=b\nSLACK_APP_TOKEN=a\nLINEAR_API_KEY=l\nGITHUB_TOKEN=g\nOWN_KEY=own\nOWN_ROOT=~/spaces\n";

/// The project `web`, or the message that refuses it.
fn project(config: &str, workflow: &str) -> Result<ProjectSettings, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("config.toml", config), ("WORKFLOW.md", workflow), (".env", SECRETS), (".env.local", "")] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let settings = Settings::load(&folder.path().join("config.toml"));
    settings.and_then(|settings| settings.project("web")).map_err(|report| report.to_string())
}

fn symphony(front: &str, prompt: &str) -> Result<ProjectSettings, String> {
    let config = format!("{WITH_WORKFLOW}\nprojects.web.linear_project = 'web-3f9c1a2b7d4e'");
    project(&config, &format!("---\n{front}\n---\n{prompt}"))
}

#[test]
fn the_example_loads_as_it_is_and_with_every_key_and_shows_the_true_defaults() {
    let plain = project(EXAMPLE, "").unwrap().rules;
    let uncommented =
        EXAMPLE.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    let full = project(&uncommented.collect::<Vec<_>>().join("\n"), BUILT_IN).unwrap();
    assert_eq!((plain.source.as_str(), plain.repo.unwrap().to_string()), ("3f9c1a2b7d4e", "acme/web".into()));
    assert_eq!(
        (full.rules.gate.checks.len(), full.hooks.len(), full.commands.len(), full.instructions.len()),
        (2, 1, 1, 2)
    );
    assert_eq!((full.rules.names, full.rules.brakes), (plain.names, plain.brakes));
    assert_eq!(crate::policy::ReviewRules { request: None, ..full.rules.review }, plain.review);
}

#[test]
fn a_projects_own_keys_lie_over_the_shared_ones_and_over_its_workflow() {
    let config = "brakes = {failures = 9, idle_turns = 9}\ncodex.command = 'mine'\n\
        [projects.Web]\nenabled = false\n[projects.web]\nworkflow = 'WORKFLOW.md'\nmax_agents = 2\nbrakes.failures = 1";
    let workflow = "---\ntracker: {project_slug: a}\nagent: {max_concurrent_agents: 7}\ncodex: {command: theirs}\n---";
    let ProjectSettings { rules, workflow, .. } = project(config, workflow).unwrap();
    assert_eq!((rules.brakes.failures, rules.brakes.idle_turns, rules.max_agents), (1, 9, Some(2)));
    assert_eq!(workflow.codex.command, "mine");
}

#[test]
fn pasted_links_mean_the_same_as_names() {
    for typed in
        ["acme/web", "github.com/acme/web/", "git@github.com:acme/web.git", "https://github.com/acme/web/tree/main?a#b"]
    {
        assert_eq!(Remote::parse(typed).unwrap().repo.to_string(), "acme/web");
    }
    for typed in ["web", "--upload-pack=x/y", "https://ana:secret@github.com/acme/web"] {
        assert!(Remote::parse(typed).is_err(), "{typed}");
    }
    for typed in [" 3F9C1A2B7D4E", "web-3f9c1a2b7d4e", "https://linear.app/acme/project/ウェブ-3f9c1a2b7d4e/issues?a=b"]
    {
        assert_eq!(links::project_slug(typed).unwrap(), "3f9c1a2b7d4e");
    }
    let channels = ["https://acme.slack.com/archives/C0123ABCD", "https://app.slack.com/client/T01/C0123ABCD", "#CHAT"];
    assert_eq!(channels.map(channel_id), [Some("C0123ABCD"), Some("C0123ABCD"), None]);
    assert_eq!(issue_key("https://linear.app/acme/issue/web-12/fix-it"), "WEB-12");
}

#[test]
fn a_workflow_has_symphonys_defaults() {
    let ProjectSettings { rules, workflow, origin: Origin::Linear(linear), workspace_root, .. } =
        symphony("agent:\nhooks: {timeout_ms: null}\nother: 1", "").unwrap()
    else {
        panic!()
    };
    assert_eq!(rules.life_cycle, LifeCycle::Symphony { active: vec!["Todo".into(), "In Progress".into()] });
    assert_eq!((rules.max_turns, rules.max_backoff.as_secs(), workflow.hooks.timeout.as_secs()), (20, 300, 60));
    let codex = &workflow.codex;
    assert_eq!([codex.read_timeout, codex.stall, codex.command_silence].map(|limit| limit.as_secs()), [5, 300, 3600]);
    assert_eq!((codex.command.as_str(), codex.access, codex.network), ("codex app-server", Access::Workspace, false));
    assert_eq!(linear.api_url.as_str(), "https://api.linear.app/graphql");
    assert!(workspace_root.ends_with("downbeat/workspaces/web"));
    assert!(workflow.render(&Case::todo().task, &Briefing::default()).unwrap().contains("WEB-1: Fix the login"));
}

#[test]
fn variables_and_the_home_folder_are_resolved_and_commands_are_left_to_the_shell() {
    let front = "tracker: {api_key: old, provider: {api_key: $OWN_KEY, assignee: '${OWN_KEY}'}}\n\
        workspace: {root: $OWN_ROOT}\ncodex: {command: '$CODEX -c a=\"b c\" app-server', stall_timeout_ms: 0}";
    let settings = symphony(front, "").unwrap();
    let Origin::Linear(linear) = &settings.origin else { panic!() };
    assert_eq!((linear.secret.expose_secret(), settings.rules.assignee.as_deref()), ("own", Some("${OWN_KEY}")));
    assert_eq!(settings.workspace_root, std::env::home_dir().unwrap().join("spaces"));
    assert_eq!(settings.workflow.codex.command, "$CODEX -c a=\"b c\" app-server");
    assert_eq!(settings.workflow.codex.stall, settings.workflow.codex.command_silence);
}

#[test]
fn old_approval_policies_are_translated() {
    let granular = |ask| json!({"granular": {"sandbox_approval": ask, "rules": false, "mcp_elicitations": false}});
    for (typed, sent) in [
        ("null", granular(false)),
        ("{reject: {rules: true, mcp_elicitations: true}}", granular(true)),
        ("on-failure", json!("on-request")),
        ("never", json!("never")),
    ] {
        assert_eq!(
            symphony(&format!("codex: {{approval_policy: {typed}}}"), "").unwrap().workflow.codex.approval_policy,
            sent
        );
    }
}

#[test]
fn each_wrong_workflow_is_named_with_its_cause() {
    for (front, prompt, cause) in [
        ("- a list", "", "must be a YAML map"),
        ("agent: [", "", "line 2"),
        ("agent:\n  max_turns: 0", "", "`max_turns`"),
        ("agent:\n  max_concurrent_agents_by_state:\n    todo: many", "", "`todo`"),
        ("tracker: {kind: jira}", "", "`linear` only"),
        ("codex: {command: ' '}", "", "`codex.command` is blank"),
        ("", "{{ issue.nmae }}", "nmae"),
        ("", "{{ issue.title | shout }}", "shout"),
        ("", "{% if attempt %}", "not valid Liquid"),
        ("", &"x".repeat(1 << 20), "limit of 1 MiB"),
    ] {
        let said = symphony(front, prompt).err().unwrap();
        assert!(said.contains("WORKFLOW.md") && said.contains(cause), "{said}");
    }
}

#[test]
fn a_prompt_gets_the_issue_as_text_however_the_file_was_saved() {
    let workflow = "\u{feff}---\r\ntracker: {project_slug: a}\r\n---\r\nÅ全 {{ issue.title }}|{{ issue.labels }}|{{ issue.description }}|\
        {% for blocker in issue.blocked_by %}{{ blocker.identifier }} {{ blocker.state }}{% endfor %}|{{ attempt }}\r\n";
    let mut task = Case::todo().task;
    task.issue = Issue {
        title: "{{ x }}".into(),
        labels: vec!["Bug".into()],
        blockers: vec![task.issue.related()],
        ..task.issue
    };
    task.work.attempt = 2;
    let prompt = project(WITH_WORKFLOW, workflow).unwrap().workflow.render(&task, &Briefing::default());
    assert_eq!(prompt.unwrap(), "Å全 {{ x }}|bug||WEB-1 Todo|2");
}

#[test]
fn a_pod_template_is_read_whole_or_refused() {
    let config = "projects.web = {linear_project = 'web-3f9c1a2b7d4e', repo = 'acme/web'}\n\
        worker.kubernetes = {namespace = 'a', image = 'b', secret = 'c', pod_template = 'WORKFLOW.md'}";
    let good = "\u{feff}kind: Pod\r\nspec: {containers: [{name: agent, resources: {requests: {cpu: 0.5}}}]}\r\n";
    let template = project(config, good).unwrap().worker.cluster.unwrap().template;
    assert_eq!(serde_json::json!(template)["spec"]["containers"][0]["resources"]["requests"]["cpu"], "0.5");
    for (typed, key) in
        [("containers: []", "containers"), (&good.replace("requests", "request"), "spec.containers.resources.request")]
    {
        assert!(project(config, typed).err().unwrap().contains(&format!("a Pod has no `{key}`")));
    }
}
