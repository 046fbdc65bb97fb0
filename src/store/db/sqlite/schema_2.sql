-- Its page has been read, so the job may hold records of it. For a request of format 1 that is not known.
ALTER TABLE requests ADD COLUMN was_read INTEGER NOT NULL DEFAULT 1;
-- For a seed: a stamp of the lists that last held it, or 0 if it was added for good, from stdin or through the API.
ALTER TABLE requests ADD COLUMN seeded_by INTEGER;
CREATE INDEX requests_seeded ON requests (job_id, seeded_by) WHERE seeded_by > 0;

-- A hash of its watched values, if its key is the default one and says nothing of them.
ALTER TABLE records ADD COLUMN content BLOB;
-- The fingerprint of the page that its request was redirected to.
ALTER TABLE records ADD COLUMN landing BLOB;
-- Once it is joined with a detail page: the key of that in details, and its own fields without it (JSON).
ALTER TABLE records ADD COLUMN detail BLOB;
ALTER TABLE records ADD COLUMN listed TEXT;
CREATE INDEX records_by_landing ON records (job_id, landing) WHERE landing IS NOT NULL;
CREATE INDEX records_by_detail ON records (job_id, detail) WHERE detail IS NOT NULL;

-- What pages offered and the job did not deliver.
CREATE TABLE omissions (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    request_id INTEGER NOT NULL,
    landing BLOB, -- as in records
    loss TEXT NOT NULL,
    count INTEGER NOT NULL,
    detail TEXT NOT NULL,
    key BLOB -- of what is missing, which the job may get from elsewhere
) STRICT;
CREATE INDEX omissions_by_request ON omissions (job_id, request_id);
CREATE INDEX omissions_by_landing ON omissions (job_id, landing) WHERE landing IS NOT NULL;
CREATE INDEX omissions_by_loss ON omissions (job_id, loss, id);
CREATE INDEX omissions_by_key ON omissions (job_id, key) WHERE key IS NOT NULL;

-- Facts about pages that are judged when their job ends.
CREATE TABLE clues (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    request_id INTEGER NOT NULL,
    key BLOB NOT NULL, -- the same for those that are judged together
    clue TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX clues_by_request ON clues (job_id, request_id);
CREATE INDEX clues_by_key ON clues (job_id, key);
CREATE INDEX clues_in_order ON clues (job_id, id);

-- Three totals become counts of omissions.
UPDATE jobs SET tally = json_patch(tally, json_object('omitted', json_object(
    'invalid_item', nullif(tally ->> 'invalid', 0),
    'duplicate', nullif(tally ->> 'collisions', 0),
    'doubtful_render', nullif(tally ->> 'doubtful', 0))));

-- A field without `decimal` was stored with a point.
UPDATE jobs SET settings = replace(settings, '"decimal":".","min":', '"decimal":null,"min":');
UPDATE sources SET settings = replace(settings, '"decimal":".","min":', '"decimal":null,"min":');

-- Format 1 does not say where a list entry came from. It may have been posted if its source is registered.
UPDATE requests SET seeded_by = CASE
        WHEN demand = 'listed' AND job_id IN (
            SELECT id FROM jobs WHERE source IN (SELECT name FROM sources) OR source LIKE '%stdin%') THEN 0
        ELSE 1 END
    WHERE parent_id IS NULL;

-- How many attempts were refused for a quota. After one, a message is tried for longer.
ALTER TABLE messages ADD COLUMN quota_replies INTEGER NOT NULL DEFAULT 0;

-- The pages that a monitor has asked for.
CREATE TABLE monitor_pages (
    source TEXT NOT NULL,
    page INTEGER NOT NULL, -- a short hash of its request's fingerprint
    known TEXT NOT NULL, -- JSON
    PRIMARY KEY (source, page)
) STRICT, WITHOUT ROWID;

ALTER TABLE monitors ADD COLUMN problems TEXT NOT NULL DEFAULT '{}'; -- JSON: what it could not read, and has told of that
ALTER TABLE monitors ADD COLUMN file TEXT; -- the source file that `watch` last ran it from
ALTER TABLE monitors ADD COLUMN file_error TEXT; -- why that could not be used, once its destinations have been told
ALTER TABLE details ADD COLUMN fetched_at INTEGER;

-- A sighting is now kept for each page that shows the item.
ALTER TABLE sightings RENAME TO old_sightings;
DROP INDEX sightings_in_order;
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    key BLOB NOT NULL, -- as in items
    rank INTEGER NOT NULL, -- as in records
    request_id INTEGER NOT NULL,
    sighting TEXT NOT NULL, -- JSON
    UNIQUE (key, job_id, rank, request_id)
) STRICT;
CREATE INDEX sightings_in_order ON sightings (job_id, id) WHERE id > 0;
INSERT INTO sightings SELECT id, job_id, key, rank, sighting ->> 'request', sighting FROM old_sightings;
DROP TABLE old_sightings;

ALTER TABLE changes ADD COLUMN job_id INTEGER;
ALTER TABLE changes ADD COLUMN at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN event TEXT; -- JSON: the event with its whole record, which format 1 did not keep
ALTER TABLE changes ADD COLUMN is_unprinted INTEGER NOT NULL DEFAULT 0; -- it has no destination but the terminal
CREATE INDEX changes_unprinted ON changes (source, id) WHERE is_unprinted = 1;

