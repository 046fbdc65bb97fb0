//! Giving up on the requests that a cycle would wait too long for. The next cycle will try them again.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::QueueId;
use crate::model::failure::Reason;
use crate::model::request::RequestState;
use crate::model::request_data::RequestMeta;
use crate::model::time::Timestamp;
use crate::model::units::duration;
use crate::model::url::Fingerprint;
use crate::store::db::{BATCH_SIZE, DbError, Result, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::job::snapshot;
use crate::store::job::transaction::JobTransaction;

/// A request that is waiting for its due time.
struct WaitingRequest {
    request: Fingerprint,
    queue: QueueId,
    is_excused: bool,
    failure: Option<(Reason, String)>,
}

/// Marks a cycle's waiting requests as dead, when it has nothing else to do. If the wait would outlast `max_wait`, that
/// is all of them. Otherwise it is the excused ones, once no other request is left.
pub fn stop_waiting(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
    let job = &mut job_tx.job;
    let now = tx.now;
    if !(job.source.is_monitor() && job.status.is_runnable() && job.seeded) {
        return Ok(());
    }
    let Some(due) = snapshot::idle_until(tx, job.id, &job.stats)?.filter(|&due| due > now) else { return Ok(()) };
    let since = job.resumed_at.max(*job.stats.waiting_since.get_or_insert(now));
    let is_too_long = due > since + job.source.retry.max_wait;
    loop {
        let waiters = waiters(tx, job_tx)?;
        if waiters.is_empty() || !is_too_long && waiters.iter().any(|waiter| !waiter.is_excused) {
            return Ok(());
        }
        end(tx, job_tx, &waiters, due)?;
    }
}

fn waiters(tx: &mut Tx<'_>, JobTransaction { job, .. }: &JobTransaction) -> Result<Vec<WaitingRequest>, DbError> {
    let sql = "SELECT r.fingerprint, q.id, r.brief, r.place, r.reason, r.detail FROM queues q CROSS JOIN requests r
               WHERE q.job_id = $1 AND r.queue_id = q.id AND r.due_at IS NOT NULL LIMIT $2";
    tx.rows(sql, &values![job.id, BATCH_SIZE], |row| {
        Ok(WaitingRequest {
            request: row.take()?,
            queue: row.take()?,
            is_excused: job.source.excuses(&row.take()?, row.take::<Option<Arc<RequestMeta>>>()?.as_deref()),
            failure: row.take::<Option<_>>()?.zip(row.take()?),
        })
    })
}

fn end(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    waiters: &[WaitingRequest],
    due: Timestamp,
) -> Result<(), DbError> {
    let mut requests = RequestRows::load(tx, job_tx.job.id, waiters.iter().map(|waiter| waiter.request))?;
    let of_origin: HashMap<_, _> =
        waiters.iter().filter_map(|waiter| Some((waiter.queue, waiter.failure.as_ref()?))).collect();
    let max_wait = duration(job_tx.job.source.retry.max_wait);
    for waiter in waiters {
        let (reason, detail) = match (&waiter.failure, of_origin.get(&waiter.queue)) {
            (Some((reason, detail)), _) => (*reason, detail.clone()),
            (None, Some((reason, detail))) => (*reason, format!("its host is paused: {detail}")),
            (None, None) => (Reason::RateLimited, format!("its host has asked to be left alone until {due:.0}")),
        };
        let why = if waiter.is_excused {
            String::new()
        } else {
            format!("; the wait would be longer than max_wait of {max_wait}")
        };
        let row = requests
            .get(waiter.request)
            .ok_or_else(|| DbError::Damaged("a request cannot be found by its identity".into()))?;
        row.state = RequestState::Dead(reason);
        row.detail = Some(detail + &why);
    }
    requests.save(tx, job_tx)
}
