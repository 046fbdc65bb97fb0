//! Gathering the facts by which a job's health is judged.

use super::activity::in_flight;
use crate::model::health::{JobProgress, Liveness};
use crate::model::history::EventKind;
use crate::model::job::{JobKind, JobStatus};
use crate::model::time::Timestamp;
use crate::store::db::{DbError, Result, Row, Tx, values};
use crate::store::fleet::coverage;
use crate::store::fleet::liveness::{self, WorkerStatus};
use crate::store::job::row::Job;
use crate::store::job::{history, snapshot};

/// The most queues that are looked at. They come in the order of their turns, so the first ones are enough.
const MAX_QUEUES_SCANNED: usize = 2000;

/// When some of a job's work was first due on one host.
struct Due {
    at: Timestamp,
    /// A live worker that does not run the job holds the host.
    is_held_by_other: bool,
    /// Another job has claimed requests there.
    is_shared: bool,
}

pub fn job_progress(tx: &mut Tx<'_>, job: &Job) -> Result<JobProgress, DbError> {
    let status = job.status;
    let progress_at = job.last_progress_at.unwrap_or_default();
    let active_at = job.resumed_at.max(progress_at);
    let stall_after = job.source.verify.stall_after;
    let mut job_progress = JobProgress {
        status,
        workers: Liveness::Dead,
        active_at,
        due_at: None,
        stall_after,
        lost_workers: 0,
        is_unattended: false,
        is_left_for_later: false,
        pause_overdue_at: None,
    };
    if status == JobStatus::Paused {
        job_progress.is_unattended = !coverage::is_job_covered(tx, job)?;
        job_progress.pause_overdue_at = pause_overdue_at(tx, job)?;
    }
    if !status.is_runnable() {
        return Ok(job_progress);
    }
    let mut worker_statuses = liveness::worker_statuses(tx, Some(job.id))?;
    job_progress.workers = worker_statuses.iter().map(|worker| worker.liveness).max().unwrap_or(Liveness::Dead);
    worker_statuses.retain(|worker| worker.liveness == Liveness::Alive);
    // Early, since whether a process lives is not part of the transaction's snapshot.
    job_progress.is_unattended = worker_statuses.is_empty() && !coverage::is_job_covered(tx, job)?;
    if worker_statuses.is_empty() || worker_statuses.iter().any(|worker| !worker.lacks_disk) {
        job_progress.due_at = due_at(tx, job, active_at, &worker_statuses)?;
    }
    job_progress.lost_workers = history::count_since(tx, job.id, EventKind::LostWorker, progress_at)?;
    if job_progress.is_unattended && status == JobStatus::Retryable {
        let is_waiting = snapshot::idle_until(tx, job.id, &job.stats)?.is_some_and(|until| until > tx.now);
        job_progress.is_left_for_later = is_waiting && !history::is_disturbed(tx, job.id)?;
    }
    Ok(job_progress)
}

/// When a paused job has kept its source's next run from starting, or has been paused for `stall_after`.
///
/// `None` unless it is a monitor's cycle or a job of a recurring crawl. Any other pause holds up nothing else.
fn pause_overdue_at(tx: &mut Tx<'_>, job: &Job) -> Result<Option<Timestamp>, DbError> {
    let sql = match job.source.job_kind() {
        JobKind::Cycle => "SELECT due_at FROM monitors WHERE source = $1",
        JobKind::Crawl => "SELECT due_at FROM sources WHERE name = $1 AND series = 'crawl' AND due_at IS NOT NULL",
        JobKind::Reextraction => return Ok(None),
    };
    let Some(next_run_at) = tx.value::<Option<Timestamp>>(sql, &values![job.name.as_str()])? else { return Ok(None) };
    // The order to pause has set `resumed_at`.
    let too_long_at = job.resumed_at + job.source.verify.stall_after;
    Ok(Some(next_run_at.map_or(too_long_at, |next_run_at| next_run_at.min(too_long_at))))
}

/// When the job's work became due. `None` if it waits for its turn on a host, or for its list. Work that no wait
/// explains counts as due.
fn due_at(
    tx: &mut Tx<'_>,
    job: &Job,
    active_at: Timestamp,
    live: &[WorkerStatus],
) -> Result<Option<Timestamp>, DbError> {
    const IS_SHARED: &str = "EXISTS (
        SELECT 1 FROM hosts o CROSS JOIN queues other CROSS JOIN requests r
        WHERE o.id = h.id AND o.owner IS NOT NULL AND other.host_id = o.id AND other.job_id <> $1
          AND r.queue_id = other.id AND r.status = 'processing')";
    let read = |row: &mut Row| Ok(Due { at: row.take()?, is_held_by_other: row.take()?, is_shared: row.take()? });
    // A job that nothing runs owes its host one delay. It has no turn to wait for, however busy others keep that host.
    let sql = format!(
        "SELECT greatest(q.due_at, q.next_probe, h.held_until, least(q.turn_at, $4),
                         least(h.last_start, $4) + h.delay + h.penalty),
                EXISTS (SELECT 1 FROM workers w WHERE w.id = h.owner AND w.expires_at >= $2
                        AND NOT EXISTS (SELECT 1 FROM assignments WHERE job_id = $1
                          AND worker_id = w.id)), {IS_SHARED}
         FROM queues q CROSS JOIN hosts h WHERE q.job_id = $1 AND q.turn_at IS NOT NULL AND h.id = q.host_id
         ORDER BY q.turn_at LIMIT $3"
    );
    let unrun_since = live.is_empty().then_some(active_at);
    let waiting = tx.rows(&sql, &values![job.id, tx.now, MAX_QUEUES_SCANNED, unrun_since], read)?;
    // Sending a claimed request again is no progress, and earns no new delay.
    let sql = format!(
        "SELECT greatest(h.held_until, least(h.last_start, $2) + h.delay + h.penalty,
                         (SELECT min(updated_at) FROM requests WHERE queue_id = q.id
                           AND status = 'processing')), 0, {IS_SHARED}
         FROM hosts h CROSS JOIN queues q WHERE h.owner IS NOT NULL AND q.host_id = h.id AND q.job_id = $1
           AND EXISTS (SELECT 1 FROM requests WHERE queue_id = q.id AND status = 'processing') LIMIT $3"
    );
    let claimed = tx.rows(&sql, &values![job.id, active_at, MAX_QUEUES_SCANNED], read)?;
    if !job.seeded && job.stats.left() == 0 {
        return Ok(live.iter().all(|worker| !worker.worker_activity.reads_lists).then_some(Timestamp::EPOCH));
    }
    if claimed.is_empty() && (waiting.is_empty() || job.stats.processing > 0) {
        return Ok(Some(Timestamp::EPOCH));
    }
    let sent_at = in_flight(live, job.id).first().map(|oldest| oldest.since);
    let is_its_turn = |due: &Due| live.is_empty() || !(due.is_held_by_other || due.is_shared && sent_at.is_none());
    Ok(waiting.into_iter().chain(claimed).filter(is_its_turn).map(|due| due.at.max(sent_at.unwrap_or_default())).min())
}
