//! `holdfast jobs`.

use std::collections::BTreeMap;

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::parsers::{at_least, one_of};
use super::print::{Out, print, time_and_age};
use crate::model::failure::Reason;
use crate::model::history::Event;
use crate::model::job::{JobCommand, JobStatus};
use crate::model::time::Timestamp;
use crate::model::units::{count, counted, relative};
use crate::model::verdict::Example;
use crate::store::{JobFilter, JobView, OmissionView, OpenMode, Store};
use crate::supervise::JobOverview;
use crate::supervise::orders::{self, OrderError};

/// List, show, pause, resume, cancel, acknowledge or recover jobs
#[derive(clap::Subcommand)]
pub enum Command {
    /// List jobs, newest first
    #[command(after_help = "Example:\n  holdfast jobs list --status degraded --since 2026-01-31")]
    List {
        /// Only those with this status
        #[arg(long, value_parser = one_of::<JobStatus>())]
        status: Option<JobStatus>,
        /// Only those of this source
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
        /// Only those started since this date or time
        #[arg(long, value_name = "DATE")]
        since: Option<Timestamp>,
        /// At most this many
        #[arg(long, value_name = "N", value_parser = at_least(0_usize))]
        limit: Option<usize>,
    },
    /// Show one job in full
    #[command(after_help = "Example:\n  holdfast jobs show 3")]
    Show(JobArg),
    /// Stop a job on every worker, until it is resumed
    #[command(after_help = "Example:\n  holdfast jobs pause 3")]
    Pause(NamedJob),
    /// Let a paused job go on
    #[command(after_help = "Example:\n  holdfast jobs resume 3")]
    Resume(NamedJob),
    /// Stop a job for good. Its records are kept
    #[command(after_help = "Example:\n  holdfast jobs cancel 3")]
    Cancel(NamedJob),
    /// Acknowledge a degraded job, so that `status` no longer says that it needs attention
    #[command(after_help = "Example:\n  holdfast jobs ack 3")]
    Ack(NamedJob),
    /// Free jobs that have stalled or lost their worker, so that they can be resumed. Without --apply, this is a dry
    /// run
    #[command(after_help = "Example:\n  holdfast jobs recover --no-progress 30m --apply")]
    Recover(super::recover::Args),
}

#[derive(clap::Args)]
#[command(mut_arg("job", |job| job.required(true).help("A job's id, or a source's name for its latest job")))]
pub struct NamedJob {
    #[command(flatten)]
    job: JobArg,
}

impl NamedJob {
    /// Applies `act` to the job, logs the message that it returns, and says what to do next.
    fn act(
        &self,
        global: &Global,
        act: impl FnOnce(&mut Store, &JobView) -> Result<String, OrderError>,
    ) -> Result<(), Error> {
        let mut store = global.open(OpenMode::Write)?;
        let job = self.job.find(&mut store, global)?;
        let done = act(&mut store, &job)?;
        tracing::info!("{done}");
        let job = store.job(job.id).and_then(|job| JobOverview::of(&mut store, job))?;
        store.close()?;
        match &job.next_step {
            Some(step) if job.job.status == JobStatus::Paused => tracing::info!("to carry on: {}", step.command),
            Some(step) => tracing::warn!("{}", step.message),
            None => {}
        }
        if global.json { print(|out| out.json(&job)) } else { Ok(()) }
    }

    fn order(&self, order: JobCommand, global: &Global) -> Result<(), Error> {
        self.act(global, |store, job| orders::give(store, job, order))
    }
}

impl Command {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::List { status, source, since, limit } => {
                let mut store = global.open(OpenMode::Read)?;
                let jobs = store.jobs(&JobFilter { status, source, since, limit, ..JobFilter::default() })?;
                if global.json {
                    print(|out| {
                        for job in jobs {
                            out.json(&JobOverview::of(&mut store, job)?)?;
                        }
                        Ok(())
                    })?;
                } else {
                    print(|out| table(out, &jobs.iter().collect::<Vec<_>>()))?;
                }
            }
            Self::Show(job) => {
                let mut store = global.open(OpenMode::Read)?;
                let job = job.find(&mut store, global)?;
                let examples = store.examples(job.id)?;
                let shown = JobOverview::of(&mut store, job)?;
                let events = shown
                    .history
                    .iter()
                    .map(|Event { at, kind, detail }| ["history".into(), format!("{at:.0} {kind}: {detail}")]);
                let next_step = shown.next_step.iter().map(|step| ["next step".into(), step.message.clone()]);
                print(|out| {
                    if global.json {
                        out.json(&shown)
                    } else {
                        out.table(details(&shown.job, &examples).into_iter().chain(next_step).chain(events))
                    }
                })?;
            }
            Self::Ack(job) => job.act(global, orders::acknowledge)?,
            Self::Recover(args) => return args.run(global),
            Self::Pause(job) => job.order(JobCommand::Pause, global)?,
            Self::Resume(job) => job.order(JobCommand::Resume, global)?,
            Self::Cancel(job) => job.order(JobCommand::Cancel, global)?,
        }
        Ok(Exit::Done)
    }
}

