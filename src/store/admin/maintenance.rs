//! Checking the store, backing it up, and measuring its disk.

use std::path::Path;

use crate::model::JobId;
use crate::model::request::RequestStatus;
use crate::store::db::sqlite::restore;
use crate::store::db::{DbError, Disk, Result, Row, Store, StoreError, Tx, values};
use crate::store::job::row::Job;

impl Store {
    pub fn disk(&mut self) -> Result<Disk> {
        self.without_transaction(|database| database.disk())
    }

    /// The free bytes on the store's disk. For PostgreSQL it is `None`, and the server is not asked.
    pub fn free_space(&mut self) -> Result<Option<u64>> {
        if self.location.file().is_some() { Ok(self.disk()?.free_bytes) } else { Ok(None) }
    }

    /// Copies the store into an empty file, as a SQLite store.
    pub fn back_up(&mut self, to: &Path) -> Result<()> {
        self.read(|tx| tx.database.copy_to(to))?;
        restore::seal(to).map_err(|cause| self.error(cause))
    }

    /// Reads all of the store, and gives what is wrong with it.
    pub fn check(&mut self) -> Result<Vec<String>> {
        let mut faults = self.read(|tx| tx.database.check_integrity())?;
        if faults.is_empty() {
            for job in self.read(|tx| tx.rows("SELECT id FROM jobs ORDER BY id", &[], Row::take))? {
                match self.read(|tx| check_job(tx, job)) {
                    Err(StoreError { cause: DbError::Pruned(_), .. }) => {}
                    Err(StoreError { cause: DbError::Damaged(how), .. }) => {
                        faults.push(format!("job {job} cannot be read: {how}"));
                    }
                    found => faults.extend(found?),
                }
            }
        }
        Ok(faults)
    }
}

/// Compares a job's stored totals with its rows, and describes each difference.
fn check_job(tx: &mut Tx<'_>, id: JobId) -> Result<Vec<String>, DbError> {
    let stats = Job::load(tx, id)?.stats;
    let job = values![id];
    let by_status: Vec<(RequestStatus, u64)> =
        tx.rows("SELECT status, count(*) FROM requests WHERE job_id = $1 GROUP BY status", &job, |row| {
            Ok((row.take()?, row.take()?))
        })?;
    let requests =
        |wanted: RequestStatus| by_status.iter().find(|&&(status, _)| status == wanted).map_or(0, |&(_, count)| count);
    let mut count = |sql| tx.one(sql, &job)?.take::<u64>();
    let by_status =
        stats.counts().by_status().map(|(status, expected)| (format!("{status} requests"), expected, requests(status)));
    let others = [
        ("records", stats.records + stats.partial, count("SELECT count(*) FROM records WHERE job_id = $1")?),
        (
            "queues with work and no turn",
            0,
            count(
                "SELECT count(*) FROM queues q WHERE job_id = $1 AND turn_at IS NULL AND EXISTS (SELECT 1
                 FROM requests WHERE queue_id = q.id AND due_at IS NOT NULL)",
            )?,
        ),
    ];
    let wrong = by_status
        .into_iter()
        .chain(others.map(|(what, expected, found)| (what.into(), expected, found)))
        .filter(|(_, expected, found)| expected != found);
    Ok(wrong
        .map(|(what, expected, found)| format!("job {id} should have {expected} {what}, and has {found}"))
        .collect())
}
