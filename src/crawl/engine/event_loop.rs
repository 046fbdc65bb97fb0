//! The loop that joins the scheduler to the network and to the store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::active_jobs::{ActiveJobs, Change};
use super::committer::{CommitBatch, CommitResult, Committer, Renewal, RenewalRequest};
use super::connections::Connections;
use super::heartbeat;
use super::heartbeat::Heartbeat;
use super::request_tasks::{CommitGuards, RequestTasks};
use super::systemd::Systemd;
use super::worker_config::WorkerConfig;
use crate::crawl::clock::Clock;
use crate::crawl::scheduler::{InFlightRequest, RecoveryStep, Scheduler};
use crate::fetch::SetupError;
use crate::model::JobId;
use crate::model::role::Role;
use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;
use crate::protocol::HostReport;
use crate::source::Source;
use crate::store::{
    self, CommitReceipt, JobSnapshot, ReconnectPolicy, RunnableJob, Store, StoreError, WorkNotifier, WorkerActivity,
};

/// How long a stop waits for requests in flight.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// How long a stop then waits for the store.
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Why the engine cannot go on.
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

/// The state of the worker's jobs after a commit.
#[derive(Debug)]
pub struct Progress {
    pub job_snapshots: Vec<JobSnapshot>,
    /// Jobs that the engine has dropped, because it lacks something that they need.
    pub refused: Vec<(JobId, SetupError)>,
    pub offers: Option<Vec<RunnableJob>>,
    pub now: Timestamp,
}

/// The batch that the committer is working on.
struct PendingCommit {
    answer: oneshot::Receiver<store::Result<CommitResult>>,
    /// Whether the batch was sent before a change that the caller wants to see. If so, it gives no [`Progress`].
    is_stale: bool,
    _guards: CommitGuards,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// The worker can no longer trust its leases, so it releases everything and joins again.
    Rejoining,
    Stopping,
}

/// A worker. It runs only while [`Engine::advance`] is awaited, so a worker that hangs also stops its heartbeat.
pub struct Engine {
    config: WorkerConfig,
    phase: Phase,
    active_jobs: ActiveJobs,
    scheduler: Scheduler,
    connections: Connections,
    tasks: RequestTasks,
    committer: Committer,
    pending: Option<PendingCommit>,
    refusals: Vec<(JobId, String)>,
    notifier: Arc<WorkNotifier>,
    clock: Clock,
    heartbeat: Heartbeat,
    lacks_disk: bool,
    systemd: Systemd,
}

impl Engine {
    pub fn new(mut store: Store, config: WorkerConfig) -> Result<Self, EngineError> {
        let notifier = Arc::<WorkNotifier>::default();
        Ok(Self {
            clock: Clock::starting_at(store.now()?),
            heartbeat: Heartbeat::new(config.lease, store.can_notify()),
            committer: Committer::spawn(store, &config, notifier.clone())?,
            lacks_disk: false,
            systemd: Systemd::announce_ready(),
            config,
            phase: Phase::Working,
            active_jobs: ActiveJobs::default(),
            scheduler: Scheduler::new(fastrand::Rng::new()),
            connections: Connections::default(),
            tasks: RequestTasks::new(),
            pending: None,
            refusals: Vec::new(),
            notifier,
        })
    }

    pub fn learn_passwords(&mut self, source: &Source) {
        self.config.environment.learn_passwords(source);
    }

    /// Changes which work this process promises to take, from its next batch on.
    pub fn set_role(&mut self, role: Role) {
        self.committer.set_role(role);
        self.refresh();
    }

    pub fn add_job(&mut self, job: JobId) {
        self.active_jobs.add(job);
        self.refresh();
    }

    /// Stops working on a job, and gives back its claimed requests.
    ///
    /// Call it only right after [`Engine::advance`] has returned, when no batch can be claiming for the job.
    pub fn remove_job(&mut self, job: JobId) {
        self.active_jobs.remove(job);
        self.stop_job(job);
    }

