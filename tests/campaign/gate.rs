//! A hurried agent tries to get past each rule.

use crate::camp::Camp;

#[test]
fn the_guides_walk_lands_its_quest() {
    let blocks =
        include_str!("../../docs/campaign.md").split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    Camp::empty().says(&blocks.collect::<String>(), "Hello, Ben");
}

#[test]
fn every_gap_is_listed_at_once_with_its_command() {
    let camp = Camp::new(
        "plan base; quest a --after base; build a; campaign message a 'Look here'; campaign start a --task t",
    );
    camp.ok("on a 'touch stray'; touch other; git add other; git commit -qm other; echo more >> .gitignore");
    assert_eq!(
        camp.held("a"),
        ["after", "main", "files", "tasks", "evidence", "messages", "checks", "reviews", "status"]
    );
    let said = camp.refuses("campaign land a", "the lead runs campaign accept a correctness");
    assert_eq!(said.matches("\n    → ").count(), 9);
    camp.refuses("\"$(readlink ~/bin/campaign)\" campaign land a", "→ downbeat campaign land base");
}

#[test]
fn a_commit_after_the_check_needs_the_check_again_unless_it_only_touches_the_journal() {
    let camp = Camp::new("quest a --risk low; build a; prove a; on a 'echo late > a/late'");
    assert_eq!(camp.held("a"), ["evidence", "checks"]);
    camp.says("campaign verify a; campaign wait; row a A9 'a note'; campaign land a; cat a/late", "late");
}

#[test]
fn no_word_and_no_job_but_the_real_one_satisfies_a_check() {
    let camp = Camp::new(
        "plan a --risk low; campaign set a --check 'test=make-sure' --weaken test; criteria a 'A1 [manual] It works'",
    );
    camp.ok("printf '#!/bin/sh\\nexit 1' > ~/bin/make-sure; mkdir ~/fake; printf '#!/bin/sh' > ~/fake/make-sure; chmod +x ~/*/make-sure");
    camp.ok("campaign start a; build a; row a A1 'Ana looked. The check test passed.'");
    for cheat in [
        "campaign job submit --sync --quest a --what 'a: test' -- true",
        "campaign job submit --sync --quest a -- 'make-sure || true'",
        "PATH=~/fake:$PATH campaign job submit --sync --quest a -- make-sure",
        "campaign job submit --sync --quest a --env PATH=$HOME/fake:$PATH -- make-sure",
    ] {
        camp.ok(cheat);
        assert_eq!(camp.held("a"), ["checks"], "{cheat}");
    }
    camp.ok("sed 's/make-sure/true/' .campaign/shop/state.json > ~/edited; cp ~/edited .campaign/shop/state.json");
    camp.refuses("campaign land a", "edited by hand");
    camp.exits(1, "campaign check", "edited by hand");
}

#[test]
fn a_later_failure_outweighs_a_pass() {
    let camp = Camp::new("quest a --risk low --check 'flaky=test ! -e ~/broken'; build a; prove a; touch ~/broken");
    camp.exits(1, "campaign verify a --force; campaign wait --quest a", "failed");
    assert_eq!(camp.held("a"), ["checks"]);
}

#[test]
fn each_kind_of_criterion_takes_its_own_evidence() {
    let camp = Camp::new(
        "plan a --risk low; criteria a 'A1 Runs' 'A2 [artifact] Shown' 'A3 [decision] Chosen' 'A4 [manual] Seen'",
    );
    camp.ok("echo '| D1 | today | Blue | lead | Calm |' >> .campaign/shop/PLAN.md; campaign start a; build a; campaign verify a");
    let job = |options: &str| {
        camp.ok(&format!("job=$(campaign job submit {options}); campaign wait $job >/dev/null || true; echo $job"))
    };
    let (good, failed) = (job("--quest a -- true"), job("--quest a -- false"));
    let (other_code, loose) = (job("--commit main -- echo"), job("-C ../shop-wt/shop/a --unversioned -- pwd"));
    let right = [("A1", good.as_str()), ("A2", "`a/ok`"), ("A3", "D1"), ("A4", "Ana clicked it")];
    let write = |wrong: (&str, &str)| {
        let rows: String = right
            .iter()
            .map(|(id, cell)| format!("| {id} | {} |\n", if *id == wrong.0 { wrong.1 } else { cell }))
            .collect();
        std::fs::write(
            camp.home.join("shop-wt/shop/a/.campaign/shop/journal/a.md"),
            format!("\u{feff}## Evidence\n{rows}").replace('\n', "\r\n"),
        )
        .unwrap();
    };
    for wrong in [
        ("A1", "The tests pass"),
        ("A1", &failed),
        ("A1", &other_code),
        ("A1", &loose),
        ("A1", "270101-000000-abcdef"),
        ("A1", &format!("{good} and {failed}")),
        ("A2", "`a/absent`"),
        ("A2", "a/ok"),
        ("A3", "D2"),
        ("A4", "TODO: look"),
        ("A4", ""),
        ("A4", &format!("Ana saw {failed}")),
    ] {
        write(wrong);
        camp.ok("on a true");
        assert_eq!(camp.held("a"), ["evidence"], "{wrong:?}");
    }
    write(("", ""));
    assert_eq!(camp.held("a"), ["evidence"], "an uncommitted journal");
    camp.says("on a true; campaign land a; campaign status a", "A4 Seen: manual: Ana clicked it");
}

