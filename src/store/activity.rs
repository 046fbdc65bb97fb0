//! What a running job is doing at this moment. Each list is short, whatever the size of the job.

use serde::Serialize;

use super::value::values;
use super::{Result, Store};
use crate::model::JobId;
use crate::model::time::Timestamp;

const SHOWN: usize = 3;
const QUEUES_ASKED: usize = 2000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Activity {
    /// Oldest first.
    pub in_flight: Vec<InFlight>,
    pub paused_hosts: Vec<PausedHost>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InFlight {
    pub url: String,
    /// When a worker claimed it.
    pub since: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct PausedHost {
    pub host: String,
    pub until: Timestamp,
    /// It has sent a `Retry-After`. Otherwise it seems to be down.
    pub has_asked: bool,
}

impl Store {
    pub fn activity(&mut self, job: JobId) -> Result<Activity> {
        self.read(|tx| {
            let in_flight = tx.rows(
                "SELECT r.url, r.updated_at FROM hosts h CROSS JOIN queues q CROSS JOIN requests r
                 WHERE h.owner IS NOT NULL AND q.host_id = h.id AND q.job_id = $1 AND r.queue_id = q.id AND r.status = 'processing'
                 ORDER BY r.updated_at, r.id LIMIT $2",
                &values![job, SHOWN],
                |row| Ok(InFlight { url: row.take()?, since: row.take()? }),
            )?;
            let paused_hosts = tx.rows(
                "SELECT h.name, greatest(q.next_probe, h.held_until), h.held_until > $2
                 FROM (SELECT host_id, next_probe FROM queues WHERE job_id = $1 AND turn_at IS NOT NULL ORDER BY turn_at DESC LIMIT $3) q
                 CROSS JOIN hosts h WHERE h.id = q.host_id AND greatest(q.next_probe, h.held_until) > $2 LIMIT $4",
                &values![job, tx.now, QUEUES_ASKED, SHOWN],
                |row| Ok(PausedHost { host: row.take()?, until: row.take()?, has_asked: row.take()? }),
            )?;
            Ok(Activity { in_flight, paused_hosts })
        })
    }
}
