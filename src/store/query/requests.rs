//! A job's requests and their attempts, in the shapes that users see.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::failure::Reason;
use crate::model::mask::{MASK, is_shown_as, mask_keys};
use crate::model::request::{RequestKind, RequestStatus};
use crate::model::request_data::{Object, RequestData};
use crate::model::scope::Pattern;
use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;
use crate::model::{JobId, RequestId};
use crate::store::db::{DbError, PAGE_SIZE, Result, Row, StatementResult, Store, Tx, Value, paged, values};
use crate::store::job::row::Job;
use crate::store::results::evidence;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Url")]
pub struct RequestView {
    pub id: RequestId,
    pub url: String,
    pub status: RequestStatus,
    pub reason: Option<Reason>,
    pub last_error: Option<String>,
    pub http_status: Option<u16>,
    pub retry_count: u32,
    pub max_retries: usize,
    pub next_attempt_at: Option<Timestamp>,
    pub depth: u32,
    pub found_on: Option<String>,
    pub final_url: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(rename = "demand")]
    pub kind: RequestKind,
    pub note: Option<String>,
    pub method: &'static str,
    pub data: Object,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestFilter {
    pub status: Option<RequestStatus>,
    pub reason: Option<Reason>,
    pub pattern: Option<Pattern>,
}

impl RequestFilter {
    pub(in crate::store) fn passes(&self, url: &str, reason: Option<Reason>) -> bool {
        self.reason.is_none_or(|wanted| reason == Some(wanted))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(url) || pattern.matches(&mask_keys(url)))
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Attempt")]
pub struct AttemptView {
    pub at: Timestamp,
    pub reason: Reason,
    pub http_status: Option<u16>,
    pub error: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RequestHistory {
    #[serde(flatten)]
    pub request: RequestView,
    /// The attempts that have failed.
    pub attempts: Vec<AttemptView>,
    pub has_evidence: bool,
    pub has_screenshot: bool,
    /// When the kept response arrived. A later attempt may have failed without one.
    pub evidence_at: Option<Timestamp>,
    /// Why no response is kept, if an attempt has failed and there is none.
    pub why_no_evidence: Option<String>,
}

impl Store {
    /// A request for a URL. Of several, it is one that has failed if any has. The URL's keys may be masked.
    pub fn request(&mut self, job: JobId, url: &CanonicalUrl) -> Result<Option<RequestHistory>> {
        match self.exact_request(job, url)? {
            None if url.as_str().contains(MASK) => self.masked_request(job, url.as_str()),
            found => Ok(found),
        }
    }

    /// Finds a request by its masked URL. No index has that, so this scans the job.
    fn masked_request(&mut self, job: JobId, shown: &str) -> Result<Option<RequestHistory>> {
        let mut found = None;
        for request in self.requests(job, &RequestFilter::default()) {
            let request = request?;
            if !is_shown_as(&request.url, shown) {
                continue;
            }
            if request.reason.is_some() {
                found = Some(request.id);
                break;
            }
            found.get_or_insert(request.id);
        }
        let Some(id) = found else { return Ok(None) };
        self.request_history(job, id)
    }

    fn exact_request(&mut self, job: JobId, url: &CanonicalUrl) -> Result<Option<RequestHistory>> {
        self.read(|tx| {
            let mut found = request_views(tx, job, "r.fingerprint = $2", [values![job, url.fingerprint()]])?;
            found.extend(request_views(tx, job, "r.url_key = $2 LIMIT 10000", [values![job, url.fingerprint()]])?);
            let best = found.into_iter().min_by_key(|request| (request.reason.is_none(), request.id));
            let Some(request) = best else { return Ok(None) };
            request_history(tx, job, request).map(Some)
        })
    }

    pub fn request_history(&mut self, job: JobId, id: RequestId) -> Result<Option<RequestHistory>> {
        self.read(|tx| {
            let Some(request) = request_views(tx, job, "r.id = $2", [values![job, id]])?.pop() else { return Ok(None) };
            request_history(tx, job, request).map(Some)
        })
    }

