//! Running monitors: opening each cycle when it is due, and reporting it once its messages have been tried.
//!
//! The engine runs the cycles and the store concludes them, so nothing here can lose or repeat an alert.

mod report;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub use report::{Mode, Report, ReportedCycle, Status, health_file};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use crate::crawl::{Engine, EngineError, Progress, run_given, seed_unattended};
use crate::model::JobId;
use crate::model::job::JobStatus;
use crate::model::time::Timestamp;
use crate::model::units::roughly;
use crate::outbox::Sender;
use crate::source::Definition;
use crate::store::{self, Patience, Readiness, Standing, Start, Store};

/// Another process may move a cycle, and a machine may sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Options {
    pub mode: Mode,
    pub accept: bool,
    pub lease: Duration,
}

enum Phase {
    Resting {
        until: Instant,
    },
    Running(JobId),
    /// Its messages are being tried.
    Sending(JobId),
    Pinging(JoinHandle<()>),
    Done,
}

struct Watched<'a> {
    monitor: &'a Definition,
    phase: Phase,
    start: Start,
    /// Messages that are accepted from this time on count for its next report.
    counts_from: Option<Timestamp>,
    status: Option<JobStatus>,
}

/// It works on the thread that makes it.
pub struct Watcher<'a> {
    store: Store,
    runtime: Handle,
    options: Options,
    watched: Vec<Watched<'a>>,
    sender: Sender,
    jobs: tokio::sync::mpsc::Sender<JobId>,
    /// Jobs that have stopped, for good or for now.
    stopped: mpsc::Receiver<(JobId, JobStatus)>,
    engine: JoinHandle<Result<(), EngineError>>,
}

/// How `--once` has ended.
#[derive(Debug, Default)]
pub struct Ending {
    pub statuses: Vec<JobStatus>,
    pub pending_messages: u64,
}

impl<'a> Watcher<'a> {
    /// `show` is given each running cycle after every round.
    pub fn new(
        store: Store,
        engine: Engine,
        runtime: Handle,
        monitors: &'a [Definition],
        options: Options,
        mut show: impl FnMut(&Standing, &Progress, &Engine) + Send + 'static,
    ) -> Self {
        let ((jobs, given), (tell, stopped)) = (tokio::sync::mpsc::channel(monitors.len().max(1)), mpsc::channel());
        let (watcher, is_once) = (thread::current(), options.mode == Mode::Once);
        let engine = runtime.spawn(run_given(engine, given, move |standing, progress, engine| {
            show(standing, progress, engine);
            // Sending fails only when the watcher is gone.
            if (standing.status.is_over() || is_once && standing.status == JobStatus::Paused)
                && tell.send((standing.job, standing.status)).is_ok()
            {
                watcher.unpark();
            }
        }));
        let start = Start { is_forced: is_once || options.accept, accept: options.accept };
        let resting = |monitor| Watched {
            monitor,
            phase: Phase::Resting { until: Instant::now() },
            start,
            counts_from: None,
            status: None,
        };
        let routes = monitors.iter().map(|monitor| (monitor.name.clone(), monitor.source.routes().cloned().collect()));
        let sender = Sender::new(runtime.clone(), options.lease, Some(routes.collect()));
        Self { store, runtime, options, watched: monitors.iter().map(resting).collect(), sender, jobs, stopped, engine }
    }

    /// Runs until every monitor has had its one cycle, or for ever; or until it `is_stopped`.
    pub fn run(mut self, is_stopped: impl Fn() -> bool, mut tell: impl FnMut(&Report)) -> Result<Ending, EngineError> {
        let patience = if self.options.mode == Mode::Once { Patience::Command } else { Patience::Service };
        patience.bear(|_| self.prepare())?;
        while !is_stopped()
            && !self.engine.is_finished()
            && self.watched.iter().any(|watched| !matches!(watched.phase, Phase::Done))
        {
            let sleep = patience.bear(|_| self.step(&mut tell))?;
            thread::park_timeout(sleep);
        }
        let Self { mut store, runtime, watched, sender, jobs, engine, .. } = self;
        drop(jobs);
        sender.stop(&mut store)?;
        runtime.block_on(engine).map_err(std::io::Error::from)??;
        let mut ending =
            Ending { statuses: watched.iter().filter_map(|watched| watched.status).collect(), pending_messages: 0 };
        for Watched { monitor, .. } in &watched {
            ending.pending_messages += store.backlog(Some(&monitor.name))?.pending;
        }
        store.close()?;
        Ok(ending)
    }

