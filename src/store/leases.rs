//! Leasing hosts to workers.
//!
//! A host has one owner at a time, which makes politeness that worker's own affair. Each heartbeat takes
//! free hosts that have work due, up to the worker's room and its share of each job, and learns which
//! hosts it should hand back. A lease ends when the worker releases it, dies, or stops renewing.

use std::collections::BTreeMap;
use std::time::Duration;

use super::entries::Entries;
use super::ledger::Ledger;
use super::sql::Tx;
use super::value::{Row, values};
use super::{Cause, Result, Store, workers};
use crate::model::failure::Reason;
use crate::model::host::{Courtesy, Lease, Outage};
use crate::model::request::State;
use crate::model::time::Timestamp;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{HostId, JobId, QueueId, WorkerId};

/// A host is leased this long before its turn, so that the wait between heartbeats delays nothing.
pub const LEASE_AHEAD: Duration = Duration::from_secs(1);
const STRIKES_TO_CONDEMN: u32 = 3;
/// With more hosts due than this, every worker has all that it can hold, and shares do not matter.
const ENOUGH_TO_SHARE: usize = 20_000;

/// How a lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handover {
    /// The owner has reported every request that it sent.
    Clean,
    Abrupt,
    /// The owner died, perhaps of one of these requests.
    Death,
}

#[derive(Debug, Default)]
pub struct Holdings {
    pub gained: Vec<HeldHost>,
    /// Every queue with work waiting, on any of the worker's hosts, for any of its jobs.
    pub queues: Vec<HeldQueue>,
    /// Hosts that another worker has a better claim to.
    pub hand_back: Vec<HostId>,
    /// More hosts are due than the worker has room for.
    pub crowded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct HeldHost {
    pub lease: Lease,
    pub courtesy: Courtesy,
}

#[derive(Clone, Debug)]
pub struct HeldQueue {
    pub host: HostId,
    pub queue: QueueId,
    pub job: JobId,
    pub origin: CanonicalUrl,
    pub due_at: Timestamp,
    pub outage: Option<Outage>,
}

impl Store {
    /// A worker's heartbeat. Gives `None` if it has been put out, and must join again.
    pub fn renew(
        &mut self,
        worker: WorkerId,
        lease: Duration,
        jobs: &[JobId],
        room: usize,
    ) -> Result<Option<Holdings>> {
        self.write(|tx| {
            if tx.execute("UPDATE workers SET expires_at = $2 WHERE id = $1", &values![worker, tx.now + lease])? == 0 {
                return Ok(None);
            }
            workers::reap(tx)?;
            let mut holdings = Holdings::default();
            tx.execute(
                "UPDATE hosts SET wanted_by = NULL WHERE wanted_by = $1 AND owner IS NOT NULL",
                &values![worker],
            )?;
            for (done, &job) in jobs.iter().enumerate() {
                let headcount = workers::assign(tx, worker, job)?;
                let room = (room - holdings.gained.len()).div_ceil(jobs.len() - done);
                take_share(tx, worker, job, headcount, room, &mut holdings)?;
            }
            // A turn that was kept for this worker, and that it did not take, goes to whoever wants it.
            tx.execute("UPDATE hosts SET wanted_by = NULL WHERE wanted_by = $1 AND owner IS NULL", &values![worker])?;
            for &job in jobs {
                ask_for_hosts(tx, worker, job)?;
                holdings.queues.extend(held_queues(tx, worker, job)?);
            }
            holdings.hand_back.extend(tx.rows(
                "SELECT id FROM hosts WHERE wanted_by IS NOT NULL AND owner = $1",
                &values![worker],
                Row::take::<HostId>,
            )?);
            Ok(Some(holdings))
        })
    }
}

fn take_share(
    tx: &mut Tx<'_>,
    worker: WorkerId,
    job: JobId,
    headcount: usize,
    room: usize,
    holdings: &mut Holdings,
) -> Result<(), Cause> {
    let soon = tx.now + LEASE_AHEAD;
    let mut allowed = usize::MAX;
    if headcount > 1 {
        let mine: Vec<HostId> = tx.rows(
            "SELECT DISTINCT h.id FROM hosts h CROSS JOIN queues q WHERE h.owner = $1 AND q.host_id = h.id AND q.job_id = $2 AND q.turn_at <= $3
             ORDER BY h.id",
            &values![worker, job, soon],
            Row::take,
        )?;
        let sql = "SELECT count(DISTINCT host_id) FROM (SELECT host_id FROM queues WHERE job_id = $1 AND turn_at <= $2 LIMIT $3) due";
        let share = tx.one(sql, &values![job, soon, ENOUGH_TO_SHARE])?.take::<usize>()?.div_ceil(headcount);
        holdings.hand_back.extend(mine.iter().skip(share));
        allowed = share.saturating_sub(mine.len());
    }
    let free: Vec<HostId> = tx.rows(
        "SELECT h.id FROM queues q CROSS JOIN hosts h
         WHERE q.job_id = $1 AND q.turn_at <= $2 AND h.id = q.host_id AND h.owner IS NULL AND coalesce(h.wanted_by, $3) = $3
           AND greatest(q.next_probe, h.held_until, h.last_start + h.delay + h.penalty) <= $2
         ORDER BY q.turn_at LIMIT $4",
        &values![job, soon, worker, allowed.min(room + 1)],
        Row::take,
    )?;
    holdings.crowded |= free.len() > room;
    for &host in free.iter().take(room) {
        holdings.gained.extend(acquire(tx, worker, host)?);
    }
    Ok(())
}

fn acquire(tx: &mut Tx<'_>, worker: WorkerId, host: HostId) -> Result<Option<HeldHost>, Cause> {
    // Whatever an unclean owner sent, it sent no later than now, so the next request waits one delay from now.
    let taken = tx.row(
        "UPDATE hosts SET owner = $2, epoch = epoch + 1, wanted_by = NULL, unclean = 0,
                          last_start = CASE WHEN unclean = 1 THEN $3 ELSE least(last_start, $3) END
         WHERE id = $1 AND owner IS NULL
         RETURNING epoch, last_start, delay, penalty, held_until, http1_until",
        &values![host, worker, tx.now],
    )?;
    let Some(mut row) = taken else { return Ok(None) };
    Ok(Some(HeldHost {
        lease: Lease { host, epoch: row.take()? },
        courtesy: Courtesy {
            last_start: row.take()?,
            delay: row.take()?,
            penalty: row.take()?,
            held_until: row.take()?,
            http1_until: row.take()?,
        },
    }))
}

/// Asks for the next turn on hosts that have work due for this job, and an owner that does not run it.
fn ask_for_hosts(tx: &mut Tx<'_>, worker: WorkerId, job: JobId) -> Result<(), Cause> {
    tx.execute(
        "UPDATE hosts SET wanted_by = $1 WHERE id IN (
             SELECT h.id FROM workers w CROSS JOIN hosts h CROSS JOIN queues q
             WHERE w.id NOT IN (SELECT worker_id FROM assignments WHERE job_id = $2) AND w.id <> $1
               AND h.owner = w.id AND h.wanted_by IS NULL
               AND q.host_id = h.id AND q.job_id = $2 AND q.due_at IS NOT NULL AND greatest(q.due_at, q.next_probe) <= $3)",
        &values![worker, job, tx.now],
    )?;
    Ok(())
}

