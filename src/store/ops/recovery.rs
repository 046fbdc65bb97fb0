//! Recovering a stalled job from its workers, and announcing the stall.

use std::time::Duration;

use super::finish::close_job;
use super::release::{self, LeaseEnd};
use crate::model::cycle::Notice;
use crate::model::health::Liveness;
use crate::model::history::EventKind;
use crate::model::job::JobStatus;
use crate::model::time::{Timestamp, millis};
use crate::model::watchdog::{CAP_PERIOD, WatchedJob};
use crate::model::{HostId, JobId};
use crate::store::db::{DbError, Result, Row, Store, Tx, values};
use crate::store::fleet::{coverage, liveness};
use crate::store::frontier::requeue;
use crate::store::job::history;
use crate::store::job::row::Job;
use crate::store::job::transaction::JobTransaction;
use crate::store::outbox::post;
use crate::store::query::job_progress::job_progress;

impl Store {
    /// Every unfinished job, oldest first, and the time. `stall_after` stands in for each job's own.
    pub fn watched_jobs(&mut self, stall_after: Option<Duration>) -> Result<(Vec<WatchedJob>, Timestamp)> {
        self.read(|tx| {
            let jobs = tx.rows(
                "SELECT id FROM jobs WHERE status IN ('queued', 'running', 'retryable') ORDER BY id",
                &[],
                Row::take,
            )?;
            let mut cases = Vec::new();
            for id in jobs {
                let job = Job::load(tx, id)?;
                cases.push(case(tx, &job, stall_after)?);
            }
            Ok((cases, tx.now))
        })
    }

    /// Takes a stalled job from its workers and makes it retryable, unless it has recovered meanwhile. No attempt is
    /// charged, and no other job is touched. Returns whether it was done.
    pub fn recover(&mut self, job: JobId, stall_after: Option<Duration>, kind: EventKind) -> Result<bool> {
        self.write(|tx| {
            // Hosts are always locked before jobs.
            let hosts = hosts_held_for_it_alone(tx, job)?;
            let mut job_tx = JobTransaction::open(tx, job)?;
            let Some(why) = case(tx, &job_tx.job, stall_after)?.stuck_reason(tx.now) else { return Ok(false) };
            announce(tx, &job_tx.job, &why)?;
            let worker_statuses = liveness::worker_statuses(tx, Some(job))?;
            // A death is still evidence against the pages that were being read.
            let has_died = worker_statuses.iter().all(|status| status.liveness == Liveness::Dead);
            let sql = "UPDATE hosts SET wanted_by = NULL WHERE wanted_by = $1";
            tx.each(sql, worker_statuses.iter().map(|status| values![status.worker]))?;
            tx.execute("DELETE FROM assignments WHERE job_id = $1", &values![job])?;
            for status in &worker_statuses {
                coverage::expect_restart(tx, job, status.worker)?;
            }
            job_tx.job.status = JobStatus::Retryable;
            job_tx.job.incarnation = job_tx.job.incarnation.wrapping_add(1);
            if !has_died {
                requeue::recall(tx, &mut job_tx)?;
            }
            history::record(tx, job, kind, &why)?;
            post::post_notice(tx, job_tx.job.context(tx.now), &Notice::Restarted { job, why })?;
            close_job(tx, job_tx)?;
            release::release(tx, &hosts, if has_died { LeaseEnd::Death } else { LeaseEnd::Abrupt })?;
            tx.database.notify_workers()?;
            Ok(true)
        })
    }

    /// Tells the job's destinations that it is stuck, if it still is and they have not been told. Without any, it
    /// writes nothing.
    pub fn announce_stall(&mut self, job: JobId, stall_after: Option<Duration>, outlook: Option<&str>) -> Result<()> {
        let should_announce = self.read(|tx| {
            let job = Job::load(tx, job)?;
            Ok(!job.source.notify.is_empty() && !is_announced(tx, &job)?)
        })?;
        if !should_announce {
            return Ok(());
        }
        self.write(|tx| {
            let job_tx = JobTransaction::open(tx, job)?;
            let Some(why) = case(tx, &job_tx.job, stall_after)?.alarm(tx.now) else { return Ok(()) };
            announce(tx, &job_tx.job, outlook.unwrap_or(&why))
        })
    }

    /// Lets workers take the job beyond their own limits.
    pub fn mark_urgent(&mut self, job: JobId, why: &str) -> Result<()> {
        self.write(|tx| {
            let mut job_tx = JobTransaction::open(tx, job)?;
            if !std::mem::replace(&mut job_tx.job.is_urgent, true) {
                history::record(tx, job, EventKind::Urged, why)?;
            }
            close_job(tx, job_tx)?;
            tx.database.notify_workers()
        })
    }
}

fn case(tx: &mut Tx<'_>, job: &Job, stall_after: Option<Duration>) -> Result<WatchedJob, DbError> {
    let mut job_progress = job_progress(tx, job)?;
    let now = tx.now;
    job_progress.stall_after = stall_after.unwrap_or(job_progress.stall_after);
    let mut count = |kind, since| history::count_since(tx, job.id, kind, since);
    Ok(WatchedJob {
        job: job.id,
        source: job.name.clone(),
        started_at: job.started_at,
        job_progress,
        recoveries: count(EventKind::Recovered, Timestamp(now.0 - millis(CAP_PERIOD)))?,
        fruitless: count(EventKind::Recovered, job.last_progress_at.unwrap_or_default())?,
        is_urgent: job.is_urgent,
        is_abandoned: job.status == JobStatus::Retryable && count(EventKind::LostWorker, job_progress.active_at)? > 0,
    })
}

/// Locks the hosts that the job's workers hold for it alone. A host on which another job has requests in flight stays
/// with its owner.
fn hosts_held_for_it_alone(tx: &mut Tx<'_>, job: JobId) -> Result<Vec<HostId>, DbError> {
    let sql = "SELECT h.id FROM assignments a CROSS JOIN hosts h WHERE a.job_id = $1 AND h.owner = a.worker_id
                 AND EXISTS (SELECT 1 FROM queues WHERE host_id = h.id AND job_id = $1)
                 AND NOT EXISTS (SELECT 1 FROM queues q CROSS JOIN requests r
                                 WHERE q.host_id = h.id AND q.job_id <> $1 AND r.queue_id = q.id
                                   AND r.status = 'processing')
               ORDER BY h.id /*! FOR UPDATE OF h */";
    tx.rows(sql, &values![job], Row::take)
}

/// Whether the current stall has been announced. A stall lasts until the job makes progress or is resumed.
fn is_announced(tx: &mut Tx<'_>, job: &Job) -> Result<bool, DbError> {
    let since = job.resumed_at.max(job.last_progress_at.unwrap_or_default());
    Ok(history::count_since(tx, job.id, EventKind::Stalled, since)? > 0)
}

fn announce(tx: &mut Tx<'_>, job: &Job, why: &str) -> Result<(), DbError> {
    if is_announced(tx, job)? {
        return Ok(());
    }
    history::record(tx, job.id, EventKind::Stalled, why)?;
    post::post_notice(tx, job.context(tx.now), &Notice::Stalled { job: job.id, why: why.into() })
}
