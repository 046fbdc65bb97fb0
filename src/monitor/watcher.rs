//! The loop of `holdfast watch`, which takes each monitor from one [`Phase`] to the next.

use std::collections::{BTreeSet, HashSet};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tracing::{error, info, warn};

use super::broken_file;
use super::folder::Folder;
use super::report::{Mode, Report, Status};
use super::source_file::SourceFile;
use crate::crawl::{Engine, EngineError, Order, Progress, run_jobs, seed_unattended};
use crate::model::JobId;
use crate::model::diff::Change;
use crate::model::job::JobStatus;
use crate::model::role::Role;
use crate::model::schedule::Cadence;
use crate::model::time::Timestamp;
use crate::model::units::roughly;
use crate::outbox::Sender;
use crate::source::Definition;
use crate::store::{self, CycleOptions, JobSnapshot, NextCycle, ReconnectPolicy, Store};

/// The longest wait before the schedule is read again. Another process may move a cycle, and a machine may sleep.
const MAX_SLEEP: Duration = Duration::from_secs(30);
const PAUSE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const SCAN_INTERVAL: Duration = Duration::from_secs(1);
/// The time between the first cycles of two monitors, unless their period is too short for that.
const START_GAP: Duration = Duration::from_millis(300);
/// How many cycles may run at once, not counting those that have taken longer than [`SLOW_CYCLE`].
const MAX_RUNNING: usize = 50;
const SLOW_CYCLE: Duration = Duration::from_secs(30);

/// A source to watch, and the file that it is read from again before each cycle.
pub struct Monitor<'a> {
    pub definition: Definition,
    pub file: Option<SourceFile<'a>>,
}

/// Receives the result of each cycle.
pub trait Listener {
    fn report(&mut self, report: &Report);
    /// Shows the changes of a monitor that has no destination. Returns whether they could be shown.
    fn show(&mut self, monitor: &Definition, changes: &[Change]) -> bool;
}

#[derive(Clone, Copy)]
pub struct Options {
    pub mode: Mode,
    pub accept: bool,
    pub lease: Duration,
}

/// Where a monitor is in its cycle. `Pinging` and `Done` occur only with `--once`.
enum Phase {
    Waiting {
        until: Instant,
    },
    Running(JobId),
    /// Its messages are being tried.
    Sending(JobId),
    Pinging(JoinHandle<()>),
    Done,
}

struct MonitorState<'a> {
    monitor: Definition,
    file: Option<SourceFile<'a>>,
    phase: Phase,
    start: CycleOptions,
    /// Messages that are accepted from this time on count for its next report.
    counts_from: Option<Timestamp>,
    status: Option<JobStatus>,
    /// Some of its news has reached nobody.
    is_undelivered: bool,
    /// When its latest cycle was opened, or when its first may be.
    starts_at: Instant,
    /// Its file has gone, so it is retired once its cycle has ended.
    is_removed: bool,
    is_prepared: bool,
}

/// Runs a set of monitors. It must be run on the thread that creates it, since that is the one that its tasks wake.
pub struct Watcher<'a> {
    store: Store,
    runtime: Handle,
    options: Options,
    watched: Vec<MonitorState<'a>>,
    folders: Vec<Folder<'a>>,
    scanned_at: Instant,
    /// The sources in this process's role.
    promised: BTreeSet<String>,
    sender: Sender,
    pauses_checked_at: Instant,
    orders: tokio::sync::mpsc::UnboundedSender<Order>,
    /// Jobs that have stopped, for good or for now.
    stopped: mpsc::Receiver<(JobId, JobStatus)>,
    engine: JoinHandle<Result<(), EngineError>>,
}

/// How `--once` has ended.
#[derive(Debug, Default)]
pub struct CycleExit {
    pub statuses: Vec<JobStatus>,
    pub pending_messages: u64,
    pub has_undelivered_news: bool,
    pub broken_files: usize,
}

