//! What a worker needs to know about a running job.

use std::sync::Arc;
use std::time::Duration;

use super::roots::roots_after;
use super::row::Job;
use crate::archive::Folder;
use crate::model::JobId;
use crate::model::job::{JobStats, JobStatus};
use crate::model::scope::{Follow, Root};
use crate::model::time::Timestamp;
use crate::source::Source;
use crate::store::db::{DbError, Result, Store, Tx, values};

/// What a worker needs to know of a job from moment to moment.
#[derive(Clone, Debug)]
pub struct JobSnapshot {
    pub job: JobId,
    pub name: String,
    pub source: Arc<Source>,
    pub folder: Option<Folder>,
    pub status: JobStatus,
    /// A counter that tells workers to restart the job when it changes.
    pub incarnation: u32,
    pub seeded: bool,
    pub seeds_private: bool,
    /// See [`Store::continue_edit`].
    pub has_pending_edits: bool,
    pub stats: JobStats,
    /// If nothing is claimed and something is left: when a backoff or a `Retry-After` first lets it go on.
    pub idle_until: Option<Timestamp>,
    /// Roots added since the given cursor.
    pub roots: Vec<Root>,
    pub roots_cursor: i64,
}

impl JobSnapshot {
    fn pruned(job: JobId) -> Self {
        Self {
            job,
            name: String::new(),
            source: Arc::default(),
            folder: None,
            status: JobStatus::Cancelled,
            incarnation: 0,
            seeded: true,
            seeds_private: false,
            has_pending_edits: false,
            stats: JobStats::default(),
            idle_until: None,
            roots: Vec::new(),
            roots_cursor: 0,
        }
    }

    /// Whether there is nothing to do for it within `max_wait`, or at all if that is `None`.
    pub fn is_idle(&self, now: Timestamp, max_wait: Option<Duration>) -> bool {
        let Self { seeded, stats, source, .. } = self;
        // Whoever was adding the seeds may never finish.
        let awaits_seeds =
            !seeded && (stats.left() == 0 || source.scope.follow == Follow::AllSeeds && stats.processing == 0);
        let is_far_off = self.idle_until.zip(max_wait).is_some_and(|(due, max_wait)| due > now + max_wait);
        !self.status.is_runnable() || !self.has_pending_edits && (awaits_seeds || is_far_off)
    }
}

impl Store {
    pub fn job_snapshot(&mut self, job: JobId, roots_cursor: i64) -> Result<JobSnapshot> {
        self.read(|tx| {
            let loaded = match Job::load(tx, job) {
                // The job ended and was pruned while this worker was not looking.
                Err(DbError::Pruned(_)) => return Ok(JobSnapshot::pruned(job)),
                job => job?,
            };
            let folder = loaded.folder();
            let Job { name, source, status, incarnation, seeded, seeds_private, has_pending_edits, stats, .. } = loaded;
            let idle_until = idle_until(tx, job, &stats)?;
            let (roots, roots_cursor) = roots_after(tx, job, roots_cursor)?;
            Ok(JobSnapshot {
                job,
                name,
                source,
                folder,
                status,
                incarnation,
                seeded,
                seeds_private,
                has_pending_edits,
                stats,
                idle_until,
                roots,
                roots_cursor,
            })
        })
    }
}

/// See [`JobSnapshot::idle_until`].
pub fn idle_until(tx: &mut Tx<'_>, job: JobId, stats: &JobStats) -> Result<Option<Timestamp>, DbError> {
    if stats.processing > 0 || stats.left() == 0 {
        return Ok(None);
    }
    let sql =
        "SELECT min(greatest(q.due_at, q.next_probe, h.held_until)) FROM queues q JOIN hosts h ON h.id = q.host_id
               WHERE q.job_id = $1 AND q.turn_at IS NOT NULL";
    tx.one(sql, &values![job])?.take()
}
