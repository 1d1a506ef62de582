//! Planning and starting.

use crate::camp::Camp;

#[test]
fn a_quest_that_makes_no_sense_is_refused_with_the_cause() {
    let camp = Camp::new("plan a; plan b --needs a");
    let before = camp.ok("git rev-parse main");
    for (command, why) in [
        ("plan Big_Name", "lowercase letters"),
        ("plan a--b", "single dashes"),
        ("plan a", "already a quest a"),
        ("campaign new c --title C", "needs a check"),
        ("plan c --needs nothing", "nothing, which is no quest"),
        ("plan c --risk extreme", "low, normal, high, critical"),
        ("plan c --later 'soak:exclusive:20=true'", "10 minutes at most"),
        ("plan c --repo ../absent", "not in a git repository"),
        ("campaign set a after=b", "lead in a circle"),
        ("campaign set a tittle=x", "`title` is one"),
        ("campaign set a status=landed", "can be set to: blocked, dropped"),
        ("campaign set a status=dropped", "reason=REASON"),
        ("campaign set a lenses= --weaken Hurry", "cannot be removed"),
        ("campaign set a risk=low", "--weaken"),
        ("campaign set a --check test=true", "--weaken"),
        ("campaign set a --check other=true --later 'test=test -e a/ok'", "--weaken"),
        ("campaign set a risk=low --weaken ''", "blank"),
        ("campaign start b", "a has not landed"),
        ("campaign get aa", "Did you mean a?"),
        ("campaign config peers=x", "no setting peers"),
    ] {
        camp.refuses(command, why);
    }
    assert_eq!(camp.ok("git rev-parse main"), before);
    camp.refuses("campaign new c --title C --check t=true; campaign start c", "Criteria come before code");
}

#[test]
fn quests_in_progress_never_share_files_without_a_reason() {
    let camp = Camp::new("quest a; plan b; quest c; campaign set b files='b/*,a/deep/*.rs'");
    camp.refuses("campaign start b", "overlap those of a");
    camp.refuses("campaign set c files=", "overlap those of a");
    camp.ok("campaign set a status=blocked reason=Waiting; campaign start b");
    camp.refuses("campaign set a status=active", "overlap those of b");
    camp.refuses("campaign set a after=c; campaign set a after=", "stopped waiting for c");
    camp.says("campaign start a --force 'Other lines'; campaign status a", "started by force");
    camp.says(
        "for id in a b; do on $id 'mkdir -p a/deep; touch a/deep/x.rs'; done; campaign check",
        "a and b both change a/deep/x.rs",
    );
}

#[test]
fn only_the_lead_changes_the_state_and_nothing_else_rides_on_its_commits() {
    let camp = Camp::new("touch staged; git add staged; quest a");
    assert_eq!(camp.ok("git status --porcelain"), "A  staged");
    camp.refuses("cd ../shop-wt/shop/a; campaign set a risk=high", "Only the lead");
    camp.refuses("git switch -qc side; campaign set a risk=high", "git switch main");
    camp.says(
        "git switch -q main; for n in 1 2 3 4 5 6; do plan q$n & done; wait; campaign status",
        "6 planned, 1 active",
    );
}

#[test]
fn sub_tasks_write_apart_and_are_merged_or_dropped() {
    let camp = Camp::new(
        "quest a --risk low; build a; campaign start a --task one --files a/one; campaign start a --task two --files a/two",
    );
    camp.refuses("campaign start a --task three", "overlap those of the sub-task one");
    camp.ok("on a--one 'touch a/one'; on a 'git merge -q --no-edit quest/shop/a--one'; campaign verify a");
    camp.ok("row a--one A1 $(campaign job submit --quest a -- true); on a 'git merge -q --no-edit quest/shop/a--one'; campaign wait");
    assert_eq!(camp.held("a"), ["tasks"]);
    camp.refuses("on a--two 'touch a/one'; campaign land a", "The sub-task two changed a/one");
    camp.says(
        "campaign set a --task two status=dropped reason=Needless; campaign land a",
        "Kept the branch quest/shop/a--two",
    );
    camp.ok("test -e a/one -a -e .campaign/shop/journal/a--one.md");
}