impl<'a> Watcher<'a> {
    /// Spawns the engine on `runtime`. `show` is called with each running cycle after every round.
    pub fn new(
        store: Store,
        engine: Engine,
        runtime: Handle,
        monitors: Vec<Monitor<'a>>,
        folders: Vec<Folder<'a>>,
        options: Options,
        mut show: impl FnMut(&JobSnapshot, &Progress, &Engine) + Send + 'static,
    ) -> Self {
        let (orders, order_receiver) = tokio::sync::mpsc::unbounded_channel();
        let (stopped_sender, stopped) = mpsc::channel();
        let own_thread = thread::current();
        let is_once = options.mode == Mode::Once;
        let engine = runtime.spawn(run_jobs(engine, order_receiver, move |job_snapshot, progress, engine| {
            show(job_snapshot, progress, engine);
            // Sending fails only when the watcher is gone.
            if (job_snapshot.status.is_over() || is_once && job_snapshot.status == JobStatus::Paused)
                && stopped_sender.send((job_snapshot.job, job_snapshot.status)).is_ok()
            {
                own_thread.unpark();
            }
        }));
        let sender = Sender::new(runtime.clone(), options.lease, Some(std::collections::HashMap::new()));
        let now = Instant::now();
        let mut watcher = Self {
            store,
            runtime,
            options,
            watched: Vec::new(),
            folders,
            scanned_at: now,
            promised: monitors.iter().map(|monitor| monitor.definition.name.clone()).collect(),
            sender,
            pauses_checked_at: now,
            orders,
            stopped,
            engine,
        };
        watcher.add(monitors, CycleOptions { is_forced: is_once || options.accept, accept: options.accept });
        watcher
    }

    /// Adds monitors. On a schedule their first cycles are spread out, and so the later ones are too.
    fn add(&mut self, monitors: Vec<Monitor<'a>>, start: CycleOptions) {
        let count = monitors.len().try_into().unwrap_or(u32::MAX);
        for (index, Monitor { definition, file }) in (0..).zip(monitors) {
            let gap = match definition.source.schedule.cadence {
                _ if self.options.mode == Mode::Once => Duration::ZERO,
                Some(Cadence::Every(period)) => START_GAP.min(period / count),
                _ => START_GAP,
            };
            let starts_at = Instant::now() + gap * index;
            self.sender.set_routes(&definition.name, definition.source.routes().cloned().collect());
            self.watched.push(MonitorState {
                monitor: definition,
                file,
                phase: Phase::Waiting { until: starts_at },
                start,
                counts_from: None,
                status: None,
                is_undelivered: false,
                starts_at,
                is_removed: false,
                is_prepared: false,
            });
        }
    }

    /// Runs until every monitor has had its one cycle, or for ever; or until it `is_stopped`.
    pub fn run(
        mut self,
        is_stopped: impl Fn() -> bool,
        listener: &mut impl Listener,
    ) -> Result<CycleExit, EngineError> {
        let reconnect =
            if self.options.mode == Mode::Once { ReconnectPolicy::Command } else { ReconnectPolicy::Service };
        reconnect.retry(|_| self.prepare())?;
        while !is_stopped() && !self.engine.is_finished() && !self.is_done() {
            let sleep = reconnect.retry(|_| self.step(listener))?;
            thread::park_timeout(sleep);
        }
        let Self { mut store, runtime, watched, folders, sender, orders, engine, .. } = self;
        drop(orders);
        sender.stop(&mut store)?;
        runtime.block_on(engine).map_err(std::io::Error::from)??;
        let mut ending =
            CycleExit { broken_files: folders.iter().map(Folder::broken_files).sum(), ..CycleExit::default() };
        for MonitorState { monitor, status, is_undelivered, .. } in &watched {
            ending.statuses.extend(status);
            ending.has_undelivered_news |= is_undelivered;
            ending.pending_messages += store.backlog(Some(&monitor.name))?.pending;
        }
        store.close()?;
        Ok(ending)
    }

