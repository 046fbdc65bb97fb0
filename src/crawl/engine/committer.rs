//! The committer: the thread that does all of the engine's work on the store, so that the event loop never blocks.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::disk_guard::DiskGuard;
use super::worker_config::WorkerConfig;
use crate::archive::ArchiveError;
use crate::crawl::archiving::{ArchiveWriters, Writers, close_abandoned_files};
use crate::crawl::clock::Clock;
use crate::model::request::Outcome;
use crate::model::role::Role;
use crate::model::{JobId, WorkerId};
use crate::protocol::{Claim, ClaimRequest, HostReport, LeaseUpdate};
use crate::store::{
    CommitReceipt, JobSnapshot, ReconnectPolicy, Result, RunnableJob, Store, WorkNotifier, WorkerActivity,
};

/// Everything that the engine writes to the store and asks of it in one go.
#[derive(Default)]
pub struct CommitBatch {
    pub reports: Vec<HostReport>,
    /// Whether to leave the store. Any later batch joins it again, as a new worker.
    pub leave: bool,
    /// Jobs that this worker cannot run, and why.
    pub refusals: Vec<(JobId, String)>,
    pub renew: Option<RenewalRequest>,
    pub claim_requests: Vec<ClaimRequest>,
    /// The worker's jobs, each with a cursor: the last of its scope roots that the worker knows.
    pub jobs: Vec<(JobId, i64)>,
    pub lists_offers: bool,
    /// The archive writers in use. Any that an earlier batch named and this one does not is closed.
    pub writers: Writers,
}

/// A heartbeat's request to renew the worker's leases.
pub struct RenewalRequest {
    /// The jobs whose hosts the worker wants.
    pub jobs: Vec<JobId>,
    pub max_new_hosts: usize,
    pub activity: WorkerActivity,
}

/// The store's reply to a [`CommitBatch`].
#[derive(Default)]
pub struct CommitResult {
    pub receipt: CommitReceipt,
    pub renewal: Option<Renewal>,
    pub claims: Vec<Claim>,
    pub job_snapshots: Vec<JobSnapshot>,
    pub offers: Option<Vec<RunnableJob>>,
    pub lacks_disk: bool,
    /// Jobs whose archives cannot be written. Their requests were returned to the queue.
    pub halted: Vec<(JobId, ArchiveError)>,
}

/// The result of renewing the worker's leases.
pub enum Renewal {
    Granted {
        until: Instant,
        holdings: LeaseUpdate,
        clock: Clock,
    },
    /// The worker can no longer count on its leases, for this reason.
    Lost(String),
}

/// The engine's handle on the committer thread.
pub struct Committer {
    batches: mpsc::Sender<(CommitBatch, oneshot::Sender<Result<CommitResult>>)>,
    roles: mpsc::Sender<Role>,
    closed: oneshot::Receiver<Result<()>>,
}

/// A worker's registration in the store. It joins with its first batch, and again after it has left.
pub struct StoreSession {
    worker: Option<WorkerId>,
    role: Role,
    is_role_stored: bool,
    lease: Duration,
    notifier: Arc<WorkNotifier>,
    /// Whether the connection has been lost since the worker joined. Its last commits may then have been undone.
    has_lost_store: bool,
    disk_guard: DiskGuard,
    archive_writers: ArchiveWriters,
}

impl Committer {
    pub fn spawn(mut store: Store, config: &WorkerConfig, notifier: Arc<WorkNotifier>) -> std::io::Result<Self> {
        let lease = config.lease;
        let min_free = config.min_free;
        let reconnect_policy = config.reconnect_policy;
        let role = config.role.clone();
        let (batches, inbox) = mpsc::channel::<(CommitBatch, oneshot::Sender<_>)>();
        let (roles, new_roles) = mpsc::channel();
        let (report_close, closed) = oneshot::channel();
        std::thread::Builder::new().name("committer".into()).spawn(move || {
            let mut session = StoreSession::new(role, lease, notifier, min_free);
            // Sending fails only when the engine is gone, and with it anyone to tell.
            for (batch, reply) in inbox {
                if let Some(role) = new_roles.try_iter().last() {
                    session.role = role;
                    session.is_role_stored = false;
                }
                session.store_role(&mut store);
                let _ = reply.send(session.handle_batch(&mut store, batch, reconnect_policy));
            }
            let _ = report_close.send(store.close());
        })?;
        Ok(Self { batches, roles, closed })
    }

    pub fn set_role(&self, role: Role) {
        // If the thread has gone, the next batch says so.
        let _ = self.roles.send(role);
    }

    /// Queues a batch. The receiver gives its result, or fails if the thread has panicked.
    pub fn send(&self, batch: CommitBatch) -> oneshot::Receiver<Result<CommitResult>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.batches.send((batch, reply));
        answer
    }

    pub fn close(self) -> oneshot::Receiver<Result<()>> {
        self.closed
    }
}

impl StoreSession {
    pub fn new(role: Role, lease: Duration, notifier: Arc<WorkNotifier>, min_free: u64) -> Self {
        Self {
            worker: None,
            role,
            is_role_stored: true,
            lease,
            notifier,
            has_lost_store: false,
            disk_guard: DiskGuard::new(min_free),
            archive_writers: ArchiveWriters::default(),
        }
    }

