//! A worker's other duties, on a thread of their own: starting registered sources on time, sending the outbox,
//! reporting cycles, and telling of stalls.

use std::collections::HashMap;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::{info, warn};

use crate::crawl::{InputFiles, WorkerEnvironment, check_setup, seed_unattended};
use crate::model::health::Liveness;
use crate::model::watchdog::WatchedJob;
use crate::monitor::{Mode, Report, event_lines};
use crate::outbox::Sender;
use crate::source::Definition;
use crate::store::{CycleOptions, NextCycle, ReconnectPolicy, RegisteredSource, Result, Store};

const STALL_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long a job may stay unseeded before this worker seeds it, in case its seeder has died. Seeding twice does no
/// harm.
const SEEDING_TIME: Duration = Duration::from_secs(10);
const REFUSAL_EXPIRY: Duration = Duration::from_mins(1);

/// A handle to a worker's maintenance thread.
pub struct Maintenance {
    thread: JoinHandle<Result<u64>>,
    /// Asks the thread to end. `true` skips the messages that are still due.
    end: mpsc::Sender<bool>,
}

struct MaintenanceLoop {
    store: Store,
    sender: Sender,
    runtime: Handle,
    environment: WorkerEnvironment,
    /// The sources and revisions that cannot be run here, and since when.
    refused: HashMap<(String, u32), Instant>,
    stalls_checked_at: Instant,
    pings: Vec<tokio::task::JoinHandle<()>>,
}

impl Maintenance {
    /// Starts the thread. Sources that are due now are started before this returns, and later ones only if
    /// `runs_schedules`.
    ///
    /// The receiver is woken when the thread has ended. Without [`Maintenance::end`], that means that it has failed.
    pub fn spawn(
        store: Store,
        runtime: Handle,
        lease: Duration,
        environment: WorkerEnvironment,
        runs_schedules: bool,
    ) -> std::io::Result<(Self, oneshot::Receiver<()>)> {
        let sender = Sender::new(runtime.clone(), lease, None);
        let mut maintenance_loop = MaintenanceLoop {
            store,
            sender,
            runtime,
            environment,
            refused: HashMap::new(),
            stalls_checked_at: Instant::now(),
            pings: Vec::new(),
        };
        let (end, ending) = mpsc::channel();
        let (alive, ended) = oneshot::channel::<()>();
        let (begun, beginning) = mpsc::channel::<()>();
        let thread = thread::Builder::new().name("maintenance".into()).spawn(move || {
            let _alive = alive;
            ReconnectPolicy::Service.retry(|_| maintenance_loop.store.announce_pauses(None))?;
            ReconnectPolicy::Service.retry(|_| {
                maintenance_loop.store.make_messages_due(None).and_then(|()| maintenance_loop.start_due_sources())
            })?;
            drop(begun);
            maintenance_loop.work(&ending, runs_schedules)?;
            maintenance_loop.close()
        })?;
        // Wait until the thread drops `begun`, which it also does if it fails.
        let _ = beginning.recv();
        Ok((Self { thread, end }, ended))
    }

    /// Ends the thread, after it has tried the messages that are due, unless `skip_sending`. Returns how many are left
    /// pending.
    pub fn end(self, skip_sending: bool) -> thread::Result<Result<u64>> {
        // If it has ended already, joining says why.
        let _ = self.end.send(skip_sending);
        self.thread.thread().unpark();
        self.thread.join()
    }
}

impl MaintenanceLoop {
    fn work(&mut self, ending: &mpsc::Receiver<bool>, runs_schedules: bool) -> Result<()> {
        loop {
            match ending.try_recv() {
                Ok(true) | Err(TryRecvError::Disconnected) => return Ok(()),
                Ok(false) => break,
                Err(TryRecvError::Empty) => ReconnectPolicy::Service.retry(|_| self.tick(runs_schedules))?,
            }
            thread::park_timeout(if self.sender.is_busy() { Sender::INTERVAL } else { 2 * Sender::INTERVAL });
        }
        ReconnectPolicy::Service.retry(|_| self.sender.drain(&mut self.store).and_then(|()| self.report_cycles()))?;
        // Each ping has a timeout, and logs its own failure.
        for ping in self.pings.drain(..) {
            let _ = self.runtime.block_on(ping);
        }
        Ok(())
    }

