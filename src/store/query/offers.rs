//! The jobs that a worker could take, and those that have stopped.

use crate::model::JobId;
use crate::model::job::{JobStats, JobStatus};
use crate::model::time::Timestamp;
use crate::protocol::LEASE_AHEAD;
use crate::store::db::{Result, Store, values};

const MAX_OFFERS: usize = 1000;

/// A job that may be run.
#[derive(Clone, Copy, Debug)]
pub struct RunnableJob {
    pub job: JobId,
    pub workers: usize,
    /// When it next has work in hand or due. This may be too early.
    pub due_at: Option<Timestamp>,
    /// It has work due on a host that no worker holds.
    pub has_free_host: bool,
    pub is_urgent: bool,
}

impl RunnableJob {
    pub fn is_due_by(&self, time: Timestamp) -> bool {
        self.due_at.is_some_and(|due| due <= time)
    }
}

impl Store {
    /// The jobs that are waiting for workers or have some, those that have waited longest first.
    pub fn runnable_jobs(&mut self) -> Result<Vec<RunnableJob>> {
        self.read(|tx| {
            let sql = "SELECT id, (SELECT count(*) FROM assignments WHERE job_id = j.id), tally, has_pending_edits,
                              (SELECT min(turn_at) FROM queues WHERE job_id = j.id
                                AND turn_at IS NOT NULL) AS turn_at,
                              EXISTS (SELECT 1 FROM queues q CROSS JOIN hosts h
                                      WHERE q.job_id = j.id AND q.turn_at <= $1 AND h.id = q.host_id
                                        AND h.owner IS NULL
                                        AND h.held_until <= $1), is_urgent
                       FROM jobs j WHERE status IN ('queued', 'running', 'retryable')
                       ORDER BY is_urgent DESC, turn_at NULLS LAST, id LIMIT $2";
            tx.rows(sql, &values![tx.now + LEASE_AHEAD, MAX_OFFERS], |row| {
                let job = row.take()?;
                let workers = row.take()?;
                let stats = row.json::<JobStats>()?;
                let has_pending_edits: bool = row.take()?;
                let turn_at = row.take()?;
                let due_at = if stats.processing > 0 || has_pending_edits { Some(Timestamp::EPOCH) } else { turn_at };
                Ok(RunnableJob { job, workers, due_at, has_free_host: row.take()?, is_urgent: row.take()? })
            })
        })
    }

    /// The jobs that have been degraded, cancelled or paused since this time, and still are.
    pub fn stopped_since(&mut self, since: Timestamp) -> Result<Vec<(JobId, JobStatus)>> {
        // An order sets `resumed_at`, whichever order it is.
        let sql = "SELECT id, status FROM jobs
                   WHERE status IN ('degraded', 'cancelled') AND finished_at >= $1 OR status = 'paused' AND resumed_at >= $1
                   ORDER BY id";
        self.read(|tx| tx.rows(sql, &values![since], |row| Ok((row.take()?, row.take()?))))
    }
}
