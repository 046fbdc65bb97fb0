//! A registered source as a queue for other programs: URLs in, and records out in the order of their commits.
//!
//! A record is given its job's next position under that job's lock, when it becomes whole. Only a source's latest
//! crawl is ever written to. So a job's id and a position make a cursor behind which nothing can appear.

use std::time::Duration;

use crate::model::JobId;
use crate::model::job::JobKind;
use crate::model::request::RequestState;
use crate::model::request_data::NewRequest;
use crate::model::time::{Timestamp, millis};
use crate::model::url::Fingerprint;
use crate::source::Source;
use crate::store::db::{Cursor, DbError, PageRequest, Paged, Result, Row, StatementResult, Store, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::frontier::seeds::{self, Seeds};
use crate::store::job::lookup;
use crate::store::job::row::Job;
use crate::store::job::transaction::JobTransaction;
use crate::store::ops::finish::close_job;
use crate::store::results::saved_files;
use crate::store::results::stored_records::{StoredRecord, read_record};

/// How long a URL that is submitted again counts as the same submission, even if its job has ended.
const REMEMBERED: Duration = Duration::from_hours(1);
const JOB_BATCH_SIZE: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Submitted {
    pub job: Option<JobId>,
    pub added: u64,
}

/// Why a cursor cannot be followed.
#[derive(Clone, Copy, Debug)]
pub enum LostCursor {
    /// Records after it have been pruned.
    Behind,
    /// The source has never got so far.
    Ahead,
}

impl Store {
    /// Adds to the source's unfinished crawl, or starts one if there is anything new.
    pub fn submit(&mut self, name: &str, source: &Source, seeds: &Seeds) -> Result<Submitted> {
        self.write(|tx| {
            tx.database.lock_store()?;
            tx.execute("DELETE FROM submissions WHERE at < $1", &values![Timestamp(tx.now.0 - millis(REMEMBERED))])?;
            let key = |identity: Fingerprint| Fingerprint::of(&[&identity.0, name.as_bytes()].concat());
            // One that has failed, or whose job was cancelled, has given nothing that a second try could double.
            let earlier = tx.each(
                "SELECT s.job_id FROM submissions s LEFT JOIN jobs j ON j.id = s.job_id
                 WHERE s.key = $1 AND NOT EXISTS (
                   SELECT 1 FROM requests WHERE job_id = s.job_id AND fingerprint = $2
                   AND (status = 'dead' OR status <> 'succeeded' AND j.status IN ('cancelled', 'degraded')))",
                seeds.urls.iter().map(|seed| values![key(seed.identity()), seed.identity()]),
            )?;
            let earlier = earlier.into_iter().map(StatementResult::value).collect::<Result<Vec<Option<JobId>>, _>>()?;
            let urls: Vec<_> = seeds
                .urls
                .iter()
                .zip(&earlier)
                .filter(|(_, job)| job.is_none())
                .map(|(seed, _)| seed.clone())
                .collect();
            if urls.is_empty() {
                return Ok(Submitted { job: earlier.into_iter().max().flatten(), added: 0 });
            }

            let mut job_tx = open_or_start(tx, name, source)?;
            let job = job_tx.job.id;
            let now = tx.now;
            let was_seeded = job_tx.job.seeded;
            let sql = "INSERT INTO submissions (key, job_id, at) VALUES ($1, $2, $3)
                       ON CONFLICT (key) DO UPDATE SET job_id = $2, at = $3";
            tx.each(sql, urls.iter().map(|seed| values![key(seed.identity()), job, now]))?;
            let added = requeue_dead(tx, &mut job_tx, &urls)? + seeds::add(tx, &mut job_tx, &Seeds { urls, ..*seeds })?;
            // Adding seeds marks a job as still being seeded, but a submission is whole in itself.
            job_tx.job.seeded = was_seeded;
            // From now on its records are numbered, so that a client can follow them with a cursor.
            job_tx.job.stats.positions.get_or_insert(0);
            close_job(tx, job_tx)?;
            tx.database.notify_workers()?;
            Ok(Submitted { job: Some(job), added })
        })
    }

    /// The source's records after a cursor. Its `next` is never `None`, and is to be given out only after
    /// [`Store::sync_results`].
    pub fn results(&mut self, name: &str, paging: PageRequest) -> Result<Result<Paged<StoredRecord>, LostCursor>> {
        self.read(|tx| {
            let sql =
                "SELECT coalesce(max(pruned_job), 0), coalesce(max(pruned_position), 0) FROM sources WHERE name = $1";
            let mut pruned = tx.one(sql, &values![name])?;
            let pruned = Cursor(pruned.take()?, pruned.take()?);
            let latest = lookup::latest(tx, name, JobKind::Crawl)?.map_or(0, |job| job.0).max(pruned.0);
            match paging.after {
                Some(after) if after < pruned => Ok(Err(LostCursor::Behind)),
                Some(after) if after.0 > latest => Ok(Err(LostCursor::Ahead)),
                after => results_after(tx, name, after.unwrap_or_default(), paging.limit).map(Ok),
            }
        })
    }

    /// Makes the results read so far durable, so that no crash can give their positions to other records. Any synced
    /// write does that for all before it.
    pub fn sync_results(&mut self, name: &str) -> Result<()> {
        self.write(|tx| tx.execute("UPDATE sources SET reads = reads + 1 WHERE name = $1", &values![name]).map(drop))
    }
}

/// Gives another try to those of these that have died in the open job, and counts them.
fn requeue_dead(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, urls: &[NewRequest]) -> Result<u64, DbError> {
    if job_tx.job.stats.dead.is_empty() {
        return Ok(0);
    }
    let mut requests = RequestRows::load(tx, job_tx.job.id, urls.iter().map(NewRequest::identity))?;
    let mut revived = 0;
    for url in urls {
        if let Some(row) = requests.get(url.identity()).filter(|row| matches!(row.state, RequestState::Dead(_))) {
            row.requeue();
            revived += 1;
        }
    }
    requests.save(tx, job_tx)?;
    Ok(revived)
}

fn open_or_start(tx: &mut Tx<'_>, name: &str, source: &Source) -> Result<JobTransaction, DbError> {
    let latest = match lookup::latest(tx, name, JobKind::Crawl)? {
        Some(job) => Some(JobTransaction::open(tx, job)?),
        None => None,
    };
    // Inherit this, or a private URL that came alone would be trusted in a queue that crawls the internet.
    let seeds_private = latest.as_ref().is_none_or(|latest| latest.job.seeds_private);
    if let Some(latest) = latest.filter(|latest| !latest.job.status.is_over()) {
        return Ok(latest);
    }
    let job = lookup::create(tx, name, source)?;
    let mut job_tx = JobTransaction::open(tx, job)?;
    job_tx.job.seeded = true;
    job_tx.job.seeds_private = seeds_private;
    job_tx.job.is_submitted = true;
    Ok(job_tx)
}

fn results_after(tx: &mut Tx<'_>, name: &str, mut at: Cursor, limit: usize) -> Result<Paged<StoredRecord>, DbError> {
    let mut items = Vec::new();
    loop {
        let sql = "SELECT id FROM jobs WHERE source = $1 AND id >= $2 AND series = 'crawl' ORDER BY id LIMIT $3";
        let jobs: Vec<i64> = tx.rows(sql, &values![name, at.0, JOB_BATCH_SIZE], Row::take)?;
        for &job in &jobs {
            at = at.max(Cursor(job, 0));
            let sql = "SELECT position, url, rule, fetched_at, fields FROM records
                       WHERE job_id = $1 AND position > $2 ORDER BY position LIMIT $3";
            let read = |row: &mut Row| Ok((row.take()?, read_record(row)?));
            let mut records = tx.rows(sql, &values![job, at.1, limit - items.len()], read)?;
            let is_held_back = hold_back_for_files(tx, JobId(job), &mut records)?;
            for (position, record) in records {
                at.1 = position;
                items.push(record);
            }
            if is_held_back || items.len() == limit {
                return Ok(Paged { items, next: Some(at) });
            }
        }
        if jobs.len() < JOB_BATCH_SIZE {
            return Ok(Paged { items, next: Some(at) });
        }
    }
}

/// Gives records the paths of their files. A reader sees each record only once, so the list is cut before the first
/// whose file is still to come. Returns whether it was.
fn hold_back_for_files(tx: &mut Tx<'_>, job: JobId, records: &mut Vec<(i64, StoredRecord)>) -> Result<bool, DbError> {
    if records.is_empty() {
        return Ok(false);
    }
    let Job { source, status, .. } = Job::load(tx, job)?;
    let unsaved =
        saved_files::fill_in_paths(tx, &source, records.iter_mut().map(|(_, record)| record.rule_and_fields()))?;
    for (index, url) in unsaved {
        if !status.is_over() && saved_files::is_pending(tx, job, &url)? {
            records.truncate(index);
            return Ok(true);
        }
    }
    Ok(false)
}

/// Records the last position of a job that is about to be deleted, so that a reader who is behind it can be told.
pub fn note_pruned(tx: &mut Tx<'_>, job: JobId) -> Result<(), DbError> {
    let Job { name, .. } = Job::load(tx, job)?;
    let sql = "SELECT position FROM records WHERE job_id = $1 AND position IS NOT NULL
               ORDER BY position DESC LIMIT 1";
    let Some(last) = tx.value::<i64>(sql, &values![job])? else { return Ok(()) };
    let sql = "UPDATE sources SET pruned_job = $2, pruned_position = $3 WHERE name = $1 AND pruned_job < $2";
    tx.execute(sql, &values![name, job, last]).map(drop)
}
