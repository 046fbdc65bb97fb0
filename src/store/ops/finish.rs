//! Closing a job's transaction, which is the only place where a job gets its verdict.

use std::collections::BTreeMap;

use super::pending_edits::{self, PendingEdit};
use super::removal::{Removal, Stale};
use crate::model::QueueId;
use crate::model::failure::Reason;
use crate::model::history::EventKind;
use crate::model::job::JobStatus;
use crate::model::request::RequestState;
use crate::model::text::clip;
use crate::model::time::Timestamp;
use crate::model::units::counted;
use crate::model::verdict::StopReason;
use crate::store::db::{BATCH_SIZE, DbError, Result, Tx, values};
use crate::store::frontier::requeue;
use crate::store::job::history;
use crate::store::job::row::Job;
use crate::store::job::transaction::JobTransaction;
use crate::store::monitor::{conclude, waiting};
use crate::store::results::omissions;
use crate::store::verdict::{findings, redirects, repair};

/// Ends a [`JobTransaction`]: finishes, halts or reopens the job as its totals require, and saves its row.
///
/// Returns the queues that have gained a waiting request, each with the earliest due time gained.
pub fn close_job(tx: &mut Tx<'_>, mut job_tx: JobTransaction) -> Result<BTreeMap<QueueId, Timestamp>, DbError> {
    if job_tx.as_opened.is_sealed() && job_tx.job.status.is_finished() {
        return Ok(BTreeMap::new());
    }
    reopen_if_work_is_left(&mut job_tx.job, tx.now);
    if job_tx.job.has_pending_edits {
        // Its totals mean nothing until the edits are done.
        job_tx.wake_queues(tx)?;
    } else {
        finish_if_done(tx, &mut job_tx)?;
    }
    if job_tx.job != job_tx.as_opened {
        job_tx.job.save(tx)?;
    }
    Ok(job_tx.wakes)
}

/// Applies the job's limits, and gives it a verdict if it must stop or has nothing left.
fn finish_if_done(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
    if let Some(halt) = job_tx.job.reason_to_halt(tx.now) {
        requeue::recall(tx, job_tx)?;
        give_verdict(tx, &mut job_tx.job, Some(halt))?;
    }
    job_tx.wake_queues(tx)?;
    enforce_page_limit(tx, &mut job_tx.job)?;
    waiting::stop_waiting(tx, job_tx)?;
    if needs_verdict(job_tx) {
        // This may queue some pages again.
        let parents = redirects::review_redirects(tx, job_tx)?;
        if !parents.is_empty() && !job_tx.job.source.is_monitor() {
            pending_edits::begin(tx, job_tx, PendingEdit::Removal(Removal::of(Stale::Children { parents })))?;
        }
        job_tx.wake_queues(tx)?;
    }
    if needs_verdict(job_tx) {
        give_verdict(tx, &mut job_tx.job, None)?;
        tx.execute(
            "UPDATE queues SET due_at = NULL, turn_at = NULL WHERE job_id = $1 AND turn_at IS NOT NULL",
            &values![job_tx.job.id],
        )?;
    }
    Ok(())
}

fn reopen_if_work_is_left(job: &mut Job, now: Timestamp) {
    if (job.stats.left() > 0 || job.has_pending_edits) && job.status.is_finished() && !job.is_halted {
        job.status = JobStatus::Retryable;
        job.findings = Vec::new();
        job.finished_at = None;
        job.resumed_at = now;
    }
}

fn needs_verdict(job_tx: &JobTransaction) -> bool {
    let job = &job_tx.job;
    let has_changed = job.status != JobStatus::Cancelled && *job != job_tx.as_opened;
    job.stats.left() == 0 && job.seeded && !job.has_pending_edits && (job.status.is_runnable() || has_changed)
}

/// Marks the job verified or degraded. One that had finished already keeps its time, and may get another verdict.
fn give_verdict(tx: &mut Tx<'_>, job: &mut Job, halt: Option<StopReason>) -> Result<(), DbError> {
    job.is_halted = halt.is_some();
    job.stats.is_retrying_rules &= job.is_halted;
    omissions::resolve(tx, job)?;
    job.findings = findings::findings(tx, job, halt)?;
    if !job.findings.is_empty() {
        let repair = repair::offer(tx, job)?;
        job.findings.extend(repair);
    }
    if job.source.is_monitor() {
        conclude::conclude(tx, job)?;
    }
    let verdict = if job.findings.is_empty() { JobStatus::Verified } else { JobStatus::Degraded };
    if job.status != verdict {
        history::record(tx, job.id, EventKind::Finished, &describe_end(job, verdict))?;
    }
    job.status = verdict;
    job.finished_at.get_or_insert(tx.now);
    tx.execute("DELETE FROM assignments WHERE job_id = $1", &values![job.id]).map(drop)
}

fn describe_end(job: &Job, verdict: JobStatus) -> String {
    let records = counted(job.stats.records, "record");
    let retries = counted(job.stats.retries, "retry");
    let why = job.findings.first().map(|finding| format!(": {}", clip(&finding.message, 500))).unwrap_or_default();
    format!("as {verdict}, with {records} and {retries}{why}")
}

/// Skips a batch of queued requests, if the job has reached `max_pages`.
fn enforce_page_limit(tx: &mut Tx<'_>, job: &mut Job) -> Result<(), DbError> {
    let Some(max) = job.page_limit() else { return Ok(()) };
    if job.stats.queued == 0 || job.stats.pages_spent() < max {
        return Ok(());
    }
    let skipped = tx.execute(
        "UPDATE requests SET status = 'skipped', reason = $2, detail = $3, due_at = NULL, updated_at = $4
             WHERE job_id = $1 AND id IN (SELECT r.id FROM queues q JOIN requests r ON r.queue_id = q.id
               AND r.due_at = 0
                                          WHERE q.job_id = $1 AND q.turn_at IS NOT NULL LIMIT $5)",
        &values![job.id, Reason::PageLimit, format!("the job reached --max-pages {max}"), tx.now, BATCH_SIZE],
    )?;
    job.stats.shift(RequestState::Queued, RequestState::Skipped(Reason::PageLimit), skipped);
    Ok(())
}
