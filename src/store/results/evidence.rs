//! The responses of failed attempts, kept so that a person can see what the site really said.

use crate::model::failure::{Evidence, Failure, Reason};
use crate::model::{JobId, RequestId};
use crate::store::db::{DbError, Result, Row, Store, Tx, Value, values};
use crate::store::job::transaction::JobTransaction;

/// How many responses a job keeps of pages that fail a check or refuse the crawler.
const MAX_PER_JOB: usize = 50;
/// How many more it keeps for each kind of ordinary HTTP error. These limits are separate, so that a site's broken
/// links cannot crowd out its 500s, nor those the pages that a repair needs.
const MAX_PER_HTTP_ERROR: usize = 20;

/// A stored response, without its body.
struct Kept {
    request: RequestId,
    http_error: Option<Reason>,
    /// Whether its request has succeeded since.
    is_obsolete: bool,
}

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

/// Stores each failure's evidence in place of any that its request had, as far as the limits allow.
pub fn keep(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, failures: &[(RequestId, &Failure)]) -> Result<(), DbError> {
    if failures.iter().all(|(_, failure)| failure.evidence.is_none()) {
        return Ok(());
    }
    let job = job_tx.job.id;
    let mut kept = list(tx, job)?;
    let mut deleted = Vec::new();
    let mut added = Vec::new();
    for &(request, failure) in failures {
        let Some(Evidence { url, rule, body, is_cut, screenshot }) = failure.evidence.as_deref() else { continue };
        let (http_error, limit) = limit_for(failure.reason);
        for old in kept.extract_if(.., |old| old.request == request || old.is_obsolete) {
            deleted.push(values![job, old.request]);
        }
        if kept.iter().filter(|old| old.http_error == http_error).count() < limit {
            kept.push(Kept { request, http_error, is_obsolete: false });
            let body = Value::Blob(body.into());
            let screenshot = screenshot.as_deref();
            added.push(values![
                job,
                request,
                url.as_str(),
                rule.as_deref(),
                body,
                *is_cut,
                screenshot,
                tx.now,
                http_error
            ]);
        }
    }
    job_tx.job.stats.evidence = kept.len() as u64;
    tx.send("DELETE FROM evidence WHERE job_id = $1 AND request_id = $2", deleted)?;
    tx.send(
        "INSERT INTO evidence (job_id, request_id, url, rule, body, is_cut, screenshot, at, http_error)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING",
        added,
    )
}

/// Says why no response is kept for a request that has failed with this reason and status.
pub fn explain_absence(
    tx: &mut Tx<'_>,
    job: JobId,
    reason: Reason,
    http_status: Option<u16>,
) -> Result<String, DbError> {
    if http_status.is_none() {
        return Ok("no response to this request has arrived".into());
    }
    let has_error_status = http_status.is_some_and(|status| status >= 400);
    if !has_error_status && !reason.is_rule_failure() && reason != Reason::Challenge {
        return Ok(format!("none is kept of a request that fails as {reason}"));
    }
    let (http_error, limit) = limit_for(reason);
    let is_full = list(tx, job)?.iter().filter(|kept| kept.http_error == http_error).count() >= limit;
    Ok(match http_error {
        Some(reason) if is_full => format!("a job keeps only {limit} responses that fail as {reason}"),
        None if is_full => format!("a job keeps only the first {limit} responses that fail a check or are refused"),
        _ => "its body was empty or too slow to arrive, or the job had no room for it at the time".into(),
    })
}

/// The `http_error` under which a failure's evidence is counted, and the most that a job keeps under that.
fn limit_for(reason: Reason) -> (Option<Reason>, usize) {
    if reason.is_http_error() { (Some(reason), MAX_PER_HTTP_ERROR) } else { (None, MAX_PER_JOB) }
}

fn list(tx: &mut Tx<'_>, job: JobId) -> Result<Vec<Kept>, DbError> {
    let sql = "SELECT request_id, http_error,
                      (SELECT count(*) FROM requests WHERE job_id = $1 AND id = e.request_id AND status = 'succeeded')
               FROM evidence e WHERE job_id = $1";
    tx.rows(sql, &values![job], |row| {
        Ok(Kept { request: row.take()?, http_error: row.take()?, is_obsolete: row.take()? })
    })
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
