//! Deciding what to fetch and when. The scheduler is a pure state machine: it does no I/O, and is told the time.
//!
//! The worker leases a bounded set of [`Host`]s. Each has a [`HostQueue`] for every job and origin with work on it,
//! and each of those a short window of claimed requests. A request takes one of its job's slots only once its host
//! is ready, so no slot is ever spent on waiting.
//!
//! The engine drives it in a cycle:
//!
//! 1. [`Scheduler::hold`] gives it leased hosts.
//! 2. [`Scheduler::claim_requests`] says which windows are low, and [`Scheduler::fill`] takes the claimed requests.
//! 3. [`Scheduler::start`] releases the requests that may be sent now.
//! 4. [`Scheduler::complete`] takes the result of each. One that was aborted goes to [`Scheduler::resend`] instead.
//! 5. [`Scheduler::reports`] hands over the outcomes to commit, when [`Scheduler::needs_commit`] says that it is time.

mod attempt;
mod breaker;
mod completion;
mod host;
mod host_queue;
mod host_recovery;
mod host_table;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use self::completion::Completion;
use self::host::Host;
use self::host_queue::HostQueue;
use self::host_table::HostTable;
use crate::fetch::FetchError;
use crate::model::failure::Failure;
use crate::model::request::Outcome;
use crate::model::time::Timestamp;
use crate::model::{HostId, JobId, QueueId};
use crate::protocol::{Claim, ClaimRequest, HostReport, LEASE_AHEAD, LeaseUpdate};
use crate::source::Source;

pub use attempt::{Attempt, Hop, InFlightRequest, Reply, Target};
pub use breaker::BLOCKS_TO_GIVE_UP;
pub use host_recovery::RecoveryStep;

/// The longest that an outcome waits for others to share its commit.
const COMMIT_WITHIN: Duration = Duration::from_millis(100);
/// How many outcomes may be unreported before fetching stops, until the store catches up.
const FULL_BACKLOG: usize = 2048;
/// How many links count as one outcome in the backlog.
const LINKS_PER_OUTCOME: usize = 50;
/// How many bytes of records, cached pages or evidence count as one link.
const BYTES_PER_LINK: usize = 200;
/// How long to send nothing after this machine has run out of sockets or memory.
const EXHAUSTION_PAUSE: Duration = Duration::from_millis(250);

pub struct Scheduler {
    hosts: HostTable,
    jobs: BTreeMap<JobId, JobSlots>,
    /// The size of what is waiting to be reported, counted in outcomes.
    backlog: usize,
    /// When the outcomes gathered so far should be on their way to the store.
    report_by: Option<Timestamp>,
    paused_until: Timestamp,
    rng: fastrand::Rng,
}

/// A job's use of its concurrency limit.
struct JobSlots {
    source: Arc<Source>,
    taken: usize,
}

impl JobSlots {
    /// Whether a host may take another slot. Beyond its fair share, it must leave a quarter of them free for others.
    fn admit(&self, held_by_host: usize, busy_hosts: usize) -> bool {
        let all = self.source.fetch.concurrency;
        let free = all.saturating_sub(self.taken);
        let is_under_fair_share = held_by_host < all.div_ceil(busy_hosts);
        let reserved = if is_under_fair_share { 0 } else { all / 4 };
        free > reserved
    }
}