    pub fn holds_hosts_for(&self, job: JobId) -> bool {
        self.scheduler.holds_hosts_for(job)
    }

    /// Asks for a heartbeat at once. The next [`Progress`] is no older than this call.
    pub fn refresh(&mut self) {
        self.heartbeat.beat_now();
        if let Some(pending) = &mut self.pending {
            pending.is_stale = true;
        }
    }

    pub fn in_flight(&self, job: JobId) -> impl Iterator<Item = &CanonicalUrl> {
        self.tasks.iter().filter(move |in_flight| in_flight.job == job).map(|in_flight| in_flight.attempt.url())
    }

    /// Works until a batch has been committed. Nothing is lost if this is cancelled.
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
            while self.tasks.iter().next().is_some() {
                self.step().await?;
            }
            Ok::<_, EngineError>(())
        };
        timeout(STOP_GRACE, finish).await.unwrap_or(Ok(()))?;
        let leave = async {
            self.tasks.abort(|_| true);
            while self.pending.is_some() || !self.refusals.is_empty() {
                self.step().await?;
            }
            let batch = self.leaving_batch();
            self.committer.send(batch).await??;
            Ok(self.committer.close().await??)
        };
        timeout(LAST_COMMIT_TIMEOUT, leave).await.unwrap_or_else(|_| {
            tracing::warn!("the store is not answering; the last few pages may be fetched again");
            Ok(())
        })
    }

    /// Does all that can be done now, and waits for one more thing to happen.
    async fn step(&mut self) -> Result<Option<Progress>, EngineError> {
        self.check_lease();
        let now = self.clock.now();
        self.systemd.ping_watchdog();
        self.tasks.tick();
        if self.phase == Phase::Working && !self.lacks_disk {
            self.recover_stalled(now);
            for in_flight in self.scheduler.start(now) {
                self.spawn_request(in_flight);
            }
        }
        if self.pending.is_none() {
            self.send_batch(now);
        }
        let next_beat = if self.pending.is_none() { self.heartbeat.next } else { Instant::now() + heartbeat::INTERVAL };
        let wake_at = match self.scheduler.wake_at(now) {
            Some(at) => self.clock.instant_of(at).min(next_beat),
            None => next_beat,
        };
        tokio::select! {
            biased;
            Some(answer) = wait_for_result(&mut self.pending) => return Ok(self.apply_result(answer??)),
            () = self.notifier.notified() => self.heartbeat.beat_now(),
            event = self.tasks.next_event() => {
                // After a freeze, requests time out through no fault of theirs.
                self.check_lease();
                self.tasks.deliver(event, &mut self.scheduler, self.clock.now());
            }
            () = sleep_until(wake_at) => {}
        }
        Ok(None)
    }

    /// Takes the next recovery step for each host that has stalled, and sends its requests again.
    fn recover_stalled(&mut self, now: Timestamp) {
        for (host, step) in self.scheduler.recover_stalled(now) {
            let mut aborted = self.tasks.abort(|in_flight| in_flight.lease.host == host);
            if step == RecoveryStep::Restart {
                let jobs: BTreeSet<_> = aborted.iter().map(|in_flight| in_flight.job).collect();
                for job in jobs {
                    aborted.extend(self.tasks.abort(|in_flight| in_flight.job == job));
                    if let Err(error) = self.active_jobs.restart(job, &self.config.environment) {
                        tracing::warn!("job {job} keeps its old handlers, since {error}");
                    }
                }
            }
            self.scheduler.resend(aborted, now);
        }
    }

    fn spawn_request(&mut self, in_flight: InFlightRequest) {
        if let Some(context) = self.active_jobs.context(in_flight.job)
            && let Some(client) = self.connections.client(&in_flight, context, self.config.sockets)
        {
            self.tasks.spawn(in_flight, context.clone(), client, self.clock);
        } else {
            self.rejoin("it has lost track of a host");
        }
    }

    fn check_lease(&mut self) {
        if self.notifier.was_cut_off() && self.heartbeat.leased_until.is_some() {
            self.rejoin("its connection to the store is lost");
        } else if self.heartbeat.has_lapsed() {
            self.rejoin("its lease has run out, because it was frozen or the store was not answering");
        }
    }

    /// Aborts every request at no cost in attempts, and has the next batch leave the store.
    fn rejoin(&mut self, why: &str) {
        self.tasks.abort(|_| true);
        self.heartbeat.leased_until = None;
        if self.phase == Phase::Working {
            tracing::warn!("this worker has stopped fetching, and is starting afresh: {why}");
            self.phase = Phase::Rejoining;
        }
    }

    fn stop_job(&mut self, job: JobId) {
        let aborted = self.tasks.abort(|in_flight| in_flight.job == job);
        self.scheduler.drop_job(job, aborted, self.clock.now());
        self.close_unused_connections();
        self.heartbeat.beat_now();
    }

    /// Sends a batch to the committer, if there is a reason to.
    fn send_batch(&mut self, now: Timestamp) {
        let batch = if self.phase == Phase::Rejoining {
            self.phase = Phase::Working;
            self.leaving_batch()
        } else if self.heartbeat.is_due() || self.scheduler.needs_commit(now) {
            self.next_batch(now)
        } else {
            return;
        };
        let is_stale = batch.leave;
        let guards = self.tasks.take_guards();
        self.pending = Some(PendingCommit { is_stale, answer: self.committer.send(batch), _guards: guards });
    }

    fn next_batch(&mut self, now: Timestamp) -> CommitBatch {
        let mut reports = self.scheduler.reports(now);
        self.finish_reports(&mut reports);
        let is_beat = self.heartbeat.is_due();
        let renews = is_beat && self.heartbeat.beat(self.active_jobs.is_empty());
        if !is_beat && reports.iter().any(|report| report.release) {
            self.heartbeat.beat_now();
        }
        if is_beat {
            for in_flight in self.tasks.long_running() {
                self.scheduler.note_long_running(in_flight.lease.host, now);
            }
        }
        CommitBatch {
            reports,
            leave: false,
            refusals: std::mem::take(&mut self.refusals),
            renew: if renews { Some(self.renewal_request(now)) } else { None },
            claim_requests: self.scheduler.claim_requests(now),
            jobs: self.active_jobs.cursors(),
            writers: self.active_jobs.writers(),
            lists_offers: is_beat && self.config.reconnect_policy == ReconnectPolicy::Service,
        }
    }

    fn renewal_request(&self, now: Timestamp) -> RenewalRequest {
        let capacity = if self.phase == Phase::Working { self.active_jobs.capacity(self.config.sockets) } else { 0 };
        RenewalRequest {
            jobs: self.active_jobs.working(),
            max_new_hosts: capacity.saturating_sub(self.scheduler.host_count()),
            activity: WorkerActivity::new(
                self.tasks.waits(now),
                self.config.reconnect_policy == ReconnectPolicy::Command,
            ),
        }
    }

    /// Builds the batch that releases every host and leaves the store.
    fn leaving_batch(&mut self) -> CommitBatch {
        let mut reports = self.scheduler.release_all();
        self.finish_reports(&mut reports);
        self.active_jobs.reset();
        self.heartbeat.leased_until = None;
        self.heartbeat.beat_now();
        CommitBatch { reports, leave: true, ..CommitBatch::default() }
    }

    /// Adds the cookies, and closes the connections of hosts that are being released.
    fn finish_reports(&mut self, reports: &mut [HostReport]) {
        for queue in reports.iter_mut().flat_map(|report| &mut report.queues) {
            self.connections.add_cookies(queue);
        }
        if reports.iter().any(|report| report.release) {
            self.close_unused_connections();
        }
    }

    fn close_unused_connections(&mut self) {
        let held = self.scheduler.queues();
        self.connections.retain(|queue| held.contains(&queue));
    }

    /// Passes a committed batch's result on to the scheduler and the jobs.
    fn apply_result(&mut self, answer: CommitResult) -> Option<Progress> {
        let is_stale = self.pending.take().is_some_and(|pending| pending.is_stale);
        let CommitResult { receipt, renewal, claims, job_snapshots, offers, lacks_disk, halted } = answer;
        self.lacks_disk = lacks_disk;
        self.apply_receipt(receipt);
        if let Some(renewal) = renewal {
            self.apply_renewal(renewal);
        }
        let now = self.clock.now();
        for mut claim in claims {
            self.connections.load_cookies(claim.queue, std::mem::take(&mut claim.cookies));
            self.scheduler.fill(claim, now);
        }
        // Jobs are updated after the claims, so that a job which has stopped gives those back too.
        let mut refused: Vec<(_, SetupError)> = Vec::new();
        let halted = halted.into_iter().map(|(job, error)| (job, error.into()));
        for (job, error) in halted.chain(self.active_jobs.file_failures()) {
            if refused.iter().all(|(other, _)| *other != job) {
                self.remove_job(job);
                refused.push((job, error));
            }
        }
        for job_snapshot in &job_snapshots {
            if let Some(error) = self.apply_job_snapshot(job_snapshot) {
                refused.push((job_snapshot.job, error));
            }
        }
        for (job, error) in &refused {
            self.refusals.push((*job, error.to_string()));
            self.heartbeat.beat_now();
        }
        if is_stale && refused.is_empty() {
            return None;
        }
        Some(Progress { job_snapshots, refused, offers, now })
    }

    fn apply_receipt(&mut self, receipt: CommitReceipt) {
        for (job, links) in receipt.known {
            if let Some(context) = self.active_jobs.context(job) {
                let mut seen = context.seen();
                for (link, depth) in links {
                    seen.learn(link, depth);
                }
            }
        }
        for host in receipt.fenced {
            tracing::debug!(
                "host {host} has been taken over by another worker, so this worker's last results for it were not saved"
            );
            self.tasks.abort(|in_flight| in_flight.lease.host == host);
            self.scheduler.forget(host);
            self.close_unused_connections();
        }
        if self.scheduler.wake(receipt.woken, self.clock.now()) {
            self.heartbeat.beat_now();
        }
    }

    fn apply_renewal(&mut self, renewal: Renewal) {
        let (until, holdings, clock) = match renewal {
            Renewal::Granted { until, holdings, clock } => (until, holdings, clock),
            Renewal::Lost(why) => return self.rejoin(&why),
        };
        if self.scheduler.host_count() == 0 {
            self.clock = clock;
        }
        self.heartbeat.note_renewal(until);
        if holdings.is_short {
            self.heartbeat.beat_soon();
        }
        for queue in &holdings.queues {
            self.connections.hold(queue);
        }
        self.scheduler.hold(holdings, self.clock.now());
        if !self.clock.agrees_with(clock) {
            self.rejoin("the clock has jumped, or the machine was asleep");
        }
    }

    /// Starts or stops a job as its snapshot requires. Returns the error if this worker cannot run it.
    fn apply_job_snapshot(&mut self, job_snapshot: &JobSnapshot) -> Option<SetupError> {
        if job_snapshot.has_pending_edits {
            // Each batch takes the edit one step further.
            self.heartbeat.beat_soon();
        }
        match self.active_jobs.update(job_snapshot, &self.config.environment)? {
            Change::Started => {
                self.scheduler.add_job(job_snapshot.job, job_snapshot.source.clone());
                self.heartbeat.next = Instant::now();
            }
            Change::Stopped => self.stop_job(job_snapshot.job),
            Change::Refused(error) => return Some(error),
        }
        None
    }
}

async fn wait_for_result(
    pending: &mut Option<PendingCommit>,
) -> Option<Result<store::Result<CommitResult>, oneshot::error::RecvError>> {
    Some((&mut pending.as_mut()?.answer).await)
}
