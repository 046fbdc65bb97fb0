//! The rows that say what a job's pages have left out, and the totals that go with them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::RequestId;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::{RequestData, RequestMeta};
use crate::model::url::Fingerprint;
use crate::model::verdict::Example;
use crate::store::db::{DbError, Result, Row, StatementResult, Tx, values};
use crate::store::job::row::Job;

/// The page that a record or an omission came from.
#[derive(Clone, Copy, Debug)]
pub struct PageRef {
    pub request: RequestId,
    /// The identity of the page that the request was redirected to.
    pub landing: Option<Fingerprint>,
}

/// All that a job has left out for one reason.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Omission")]
pub struct OmissionView {
    pub reason: OmissionReason,
    pub count: u64,
    /// This reason degrades a job, unless it is tolerated.
    pub degrades: bool,
    pub example: Option<Example>,
}

/// What one page has left out for one reason.
pub struct PageOmission {
    pub loss: OmissionReason,
    pub count: u64,
    pub request: RequestId,
    pub data: RequestData,
    pub meta: Option<Arc<RequestMeta>>,
    pub example: Example,
}

pub fn add<'a>(
    tx: &mut Tx<'_>,
    job: &mut Job,
    omissions: impl IntoIterator<Item = (PageRef, &'a Omission)>,
) -> Result<(), DbError> {
    let mut rows = Vec::new();
    for (page, Omission { loss, count, detail, unless_found }) in omissions {
        job.stats.omit(*loss, *count);
        rows.push(values![job.id, page.request, page.landing, *loss, *count, detail.as_str(), *unless_found]);
    }
    let sql = "INSERT INTO omissions (job_id, request_id, landing, loss, count, detail, key)
               VALUES ($1, $2, $3, $4, $5, $6, $7)";
    tx.send(sql, rows)
}

/// Takes deleted rows out of the totals. Each row is a loss and a count.
pub fn subtract(job: &mut Job, deleted: Vec<StatementResult>) -> Result<(), DbError> {
    for mut row in deleted.into_iter().flat_map(|effect| effect.rows) {
        job.stats.restore(row.take()?, row.take()?);
    }
    Ok(())
}

/// Deletes the omissions whose record or page the job has since found elsewhere. Only a job with nothing left to fetch
/// can tell.
pub fn resolve(tx: &mut Tx<'_>, job: &mut Job) -> Result<(), DbError> {
    const RECORD_FOUND: &str = "DELETE FROM omissions WHERE job_id = $1 AND loss = $2
        AND EXISTS (SELECT 1 FROM records WHERE job_id = $1 AND key = omissions.key) RETURNING loss, count";
    const PAGE_FOUND: &str = "DELETE FROM omissions WHERE job_id = $1 AND loss = $2
        AND EXISTS (SELECT 1 FROM requests WHERE job_id = $1 AND fingerprint = omissions.key
                    AND (status <> 'skipped' OR reason = 'page_limit')) RETURNING loss, count";
    const END_FOUND: &str = "DELETE FROM omissions WHERE job_id = $1 AND loss = $2
        AND EXISTS (SELECT 1 FROM clues WHERE job_id = $1 AND key = omissions.key) RETURNING loss, count";
    for (loss, sql) in [
        (OmissionReason::HiddenItem, RECORD_FOUND),
        (OmissionReason::NextPage, PAGE_FOUND),
        (OmissionReason::RepeatedPage, END_FOUND),
    ] {
        if job.stats.omitted_as(loss) > 0 {
            let deleted = tx.each(sql, [values![job.id, loss]])?;
            subtract(job, deleted)?;
        }
    }
    Ok(())
}

/// The job's totals, each with its first example.
pub fn summarize(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<OmissionView>, DbError> {
    let examples = tx.each(
        "SELECT coalesce(r.final_url, r.url), o.detail FROM omissions o CROSS JOIN requests r
         WHERE o.job_id = $1 AND o.loss = $2 AND r.job_id = $1 AND r.id = o.request_id ORDER BY o.id LIMIT 1",
        job.stats.omitted.keys().map(|&loss| values![job.id, loss]),
    )?;
    let mut views = Vec::new();
    for ((&reason, &count), found) in job.stats.omitted.iter().zip(examples) {
        let example = found.read(|row| Ok(Example { url: row.take()?, detail: row.take()? }))?.pop();
        views.push(OmissionView { reason, count, degrades: reason.degrades(), example });
    }
    Ok(views)
}

/// The pages that have left something out for one of the chosen reasons.
pub fn by_page(
    tx: &mut Tx<'_>,
    job: &Job,
    is_chosen: impl Fn(OmissionReason) -> bool,
) -> Result<Vec<PageOmission>, DbError> {
    let losses = job.stats.omitted.keys().copied().filter(|&loss| is_chosen(loss));
    let found = tx.each(
        "SELECT o.loss, o.count, r.id, r.brief, r.place, r.url, o.detail
         FROM (SELECT request_id, loss, CAST(sum(count) AS bigint) AS count, min(detail) AS detail FROM omissions
               WHERE job_id = $1 AND loss = $2 GROUP BY request_id, loss) o
         CROSS JOIN requests r WHERE r.job_id = $1 AND r.id = o.request_id ORDER BY r.id",
        losses.map(|loss| values![job.id, loss]),
    )?;
    let read = |mut row: Row| {
        Ok(PageOmission {
            loss: row.take()?,
            count: row.take()?,
            request: row.take()?,
            data: row.take()?,
            meta: row.take()?,
            example: Example { url: row.take()?, detail: row.take()? },
        })
    };
    found.into_iter().flat_map(|effect| effect.rows).map(read).collect()
}
