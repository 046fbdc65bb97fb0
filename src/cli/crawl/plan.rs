//! Running one job in the foreground, from its opening line to its export.

use std::io::IsTerminal;
use std::time::Duration;

use super::summary;
use crate::cli::exit::{Error, Exit};
use crate::cli::export::{ExportTarget, OutputArgs};
use crate::cli::global::{Global, LogFormat};
use crate::cli::print::print;
use crate::cli::progress::{ProgressDisplay, log_status};
use crate::cli::runtime::{EngineArgs, Runtime, announce};
use crate::cli::signals::Signals;
use crate::crawl::{JobLaunch, Seeder, WaitPolicy, WorkerEnvironment, close_unused_files, run_to_end};
use crate::model::job::JobStatus;
use crate::model::role::Role;
use crate::os::Signal;
use crate::store::{JobView, OpenOptions, OpenedJob, ReconnectPolicy, Store};
use crate::supervise::JobOverview;

/// How long the opening line waits for the lists to be read, so that its totals can be whole.
const SEEDING_WAIT: Duration = Duration::from_millis(500);

/// How to run a job. None of this is stored with it.
#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    /// Start a new job if the last one has finished. Also wait for every retry, however long that takes
    #[arg(long)]
    again: bool,
    /// Accept a large drop in records since the last job, instead of ending as degraded
    #[arg(long)]
    accept: bool,
    /// Make scheduled retries due at once. A server's Retry-After is still obeyed
    #[arg(long)]
    retry_now: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
}

impl RunArgs {
    /// The same arguments with `--again`, so that a finished job is followed by a new one.
    pub fn afresh(self) -> Self {
        Self { again: true, ..self }
    }
}

/// A job whose inputs have been checked, and where its records are to go.
pub struct Plan {
    pub launch: JobLaunch,
    pub environment: WorkerEnvironment,
    pub output: Option<ExportTarget>,
}

impl Plan {
    /// Opens or resumes the job, and runs it until it ends, must wait too long, or is stopped by a signal.
    pub fn run(mut self, args: &RunArgs, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let runtime = Runtime::new()?;
        let mut store = args.engine.open(global)?;
        let role = self.role();
        announce(&mut store, &role, global)?;
        let (opening, mut seeder) = match self.begin(&mut store, args, global) {
            Ok(begun) => begun,
            Err(error) => {
                store.forget_command(&role).unwrap_or_else(|second| tracing::debug!("after that error, {second}"));
                return Err(error);
            }
        };
        runtime.wait(async { tokio::time::timeout(SEEDING_WAIT, seeder.finish()).await.unwrap_or(Ok(())) })?;
        let before = store.job(opening.job)?;
        summary::log_start(&before, &opening, seeder.is_done());

        let mut signal = None;
        // Wait through a pause only at a terminal, where a person can see why. A script gets an exit code instead.
        let through_pause = std::io::stderr().is_terminal();
        let awaits_resume = through_pause && before.status == JobStatus::Paused;
        if before.status.is_runnable() || awaits_resume || !seeder.is_done() {
            let engine = args.engine.start(global, self.environment.clone(), ReconnectPolicy::Command, role)?;
            let max_wait = (!args.again).then_some(self.launch.source.retry.max_wait);
            let mut display = ProgressDisplay::with_bar(global);
            signal = runtime.run(run_to_end(
                engine,
                before.id,
                seeder,
                WaitPolicy { max_wait, through_pause },
                signals.next(),
                move |job_snapshot, progress, engine| {
                    display.show(job_snapshot, progress.now, engine.in_flight(job_snapshot.job));
                },
            ))?;
        } else {
            store.with_reconnect(ReconnectPolicy::Command, |store, _| store.retract(&role))?;
        }
        self.finish(store, &before, signal, global)
    }

    /// Opens and seeds the job, and leaves it to workers.
    pub fn detach(mut self, args: &RunArgs, global: &Global) -> Result<Exit, Error> {
        let mut store = args.engine.open(global)?;
        let (opening, mut seeder) = self.begin(&mut store, args, global)?;
        store.forget_command(&self.role())?;
        Runtime::new()?.wait(seeder.finish())?;
        let job = store.with_reconnect(ReconnectPolicy::Command, |store, _| store.job(opening.job))?;
        summary::log_start(&job, &opening, true);
        summary::log_detached(&job, global);
        print_json(store, &job, global)?;
        Ok(if job.status.is_runnable() { Exit::Done } else { Exit::for_job(job.status) })
    }

    fn role(&self) -> Role {
        Role::for_job(&self.launch.name, self.launch.source.job_kind())
    }

    fn begin(&mut self, store: &mut Store, args: &RunArgs, global: &Global) -> Result<(OpenedJob, Seeder), Error> {
        let options = OpenOptions { again: args.again, accept: args.accept };
        let (opening, seeder) = self.launch.begin(store, args.engine.open(global)?, options)?;
        if args.retry_now {
            store.retry_now(opening.job)?;
        }
        Ok((opening, seeder))
    }

    /// Logs the job's summary, writes its output and returns the exit code.
    fn finish(
        self,
        mut store: Store,
        before: &JobView,
        signal: Option<Signal>,
        global: &Global,
    ) -> Result<Exit, Error> {
        let mut job = match signal {
            None => store.with_reconnect(ReconnectPolicy::Command, |store, _| store.job(before.id))?,
            // A store that is away must not hold up a stop. The second try replaces a stale connection.
            Some(signal) => match store.job(before.id).or_else(|_| store.job(before.id)) {
                Err(error) if error.cause.is_transient() => {
                    tracing::warn!("{error}");
                    return Ok(Exit::Stopped(signal));
                }
                job => job?,
            },
        };
        if signal.is_none() {
            store.with_reconnect(ReconnectPolicy::Command, |store, _| close_unused_files(store, job.id))?;
        }
        let ours = &self.launch.source.scope;
        let theirs = &job.settings.scope;
        for change in job.settings.changes_from(&self.launch.source) {
            tracing::warn!("another process has changed the job: {change}");
        }
        // If another process has narrowed the job, its verdict covers less than this command asked for.
        if job.status.is_finished() && (ours.may_exceed(theirs) || ours.allows_more_pages(theirs)) {
            job.status = JobStatus::Retryable;
        }
        summary::log_end(before, &job, &store.examples(job.id)?, signal.is_some());
        if signal.is_none()
            && let Some(output) = &self.output
        {
            output.write_job(&mut store, &job).or_else(Error::unless_closed_pipe)?;
        }
        summary::log_next_steps(before, &job, self.output.is_some(), global);
        if global.log_format == LogFormat::Json {
            log_status(job.id, &job.stats, job.settings.scope.max_pages, &[]);
        }
        print_json(store, &job, global)?;
        Ok(signal.map_or(Exit::for_job(job.status), Exit::Stopped))
    }
}

/// Closes the store, and with `--json` prints the job. It closes first, so that whoever reads the output finds the
/// store no longer in use.
fn print_json(mut store: Store, job: &JobView, global: &Global) -> Result<(), Error> {
    if !global.json {
        return Ok(store.close()?);
    }
    let job = JobOverview::of(&mut store, job.clone())?;
    store.close()?;
    // A page that is on its way to Python must not get into the middle of this line.
    let _stdout = std::io::stdout().lock();
    print(|out| out.json(&job)).or_else(Error::unless_closed_pipe)
}
