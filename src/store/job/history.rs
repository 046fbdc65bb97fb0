//! Each job's history, of which the latest part is kept.

use crate::model::JobId;
use crate::model::history::{Event, EventKind};
use crate::model::time::Timestamp;
use crate::store::db::{DbError, Result, Row, Store, Tx, values};

/// How many events of each kind are kept. The limit is for each kind, so that a noisy one cannot crowd out the rest.
const KEPT: usize = 100;

impl Store {
    /// A job's events, oldest first.
    pub fn history(&mut self, job: JobId) -> Result<Vec<Event>> {
        let read = |row: &mut Row| Ok(Event { at: row.take()?, kind: row.take()?, detail: row.take()? });
        self.read(|tx| {
            tx.rows("SELECT at, kind, detail FROM events WHERE job_id = $1 ORDER BY id", &values![job], read)
        })
    }
}

pub fn record(tx: &mut Tx<'_>, job: JobId, kind: EventKind, detail: &str) -> Result<(), DbError> {
    tx.execute(
        "INSERT INTO events (job_id, at, kind, detail) VALUES ($1, $2, $3, $4)",
        &values![job, tx.now, kind, detail],
    )?;
    let sql = "DELETE FROM events WHERE job_id = $1 AND kind = $2
               AND id <= (SELECT id FROM events WHERE job_id = $1 AND kind = $2 ORDER BY id DESC LIMIT 1 OFFSET $3)";
    tx.execute(sql, &values![job, kind, KEPT]).map(drop)
}

/// Whether the job has lost a worker, been recovered or been given an order since a worker last took it up.
pub fn is_disturbed(tx: &mut Tx<'_>, job: JobId) -> Result<bool, DbError> {
    let sql = "SELECT 1 FROM events
               WHERE job_id = $1 AND kind IN ('lost_worker', 'recovered', 'recovered_by_hand', 'ordered')
                 AND id > (SELECT coalesce(max(id), 0) FROM events WHERE job_id = $1 AND kind = 'started') LIMIT 1";
    Ok(tx.row(sql, &values![job])?.is_some())
}

pub fn count_since(tx: &mut Tx<'_>, job: JobId, kind: EventKind, since: Timestamp) -> Result<u32, DbError> {
    tx.one("SELECT count(*) FROM events WHERE job_id = $1 AND kind = $2 AND at >= $3", &values![job, kind, since])?
        .take()
}
