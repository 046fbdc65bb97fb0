//! What a running job is doing at this moment. Each list is short, whatever the size of the job.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::time::Timestamp;
use crate::model::{JobId, WorkerId};
use crate::store::db::{Result, Row, Store, values};
use crate::store::fleet::activity::{InFlight, MAX_SHOWN};
use crate::store::fleet::liveness::{self, WorkerStatus};

/// The most queues that one query looks at.
const MAX_QUEUES_SCANNED: usize = 2000;

/// A job's requests in flight and its paused hosts.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Activity {
    /// Oldest first.
    pub in_flight: Vec<InFlight>,
    pub paused_hosts: Vec<PausedHost>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PausedHost {
    pub host: String,
    pub until: Timestamp,
    /// The host has sent a `Retry-After`. Otherwise it is paused because it seems to be down.
    pub has_asked: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct HostView {
    pub name: String,
    pub delay_ms: u64,
    /// Extra delay, added because the host has shown signs of overload.
    pub penalty_ms: u64,
    pub paused_until: Option<Timestamp>,
    pub has_asked: bool,
    pub worker: Option<WorkerId>,
}

impl Store {
    /// A few of the job's hosts that have work: paused ones first, then slowed ones, then leased ones.
    pub fn hosts(&mut self, job: JobId) -> Result<Vec<HostView>> {
        let sql = "SELECT h.name, h.delay, h.penalty, CASE
                     WHEN greatest(q.next_probe, h.held_until) > $2 THEN greatest(q.next_probe,
                   h.held_until) END AS pause,
                          h.held_until > $2, h.owner
                   FROM (SELECT * FROM (SELECT host_id, next_probe FROM queues WHERE job_id = $1
                     AND turn_at IS NOT NULL ORDER BY turn_at DESC LIMIT $3) waiting
                         UNION SELECT q.host_id, q.next_probe FROM hosts h CROSS JOIN queues q
                         WHERE h.owner IS NOT NULL AND q.host_id = h.id AND q.job_id = $1) q
                   CROSS JOIN hosts h WHERE h.id = q.host_id
                   ORDER BY pause NULLS LAST, h.penalty DESC, h.owner IS NULL, h.name LIMIT $4";
        let read = |row: &mut Row| {
            Ok(HostView {
                name: row.take()?,
                delay_ms: row.take()?,
                penalty_ms: row.take()?,
                paused_until: row.take()?,
                has_asked: row.take()?,
                worker: row.take()?,
            })
        };
        self.read(|tx| tx.rows(sql, &values![job, tx.now, MAX_QUEUES_SCANNED, MAX_SHOWN], read))
    }

    pub fn activity(&mut self, job: JobId) -> Result<Activity> {
        self.read(|tx| {
            let mut in_flight = in_flight(&liveness::worker_statuses(tx, Some(job))?, job);
            in_flight.truncate(MAX_SHOWN);
            let paused_hosts = tx.rows(
                "SELECT h.name, greatest(q.next_probe, h.held_until), h.held_until > $2
                 FROM (SELECT host_id, next_probe FROM queues WHERE job_id = $1 AND turn_at IS NOT NULL
                 ORDER BY turn_at DESC LIMIT $3) q
                 CROSS JOIN hosts h WHERE h.id = q.host_id AND greatest(q.next_probe, h.held_until) > $2 LIMIT $4",
                &values![job, tx.now, MAX_QUEUES_SCANNED, MAX_SHOWN],
                |row| Ok(PausedHost { host: row.take()?, until: row.take()?, has_asked: row.take()? }),
            )?;
            Ok(Activity { in_flight, paused_hosts })
        })
    }
}

/// The job's requests that these workers have in flight, oldest first.
pub fn in_flight(worker_statuses: &[WorkerStatus], job: JobId) -> Vec<InFlight> {
    let mut all: Vec<_> = worker_statuses
        .iter()
        .filter_map(|status| status.worker_activity.in_flight.get(&job))
        .flatten()
        .cloned()
        .collect();
    all.sort_by_key(|one| one.since);
    all
}
