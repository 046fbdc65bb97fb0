//! Gathering the facts on which a job is judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::trend;
use crate::model::failure::Reason;
use crate::model::omission::OmissionReason;
use crate::model::request::RequestState;
use crate::model::request_data::RequestMeta;
use crate::model::trend::Trend;
use crate::model::verdict::{Example, FailedCheck, Finding, JobResults, Omitted, RangeResult, StopReason};
use crate::source::{Rule, UrlRange};
use crate::store::db::{DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;
use crate::store::results::omissions;

const MAX_FAULTS: usize = 20;

pub fn findings(tx: &mut Tx<'_>, job: &Job, halt: Option<StopReason>) -> Result<Vec<Finding>, DbError> {
    let is_cycle = job.source.is_monitor();
    let records = job.stats.records + if is_cycle { job.stats.partial } else { 0 };
    // A cycle is compared with its baseline instead.
    let is_compared = !is_cycle && !job.accepts_drop && !job.is_submitted && job.source.origin.is_none();
    let trend = if is_compared { trend::of(tx, job)? } else { Trend::default() };
    // A cycle with no news fetches no details.
    let is_expected = |rule: &&Rule| !job.is_submitted && (!is_cycle || !job.source.is_detail(rule));
    let rules = job.source.rules.iter().filter(is_expected).filter(|rule| !job.stats.rules.contains_key(&rule.name));
    let case = JobResults {
        stats: &job.stats,
        bad_lines: &job.bad_lines,
        examples: examples(tx, job)?,
        faults: faults(tx, job)?,
        excused: excused(tx, job)?,
        unmet_rules: rules.filter_map(|rule| Some((rule.name.as_str(), rule.pattern.as_ref()?))).collect(),
        records,
        omitted: omitted(tx, job)?,
        sitemap_entries: sitemap_entries(tx, job)?,
        ranges: ranges(tx, job)?,
        trend,
        halt,
        is_submitted: job.is_submitted,
    };
    Ok(case.judge(&job.source.verify))
}

/// The omissions that count: those that degrade, on pages whose failure would count too.
fn omitted(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<Omitted>, DbError> {
    let mut by_loss = BTreeMap::new();
    for page in omissions::by_page(tx, job, OmissionReason::degrades)? {
        if !job.source.excuses(&page.data, page.meta.as_deref()) {
            let first = Omitted { loss: page.loss, count: 0, example: page.example };
            by_loss.entry(page.loss).or_insert(first).count += page.count;
        }
    }
    Ok(by_loss.into_values().collect())
}

/// See [`JobResults::sitemap_entries`].
fn sitemap_entries(tx: &mut Tx<'_>, job: &Job) -> Result<(u64, u64), DbError> {
    if job.stats.sitemaps == 0 || job.stats.skipped_as(Reason::NotFound) == 0 {
        return Ok((0, 0));
    }
    let sql = "SELECT count(*), count(reason) FROM requests WHERE job_id = $1 AND demand = 'mapped'
               AND (reason = 'not_found' OR status = 'succeeded' AND final_url IS NULL)";
    let mut row = tx.one(sql, &values![job.id])?;
    Ok((row.take()?, row.take()?))
}

fn ranges(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<RangeResult>, DbError> {
    let unread = |range: &UrlRange| RangeResult { description: range.to_string(), found: 0, missing: 0 };
    let mut results: Vec<_> = job.source.ranges.iter().map(unread).collect();
    if results.is_empty() {
        return Ok(results);
    }
    let sql = "SELECT place, count(*), count(reason) FROM requests WHERE job_id = $1 AND demand = 'listed'
               AND place IS NOT NULL AND (reason = 'not_found' OR status = 'succeeded' AND final_url IS NULL)
               GROUP BY place";
    let read = |row: &mut Row| Ok((row.take::<Arc<RequestMeta>>()?, row.take::<u64>()?, row.take::<u64>()?));
    for (meta, all, missing) in tx.rows(sql, &values![job.id], read)? {
        // After an edit of the ranges, a request may name one that is gone.
        let Some(result) = meta.range.and_then(|index| results.get_mut(index)) else { continue };
        result.found += all - missing;
        result.missing += missing;
    }
    Ok(results)
}

fn read_example(row: &mut Row) -> Result<Example, DbError> {
    Ok(Example { url: row.take()?, detail: row.take()? })
}

/// An example for each reason that has left requests dead or skipped, a dead one if there is any.
pub fn examples(tx: &mut Tx<'_>, job: &Job) -> Result<BTreeMap<Reason, Example>, DbError> {
    let skipped = job.stats.skipped.keys().map(|&reason| RequestState::Skipped(reason));
    let found = tx.each(
        "SELECT reason, url, coalesce(detail, '') FROM requests WHERE job_id = $1 AND reason = $2 AND status = $3
         ORDER BY id LIMIT 1",
        skipped
            .chain(job.stats.dead.keys().map(|&reason| RequestState::Dead(reason)))
            .map(|state| values![job.id, state.reason(), state.status()]),
    )?;
    found.into_iter().flat_map(|found| found.rows).map(|mut row| Ok((row.take()?, read_example(&mut row)?))).collect()
}

/// The checks that pages are failing, those that most fail first.
fn faults(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<FailedCheck>, DbError> {
    if job.stats.rules.values().all(|rule| rule.failed == 0) {
        return Ok(Vec::new());
    }
    tx.rows(
        "SELECT f.reason, f.fault, f.pages, r.url, coalesce(r.detail, '')
         FROM (SELECT reason, fault, count(*) AS pages, min(id) AS first_id FROM requests
               WHERE job_id = $1 AND reason IS NOT NULL AND fault IS NOT NULL AND status IN ('dead', 'failed')
               GROUP BY reason, fault) f
         CROSS JOIN requests r WHERE r.job_id = $1 AND r.id = f.first_id ORDER BY f.pages DESC, f.first_id LIMIT $2",
        &values![job.id, MAX_FAULTS],
        |row| {
            Ok(FailedCheck { reason: row.take()?, check: row.take()?, pages: row.take()?, example: read_example(row)? })
        },
    )
}

/// The dead requests that are not counted.
fn excused(tx: &mut Tx<'_>, job: &Job) -> Result<BTreeMap<Reason, u64>, DbError> {
    let mut excused = BTreeMap::new();
    if job.source.is_monitor() || job.source.start.iter().any(|start| start.is_optional) {
        let sql = "SELECT reason, brief, place FROM requests WHERE job_id = $1 AND reason IS NOT NULL
                     AND status = 'dead' AND coalesce(place, brief) IS NOT NULL";
        for (reason, data, meta) in tx.rows(sql, &values![job.id], |row| {
            Ok((row.take()?, row.take()?, row.take::<Option<Arc<RequestMeta>>>()?))
        })? {
            if job.source.excuses(&data, meta.as_deref()) {
                *excused.entry(reason).or_default() += 1;
            }
        }
    }
    Ok(excused)
}
