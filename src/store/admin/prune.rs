//! Dropping old jobs, unused hosts and sent messages, so that a source can run for years.
//!
//! A job's own row goes first, and with it every way to see the job. Its other rows go in steps, and it is listed in
//! `pruned_jobs` until the last has gone. Each step takes the store's lock, so that two jobs which are pruned at once
//! cannot each leave a host to the other.

use std::time::Duration;

use crate::model::job::{JobStats, JobStatus};
use crate::model::time::{Timestamp, millis};
use crate::model::{HostId, JobId};
use crate::source::Source;
use crate::store::db::{
    BATCH_SIZE, BoundedDelete, DbError, OwnedRows, Result, Row, Store, Tx, equals_if_given, let_others_write, values,
};
use crate::store::sources::submissions;

/// A step's requests are spread over the whole index of identities. With fewer, each would cost a page of that.
const ROWS_PER_STEP: usize = 10 * BATCH_SIZE;
const SENT_MESSAGES_KEPT: Duration = Duration::from_hours(30 * 24);

/// The tables in which a job has only a few rows. They are deleted with its own.
const SMALL_TABLES: [&str; 5] = ["job_settings", "pending_edits", "assignments", "events", "evidence"];

const CAPTURES: OwnedRows = OwnedRows { table: "captures", condition: "file_id = $1", order: "start", before: &[] };

/// The rest of a job's rows, but for its archive's and its queues.
const LARGE_TABLES: [OwnedRows; 12] = [
    OwnedRows {
        before: &["DELETE FROM attempts WHERE request_id IN (SELECT id FROM {rows})"],
        ..OwnedRows::of_job("requests", "id")
    },
    OwnedRows::of_job("records", "request_id"),
    OwnedRows::of_job("details", "key"),
    OwnedRows::of_job("job_files", "key"),
    OwnedRows::of_job("omissions", "request_id"),
    OwnedRows::of_job("clues", "id"),
    OwnedRows::of_job("roots", "id"),
    OwnedRows::of_job("families", "family"),
    OwnedRows::of_job("digests", "digest"),
    OwnedRows::of_job("removals", "key"),
    OwnedRows::of_job("readings", "at"),
    OwnedRows { condition: "job_id = $1 AND id > 0", ..OwnedRows::of_job("sightings", "id") },
];

/// They go after the requests, since SQLite may give a deleted queue's id to a new one.
const QUEUES: OwnedRows = OwnedRows {
    before: &[
        "DELETE FROM robots WHERE queue_id IN (SELECT id FROM {rows})",
        "INSERT INTO unused_hosts (host_id) SELECT DISTINCT host_id FROM {rows}
           AND NOT EXISTS (SELECT 1 FROM queues other WHERE other.host_id = queues.host_id AND other.job_id <> $1)
         ON CONFLICT (host_id) DO UPDATE SET since = NULL",
    ],
    ..OwnedRows::of_job("queues", "origin")
};

#[derive(Clone, Debug, serde::Serialize)]
pub struct Prunable {
    pub job: JobId,
    pub source: String,
    pub status: JobStatus,
    pub records: u64,
}

