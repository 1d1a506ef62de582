//! Measures cost and reaction on a day's workload. `docs/performance.md` has the method and the figures.

use downbeat::demo::{ANA, Daemon, REVIEWER, Services, Step, World, text_of};
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const QUIET: Duration = Duration::from_secs(90);
const WORKING: usize = 10;
const FINISHED_TASKS: usize = 100;

/// Each project's first issue works on for ever. The model answers `P0-4` at once.
fn agent(key: &str, _request: &serde_json::Value) -> Vec<Step> {
    match key {
        "P0-4" => vec![Step::run("true")],
        _ if key.ends_with("-1") => vec![Step::Think(Duration::from_secs(8)), Step::run("true")],
        _ => Vec::new(),
    }
}

async fn until(world: &World, mut holds: impl FnMut(&mut Services) -> bool) -> f64 {
    let began = Instant::now();
    world.until(|it| holds(it).then_some(())).await;
    began.elapsed().as_secs_f64()
}

fn median(name: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    println!("{name}: {:.3} s (at most {:.3} s)", times[times.len() / 2], times[times.len() - 1]);
}

/// Returns once its socket is open, and how long that took.
async fn start(world: &World) -> (Daemon, f64) {
    world.with(|it| it.slack.sockets.clear());
    let daemon = world.spawn(world.command(false).arg("run")).unwrap();
    (daemon, until(world, |it| !it.slack.sockets.is_empty()).await)
}

/// Waits for the channel to have had all its messages.
async fn calm(world: &World) {
    let mut posted = None;
    while posted.replace(world.with(|it| it.slack.messages.len())) != posted {
        sleep(Duration::from_secs(22)).await;
    }
}

async fn set_up(world: &World, projects: usize) {
    let codex = std::env::var("DOWNBEAT_TEST_CODEX").map_or(world.stand_in_codex(), |it| format!("{it} app-server"));
    let mut config = world.config(&codex);
    config.insert("max_agents".into(), 14.into());
    for number in 0..projects {
        let name = format!("p{number}");
        world.add_project(&mut config, &name, &[("README.md", "Hello\n")]).unwrap();
        for place in 0..23 {
            let is_todo = place < 3 && (place > 0 || number < WORKING);
            let state = if is_todo { "Todo" } else { "Backlog" };
            let key = world.with(|it| it.linear.add_issue(&name, "Fix it", &"Words. ".repeat(150), state)).unwrap();
            let work =
                [Step::run("echo a > a; git add a; git commit -qm a"), Step::submit("fix: it"), Step::say("Done.")];
            world.with(|it| it.model.will(&key, work.into_iter().filter(|_| place == 1 || place == 2)));
        }
    }
    std::fs::write(world.folder.join("config.toml"), config.to_string()).unwrap();
    world.with(|it| it.model.improvise = Some(agent));
    let (mut daemon, _) = start(world).await;
    until(world, |it| it.github.pulls.len() == 2 * projects).await;
    sleep(Duration::from_secs(5)).await;
    world.with(|it| {
        (1..=2 * projects as u64).for_each(|pull| it.github.react(pull, REVIEWER, Some("THUMBS_UP")).unwrap())
    });
    calm(world).await;
    daemon.stop(Signal::SIGTERM).await.unwrap();

    let database = rusqlite::Connection::open(world.folder.join("data/private/downbeat.db")).unwrap();
    let copies = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) \
        INSERT INTO tasks SELECT 'finished:' || i, unixepoch(), (SELECT task FROM tasks LIMIT 1) FROM n";
    database.execute(copies, [(FINISHED_TASKS * projects) as i64]).unwrap();
}

async fn cost(world: &World, daemon: &Daemon) {
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", daemon.0.id())).unwrap();
    let counters = || {
        let calls = |service| {
            world.with(|it| it.calls.iter().filter(|it| it.0.starts_with(service)).map(|it| *it.1 as f64).sum())
        };
        let ticks: f64 = read("stat").split(' ').skip(13).take(2).map(|it| it.parse::<f64>().unwrap()).sum();
        [calls("linear"), world.with(|it| it.linear.points), calls("github"), calls("slack"), ticks / 100.0]
    };
    let before = counters();
    sleep(QUIET).await;
    let names = ["Linear requests", "Linear points", "GitHub requests", "Slack calls", "CPU seconds"];
    for (name, (after, before)) in names.iter().zip(counters().into_iter().zip(before)) {
        println!("{name} an hour: {:.0}", (after - before) * 3600.0 / QUIET.as_secs_f64());
    }
    let memory = read("smaps_rollup");
    let kilobytes: f64 = memory.split_whitespace().skip_while(|word| *word != "Pss:").nth(1).unwrap().parse().unwrap();
    println!("Memory: {:.1} MiB", kilobytes / 1024.0);
}

