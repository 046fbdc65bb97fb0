//! Taking requests from the queues of leased hosts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::Ledger;
use super::sql::{Bulk, Tx};
use super::value::{Row, values};
use super::{Cause, Result, Store};
use crate::fetch::{StoredCookie, site_of};
use crate::model::host::Lease;
use crate::model::request::Request;
use crate::model::time::Timestamp;
use crate::model::{HostId, JobId, QueueId, RequestId, WorkerId};
use crate::parse::robots::Robots;

/// One death is bad luck, and any kill catches whatever is in flight.
const DEATHS_TO_SUSPECT: u32 = 2;
/// When to look again at requests that are due but held back by their job.
const RECHECK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct Want {
    pub lease: Lease,
    pub job: JobId,
    pub queue: QueueId,
    pub count: usize,
    /// The number of the probe, if the origin is down and one request is wanted to try it.
    pub probe: Option<u32>,
    /// The worker has yet to learn this queue's robots.txt and cookies.
    pub first: bool,
}

pub struct Claim {
    pub host: HostId,
    pub queue: QueueId,
    pub requests: Vec<Request>,
    /// When there will be more to claim, as far as is known now.
    pub due_at: Option<Timestamp>,
    pub named: bool,
    pub robots: Option<(Robots, Timestamp)>,
    pub cookies: Vec<StoredCookie>,
}

impl Store {
    /// Gives a claim for each want whose lease still stands.
    pub fn claim(&mut self, worker: WorkerId, wants: &[Want]) -> Result<Vec<Claim>> {
        let mut by_job: BTreeMap<JobId, Vec<&Want>> = BTreeMap::new();
        for want in wants {
            by_job.entry(want.job).or_default().push(want);
        }
        self.write(|tx| {
            let mut claims = Vec::new();
            for (&job, wants) in &by_job {
                let mut ledger = Ledger::open(tx, job)?;
                for want in wants {
                    claims.extend(claim(tx, &mut ledger, worker, want)?);
                }
                ledger.close(tx)?;
            }
            Ok(claims)
        })
    }
}

fn claim(tx: &mut Tx<'_>, ledger: &mut Ledger, worker: WorkerId, want: &Want) -> Result<Option<Claim>, Cause> {
    let &Want { lease, queue, .. } = want;
    let Some(named) = tx.value(
        "SELECT q.named FROM queues q JOIN hosts h ON h.id = q.host_id WHERE q.id = $1 AND h.epoch = $2 AND h.owner = $3",
        &values![queue, lease.epoch, worker],
    )?
    else {
        return Ok(None);
    };

    let (now, claimable) = (tx.now, usize::try_from(ledger.job.claimable()).unwrap_or(usize::MAX));
    let (retries, fresh) = if let Some(probe) = want.probe {
        let fresh = untried(tx, queue, probe, claimable.min(1))?;
        (due_retries(tx, queue, 1 - fresh.len())?, fresh)
    } else {
        // Retries go first, or they would wait out the whole queue.
        let retries = due_retries(tx, queue, want.count)?;
        let fresh = queued(tx, queue, RequestId(0), claimable.min(want.count - retries.len()))?;
        (retries, fresh)
    };
    ledger.job.tally.claim(fresh.len() as u64, retries.len() as u64);
    let requests = [retries, fresh].concat();
    tx.bulk(Bulk::ClaimRequests, requests.iter().map(|request| values![request.id, now]))?;

    let due_at: Option<Timestamp> = tx
        .one("SELECT min(due_at) FROM requests WHERE queue_id = $1 AND due_at IS NOT NULL", &values![queue])?
        .take()?;
    tx.execute(
        "UPDATE queues SET due_at = $2, turn_at = $3 WHERE id = $1 AND due_at IS DISTINCT FROM $2",
        &values![queue, due_at, due_at.map(|due| due.max(now))],
    )?;
    let held_back = due_at == Some(Timestamp::EPOCH) && ledger.job.claimable() == 0;
    let due_at = if held_back { Some(now + RECHECK) } else { due_at };

    let robots = if want.first { robots(tx, queue)? } else { None };
    // A redirect from another host may come with a cookie that another worker received.
    let needs_cookies = requests.iter().find(|request| want.first || !request.chain.0.is_empty());
    let cookies =
        needs_cookies.map_or(Ok(Vec::new()), |request| cookies(tx, &ledger.job.name, site_of(request.url.as_url())))?;
    Ok(Some(Claim { host: lease.host, queue, requests, due_at, named, robots, cookies }))
}

fn read_request(row: &mut Row) -> Result<Request, Cause> {
    Ok(Request {
        id: row.take()?,
        url: row.take()?,
        demand: row.take()?,
        depth: row.take()?,
        retries: row.take()?,
        chain: row.take()?,
        suspect: row.take::<u32>()? >= DEATHS_TO_SUSPECT,
    })
}

fn due_retries(tx: &mut Tx<'_>, queue: QueueId, limit: usize) -> Result<Vec<Request>, Cause> {
    tx.rows(
        "SELECT id, url, demand, depth, retries, chain, deaths FROM requests
         WHERE queue_id = $1 AND due_at > 0 AND due_at <= $2 ORDER BY due_at LIMIT $3",
        &values![queue, tx.now, limit],
        read_request,
    )
}

fn queued(tx: &mut Tx<'_>, queue: QueueId, from: RequestId, limit: usize) -> Result<Vec<Request>, Cause> {
    tx.rows(
        "SELECT id, url, demand, depth, retries, chain, deaths FROM requests
         WHERE queue_id = $1 AND due_at = 0 AND id >= $2 ORDER BY id LIMIT $3",
        &values![queue, from, limit],
        read_request,
    )
}

/// Probes are spread over the queue, so that one broken section of a site is not taken for all of it.
fn untried(tx: &mut Tx<'_>, queue: QueueId, probe: u32, limit: usize) -> Result<Vec<Request>, Cause> {
    const EIGHTHS: [i64; 8] = [8, 4, 6, 2, 7, 3, 5, 1];
    let mut ends = tx.one(
        "SELECT (SELECT min(id) FROM requests WHERE queue_id = $1 AND due_at = 0),
                (SELECT max(id) FROM requests WHERE queue_id = $1 AND due_at = 0)",
        &values![queue],
    )?;
    let (Some(first), Some(last)) = (ends.take::<Option<i64>>()?, ends.take::<Option<i64>>()?) else {
        return Ok(Vec::new());
    };
    queued(tx, queue, RequestId(first + (last - first) * EIGHTHS[probe as usize % EIGHTHS.len()] / 8), limit)
}

fn robots(tx: &mut Tx<'_>, queue: QueueId) -> Result<Option<(Robots, Timestamp)>, Cause> {
    let row = tx.row("SELECT rules, read_at FROM robots WHERE queue_id = $1", &values![queue])?;
    row.map(|mut row| Ok((row.json()?, row.take()?))).transpose()
}

fn cookies(tx: &mut Tx<'_>, source: &str, site: &str) -> Result<Vec<StoredCookie>, Cause> {
    tx.rows(
        "SELECT name, cookie FROM cookies WHERE source = $1 AND site = $2 ORDER BY id",
        &values![source, site],
        |row| Ok(StoredCookie { key: row.take()?, value: row.take()? }),
    )
}
