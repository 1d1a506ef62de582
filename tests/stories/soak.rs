//! The real binary, killed again and again while people keep writing.

use crate::day::*;
use std::time::Duration;

#[tokio::test]
async fn kills_at_random_moments_lose_and_double_no_reply() {
    let kills: usize = std::env::var("KILLS").map_or(6, |number| number.parse().unwrap());
    let (mut day, mut dice) = (Day::started("").await, fastrand::Rng::with_seed(1));
    let keys = [day.begin([]).await, day.begin([]).await, day.begin([]).await];
    day.stop(Signal::SIGKILL).await;
    day.with(|it| it.latency = Duration::from_millis(20));

    let mut written: [Vec<String>; 3] = Default::default();
    for _ in 0..kills {
        let mut daemon = day.launch(&["run"]);
        for _ in 0..5 {
            tokio::time::sleep(Duration::from_millis(dice.u64(..500))).await;
            let issue = dice.usize(..keys.len());
            let text = format!("Reply {}", written[issue].len());
            day.reply(&keys[issue], ANA, &text);
            written[issue].push(format!("**Ana** wrote in Slack:\n\n{text}"));
        }
        tokio::time::sleep(Duration::from_millis(dice.u64(..80))).await;
        assert_eq!(daemon.stop(Signal::SIGKILL).await.unwrap().code(), None, "{}", day.world.log());
    }

    day.start().await;
    for (key, written) in keys.iter().zip(written) {
        day.until("every reply stored", |it| it.linear.comments_on(key).len() >= written.len()).await;
        day.settle().await;
        assert_eq!(day.with(|it| (it.linear.comments_on(key), it.slack.cards(key).len())), (written, 1));
    }
    day.stop(Signal::SIGKILL).await;
    day.no_agent().await;
}
