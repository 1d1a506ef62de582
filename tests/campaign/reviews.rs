//! A review binds to what it saw and to what it says.

use crate::camp::Camp;

#[test]
fn an_edit_to_the_review_the_quest_or_the_code_voids_an_acceptance() {
    let camp = Camp::new("ready a");
    for (change, cause) in [
        ("echo 'And more' >> .campaign/shop/reviews/a-correctness.md; git commit -qam edit", "an edit to the review"),
        (
            "printf '## Outcome\\nMore\\n' >> .campaign/shop/quests/a.md; git commit -qam edit",
            "an edit to the quest file",
        ),
        ("on a 'echo more >> a/ok'; prove a", "a change to the code"),
        ("campaign set a risk=high", "a change of risk"),
        ("campaign set a risk=normal --weaken Smaller", "a weakening"),
    ] {
        camp.ok(change);
        camp.refuses("campaign land a", &format!("The correctness review was voided by {cause}"));
        camp.ok("approve a");
    }
    camp.ok("row a Note 'only the journal'; campaign land a");
}

#[test]
fn taking_in_main_voids_an_acceptance_from_high_risk_up() {
    let camp = Camp::new("ready a; ready b --risk high; touch other; git add other; git commit -qm other");
    camp.ok("for id in a b; do on $id 'git merge -q --no-edit main'; prove $id; done");
    assert_eq!(camp.held("b"), ["reviews"]);
    camp.refuses("campaign accept b correctness", "changed since it was approved");
    camp.ok("campaign land a");
}

#[test]
fn a_review_that_does_not_hold_together_is_refused() {
    let camp = Camp::new("quest a; build a");
    for (write, why) in [
        ("true", "There is no review"),
        ("review a 'APPROVE|CHANGES'", "needs a line `Verdict"),
        ("review a REJECT", "rejected"),
        ("review a APPROVE '| C1 | yes | gap |'", "has blocking findings"),
        ("review a CHANGES '| C1 | no | nit |'", "no row under Findings is blocking"),
        ("review a CHANGES '| C1 | maybe | nit |'", "yes or no"),
        ("echo 'Verdict: APPROVE' > .campaign/shop/reviews/a-correctness.md", "must name the commit"),
        ("echo 'Commit: 1234567' >> .campaign/shop/reviews/a-correctness.md", "must name the commit"),
        ("review a APPROVE; on a 'touch a/late'", "changed since it was approved"),
    ] {
        camp.refuses(&format!("{write}; campaign accept a correctness"), why);
    }
    camp.refuses("campaign accept a correctness --waive Small", "cannot be waived");
}

#[test]
fn a_blocking_finding_is_confirmed_by_a_job_on_the_fix() {
    let camp = Camp::new("quest a; build a; review a CHANGES '| C1 | yes | defect | Wrong |'");
    let probe = camp.ok("campaign job submit --quest a -- grep -q fixed a/ok");
    camp.exits(1, &format!("campaign wait {probe}"), "failed");
    let accept = format!("campaign accept a correctness --confirm c1={probe}");
    camp.refuses(&accept, "the code has not changed");
    camp.ok("on a 'echo fixed > a/ok; touch a/test'");
    camp.refuses(&accept, "The fixes touch a/test, which the review never saw");
    camp.refuses("campaign accept a correctness --fix-scope 'A test'", "--confirm C1=JOB");
    camp.refuses(&format!("{accept} --fix-scope 'A test'"), "has not passed on this code");
    camp.ok(&format!("campaign job rerun {probe} --commit quest/shop/a; prove a; {accept} --fix-scope 'A test'"));
    assert_eq!(camp.json("get a acceptances")["acceptances"][0]["confirmed"][0]["failed_before"], true);
    let yielded = &camp.json("status --reviews")[0];
    assert_eq!([&yielded["changes"], &yielded["blocking_defects"], &yielded["approve"]], [1, 1, 0]);
    camp.ok("campaign land a");
}

#[test]
fn a_third_round_of_fixes_needs_a_reason_however_it_comes_about() {
    let camp = Camp::new(
        "quest a; for round in 1 2; do campaign set a status=review; campaign set a status=active; done; campaign set a status=review",
    );
    camp.refuses("campaign set a status=active", "After two rounds");
    camp.says("campaign set a status=active reason='One typo'; campaign status a", "began fix round 3: One typo");

    let round = |number| {
        format!(
            "review b CHANGES '| C{number} | yes | gap |'; campaign accept b correctness --confirm C{number}=$(cat ~/job)"
        )
    };
    camp.ok(&format!(
        "quest b; build b; campaign job submit --quest b -- true > ~/job; campaign wait; {}; {}",
        round(1),
        round(2)
    ));
    camp.refuses(&round(3), "After two rounds");
    camp.ok(&format!("{} --reason 'The owner agreed'", round(3)));
}

#[test]
fn only_a_modest_risk_can_be_waived_and_only_for_the_code_as_it_is() {
    let camp = Camp::new("quest a; build a; quest b --risk high; campaign accept a correctness --waive 'Two lines'");
    camp.refuses("campaign accept b correctness --waive Hurry", "At high risk");
    camp.ok("on a 'touch a/much-more'; prove a");
    assert_eq!(camp.held("a"), ["reviews"]);
    camp.says(
        "campaign accept a correctness --waive 'Three lines'; campaign land a; campaign status a",
        "waived the correctness review: Three lines",
    );
}

#[test]
fn a_rejection_cannot_be_deleted_away_or_left_unread() {
    let camp = Camp::new("ready a; review a REJECT '' security; quest b; build b; review b REJECT");
    camp.refuses("campaign land a", "The security review is not accepted");
    camp.refuses("campaign accept b correctness", "now on record");
    camp.refuses(
        "git rm -q .campaign/shop/reviews/b-*; git commit -qm gone; campaign accept b correctness --waive Small",
        "cannot be waived",
    );
}
