-- The changes of ../sqlite/schema_2.sql, which says what they mean.

ALTER TABLE requests ADD COLUMN was_read bigint NOT NULL DEFAULT 1;
ALTER TABLE requests ADD COLUMN seeded_by bigint;
CREATE INDEX requests_seeded ON requests (job_id, seeded_by) WHERE seeded_by > 0;

ALTER TABLE records ADD COLUMN content bytea;
ALTER TABLE records ADD COLUMN landing bytea;
ALTER TABLE records ADD COLUMN detail bytea;
ALTER TABLE records ADD COLUMN listed text;
CREATE INDEX records_by_landing ON records (job_id, landing) WHERE landing IS NOT NULL;
CREATE INDEX records_by_detail ON records (job_id, detail) WHERE detail IS NOT NULL;
DROP INDEX records_in_order;
CREATE INDEX records_in_order ON records (job_id, request_id, id);

CREATE TABLE omissions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL,
    request_id bigint NOT NULL,
    landing bytea,
    loss text NOT NULL,
    count bigint NOT NULL,
    detail text NOT NULL,
    key bytea
);
CREATE INDEX omissions_by_request ON omissions (job_id, request_id);
CREATE INDEX omissions_by_landing ON omissions (job_id, landing) WHERE landing IS NOT NULL;
CREATE INDEX omissions_by_loss ON omissions (job_id, loss, id);
CREATE INDEX omissions_by_key ON omissions (job_id, key) WHERE key IS NOT NULL;

CREATE TABLE clues (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL,
    request_id bigint NOT NULL,
    key bytea NOT NULL,
    clue text NOT NULL
);
CREATE INDEX clues_by_request ON clues (job_id, request_id);
CREATE INDEX clues_by_key ON clues (job_id, key);
CREATE INDEX clues_in_order ON clues (job_id, id);

UPDATE jobs SET tally = (tally::jsonb || jsonb_build_object('omitted', jsonb_strip_nulls(jsonb_build_object(
    'invalid_item', nullif(tally::jsonb -> 'invalid', '0'),
    'duplicate', nullif(tally::jsonb -> 'collisions', '0'),
    'doubtful_render', nullif(tally::jsonb -> 'doubtful', '0')))))::text;

UPDATE jobs SET settings = replace(settings, '"decimal":".","min":', '"decimal":null,"min":');
UPDATE sources SET settings = replace(settings, '"decimal":".","min":', '"decimal":null,"min":');

UPDATE requests SET seeded_by = CASE
        WHEN demand = 'listed' AND job_id IN (
            SELECT id FROM jobs WHERE source IN (SELECT name FROM sources) OR source LIKE '%stdin%') THEN 0
        ELSE 1 END
    WHERE parent_id IS NULL;

ALTER TABLE messages ADD COLUMN quota_replies bigint NOT NULL DEFAULT 0;

CREATE TABLE monitor_pages (
    source text NOT NULL,
    page bigint NOT NULL,
    known text NOT NULL,
    PRIMARY KEY (source, page)
);

ALTER TABLE monitors ADD COLUMN problems text NOT NULL DEFAULT '{}';
ALTER TABLE monitors ADD COLUMN file text;
ALTER TABLE monitors ADD COLUMN file_error text;
ALTER TABLE details ADD COLUMN fetched_at bigint;

-- The text may hold an escaped NUL, which the JSON types refuse.
ALTER TABLE sightings ADD COLUMN request_id bigint;
UPDATE sightings SET request_id = substring(sighting FROM '^\{"request":(\d+)')::bigint;
ALTER TABLE sightings DROP COLUMN feed;
ALTER TABLE sightings ADD PRIMARY KEY (key, job_id, rank, request_id);

ALTER TABLE changes ADD COLUMN job_id bigint;
ALTER TABLE changes ADD COLUMN at bigint NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN event text;
ALTER TABLE changes ADD COLUMN is_unprinted bigint NOT NULL DEFAULT 0;
CREATE INDEX changes_unprinted ON changes (source, id) WHERE is_unprinted = 1;

ALTER TABLE messages ADD COLUMN failed_at bigint;
UPDATE messages SET failed_at = trying_since WHERE status = 'failed';

ALTER TABLE workers ADD COLUMN role text NOT NULL DEFAULT '{}';
ALTER TABLE jobs ADD COLUMN retried_at bigint;

CREATE TABLE refusals (
    worker_id bigint NOT NULL,
    job_id bigint NOT NULL,
    counts_from bigint NOT NULL,
    PRIMARY KEY (worker_id, job_id)
);

CREATE TABLE commands (
    source text NOT NULL,
    kind text NOT NULL,
    is_once bigint NOT NULL,
    line text,
    started_at bigint NOT NULL,
    is_starting bigint NOT NULL,
    PRIMARY KEY (source, kind)
);

CREATE TABLE job_settings (
    job_id bigint PRIMARY KEY,
    settings text NOT NULL
);
INSERT INTO job_settings SELECT id, settings FROM jobs;
ALTER TABLE jobs ADD COLUMN settings_key bytea;
UPDATE jobs SET settings_key = substring(sha256(convert_to(settings, 'UTF8')) FOR 16);
ALTER TABLE jobs DROP COLUMN settings;

ALTER TABLE monitors ADD COLUMN field_history text NOT NULL DEFAULT '[]';

CREATE TABLE pending_edits (
    id bigint GENERATED ALWAYS AS IDENTITY,
    job_id bigint NOT NULL,
    edit text NOT NULL,
    PRIMARY KEY (job_id, id)
);
ALTER TABLE jobs ADD COLUMN has_pending_edits bigint NOT NULL DEFAULT 0;

CREATE TABLE removals (
    job_id bigint NOT NULL,
    key bytea NOT NULL,
    PRIMARY KEY (job_id, key)
);

CREATE TABLE pruned_jobs (
    job_id bigint PRIMARY KEY,
    source text NOT NULL
);

CREATE TABLE unused_hosts (
    host_id bigint PRIMARY KEY,
    since bigint
);
INSERT INTO unused_hosts (host_id) SELECT id FROM hosts WHERE NOT EXISTS (SELECT 1 FROM queues WHERE host_id = hosts.id);

CREATE TABLE logins (
    source text PRIMARY KEY,
    state text NOT NULL
);
ALTER TABLE cookie_files ADD COLUMN is_new bigint NOT NULL DEFAULT 0;

ALTER TABLE evidence ADD COLUMN screenshot bytea;
ALTER TABLE evidence ADD COLUMN at bigint;
ALTER TABLE evidence ADD COLUMN http_error text;

ALTER TABLE changes ADD COLUMN item_id bigint;
CREATE INDEX changes_by_item ON changes (item_id, id) WHERE item_id IS NOT NULL;
ALTER TABLE monitors ADD COLUMN exported_change bigint;

CREATE TABLE held_news (
    id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    source text NOT NULL,
    schedule bytea NOT NULL,
    due_at bigint NOT NULL,
    route text NOT NULL,
    news text NOT NULL
);
CREATE INDEX held_news_due ON held_news (due_at);
CREATE INDEX messages_by_lane ON messages (lane, id);

CREATE TABLE saved_files (
    key bytea PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE job_files (
    job_id bigint NOT NULL,
    key bytea NOT NULL,
    request bytea NOT NULL,
    PRIMARY KEY (job_id, key)
);