    fn prepare(&mut self) -> store::Result<()> {
        for watched in &mut self.watched {
            let Definition { name, source, .. } = watched.monitor;
            watched.counts_from = Some(self.store.now()?);
            watched.start.is_forced |= self.store.is_edited(name, source)?;
            self.store.reroute(name, source)?;
            self.store.hurry_messages(Some(name))?;
        }
        Ok(())
    }

    /// Moves each monitor on as far as it can go now, and gives the time to sleep. It is safe to repeat after an error.
    fn step(&mut self, tell: &mut impl FnMut(&Report)) -> store::Result<Duration> {
        for (job, status) in self.stopped.try_iter() {
            for watched in self
                .watched
                .iter_mut()
                .filter(|watched| matches!(watched.phase, Phase::Running(running) if running == job))
            {
                (watched.phase, watched.status) = (Phase::Sending(job), Some(status));
            }
        }
        self.sender.tick(&mut self.store)?;
        // Someone may have asked for a cycle now.
        let (due, mut sleep) = (self.store.due_monitors()?, Sender::INTERVAL);
        for index in 0..self.watched.len() {
            let is_busy = self.sender.is_busy_for(&self.watched[index].monitor.name);
            let next = match &self.watched[index].phase {
                Phase::Resting { until }
                    if *until <= Instant::now() || due.contains(&self.watched[index].monitor.name) =>
                {
                    self.open(index)?
                }
                &Phase::Sending(job) => {
                    if is_busy && !self.is_due_again(job)? {
                        continue;
                    }
                    self.close(index, job, tell)?
                }
                Phase::Pinging(ping) if ping.is_finished() => Phase::Done,
                Phase::Resting { until } => {
                    sleep = sleep.min(until.saturating_duration_since(Instant::now()));
                    continue;
                }
                _ => continue,
            };
            (self.watched[index].phase, sleep) = (next, Duration::ZERO);
        }
        Ok(sleep)
    }

    /// A slow destination must not hold up the next cycle.
    fn is_due_again(&mut self, job: JobId) -> store::Result<bool> {
        let next_at = self.store.cycle(job)?.and_then(|view| view.next_at).filter(|_| self.options.mode == Mode::Loop);
        Ok(next_at.zip(Some(self.store.now()?)).is_some_and(|(next_at, now)| next_at <= now))
    }

    fn open(&mut self, index: usize) -> store::Result<Phase> {
        let (Watched { monitor, start, counts_from, status, .. }, now) = (&mut self.watched[index], self.store.now()?);
        let job = match self.store.open_cycle(&monitor.name, &monitor.source, *start)? {
            Readiness::NotBefore(due) => {
                if status.is_none() && counts_from.take().is_some() {
                    info!("{}: the next cycle is due at {due:.0} (in {})", monitor.name, roughly(due.since(now)));
                }
                return Ok(Phase::Resting { until: Instant::now() + due.since(now).min(LONGEST_SLEEP) });
            }
            Readiness::Open { job, is_resumed: false } => job,
            Readiness::Open { job, is_resumed: true } => {
                if self.store.job(job)?.status == JobStatus::Paused {
                    warn!(
                        "{}: cycle {job} is paused, and no other starts until it is resumed or cancelled",
                        monitor.name
                    );
                } else {
                    info!("{}: resuming cycle {job}", monitor.name);
                }
                job
            }
        };
        seed_unattended(&mut self.store, monitor, job)?;
        (*start, *counts_from) = (Start::default(), counts_from.or(Some(now)));
        // There is room for one job of each monitor. If the engine has ended, the loop is about to say why.
        let _ = self.jobs.try_send(job);
        Ok(Phase::Running(job))
    }

    fn close(&mut self, index: usize, job: JobId, tell: &mut impl FnMut(&Report)) -> store::Result<Phase> {
        let (Watched { monitor, counts_from, status, .. }, store, mode) =
            (&mut self.watched[index], &mut self.store, self.options.mode);
        let (name, since) = (&monitor.name, counts_from.map_or_else(|| store.now(), Ok)?);
        let rest = if mode == Mode::Once { Phase::Done } else { Phase::Resting { until: Instant::now() } };
        let Some(report) = Report::file(store, name, &monitor.source, job, mode, since)? else {
            let why = format!("cycle {job} is {}", status.unwrap_or(JobStatus::Cancelled));
            warn!("{name}: {why}");
            tell(&Report { status: Status::Degraded, ..Report::of_error(name, mode, &why) });
            return Ok(rest);
        };
        tell(&report);
        *counts_from = None;
        let ping = report.ping(&monitor.source, &self.runtime);
        Ok(ping.filter(|_| mode == Mode::Once).map_or(rest, Phase::Pinging))
    }
}
