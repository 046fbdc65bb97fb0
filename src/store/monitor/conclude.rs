//! Ending a cycle: running [`crate::diff`] over its rows, and storing and posting what comes of that.

use std::sync::Arc;

use super::changes::ChangeWriter;
use super::schedule::schedule;
use super::state::{MonitorState, load_field_history, load_problems, save_field_history, save_problems};
use super::upgrade::load_state;
use super::{cached_pages, copy, corrections, items, pages, rekey};
use crate::diff::{Alerts, Comparison, CycleOutcome, CycleSurvey, FoundItem, Item, ItemCounts, KnownPages, Windows};
use crate::model::cycle::{Cycle, Notice};
use crate::model::failure::Reason;
use crate::model::verdict::{Finding, FindingCode};
use crate::source::{Source, Watch};
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::job::row::Job;
use crate::store::outbox::post;

/// The result of comparing a cycle with the baseline, apart from its events.
struct Compared<'a> {
    comparison: Comparison<'a>,
    /// The reasons that the comparison found to degrade the cycle.
    findings: Vec<Finding>,
    held: u64,
    /// How many records it has completed with a detail from the baseline.
    completed: u64,
}

/// Acts on a cycle that has ended. Its findings so far are those of any job, and this adds a monitor's own.
pub fn conclude(tx: &mut Tx<'_>, job: &mut Job) -> Result<(), DbError> {
    let mut state = load_state(tx, &job.name)?;
    let (cycle, completed) = judge(tx, job, &mut state)?;
    job.findings.clone_from(&cycle.reasons);
    job.stats.partial = job.stats.partial.saturating_sub(completed);
    job.stats.records += completed;
    if !cycle.degraded {
        state.baseline = Some(job.id);
        cached_pages::trust(tx, job)?;
    }
    cached_pages::discard(tx, &job.name)?;
    schedule(tx, job, state.trouble.cycles)?;
    state.save(tx, &job.name)?;
    tx.execute("UPDATE jobs SET cycle = $2 WHERE id = $1", &values![job.id, serde_json::to_string(&cycle)?]).map(drop)
}

/// Announces what an unfinished cycle has read so far, as the `edited` source wants it announced.
pub fn conclude_early(
    tx: &mut Tx<'_>,
    unfinished: &mut Job,
    edited: &Source,
    state: &mut MonitorState,
) -> Result<(), DbError> {
    let old = &*unfinished.source;
    // The settings that decided what was read stay as they were.
    let Watch { window, select, ignore, .. } = old.watch.clone().unwrap_or_default();
    let watch = edited.watch.clone().map(|watch| Watch { window, select, ignore, ..watch });
    let source = Arc::new(Source { notify: edited.notify.clone(), watch, ..old.clone() });
    let job = Job { source, ..unfinished.clone() };

    let known = pages::load(tx, &job.name)?;
    let mut survey = pages::survey(tx, &job)?;
    survey.join(known.clone(), true, true);
    survey.distrust_all();
    let mut news = ChangeWriter::new(tx, &job)?;
    let compared = compare(tx, &job, survey, &known, state, &mut news)?;
    news.finish(tx, &compared.comparison.describe_added_seeds(false), &[])?;
    state.save(tx, &job.name)?;
    unfinished.stats.partial = job.stats.partial.saturating_sub(compared.completed);
    unfinished.stats.records += compared.completed;
    Ok(())
}

/// Compares the cycle with the baseline, and posts its news and alerts. Returns the cycle's report, and
/// [`Compared::completed`].
fn judge(tx: &mut Tx<'_>, job: &Job, state: &mut MonitorState) -> Result<(Cycle, u64), DbError> {
    let mut survey = pages::survey(tx, job)?;
    let is_first = !state.has_baseline && survey.has_read_anything();
    let copied_from = if is_first { copy::copy_baseline(tx, job, &survey, state)? } else { None };
    let is_baseline = !state.has_baseline;
    let known = pages::load(tx, &job.name)?;
    survey.join(known.clone(), state.has_baseline, job.bad_lines.count > 0 || !job.seeded);
    state.has_baseline |= is_first;
    watch_page_limit(job, &mut survey, state, is_baseline);
    let mut reasons = survey.problems.explain(job.findings.clone());
    if reasons.iter().any(|reason| {
        matches!(reason.code, FindingCode::TooFewRecords | FindingCode::LinksMissing | FindingCode::RuleUnmet)
    }) {
        survey.distrust_all();
    }

    let mut news = ChangeWriter::new(tx, job)?;
    let Compared { comparison, findings, held, completed } = compare(tx, job, survey, &known, state, &mut news)?;
    reasons.extend(findings);
    let survey = &comparison.survey;
    let degraded = !reasons.is_empty();
    let outcome = CycleOutcome {
        is_degraded: degraded,
        has_news: news.has_any() || !comparison.describe_added_seeds(false).is_empty(),
        is_baseline,
        now: tx.now,
    };
    let mut problems = load_problems(tx, &job.name)?;
    let alerts = Alerts::decide(survey, outcome, &mut problems, &mut state.trouble);
    save_problems(tx, &job.name, &problems)?;
    if let Some(notice) = &alerts.notice {
        post::post_notice(tx, job.context(tx.now), notice)?;
    }
    let added = comparison.describe_added_seeds(!is_baseline && (outcome.has_news || alerts.notice.is_some()));
    let summary = news.finish(tx, &added, &alerts.notes)?;

    let is_a_reason = |code| reasons.iter().any(|reason| reason.code == code);
    let allowed =
        survey.problems.list(survey.problems.iter().filter(|problem| problem.is_excused || !is_a_reason(problem.code)));
    let cycle = Cycle {
        job: job.id,
        baseline: is_first,
        copied_from,
        degraded,
        discovered: job.stats.records + job.stats.partial,
        new: summary.new,
        changed: summary.changed,
        removed: summary.removed,
        returned: summary.returned,
        held,
        adopted: comparison.adopted(),
        detail_success: tx.one("SELECT count(*) FROM details WHERE job_id = $1", &values![job.id])?.take()?,
        detail_failure: survey.failed_details,
        feeds: survey.feed_statuses(degraded),
        notes: [added, allowed, summary.notes].concat(),
        reasons,
    };
    Ok((cycle, completed))
}