    fn close(mut self) -> Result<u64> {
        self.sender.stop(&mut self.store)?;
        let pending = self.store.backlog(None)?.pending;
        self.store.close()?;
        Ok(pending)
    }

    fn tick(&mut self, runs_schedules: bool) -> Result<()> {
        if self.stalls_checked_at.elapsed() >= STALL_CHECK_INTERVAL {
            self.announce_stalls()?;
        }
        self.report_cycles()?;
        // Whoever was pruning a job may have been killed.
        self.store.continue_pruning(None)?;
        if runs_schedules { self.start_due_sources() } else { Ok(()) }
    }

    /// Queues notices for stalled and paused jobs. It skips a job whose worker is dead or past its lease, since that is
    /// about to be taken over.
    fn announce_stalls(&mut self) -> Result<()> {
        let (cases, now) = self.store.watched_jobs(None)?;
        let is_stuck = |case: &&WatchedJob| case.is_abandoned || case.job_progress.workers == Liveness::Alive;
        for case in cases.iter().filter(is_stuck).filter(|case| case.alarm(now).is_some()) {
            self.store.announce_stall(case.job, None, None)?;
        }
        self.store.announce_pauses(None)?;
        self.stalls_checked_at = Instant::now();
        Ok(())
    }

    fn report_cycles(&mut self) -> Result<()> {
        // List the cycles before the sender's tick, so that it has seen the messages of each.
        let cycles = self.store.unreported_cycles()?;
        self.sender.tick(&mut self.store)?;
        self.pings.retain(|ping| !ping.is_finished());
        for (name, job) in cycles {
            if !self.sender.is_busy_for(&name) && self.store.claim_report(&name, job)? {
                let job = self.store.job(job)?;
                let report = Report::of_finished_cycle(
                    &mut self.store,
                    &name,
                    &job.settings,
                    job.id,
                    Mode::Loop,
                    job.started_at,
                )?;
                self.store.print_changes(&name, |changes| {
                    for line in changes.iter().flat_map(|change| event_lines(&name, &job.settings, change)) {
                        info!("{line}");
                    }
                    tracing::enabled!(tracing::Level::INFO)
                })?;
                if let Some(report) = report
                    && let Some(ping) = report.ping(&job.settings, &self.runtime)
                {
                    self.pings.push(ping);
                }
            }
        }
        Ok(())
    }

    fn start_due_sources(&mut self) -> Result<()> {
        self.refused.retain(|_, at| at.elapsed() < REFUSAL_EXPIRY);
        for RegisteredSource { definition, revision, refusal, .. } in self.store.due_sources(SEEDING_TIME)? {
            let Definition { name, source, .. } = &definition;
            if self.refused.contains_key(&(name.clone(), revision)) {
                continue;
            }
            let obstacle = self.obstacle(&definition);
            if obstacle != refusal {
                self.store.note_source_refusal(name, obstacle.as_deref())?;
            }
            if let Some(obstacle) = obstacle {
                warn!("leaving the source {name} to other workers: {obstacle}");
                self.refused.insert((name.clone(), revision), Instant::now());
                continue;
            }
            let job = if source.is_monitor() {
                match self.store.open_cycle(name, source, CycleOptions::default())? {
                    NextCycle::Open { job, .. } => Some(job),
                    NextCycle::NotBefore(_) => None,
                }
            } else {
                self.store.open_recurring_crawl(name)?
            };
            if let Some(job) = job {
                info!("seeding job {job} of {name}, revision {revision}");
                seed_unattended(&mut self.store, &definition, job)?;
                self.store.prune(name, source)?;
            }
        }
        Ok(())
    }

    /// Why this worker cannot run the source, if it cannot.
    fn obstacle(&self, definition: &Definition) -> Option<String> {
        if let Err(error) = check_setup(&definition.source, &self.environment, false) {
            return Some(error.to_string());
        }
        InputFiles::open(definition).err()
    }
}