    /// The job's requests that pass the filter, in the order that they were found.
    pub fn requests(&mut self, job: JobId, filter: &RequestFilter) -> impl Iterator<Item = Result<RequestView>> {
        let mut after = RequestId(0);
        let clause = "r.id > $2 AND r.status = coalesce($3, r.status) ORDER BY r.id LIMIT $4";
        let all = paged(move || {
            let page =
                self.read(|tx| request_views(tx, job, clause, [values![job, after, filter.status, PAGE_SIZE]]))?;
            after = page.last().map_or(after, |request| request.id);
            Ok(page)
        });
        all.filter(|request| request.as_ref().map_or(true, |request| filter.passes(&request.url, request.reason)))
    }
}

fn request_history(tx: &mut Tx<'_>, job: JobId, request: RequestView) -> Result<RequestHistory, DbError> {
    let sql = "SELECT at, reason, http_status, detail FROM attempts WHERE request_id = $1 ORDER BY id";
    let read = |row: &mut Row| {
        Ok(AttemptView { at: row.take()?, reason: row.take()?, http_status: row.take()?, error: row.take()? })
    };
    let attempts = tx.rows(sql, &values![request.id], read)?;
    let sql = "SELECT count(*), count(screenshot), max(at) FROM evidence WHERE job_id = $1 AND request_id = $2";
    let mut counts = tx.one(sql, &values![job, request.id])?;
    let has_evidence = counts.take::<bool>()? && request.reason.is_some();
    let has_screenshot = counts.take::<bool>()? && has_evidence;
    let evidence_at = counts.take::<Option<_>>()?.filter(|_| has_evidence);
    let why_no_evidence = match request.reason {
        _ if has_evidence || attempts.is_empty() => None,
        Some(reason) => Some(evidence::explain_absence(tx, job, reason, request.http_status)?),
        None if request.status == RequestStatus::Succeeded => Some("the request has succeeded since".into()),
        None => Some("the request is being tried again".into()),
    };
    Ok(RequestHistory { request, attempts, has_evidence, has_screenshot, evidence_at, why_no_evidence })
}

/// Reads requests, once for each row of parameters. `clause` continues a `WHERE` in which `$1` is the job.
pub fn request_views<'v, const N: usize>(
    tx: &mut Tx<'_>,
    job: JobId,
    clause: &'static str,
    parameters: impl IntoIterator<Item = [Value<'v>; N]>,
) -> Result<Vec<RequestView>, DbError> {
    let max_retries = Job::load(tx, job)?.source.retry.backoff.steps().len();
    // A link is found on the page that its parent led to; that page itself is found on the parent.
    let sql = format!(
        "SELECT r.brief, r.status, r.detail, r.id, r.url, r.reason, r.http_status, r.retries, CASE
           WHEN r.due_at > 1 THEN r.due_at END, r.depth,
                CASE WHEN p.depth < r.depth THEN coalesce(p.final_url, p.url) ELSE p.url END,
                r.final_url, r.created_at, r.updated_at, r.demand
         FROM requests r LEFT JOIN requests p ON p.job_id = r.job_id AND p.id = r.parent_id
         WHERE r.job_id = $1 AND {clause}"
    );
    let mut found = StatementResult::default();
    for more in tx.each(&sql, parameters)? {
        found.extend(more);
    }
    found.read(|row| {
        let data: RequestData = row.take()?;
        let status = row.take()?;
        let detail = row.take()?;
        let (note, last_error) = if status == RequestStatus::Succeeded { (detail, None) } else { (None, detail) };
        Ok(RequestView {
            id: row.take()?,
            url: row.take()?,
            status,
            reason: row.take()?,
            last_error,
            http_status: row.take()?,
            retry_count: row.take()?,
            max_retries,
            next_attempt_at: row.take()?,
            depth: row.take()?,
            found_on: row.take()?,
            final_url: row.take()?,
            created_at: row.take()?,
            updated_at: row.take()?,
            kind: row.take()?,
            note,
            method: if data.payload.is_some() { "POST" } else { "GET" },
            data: data.columns.clone(),
        })
    })
}