/// Reports a problem if the site has outgrown `max_pages`, which leaves part of it unwatched.
fn watch_page_limit(job: &Job, survey: &mut CycleSurvey<'_>, state: &mut MonitorState, is_baseline: bool) {
    let limit = job.source.scope.max_pages.filter(|_| job.stats.skipped_as(Reason::PageLimit) > 0);
    // A limit that cuts the first cycle, or the first that has it, is the user's choice.
    if is_baseline || state.max_pages != job.source.scope.max_pages || limit.is_none() && job.findings.is_empty() {
        state.max_pages = job.source.scope.max_pages;
        state.is_cut_by_choice = limit.is_some();
    }
    if let Some(max_pages) = limit
        && !state.is_cut_by_choice
        && !job.source.is_window()
    {
        survey.add_outgrown_limit(max_pages);
    }
}

/// Moves the baseline, and gives each event to `news`.
fn compare<'a>(
    tx: &mut Tx<'_>,
    job: &Job,
    mut survey: CycleSurvey<'a>,
    known: &KnownPages,
    state: &mut MonitorState,
    news: &mut ChangeWriter<'_>,
) -> Result<Compared<'a>, DbError> {
    let mut old_items = corrections::correct(tx, job, state, &mut survey)?;
    rekey::move_items(tx, job, &survey, state)?;
    let mut field_history = load_field_history(tx, &job.name)?;
    let (findings, broken_fields) =
        take_census(tx, job, &survey)?.judge(&mut survey, &mut field_history, job.accepts_drop);
    save_field_history(tx, &job.name, &field_history)?;
    if job.source.is_window() {
        let mut windows = Windows::default();
        items::for_occurrences(tx, job.id, |request, key, item| windows.add(&survey, request, key, item))?;
        let edges = windows.into_edges(&mut survey);
        news.note_slid_in(edges.slid_in.len() as u64);
        old_items.extend(edges.slid_in);
        for seed in edges.gaps {
            news.note(format!("The listing {seed} was not read back to known items, so there may be a gap."));
            post::post_notice(tx, job.context(tx.now), &Notice::Gap { seed })?;
        }
    }
    items::mark_met(tx, job.id, survey.invalid_keys.iter().map(|&key| state.item_key(&job.name, key)))?;

    let mut compared = Compared {
        comparison: Comparison::new(survey, broken_fields, old_items, job.accepts_drop),
        findings,
        held: 0,
        completed: 0,
    };
    items::for_found(tx, job, |tx, batch| {
        let mut moved = Vec::new();
        for found in &batch {
            let (item, change) = compared.comparison.found(found);
            compared.held += u64::from(item.held.is_some());
            news.add(found.key, change);
            moved.push((found.key, item));
        }
        compared.completed += complete_records(tx, job, batch.iter().zip(moved.iter().map(|(_, item)| item)))?;
        items::save_found(tx, job, &moved)?;
        news.store(tx)
    })?;
    items::for_missing(tx, job, |tx, batch| {
        let mut moved = Vec::new();
        for (key, before) in batch {
            let mut item = before.clone();
            news.add(key, compared.comparison.missing(&mut item));
            compared.held += u64::from(item.held.is_some());
            if item != before {
                moved.push((key, item));
            }
        }
        items::update(tx, &moved)?;
        news.store(tx)
    })?;
    compared.findings.append(&mut compared.comparison.findings);
    pages::save(tx, &job.name, known, &compared.comparison.survey.coverage.to_known())?;
    tx.execute("DELETE FROM sightings WHERE job_id = $1 AND id > 0", &values![job.id])?;
    Ok(compared)
}

fn take_census<'a>(tx: &mut Tx<'_>, job: &Job, survey: &CycleSurvey<'a>) -> Result<ItemCounts<'a>, DbError> {
    let mut census = ItemCounts::default();
    items::for_found(tx, job, |_, batch| {
        for found in batch {
            census.count_found(survey, &found);
        }
        Ok(())
    })?;
    items::for_missing(tx, job, |_, batch| {
        for (_, item) in batch {
            census.count_missing(survey, &item);
        }
        Ok(())
    })?;
    Ok(census)
}

/// Fills each record whose detail page has failed with the last known detail. Returns their number.
fn complete_records<'i>(
    tx: &mut Tx<'_>,
    job: &Job,
    items: impl Iterator<Item = (&'i FoundItem, &'i Item)>,
) -> Result<u64, DbError> {
    let mut rows = Vec::new();
    for (found, item) in items.filter(|(found, _)| found.best().detail.is_some() && found.detail.is_none()) {
        if let Some(told) = &item.told
            && job.stats.partial > 0
        {
            rows.push(values![job.id, found.best().record, serde_json::to_string(&told.fields())?, told.detail_at]);
        }
    }
    let sql = "UPDATE records SET fields = $3, fetched_at = coalesce($4, fetched_at), awaits = NULL
               WHERE job_id = $1 AND key = $2 AND awaits IS NOT NULL";
    Ok(tx.each(sql, rows)?.iter().map(|effect| effect.changed).sum())
}