ALTER TABLE messages ADD COLUMN failed_at INTEGER;
UPDATE messages SET failed_at = trying_since WHERE status = 'failed';

-- JSON: which work it will take.
ALTER TABLE workers ADD COLUMN role TEXT NOT NULL DEFAULT '{}';
-- When `retry` last reopened it. Its deadline counts from then.
ALTER TABLE jobs ADD COLUMN retried_at INTEGER;

-- The jobs for which a worker cannot be counted on.
CREATE TABLE refusals (
    worker_id INTEGER NOT NULL,
    job_id INTEGER NOT NULL,
    counts_from INTEGER NOT NULL,
    PRIMARY KEY (worker_id, job_id)
) STRICT, WITHOUT ROWID;

-- The last command of each kind that has run each source.
CREATE TABLE commands (
    source TEXT NOT NULL, -- empty for a worker
    kind TEXT NOT NULL,
    is_once INTEGER NOT NULL,
    line TEXT, -- for a shell; NULL if it may hold a secret
    started_at INTEGER NOT NULL,
    is_starting INTEGER NOT NULL, -- it has yet to join as a worker
    PRIMARY KEY (source, kind)
) STRICT;

-- Most transactions read and write a job's row, so its settings, which may be large, are kept apart.
CREATE TABLE job_settings (
    job_id INTEGER PRIMARY KEY,
    settings TEXT NOT NULL -- JSON
) STRICT;
INSERT INTO job_settings SELECT id, settings FROM jobs;
ALTER TABLE jobs DROP COLUMN settings;
-- Jobs that have the same key have the same settings. It is a hash of them, or random for a job of format 1.
ALTER TABLE jobs ADD COLUMN settings_key BLOB;
UPDATE jobs SET settings_key = randomblob(16);

-- JSON: how well each feed has filled each optional field.
ALTER TABLE monitors ADD COLUMN field_history TEXT NOT NULL DEFAULT '[]';

-- The edits that have yet to be applied to all of a job's requests, oldest first.
CREATE TABLE pending_edits (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    edit TEXT NOT NULL -- JSON: what it is, and how far it has got
) STRICT;
CREATE INDEX pending_edits_by_job ON pending_edits (job_id, id);
ALTER TABLE jobs ADD COLUMN has_pending_edits INTEGER NOT NULL DEFAULT 0;

-- While seeds are being taken out of a job: what other requests may have shared with those that are gone.
CREATE TABLE removals (
    job_id INTEGER NOT NULL,
    key BLOB NOT NULL, -- the identity of a page, or a hash of some kept columns
    PRIMARY KEY (job_id, key)
) STRICT, WITHOUT ROWID;

-- The jobs whose row has been deleted, and that still have rows in other tables.
CREATE TABLE pruned_jobs (
    job_id INTEGER PRIMARY KEY,
    source TEXT NOT NULL
) STRICT;

-- The hosts whose last queue has been deleted. Each is deleted too once its waits have passed.
CREATE TABLE unused_hosts (
    host_id INTEGER PRIMARY KEY,
    since INTEGER -- when a pruning first found it so
) STRICT;
INSERT INTO unused_hosts (host_id) SELECT id FROM hosts WHERE NOT EXISTS (SELECT 1 FROM queues WHERE host_id = hosts.id);

-- What workers share about each source's login.
CREATE TABLE logins (
    source TEXT NOT NULL PRIMARY KEY,
    state TEXT NOT NULL -- JSON
) STRICT;
-- The file has changed, and the requests that died for want of a login have yet to be queued again.
ALTER TABLE cookie_files ADD COLUMN is_new INTEGER NOT NULL DEFAULT 0;

ALTER TABLE evidence ADD COLUMN screenshot BLOB; -- PNG
ALTER TABLE evidence ADD COLUMN at INTEGER; -- of its attempt
ALTER TABLE evidence ADD COLUMN http_error TEXT; -- the reason, if it is an ordinary HTTP error; each has its own limit

ALTER TABLE changes ADD COLUMN item_id INTEGER;
CREATE INDEX changes_by_item ON changes (item_id, id) WHERE item_id IS NOT NULL;
-- The last event before those that `watch --once -o` has yet to write.
ALTER TABLE monitors ADD COLUMN exported_change INTEGER;

-- The news that waits for a destination's `digest`.
CREATE TABLE held_news (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    schedule BLOB NOT NULL, -- a hash of it
    due_at INTEGER NOT NULL,
    route TEXT NOT NULL, -- JSON
    news TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX held_news_due ON held_news (due_at);
CREATE INDEX messages_by_lane ON messages (lane, id);

-- The files that jobs have saved. A row outlives its job, as the file does.
CREATE TABLE saved_files (
    key BLOB NOT NULL PRIMARY KEY, -- of the folder and the request
    name TEXT NOT NULL -- its path in the folder
) STRICT, WITHOUT ROWID;

-- Which of those belong to each job.
CREATE TABLE job_files (
    job_id INTEGER NOT NULL,
    key BLOB NOT NULL,
    request BLOB NOT NULL, -- the identity of the request that gave it
    PRIMARY KEY (job_id, key)
) STRICT, WITHOUT ROWID;
