//! Assigning workers to jobs, and removing workers that leave, die or freeze.

use super::finish::close_job;
use super::release::{self, LeaseEnd};
use crate::model::health::Liveness;
use crate::model::history::EventKind;
use crate::model::job::JobStatus;
use crate::model::time::Timestamp;
use crate::model::{JobId, WorkerId};
use crate::store::db::{DbError, Result, Row, Store, Tx, values};
use crate::store::fleet::liveness::{WorkerStatus, worker_statuses};
use crate::store::fleet::workers::jobs_of;
use crate::store::job::history;
use crate::store::job::transaction::JobTransaction;
use crate::store::outbox::post;

impl Store {
    /// Gives up all that the worker still holds. A host that it has not released is treated as taken over.
    pub fn leave(&mut self, worker: WorkerId) -> Result<()> {
        self.write(|tx| {
            tx.execute("DELETE FROM workers WHERE id = $1", &values![worker])?;
            release_all_of(tx, worker, LeaseEnd::Abrupt)
        })
    }

    /// Notes that the worker has stopped fetching for want of room, or has gone on.
    pub fn note_disk(&mut self, worker: WorkerId, lacks_disk: bool, detail: &str) -> Result<()> {
        self.write(|tx| {
            tx.execute("UPDATE workers SET lacks_disk = $2 WHERE id = $1", &values![worker, lacks_disk])?;
            for job in jobs_of(tx, worker)? {
                // Waiting for disk space does not count as a stall.
                let mut job_tx = JobTransaction::open(tx, job)?;
                job_tx.job.resumed_at = tx.now;
                close_job(tx, job_tx)?;
                history::record(tx, job, EventKind::Disk, detail)?;
            }
            Ok(())
        })
    }
}

/// Removes every worker that has died or let its lease run out, and ends every job that has run out of time.
pub fn remove_dead_workers(tx: &mut Tx<'_>) -> Result<(), DbError> {
    for WorkerStatus { worker, expires_at, liveness, .. } in worker_statuses(tx, None)? {
        if liveness == Liveness::Alive {
            continue;
        }
        // Whoever deletes the row clears up. It is spared if it has renewed meanwhile, or is doing so.
        let sql = "DELETE FROM workers WHERE id IN (SELECT id FROM workers WHERE id = $1 AND expires_at = $2
                   /*! FOR UPDATE SKIP LOCKED */)
                   RETURNING started_at";
        let Some(started_at) = tx.value::<Timestamp>(sql, &values![worker, expires_at])? else { continue };
        if liveness == Liveness::Unresponsive {
            tracing::warn!("worker {worker} has stopped answering; taking over its hosts");
        }
        let what_happened = if liveness == Liveness::Dead { "has died" } else { "has stopped answering" };
        for job in jobs_of(tx, worker)? {
            history::record(
                tx,
                job,
                EventKind::LostWorker,
                &format!("worker {worker} {what_happened}, and its hosts are free for others"),
            )?;
        }
        let has_died = liveness == Liveness::Dead && started_at > tx.database.up_since()?;
        release_all_of(tx, worker, if has_died { LeaseEnd::Death } else { LeaseEnd::Abrupt })?;
    }
    let sql =
        "SELECT id FROM jobs WHERE status IN ('queued', 'running', 'retryable') AND deadline_at <= $1 ORDER BY id";
    for job in tx.rows(sql, &values![tx.now], Row::take)? {
        let job_tx = JobTransaction::open(tx, job)?;
        close_job(tx, job_tx)?;
    }
    Ok(())
}

/// Frees the hosts, jobs and messages of a worker whose row has been deleted.
fn release_all_of(tx: &mut Tx<'_>, worker: WorkerId, lease_end: LeaseEnd) -> Result<(), DbError> {
    let hosts =
        tx.rows("SELECT id FROM hosts WHERE owner = $1 ORDER BY id /*! FOR UPDATE */", &values![worker], Row::take)?;
    tx.execute("UPDATE hosts SET wanted_by = NULL WHERE wanted_by = $1", &values![worker])?;
    release::release(tx, &hosts, lease_end)?;
    assign(tx, worker, &[])?;
    tx.execute("DELETE FROM refusals WHERE worker_id = $1", &values![worker])?;
    post::release(tx, worker)?;
    tx.database.notify_workers()?;
    tx.database.drop_liveness_lock(worker)
}

/// Puts the worker on those of these jobs that may run, and takes it off all others.
pub fn assign(tx: &mut Tx<'_>, worker: WorkerId, jobs: &[JobId]) -> Result<(), DbError> {
    let old = jobs_of(tx, worker)?;
    let new = jobs.iter().copied().collect();
    for &job in old.symmetric_difference(&new) {
        let mut job_tx = JobTransaction::open(tx, job)?;
        let status = job_tx.job.status;
        let pair = values![job, worker];
        if old.contains(&job) {
            tx.execute("DELETE FROM assignments WHERE job_id = $1 AND worker_id = $2", &pair)?;
            let others = tx.row("SELECT 1 FROM assignments WHERE job_id = $1 LIMIT 1", &values![job])?;
            if status == JobStatus::Running && others.is_none() {
                job_tx.job.status = JobStatus::Retryable;
            }
        } else if status.is_runnable() {
            tx.execute("INSERT INTO assignments (job_id, worker_id) VALUES ($1, $2)", &pair)?;
            tx.execute("DELETE FROM refusals WHERE job_id = $1 AND worker_id = $2", &pair)?;
            let mut row = tx.one("SELECT machine, pid, lacks_disk FROM workers WHERE id = $1", &values![worker])?;
            let machine = row.take::<String>()?;
            let pid = row.take::<u32>()?;
            history::record(tx, job, EventKind::Started, &format!("by worker {worker}, process {pid} on {machine}"))?;
            if row.take()? {
                history::record(tx, job, EventKind::Disk, "paused, since its worker's disk is nearly full")?;
            }
            // The others' shares have shrunk.
            tx.database.notify_workers()?;
            if status != JobStatus::Running {
                job_tx.job.status = JobStatus::Running;
                job_tx.job.resumed_at = tx.now;
            }
        }
        close_job(tx, job_tx)?;
    }
    Ok(())
}
