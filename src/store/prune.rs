//! Dropping old jobs and sent messages, so that a source can run for years.

use std::time::Duration;

use super::sql::Tx;
use super::value::values;
use super::{Cause, Result, Store};
use crate::model::JobId;
use crate::model::time::{Timestamp, millis};
use crate::source::Source;

const SENT_MESSAGES_KEPT: Duration = Duration::from_hours(30 * 24);

/// In an order that leaves each statement its rows to go by.
const STATEMENTS: [&str; 13] = [
    "DELETE FROM attempts WHERE request_id IN (SELECT id FROM requests WHERE job_id = $1)",
    "DELETE FROM robots WHERE queue_id IN (SELECT id FROM queues WHERE job_id = $1)",
    "DELETE FROM requests WHERE job_id = $1",
    "DELETE FROM queues WHERE job_id = $1",
    "DELETE FROM records WHERE job_id = $1",
    "DELETE FROM details WHERE job_id = $1",
    "DELETE FROM evidence WHERE job_id = $1",
    "DELETE FROM roots WHERE job_id = $1",
    "DELETE FROM families WHERE job_id = $1",
    "DELETE FROM digests WHERE job_id = $1",
    "DELETE FROM sightings WHERE job_id = $1 AND id > 0",
    "DELETE FROM assignments WHERE job_id = $1",
    "DELETE FROM jobs WHERE id = $1",
];

impl Store {
    /// Drops the source's jobs that are beyond its `keep`, each in a transaction. Its last verified one stays.
    pub fn prune(&mut self, name: &str, source: &Source) -> Result<()> {
        let Some(keep) = source.jobs_kept() else { return Ok(()) };
        while self.write(|tx| prune_one(tx, name, source.is_monitor(), keep))? {}
        Ok(())
    }
}

/// Tells whether there may be more.
fn prune_one(tx: &mut Tx<'_>, name: &str, is_cycle: bool, keep: u32) -> Result<bool, Cause> {
    let sql = "SELECT id FROM jobs WHERE source = $1 AND is_cycle = $2 AND status IN ('verified', 'degraded', 'cancelled')
                 AND id <= (SELECT id FROM jobs WHERE source = $1 AND is_cycle = $2 ORDER BY id DESC LIMIT 1 OFFSET $3)
                 AND id <> (SELECT coalesce(max(id), 0) FROM jobs WHERE source = $1 AND is_cycle = $2 AND status = 'verified')
               ORDER BY id LIMIT 2 /*! FOR UPDATE SKIP LOCKED */";
    let jobs = tx.rows(sql, &values![name, is_cycle, keep], super::value::Row::take::<JobId>)?;
    if let Some(&job) = jobs.first() {
        STATEMENTS.iter().try_for_each(|sql| tx.execute(sql, &values![job]).map(drop))?;
    }
    let long_ago = Timestamp(tx.now.0 - millis(SENT_MESSAGES_KEPT));
    tx.execute("DELETE FROM messages WHERE source = $1 AND sent_at < $2", &values![name, long_ago])?;
    Ok(jobs.len() > 1)
}