    fn is_done(&self) -> bool {
        let has_ended = |watched: &MonitorState<'_>| matches!(watched.phase, Phase::Done);
        // With no monitor to wait for, there may still be notices about broken files.
        let has_notices = self.watched.is_empty() && self.sender.is_busy();
        self.options.mode == Mode::Once && self.watched.iter().all(has_ended) && !has_notices
    }

    /// Readies the first monitors, and retires those whose files were removed while nothing ran.
    fn prepare(&mut self) -> store::Result<()> {
        for (name, file) in self.store.monitor_files()? {
            if self.folders.iter().any(|folder| folder.has_lost(&file))
                && self.watched.iter().all(|it| it.monitor.name != name)
            {
                retire(&mut self.store, &name)?;
            }
        }
        self.prepare_added()?;
        self.report_broken_files(Duration::ZERO)?;
        self.sender.tick(&mut self.store)
    }

    fn prepare_added(&mut self) -> store::Result<()> {
        for watched in self.watched.iter_mut().filter(|watched| !watched.is_prepared) {
            let Definition { name, source, .. } = &watched.monitor;
            watched.counts_from = Some(self.store.now()?);
            watched.start.is_forced |= self.store.is_edited(name, source)?;
            self.store.reroute(name, source)?;
            self.store.make_messages_due(Some(name))?;
            watched.is_prepared = true;
        }
        Ok(())
    }

    fn report_broken_files(&mut self, age: Duration) -> store::Result<()> {
        for folder in &mut self.folders {
            folder.report_broken(age, |path, error| {
                error!("{}", in_one_line(error));
                if let Some((name, routes)) = broken_file::announce(&mut self.store, path, error)? {
                    self.sender.set_routes(&name, routes);
                }
                store::Result::Ok(())
            })?;
        }
        Ok(())
    }

    /// Takes up the files that have been added to the folders, edited or removed.
    fn scan_folders(&mut self) -> store::Result<()> {
        let mut names: BTreeSet<_> = self.watched.iter().map(|watched| watched.monitor.name.clone()).collect();
        // A file that has been renamed needs the name that its old self has until its cycle ends.
        let is_name_taken = self.watched.iter().any(|it| it.is_removed && it.starts_at.elapsed() < SLOW_CYCLE);
        for scan in
            self.folders.iter_mut().filter(|_| !is_name_taken).map(|folder| folder.scan(&mut names)).collect::<Vec<_>>()
        {
            for watched in &mut self.watched {
                watched.is_removed |=
                    watched.file.as_ref().is_some_and(|file| scan.removed.iter().any(|it| it == file.path()));
            }
            for (definition, _) in &scan.added {
                info!("{}: its source file has been added", definition.name);
            }
            let added = scan.added.into_iter().map(|(definition, file)| Monitor { definition, file: Some(file) });
            self.add(added.collect(), CycleOptions::default());
        }
        for index in (0..self.watched.len()).rev() {
            let MonitorState { monitor, file, phase: Phase::Waiting { until }, is_removed, .. } =
                &mut self.watched[index]
            else {
                continue;
            };
            if *is_removed {
                retire(&mut self.store, &monitor.name)?;
                names.remove(&self.watched.remove(index).monitor.name);
            } else if file.as_ref().is_some_and(|file| file.is_touched() && file.path().exists()) {
                *until = Instant::now();
            }
        }
        if names != self.promised {
            // If the engine has ended, the loop is about to say why.
            let _ = self.orders.send(Order::SetRole(Role::watch(&names, false)));
            self.promised = names;
        }
        self.prepare_added()?;
        self.report_broken_files(SCAN_INTERVAL / 2)
    }

