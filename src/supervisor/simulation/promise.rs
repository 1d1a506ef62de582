//! What must be true when a day has come to rest.

use super::day::Day;
use crate::demo::{BOT, text_of};
use serde_json::Value;

fn repeated<T: Ord + Clone>(mut all: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = std::collections::BTreeSet::new();
    all.find(|item| !seen.insert(item.clone()))
}

pub fn check(day: &Day) {
    let hub = day.hub.borrow().clone().expect("Downbeat is running");
    assert_eq!(*day.agents.breaches.lock().unwrap(), [""; 0]);
    assert_eq!(hub.store.lanes().unwrap(), [""; 0], "the outbox is stuck");
    assert_eq!(hub.store.desk().problems.len(), 0, "an outage was never called off");
    for key in day.keys() {
        replies_took_effect(day, &key);
        assert!(!day.agents.is_at_work(&key), "{key} still has an agent");
        day.with(|it| {
            let state = it.linear.state_of(&key);
            let cards: Vec<String> = it.slack.cards(&key).into_iter().map(text_of).collect();
            let is_open = hub.store.tasks().iter().any(|task| task.issue.key == key);
            assert!(cards.len() == 1 || cards.is_empty() && !is_open, "{key} has {} cards", cards.len());
            assert!(!is_open || cards[0].contains(&format!("·  {state}")), "{key} is in {state}, but shows {cards:?}");

            let is_own = |pull: &&Value| pull["body"].to_string().contains(&format!("[{key}]"));
            let open = it.github.pulls.iter().filter(is_own).filter(|pull| pull["state"] == "OPEN").count();
            assert!(open <= 1, "{key} has {open} open pull requests");
        });
    }
    day.with(|it| {
        for (key, chosen) in &day.last_choices {
            let is_merged = it.slack.card(key).is_some_and(|card| text_of(&card).contains("Merged"));
            assert!(it.linear.state_of(key) == *chosen || is_merged, "{chosen} was chosen for {key} in vain");
        }
        let posted = it.slack.messages.iter().filter(|message| message["user"] == BOT);
        let keys = posted.clone().map(|message| [&message["thread_ts"], &message["metadata"]].map(Value::to_string));
        assert_eq!(repeated(keys), None, "a message was posted twice");
        assert!(
            !posted.clone().any(|message| text_of(message).contains("no longer in the project")),
            "an issue was taken for gone"
        );
        assert!(!posted.clone().any(|message| text_of(message).contains("hit a bug")), "something panicked");
    });
}

fn replies_took_effect(day: &Day, key: &str) {
    let written: Vec<&str> =
        day.replies.iter().filter(|(own, ..)| own == key).map(|(.., text)| text.as_str()).collect();
    let among = |texts: &[String]| -> Vec<usize> {
        texts.iter().filter_map(|text| written.iter().position(|reply| text.ends_with(reply))).collect()
    };
    let comments = among(&day.with(|it| it.linear.comments_on(key)));
    let read = among(&day.agents.read.lock().unwrap());
    assert!(repeated(comments.iter()).is_none() && comments.is_sorted(), "{key}: comments came as {comments:?}");
    assert!(repeated(read.iter()).is_none(), "{key}: its agent read a reply twice: {read:?}");
    assert!(day.reordered || read.is_sorted(), "{key}: its agent read replies out of order: {read:?}");
    for (place, (_, ts, text)) in day.replies.iter().filter(|(own, ..)| own == key).enumerate() {
        let (is_marked, was_refused) = day.with(|it| {
            let reply = it.slack.message(ts).unwrap().clone();
            let is_about_it =
                |whisper: &Value| whisper["user"] == reply["user"] && whisper["thread_ts"] == reply["thread_ts"];
            (reply["reactions"].to_string().contains("white_check_mark"), it.slack.whispers.iter().any(is_about_it))
        });
        assert!(
            comments.contains(&place) && is_marked || day.lost_the_database && was_refused,
            "{key}: {text} was lost"
        );
    }
}
