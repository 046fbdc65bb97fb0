//! Workers joining and leaving a store, and being put out of it when they die or freeze.

use std::time::Duration;

use super::leases::{self, Handover};
use super::ledger::Ledger;
use super::sql::Tx;
use super::value::{Row, values};
use super::{Cause, Result, Store};
use crate::model::health::Liveness;
use crate::model::job::JobStatus;
use crate::model::time::Timestamp;
use crate::model::{JobId, WorkerId};

impl Store {
    /// Registers a worker, which lives as long as this connection does and it renews within `lease`.
    pub fn join(&mut self, lease: Duration) -> Result<WorkerId> {
        self.write(|tx| {
            let sql = "INSERT INTO workers (pid, version, started_at, expires_at) VALUES ($1, $2, $3, $4) RETURNING id";
            let worker =
                tx.one(sql, &values![std::process::id(), env!("CARGO_PKG_VERSION"), tx.now, tx.now + lease])?.take()?;
            tx.database.hold_presence(worker)?;
            Ok(worker)
        })
    }

    /// Gives up all that the worker still holds. A host that it has not released is treated as taken over.
    pub fn leave(&mut self, worker: WorkerId) -> Result<()> {
        self.write(|tx| remove(tx, worker, Handover::Abrupt))
    }
}

pub(super) fn liveness(tx: &mut Tx<'_>, worker: WorkerId, expires_at: Timestamp) -> Result<Liveness, Cause> {
    Ok(match tx.database.is_present(worker)? {
        false => Liveness::Dead,
        true if expires_at < tx.now => Liveness::Unresponsive,
        true => Liveness::Alive,
    })
}

/// Removes every worker that has died or let its lease run out.
pub(super) fn reap(tx: &mut Tx<'_>) -> Result<(), Cause> {
    for (worker, expires_at) in
        tx.rows("SELECT id, expires_at FROM workers ORDER BY id", &[], |row| Ok((row.take()?, row.take()?)))?
    {
        match liveness(tx, worker, expires_at)? {
            Liveness::Dead => remove(tx, worker, Handover::Death)?,
            Liveness::Unresponsive => {
                tracing::warn!("worker {worker} has stopped answering; taking over its hosts");
                remove(tx, worker, Handover::Abrupt)?;
            }
            Liveness::Alive => {}
        }
    }
    Ok(())
}

fn remove(tx: &mut Tx<'_>, worker: WorkerId, handover: Handover) -> Result<(), Cause> {
    let hosts = tx.rows("SELECT id FROM hosts WHERE owner = $1", &values![worker], Row::take)?;
    leases::release(tx, &hosts, handover)?;
    tx.execute("UPDATE hosts SET wanted_by = NULL WHERE wanted_by = $1", &values![worker])?;
    for job in
        tx.rows("SELECT job_id FROM assignments WHERE worker_id = $1 ORDER BY job_id", &values![worker], Row::take)?
    {
        unassign(tx, worker, job)?;
    }
    tx.execute("DELETE FROM workers WHERE id = $1", &values![worker])?;
    tx.database.drop_presence(worker)
}

/// Puts the worker on a job, unless that has finished. Gives the number of workers on it.
pub(super) fn assign(tx: &mut Tx<'_>, worker: WorkerId, job: JobId) -> Result<usize, Cause> {
    let mut ledger = Ledger::open(tx, job)?;
    if !ledger.job.status.is_finished() {
        tx.execute(
            "INSERT INTO assignments (job_id, worker_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            &values![job, worker],
        )?;
        if ledger.job.status != JobStatus::Running {
            (ledger.job.status, ledger.job.resumed_at) = (JobStatus::Running, tx.now);
        }
    }
    ledger.close(tx)?;
    headcount(tx, job)
}

fn unassign(tx: &mut Tx<'_>, worker: WorkerId, job: JobId) -> Result<(), Cause> {
    let mut ledger = Ledger::open(tx, job)?;
    tx.execute("DELETE FROM assignments WHERE job_id = $1 AND worker_id = $2", &values![job, worker])?;
    if ledger.job.status == JobStatus::Running && headcount(tx, job)? == 0 {
        ledger.job.status = JobStatus::Retryable;
    }
    ledger.close(tx).map(drop)
}

fn headcount(tx: &mut Tx<'_>, job: JobId) -> Result<usize, Cause> {
    tx.one("SELECT count(*) FROM assignments WHERE job_id = $1", &values![job])?.take()
}