    /// Moves each monitor on as far as it can go now, and gives the time to sleep. It is safe to repeat after an error.
    fn step(&mut self, listener: &mut impl Listener) -> store::Result<Duration> {
        for (job, status) in self.stopped.try_iter() {
            for watched in &mut self.watched {
                if matches!(watched.phase, Phase::Running(running) if running == job) {
                    watched.phase = Phase::Sending(job);
                    watched.status = Some(status);
                }
            }
        }
        if self.pauses_checked_at.elapsed() >= PAUSE_CHECK_INTERVAL {
            self.store.announce_pauses(None)?;
            self.pauses_checked_at = Instant::now();
        }
        if self.options.mode == Mode::Loop && !self.folders.is_empty() && self.scanned_at.elapsed() >= SCAN_INTERVAL {
            self.scan_folders()?;
            self.scanned_at = Instant::now();
        }
        self.sender.tick(&mut self.store)?;
        // Someone may have asked for a cycle now.
        let due: HashSet<_> = self.store.due_monitors()?.into_iter().collect();
        let is_young =
            |one: &&MonitorState<'_>| matches!(one.phase, Phase::Running(_)) && one.starts_at.elapsed() < SLOW_CYCLE;
        let mut running = self.watched.iter().filter(is_young).count();
        let mut sleep = Sender::INTERVAL;
        for index in 0..self.watched.len() {
            let name = &self.watched[index].monitor.name;
            let is_busy = self.sender.is_busy_for(name);
            let is_due = due.contains(name);
            let MonitorState { phase, starts_at, is_removed, .. } = &self.watched[index];
            let next = match phase {
                Phase::Waiting { .. } if *is_removed || running >= MAX_RUNNING || Instant::now() < *starts_at => {
                    continue;
                }
                Phase::Waiting { until } if *until <= Instant::now() || is_due => {
                    self.reload(index, is_due)?;
                    self.open_cycle(index)?
                }
                &Phase::Sending(job) => {
                    if is_busy && !self.is_due_again(job)? {
                        continue;
                    }
                    self.report_cycle(index, job, listener)?
                }
                Phase::Pinging(ping) if ping.is_finished() => Phase::Done,
                Phase::Waiting { until } => {
                    sleep = sleep.min(until.saturating_duration_since(Instant::now()));
                    continue;
                }
                _ => continue,
            };
            running += usize::from(matches!(next, Phase::Running(_)));
            self.watched[index].phase = next;
            sleep = Duration::ZERO;
        }
        Ok(sleep)
    }

    /// Whether the cycle after `job` is due. If so, it does not wait for a slow destination.
    fn is_due_again(&mut self, job: JobId) -> store::Result<bool> {
        let next_at = self.store.cycle(job)?.and_then(|view| view.next_at);
        let now = self.store.now()?;
        Ok(self.options.mode == Mode::Loop && next_at.is_some_and(|next_at| next_at <= now))
    }

    /// Reads the source file again if it has been edited. A broken one is announced only when a cycle `is_due`.
    fn reload(&mut self, index: usize, is_due: bool) -> store::Result<()> {
        let MonitorState { monitor, file: Some(file), start, status, .. } = &mut self.watched[index] else {
            return Ok(());
        };
        let is_due = is_due || status.is_none() && start.is_forced;
        if self.options.mode == Mode::Once || !is_due && !file.is_touched() {
            return Ok(());
        }
        match file.read(&monitor.name) {
            Ok(edited) if edited == *monitor => {}
            Ok(edited) => {
                self.store.reroute(&edited.name, &edited.source)?;
                self.sender.set_routes(&edited.name, edited.source.routes().cloned().collect());
                info!("{}: its source file has been edited, and is used from now on", edited.name);
                // The stored time of the next cycle is by the old schedule.
                start.is_forced |= edited.source.schedule.cadence != monitor.source.schedule.cadence;
                *monitor = edited;
            }
            Err(error) if is_due => {
                warn!(
                    "{}: going on with the last good version of its source file: {}",
                    monitor.name,
                    in_one_line(&error)
                );
                self.store.announce_broken_source(file.key(), &error, true)?;
            }
            Err(error) => warn!("{}: its source file has an error: {}", monitor.name, in_one_line(&error)),
        }
        Ok(())
    }