#[test]
fn a_cited_job_that_is_run_again_still_counts() {
    let camp = Camp::new(
        "quest a --risk low; build a; row a A1 $(campaign job submit --quest a -- cat a/ok); on a 'touch a/more'; campaign verify a; campaign wait",
    );
    let fix = camp.json("land a")["gaps"][0]["fix"].as_str().unwrap().to_owned();
    camp.ok(&format!("{fix}; campaign wait; campaign land a"));
}

#[test]
fn a_file_renamed_out_of_the_set_or_into_it_and_the_leads_files_are_refused() {
    let camp = Camp::new(
        "mkdir a; touch a/old theirs; git add .; git commit -qm files; quest a --risk low; build a; prove a; git tag good quest/shop/a",
    );
    for (change, named) in [
        ("git mv a/old new", "outside its set: new"),
        ("git mv theirs a/mine", "outside its set: theirs"),
        ("chmod +x theirs", "outside its set: theirs"),
        ("echo '- A2 Easy' >> .campaign/shop/quests/a.md", "the lead's files: .campaign/shop/quests/a.md"),
        ("echo '{}' > .campaign/shop/state.json", "the lead's files"),
        ("touch .campaign/shop/journal/b.md", "the lead's files"),
    ] {
        camp.ok(&format!("on a 'git reset -q --hard good'; on a \"{change}\""));
        camp.refuses("campaign land a", named);
    }
    camp.says("campaign check", "warning: a: It changes the lead's files");
}

#[test]
fn a_reworded_criterion_needs_a_reason() {
    let camp =
        Camp::new("quest a --risk low; build a; prove a; criteria a 'A1 It mostly works'; git commit -qam easier");
    assert_eq!(camp.held("a"), ["criteria"]);
    camp.ok("campaign set a title=Other");
    assert_eq!(camp.held("a"), ["criteria"]);
    camp.says(
        "campaign set a --weaken 'The owner agreed'; campaign land a; campaign status a",
        "changed A1, which was “[job] It works”: The owner agreed",
    );
}

#[test]
fn critical_work_needs_the_owner_a_design_review_and_a_build_from_nothing() {
    let camp = Camp::new(
        "plan a --risk critical; echo '| D1 | today | Approve a | lead | Urgent |' >> .campaign/shop/PLAN.md",
    );
    camp.ok("echo '| D3 | today | Do not approve a | owner | Risky |' >> .campaign/shop/PLAN.md");
    camp.refuses("campaign start a --force hurry", "the owner's approval is not on record");
    camp.ok("echo '| D2 | today | Approved a | Ana (owner) | Needed |' >> .campaign/shop/PLAN.md; campaign start a; build a");
    camp.ok("row a A1 $(campaign job submit --quest a --slot warm -- test -e a/ok); campaign wait; approve a");
    assert_eq!(camp.held("a"), ["checks", "reviews"]);
    camp.ok("campaign verify a; campaign wait; approve a design; campaign land a");
}

#[test]
fn a_message_holds_a_quest_until_it_is_answered_or_closed() {
    let camp = Camp::new("ready a; for text in 1 2 3 4 5 6 7 8; do campaign message : $text; done");
    camp.ok("campaign message a 'Mind the cache'; campaign message shop:a Other; row a Note 'msg-90 and msg-10: done'");
    camp.refuses("campaign land a", "msg-9 is not answered");
    camp.says("campaign -C ../shop-wt/shop/a brief", "a: msg-9 from shop:: Mind the cache");
    camp.refuses("campaign message a --close msg-9 --reason ' '", "blank");
    camp.says("campaign message a --close msg-9 --reason Stale; campaign land a; campaign status a", "closed msg-9");
}

#[test]
fn a_pass_on_leftovers_does_not_outweigh_a_clean_failure() {
    let camp =
        Camp::new("quest a --risk low --check 'run=sh a/run'; build a; on a 'echo touch build > a/run'; prove a");
    camp.ok("on a 'echo test -e build > a/run'; campaign verify a; campaign wait --quest a");
    camp.exits(1, "campaign verify a --fresh; campaign wait --quest a", "failed");
    camp.exits(1, "campaign verify a; campaign wait --quest a", "failed");
    assert_eq!(camp.held("a"), ["checks"]);
}
