//! A worker's heartbeat: renewing its lease, and taking its share of hosts.

use std::time::Duration;

use super::membership;
use crate::model::{HostId, JobId, WorkerId};
use crate::protocol::LeaseUpdate;
use crate::store::db::{Result, Row, Store, migrate, values};
use crate::store::fleet::activity::WorkerActivity;
use crate::store::fleet::leases::{ask_for_hosts, cancel_host_requests, held_queues, take_share};
use crate::store::fleet::liveness;

impl Store {
    /// Renews a worker's lease, assigns it to `jobs`, and leases it up to `room` more hosts. Returns `None` if the
    /// worker has been removed, and must join again.
    pub fn renew(
        &mut self,
        worker: WorkerId,
        lease: Duration,
        jobs: &[JobId],
        room: usize,
        worker_activity: &WorkerActivity,
    ) -> Result<Option<LeaseUpdate>> {
        self.write(|tx| {
            // A newer release may have migrated it since, and what this one wrote would then lose data.
            migrate::check_format(tx)?;
            membership::remove_dead_workers(tx)
        })?;
        self.write(|tx| {
            if !liveness::extend_lease(tx, worker, lease)? {
                return Ok(None);
            }
            tx.send(
                "UPDATE workers SET doings = $2 WHERE id = $1",
                [values![worker, serde_json::to_string(worker_activity)?]],
            )?;
            let mut holdings = LeaseUpdate::default();
            for (done, &job) in jobs.iter().enumerate() {
                let room = (room - holdings.gained.len()).div_ceil(jobs.len() - done);
                take_share(tx, worker, job, room, &mut holdings)?;
            }
            // A turn that was kept for this worker, and that it did not take, goes to whoever wants it.
            cancel_host_requests(tx, worker)?;
            for &job in jobs {
                ask_for_hosts(tx, worker, job)?;
                holdings.queues.extend(held_queues(tx, worker, job)?);
            }
            let asked_for = "SELECT id FROM hosts WHERE wanted_by IS NOT NULL AND owner = $1";
            holdings.hand_back.extend(tx.rows(asked_for, &values![worker], Row::take::<HostId>)?);
            // Last, since hosts are always locked before jobs.
            membership::assign(tx, worker, jobs)?;
            Ok(Some(holdings))
        })
    }
}
