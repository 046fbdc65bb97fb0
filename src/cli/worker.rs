//! `holdfast worker`.

use std::collections::BTreeMap;

use tracing::{info, warn};

use super::exit::{Error, Exit};
use super::global::{Global, LogFormat};
use super::parsers::between;
use super::progress::{ProgressDisplay, log_status};
use super::runtime::{EngineArgs, Runtime, announce, thread_error};
use super::signals::Signals;
use crate::model::JobId;
use crate::model::job::JobStatus;
use crate::model::role::Role;
use crate::model::time::Timestamp;
use crate::model::units::{count, counted};
use crate::store::{JobSnapshot, OpenMode, ReconnectPolicy, Store};
use crate::supervise::{Maintenance, Worker, WorkerEvent, WorkerExit};

/// Run unfinished jobs and registered sources, and send pending messages. Several workers can share a store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast worker --db postgres://crawler@db.internal/crawls")]
pub struct Args {
    /// Work on at most this many jobs at once
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = between(1_u16, 1000))]
    jobs: u16,
    /// Exit when no job has work due within its --max-wait. The exit code is 3 if a job was degraded, or 4 if one is
    /// left unfinished
    #[arg(long)]
    until_idle: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let mut store = self.engine.open_for_outbox(global)?;
        let runtime = Runtime::new()?;
        let started_at = store.now()?;
        let role = Role::worker(self.until_idle);
        announce(&mut store, &role, global)?;
        let (maintenance, maintenance_ended) =
            Maintenance::spawn(store, runtime.handle(), self.engine.lease, global.environment([]), !self.until_idle)
                .map_err(thread_error)?;
        let engine = self.engine.start(global, global.environment([]), ReconnectPolicy::Service, role)?;
        info!("working on the store {}, with up to {} at once", global.location()?, counted(self.jobs.into(), "job"));
        let mut progress_log = ProgressLog { global: global.clone(), displays: BTreeMap::new() };
        let signal = signals.next();
        let stop = async move {
            tokio::select! {
                signal = signal => Some(signal),
                _ = maintenance_ended => None,
            }
        };
        let work =
            Worker::new(engine, self.jobs.into()).run(self.until_idle, stop, move |event| progress_log.record(event));
        let ending = runtime.run(async { Ok(work.await?) })?;
        let pending = maintenance
            .end(matches!(ending, WorkerExit::Stopped(_)))
            .map_err(|_| Error::Broken("a bug in holdfast ended the outbox".into()))??;
        let unfinished = match ending {
            WorkerExit::Stopped(signal) => return Ok(signal.map_or(Exit::Broken, Exit::Stopped)),
            WorkerExit::Idle { unfinished } => unfinished,
        };
        idle_exit(started_at, unfinished, pending, global)
    }
}

/// Logs what an idle worker leaves behind, and returns its exit code.
///
/// The worker has waited for other workers' jobs too, so the code covers every job that has stopped since it started.
fn idle_exit(started_at: Timestamp, unfinished: u64, pending: u64, global: &Global) -> Result<Exit, Error> {
    let location = global.location()?;
    let stopped =
        ReconnectPolicy::Command.retry(|_| Store::open(&location, OpenMode::Read)?.stopped_since(started_at))?;
    let mut exits = Vec::new();
    for (job, status) in stopped {
        warn!("job {job} is {status}, not verified; see `{}`", global.suggest(format_args!("jobs show {job}")));
        exits.push(Exit::for_job(status));
    }
    let failed =
        ReconnectPolicy::Command.retry(|_| Store::open(&location, OpenMode::Read)?.failures_since(started_at))?;
    if failed > 0 {
        let list = global.suggest("outbox list --status failed");
        warn!("{} could not be delivered; see `{list}`", counted(failed, "message"));
        exits.push(Exit::Degraded);
    }
    if unfinished > 0 {
        let jobs = counted(unfinished, "job");
        let status = global.suggest("status");
        warn!("leaving {jobs} unfinished, because no work is due soon that this worker can do; see `{status}`");
        exits.push(Exit::Unfinished);
    } else if pending > 0 {
        warn!("leaving {} pending; see `{}`", counted(pending, "message"), global.suggest("outbox list"));
        exits.push(Exit::Unfinished);
    }
    // Degraded wins over unfinished: the next run reports unfinished work again, but not a job that has ended.
    if exits.contains(&Exit::Degraded) {
        Ok(Exit::Degraded)
    } else if exits.is_empty() {
        info!("there is nothing left for this worker to do");
        Ok(Exit::Done)
    } else {
        Ok(Exit::Unfinished)
    }
}

/// Logs a worker's events, with a display for each job that it runs.
struct ProgressLog {
    global: Global,
    displays: BTreeMap<JobId, ProgressDisplay>,
}

impl ProgressLog {
    fn record(&mut self, event: WorkerEvent<'_>) {
        match event {
            WorkerEvent::Progress { job_snapshot, now, engine } => {
                let JobSnapshot { job, name, stats, .. } = job_snapshot;
                let display = self.displays.entry(*job).or_insert_with(|| {
                    let done = count(stats.done());
                    let total = count(stats.total());
                    let left = count(stats.left());
                    info!("taking job {job} ({name}): {done} of {total} done, {left} to go");
                    ProgressDisplay::in_lines(&self.global)
                });
                display.show(job_snapshot, now, engine.in_flight(*job));
            }
            WorkerEvent::Left(JobSnapshot { job, status, stats, source, .. }) => {
                self.displays.remove(job);
                let records = counted(stats.records, "record");
                if *status == JobStatus::Degraded {
                    warn!(
                        "job {job} is degraded: {records}; see `{}`",
                        self.global.suggest(format_args!("jobs show {job}"))
                    );
                } else if status.is_runnable() {
                    info!("setting job {job} aside for one that has work waiting");
                } else {
                    info!("job {job} is {status}: {records}");
                }
                if self.global.log_format == LogFormat::Json {
                    log_status(*job, stats, source.scope.max_pages, &[]);
                }
            }
            WorkerEvent::Refused(job, error) => {
                self.displays.remove(&job);
                warn!("leaving job {job} to other workers: {error}");
            }
        }
    }
}
