//! What a crawl says at its start and at its end.

use std::collections::BTreeMap;

use tracing::{info, warn};

use crate::cli::global::Global;
use crate::cli::jobs::{by_reason, remarks_on_records};
use crate::cli::print::time_and_age;
use crate::model::failure::Reason;
use crate::model::job::JobStatus;
use crate::model::units::{count, counted, roughly};
use crate::model::verdict::Example;
use crate::store::{JobView, OpenedJob};

pub fn log_start(job: &JobView, opening: &OpenedJob, is_seeded: bool) {
    let JobView { id, stats, .. } = job;
    let more = if is_seeded { "" } else { ", and still reading URLs" };
    let totals =
        format!("{} of {} done, {} to go{more}", count(stats.done()), count(stats.total()), count(stats.left()));
    match (&opening.changes, job.finished_at) {
        (None, _) => info!("starting job {id}: {totals}"),
        _ if matches!(job.status, JobStatus::Paused | JobStatus::Cancelled) => {}
        (Some(_), Some(finished)) => info!("job {id} finished at {}: {totals}", time_and_age(finished, job.as_of)),
        (Some(_), None) => info!("resuming job {id}: {totals}"),
    }
    for change in opening.changes.iter().flatten() {
        info!("  changed: {change}");
    }
    if opening.is_mended && job.records > 0 {
        warn!("pages that passed the old rules are not read again; to read every page with the new rules, add --again");
    }
}

pub fn log_end(before: &JobView, job: &JobView, examples: &BTreeMap<Reason, Example>, was_stopped: bool) {
    let JobView { id, stats, .. } = job;
    let elapsed = roughly(job.as_of.since(before.as_of));
    let took = match job.records.saturating_sub(before.records) {
        0 => String::new(),
        _ if before.records == 0 => format!(" in {elapsed}"),
        added => format!(" ({} from this run, which took {elapsed})", count(added)),
    };
    let done = count(stats.done());
    let total = count(stats.total());
    let left = count(stats.left());
    match job.status {
        JobStatus::Verified => info!("job {id} is verified: {}{took}", counted(job.records, "record")),
        JobStatus::Degraded => warn!("job {id} is degraded: {}{took}", counted(job.records, "record")),
        JobStatus::Paused | JobStatus::Cancelled => warn!("job {id} is {}: {done} of {total} done", job.status),
        _ if was_stopped => info!("job {id} is stopped, and its work is saved: {done} of {total} done, {left} to go"),
        _ => warn!("job {id} is unfinished: {done} of {total} done, {left} to go"),
    }
    if let Some(archive) = &job.settings.archive {
        info!("  its archive is in {}", archive.dir.display());
    }
    if let Some(files) = &job.settings.files {
        info!("  it has saved {} in {}", counted(stats.files, "file"), files.dir.display());
    }
    for finding in &job.reasons {
        warn!("{}", finding.message);
    }
    for remark in remarks_on_records(job) {
        info!("  {remark}");
    }
    if job.collisions > job.records {
        warn!(
            "most records were dropped as duplicates, because another had the same key; if they are different items, \
               give the rule a `key` that tells them apart"
        );
    }
    let mut unremarked = stats.dead.clone();
    unremarked.retain(|&reason, _| job.reasons.iter().all(|finding| !finding.is_about(reason)));
    for line in by_reason(&unremarked, examples) {
        info!("  dead: {line}");
    }
    let (traps, skipped) = stats.skipped.iter().partition(|(reason, _)| **reason == Reason::Trap);
    for line in by_reason(&skipped, examples) {
        info!("  skipped: {line}");
    }
    for line in by_reason(&traps, examples) {
        warn!("skipped {line}");
    }
}

pub fn log_detached(job: &JobView, global: &Global) {
    if job.status.is_runnable() && job.unattended {
        info!("job {} is left to workers; start one with `{}`", job.id, global.suggest("worker"));
    } else if job.status.is_runnable() {
        info!("job {} is left to the workers that are running", job.id);
    } else if job.status == JobStatus::Verified {
        info!("job {} is verified; to crawl again as a new job, add --again", job.id);
    } else {
        warn!("job {} is {}; see `{}`", job.id, job.status, global.suggest(format_args!("jobs show {}", job.id)));
    }
}

/// Says what to do next.
pub fn log_next_steps(before: &JobView, job: &JobView, has_output: bool, global: &Global) {
    // The Python package names the next steps in its exceptions.
    if global.from_python {
        if job.status.is_finished() && before.finished_at == job.finished_at && job.stats.total() > 0 {
            info!("nothing was fetched, because this job had already finished; to crawl again, pass again=True");
        }
        return;
    }
    let id = job.id;
    match job.status {
        JobStatus::Paused => {
            return info!(
                "to continue, run `{}` and then this command again",
                global.suggest(format_args!("jobs resume {id}"))
            );
        }
        JobStatus::Cancelled => return info!("to crawl again as a new job, add --again"),
        _ => {}
    }
    if job.stats.skipped_as(Reason::Trap) > 0 {
        info!("if the URLs that were skipped as a trap are real pages, run `crawl --follow-traps` to fetch them");
    }
    if job.stats.evidence > 0 && job.status == JobStatus::Degraded {
        info!("to save the response of a failed page: {}", global.suggest(format_args!("why URL {id} -o page.html")));
    }
    if job.settings.archive.is_some() && job.stats.dead.keys().any(|reason| reason.is_rule_failure()) {
        info!(
            "to try corrected rules on the archive: {}",
            global.suggest(format_args!("reextract {id} --source SOURCE.toml"))
        );
    }
    if job.status == JobStatus::Degraded && job.stats.left() > 0 {
        return info!("fix the source file and test it with `holdfast check`, then run the same command to carry on");
    }
    if job.counts.dead > 0 {
        info!("to list the dead requests: {}", global.suggest(format_args!("urls {id} --status dead")));
        // A re-extraction would only read the same archive again.
        if job.settings.origin.is_none() {
            info!("to retry them, run `{}` and then this command again", global.suggest(format_args!("retry {id}")));
        }
    }
    if !job.status.is_finished() {
        if let Some(due) = job.next_attempt_at {
            info!("the next attempt is due at {}; run the same command then", time_and_age(due, job.as_of));
        } else {
            info!("run the same command to carry on");
        }
        return;
    }
    if !has_output && job.records > 0 {
        info!("to get the records: {}", global.suggest(format_args!("export {id} -o pages.csv")));
    }
    if before.finished_at == job.finished_at {
        info!("nothing was fetched, because this job had already finished; to crawl again as a new job, add --again");
    }
}