fn held_queues(tx: &mut Tx<'_>, worker: WorkerId, job: JobId) -> Result<Vec<HeldQueue>, Cause> {
    tx.rows(
        "SELECT h.id, q.id, q.origin, q.due_at, q.probes, q.next_probe FROM hosts h CROSS JOIN queues q
         WHERE h.owner = $1 AND q.host_id = h.id AND q.job_id = $2 AND q.due_at IS NOT NULL",
        &values![worker, job],
        |row| {
            Ok(HeldQueue {
                host: row.take()?,
                queue: row.take()?,
                job,
                origin: row.take()?,
                due_at: row.take()?,
                outage: row
                    .take::<Option<_>>()?
                    .zip(row.take()?)
                    .map(|(probes, next_probe)| Outage { probes, next_probe }),
            })
        },
    )
}

/// Takes away every host on which a request of this job is claimed, so that no outcome of those is accepted.
pub(super) fn revoke(tx: &mut Tx<'_>, job: JobId) -> Result<(), Cause> {
    let hosts = tx.rows(
        "SELECT DISTINCT h.id FROM hosts h CROSS JOIN queues q
         WHERE h.owner IS NOT NULL AND q.host_id = h.id AND q.job_id = $1
           AND EXISTS (SELECT 1 FROM requests WHERE queue_id = q.id AND status = 'processing')
         ORDER BY h.id",
        &values![job],
        Row::take,
    )?;
    release(tx, &hosts, Handover::Abrupt)
}

/// Ends the leases on these hosts, and puts their claimed requests back at no cost in attempts.
pub(super) fn release(tx: &mut Tx<'_>, hosts: &[HostId], handover: Handover) -> Result<(), Cause> {
    let mut claimed: BTreeMap<JobId, Vec<Fingerprint>> = BTreeMap::new();
    for &host in hosts {
        let sql = "SELECT q.job_id, r.fingerprint FROM queues q CROSS JOIN requests r
                   WHERE q.host_id = $1 AND r.queue_id = q.id AND r.status = 'processing'";
        for (job, fingerprint) in tx.rows(sql, &values![host], |row| Ok((row.take()?, row.take()?)))? {
            claimed.entry(job).or_default().push(fingerprint);
        }
    }
    for (job, requests) in claimed {
        let mut ledger = Ledger::open(tx, job)?;
        let mut entries = Entries::load(tx, job, requests.iter().copied())?;
        for request in requests {
            entries.get(request).into_iter().for_each(|entry| put_back(entry, handover));
        }
        entries.save(tx, &mut ledger)?;
        ledger.close(tx)?;
    }
    for &host in hosts {
        let sql = "UPDATE hosts SET owner = NULL, unclean = $2 WHERE id = $1 RETURNING greatest(held_until, last_start + delay + penalty)";
        let ready_at: Timestamp = tx.one(sql, &values![host, handover != Handover::Clean])?.take()?;
        tx.execute(
            "UPDATE queues SET turn_at = greatest(due_at, next_probe, $2) WHERE host_id = $1 AND due_at IS NOT NULL",
            &values![host, ready_at.max(tx.now)],
        )?;
    }
    Ok(())
}

fn put_back(entry: &mut super::entries::Entry, handover: Handover) {
    let suspicion = &mut entry.suspicion;
    let marked = std::mem::take(&mut suspicion.marked);
    if handover == Handover::Death {
        suspicion.deaths += 1;
        suspicion.strikes += u32::from(marked);
    }
    entry.state = State::Queued;
    if suspicion.strikes >= STRIKES_TO_CONDEMN {
        let detail = format!("holdfast died {STRIKES_TO_CONDEMN} times in a row while handling this page and no other");
        (entry.state, entry.detail) = (State::Dead(Reason::CrashesWorker), Some(detail));
    }
}
