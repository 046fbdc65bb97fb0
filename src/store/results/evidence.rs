//! The responses that failed their checks, kept so that a person can see what the site really said.

use crate::model::failure::Evidence;
use crate::model::{JobId, RequestId};
use crate::store::db::{DbError, Result, Row, Store, Tx, Value, values};
use crate::store::job::transaction::JobTransaction;

const MAX_PER_JOB: u64 = 50;

impl Store {
    pub fn evidence(&mut self, job: JobId, request: RequestId) -> Result<Option<Evidence>> {
        self.read(|tx| {
            let sql = "SELECT url, rule, body, is_cut, screenshot FROM evidence WHERE job_id = $1 AND request_id = $2";
            let read = |row: &mut Row| {
                Ok(Evidence {
                    url: row.take()?,
                    rule: row.take()?,
                    body: row.take()?,
                    is_cut: row.take()?,
                    screenshot: row.take()?,
                })
            };
            Ok(tx.rows(sql, &values![job, request], read)?.pop())
        })
    }
}

/// Stores a request's evidence in place of any that it had, unless the job already has the most allowed.
pub fn keep(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    request: RequestId,
    evidence: &Evidence,
) -> Result<(), DbError> {
    let Evidence { url, rule, body, is_cut, screenshot } = evidence;
    let row = values![
        job_tx.job.id,
        request,
        url.as_str(),
        rule.as_deref(),
        Value::Blob(body.into()),
        *is_cut,
        screenshot.as_deref()
    ];
    let kept = &mut job_tx.job.stats.evidence;
    *kept = kept.saturating_sub(tx.execute("DELETE FROM evidence WHERE job_id = $1 AND request_id = $2", &row[..2])?);
    if *kept < MAX_PER_JOB {
        *kept += tx.execute(
            "INSERT INTO evidence (job_id, request_id, url, rule, body, is_cut, screenshot)
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
            &row,
        )?;
    }
    Ok(())
}

/// Deletes the evidence of requests that are no longer failing, to make room for more.
pub fn sweep(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
    let sql = "DELETE FROM evidence WHERE job_id = $1
                 AND (SELECT reason FROM requests WHERE job_id = $1 AND id = evidence.request_id) IS NULL";
    let kept = &mut job_tx.job.stats.evidence;
    if *kept > 0 {
        *kept = kept.saturating_sub(tx.execute(sql, &values![job_tx.job.id])?);
    }
    Ok(())
}
