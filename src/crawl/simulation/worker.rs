//! A stand-in for the engine, which is told the time.
//!
//! It moves data between the scheduler and the committer in the same way as the engine does.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::fault::Fault;
use super::model::{Model, Violation};
use super::time::{LEASE, ms};
use crate::crawl::context::SeenLinks;
use crate::crawl::engine::{CommitBatch, CommitResult, INTERVAL, Renewal, RenewalRequest, StoreSession};
use crate::crawl::scheduler::{InFlightRequest, Reply, Scheduler};
use crate::model::JobId;
use crate::model::failure::Failure;
use crate::model::request::Outcome;
use crate::model::role::Role;
use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;
use crate::store::simulated_store::{SimulatedStore, StoreFault};
use crate::store::{ReconnectPolicy, Store, WorkerActivity};

pub struct Worker {
    simulated_store: SimulatedStore,
    rng: Rng,
    store: Store,
    session: StoreSession,
    scheduler: Scheduler,
    /// The worker's jobs. Each has a cache of seen links once the scheduler has been given it.
    jobs: BTreeMap<JobId, Option<SeenLinks>>,
    open_requests: Vec<(Timestamp, InFlightRequest, Result<Reply, Failure>)>,
    /// The batch that is under way, and when it takes its next step.
    batch: Option<(Timestamp, BatchStage)>,
    beat_at: Timestamp,
    leased_until: Option<Timestamp>,
    must_rejoin: bool,
    frozen_until: Timestamp,
    store_faults: Vec<(u32, StoreFault)>,
    /// The waits that servers have asked for since the last batch.
    waits: Vec<(CanonicalUrl, Timestamp)>,
    pub is_dead: bool,
}

enum BatchStage {
    Sent(CommitBatch, Vec<(CanonicalUrl, Timestamp)>),
    /// The store's result, with the time at which it was given.
    Answered(CommitResult, Timestamp),
}

