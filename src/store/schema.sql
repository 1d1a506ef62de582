-- One JSON document a task. Only open ones are kept in memory.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    closed_at INTEGER,
    task TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_by_closing ON tasks (closed_at);

-- Effects still to be carried out. Within a lane they go by rank, then by seq.
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    task TEXT,
    lane TEXT NOT NULL,
    rank INTEGER NOT NULL,
    effect TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    queued_at INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_by_lane ON outbox (lane, rank, seq);
CREATE INDEX outbox_by_task ON outbox (task);

-- What has been taken in already, so that a second delivery is dropped.
CREATE TABLE seen (
    key TEXT PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The messages that are edited in place. `ts` is null while a first post is in doubt.
CREATE TABLE messages (
    task TEXT NOT NULL,
    part TEXT NOT NULL,
    ts TEXT,
    gist TEXT NOT NULL,
    digest TEXT NOT NULL,
    sent_at INTEGER NOT NULL,
    PRIMARY KEY (task, part)
) STRICT, WITHOUT ROWID;
CREATE INDEX messages_by_ts ON messages (ts);

-- The desk, and how far each poll has read.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