impl Scheduler {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self {
            hosts: HostTable::default(),
            jobs: BTreeMap::new(),
            backlog: 0,
            report_by: None,
            paused_until: Timestamp::EPOCH,
            rng,
        }
    }

    pub fn add_job(&mut self, job: JobId, source: Arc<Source>) {
        self.jobs.entry(job).or_insert(JobSlots { source, taken: 0 });
    }

    /// Gives back all that is claimed for a job, including its requests that have been aborted.
    pub fn drop_job(&mut self, job: JobId, aborted: Vec<InFlightRequest>, now: Timestamp) {
        for in_flight in aborted {
            if let Some(host_queue) =
                self.hosts.get_mut(in_flight.lease.host).and_then(|host| host.host_queue(in_flight.queue))
            {
                host_queue.report().outcomes.push((in_flight.attempt.request, Outcome::Returned));
            }
        }
        for host in self.hosts.iter_mut() {
            host.close_queues(job, now);
        }
        self.jobs.remove(&job);
        self.report_by = Some(now);
    }

    pub fn holds_hosts_for(&self, job: JobId) -> bool {
        self.hosts
            .iter()
            .flat_map(|host| &host.queues)
            .any(|host_queue| host_queue.job == job && (host_queue.in_flight > 0 || host_queue.work_at().is_some()))
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub fn queues(&self) -> HashSet<QueueId> {
        self.hosts.iter().flat_map(|host| &host.queues).map(|host_queue| host_queue.queue).collect()
    }

    /// Takes in the hosts and queues that a heartbeat has leased, and notes which hosts must be released.
    pub fn hold(&mut self, holdings: LeaseUpdate, now: Timestamp) {
        for held in holdings.gained {
            self.hosts.insert(Host::new(held, now));
        }
        for held in holdings.queues {
            let Some(host) = self.hosts.get_mut(held.host) else { continue };
            let Some(slots) = self.jobs.get(&held.job) else { continue };
            match host.host_queue(held.queue) {
                Some(host_queue) => host_queue.due_at = Some(held.due_at),
                None => host.queues.push(HostQueue::new(held, slots.source.clone(), self.rng.fork())),
            }
        }
        for host in holdings.surplus {
            if let Some(host) = self.hosts.get_mut(host) {
                host.leave();
            }
        }
        let asked_for: HashSet<_> = holdings.hand_back.into_iter().collect();
        for host in self.hosts.iter_mut() {
            host.check_time_slice(asked_for.contains(&host.lease.host), holdings.crowded, now);
        }
    }

    /// Notes that queues have gained work. Returns whether any that is due soon is not held, and so should be leased.
    pub fn wake(&mut self, mut woken: BTreeMap<QueueId, Timestamp>, now: Timestamp) -> bool {
        if woken.is_empty() {
            return false;
        }
        for host_queue in self.hosts.iter_mut().flat_map(|host| &mut host.queues) {
            if let Some(due_at) = woken.remove(&host_queue.queue) {
                host_queue.due_at = Some(host_queue.due_at.map_or(due_at, |known| known.min(due_at)));
            }
        }
        woken.values().any(|&due| due <= now + LEASE_AHEAD)
    }

    /// Adds claimed requests to their queue's window.
    pub fn fill(&mut self, claim: Claim, now: Timestamp) {
        if let Some(host_queue) = self.hosts.get_mut(claim.host).and_then(|host| host.host_queue(claim.queue)) {
            host_queue.fill(claim, now);
            if host_queue.has_report() {
                self.report_by = Some(now);
            }
        }
    }

    /// Drops a host that is no longer this worker's, with all that was learnt of it.
    pub fn forget(&mut self, host: HostId) {
        for host_queue in self.hosts.remove(host).into_iter().flat_map(|host| host.queues) {
            self.jobs.entry(host_queue.job).and_modify(|slots| slots.taken -= host_queue.in_flight);
        }
    }

    /// Every request that may be sent now. Hosts with the fewest in flight go first.
    pub fn start(&mut self, now: Timestamp) -> Vec<InFlightRequest> {
        let mut started = Vec::new();
        if self.backlog >= FULL_BACKLOG || now < self.paused_until {
            return started;
        }
        let busy_hosts = self.hosts.len().max(1);
        let mut turn = None;
        while self.has_free_slots() {
            // A host that has just sent a request moves back in the queue, and may get another turn.
            self.hosts.refresh(now);
            turn = self.hosts.next_ready(turn);
            let Some((held, _, id)) = turn else { break };
            let has_slot = |job| self.jobs.get(&job).is_some_and(|slots| slots.admit(held, busy_hosts));
            if let Some(in_flight) = self.hosts.get_mut(id).and_then(|host| host.start(now, has_slot)) {
                self.jobs.entry(in_flight.job).and_modify(|slots| slots.taken += 1);
                started.push(in_flight);
            }
        }
        started
    }

    fn has_free_slots(&self) -> bool {
        self.jobs.values().any(|slots| slots.taken < slots.source.fetch.concurrency)
    }

    /// Takes the result of a request, and frees its slot. It is ignored if the host's lease has been lost meanwhile.
    pub fn complete(&mut self, in_flight: InFlightRequest, result: Result<Reply, FetchError>, now: Timestamp) {
        let Some(host) = self.hosts.get_mut(in_flight.lease.host).filter(|host| host.lease == in_flight.lease) else {
            return;
        };
        let Some(host_queue) = host.queues.iter_mut().find(|host_queue| host_queue.queue == in_flight.queue) else {
            return;
        };
        self.jobs.entry(in_flight.job).and_modify(|slots| slots.taken -= 1);
        let mut report_by = now + COMMIT_WITHIN;
        match &result {
            Ok(Reply::Page(page)) => {
                let records: usize = page.records.iter().map(|record| 1 + record.fields.len() / BYTES_PER_LINK).sum();
                let cached_page =
                    page.to_cache.as_ref().map_or(0, |cached_page| cached_page.body.len() / BYTES_PER_LINK);
                self.backlog +=
                    (page.links.len() + page.new_requests.len() + records + cached_page) / LINKS_PER_OUTCOME;
            }
            Err(FetchError::Local(cause)) => {
                tracing::warn!(topic = "exhaustion", "cannot send a request: {cause}");
                self.paused_until = now + EXHAUSTION_PAUSE;
            }
            Err(FetchError::Halted) => {
                report_by = now;
                self.paused_until = now + EXHAUSTION_PAUSE;
            }
            // A `Retry-After` is committed at once, so that a kill cannot lose it.
            Err(FetchError::Failed(failure)) if failure.retry_after.is_some() => report_by = now,
            Err(FetchError::Failed(Failure { evidence: Some(evidence), reason, .. })) => {
                // Its rule may be failing everywhere, which only the store can see.
                if !reason.is_http_error() {
                    report_by = now;
                }
                self.backlog += evidence.body.len() / BYTES_PER_LINK / LINKS_PER_OUTCOME;
            }
            _ => {}
        }
        self.backlog += 1;
        if in_flight.attempt.request.suspect || self.backlog >= FULL_BACKLOG {
            report_by = now;
        }
        self.report_by = Some(self.report_by.map_or(report_by, |earlier| earlier.min(report_by)));
        Completion { host_queue, throttle: &mut host.throttle, now }.complete(in_flight, result);
        host.throttle.recovery.note_completion(host.in_flight() > 0, now);
    }

    /// Notes that a request to a host is doing something long, so that the host does not count as stalled.
    pub fn note_long_running(&mut self, host: HostId, now: Timestamp) {
        if let Some(host) = self.hosts.get_mut(host) {
            host.throttle.recovery.note_completion(true, now);
        }
    }

    /// Takes the next recovery step on each host that has stalled, and returns those hosts. See [`host_recovery`].
    pub fn recover_stalled(&mut self, now: Timestamp) -> Vec<(HostId, RecoveryStep)> {
        self.hosts.refresh(now);
        let stalled = self.hosts.take_stalled().into_iter();
        stalled.filter_map(|id| Some((id, self.hosts.get_mut(id)?.recover_stalled(now)?))).collect()
    }

    /// Takes back requests that have been aborted, to send them again at no cost in attempts.
    pub fn resend(&mut self, aborted: Vec<InFlightRequest>, now: Timestamp) {
        for mut in_flight in aborted {
            let Some(host) = self.hosts.get_mut(in_flight.lease.host) else { continue };
            let Some(host_queue) = host.host_queue(in_flight.queue) else { continue };
            self.jobs.entry(in_flight.job).and_modify(|slots| slots.taken -= 1);
            in_flight.attempt.request.cost.time += now.since(in_flight.sent_at);
            host_queue.complete(in_flight.target);
            host_queue.resume(in_flight.attempt, now);
            host.throttle.recovery.note_completion(host.in_flight() > 0, now);
        }
        self.report_by = Some(now);
    }

    /// Asks that a suspect be marked in the store.
    pub fn mark(&mut self, in_flight: &InFlightRequest, now: Timestamp) {
        if let Some(host_queue) =
            self.hosts.get_mut(in_flight.lease.host).and_then(|host| host.host_queue(in_flight.queue))
        {
            host_queue.mark(in_flight.attempt.request.id);
        }
        self.report_by = Some(now);
    }

    /// Whether there is a reason to commit or claim now.
    pub fn needs_commit(&mut self, now: Timestamp) -> bool {
        if self.report_by.is_some_and(|by| by <= now) {
            return true;
        }
        self.hosts.refresh(now);
        // With many hosts one is always starved or done, and a batch for each would commit outcomes one by one.
        self.hosts.any_is_running_low() || self.hosts.any_is_idle() && self.has_free_slots()
    }

    /// The next time at which something may change by itself.
    pub fn wake_at(&mut self, now: Timestamp) -> Option<Timestamp> {
        let own = [self.report_by, Some(self.paused_until)].into_iter().flatten().filter(|&at| at > now);
        self.hosts.refresh(now);
        own.chain(self.hosts.wake_at()).min()
    }

    /// Takes everything that is waiting to be committed. Hosts that the reports release are forgotten.
    pub fn reports(&mut self, now: Timestamp) -> Vec<HostReport> {
        self.backlog = 0;
        self.report_by = None;
        let mut reports: Vec<HostReport> = Vec::new();
        for host in self.hosts.iter_mut() {
            let release = host.is_done(now);
            reports.extend(host.report(release));
        }
        for report in reports.iter().filter(|report| report.release) {
            self.hosts.remove(report.lease.host);
        }
        reports
    }

    /// What to claim from the store, for each window that is running low.
    pub fn claim_requests(&self, now: Timestamp) -> Vec<ClaimRequest> {
        self.hosts.iter().flat_map(|host| host.claim_requests(now)).collect()
    }

    /// Takes the last reports, which release every host. What is still in flight goes back to its queue.
    pub fn release_all(&mut self) -> Vec<HostReport> {
        let fresh = Self::new(self.rng.fork());
        std::mem::replace(self, fresh).hosts.iter_mut().filter_map(|host| host.report(true)).collect()
    }
}