#[test]
fn a_clone_has_all_that_a_new_lead_needs() {
    let camp = Camp::new(
        "plan a --milestone M1; printf '## Outcome\\nすぐ動く\\n' >> .campaign/shop/quests/a.md; campaign start a; build a; plan b",
    );
    camp.ok("cd ..; mv shop old; rm -r shop-wt jobs; git clone -q old shop; cd shop; git branch -q quest/shop/a origin/quest/shop/a");
    camp.says("campaign check", "its work tree is gone");
    camp.says("campaign start a; cat ../shop-wt/shop/a/a/ok; campaign brief", "b: It can start → campaign start b");
    camp.says(
        "campaign map --write >/dev/null; git show main:.campaign/shop/MAP.md",
        "## M1: 1 quest to land\n\n- [ ] **a** The a (active, normal risk)\n  - Outcome: すぐ動く",
    );
    camp.exits(
        1,
        "campaign clean a --force; git branch -qD quest/shop/a; campaign check",
        "error: a: its branch quest/shop/a is gone",
    );
}

#[test]
fn another_programs_campaign_and_a_newer_one_are_refused_untouched() {
    let camp = Camp::empty();
    camp.ok("git init -q shop; cd shop; mkdir -p .campaign/old; echo '{\"version\": 2, \"quests\": {\"a\": 1}}' > .campaign/old/state.json; git add .; git commit -qm old");
    for command in ["init --name new", "init --skill", "status", "new a --title A --check t=true"] {
        camp.refuses(&format!("campaign {command}"), "written by another program");
    }
    assert_eq!(camp.ok("git status --porcelain; git log --format=%s"), "old");
    camp.refuses("echo '{\"program\": \"downbeat\", \"version\": 3}' > .campaign/old/state.json; git commit -qam new; campaign status", "newer Downbeat");
}

#[test]
fn campaigns_on_one_machine_have_their_own_names_and_hear_of_each_other() {
    let camp =
        Camp::new("quest a --provides cart-api; git init -q ../api; cd ../api; git commit -q --allow-empty -m Begin");
    camp.refuses("cd ../api; campaign init --name shop", "already a campaign shop");
    camp.ok("cd ../api; campaign init; campaign new b --title B --check t=true --consumes cart-api --after shop:a");
    camp.ok("cd ../api; printf '## Acceptance criteria\\n- A1 Works' > .campaign/api/quests/b.md; campaign start b; campaign message shop:a Hello");
    camp.says("campaign brief", "lead: msg-1 from api:b: api:b has started, and shares the contract cart-api with a.");
    camp.refuses("cd ../api; campaign land b", "campaign land a --campaign shop");
    camp.refuses("campaign --campaign shop land a", "campaign --campaign shop verify a");
    assert!(camp.json("bogus")["error"].is_string());
    assert_eq!(camp.json("status --all").as_array().unwrap().len(), 2);
}

#[test]
fn the_skill_is_installed_for_both_agents_and_its_prompts_are_counted() {
    let camp = Camp::new("campaign init --skill; quest a; campaign config price.gpt=2,1,10");
    camp.ok("git ls-files --error-unmatch .agents/skills/campaign/SKILL.md .claude/skills/campaign/references/assignments/design.md .claude/agents/campaign-reviewer.md");
    let marker = camp
        .ok("grep -m1 ^campaign= .agents/skills/campaign/references/prompts.md")
        .replace("NAME", "shop")
        .replace("ID", "a");
    let total = |input| {
        format!(
            r#"{{"timestamp": "2027-01-01T00:02:00Z", "payload": {{"info": {{"total_token_usage": {{"input_tokens": {input}, "cached_input_tokens": 1000000, "output_tokens": 100000}}}}}}}}"#
        )
    };
    let prompt = format!(r#"{{"role": "user", "content": [{{"text": "{marker}\nGo"}}]}}"#);
    let codex = format!(
        "{{\"timestamp\": \"2027-01-01T00:00:00Z\", \"payload\": {prompt}}}\n{{\"payload\": {{\"model\": \"gpt\"}}}}\n{}\n{}",
        total(1_500_000),
        total(2_000_000)
    );
    let answer = r#"{"message": {"id": "m", "model": "opus", "usage": {"input_tokens": 7, "output_tokens": 3}}}"#;
    let claude = format!("{{\"message\": {}}}\n{answer}\n{answer}", prompt.replace("contributor", "reviewer"));
    for (path, text) in [
        (".codex/sessions/1/a.jsonl", codex),
        (".claude/projects/p/b.jsonl", claude),
        (".claude/projects/p/lead.jsonl", answer.into()),
    ] {
        std::fs::create_dir_all(camp.home.join(path).parent().unwrap()).unwrap();
        std::fs::write(camp.home.join(path), text).unwrap();
    }
    let usage = camp.json("usage");
    assert_eq!(usage["role"]["contributor"], serde_json::json!({"tokens": 2_100_000, "seconds": 120, "cost": 4.0}));
    assert_eq!(usage["quest"]["a"], serde_json::json!({"tokens": 2_100_010, "seconds": 120, "cost": null}));
    camp.says("campaign usage", "n/a");
}
