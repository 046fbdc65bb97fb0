//! Applying one job's outcomes to its requests, records and links.

use super::frontier_update::{FrontierUpdate, apply_outcome};
use crate::model::failure::Failure;
use crate::model::request::{Outcome, Page, Request};
use crate::model::retry::RetryDecision;
use crate::model::url::Fingerprint;
use crate::store::db::{Bulk, DbError, Result, Tx, values};
use crate::store::job::readings;
use crate::store::job::transaction::JobTransaction;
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
    let mut failed = Vec::new();
    for (request, outcome) in outcomes {
        match outcome {
            Outcome::Returned => continue,
            Outcome::Moved(_) => {}
            Outcome::Page(page) => note_pass(job_tx, page),
            Outcome::Failed { failure, decision, .. } => {
                failed.push(values![request.id, now, failure.reason, failure.http_status, failure.detail.as_str()]);
                note_failure(tx, job_tx, request, failure)?;
                let stats = &mut job_tx.job.stats;
                stats.retries += u64::from(matches!(decision, RetryDecision::Retry(_)));
                if *decision != RetryDecision::Skipped {
                    stats.pulse.failures += 1;
                    stats.note_failure(&request.url, failure, now);
                }
            }
        }
        job_tx.job.last_progress_at = Some(now);
        job_tx.job.stats.pulse.attempts += 1;
    }
    tx.send_bulk(Bulk::InsertAttempts, failed)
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

fn note_failure(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    request: &Request,
    failure: &Failure,
) -> Result<(), DbError> {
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
    if let Some(evidence) = &failure.evidence {
        evidence::keep(tx, job_tx, request.id, evidence)?;
    }
    Ok(())
}
