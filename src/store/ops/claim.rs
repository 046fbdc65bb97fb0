//! Taking requests from the queues of leased hosts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::finish::close_job;
use super::release::MAX_STRIKES;
use crate::fetch::{StoredCookie, site_of};
use crate::model::cost::Cost;
use crate::model::request::{Request, RequestStatus};
use crate::model::time::Timestamp;
use crate::model::{JobId, QueueId, RequestId, WorkerId};
use crate::protocol::{Claim, ClaimRequest};
use crate::store::db::{Access, Bulk, DbError, Result, Row, Store, Tx, values};
use crate::store::job::transaction::JobTransaction;
use crate::store::monitor::cached_pages;

/// How many worker deaths make a request a suspect. One is not enough, since any kill catches whatever is in flight.
const DEATHS_TO_SUSPECT: u32 = 2;
/// When to look again at requests that are due but held back by their job.
const RECHECK: Duration = Duration::from_millis(50);

/// A claim that is being filled, with the request for it.
type PendingClaim<'a> = (&'a ClaimRequest, Claim);

impl Store {
    /// Claims requests from queues. A queue whose host this worker no longer leases is left out of the result.
    pub fn claim(&mut self, worker: WorkerId, claim_requests: &[ClaimRequest]) -> Result<Vec<Claim>> {
        self.transact(Access::Progress, |tx| {
            let leases = tx.each(
                "SELECT q.named FROM queues q JOIN hosts h ON h.id = q.host_id
                 WHERE q.id = $1 AND h.epoch = $2 AND h.owner = $3 /*! FOR UPDATE OF h */",
                claim_requests.iter().map(|wanted| values![wanted.queue, wanted.lease.epoch, worker]),
            )?;
            let mut by_job: BTreeMap<JobId, Vec<PendingClaim<'_>>> = BTreeMap::new();
            for (wanted, lease) in claim_requests.iter().zip(leases) {
                let Some(named) = lease.value()? else { continue };
                let claim = Claim {
                    host: wanted.lease.host,
                    queue: wanted.queue,
                    requests: Vec::new(),
                    asked_at: wanted.asked_at,
                    due_at: None,
                    named,
                    robots: None,
                    cookies: Vec::new(),
                };
                by_job.entry(wanted.job).or_default().push((wanted, claim));
            }
            for (&job, pending_claims) in &mut by_job {
                let mut job_tx = JobTransaction::open(tx, job)?;
                take_requests(tx, &mut job_tx, pending_claims)?;
                find_due_times(tx, &job_tx, pending_claims)?;
                add_robots_and_cookies(tx, &job_tx, pending_claims)?;
                close_job(tx, job_tx)?;
            }
            Ok(by_job.into_values().flatten().map(|(_, claim)| claim).collect())
        })
    }
}