pub fn table(out: &mut Out, jobs: &[&JobView]) -> Result<(), Error> {
    if jobs.is_empty() {
        tracing::info!("no jobs match");
        return Ok(());
    }
    let heading =
        ["JOB", "STATUS", "DONE", "LEFT", "DEAD", "RECORDS", "RATE", "LAST PROGRESS", "SOURCE"].map(String::from);
    let rows = jobs.iter().map(|job| {
        [
            job.id.to_string(),
            describe_status(job),
            count(job.stats.done()),
            count(job.stats.left()),
            count(job.counts.dead),
            count(job.records),
            job.rate.map(crate::model::units::rate).unwrap_or_default(),
            job.last_progress_at.map_or("none".into(), |at| relative(at, job.as_of)),
            job.source.clone(),
        ]
    });
    out.table([heading].into_iter().chain(rows))
}

fn describe_status(job: &JobView) -> String {
    match job.health {
        Some(health) => format!("{}, {health}", job.status),
        None if job.unattended && job.status.is_runnable() => format!("{}, unattended", job.status),
        None => job.status.to_string(),
    }
}

/// The labelled rows of `jobs show`.
fn details(job: &JobView, examples: &BTreeMap<Reason, Example>) -> Vec<[String; 2]> {
    let counts = job.counts;
    let requests = [
        (counts.succeeded, "succeeded"),
        (counts.queued, "queued"),
        (counts.processing, "processing"),
        (counts.failed, "to retry"),
        (counts.dead, "dead"),
        (counts.skipped, "skipped"),
    ];
    let requests: Vec<_> = requests.iter().map(|(number, what)| format!("{} {what}", count(*number))).collect();
    let times = [
        ("started", Some(job.started_at)),
        ("last progress", job.last_progress_at),
        ("next attempt", job.next_attempt_at),
        ("finished", job.finished_at),
        ("acknowledged", job.acknowledged_at),
    ];
    let mut rows = vec![("job", job.id.to_string()), ("source", job.source.clone()), ("status", describe_status(job))];
    for finding in &job.reasons {
        rows.push(("because", finding.message.clone()));
    }
    if let Some(revision) = job.revision {
        rows.push(("revision", format!("{revision} of the registered source")));
    }
    if let Some(why) = &job.refusal {
        rows.push(("refused", format!("by a worker: {why}")));
    }
    rows.push(("requests", requests.join(", ")));
    rows.push(("records", count(job.records)));
    rows.push(("retries", count(job.retries)));
    if !job.seeded {
        rows.push(("note", "its list has not been read to the end".into()));
    }
    rows.extend(remarks_on_records(job).into_iter().map(|remark| ("note", remark)));
    rows.extend(by_reason(&job.stats.dead, examples).map(|line| ("dead", line)));
    rows.extend(by_reason(&job.stats.skipped, examples).map(|line| ("skipped", line)));
    for (label, time) in times {
        if let Some(time) = time {
            rows.push((label, time_and_age(time, job.as_of)));
        }
    }
    rows.into_iter().map(|(label, text)| [label.into(), text]).collect()
}

/// A line for each reason, such as `3 as not_found, such as …`.
pub fn by_reason(counts: &BTreeMap<Reason, u64>, examples: &BTreeMap<Reason, Example>) -> impl Iterator<Item = String> {
    counts.iter().map(|(reason, &number)| match examples.get(reason) {
        Some(example) if number == 1 => format!("1 as {reason}: {example}"),
        Some(example) => format!("{} as {reason}, such as {example}", count(number)),
        None => format!("{} as {reason}", count(number)),
    })
}

/// `3 items left out as hidden_copy, such as on …`.
fn describe_omission(omission: &OmissionView) -> String {
    let what = omission.reason.describe(omission.count);
    omission.example.as_ref().map_or(what.clone(), |example| format!("{what}, such as on {example}"))
}

/// What is missing from the job's records, and is not among its reasons for being degraded.
pub fn remarks_on_records(job: &JobView) -> Vec<String> {
    let mut remarks = Vec::new();
    if job.incomplete > 0 {
        remarks.push(format!("{} held back until a detail page is read", counted(job.incomplete, "record")));
    }
    for omission in &job.omissions {
        if !job.reasons.iter().any(|finding| finding.is_about(omission.reason)) {
            remarks.push(describe_omission(omission));
        }
    }
    remarks
}
