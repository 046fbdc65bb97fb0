//! Leasing hosts to workers.
//!
//! A host has one owner at a time, so that worker alone enforces its politeness. Each heartbeat takes free hosts that
//! have work due, up to the worker's capacity and its share of each job, and learns which hosts it should hand back.
//! A lease ends when the worker releases it, dies, or stops renewing.

use crate::model::host::{Lease, Outage, Politeness};
use crate::model::{HostId, JobId, WorkerId};
use crate::protocol::{HeldHost, HeldQueue, LEASE_AHEAD, LeaseUpdate};
use crate::store::db::{DbError, Result, Row, Tx, values};

/// With more hosts due than this, every worker has all that it can hold, and shares do not matter.
const ENOUGH_TO_SHARE: usize = 20_000;

/// Leases free hosts up to the worker's share of the job, and lists those that it holds beyond that share.
pub fn take_share(
    tx: &mut Tx<'_>,
    worker: WorkerId,
    job: JobId,
    room: usize,
    holdings: &mut LeaseUpdate,
) -> Result<(), DbError> {
    let soon = tx.now + LEASE_AHEAD;
    let others: usize = tx
        .one("SELECT count(*) FROM assignments WHERE job_id = $1 AND worker_id <> $2", &values![job, worker])?
        .take()?;
    let mut allowed = usize::MAX;
    let mut owed = 0;
    if others > 0 {
        let mine: Vec<HostId> = tx.rows(
            "SELECT DISTINCT h.id FROM hosts h CROSS JOIN queues q
             WHERE h.owner = $1 AND q.host_id = h.id AND q.job_id = $2 AND q.turn_at <= $3
             ORDER BY h.id",
            &values![worker, job, soon],
            Row::take,
        )?;
        let sql = "SELECT count(DISTINCT host_id)
                   FROM (SELECT host_id FROM queues WHERE job_id = $1 AND turn_at <= $2 LIMIT $3) due";
        let due: usize = tx.one(sql, &values![job, soon, ENOUGH_TO_SHARE])?.take()?;
        let share = due.div_ceil(others + 1);
        // Hosts come and go all the time, and each small imbalance is not worth new connections.
        let list = if mine.len() > share + share / 4 + 1 { &mut holdings.surplus } else { &mut holdings.hand_back };
        list.extend(mine.iter().skip(share));
        allowed = share.saturating_sub(mine.len());
        owed = (due / (others + 1)).saturating_sub(mine.len());
    }
    let free: Vec<HostId> = tx.rows(
        "SELECT h.id FROM queues q CROSS JOIN hosts h
         WHERE q.job_id = $1 AND q.turn_at <= $2 AND h.id = q.host_id AND h.owner IS NULL
           AND coalesce(h.wanted_by, $3) = $3
           AND greatest(q.next_probe, h.held_until, h.last_start + h.delay + h.penalty) <= $2
         ORDER BY q.turn_at LIMIT $4 /*! FOR UPDATE OF h SKIP LOCKED */",
        &values![job, soon, worker, allowed.min(room + 1)],
        Row::take,
    )?;
    holdings.is_short |= free.len() < owed.min(room);
    holdings.crowded |= free.len() > room;
    holdings.gained.extend(acquire(tx, worker, &free[..room.min(free.len())])?);
    Ok(())
}

fn acquire(tx: &mut Tx<'_>, worker: WorkerId, hosts: &[HostId]) -> Result<Vec<HeldHost>, DbError> {
    let now = tx.now;
    // Whatever an unclean owner sent, it sent no later than now, so the next request waits one delay from now.
    let taken = tx.each(
        "UPDATE hosts SET owner = $2, epoch = epoch + 1, wanted_by = NULL, unclean = 0,
                          last_start = CASE WHEN unclean = 1 THEN $3 ELSE least(last_start, $3) END
         WHERE id = $1 AND owner IS NULL
         RETURNING id, epoch, last_start, delay, penalty, held_until, http1_until",
        hosts.iter().map(|&host| values![host, worker, now]),
    )?;
    let read = |mut row: Row| {
        Ok(HeldHost {
            lease: Lease { host: row.take()?, epoch: row.take()? },
            politeness: Politeness {
                last_start: row.take()?,
                delay: row.take()?,
                penalty: row.take()?,
                held_until: row.take()?,
                http1_until: row.take()?,
            },
        })
    };
    taken.into_iter().flat_map(|taken| taken.rows).map(read).collect()
}

/// Withdraws the worker's requests for other workers' hosts. Locked rows are skipped, and left to the next heartbeat.
pub fn cancel_host_requests(tx: &mut Tx<'_>, worker: WorkerId) -> Result<(), DbError> {
    let sql = "UPDATE hosts SET wanted_by = NULL
               WHERE id IN (SELECT id FROM hosts WHERE wanted_by = $1 /*! FOR UPDATE SKIP LOCKED */)";
    tx.send(sql, [values![worker]])
}

/// Asks for the next turn on hosts that have work due for this job, and an owner that does not run it.
pub fn ask_for_hosts(tx: &mut Tx<'_>, worker: WorkerId, job: JobId) -> Result<(), DbError> {
    tx.send(
        "UPDATE hosts SET wanted_by = $1 WHERE id IN (
             SELECT h.id FROM workers w CROSS JOIN hosts h CROSS JOIN queues q
             WHERE w.id NOT IN (SELECT worker_id FROM assignments WHERE job_id = $2) AND w.id <> $1
               AND h.owner = w.id AND h.wanted_by IS NULL
               AND q.host_id = h.id AND q.job_id = $2 AND q.due_at IS NOT NULL
                 AND greatest(q.due_at, q.next_probe) <= $3
             /*! FOR UPDATE OF h SKIP LOCKED */)",
        [values![worker, job, tx.now]],
    )
}

pub fn held_queues(tx: &mut Tx<'_>, worker: WorkerId, job: JobId) -> Result<Vec<HeldQueue>, DbError> {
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
