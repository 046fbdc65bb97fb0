//! Reading a job's whole records.

use super::saved_files::fill_in_paths;
use crate::model::failure::Reason;
use crate::model::mask::mask_keys;
use crate::model::request::RedirectChain;
use crate::model::request_data::RequestData;
use crate::model::time::Timestamp;
use crate::model::{JobId, RequestId};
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

impl StoredRecord {
    pub(in crate::store) fn rule_and_fields(&mut self) -> (Option<&str>, &mut String) {
        (self.rule.as_deref(), &mut self.fields)
    }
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

    /// The job's records, and then a row for each dead list entry: its kept columns, and its error in `error_field`.
    pub fn records_and_dead_entries(
        &mut self,
        job: JobId,
        error_field: &'static str,
    ) -> impl Iterator<Item = Result<StoredRecord>> {
        let mut after = Cursor::default();
        let mut last_dead = RequestId(0);
        paged(move || {
            let records = self.read(|tx| records_after(tx, job, after, PAGE_SIZE))?;
            if let Some((last, _)) = records.last() {
                after = *last;
                return Ok(records.into_iter().map(|(_, record)| record).collect());
            }
            let dead = self.read(|tx| dead_entries_after(tx, job, last_dead, error_field))?;
            last_dead = dead.last().map_or(last_dead, |(last, _)| *last);
            Ok(dead.into_iter().map(|(_, record)| record).collect())
        })
    }
}

/// The dead list entries. One that has been redirected to another origin has died there, and goes by its first URL.
fn dead_entries_after(
    tx: &mut Tx<'_>,
    job: JobId,
    after: RequestId,
    error_field: &str,
) -> Result<Vec<(RequestId, StoredRecord)>, DbError> {
    let sql = "SELECT id, url, chain, brief, updated_at, reason, detail FROM requests
               WHERE job_id = $1 AND id > $2 AND status = 'dead' AND demand = 'listed' ORDER BY id LIMIT $3";
    tx.rows(sql, &values![job, after, PAGE_SIZE], |row| {
        let id = row.take()?;
        let own_url = row.take()?;
        let url = row.take::<RedirectChain>()?.0.first().map_or(own_url, ToString::to_string);
        let mut fields = row.take::<RequestData>()?.columns.clone();
        let fetched_at = row.take()?;
        let error = format!("{}: {}", row.take::<Reason>()?, row.take::<Option<String>>()?.unwrap_or_default());
        fields.insert(error_field.into(), mask_keys(&error).into());
        Ok((id, StoredRecord { url, rule: None, fetched_at, fields: serde_json::to_string(&fields)?, seen: None }))
    })
}

pub fn records_after(
    tx: &mut Tx<'_>,
    job: JobId,
    after: Cursor,
    limit: usize,
) -> Result<Vec<(Cursor, StoredRecord)>, DbError> {
    // Fail if the job has been pruned meanwhile, or it would just seem short.
    let source = Job::load(tx, job)?.source;
    // For `(request_id, id) > (…)`, SQLite would go through a page's records from its first for each batch.
    let of_same_page = "SELECT request_id, id, url, rule, fetched_at, fields FROM records
                        WHERE job_id = $1 AND request_id = $2 AND id > $3 AND awaits IS NULL ORDER BY id LIMIT $4";
    let of_later_pages = "SELECT request_id, id, url, rule, fetched_at, fields FROM records
                          WHERE job_id = $1 AND request_id > $2 AND awaits IS NULL ORDER BY request_id, id LIMIT $3";
    let read = |row: &mut Row| Ok((Cursor(row.take()?, row.take()?), read_record(row)?));
    let mut records = tx.rows(of_same_page, &values![job, after.0, after.1, limit], read)?;
    records.extend(tx.rows(of_later_pages, &values![job, after.0, limit - records.len()], read)?);
    fill_in_paths(tx, &source, records.iter_mut().map(|(_, record)| record.rule_and_fields()))?;
    Ok(records)
}

pub fn read_record(row: &mut Row) -> Result<StoredRecord, DbError> {
    Ok(StoredRecord { url: row.take()?, rule: row.take()?, fetched_at: row.take()?, fields: row.take()?, seen: None })
}
