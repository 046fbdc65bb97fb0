//! Reading a job's whole records.

use crate::model::JobId;
use crate::model::time::Timestamp;
use crate::store::db::{Cursor, DbError, PAGE_SIZE, Result, Row, Store, Tx, paged, values};
use crate::store::job::row::Job;

#[derive(Clone, Debug)]
pub struct StoredRecord {
    pub url: String,
    pub rule: Option<String>,
    pub fetched_at: Timestamp,
    /// A JSON object.
    pub fields: String,
    /// For a monitor's item, when it was first met and when last.
    pub seen: Option<[Timestamp; 2]>,
}

impl Store {
    /// The job's whole records, in the order of their requests.
    pub fn records(&mut self, job: JobId) -> impl Iterator<Item = Result<StoredRecord>> {
        let mut after = Cursor::default();
        paged(move || {
            let page = self.read(|tx| records_after(tx, job, after, PAGE_SIZE))?;
            after = page.last().map_or(after, |(last, _)| *last);
            Ok(page.into_iter().map(|(_, record)| record).collect())
        })
    }
}

pub fn records_after(
    tx: &mut Tx<'_>,
    job: JobId,
    after: Cursor,
    limit: usize,
) -> Result<Vec<(Cursor, StoredRecord)>, DbError> {
    // Fail if the job has been pruned meanwhile, or it would just seem short.
    Job::load(tx, job)?;
    let sql = "SELECT request_id, id, url, rule, fetched_at, fields FROM records
               WHERE job_id = $1 AND (request_id, id) > ($2, $3) AND awaits IS NULL ORDER BY request_id, id LIMIT $4";
    tx.rows(sql, &values![job, after.0, after.1, limit], |row| {
        Ok((Cursor(row.take()?, row.take()?), read_record(row)?))
    })
}

pub fn read_record(row: &mut Row) -> Result<StoredRecord, DbError> {
    Ok(StoredRecord { url: row.take()?, rule: row.take()?, fetched_at: row.take()?, fields: row.take()?, seen: None })
}
