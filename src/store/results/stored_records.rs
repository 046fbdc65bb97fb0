//! Reading a job's whole records.

use super::saved_files::fill_in_paths;
use crate::model::failure::Reason;
use crate::model::mask::mask_keys;
use crate::model::request::{RedirectChain, RequestKind};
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

    /// The job's records, and then a row for each dead page of a list entry, with its error in `error_field`.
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
            loop {
                let dead = self.read(|tx| dead_requests_after(tx, job, last_dead))?;
                let Some(last) = dead.last() else { return Ok(Vec::new()) };
                last_dead = last.id;
                let rows = self.read(|tx| dead_entry_rows(tx, job, &dead, error_field))?;
                if !rows.is_empty() {
                    return Ok(rows);
                }
            }
        })
    }
}

/// A dead request that is a list entry, or may descend from one.
struct DeadRequest {
    id: RequestId,
    /// One that has been redirected to another origin has died there, and goes by its first URL.
    url: String,
    data: RequestData,
    kind: RequestKind,
    died_at: Timestamp,
    error: String,
}

fn dead_requests_after(tx: &mut Tx<'_>, job: JobId, after: RequestId) -> Result<Vec<DeadRequest>, DbError> {
    let sql = "SELECT id, url, chain, brief, demand, updated_at, reason, detail FROM requests
               WHERE job_id = $1 AND id > $2 AND status = 'dead'
                 AND (demand = 'listed' OR demand = 'linked' AND brief IS NOT NULL) ORDER BY id LIMIT $3";
    tx.rows(sql, &values![job, after, PAGE_SIZE], |row| {
        let id = row.take()?;
        let own_url = row.take()?;
        Ok(DeadRequest {
            id,
            url: row.take::<RedirectChain>()?.0.first().map_or(own_url, ToString::to_string),
            data: row.take()?,
            kind: row.take()?,
            died_at: row.take()?,
            error: format!("{}: {}", row.take::<Reason>()?, row.take::<Option<String>>()?.unwrap_or_default()),
        })
    })
}

/// An error row for each list entry that these dead requests belong to, with the entry's kept columns.
fn dead_entry_rows(
    tx: &mut Tx<'_>,
    job: JobId,
    requests: &[DeadRequest],
    error_field: &str,
) -> Result<Vec<StoredRecord>, DbError> {
    const WAITING: &str = "SELECT url, brief, demand FROM requests
                           WHERE job_id = $1 AND id IN (SELECT request_id FROM records WHERE job_id = $1 AND awaits = $2)
                           ORDER BY id";
    let mut rows = Vec::new();
    for dead in requests {
        let (pages, error) = match &dead.data.detail {
            Some(detail) => {
                let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?));
                let error = format!("{}, on the detail page {}", dead.error, dead.url);
                (tx.rows(WAITING, &values![job, detail.key], read)?, error)
            }
            None => (vec![(dead.url.clone(), dead.data.clone(), dead.kind)], dead.error.clone()),
        };
        for (url, data, kind) in pages {
            if kind == RequestKind::Listed || !data.columns.is_empty() {
                let mut fields = data.columns.clone();
                fields.insert(error_field.into(), mask_keys(&error).into());
                let fields = serde_json::to_string(&fields)?;
                rows.push(StoredRecord { url, rule: None, fetched_at: dead.died_at, fields, seen: None });
            }
        }
    }
    Ok(rows)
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
