//! The loop that joins the scheduler to the network and to the store.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};

use super::clock::Clock;
use super::committer::{Answer, Committer, Renewal, Round};
use super::connections::Connections;
use super::context::{Context, Local};
use super::scheduler::{Flight, Reply, Scheduler, Target};
use super::workshop::{Isolation, Mark, Workshop};
use super::{robots, visit};
use crate::fetch::{FetchError, SetupError};
use crate::model::JobId;
use crate::model::failure::{Failure, Reason};
use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;
use crate::store::{self, HostReport, Standing, Store, StoreError};

const HEARTBEAT: Duration = Duration::from_millis(500);
/// The least time between heartbeats, however many hosts are waiting to be leased.
const HURRIED_HEARTBEAT: Duration = Duration::from_millis(10);
/// Most hosts are waiting out a delay at any moment, so it takes several to keep one slot busy.
const HOSTS_PER_SLOT: usize = 4;
/// How long a stop waits for requests in flight, and then for the store.
const GRACE: Duration = Duration::from_secs(2);
const LAST_COMMIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("the thread that writes to the store has crashed; run this again to carry on")]
    Crashed(#[from] oneshot::error::RecvError),
}

#[derive(Clone, Debug)]
pub struct Setup {
    /// How long the worker may be silent before its hosts are taken from it.
    pub lease: Duration,
    /// How many sockets it may have open.
    pub sockets: usize,
    pub local: Local,
}

/// How things stood after a round.
#[derive(Debug)]
pub struct Progress {
    pub standings: Vec<Standing>,
    pub now: Timestamp,
}

type Landed = (Result<Reply, FetchError>, Option<Isolation>);

/// What is let go when a round has been committed: a suspect that waits for its mark, or everyone else.
#[derive(Default)]
struct Held {
    waiters: Vec<oneshot::Sender<()>>,
    isolations: Vec<Isolation>,
}

struct Pending {
    answer: oneshot::Receiver<store::Result<Answer>>,
    /// It set out before something that the caller wants to see the effect of.
    is_stale: bool,
    _held: Held,
}

#[derive(Default)]
struct Assignment {
    /// Made from the job's first standing.
    context: Option<Arc<Context>>,
    roots_cursor: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// What it holds can no longer be trusted: it hands everything back and joins afresh.
    Rejoining,
    Stopping,
}

/// A worker. It runs only while [`Engine::advance`] is awaited, so a worker that hangs also stops its heartbeat.
pub struct Engine {
    setup: Setup,
    phase: Phase,
    jobs: BTreeMap<JobId, Assignment>,
    scheduler: Scheduler,
    connections: Connections,
    workshop: Workshop,
    marks: mpsc::Receiver<Mark>,
    tasks: JoinSet<Landed>,
    flights: HashMap<task::Id, (Flight, AbortHandle)>,
    committer: Committer,
    pending: Option<Pending>,
    held: Held,
    clock: Clock,
    /// `None` while it holds no lease.
    leased_until: Option<Instant>,
    last_heartbeat: Instant,
    next_heartbeat: Instant,
}

impl Engine {
    pub fn new(mut store: Store, setup: Setup) -> Result<Self, EngineError> {
        let (workshop, marks) = Workshop::new();
        Ok(Self {
            clock: Clock::starting_at(store.now()?),
            committer: Committer::spawn(store, setup.lease)?,
            setup,
            phase: Phase::Working,
            jobs: BTreeMap::new(),
            scheduler: Scheduler::new(fastrand::Rng::new()),
            connections: Connections::default(),
            workshop,
            marks,
            tasks: JoinSet::new(),
            flights: HashMap::new(),
            pending: None,
            held: Held::default(),
            leased_until: None,
            last_heartbeat: Instant::now(),
            next_heartbeat: Instant::now(),
        })
    }

    pub fn add_job(&mut self, job: JobId) {
        self.jobs.entry(job).or_default();
        self.refresh();
    }

