//! Putting claimed or finished requests back in their queues.

use super::request_rows::{RequestRow, RequestRows};
use crate::model::RequestId;
use crate::model::request::RequestState;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::store::db::{BATCH_SIZE, DbError, Result, Row, Tx, values};
use crate::store::job::transaction::JobTransaction;

/// Requeues those of these requests that have succeeded, and gives their number.
pub fn read_again(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, requests: &[Fingerprint]) -> Result<u64, DbError> {
    let mut requeued = 0;
    for some in requests.chunks(BATCH_SIZE) {
        let mut rows = RequestRows::load(tx, job_tx.job.id, some.iter().copied())?;
        for &request in some {
            if let Some(row) = rows.get(request)
                && matches!(row.state, RequestState::Fetched | RequestState::Redirected)
            {
                row.requeue();
                requeued += 1;
            }
        }
        rows.save(tx, job_tx)?;
    }
    Ok(requeued)
}

/// Applies `change` to the next batch of the job's requests. Returns the id to continue after, or `None` at the end.
pub fn update_batch(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    after: RequestId,
    mut change: impl FnMut(&CanonicalUrl, &mut RequestRow),
) -> Result<Option<RequestId>, DbError> {
    let batch: Vec<(RequestId, _, CanonicalUrl)> = tx.rows(
        "SELECT id, fingerprint, url FROM requests WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        &values![job_tx.job.id, after, BATCH_SIZE],
        |row| Ok((row.take()?, row.take()?, row.take()?)),
    )?;
    let mut rows = RequestRows::load(tx, job_tx.job.id, batch.iter().map(|&(_, fingerprint, _)| fingerprint))?;
    for (_, fingerprint, url) in &batch {
        if let Some(row) = rows.get(*fingerprint) {
            change(url, row);
        }
    }
    rows.save(tx, job_tx)?;
    Ok(batch.last().map(|&(id, ..)| id))
}

/// Puts back every claimed request of the job, so that no outcome which is on its way is accepted.
/// The hosts stay with their owners, who may have other jobs there.
pub fn recall(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
    let sql = "SELECT r.fingerprint FROM hosts h CROSS JOIN queues q CROSS JOIN requests r
               WHERE h.owner IS NOT NULL AND q.host_id = h.id AND q.job_id = $1 AND r.queue_id = q.id
                 AND r.status = 'processing'";
    let claimed = tx.rows(sql, &values![job_tx.job.id], Row::take)?;
    let mut rows = RequestRows::load(tx, job_tx.job.id, claimed.iter().copied())?;
    for request in claimed {
        if let Some(row) = rows.get(request) {
            row.state = RequestState::Queued;
            row.crashes.marked = false;
        }
    }
    rows.save(tx, job_tx)
}
