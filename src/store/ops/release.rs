//! Ending leases on hosts, and requeuing the requests that were claimed under them.

use std::collections::BTreeMap;

use super::finish::close_job;
use crate::model::failure::Reason;
use crate::model::request::RequestState;
use crate::model::url::Fingerprint;
use crate::model::{HostId, JobId};
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::frontier::request_rows::{RequestRow, RequestRows};
use crate::store::job::transaction::JobTransaction;

/// How many worker deaths, while a request is handled alone, make it dead.
pub(super) const MAX_STRIKES: u32 = 3;

/// How a lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseEnd {
    /// The owner has reported every request that it sent.
    Clean,
    /// The owner may have sent requests that it has not reported.
    Abrupt,
    /// The owner died, perhaps of one of these requests.
    Death,
}

/// Ends the leases on these hosts, which the caller has locked, and puts their claimed requests back at no cost
/// in attempts.
pub fn release(tx: &mut Tx<'_>, hosts: &[HostId], lease_end: LeaseEnd) -> Result<(), DbError> {
    let found = tx.each(
        "SELECT q.job_id, r.fingerprint FROM queues q CROSS JOIN requests r
         WHERE q.host_id = $1 AND r.queue_id = q.id AND r.status = 'processing'",
        hosts.iter().map(|&host| values![host]),
    )?;
    let mut claimed: BTreeMap<JobId, Vec<Fingerprint>> = BTreeMap::new();
    for mut row in found.into_iter().flat_map(|found| found.rows) {
        claimed.entry(row.take()?).or_default().push(row.take()?);
    }
    for (job, requests) in claimed {
        let mut job_tx = JobTransaction::open(tx, job)?;
        let mut rows = RequestRows::load(tx, job, requests.iter().copied())?;
        for request in requests {
            // It may have been recalled while we waited for the job.
            if let Some(row) = rows.get(request).filter(|row| row.state == RequestState::Processing) {
                put_back(row, lease_end);
            }
        }
        rows.save(tx, &mut job_tx)?;
        close_job(tx, job_tx)?;
    }
    let now = tx.now;
    let is_unclean = lease_end != LeaseEnd::Clean;
    tx.send(
        "UPDATE hosts SET owner = NULL, unclean = $2 WHERE id = $1",
        hosts.iter().map(|&host| values![host, is_unclean]),
    )?;
    // A queue that is skipped keeps a turn that is too early, which does no harm.
    tx.send(
        "UPDATE queues SET turn_at = greatest(due_at, next_probe, $2,
                                              (SELECT greatest(held_until, last_start + delay + penalty)
                                              FROM hosts WHERE id = $1))
         WHERE id IN (SELECT id FROM queues WHERE host_id = $1 AND due_at IS NOT NULL /*! FOR UPDATE SKIP LOCKED */)",
        hosts.iter().map(|&host| values![host, now]),
    )
}

/// Requeues a claimed request, or marks it dead if it keeps killing workers.
fn put_back(row: &mut RequestRow, lease_end: LeaseEnd) {
    let crashes = &mut row.crashes;
    let marked = std::mem::take(&mut crashes.marked);
    if lease_end == LeaseEnd::Death {
        crashes.deaths += 1;
        crashes.strikes += u32::from(marked);
    }
    row.state = RequestState::Queued;
    if crashes.strikes >= MAX_STRIKES {
        let detail = format!("holdfast died {MAX_STRIKES} times in a row while handling this page and no other");
        row.state = RequestState::Dead(Reason::CrashesWorker);
        row.detail = Some(detail);
    }
}