fn take_requests(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    pending_claims: &mut [PendingClaim<'_>],
) -> Result<(), DbError> {
    if !job_tx.job.status.is_runnable() || job_tx.job.has_pending_edits {
        return Ok(());
    }
    let job = job_tx.job.id;
    let now = tx.now;
    let mut claimable = usize::try_from(job_tx.job.claimable()).unwrap_or(usize::MAX);
    let mut starts = Vec::new();
    for (wanted, _) in pending_claims.iter() {
        starts.push(match wanted.probe {
            Some(probe) => probe_start(tx, wanted.queue, probe)?,
            None => RequestId(0),
        });
    }
    let retries = tx.each(
        "SELECT id, url, demand, depth, retries, chain, deaths, brief, place, status FROM requests
         WHERE queue_id = $1 AND due_at > 0 AND due_at <= $2 ORDER BY due_at LIMIT $3",
        pending_claims.iter().map(|(wanted, _)| values![wanted.queue, now, wanted.count]),
    )?;
    // A request that one more death would mark dead is claimed last, so that repeated kills do not all hit it.
    let fresh = tx.each(
        "SELECT id, url, demand, depth, retries, chain, deaths, brief, place, status FROM requests
         WHERE queue_id = $1 AND due_at = 0 AND id >= $2
           AND (strikes < $4 OR NOT EXISTS (SELECT 1 FROM requests WHERE queue_id = $1 AND due_at = 0 AND strikes < $4))
         ORDER BY id LIMIT $3",
        pending_claims
            .iter()
            .zip(starts)
            .map(|((wanted, _), start)| values![wanted.queue, start, wanted.count.min(claimable), MAX_STRIKES - 1]),
    )?;
    for ((wanted, claim), (retries, fresh)) in pending_claims.iter_mut().zip(retries.into_iter().zip(fresh)) {
        let mut retries = retries.read(read_request)?;
        let mut fresh = fresh.read(read_request)?;
        // Retries go first, or they would wait out the whole queue. A probe, though, is best an untried URL.
        fresh.truncate(claimable.min(wanted.count - if wanted.probe.is_some() { 0 } else { retries.len() }));
        retries.truncate(wanted.count - fresh.len());
        claimable -= fresh.len();
        for (request, status) in retries.into_iter().chain(fresh) {
            job_tx.job.stats.claim(status == RequestStatus::Failed, request.kind);
            claim.requests.push(request);
        }
    }
    cached_pages::attach_cached_pages(
        tx,
        &job_tx.job,
        pending_claims.iter_mut().flat_map(|(_, claim)| &mut claim.requests),
    )?;
    let requests = pending_claims.iter().flat_map(|(_, claim)| &claim.requests);
    tx.send_bulk(Bulk::ClaimRequests, requests.map(|request| values![job, request.id, now]))
}

fn read_request(row: &mut Row) -> Result<(Request, RequestStatus), DbError> {
    let request = Request {
        id: row.take()?,
        url: row.take()?,
        kind: row.take()?,
        depth: row.take()?,
        retries: row.take()?,
        chain: row.take()?,
        suspect: row.take::<u32>()? >= DEATHS_TO_SUSPECT,
        data: row.take()?,
        meta: row.take()?,
        cached_page: None,
        cost: Cost::default(),
    };
    Ok((request, row.take()?))
}

/// The id from which to look for a probe. Probes are spread over the queue, so that one broken section of a site is not
/// taken for all of it.
fn probe_start(tx: &mut Tx<'_>, queue: QueueId, spot: u16) -> Result<RequestId, DbError> {
    let mut ends = tx.one(
        "SELECT coalesce((SELECT min(id) FROM requests WHERE queue_id = $1 AND due_at = 0 AND strikes < $2), 0),
                coalesce((SELECT max(id) FROM requests WHERE queue_id = $1 AND due_at = 0 AND strikes < $2), 0)",
        &values![queue, MAX_STRIKES - 1],
    )?;
    let first = ends.take::<i64>()?;
    let last = ends.take::<i64>()?;
    Ok(RequestId(first + (last - first) * i64::from(spot) / i64::from(u16::MAX)))
}

/// Sets each claim's `due_at`, and corrects its queue's stored due time, which may have been too early.
fn find_due_times(
    tx: &mut Tx<'_>,
    job_tx: &JobTransaction,
    pending_claims: &mut [PendingClaim<'_>],
) -> Result<(), DbError> {
    let found = tx.each(
        "SELECT due_at, (SELECT min(due_at) FROM requests WHERE queue_id = $1 AND due_at IS NOT NULL) FROM queues
         WHERE id = $1",
        pending_claims.iter().map(|(wanted, _)| values![wanted.queue]),
    )?;
    let now = tx.now;
    let mut corrections = Vec::new();
    for ((wanted, claim), found) in pending_claims.iter_mut().zip(found) {
        let mut row = found.one()?;
        let noted: Option<Timestamp> = row.take()?;
        let due_at: Option<Timestamp> = row.take()?;
        if noted != due_at {
            corrections.push(values![wanted.queue, due_at, due_at.map(|due| due.max(now))]);
        }
        let held_back = due_at == Some(Timestamp::EPOCH) && job_tx.job.claimable() == 0
            || job_tx.job.has_pending_edits && due_at.is_some_and(|due| due <= now);
        claim.due_at = if held_back { Some(now + RECHECK) } else { due_at };
    }
    tx.send("UPDATE queues SET due_at = $2, turn_at = $3 WHERE id = $1", corrections)
}

fn add_robots_and_cookies(
    tx: &mut Tx<'_>,
    job_tx: &JobTransaction,
    pending_claims: &mut [PendingClaim<'_>],
) -> Result<(), DbError> {
    let firsts: Vec<_> = pending_claims.iter_mut().filter(|(wanted, _)| wanted.first).collect();
    let found = tx.each(
        "SELECT rules, read_at FROM robots WHERE queue_id = $1",
        firsts.iter().map(|(wanted, _)| values![wanted.queue]),
    )?;
    for ((_, claim), found) in firsts.into_iter().zip(found) {
        claim.robots = found.read(|row| Ok((row.json()?, row.take()?)))?.pop();
    }

    // A redirect from another host may come with a cookie that another worker received.
    let site_to_load = |(wanted, claim): &PendingClaim<'_>| {
        let request = claim.requests.iter().find(|request| wanted.first || !request.chain.0.is_empty())?;
        Some(site_of(request.url.as_url()).to_owned())
    };
    let (sites, claims): (Vec<_>, Vec<_>) =
        pending_claims.iter_mut().filter_map(|pending| Some((site_to_load(pending)?, &mut pending.1))).unzip();
    let found = tx.each(
        "SELECT name, cookie FROM cookies WHERE source = $1 AND site = $2 ORDER BY id",
        sites.into_iter().map(|site| values![job_tx.job.name.as_str(), site]),
    )?;
    for (claim, found) in claims.into_iter().zip(found) {
        claim.cookies = found.read(|row| Ok(StoredCookie { key: row.take()?, value: row.take()? }))?;
    }
    Ok(())
}
