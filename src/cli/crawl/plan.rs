//! Running one job in the foreground, from its opening line to its export.

use std::time::Duration;

use super::summary;
use crate::cli::export::{Output, OutputArgs};
use crate::cli::log::LogFormat;
use crate::cli::print::print;
use crate::cli::progress::{Display, log_status};
use crate::cli::signals::Signal;
use crate::cli::{Error, Exit, Global, Signals, one_of};
use crate::crawl::{Ending, Engine, Local, NamedList, Seeder, Setup, run_to_end};
use crate::model::JobId;
use crate::model::job::JobStatus;
use crate::model::units::parse_duration;
use crate::source::Source;
use crate::store::{Durability, JobView, Purpose, Store};

/// How long the opening line waits for the lists to be read, so that its totals can be whole.
const SEEDING_PATIENCE: Duration = Duration::from_millis(500);
/// Open files that are kept back from sockets, for the store, the lists and name lookups.
const RESERVED_FILES: u64 = 100;

/// How to run a job. None of this is stored with it.
#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write the output file even if the job is not verified, instead of NAME.partial.EXT
    #[arg(long, requires = "output")]
    partial: bool,
    /// Start a new job if the last one has finished, and wait out every retry
    #[arg(long)]
    again: bool,
    /// Make scheduled retries due at once
    #[arg(long)]
    retry_now: bool,
    /// normal loses nothing to a kill; full loses nothing to a power cut either
    #[arg(long, default_value_t, value_name = "LEVEL", value_parser = one_of::<Durability>(), hide_possible_values = true)]
    durability: Durability,
    /// How long this process may be frozen before another takes over its hosts
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = parse_lease)]
    lease: Duration,
}

pub struct Plan {
    pub name: String,
    pub source: Source,
    pub lists: Vec<NamedList>,
    pub local: Local,
    pub output: Option<Output>,
}

impl Plan {
    pub fn run(mut self, args: &RunArgs, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(no_thread)?;
        let mut store = global.open(Purpose::Create(args.durability))?;
        let opening = store.open_job(&self.name, &self.source, args.again)?;
        let job = opening.job;
        if args.retry_now {
            store.retry_now(job)?;
        }
        let (start, lists) = (self.source.start.clone(), std::mem::take(&mut self.lists));
        let mut seeder =
            Seeder::spawn(global.open(Purpose::Create(args.durability))?, job, start, lists).map_err(no_thread)?;
        runtime.block_on(async { tokio::time::timeout(SEEDING_PATIENCE, seeder.finish()).await.unwrap_or(Ok(())) })?;

        let before = store.job(job)?;
        summary::open(&before, &opening, seeder.is_done());
        let mut signal = None;
        if !(seeder.is_done() && before.status.is_finished()) {
            let work = self.work(job, seeder, args, global, signals)?;
            // On one of the runtime's own threads, it need not be woken across threads for every page.
            let ending = runtime.block_on(runtime.spawn(work));
            // A name lookup may be stuck for as long as the system likes.
            runtime.shutdown_background();
            if let Ending::Stopped(stopped_by) =
                ending.map_err(|error| Error::Broken(format!("a bug in holdfast: {error}")))??
            {
                signal = Some(stopped_by);
            }
        }
        self.conclude(store, &before, signal, args, global)
    }

    fn work(
        &self,
        job: JobId,
        seeder: Seeder,
        args: &RunArgs,
        global: &Global,
        signals: &Signals,
    ) -> Result<impl Future<Output = Result<Ending<Signal>, Error>> + use<>, Error> {
        let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(1024);
        let sockets = files.saturating_sub(RESERVED_FILES).try_into().unwrap_or(usize::MAX);
        let setup = Setup { lease: args.lease, sockets, local: self.local.clone() };
        let engine = Engine::new(global.open(Purpose::Create(args.durability))?, setup)?;
        let (max_wait, mut display) = ((!args.again).then_some(self.source.retry.max_wait), Display::new(global));
        Ok(run_to_end(engine, job, seeder, max_wait, signals.next(), move |standing, progress, engine| {
            display.show(standing, progress.now, engine.in_flight());
        }))
    }

    fn conclude(
        self,
        mut store: Store,
        before: &JobView,
        signal: Option<Signal>,
        args: &RunArgs,
        global: &Global,
    ) -> Result<Exit, Error> {
        let job = store.job(before.id)?;
        summary::close(before, &job, &store.examples(job.id)?, signal.is_some());
        if let Some(output) = self.output.as_ref().filter(|_| signal.is_none()) {
            write(output, &mut store, &job, args.partial).or_else(Error::unless_closed_pipe)?;
        }
        summary::advise(before, &job, self.output.is_some(), global);
        store.close()?;
        if global.log_format == LogFormat::Json {
            log_status(job.id, &job.tally, job.settings.scope.max_pages, &[]);
        }
        if global.json {
            print(|out| out.json(&job)).or_else(Error::unless_closed_pipe)?;
        }
        Ok(signal.map_or(Exit::for_job(job.status), Exit::Stopped))
    }
}

/// Good data is never replaced by partial data unasked.
fn write(output: &Output, store: &mut Store, job: &JobView, even_if_partial: bool) -> Result<(), Error> {
    let partial = Output { to: output.to.for_partial_data(), format: output.format };
    if job.status == JobStatus::Verified || even_if_partial || partial.to == output.to {
        output.write(store, job.id)?;
        return Ok(partial.to.remove()?);
    }
    partial.write(store, job.id)?;
    tracing::warn!(
        "the job is not verified, so its records are in {}; --partial writes {} anyway",
        partial.to,
        output.to
    );
    Ok(())
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn no_thread(error: std::io::Error) -> Error {
    Error::Broken(format!("cannot start a thread: {error}"))
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|&lease| lease >= Duration::from_secs(1)).ok_or("it must be at least 1s".into())
}
