//! What a repair is made from, and the finding that offers one.

use crate::extract::SamplePage;
use crate::model::JobId;
use crate::model::url::CanonicalUrl;
use crate::model::verdict::{Finding, FindingCode};
use crate::repair::{self, KnownRecord, RulePage};
use crate::store::db::{DbError, Result, Row, Store, Tx, values};
use crate::store::job::row::Job;

/// The most known records and bytes of pages that are read. A repair is worked out while its job is locked.
const MAX_KNOWN: usize = 10_000;
const MAX_PAGE_BYTES: usize = 2 << 20;

#[derive(serde::Deserialize)]
struct BaselineItem {
    told: Option<crate::diff::Version>,
}

impl Store {
    /// The pages that have failed in a job, and the records of its source that were last known to be right.
    pub fn repair_inputs(&mut self, job: JobId) -> Result<(Vec<RulePage>, Vec<KnownRecord>)> {
        self.read(|tx| {
            let job = Job::load(tx, job)?;
            Ok((failed_pages(tx, &job)?, known_records(tx, &job)?))
        })
    }
}

/// The finding that a repair is ready, if the pages that a job has kept prove one.
pub fn offer(tx: &mut Tx<'_>, job: &Job) -> Result<Option<Finding>, DbError> {
    if job.stats.evidence == 0 || job.stats.rules.values().all(|rule| rule.failed == 0) {
        return Ok(None);
    }
    let known = known_records(tx, job)?;
    if known.is_empty() {
        return Ok(None);
    }
    let repair = repair::repair(&job.source, &failed_pages(tx, job)?, &known).ok().filter(|it| !it.edits.is_empty());
    Ok(repair.map(|repair| Finding { code: FindingCode::RepairProposed, message: repair.describe() }))
}

fn failed_pages(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<RulePage>, DbError> {
    let sql = "SELECT e.request_id, length(e.body) FROM evidence e JOIN requests r ON r.job_id = e.job_id AND r.id = e.request_id
               WHERE e.job_id = $1 AND e.rule IS NOT NULL AND e.is_cut = 0
                 AND r.reason IN ('check_failed', 'invalid_record') ORDER BY e.request_id";
    let sizes = tx.rows(sql, &values![job.id], |row| Ok((row.take::<i64>()?, row.take::<u64>()?)))?;
    let mut pages = Vec::new();
    let mut bytes = 0;
    for (request, size) in sizes {
        bytes += size;
        if bytes > MAX_PAGE_BYTES as u64 {
            break;
        }
        let sql = "SELECT url, rule, body FROM evidence WHERE job_id = $1 AND request_id = $2";
        let read = |row: &mut Row| Ok((row.take::<CanonicalUrl>()?, row.take::<String>()?, row.take::<Vec<u8>>()?));
        for (url, rule, body) in tx.rows(sql, &values![job.id, request], read)? {
            let is_rendered = job.source.renders(job.source.rule(&rule));
            // The header's charset is not kept, and bytes that are valid UTF-8 are seldom anything else.
            let content_type = if str::from_utf8(&body).is_ok() { "text/html; charset=utf-8" } else { "text/html" };
            pages.push(RulePage { rule, page: SamplePage::new(url, &body, content_type, is_rendered, &job.source) });
        }
    }
    Ok(pages)
}

fn known_records(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<KnownRecord>, DbError> {
    if job.source.is_monitor() {
        let sql = "SELECT item FROM items WHERE source = $1 AND is_open = 1 ORDER BY id DESC LIMIT $2";
        let items = tx.rows(sql, &values![job.name.as_str(), MAX_KNOWN], Row::json::<BaselineItem>)?;
        let versions = items.into_iter().rev().filter_map(|item| item.told);
        return Ok(versions.map(|it| KnownRecord { fields: it.fields(), url: it.page, rule: it.rule }).collect());
    }
    let sql = "SELECT url, rule, fields FROM records WHERE awaits IS NULL AND job_id =
                 (SELECT max(id) FROM jobs WHERE source = $1 AND id < $2 AND status = 'verified' AND series = 'crawl')
               ORDER BY request_id, id LIMIT $3";
    let read = |row: &mut Row| Ok(KnownRecord { url: row.take()?, rule: row.take()?, fields: row.json()? });
    tx.rows(sql, &values![job.name.as_str(), job.id, MAX_KNOWN], read)
}