    /// Looks at the store at once. The next progress is no older than this call.
    pub fn refresh(&mut self) {
        self.hurry();
        self.pending.iter_mut().for_each(|pending| pending.is_stale = true);
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &CanonicalUrl> {
        self.flights.values().map(|(flight, _)| flight.errand.url())
    }

    /// Works until a round returns. Nothing is lost if this is cancelled.
    pub async fn advance(&mut self) -> Result<Progress, EngineError> {
        loop {
            if let Some(progress) = self.step().await? {
                return Ok(progress);
            }
        }
    }

    /// Lets requests finish for a moment, commits, leaves the store and closes it.
    pub async fn stop(mut self) -> Result<(), EngineError> {
        self.phase = Phase::Stopping;
        let finish = async {
            while !self.flights.is_empty() {
                self.step().await?;
            }
            Ok::<_, EngineError>(())
        };
        timeout(GRACE, finish).await.unwrap_or(Ok(()))?;
        let leave = async {
            self.ground(|_| true);
            while self.pending.is_some() {
                self.step().await?;
            }
            let round = self.farewell();
            self.committer.send(round).await??;
            Ok(self.committer.close().await??)
        };
        timeout(LAST_COMMIT, leave).await.unwrap_or_else(|_| {
            tracing::warn!("the store is not answering; the last few pages may be fetched again");
            Ok(())
        })
    }

    /// Does all that can be done now, and waits for one more thing to happen.
    async fn step(&mut self) -> Result<Option<Progress>, EngineError> {
        self.check_lease();
        let now = self.clock.now();
        if self.phase == Phase::Working {
            self.scheduler.start(now).into_iter().for_each(|flight| self.launch(flight));
        }
        if self.pending.is_none() {
            self.send_round(now);
        }
        let heartbeat = if self.pending.is_none() { self.next_heartbeat } else { Instant::now() + HEARTBEAT };
        let wake_at = self.scheduler.wake_at(now).map_or(heartbeat, |at| self.clock.instant_of(at).min(heartbeat));
        tokio::select! {
            biased;
            Some(answer) = answer_to(&mut self.pending) => return self.absorb(answer??),
            Some(mark) = self.marks.recv() => self.mark(mark),
            Some(landed) = self.tasks.join_next_with_id() => {
                // After a freeze, requests time out through no fault of theirs.
                self.check_lease();
                self.land(landed);
                while let Some(landed) = self.tasks.try_join_next_with_id() {
                    self.land(landed);
                }
            }
            () = sleep_until(wake_at) => {}
        }
        Ok(None)
    }

    fn launch(&mut self, flight: Flight) {
        let context = self.jobs.get(&flight.job).and_then(|job| job.context.clone());
        let channel = context.as_ref().and_then(|context| self.connections.channel(&flight, context));
        let Some((context, channel)) = context.zip(channel) else { return self.rejoin("it has lost track of a host") };
        let (errand, target, clock) = (flight.errand.clone(), flight.target, self.clock);
        let mut pass = self.workshop.pass(errand.request.suspect && target == Target::Page);
        let task = self.tasks.spawn(async move {
            let result = match target {
                Target::Page => visit::visit(context, &channel, errand, &mut pass, clock).await,
                // Boxed, since it is rare and would make every task larger.
                Target::Robots => {
                    Box::pin(robots::fetch(&context, &channel, errand.url(), &mut pass)).await.map(Reply::Robots)
                }
            };
            (result, pass.into_isolation())
        });
        self.flights.insert(task.id(), (flight, task));
    }

    fn land(&mut self, landed: Result<(task::Id, Landed), JoinError>) {
        let (task, (result, isolation)) = landed.unwrap_or_else(|error| {
            let failure = Failure::new(Reason::CrashesWorker, format!("a bug in holdfast: {error}"));
            (error.id(), (Err(failure.into()), None))
        });
        if let Some((flight, _)) = self.flights.remove(&task) {
            self.held.isolations.extend(isolation);
            self.scheduler.land(flight, result, self.clock.now());
        }
    }

    fn mark(&mut self, mark: Mark) {
        if let Some((flight, _)) = self.flights.get(&mark.task) {
            self.scheduler.mark(flight, self.clock.now());
            self.held.waiters.push(mark.waiter);
        }
    }

    /// Cuts off flights without an outcome.
    fn ground(&mut self, which: impl Fn(&Flight) -> bool) {
        self.flights.extract_if(|_, (flight, _)| which(flight)).for_each(|(_, (_, task))| task.abort());
    }

    fn check_lease(&mut self) {
        if self.leased_until.is_some_and(|until| until <= Instant::now()) {
            self.rejoin("its lease has run out, because it was frozen or the store was locked");
        }
    }

    fn rejoin(&mut self, why: &str) {
        self.ground(|_| true);
        self.leased_until = None;
        if self.phase == Phase::Working {
            tracing::warn!("this worker is starting afresh: {why}");
            self.phase = Phase::Rejoining;
        }
    }

    fn hurry(&mut self) {
        self.next_heartbeat = self.next_heartbeat.min(self.last_heartbeat + HURRIED_HEARTBEAT);
    }

    fn send_round(&mut self, now: Timestamp) {
        let is_heartbeat = self.next_heartbeat <= Instant::now();
        let round = if self.phase == Phase::Rejoining {
            self.phase = Phase::Working;
            self.farewell()
        } else if is_heartbeat || self.scheduler.needs_round(now) {
            self.round(is_heartbeat, now)
        } else {
            return;
        };
        let held = std::mem::take(&mut self.held);
        self.pending = Some(Pending { is_stale: round.leave, answer: self.committer.send(round), _held: held });
    }

    fn round(&mut self, is_heartbeat: bool, now: Timestamp) -> Round {
        let mut reports = self.scheduler.reports(now);
        self.finish_reports(&mut reports);
        if is_heartbeat {
            self.last_heartbeat = Instant::now();
            self.next_heartbeat = self.last_heartbeat + HEARTBEAT.min(self.setup.lease / 4);
        } else if reports.iter().any(|report| report.release) {
            self.hurry();
        }
        Round {
            reports,
            leave: false,
            renew: is_heartbeat.then(|| self.room()),
            wants: self.scheduler.wants(now),
            jobs: self.jobs.iter().map(|(&job, assignment)| (job, assignment.roots_cursor)).collect(),
        }
    }

    fn farewell(&mut self) -> Round {
        let mut reports = self.scheduler.surrender();
        self.finish_reports(&mut reports);
        self.jobs.values_mut().for_each(|assignment| *assignment = Assignment::default());
        (self.leased_until, self.next_heartbeat) = (None, Instant::now());
        Round { reports, leave: true, ..Round::default() }
    }

    /// Adds the cookies, and closes the connections of hosts that are being released.
    fn finish_reports(&mut self, reports: &mut [HostReport]) {
        reports.iter_mut().flat_map(|report| &mut report.queues).for_each(|queue| self.connections.add_cookies(queue));
        if reports.iter().any(|report| report.release) {
            self.close_unheld();
        }
    }

    fn close_unheld(&mut self) {
        let held = self.scheduler.queues();
        self.connections.retain(|queue| held.contains(&queue));
    }

    /// How many more hosts it can use.
    fn room(&self) -> usize {
        let settings = || self.jobs.values().filter_map(|job| job.context.as_ref()).map(|job| &job.source.fetch);
        let slots: usize = settings().map(|fetch| fetch.concurrency).sum();
        let sockets_each = settings().map(|fetch| fetch.per_host.min(fetch.concurrency)).max().unwrap_or(1);
        let most = (HOSTS_PER_SLOT * slots).min((self.setup.sockets / sockets_each).max(1));
        if self.phase == Phase::Working { most.saturating_sub(self.scheduler.host_count()) } else { 0 }
    }

    fn absorb(&mut self, answer: Answer) -> Result<Option<Progress>, EngineError> {
        let is_stale = self.pending.take().is_some_and(|pending| pending.is_stale);
        let Answer { receipt, renewal, claims, standings } = answer;
        standings.iter().try_for_each(|standing| self.take_standing(standing))?;
        for (job, links) in receipt.known {
            if let Some(context) = self.jobs.get(&job).and_then(|job| job.context.as_ref()) {
                let mut seen = context.seen();
                for (link, depth) in links {
                    seen.learn(link, depth);
                }
            }
        }
        for host in receipt.fenced {
            tracing::debug!("host {host} has been taken over; its last outcomes were refused");
            self.ground(|flight| flight.lease.host == host);
            self.scheduler.forget(host);
            self.close_unheld();
        }
        if self.scheduler.wake(receipt.woken, self.clock.now()) {
            self.hurry();
        }
        if let Some(renewal) = renewal {
            self.take_renewal(renewal);
        }
        let now = self.clock.now();
        for mut claim in claims {
            self.connections.load_cookies(claim.queue, std::mem::take(&mut claim.cookies));
            self.scheduler.fill(claim, now);
        }
        Ok((!is_stale).then_some(Progress { standings, now }))
    }

    fn take_standing(&mut self, standing: &Standing) -> Result<(), SetupError> {
        let Some(assignment) = self.jobs.get_mut(&standing.job) else { return Ok(()) };
        let (is_new, context) = match &assignment.context {
            Some(context) => (false, context.clone()),
            None => (true, Arc::new(Context::new(standing.source.clone(), &self.setup.local)?)),
        };
        context.update(standing);
        *assignment = Assignment { context: Some(context.clone()), roots_cursor: standing.roots_cursor };
        if is_new {
            self.scheduler.add_job(standing.job, standing.source.clone());
            self.next_heartbeat = Instant::now();
        } else if !Arc::ptr_eq(&context.source, &standing.source) && context.source != standing.source {
            self.rejoin("another process has changed the job's settings");
        }
        Ok(())
    }

    fn take_renewal(&mut self, renewal: Renewal) {
        let Renewal::Granted { until, holdings, clock } = renewal else {
            return self.rejoin("it was silent for so long that its hosts were taken over");
        };
        if self.scheduler.host_count() == 0 {
            self.clock = clock;
        }
        self.leased_until = Some(until);
        holdings.queues.iter().for_each(|queue| self.connections.hold(queue));
        self.scheduler.hold(holdings, self.clock.now());
        if !self.clock.agrees_with(clock) {
            self.rejoin("the clock has jumped, or the machine was asleep");
        }
    }
}

async fn answer_to(pending: &mut Option<Pending>) -> Option<Result<store::Result<Answer>, oneshot::error::RecvError>> {
    Some((&mut pending.as_mut()?.answer).await)
}
