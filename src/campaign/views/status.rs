//! `status` and `brief`.

use super::*;
use crate::campaign::{command, messages};
use clap::ValueEnum;

fn heading(id: &str, quest: &Quest) -> String {
    let reason = quest.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
    format!("{id}  {}{reason}, {} risk  {}", quest.status, quest.risk, quest.title)
}

fn summary(id: &str, quest: &Quest) -> Value {
    json!({"id": id, "title": quest.title, "status": quest.status, "risk": quest.risk, "milestone": quest.milestone, "reason": quest.reason})
}

fn progress(id: &str, quest: &Quest, facts: &Facts) -> Report {
    let (criteria, gaps) =
        (criteria(facts), if quest.status == Status::Landed { Vec::new() } else { gate::gaps(quest, facts) });
    let state = |name: &str| facts.checks.get(name).map_or("not run".into(), |job| job.state.to_string());
    let checks: BTreeMap<&str, String> =
        quest.checks.iter().map(|check| (check.name.as_str(), state(&check.name))).collect();
    let review =
        |lens: &Lens| (lens.to_string(), gate::review(quest, *lens, facts).map_or_else(|why| why, String::from));
    let reviews: BTreeMap<String, String> = quest.lenses.iter().map(review).collect();
    let met = criteria.iter().filter(|(_, evidence)| evidence.is_some()).count();
    let mut parts = Vec::from_iter(
        journal_state(facts).filter(|_| quest.status.is_in_progress()).map(|state| format!("journal: {state}")),
    );
    parts.push(format!("{met} of {} criteria met", criteria.len()));
    parts.extend(checks.iter().map(|(name, state)| format!("check {name} {state}")));
    parts.extend(reviews.iter().map(|(lens, state)| format!("{lens} review {state}")));
    let ready = (gaps.is_empty() && quest.status.is_in_progress())
        .then(|| format!("  ✓ Ready: {}", command(format!("land {id}"))));
    let lines =
        [heading(id, quest), format!("  {}", parts.join("; "))].into_iter().chain(gap_lines(&gaps)).chain(ready);
    let mut report = Report::lines(lines, summary(id, quest));
    let criteria: Vec<Value> = criteria
        .iter()
        .map(|(it, evidence)| json!({"id": it.id, "proof": it.proof, "text": it.text, "evidence": evidence}))
        .collect();
    for (key, value) in [
        ("journal", json!(journal_state(facts))),
        ("criteria", json!(criteria)),
        ("checks", json!(checks)),
        ("reviews", json!(reviews)),
        ("gaps", json!(gaps)),
    ] {
        report.json[key] = value;
    }
    report
}

pub fn quest_status(home: &Home, id: &str) -> Outcome<Report> {
    let (quest, facts) = (home.state.quest(id)?, home.standing(id)?);
    let mut report = progress(id, quest, &facts);
    let criteria = criteria(&facts)
        .into_iter()
        .map(|(it, evidence)| format!("{} {}: {}", it.id, it.text, evidence.unwrap_or("unproven".into())));
    let landings = quest.landings.iter().map(|it| {
        let unverified: String = it.unverified.iter().map(|what| format!("\n    unverified: {what}")).collect();
        format!(
            "{} {}{}{unverified}",
            it.at,
            text::short_commit(&it.commit),
            if it.is_increment { ", an increment" } else { "" }
        )
    });
    let deferred = home
        .deferred(quest)?
        .into_iter()
        .map(|(name, job)| job.map_or(format!("{name} has no job on this machine"), |job| job_line(&job)));
    let history = quest.history.iter().map(|entry| format!("{} {}: {}", entry.at, entry.what, entry.reason));
    let sections: [(_, Vec<String>); 4] = [
        ("Criteria", criteria.collect()),
        ("Landed", landings.collect()),
        ("Deferred checks", deferred.collect()),
        ("On record", history.collect()),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        report.text += &format!("\n{title}\n  {}", lines.join("\n  "));
    }
    (report.json["landings"], report.json["history"]) = (json!(quest.landings), json!(quest.history));
    Ok(report)
}

pub fn status(home: &Home) -> Outcome<Report> {
    let with = |status| home.state.quests.iter().filter(move |(_, quest)| quest.status == status);
    let counts =
        Status::value_variants().iter().map(|status| (with(*status).count(), status)).filter(|(count, _)| *count > 0);
    let counts: Vec<String> = counts.map(|(count, status)| format!("{count} {status}")).collect();
    let none = format!("no quests yet. Add one with `{}`.", command("new"));
    let mut lines = vec![format!("{}: {}", home.name(), if counts.is_empty() { none } else { counts.join(", ") })];
    let milestones = home.milestones()?;
    lines.extend(
        milestones.iter().map(|(name, open)| format!("Milestone {name}: {}", open.as_deref().unwrap_or("closed"))),
    );
    let mut quests = Vec::new();
    for status in [Status::Review, Status::Active, Status::Blocked, Status::Planned, Status::Landed, Status::Dropped] {
        for (id, quest) in with(status) {
            let plain = |more: String| Report::new(heading(id, quest) + &more, summary(id, quest));
            let report = match (status.is_in_progress(), &home.unlanded(&quest.needs)[..]) {
                (true, _) => home
                    .standing(id)
                    .map_or_else(|why| plain(format!("\n  ✗ {why}")), |facts| progress(id, quest, &facts)),
                (false, []) => plain(String::new()),
                (false, needs) => plain(format!("  (needs {})", needs.join(", "))),
            };
            lines.extend(
                (status < Status::Dropped)
                    .then(|| format!("{}{}", if status.is_in_progress() { "\n" } else { "" }, report.text)),
            );
            quests.push(report.json);
        }
    }
    lines.extend(
        home.state.history.iter().map(|entry| format!("On record: {} {}: {}", entry.at, entry.what, entry.reason)),
    );
    Ok(Report::lines(
        lines,
        json!({"campaign": home.name(), "milestones": milestones, "quests": quests, "history": home.state.history}),
    ))
}

