//! The group commit: all that a worker has learnt since its last one, fenced host by host.

use std::collections::BTreeMap;

use super::leases::{self, Handover};
use super::ledger::Ledger;
use super::settle::settle;
use super::sql::Tx;
use super::value::values;
use super::{Cause, Result, Store};
use crate::fetch::StoredCookie;
use crate::model::failure::Failure;
use crate::model::host::{Courtesy, Lease, Outage};
use crate::model::request::{Outcome, Request, State};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::model::{HostId, JobId, QueueId, RequestId, WorkerId};
use crate::parse::robots::Robots;

pub struct HostReport {
    pub lease: Lease,
    pub courtesy: Courtesy,
    pub queues: Vec<QueueReport>,
    /// Give up the lease, and with it every request of this host that is still claimed.
    pub release: bool,
}

pub struct QueueReport {
    pub job: JobId,
    pub queue: QueueId,
    pub outcomes: Vec<(Request, Outcome)>,
    /// Suspects that are about to be handled alone.
    pub marks: Vec<RequestId>,
    /// Newly read.
    pub robots: Option<Robots>,
    pub outage: Option<Outage>,
    /// The origin has failed its last probe, and all that waits for it is dead.
    pub abandon: Option<Failure>,
    /// A site, and its cookies that have changed.
    pub cookies: Option<(String, Vec<StoredCookie>)>,
}

impl QueueReport {
    pub fn new(job: JobId, queue: QueueId) -> Self {
        Self {
            job,
            queue,
            outcomes: Vec::new(),
            marks: Vec::new(),
            robots: None,
            outage: None,
            abandon: None,
            cookies: None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Receipt {
    /// Hosts that are no longer this worker's. Nothing was written for them.
    pub fenced: Vec<HostId>,
    /// Queues that gained a waiting request, and when the earliest of those is due.
    pub woken: BTreeMap<QueueId, Timestamp>,
    /// Links that the store now holds, each with its depth.
    pub known: Vec<(JobId, Vec<(Fingerprint, u32)>)>,
}

impl Store {
    /// Safe to repeat, if nothing has been claimed in between.
    pub fn commit(&mut self, worker: WorkerId, reports: &[HostReport]) -> Result<Receipt> {
        self.write(|tx| {
            let mut receipt = Receipt::default();
            let mut by_job: BTreeMap<JobId, Vec<&QueueReport>> = BTreeMap::new();
            let mut released = Vec::new();
            for report in reports {
                if save_courtesy(tx, worker, report)? {
                    report.queues.iter().for_each(|queue| by_job.entry(queue.job).or_default().push(queue));
                    released.extend(report.release.then_some(report.lease.host));
                } else {
                    receipt.fenced.push(report.lease.host);
                }
            }
            for (job, queues) in by_job {
                let mut ledger = Ledger::open(tx, job)?;
                let outcomes: Vec<_> = queues.iter().flat_map(|queue| &queue.outcomes).collect();
                receipt.known.push((job, settle(tx, &mut ledger, &outcomes)?));
                queues.into_iter().try_for_each(|queue| save_queue(tx, &mut ledger, queue))?;
                receipt.woken.extend(ledger.close(tx)?);
            }
            leases::release(tx, &released, Handover::Clean)?;
            Ok(receipt)
        })
    }
}

/// The fence: this changes a row only if the lease still stands.
fn save_courtesy(tx: &mut Tx<'_>, worker: WorkerId, report: &HostReport) -> Result<bool, Cause> {
    let HostReport { lease, courtesy, .. } = report;
    let changed = tx.execute(
        "UPDATE hosts SET last_start = $4, delay = $5, penalty = $6, held_until = $7, http1_until = $8
         WHERE id = $1 AND epoch = $2 AND owner = $3",
        &values![
            lease.host,
            lease.epoch,
            worker,
            courtesy.last_start,
            courtesy.delay,
            courtesy.penalty,
            courtesy.held_until,
            courtesy.http1_until
        ],
    )?;
    Ok(changed == 1)
}

fn save_queue(tx: &mut Tx<'_>, ledger: &mut Ledger, report: &QueueReport) -> Result<(), Cause> {
    let QueueReport { queue, outage, .. } = *report;
    tx.execute(
        "UPDATE queues SET probes = $2, next_probe = $3 WHERE id = $1 AND next_probe IS DISTINCT FROM $3",
        &values![queue, outage.map(|outage| outage.probes), outage.map(|outage| outage.next_probe)],
    )?;
    for &request in &report.marks {
        tx.execute("UPDATE requests SET marked = 1 WHERE id = $1 AND status = 'processing'", &values![request])?;
    }
    if let Some(robots) = &report.robots {
        tx.execute(
            "INSERT INTO robots (queue_id, read_at, rules) VALUES ($1, $2, $3) ON CONFLICT (queue_id) DO UPDATE SET read_at = $2, rules = $3",
            &values![queue, tx.now, serde_json::to_string(robots)?],
        )?;
    }
    if let Some((site, cookies)) = &report.cookies {
        cookies.iter().try_for_each(|cookie| save_cookie(tx, &ledger.job.name, site, cookie))?;
    }
    report.abandon.as_ref().map_or(Ok(()), |failure| abandon(tx, ledger, queue, failure))
}

fn save_cookie(tx: &mut Tx<'_>, source: &str, site: &str, cookie: &StoredCookie) -> Result<(), Cause> {
    let key = Fingerprint::of(cookie.key.as_bytes());
    match cookie.value.as_deref() {
        Some(value) => tx.execute(
            "INSERT INTO cookies (source, site, key, name, cookie) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (source, site, key) DO UPDATE SET cookie = $5",
            &values![source, site, &key, cookie.key.as_str(), value],
        ),
        None => {
            tx.execute("DELETE FROM cookies WHERE source = $1 AND site = $2 AND key = $3", &values![source, site, &key])
        }
    }?;
    Ok(())
}

fn abandon(tx: &mut Tx<'_>, ledger: &mut Ledger, queue: QueueId, failure: &Failure) -> Result<(), Cause> {
    for state in [State::Queued, State::Failed(failure.reason, tx.now)] {
        let died = tx.execute(
            "UPDATE requests SET status = 'dead', reason = $3, detail = $4, due_at = NULL, updated_at = $5
             WHERE queue_id = $1 AND due_at IS NOT NULL AND status = $2",
            &values![queue, state.status(), failure.reason, failure.detail.as_str(), tx.now],
        )?;
        ledger.job.tally.shift(state, State::Dead(failure.reason), died);
    }
    Ok(())
}
