//! Applying one job's outcomes to its requests, records and links.

use super::frontier_update::{FrontierUpdate, apply_outcome};
use crate::model::failure::Failure;
use crate::model::history::EventKind;
use crate::model::request::{Outcome, Page, Request};
use crate::model::retry::RetryDecision;
use crate::model::text::clip;
use crate::model::units::{counted, roughly};
use crate::model::url::Fingerprint;
use crate::store::db::{Bulk, DbError, Result, Tx, values};
use crate::store::job::transaction::JobTransaction;
use crate::store::job::{history, readings};
use crate::store::monitor::intake::{self, BaselineLookup};
use crate::store::results::withdraw::{EarlierRead, Withdrawn};
use crate::store::results::{clues, evidence, omissions, records, saved_files};

/// Applies outcomes to a job. Returns the pages and links that are now in the store for good, each with its depth.
pub fn settle(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    outcomes: &[&(Request, Outcome)],
) -> Result<Vec<(Fingerprint, u32)>, DbError> {
    let job = job_tx.job.id;
    let source = &*job_tx.job.source.clone();
    let mut frontier = FrontierUpdate::load(tx, job, source, outcomes)?;

    // Only a claimed request takes an outcome, which is what makes a commit safe to repeat.
    let mut accepted = Vec::new();
    let mut pages = Vec::new();
    let mut earlier_reads = Vec::new();
    for (request, outcome) in outcomes {
        let Some(row) = frontier.claimed_row(request) else { continue };
        if row.was_read && outcome.is_final() {
            earlier_reads.push(earlier_read(request));
        }
        apply_outcome(row, request, outcome, source);
        accepted.push((request, outcome));
        if let Outcome::Page(page) = outcome {
            pages.push((request, page));
        }
    }
    let pages = || pages.iter().copied();
    if !accepted.is_empty() {
        job_tx.job.stats.mark(job_tx.job.resumed_at, tx.now);
        readings::note(tx, &mut job_tx.job)?;
    }

    let withdrawn = Withdrawn::take(tx, job_tx, &earlier_reads)?;
    clues::remove(tx, job, &earlier_reads)?;
    intake::forget_occurrences(tx, &job_tx.job, withdrawn.keys())?;

    let lookup = BaselineLookup::take(tx, &job_tx.job, pages())?;
    frontier.follow(tx, job, &accepted, &lookup)?;
    record_attempts(tx, job_tx, &accepted)?;
    for (request, detail) in records::save(tx, job_tx, pages(), &lookup.completed, &withdrawn, frontier.requests())? {
        frontier.add_detail(request, detail);
    }
    let left_out = pages()
        .flat_map(|(request, page)| page.omissions.iter().map(|omission| (records::page_ref(request, page), omission)));
    omissions::add(tx, &mut job_tx.job, left_out)?;
    clues::add(tx, job, pages())?;
    saved_files::add(tx, &mut job_tx.job, pages())?;
    let known = frontier.save(tx, job_tx)?;
    withdrawn.requeue_duplicates(tx, job_tx)?;
    Ok(known)
}

/// Counts each attempt in the job's totals, and stores those that have failed.
fn record_attempts(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    outcomes: &[(&Request, &Outcome)],
) -> Result<(), DbError> {
    let now = tx.now;
    let retries_before = job_tx.job.stats.retries;
    let mut failed = Vec::new();
    let mut failures = Vec::new();
    let mut last_retry = None;
    for (request, outcome) in outcomes {
        match outcome {
            Outcome::Returned => continue,
            Outcome::Moved(_) => {}
            Outcome::Page(page) => note_pass(job_tx, page),
            Outcome::Failed { failure, decision, .. } => {
                failed.push(values![request.id, now, failure.reason, failure.http_status, failure.detail.as_str()]);
                failures.push((request.id, failure));
                note_failure(job_tx, request, failure);
                let stats = &mut job_tx.job.stats;
                if let RetryDecision::Retry(due_at) = decision {
                    stats.retries += 1;
                    last_retry = Some((request, failure, *due_at));
                }
                if *decision != RetryDecision::Skipped {
                    stats.pulse.failures += 1;
                    stats.note_failure(&request.url, failure, now);
                }
            }
        }
        job_tx.job.last_progress_at = Some(now);
        job_tx.job.stats.pulse.attempts += 1;
    }
    let retries = job_tx.job.stats.retries;
    if let Some((request, failure, due_at)) = last_retry.filter(|_| is_worth_an_event(retries_before, retries)) {
        let url = clip(request.url.as_str(), 200);
        let wait = roughly(due_at.since(now));
        let so_far = counted(retries, "retry");
        let detail = format!("{url} in {wait}, after {failure}; {so_far} so far");
        history::record(tx, job_tx.job.id, EventKind::Retrying, &detail)?;
    }
    evidence::keep(tx, job_tx, &failures)?;
    tx.send_bulk(Bulk::InsertAttempts, failed)
}

/// Whether the job's history is to mention a rise in its retries. It has the first few, and then each doubling.
fn is_worth_an_event(before: u64, after: u64) -> bool {
    before < 8 || before.ilog2() < after.ilog2()
}

fn earlier_read(request: &Request) -> EarlierRead {
    let detail = request.data.detail.as_ref().map(|detail| detail.key);
    EarlierRead { request: request.id, as_landing: Some(request.identity()), detail }
}

fn note_pass(job_tx: &mut JobTransaction, page: &Page) {
    let stats = &mut job_tx.job.stats;
    stats.waiting_since = None;
    if let Some(rule) = page.rule.as_deref() {
        stats.rules.entry(rule.into()).or_default().pass(page.layout);
    }
}

fn note_failure(job_tx: &mut JobTransaction, request: &Request, failure: &Failure) {
    let source = &job_tx.job.source;
    let is_excused = source.verify.tolerates(failure.reason) || source.excuses(&request.data, request.meta.as_deref());
    let is_counted = failure.reason.is_rule_failure() && !is_excused;
    if let Some(name) = failure.rule.as_deref() {
        let rule = job_tx.job.stats.rules.entry(name.into()).or_default();
        rule.failed += 1;
        if is_counted && request.retries == 0 {
            rule.streak += 1;
        }
    }
}