impl Store {
    /// The jobs that are over and are not among the latest `keep` of their series, oldest first. The last verified one
    /// of each is never among them.
    pub fn prunable(&mut self, source: Option<&str>, keep: u32) -> Result<Vec<Prunable>> {
        let of_source = equals_if_given("source", source);
        let sql = format!(
            "SELECT id, source, status, tally FROM (
                       SELECT id, source, status, tally, row_number() OVER (PARTITION BY source, series
                       ORDER BY id DESC) AS age,
                              max(CASE WHEN status = 'verified' THEN id
                                ELSE 0 END) OVER (PARTITION BY source, series) AS verified
                       FROM jobs WHERE {of_source}) j
                   WHERE age > $2 AND id <> verified AND status IN ('verified', 'degraded', 'cancelled') ORDER BY id"
        );
        let read = |row: &mut Row| {
            Ok(Prunable {
                job: row.take()?,
                source: row.take()?,
                status: row.take()?,
                records: row.json::<JobStats>()?.records,
            })
        };
        self.read(|tx| tx.rows(&sql, &values![source, keep], read))
    }

    /// Deletes a job that is over. Returns whether it was there, and still over. If it is large, most of its rows are
    /// left to [`Self::sweep`].
    pub fn drop_job(&mut self, job: JobId) -> Result<bool> {
        self.write(|tx| {
            tx.database.lock_store()?;
            let sql = "SELECT 1 FROM jobs WHERE id = $1 AND status IN ('verified', 'degraded', 'cancelled')
                       /*! FOR UPDATE */";
            if tx.row(sql, &values![job])?.is_none() {
                return Ok(false);
            }
            submissions::note_pruned(tx, job)?;
            tx.execute(
                "INSERT INTO pruned_jobs (job_id, source) SELECT id, source FROM jobs WHERE id = $1",
                &values![job],
            )?;
            tx.execute("DELETE FROM jobs WHERE id = $1", &values![job])?;
            for table in SMALL_TABLES {
                tx.execute(&format!("DELETE FROM {table} WHERE job_id = $1"), &values![job])?;
            }
            delete_some_rows(tx, job, BoundedDelete::default())?;
            Ok(true)
        })
    }

    /// Drops what is beyond the source's `keep`.
    pub fn prune(&mut self, name: &str, source: &Source) -> Result<()> {
        let Some(keep) = source.jobs_kept() else { return Ok(()) };
        for old in self.prunable(Some(name), keep)? {
            self.drop_job(old.job)?;
            let_others_write();
        }
        self.sweep(Some(name))
    }

    /// Deletes what is left of the pruned jobs of one source or of all, their old messages, and unused hosts. It takes
    /// several transactions.
    pub fn sweep(&mut self, source: Option<&str>) -> Result<()> {
        while self.continue_pruning(source)? {
            let_others_write();
        }
        self.prune_hosts()?;
        let sql = format!("DELETE FROM messages WHERE {} AND sent_at < $2", equals_if_given("source", source));
        self.write(|tx| tx.execute(&sql, &values![source, Timestamp(tx.now.0 - millis(SENT_MESSAGES_KEPT))]).map(drop))
    }

    /// Deletes a batch of the rows that some pruned job has left. Returns whether there was such a job.
    pub fn continue_pruning(&mut self, source: Option<&str>) -> Result<bool> {
        let sql = format!("SELECT min(job_id) FROM pruned_jobs WHERE {}", equals_if_given("source", source));
        let Some(job) = self.read(|tx| tx.one(&sql, &values![source])?.take())? else { return Ok(false) };
        self.write(|tx| {
            tx.database.lock_store()?;
            delete_some_rows(tx, job, BoundedDelete::up_to(ROWS_PER_STEP))
        })?;
        Ok(true)
    }

    /// Deletes the hosts that no queue refers to and whose waits have passed. If a job is just adding queues, that is
    /// left to the next pruning.
    fn prune_hosts(&mut self) -> Result<()> {
        let sql = "SELECT host_id FROM unused_hosts WHERE host_id > $1 ORDER BY host_id LIMIT $2";
        let mut after = HostId(0);
        loop {
            let hosts: Vec<HostId> = self.read(|tx| tx.rows(sql, &values![after, BATCH_SIZE], Row::take))?;
            let Some(&last) = hosts.last() else { return Ok(()) };
            self.write(|tx| delete_hosts(tx, &hosts))?;
            after = last;
            let_others_write();
        }
    }
}

/// Deletes a batch of a pruned job's rows, and forgets the job if they were the last.
fn delete_some_rows(tx: &mut Tx<'_>, job: JobId, mut batch: BoundedDelete) -> Result<(), DbError> {
    for file in tx.rows("SELECT id FROM archive_files WHERE job_id = $1", &values![job], Row::take)? {
        if !batch.delete(tx, CAPTURES, file)? {
            return Ok(());
        }
        tx.execute("DELETE FROM archive_files WHERE id = $1", &values![file])?;
    }
    if batch.delete_each(tx, &LARGE_TABLES, job.0)? && batch.delete(tx, QUEUES, job.0)? {
        tx.execute("DELETE FROM pruned_jobs WHERE job_id = $1", &values![job])?;
    }
    Ok(())
}

/// Deletes those of these hosts that are still unused, and have nothing left to wait for.
fn delete_hosts(tx: &mut Tx<'_>, hosts: &[HostId]) -> Result<(), DbError> {
    tx.database.lock_store()?;
    if !tx.database.try_lock_hosts()? {
        return Ok(());
    }
    let now = tx.now;
    let with_now = || hosts.iter().map(|&host| values![host, now]);
    tx.each("UPDATE unused_hosts SET since = $2 WHERE host_id = $1 AND since IS NULL", with_now())?;
    // An unclean owner may have sent a request at any time until the host was found unused.
    tx.each(
        "DELETE FROM hosts WHERE id = $1 AND owner IS NULL AND NOT EXISTS (SELECT 1 FROM queues WHERE host_id = $1)
           AND greatest(held_until, http1_until) <= $2
           AND greatest(last_start, (SELECT since FROM unused_hosts WHERE host_id = $1 AND unclean = 1))
               + delay + penalty <= $2",
        with_now(),
    )?;
    let sql = "DELETE FROM unused_hosts WHERE host_id = $1
               AND (NOT EXISTS (SELECT 1 FROM hosts WHERE id = $1) OR EXISTS (SELECT 1 FROM queues WHERE host_id = $1))";
    tx.each(sql, hosts.iter().map(|&host| values![host])).map(drop)
}
