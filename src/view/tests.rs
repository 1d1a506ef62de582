use super::*;
use crate::{
    policy::tests::{BOT, Case, ana, submission, thread},
    slack::blocks::Message,
};

fn ask(case: &mut Case, text: &str, options: &[&str], command: Option<&str>) {
    let options = options.iter().map(|&option| option.into()).collect();
    case.agent(AgentEvent::Asked(Question {
        id: "q".into(),
        text: text.into(),
        options,
        command: command.map(String::from),
    }));
}

/// A task for each kind of card, with `text` wherever words come from outside.
fn kinds(text: &str) -> Vec<(&'static str, Case)> {
    let after = |mut case: Case, happen: &dyn Fn(&mut Case)| {
        case.task.issue.title = text.into();
        happen(&mut case);
        case
    };
    let diff = Some(Diff { files: 2, added: 40, removed: 3 });
    let progress = Progress { step: Some(format!("2/5 {text}")), action: Some(text.into()), diff };
    let signed_out = RunFailure::Account { kind: OutageKind::SignedOut, until: None };
    vec![
        ("queued", after(Case::todo(), &|_| {})),
        (
            "blocked",
            after(Case::todo(), &|it| {
                it.task.issue.blockers = vec![Related { key: "API-4".into(), ..it.task.issue.related() }]
            }),
        ),
        ("working", after(Case::working(), &|it| it.spend(1_200_000, progress.clone()))),
        ("asking", after(Case::working(), &|it| ask(it, text, &["Yes", text], None))),
        ("approval", after(Case::working(), &|it| ask(it, text, &crate::policy::APPROVAL_OPTIONS, Some(text)))),
        ("retrying", after(Case::working(), &|it| it.fail(text))),
        (
            "parked",
            after(Case::working(), &|it| {
                it.rules.brakes.failures = 1;
                it.fail(&format!("A hook failed.\n{text}"));
            }),
        ),
        ("stopped", after(Case::working(), &|it| it.press(Action::Stop))),
        ("signed_out", after(Case::working(), &|it| it.agent(AgentEvent::Ended(Some(signed_out.clone()))))),
        ("in_review", after(Case::in_review(), &|it| it.check(text, CheckResult::Running))),
        (
            "your_turn",
            after(Case::in_review(), &|it| {
                it.tell(Event::Shared { caption: text.into(), url: "https://uploads.linear.app/1".into() });
                it.check("ci", CheckResult::Passed);
                it.react(BOT, Emoji::ThumbsUp);
            }),
        ),
        (
            "circling",
            after(Case::in_review(), &|it| {
                it.rules.review.machine_rounds = 0;
                it.write(BOT, thread(false), text);
            }),
        ),
        (
            "checking",
            after(Case::working(), &|it| {
                it.rules.gate.checks.insert(text.into(), text.into());
                it.agent(AgentEvent::Submitted(submission("aaaaaaaaaa")));
            }),
        ),
        (
            "critical",
            after(Case::todo(), &|it| {
                (it.rules.gate.risk, it.task.issue.description) = (Some(Risk::Critical), Some(format!("- [ ] {text}")));
                it.wait(1);
            }),
        ),
        (
            "proven",
            after(Case::working(), &|it| {
                it.task.work.gate.criteria = Some(criteria::numbered([text; 10]));
                let shared = Evidence::Shared { caption: text.into(), url: "https://uploads.linear.app/1".into() };
                let offered =
                    [Evidence::Job(text.into()), Evidence::Artifact(text.into()), shared, Evidence::Claim(text.into())];
                let evidence = ["A1", "A2", "A3", "A4"].map(String::from).into_iter().zip(offered).collect();
                it.task
                    .work
                    .gate
                    .criteria
                    .iter_mut()
                    .for_each(|all| all.truncate(if text.len() > 100 { 10 } else { 4 }));
                it.agent(AgentEvent::Submitted(Submission { evidence, ..submission("aaaaaaaaaa") }));
                it.end_job(text, true);
                it.publish();
            }),
        ),
        (
            "proposal",
            after(Case::planning(), &|it| {
                let (own, list) = (text.to_owned(), vec![text.to_owned()]);
                let checks = [(own.clone(), own.clone())].into();
                let piece = Piece {
                    id: own.clone(),
                    title: own.clone(),
                    description: own.clone(),
                    criteria: list.clone(),
                    risk: Risk::High,
                    needs: list.clone(),
                    files: list,
                    checks,
                };
                let issues = vec![piece; if text.len() > 100 { 40 } else { 1 }];
                it.agent(AgentEvent::Proposed(Proposal { summary: own, issues }));
            }),
        ),
        ("merging", after(Case::in_review(), &|it| it.move_to("Merging"))),
        (
            "done",
            after(Case::in_review(), &|it| {
                let next = Related { key: "WEB-2".into(), state: State::default(), ..it.task.issue.related() };
                it.on_pull(|pull| pull.state = PullState::Merged);
                it.tell(Event::Cleared { saved: None, unblocked: vec![next] });
            }),
        ),
    ]
}

/// The card, and the newest notice unless that only announces the pull request.
fn shown(case: &Case) -> Vec<Message> {
    let newest = case.notices().pop().filter(|it| !matches!(it, Notice::PullOpened { .. }));
    [card(&case.view(), true)].into_iter().chain(newest.map(|it| notice(&case.view(), it))).collect()
}

#[test]
fn each_kind_of_card_keeps_its_blocks() {
    for (kind, case) in kinds("Fix the login") {
        let blocks = shown(&case).into_iter().flat_map(|message| message.blocks);
        insta::assert_snapshot!(kind, blocks.map(|block| format!("{block}\n")).collect::<String>());
    }
}

#[test]
fn no_text_from_outside_breaks_a_message_or_pings_anyone() {
    for text in ["<!channel> <@U2> [x](!here) & 全角".into(), "😀<!here>&".repeat(2_000)] {
        let cases = kinds(&text);
        let rows: Vec<Row> =
            cases.iter().cycle().take(400).map(|(_, it)| Row { view: it.view(), card: None }).collect();
        let ready =
            vec![("web".into(), Issue { description: Some(text.clone()), ..cases[0].1.task.issue.clone() }); 100];
        let messages = cases.iter().flat_map(|(_, case)| shown(case).into_iter().chain([timeline(&case.task)]));
        for message in messages.chain([overview(&rows, &Desk::default(), &ready)]) {
            let json = serde_json::json!(message);
            assert!(crate::demo::is_valid_block_kit(&json["blocks"], 50), "{json}");
            // Labels are plain text, in which Slack reads no markup.
            let marked_up = crate::demo::text_of(&json).lines().filter(|it| !it.starts_with('[')).collect::<String>()
                + &message.text;
            let pings = marked_up.replace("<!date", "").replace(&format!("<@{}>", ana().id), "");
            assert!(!pings.contains("<!") && !pings.contains("<@"), "{pings}");
        }
    }
}

#[test]
fn a_mention_means_that_it_is_a_persons_turn() {
    let mentions = |case: &Case| shown(case).iter().any(|message| message.text.contains("<@U1>"));
    let calling: Vec<&str> =
        kinds("Fix").into_iter().filter(|(_, case)| mentions(case)).map(|(kind, _)| kind).collect();
    assert_eq!(calling, ["asking", "approval", "parked", "your_turn", "circling", "critical", "proposal"]);
}