impl Worker {
    pub fn new(simulated_store: &SimulatedStore, jobs: &[JobId], mut rng: Rng, starts_at: Timestamp) -> Self {
        Self {
            simulated_store: simulated_store.clone(),
            store: simulated_store.connect(),
            session: StoreSession::new(Role::worker(false), LEASE, Arc::default(), 0),
            scheduler: Scheduler::new(rng.fork()),
            rng,
            jobs: jobs.iter().map(|&job| (job, None)).collect(),
            open_requests: Vec::new(),
            batch: None,
            beat_at: starts_at,
            leased_until: None,
            must_rejoin: false,
            frozen_until: starts_at,
            store_faults: Vec::new(),
            waits: Vec::new(),
            is_dead: false,
        }
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn inject(&mut self, fault: Fault, now: Timestamp) {
        match fault {
            Fault::Kill => self.is_dead = true,
            Fault::Freeze(time) => self.frozen_until = now + time,
            Fault::InTheStore(statements, fault) => self.store_faults.push((statements, fault)),
        }
    }

    pub fn wake_at(&mut self, now: Timestamp) -> Option<Timestamp> {
        let batch = self.batch.as_ref().map_or(self.beat_at, |(at, _)| *at);
        let times = self.open_requests.iter().map(|(at, ..)| *at).chain(self.scheduler.wake_at(now)).chain([batch]);
        times.min().map(|at| at.max(self.frozen_until))
    }

    pub fn step(&mut self, number: usize, model: &mut Model, now: Timestamp) -> Result<(), Violation> {
        if self.is_dead || now < self.frozen_until {
            model.note_absence(number);
            return Ok(());
        }
        match self.batch.take_if(|(at, _)| *at <= now) {
            Some((_, BatchStage::Sent(batch, waits))) => self.commit(batch, &waits, model, now),
            Some((_, BatchStage::Answered(result, given_at))) => self.apply_result(result, given_at, now),
            None => {}
        }
        if self.leased_until.is_some_and(|until| until <= now) {
            self.rejoin();
        }
        if self.is_dead || self.must_rejoin {
            model.note_absence(number);
        }
        self.complete(now);
        let started = if self.must_rejoin || self.is_dead { Vec::new() } else { self.scheduler.start(now) };
        for in_flight in started {
            if in_flight.attempt.request.suspect {
                self.scheduler.mark(&in_flight, now);
            }
            let (at, result) = model.serve(number, &in_flight, now)?;
            self.open_requests.push((at, in_flight, result));
        }
        if self.batch.is_none()
            && let Some(batch) = self.next_batch(now)
        {
            let arrives_at = now + ms(self.rng.u64(1..8));
            self.batch = Some((arrives_at, BatchStage::Sent(batch, std::mem::take(&mut self.waits))));
        }
        Ok(())
    }

    fn complete(&mut self, now: Timestamp) {
        for (_, in_flight, mut result) in self.open_requests.extract_if(.., |(at, ..)| *at <= now) {
            match (&mut result, self.jobs.get_mut(&in_flight.job)) {
                (Ok(Reply::Page(page)), Some(Some(seen))) => {
                    page.links.retain(|link| seen.depth_of(link.fingerprint).is_none());
                }
                (Err(Failure { retry_after: Some(wait), .. }), _) => {
                    self.waits.push((in_flight.attempt.url().clone(), now + *wait));
                }
                _ => {}
            }
            self.scheduler.complete(in_flight, result.map_err(Into::into), now);
        }
    }

    fn rejoin(&mut self) {
        self.open_requests.clear();
        self.leased_until = None;
        self.must_rejoin = true;
    }

    fn next_batch(&mut self, now: Timestamp) -> Option<CommitBatch> {
        if std::mem::take(&mut self.must_rejoin) {
            self.leased_until = None;
            self.beat_at = now;
            for seen in self.jobs.values_mut() {
                *seen = None;
            }
            return Some(CommitBatch { reports: self.scheduler.release_all(), leave: true, ..CommitBatch::default() });
        }
        let is_beat = self.beat_at <= now;
        if !is_beat && !self.scheduler.needs_commit(now) {
            return None;
        }
        let reports = self.scheduler.reports(now);
        if is_beat || reports.iter().any(|report| report.release) {
            self.beat_at = now + if is_beat { INTERVAL } else { ms(10) };
        }
        let working = self.jobs.iter().filter(|(_, seen)| seen.is_some()).map(|(&job, _)| job).collect();
        Some(CommitBatch {
            reports,
            renew: is_beat.then(|| RenewalRequest {
                jobs: working,
                max_new_hosts: 2_usize.saturating_sub(self.scheduler.host_count()),
                activity: WorkerActivity::default(),
            }),
            claim_requests: self.scheduler.claim_requests(now),
            jobs: self.jobs.keys().map(|&job| (job, i64::MAX)).collect(),
            ..CommitBatch::default()
        })
    }

    fn commit(&mut self, batch: CommitBatch, waits: &[(CanonicalUrl, Timestamp)], model: &mut Model, now: Timestamp) {
        let outcomes = batch
            .reports
            .iter()
            .flat_map(|report| &report.queues)
            .flat_map(|queue| queue.outcomes.iter().map(|one| (queue.job, one)));
        let pages = outcomes.filter(|(_, (_, outcome))| matches!(outcome, Outcome::Page(_)));
        let pages: Vec<_> = pages.map(|(job, (request, _))| (job, request.url.clone())).collect();
        let fault = if pages.is_empty() { None } else { self.store_faults.pop() };
        // A worker that leaves is not told which outcomes were accepted.
        let is_confirmed = !batch.leave;
        self.simulated_store.lock().fault = fault;
        let result = self.session.handle_batch(&mut self.store, batch, ReconnectPolicy::Service);
        if let Some((left, fault)) = self.simulated_store.lock().fault.take() {
            self.store_faults.push((left % 12, fault));
        }
        let Ok(result) = result.inspect_err(|error| assert!(error.to_string().contains("it has died"), "{error}"))
        else {
            self.is_dead = true;
            return;
        };
        if is_confirmed && result.receipt.fenced.is_empty() && !matches!(result.renewal, Some(Renewal::Lost(_))) {
            for (job, page) in &pages {
                model.note_committed(*job, page);
            }
            for (page, until) in waits {
                model.note_wait(page, *until);
            }
        }
        // The real engine hears of a lost connection at once from its notifier, before the batch returns.
        if matches!(result.renewal, Some(Renewal::Lost(_))) {
            self.rejoin();
        }
        self.batch = Some((now + ms(self.rng.u64(1..8)), BatchStage::Answered(result, now)));
    }

    fn apply_result(
        &mut self,
        CommitResult { receipt, renewal, claims, job_snapshots, .. }: CommitResult,
        given_at: Timestamp,
        now: Timestamp,
    ) {
        for (job, links) in receipt.known {
            if let Some(Some(seen)) = self.jobs.get_mut(&job) {
                for (link, depth) in links {
                    seen.learn(link, depth);
                }
            }
        }
        for host in receipt.fenced {
            self.open_requests.retain(|(_, in_flight, _)| in_flight.lease.host != host);
            self.scheduler.forget(host);
        }
        if self.scheduler.wake(receipt.woken, now) {
            self.beat_at = now;
        }
        if let Some(Renewal::Granted { holdings, .. }) = renewal {
            self.leased_until = Some(given_at + LEASE);
            self.scheduler.hold(holdings, now);
        }
        for claim in claims {
            self.scheduler.fill(claim, now);
        }
        for job_snapshot in job_snapshots {
            if !job_snapshot.status.is_runnable() {
                let aborted = self.open_requests.extract_if(.., |(_, in_flight, _)| in_flight.job == job_snapshot.job);
                self.scheduler.drop_job(job_snapshot.job, aborted.map(|(_, in_flight, _)| in_flight).collect(), now);
                self.jobs.remove(&job_snapshot.job);
            } else if let Some(seen @ None) = self.jobs.get_mut(&job_snapshot.job) {
                self.scheduler.add_job(job_snapshot.job, job_snapshot.source);
                *seen = Some(SeenLinks::default());
                self.beat_at = now;
            }
        }
    }
}
