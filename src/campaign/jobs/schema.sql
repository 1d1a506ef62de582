PRAGMA journal_mode = WAL;
BEGIN;
-- `job` is the whole record, as JSON. The other columns are there to be searched.
CREATE TABLE IF NOT EXISTS jobs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    recipe TEXT NOT NULL,
    code TEXT NOT NULL,
    first TEXT NOT NULL,
    job TEXT NOT NULL,
    env TEXT NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (state);
CREATE INDEX IF NOT EXISTS jobs_by_recipe ON jobs (recipe, code);
CREATE INDEX IF NOT EXISTS jobs_by_first ON jobs (first);

-- Who asked for a job. One that is reused has several.
CREATE TABLE IF NOT EXISTS tags (tag TEXT NOT NULL, job TEXT NOT NULL, PRIMARY KEY (tag, job)) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tags_by_job ON tags (job);
PRAGMA user_version = 1;
COMMIT;
