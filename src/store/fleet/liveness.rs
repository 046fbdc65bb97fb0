//! Which workers are alive, unresponsive or dead.

use std::time::Duration;

use super::activity::WorkerActivity;
use crate::model::health::Liveness;
use crate::model::time::Timestamp;
use crate::model::{JobId, WorkerId};
use crate::store::db::{DbError, Result, Row, Tx, values};

/// Whether a worker is alive, and what it last reported.
pub struct WorkerStatus {
    pub worker: WorkerId,
    pub expires_at: Timestamp,
    pub liveness: Liveness,
    pub worker_activity: WorkerActivity,
    pub lacks_disk: bool,
}

/// Extends a worker's lease. Returns `false` if the worker has been removed.
pub fn extend_lease(tx: &mut Tx<'_>, worker: WorkerId, lease: Duration) -> Result<bool, DbError> {
    Ok(tx.execute("UPDATE workers SET expires_at = $2 WHERE id = $1", &values![worker, tx.now + lease])? == 1)
}

/// The status of the workers on one job, or of all workers.
pub fn worker_statuses(tx: &mut Tx<'_>, job: Option<JobId>) -> Result<Vec<WorkerStatus>, DbError> {
    let read = |row: &mut Row| {
        Ok(WorkerStatus {
            worker: row.take()?,
            expires_at: row.take()?,
            lacks_disk: row.take()?,
            worker_activity: row.json()?,
            liveness: Liveness::Dead,
        })
    };
    let mut statuses = match job {
        None => tx.rows("SELECT id, expires_at, lacks_disk, doings FROM workers ORDER BY id", &[], read)?,
        Some(job) => tx.rows(
            "SELECT id, expires_at, lacks_disk, doings FROM assignments JOIN workers ON id = worker_id
             WHERE job_id = $1",
            &values![job],
            read,
        )?,
    };
    let workers: Vec<_> = statuses.iter().map(|status| status.worker).collect();
    let holds_lock = tx.database.are_present(&workers)?;
    for (status, holds_lock) in statuses.iter_mut().zip(holds_lock) {
        if holds_lock {
            status.liveness = if status.expires_at < tx.now { Liveness::Unresponsive } else { Liveness::Alive };
        }
    }
    Ok(statuses)
}

pub fn any_alive(tx: &mut Tx<'_>) -> Result<bool, DbError> {
    Ok(worker_statuses(tx, None)?.iter().any(|status| status.liveness == Liveness::Alive))
}