async fn reaction(world: &World) {
    let requests = |it: &Services, key: &str| it.model.requests.get(key).map_or(0, Vec::len);
    // Puts the ten tries at even places in a poll's interval.
    let spread = async |poll: &'static str, interval: f64, round: usize| {
        let polls = world.with(|it| it.calls[poll]);
        until(world, |it| it.calls[poll] > polls).await;
        sleep(Duration::from_secs_f64(interval * (round as f64 + 0.5) / 10.0)).await;
    };
    let mut times: [Vec<f64>; 6] = Default::default();
    for round in 0..10 {
        let key = format!("P{round}-5");
        spread("linear Changes", 3.0, round).await;
        world.with(|it| it.linear.move_to(&key, "Todo"));
        let (card, agent) =
            tokio::join!(until(world, |it| it.slack.card(&key).is_some()), until(world, |it| requests(it, &key) > 0));
        let choose = |state| world.with(|it| it.slack.card(&key).and_then(|card| it.slack.click(ANA, &card, state)));
        until(world, |it| it.slack.card(&key).is_some_and(|card| text_of(&card).contains("In Progress"))).await;
        choose("Backlog");
        sleep(Duration::from_secs(3)).await;
        choose("In Progress");
        let select = until(world, |it| requests(it, &key) > 1).await;
        choose("Backlog");

        let reviewed = world.with(|it| it.github.pulls[round]["headRefName"].as_str().unwrap()[4..8].to_uppercase());
        spread("github Fingerprints", 5.0, round).await;
        world.with(|it| it.github.start_thread(round as u64 + 1, REVIEWER, "a", "Off by one"));
        let finding = until(world, |it| it.model.heard(&reviewed).contains("Off by one")).await;
        world.with(|it| it.linear.move_to(&reviewed, "Backlog"));
        times.iter_mut().zip([card, agent, select, finding]).for_each(|(all, time)| all.push(time));
    }
    world.with(|it| it.linear.move_to("P0-4", "Todo"));
    until(world, |it| requests(it, "P0-4") > 0 && it.slack.card("P0-4").is_some()).await;
    for round in 0..10 {
        let text = format!("Reply {round}.");
        world.with(|it| it.slack.card("P0-4").map(|card| it.slack.say(ANA, card["ts"].as_str(), &text)));
        let (comment, read) = tokio::join!(
            until(world, |it| it.linear.comments_on("P0-4").len() > round),
            until(world, |it| it.model.heard("P0-4").contains(&text))
        );
        times[4..].iter_mut().zip([comment, read]).for_each(|(all, time)| all.push(time));
        sleep(Duration::from_millis(330)).await;
    }
    let names =
        ["Todo to card", "Todo to agent", "Select to agent", "Finding to agent", "Reply to comment", "Reply to agent"];
    names.into_iter().zip(times).for_each(|(name, times)| median(name, times));
}

#[tokio::main]
async fn main() {
    let projects = std::env::var("PROJECTS").map_or(10, |number| number.parse().unwrap());
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let world = World::start(folder.path(), env!("CARGO_BIN_EXE_downbeat").as_ref(), 0).await.unwrap();
    set_up(&world, projects).await;
    let mut starts = Vec::new();
    for _ in 0..10 {
        let (mut daemon, time) = start(&world).await;
        starts.push(time);
        daemon.stop(Signal::SIGTERM).await.unwrap();
    }
    median("Start to connected", starts);
    let (mut daemon, _) = start(&world).await;
    calm(&world).await;
    cost(&world, &daemon).await;
    if projects == WORKING {
        reaction(&world).await;
    }
    daemon.stop(Signal::SIGTERM).await.unwrap();
}
