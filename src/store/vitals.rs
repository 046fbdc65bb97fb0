//! Gathering the facts by which a job's health is judged.

use super::ledger::Job;
use super::sql::Tx;
use super::value::{Row, values};
use super::{Cause, Result, workers};
use crate::model::health::{Liveness, Vitals};
use crate::model::job::JobStatus;
use crate::model::time::Timestamp;

/// Queues are looked at in the order of their turns, so the first few tell.
const QUEUES_ASKED: usize = 2000;

pub(super) fn vitals(tx: &mut Tx<'_>, job: &Job) -> Result<Vitals, Cause> {
    let pulses = workers::pulses(tx, Some(job.id))?;
    let best = pulses.iter().map(|pulse| pulse.liveness).max().unwrap_or(Liveness::Dead);
    let active_at = job.resumed_at.max(job.last_progress_at.unwrap_or_default());
    let lacks_disk =
        best == Liveness::Alive && pulses.iter().all(|pulse| pulse.lacks_disk || pulse.liveness != Liveness::Alive);
    let due_at = if lacks_disk || !job.status.is_runnable() { None } else { due_at(tx, job, active_at)? };
    Ok(Vitals { status: job.status, workers: best, active_at, due_at, stall_after: job.source.verify.stall_after })
}

/// `None` only if all its work is on hosts that other jobs' workers are using. What cannot be explained is due.
fn due_at(tx: &mut Tx<'_>, job: &Job, active_at: Timestamp) -> Result<Option<Timestamp>, Cause> {
    let waiting = tx.rows(
        "SELECT greatest(q.due_at, q.next_probe, h.held_until, h.last_start + h.delay + h.penalty),
                EXISTS (SELECT 1 FROM workers w WHERE w.id = h.owner AND w.expires_at >= $2
                        AND NOT EXISTS (SELECT 1 FROM assignments WHERE job_id = $1 AND worker_id = w.id))
         FROM queues q CROSS JOIN hosts h WHERE q.job_id = $1 AND q.turn_at IS NOT NULL AND h.id = q.host_id ORDER BY q.turn_at LIMIT $3",
        &values![job.id, tx.now, QUEUES_ASKED],
        |row| Ok((row.take::<Timestamp>()?, row.take::<bool>()? && job.status == JobStatus::Running)),
    )?;
    // Sending a claimed request again is no progress, and earns no new delay.
    let claimed: Vec<Timestamp> = tx.rows(
        "SELECT greatest(h.held_until, least(h.last_start, $2) + h.delay + h.penalty) FROM hosts h CROSS JOIN queues q
         WHERE h.owner IS NOT NULL AND q.host_id = h.id AND q.job_id = $1
           AND EXISTS (SELECT 1 FROM requests WHERE queue_id = q.id AND status = 'processing') LIMIT $3",
        &values![job.id, active_at, QUEUES_ASKED],
        Row::take,
    )?;
    let is_unexplained =
        claimed.is_empty() && (waiting.is_empty() || job.tally.processing > 0) || !job.seeded && job.tally.left() == 0;
    let ours = waiting.into_iter().filter(|&(_, is_anothers)| !is_anothers).map(|(due, _)| due);
    Ok(ours.chain(claimed).chain(is_unexplained.then_some(Timestamp::EPOCH)).min())
}
