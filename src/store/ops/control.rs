//! Pausing, resuming, cancelling and acknowledging jobs.

use super::finish::close_job;
use crate::model::history::EventKind;
use crate::model::job::{JobCommand, JobStatus};
use crate::model::{JobId, WorkerId};
use crate::store::db::{DbError, Result, Store, Tx, values};
use crate::store::fleet::coverage;
use crate::store::frontier::requeue::recall;
use crate::store::job::history;
use crate::store::job::transaction::JobTransaction;

impl Store {
    /// Pauses, resumes or cancels a job. Returns its status before and after, which are the same if the order does not
    /// apply.
    pub fn control_job(&mut self, job: JobId, command: JobCommand) -> Result<(JobStatus, JobStatus)> {
        self.write(|tx| {
            let job_tx = JobTransaction::open(tx, job)?;
            apply_order(tx, job_tx, command)
        })
    }

    /// Stops a degraded job from needing attention, until it is degraded anew. Returns whether it is such a job.
    pub fn acknowledge(&mut self, job: JobId) -> Result<bool> {
        self.write(|tx| {
            let sql =
                "UPDATE jobs SET acknowledged_at = greatest($2, finished_at) WHERE id = $1 AND status = 'degraded'";
            let is_degraded = tx.execute(sql, &values![job, tx.now])? == 1;
            if is_degraded {
                history::record(tx, job, EventKind::Ordered, "acknowledged")?;
            }
            Ok(is_degraded)
        })
    }

    /// Notes why a worker has left the job to others.
    pub fn note_refusal(&mut self, job: JobId, worker: WorkerId, why: &str) -> Result<()> {
        self.write(|tx| {
            tx.execute("UPDATE jobs SET refusal = $2 WHERE id = $1", &values![job, why])?;
            coverage::record_refusal(tx, job, worker)
        })
    }
}

pub fn apply_order(
    tx: &mut Tx<'_>,
    mut job_tx: JobTransaction,
    command: JobCommand,
) -> Result<(JobStatus, JobStatus), DbError> {
    let before = job_tx.job.status;
    let Some(after) = before.after(command) else { return Ok((before, before)) };
    job_tx.job.status = after;
    job_tx.job.resumed_at = tx.now;
    job_tx.job.finished_at = (after == JobStatus::Cancelled).then_some(tx.now);
    let detail = if command == JobCommand::Resume { "resumed".to_owned() } else { after.to_string() };
    history::record(tx, job_tx.job.id, EventKind::Ordered, &detail)?;
    recall(tx, &mut job_tx)?;
    tx.execute("DELETE FROM assignments WHERE job_id = $1", &values![job_tx.job.id])?;
    close_job(tx, job_tx)?;
    tx.database.notify_workers()?;
    Ok((before, after))
}