    /// Opens or resumes a monitor's cycle if one is due, and hands it to the engine. Returns the next phase.
    fn open_cycle(&mut self, index: usize) -> store::Result<Phase> {
        // Many monitors look less often, so that looking does not keep the store busy.
        let max_sleep = MAX_SLEEP.max(START_GAP * self.watched.len().try_into().unwrap_or(u32::MAX));
        let MonitorState { monitor, file, start, counts_from, status, starts_at, .. } = &mut self.watched[index];
        let now = self.store.now()?;
        let job = match self.store.open_cycle(&monitor.name, &monitor.source, *start)? {
            NextCycle::NotBefore(due) => {
                if status.is_none() && counts_from.take().is_some() {
                    info!("{}: the next cycle is due at {due:.0} (in {})", monitor.name, roughly(due.since(now)));
                }
                return Ok(Phase::Waiting { until: Instant::now() + due.since(now).min(max_sleep) });
            }
            NextCycle::Open { job, is_resumed: false } => job,
            NextCycle::Open { job, is_resumed: true } => {
                if self.store.job(job)?.status == JobStatus::Paused {
                    warn!(
                        "{}: cycle {job} is paused, and no other starts until it is resumed or cancelled",
                        monitor.name
                    );
                    self.store.announce_pauses(Some(job).filter(|_| self.options.mode == Mode::Once))?;
                } else {
                    info!("{}: resuming cycle {job}", monitor.name);
                }
                job
            }
        };
        if let Some(file) = file
            && file.is_usable()
            && let Some(other) = self.store.note_source_file(&monitor.name, file.key())?
        {
            warn!("{}: it was last run from {other}; if that is another monitor, give each a `name`", monitor.name);
        }
        seed_unattended(&mut self.store, monitor, job)?;
        *start = CycleOptions::default();
        counts_from.get_or_insert(now);
        *starts_at = Instant::now();
        // If the engine has ended, the loop is about to say why.
        let _ = self.orders.send(Order::Run(job, monitor.source.clone().into()));
        Ok(Phase::Running(job))
    }

    /// Reports a cycle that has stopped, and pings the heartbeat URL. Returns the next phase.
    fn report_cycle(&mut self, index: usize, job: JobId, listener: &mut impl Listener) -> store::Result<Phase> {
        let MonitorState { monitor, counts_from, status, is_undelivered, .. } = &mut self.watched[index];
        let store = &mut self.store;
        let mode = self.options.mode;
        let name = &monitor.name;
        let since = match *counts_from {
            Some(since) => since,
            None => store.now()?,
        };
        *is_undelivered = !store.print_changes(name, |changes| listener.show(monitor, changes))?;
        let after_report = if mode == Mode::Once { Phase::Done } else { Phase::Waiting { until: Instant::now() } };
        let Some(report) = Report::of_finished_cycle(store, name, &monitor.source, job, mode, since)? else {
            let why = format!("cycle {job} is {}", status.unwrap_or(JobStatus::Cancelled));
            warn!("{name}: {why}");
            listener.report(&Report { status: Status::Degraded, ..Report::of_error(name, mode, &why) });
            return Ok(after_report);
        };
        *is_undelivered |= report.error.is_some();
        listener.report(&report);
        *counts_from = None;
        match report.ping(&monitor.source, &self.runtime) {
            Some(ping) if mode == Mode::Once => Ok(Phase::Pinging(ping)),
            _ => Ok(after_report),
        }
    }
}

fn retire(store: &mut Store, name: &str) -> store::Result<()> {
    store.retire(name)?;
    info!("{name} is retired, since its source file has gone; its baseline is kept");
    Ok(())
}

/// A source file's error with its place, and without the quoted line.
fn in_one_line(error: &str) -> String {
    error.lines().take(2).map(str::trim).collect::<Vec<_>>().join(" ")
}
