//! `holdfast worker`.

use std::collections::BTreeMap;

use tracing::{info, warn};

use super::log::LogFormat;
use super::progress::{Display, log_status};
use super::runtime::{EngineArgs, Runtime};
use super::{Error, Exit, Global, Signals};
use crate::crawl::Local;
use crate::model::JobId;
use crate::model::job::JobStatus;
use crate::model::units::{count, counted};
use crate::store::{Patience, Standing};
use crate::supervise::{Ending, News, Worker};

/// Run the store's unfinished jobs, together with any other workers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast worker --db postgres://crawler@db.internal/crawls")]
pub struct Args {
    /// Work on at most this many jobs at once
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    jobs: u16,
    /// Exit when no job has work due within its --max-wait; with 4 if any is left unfinished
    #[arg(long)]
    until_idle: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let engine = self.engine.start(
            global,
            Local { handlers: global.handlers.clone(), ..Local::default() },
            Patience::Service,
        )?;
        info!("working for {}, on up to {} at once", global.location()?, counted(self.jobs.into(), "job"));
        let mut narrator = Narrator { global: global.clone(), displays: BTreeMap::new() };
        let work =
            Worker::new(engine, self.jobs.into()).run(self.until_idle, signals.next(), move |news| narrator.tell(news));
        Ok(match Runtime::new()?.run(async { Ok(work.await?) })? {
            Ending::Stopped(signal) => Exit::Stopped(signal),
            Ending::Idle { unfinished: 0 } => {
                info!("there is nothing left for this worker to do");
                Exit::Done
            }
            Ending::Idle { unfinished } => {
                warn!(
                    "leaving {} unfinished, with nothing that can be done here soon; see `{}`",
                    counted(unfinished, "job"),
                    global.suggest("status")
                );
                Exit::Unfinished
            }
        })
    }
}

struct Narrator {
    global: Global,
    displays: BTreeMap<JobId, Display>,
}

impl Narrator {
    fn tell(&mut self, news: News<'_>) {
        match news {
            News::Progress { standing, now, engine } => {
                let Standing { job, name, tally, .. } = standing;
                let display = self.displays.entry(*job).or_insert_with(|| {
                    let (done, total, left) = (count(tally.done()), count(tally.total()), count(tally.left()));
                    info!("taking job {job} ({name}): {done} of {total} done, {left} to go");
                    Display::in_lines(&self.global)
                });
                display.show(standing, now, engine.in_flight(*job));
            }
            News::Left(Standing { job, status, tally, source, .. }) => {
                self.displays.remove(job);
                let records = counted(tally.records, "record");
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
                    log_status(*job, tally, source.scope.max_pages, &[]);
                }
            }
            News::Refused(job, error) => {
                self.displays.remove(&job);
                warn!("leaving job {job} to other workers: {error}");
            }
        }
    }
}
