//! The queue of effects.

use super::{Store, decode, encode};
use crate::model::*;
use jiff::Timestamp;
use rusqlite::{Connection, params};

/// An effect whose turn it is.
#[derive(Debug, Clone)]
pub struct Queued {
    pub seq: i64,
    /// Unique for ever, so that a service can be asked whether it has this write already.
    pub key: String,
    pub task: Option<TaskId>,
    pub effect: Effect,
    /// Earlier tries, any of which may have worked without our hearing of it.
    pub attempts: u32,
    pub queued_at: Timestamp,
}

pub(super) fn push(db: &Connection, task: Option<&TaskId>, effect: &Effect, now: Timestamp) -> Outcome {
    // What people did goes by their clock, as it can reach us out of order.
    let (key, rank) = match effect {
        Effect::Obey(heard) => (heard.key.clone(), heard.at.as_microsecond()),
        _ => (uuid::Uuid::new_v4().to_string(), 0),
    };
    let task = task.filter(|_| !matches!(effect, Effect::Announce(_))).map(|task| task.0.as_str());
    let lane = match effect {
        Effect::Obey(Heard { thread: Some(card), .. }) => format!("heard/{}", first_card(db, card)?),
        _ => format!("{} {}", effect.lane(), task.unwrap_or_default()),
    };
    db.prepare_cached("INSERT INTO outbox (key, task, lane, rank, effect, queued_at) VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![key, task, lane, rank, encode(effect)?, now.as_second()])?;
    Ok(())
}

/// A card that was posted again shares its lane with the one that was deleted.
fn first_card(db: &Connection, card: &str) -> Outcome<String> {
    let first = "SELECT coalesce(min(ts), ?1) FROM messages \
        WHERE part LIKE 'card%' AND task IN (SELECT task FROM messages WHERE ts = ?1)";
    Ok(db.prepare_cached(first)?.query_row([card], |row| row.get(0))?)
}

impl Store {
    /// The lanes that have something waiting.
    pub fn lanes(&self) -> Outcome<Vec<String>> {
        let inner = self.lock();
        let mut lanes = inner.db.prepare_cached("SELECT DISTINCT lane FROM outbox")?;
        Ok(lanes.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn first_in(&self, lane: &str) -> Outcome<Option<Queued>> {
        let inner = self.lock();
        let mut first = inner.db.prepare_cached(
            "SELECT seq, key, task, effect, attempts, queued_at FROM outbox WHERE lane = ? ORDER BY rank, seq LIMIT 1",
        )?;
        let mut rows = first.query([lane])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        Ok(Some(Queued {
            seq: row.get(0)?,
            key: row.get(1)?,
            task: row.get::<_, Option<String>>(2)?.map(TaskId),
            effect: decode(&row.get::<_, String>(3)?)?,
            attempts: row.get(4)?,
            queued_at: Timestamp::from_second(row.get(5)?).unwrap_or_default(),
        }))
    }

    /// Recorded before the try, so that a crash in the middle of it counts too.
    pub fn count_attempt(&self, seq: i64) -> Outcome {
        self.lock().db.prepare_cached("UPDATE outbox SET attempts = attempts + 1 WHERE seq = ?")?.execute([seq])?;
        Ok(())
    }
}