    /// Stores a role that has changed. If the store is down, the batch reports that, and the next one tries again.
    fn store_role(&mut self, store: &mut Store) {
        if let Some(worker) = self.worker.filter(|_| !self.is_role_stored) {
            self.is_role_stored = store.set_role(worker, &self.role).is_ok();
        }
    }

    /// Carries out a batch, after joining the store if need be.
    ///
    /// It waits for a store that is down only to join or to leave, which is when nothing is being fetched.
    pub fn handle_batch(
        &mut self,
        store: &mut Store,
        mut batch: CommitBatch,
        reconnect_policy: ReconnectPolicy,
    ) -> Result<CommitResult> {
        if batch.leave {
            store.with_reconnect(reconnect_policy, |store, has_failed| {
                self.leave(store, &mut batch.reports, has_failed)
            })?;
            return Ok(CommitResult::default());
        }
        let worker = match self.worker {
            Some(worker) => worker,
            None => store.with_reconnect(reconnect_policy, |store, _| {
                close_abandoned_files(store)?;
                store.join_as(&self.role, self.lease, &self.notifier)
            })?,
        };
        self.worker = Some(worker);
        match self.run_batch(store, worker, &mut batch) {
            Err(error) if error.cause.is_transient() => {
                self.has_lost_store = true;
                Ok(CommitResult { renewal: Some(Renewal::Lost(error.to_string())), ..CommitResult::default() })
            }
            answer => answer,
        }
    }

    fn leave(&mut self, store: &mut Store, reports: &mut [HostReport], has_failed: bool) -> Result<()> {
        let Some(worker) = self.worker else { return Ok(()) };
        // Outcomes leave out the links of earlier commits, which a crash of the database may have undone. So only
        // the hosts' waits are saved, and these pages are fetched again.
        if self.has_lost_store || has_failed {
            for report in reports.iter_mut() {
                report.queues.clear();
            }
            store.commit(worker, reports, &[])?;
            self.archive_writers.after_commit(store, Vec::new(), &Writers::new())?;
        } else {
            self.commit(store, worker, reports, &Writers::new())?;
        }
        for (job, error) in self.archive_writers.failures.drain(..) {
            tracing::warn!("job {job}: {error}");
        }
        store.leave(worker)?;
        self.worker = None;
        self.has_lost_store = false;
        Ok(())
    }

    /// Syncs the archives, and then commits the reports.
    ///
    /// An outcome's responses were appended before it was reported, so the sync covers them.
    fn commit(
        &mut self,
        store: &mut Store,
        worker: WorkerId,
        reports: &mut [HostReport],
        writers: &Writers,
    ) -> Result<CommitReceipt> {
        let synced = self.archive_writers.sync(store, writers)?;
        for queue in reports.iter_mut().flat_map(|report| &mut report.queues) {
            let has_archive_failed = self.archive_writers.failures.iter().any(|(job, _)| *job == queue.job);
            if has_archive_failed {
                for (_, outcome) in &mut queue.outcomes {
                    *outcome = Outcome::Returned;
                }
            }
        }
        let appended: Vec<_> =
            synced.iter().flat_map(|(job, synced)| synced.appended.iter().map(|records| (*job, records))).collect();
        let is_empty = reports.is_empty() && appended.is_empty();
        let receipt = if is_empty { CommitReceipt::default() } else { store.commit(worker, reports, &appended)? };
        self.archive_writers.after_commit(store, synced, writers)?;
        Ok(receipt)
    }

    fn run_batch(&mut self, store: &mut Store, worker: WorkerId, batch: &mut CommitBatch) -> Result<CommitResult> {
        let receipt = self.commit(store, worker, &mut batch.reports, &batch.writers)?;
        let mut answer = CommitResult { receipt, ..CommitResult::default() };
        for (job, why) in &batch.refusals {
            store.note_refusal(*job, worker, why)?;
        }
        if let Some(RenewalRequest { jobs, max_new_hosts, activity }) = &batch.renew {
            let until = Instant::now() + self.lease;
            answer.renewal = Some(match store.renew(worker, self.lease, jobs, *max_new_hosts, activity)? {
                Some(holdings) => Renewal::Granted { until, holdings, clock: Clock::starting_at(store.now()?) },
                None => Renewal::Lost("other workers assumed that it had died, and took over its hosts".into()),
            });
        }
        if !batch.claim_requests.is_empty() {
            answer.claims = store.claim(worker, &batch.claim_requests)?;
            for claim_request in &batch.claim_requests {
                let is_refused = answer.claims.iter().all(|claim| claim.queue != claim_request.queue);
                if is_refused {
                    answer.receipt.fenced.push(claim_request.lease.host);
                }
            }
        }
        // Jobs are read after the claims, so that their settings and roots are at least as new as the requests.
        answer.job_snapshots =
            batch.jobs.iter().map(|&(job, roots)| store.job_snapshot(job, roots)).collect::<Result<_>>()?;
        for job_snapshot in answer.job_snapshots.iter().filter(|job_snapshot| job_snapshot.has_pending_edits) {
            store.continue_edit(job_snapshot.job)?;
        }
        answer.lacks_disk = self.disk_guard.check(store, worker, self.archive_writers.least_free_space())?;
        answer.halted = std::mem::take(&mut self.archive_writers.failures);
        if batch.lists_offers {
            answer.offers = Some(store.runnable_jobs()?);
        }
        Ok(answer)
    }
}