/// What reviews have yielded, by risk and lens.
pub fn reviews(home: &Home) -> Outcome<Report> {
    const COLUMNS: [&str; 5] = ["approve", "changes", "reject", "waived", "blocking_defects"];
    let mut rows = BTreeMap::<(Risk, Lens), [usize; 5]>::new();
    for (id, quest) in &home.state.quests {
        for lens in Lens::value_variants() {
            let accepted = quest.acceptances.iter().filter(|it| it.lens == *lens);
            let mut seen: BTreeMap<_, _> =
                accepted.map(|it| (it.binding.review.clone(), (it.verdict, it.blocking_defects))).collect();
            let text = home.document(&home.review_path(id, *lens))?.unwrap_or_default();
            if let Some(review) = documents::review(&text).ok().filter(|review| review.verdict.is_some()) {
                seen.insert(
                    Some(text::digest(&text)),
                    (review.verdict, review.blocking.iter().filter(|it| it.is_defect).count()),
                );
            }
            for (verdict, defects) in seen.into_values() {
                let row = rows.entry((quest.risk, *lens)).or_default();
                row[verdict.map_or(3, |verdict: Ruling| verdict as usize)] += 1;
                row[4] += defects;
            }
        }
    }
    let line = |risk: &dyn std::fmt::Display, lens: &dyn std::fmt::Display, cells: [String; 5]| {
        format!("{risk:<9}{lens:<12}{}", cells.map(|it| format!("{it:>9} ")).concat().trim_end())
    };
    let lines = rows.iter().map(|((risk, lens), row)| line(risk, lens, row.map(|it| it.to_string())));
    let object = |((risk, lens), row): (&(Risk, Lens), &[usize; 5])| {
        Value::from_iter(
            [("risk", json!(risk)), ("lens", json!(lens))]
                .into_iter()
                .chain(COLUMNS.into_iter().zip(row.map(Value::from))),
        )
    };
    Ok(Report::lines(
        [line(&"risk", &"lens", COLUMNS.map(String::from))].into_iter().chain(lines),
        Vec::from_iter(rows.iter().map(object)),
    ))
}

/// One line for each thing that someone has to do.
pub fn brief(home: &Home, only: Option<&str>) -> Outcome<Report> {
    only.map(|id| home.state.quest(id)).transpose()?;
    let mut items = Vec::new();
    let mut add = |id: &str, text: String| items.push(json!({"quest": id, "text": text}));
    let said = |it: &messages::Message| format!("{} from {}: {}", it.id, it.from, text::line(&it.text, 2_000));
    messages::open(home, None)?.iter().filter(|_| only.is_none()).for_each(|message| add("lead", said(message)));
    for (id, quest) in home.state.quests.iter().filter(|(id, _)| only.is_none_or(|only| only == *id)) {
        if quest.status.is_in_progress() {
            let facts = home.standing(id)?;
            let gaps = gate::gaps(quest, &facts);
            messages::open(home, Some(id))?
                .iter()
                .filter(|it| !gate::is_answered(&it.id, &facts.journals))
                .for_each(|it| add(id, said(it)));
            gaps.iter().for_each(|gap| add(id, format!("{} → {}", gap.what, gap.fix)));
            let mut recipes = BTreeSet::new();
            for job in home.queue.tagged(&home.tag(id))?.into_iter().filter(|job| recipes.insert(job.recipe.clone())) {
                let is_told =
                    facts.journals.iter().chain(gaps.iter().map(|gap| &gap.what)).any(|text| text.contains(&job.id));
                match job.state {
                    JobState::Done | JobState::Cancelled => {}
                    state if !state.is_over() => {
                        add(id, format!("{} is {state}: {}", job.id, text::line(&job.request.command, 80)))
                    }
                    state if !is_told => add(
                        id,
                        format!(
                            "{} ended as {state}, which the journal does not say → {}",
                            job.id,
                            command(format!("job log {}", job.id))
                        ),
                    ),
                    _ => {}
                }
            }
            if gaps.is_empty() {
                add(id, format!("It is ready → {}", command(format!("land {id}"))));
            }
        } else if quest.status == Status::Planned && home.unlanded(&quest.needs).is_empty() {
            add(id, format!("It can start → {}", command(format!("start {id}"))));
        } else if quest.status == Status::Blocked {
            add(id, format!("It is blocked: {}", quest.reason.as_deref().unwrap_or_default()));
        }
        for (name, job) in home.deferred(quest)? {
            let state = job.map_or("not on this machine".into(), |job| job.state.to_string());
            if state != "done" {
                add(id, format!("The deferred check {name} is {state}."));
            }
        }
    }
    let line = |item: &Value| {
        format!("{}: {}", item["quest"].as_str().unwrap_or_default(), item["text"].as_str().unwrap_or_default())
    };
    Ok(Report::lines(items.iter().map(line).chain(items.is_empty().then(|| "Nothing is waiting.".into())), &items))
}
