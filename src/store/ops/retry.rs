//! Retrying a job's requests because the user asks.

use super::finish::close_job;
use crate::model::history::EventKind;
use crate::model::request::RequestState;
use crate::model::time::Timestamp;
use crate::model::{JobId, RequestId};
use crate::store::db::{BATCH_SIZE, Result, Row, Store, let_others_write, values};
use crate::store::frontier::logins;
use crate::store::frontier::requeue::RequestBatch;
use crate::store::job::history;
use crate::store::job::transaction::JobTransaction;
use crate::store::query::requests::RequestFilter;
use crate::store::results::evidence;

impl Store {
    /// Requeues the dead requests that pass the filter, and the pages that have lost something, and gives their number.
    /// A job that has stopped early goes on. One that had ended gets its whole deadline again.
    /// It takes several transactions if there are many.
    pub fn retry(&mut self, job: JobId, filter: &RequestFilter) -> Result<u64> {
        let mut cursor = Some(RequestId(0));
        let mut total = 0;
        while let Some(after) = cursor {
            let requeued;
            (cursor, requeued) = self.write(|tx| {
                let mut job_tx = JobTransaction::open(tx, job)?;
                let mut requeued = 0;
                let was_halted = job_tx.job.is_halted;
                job_tx.lift_halt();
                let was_failing = job_tx.job.stats.failing_rules().next().is_some();
                let batch = RequestBatch::load(tx, job, after)?;
                batch.update(tx, &mut job_tx, |url, _, row| {
                    if matches!(row.state, RequestState::Dead(reason) if filter.passes(url.as_str(), Some(reason))) {
                        row.requeue();
                        requeued += 1;
                    }
                })?;
                job_tx.job.stats.is_retrying_rules |= was_failing && requeued > 0;
                requeued += batch.read_incomplete_again(tx, &mut job_tx, |url| filter.passes(url.as_str(), None))?;
                let is_retried = was_halted || requeued > 0;
                if is_retried && job_tx.job.status.is_finished() {
                    job_tx.job.retried_at = Some(tx.now);
                }
                if is_retried && total == 0 {
                    let scope = filter.reason.map(|reason| format!(" the requests that were dead as {reason}"));
                    history::record(tx, job, EventKind::Ordered, &format!("retried{}", scope.unwrap_or_default()))?;
                    logins::forget_failures(tx, &job_tx.job.name)?;
                }
                evidence::sweep(tx, &mut job_tx)?;
                for queue in close_job(tx, job_tx)?.into_keys() {
                    tx.execute(
                        "UPDATE queues SET probes = NULL, next_probe = NULL, turn_at = $2 WHERE id = $1",
                        &values![queue, tx.now],
                    )?;
                    tx.execute("DELETE FROM robots WHERE queue_id = $1", &values![queue])?;
                }
                tx.database.notify_workers()?;
                Ok((batch.cursor(), requeued))
            })?;
            total += requeued;
            let_others_write();
        }
        Ok(total)
    }

    /// Makes every retry and probe of the job due now. A host's `Retry-After` still holds.
    /// It takes several transactions if there are many.
    pub fn retry_now(&mut self, job: JobId) -> Result<()> {
        let asked_at = self.now()?;
        while self.bring_retries_forward(job, asked_at)? == BATCH_SIZE {
            let_others_write();
        }
        Ok(())
    }

    /// Makes a batch of retries due, and gives their number. Those that have failed again since `asked_at` keep their
    /// waits.
    fn bring_retries_forward(&mut self, job: JobId, asked_at: Timestamp) -> Result<usize> {
        self.write(|tx| {
            let job_tx = JobTransaction::open(tx, job)?;
            let now = tx.now;
            let retries: Vec<RequestId> = tx.rows(
                "SELECT r.id FROM queues q CROSS JOIN requests r
                 WHERE q.job_id = $1 AND r.queue_id = q.id AND r.due_at > $2 AND r.updated_at <= $3 LIMIT $4",
                &values![job, now, asked_at, BATCH_SIZE],
                Row::take,
            )?;
            let sql = "UPDATE requests SET due_at = $3 WHERE job_id = $1 AND id = $2";
            tx.each(sql, retries.iter().map(|&request| values![job, request, now]))?;
            let parameters = values![job, now];
            tx.execute("UPDATE queues SET next_probe = $2 WHERE job_id = $1 AND next_probe > $2", &parameters)?;
            tx.execute(
                "UPDATE queues SET due_at = least(due_at, $2), turn_at = $2 WHERE job_id = $1 AND turn_at > $2",
                &parameters,
            )?;
            tx.database.notify_workers()?;
            close_job(tx, job_tx)?;
            Ok(retries.len())
        })
    }
}
