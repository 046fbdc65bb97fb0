//! Dropping old jobs and sent messages, so that a source can run for years.

use std::time::Duration;

use crate::model::JobId;
use crate::model::job::{JobStats, JobStatus};
use crate::model::time::{Timestamp, millis};
use crate::source::Source;
use crate::store::db::{Result, Row, Store, values};
use crate::store::sources::submissions;

const SENT_MESSAGES_KEPT: Duration = Duration::from_hours(30 * 24);

/// The statements that delete a job. Rows are deleted before the rows through which they are found.
const STATEMENTS: [&str; 22] = [
    "DELETE FROM readings WHERE job_id = $1",
    "DELETE FROM captures WHERE file_id IN (SELECT id FROM archive_files WHERE job_id = $1)",
    "DELETE FROM archive_files WHERE job_id = $1",
    "DELETE FROM events WHERE job_id = $1",
    "DELETE FROM attempts WHERE request_id IN (SELECT id FROM requests WHERE job_id = $1)",
    "DELETE FROM robots WHERE queue_id IN (SELECT id FROM queues WHERE job_id = $1)",
    "DELETE FROM requests WHERE job_id = $1",
    "DELETE FROM queues WHERE job_id = $1",
    "DELETE FROM records WHERE job_id = $1",
    "DELETE FROM details WHERE job_id = $1",
    "DELETE FROM omissions WHERE job_id = $1",
    "DELETE FROM clues WHERE job_id = $1",
    "DELETE FROM evidence WHERE job_id = $1",
    "DELETE FROM roots WHERE job_id = $1",
    "DELETE FROM families WHERE job_id = $1",
    "DELETE FROM digests WHERE job_id = $1",
    "DELETE FROM sightings WHERE job_id = $1 AND id > 0",
    "DELETE FROM assignments WHERE job_id = $1",
    "DELETE FROM pending_edits WHERE job_id = $1",
    "DELETE FROM removals WHERE job_id = $1",
    "DELETE FROM job_settings WHERE job_id = $1",
    "DELETE FROM jobs WHERE id = $1",
];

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
        let sql = "SELECT id, source, status, tally FROM (
                       SELECT id, source, status, tally, row_number() OVER (PARTITION BY source, series
                       ORDER BY id DESC) AS age,
                              max(CASE WHEN status = 'verified' THEN id
                                ELSE 0 END) OVER (PARTITION BY source, series) AS verified
                       FROM jobs WHERE source = coalesce($1, source)) j
                   WHERE age > $2 AND id <> verified AND status IN ('verified', 'degraded', 'cancelled') ORDER BY id";
        let read = |row: &mut Row| {
            Ok(Prunable {
                job: row.take()?,
                source: row.take()?,
                status: row.take()?,
                records: row.json::<JobStats>()?.records,
            })
        };
        self.read(|tx| tx.rows(sql, &values![source, keep], read))
    }

    /// Deletes a job that is over. Returns whether it was there, and still over.
    pub fn drop_job(&mut self, job: JobId) -> Result<bool> {
        self.write(|tx| {
            let sql = "SELECT 1 FROM jobs WHERE id = $1 AND status IN ('verified', 'degraded', 'cancelled')
                       /*! FOR UPDATE */";
            if tx.row(sql, &values![job])?.is_none() {
                return Ok(false);
            }
            submissions::note_pruned(tx, job)?;
            for sql in STATEMENTS {
                tx.execute(sql, &values![job])?;
            }
            Ok(true)
        })
    }

    /// Drops what is beyond the source's `keep`.
    pub fn prune(&mut self, name: &str, source: &Source) -> Result<()> {
        let Some(keep) = source.jobs_kept() else { return Ok(()) };
        for old in self.prunable(Some(name), keep)? {
            self.drop_job(old.job)?;
        }
        self.prune_messages(Some(name))
    }

    pub fn prune_messages(&mut self, source: Option<&str>) -> Result<()> {
        let sql = "DELETE FROM messages WHERE source = coalesce($1, source) AND sent_at < $2";
        self.write(|tx| tx.execute(sql, &values![source, Timestamp(tx.now.0 - millis(SENT_MESSAGES_KEPT))]).map(drop))
    }
}
