//! Registering workers, and listing them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::coverage;
use super::liveness::{WorkerStatus, worker_statuses};
use crate::model::health::Liveness;
use crate::model::role::{Role, RoleKind};
use crate::model::time::Timestamp;
use crate::model::{JobId, WorkerId};
use crate::store::db::{DbError, Result, Row, Store, Tx, WorkNotifier, values};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Worker")]
pub struct WorkerView {
    pub id: WorkerId,
    pub role: RoleKind,
    /// The sources that it is limited to, unless it is a `worker` or a `sender`.
    pub sources: Vec<String>,
    pub machine: String,
    pub pid: u32,
    pub version: String,
    pub started_at: Timestamp,
    pub hosts: u64,
    pub jobs: Vec<JobId>,
    pub state: Liveness,
    /// It has stopped fetching until there is room on the disk.
    pub lacks_disk: bool,
}

impl Store {
    pub fn set_role(&mut self, worker: WorkerId, role: &Role) -> Result<()> {
        let sql = "UPDATE workers SET role = $2 WHERE id = $1";
        self.write(|tx| tx.execute(sql, &values![worker, serde_json::to_string(role)?]).map(drop))
    }

    /// Registers a worker that promises nothing beyond what it claims.
    pub fn join(&mut self, lease: Duration, notifier: &Arc<WorkNotifier>) -> Result<WorkerId> {
        self.join_as(&Role::default(), lease, notifier)
    }

    /// Registers a worker, which lives as long as this connection does and it renews within `lease`.
    pub fn join_as(&mut self, role: &Role, lease: Duration, notifier: &Arc<WorkNotifier>) -> Result<WorkerId> {
        let machine = whoami::hostname().unwrap_or_default();
        let worker = self.write(|tx| {
            let sql = "INSERT INTO workers (machine, pid, version, started_at, expires_at, role)
                       VALUES ($1, $2, $3, $4, $5, $6) RETURNING id";
            let version = env!("CARGO_PKG_VERSION");
            let stored_role = serde_json::to_string(role)?;
            let row = values![machine.as_str(), std::process::id(), version, tx.now, tx.now + lease, stored_role];
            let worker = tx.one(sql, &row)?.take()?;
            coverage::end_announcement(tx, role)?;
            tx.database.hold_liveness_lock(worker, notifier)?;
            Ok(worker)
        })?;
        self.limit_stalls(lease);
        Ok(worker)
    }

    /// Keeps a freeze of this process from blocking others for as long as `lease`, if the database can.
    pub fn limit_stalls(&mut self, lease: Duration) {
        self.database.limit_stalls(lease);
    }

    /// Whether the store notifies workers of new work. If not, they have to poll.
    pub fn can_notify(&self) -> bool {
        self.database.can_notify()
    }

    pub fn workers(&mut self) -> Result<Vec<WorkerView>> {
        self.read(|tx| {
            let sql = "SELECT role, machine, pid, version, started_at, (SELECT count(*) FROM hosts WHERE owner = $1)
                       FROM workers WHERE id = $1";
            let worker_statuses = worker_statuses(tx, None)?;
            let view = |WorkerStatus { worker: id, liveness: state, lacks_disk, .. }| {
                let mut row = tx.one(sql, &values![id])?;
                let jobs = jobs_of(tx, id)?.into_iter().collect();
                let role: Role = row.json()?;
                Ok(WorkerView {
                    id,
                    role: role.kind,
                    sources: role.sources,
                    machine: row.take()?,
                    pid: row.take()?,
                    version: row.take()?,
                    started_at: row.take()?,
                    hosts: row.take()?,
                    jobs,
                    state,
                    lacks_disk,
                })
            };
            worker_statuses.into_iter().map(view).collect()
        })
    }
}

pub fn jobs_of(tx: &mut Tx<'_>, worker: WorkerId) -> Result<BTreeSet<JobId>, DbError> {
    Ok(tx
        .rows("SELECT job_id FROM assignments WHERE worker_id = $1", &values![worker], Row::take)?
        .into_iter()
        .collect())
}
