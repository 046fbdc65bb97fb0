//! Putting claimed or finished requests back in their queues.

use foldhash::HashSet;

use super::request_rows::{RequestRow, RequestRows};
use crate::model::omission::OmissionReason;
use crate::model::request::RequestState;
use crate::model::request_data::RequestData;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{JobId, RequestId};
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

/// Some of a job's requests, in the order of their ids. A pass over all of them takes one batch at a time.
pub struct RequestBatch {
    after: RequestId,
    requests: Vec<BatchedRequest>,
}

struct BatchedRequest {
    id: RequestId,
    identity: Fingerprint,
    url: CanonicalUrl,
    data: RequestData,
}

impl RequestBatch {
    pub fn load(tx: &mut Tx<'_>, job: JobId, after: RequestId) -> Result<Self, DbError> {
        let requests = tx.rows(
            "SELECT id, fingerprint, url, brief FROM requests WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            &values![job, after, BATCH_SIZE],
            |row| Ok(BatchedRequest { id: row.take()?, identity: row.take()?, url: row.take()?, data: row.take()? }),
        )?;
        Ok(Self { after, requests })
    }

    /// The id to continue after, or `None` at the end.
    pub fn cursor(&self) -> Option<RequestId> {
        self.requests.get(BATCH_SIZE - 1).map(|last| last.id)
    }

    pub fn urls(&self) -> impl Iterator<Item = &CanonicalUrl> {
        self.requests.iter().map(|request| &request.url)
    }

    /// Applies `change` to each request, and saves them.
    pub fn update(
        &self,
        tx: &mut Tx<'_>,
        job_tx: &mut JobTransaction,
        mut change: impl FnMut(&CanonicalUrl, &RequestData, &mut RequestRow),
    ) -> Result<(), DbError> {
        let mut rows = RequestRows::load(tx, job_tx.job.id, self.requests.iter().map(|request| request.identity))?;
        for BatchedRequest { identity, url, data, .. } in &self.requests {
            if let Some(row) = rows.get(*identity) {
                change(url, data, row);
            }
        }
        rows.save(tx, job_tx)
    }

    /// Requeues the chosen pages that have an omission which degrades, and gives their number.
    pub fn read_incomplete_again(
        &self,
        tx: &mut Tx<'_>,
        job_tx: &mut JobTransaction,
        is_chosen: impl Fn(&CanonicalUrl) -> bool,
    ) -> Result<u64, DbError> {
        let Some(last) = self.requests.last() else { return Ok(0) };
        let sql = "SELECT DISTINCT request_id, loss FROM omissions WHERE job_id = $1 AND request_id > $2 AND request_id <= $3";
        let omissions: Vec<(RequestId, OmissionReason)> =
            tx.rows(sql, &values![job_tx.job.id, self.after, last.id], |row| Ok((row.take()?, row.take()?)))?;
        let incomplete: HashSet<_> =
            omissions.into_iter().filter(|(_, loss)| loss.degrades()).map(|(id, _)| id).collect();
        let pages = self.requests.iter().filter(|request| incomplete.contains(&request.id) && is_chosen(&request.url));
        read_again(tx, job_tx, &pages.map(|request| request.identity).collect::<Vec<_>>())
    }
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
