//! One leased host: which of its queues goes next, and when to release it.

use std::time::Duration;

use super::attempt::InFlightRequest;
use super::host_queue::HostQueue;
use super::host_recovery::RecoveryStep;
use super::throttle::{IDLE_RELEASE_AFTER, Throttle};
use crate::model::host::{Lease, Politeness};
use crate::model::time::Timestamp;
use crate::model::units::roughly;
use crate::model::{JobId, QueueId};
use crate::protocol::{ClaimRequest, HeldHost, HostReport, LEASE_AHEAD, QueueReport};

/// How long a worker keeps a busy host while others are waiting for a place.
const TIME_SLICE: Duration = Duration::from_secs(10);
/// How long a worker keeps a host that another worker has asked for.
const SHORT_TIME_SLICE: Duration = Duration::from_secs(2);

pub struct Host {
    pub lease: Lease,
    pub throttle: Throttle,
    /// The host's queues, in the order in which they get their turns.
    pub queues: Vec<HostQueue>,
    /// The last reports of queues that have been closed.
    closed_reports: Vec<QueueReport>,
    leased_at: Timestamp,
    has_started: bool,
    /// Whether the host is about to be released. It then only finishes what it has begun.
    leaving: bool,
}

impl Host {
    pub fn new(held: HeldHost, now: Timestamp) -> Self {
        let throttle = Throttle::new(held.politeness, now);
        Self {
            lease: held.lease,
            throttle,
            queues: Vec::new(),
            closed_reports: Vec::new(),
            leased_at: now,
            has_started: false,
            leaving: false,
        }
    }

    pub fn host_queue(&mut self, queue: QueueId) -> Option<&mut HostQueue> {
        self.queues.iter_mut().find(|host_queue| host_queue.queue == queue)
    }

    pub fn in_flight(&self) -> usize {
        self.queues.iter().map(|host_queue| host_queue.in_flight).sum()
    }

    fn ready_at(&self, host_queue: &HostQueue) -> Option<Timestamp> {
        Some(host_queue.work_at()?.max(self.throttle.ready_at(host_queue.delay())))
    }

    /// Whether a queue has a request to send, and the host's limits allow it now.
    fn is_ready_for(&self, host_queue: &HostQueue, now: Timestamp) -> bool {
        let has_room = self.throttle.recovery.paused_until <= now
            && self.in_flight() < self.throttle.limit().min(host_queue.source.fetch.per_host);
        has_room
            && host_queue.can_send()
            && (!self.leaving || host_queue.is_mid_chain())
            && self.ready_at(host_queue).is_some_and(|at| at <= now)
    }

    pub fn can_start(&self, now: Timestamp) -> bool {
        self.queues.iter().any(|host_queue| self.is_ready_for(host_queue, now))
    }

    /// Releases one request, if the queue whose turn it is can send.
    ///
    /// The other queues wait for that one, or a job with a shorter delay would always be ready first.
    pub fn start(&mut self, now: Timestamp, has_slot: impl Fn(JobId) -> bool) -> Option<InFlightRequest> {
        let wants_a_turn = |host_queue: &HostQueue| {
            let has_work = host_queue.work_at().is_some_and(|at| at <= now) && !host_queue.awaits_answer();
            has_work && (!self.leaving || host_queue.is_mid_chain()) && has_slot(host_queue.job)
        };
        let index = self.queues.iter().position(wants_a_turn)?;
        if !self.is_ready_for(&self.queues[index], now) {
            return None;
        }
        let host_queue = &mut self.queues[index];
        let (target, attempt) = host_queue.take(now)?;
        let in_flight = InFlightRequest {
            lease: self.lease,
            job: host_queue.job,
            queue: host_queue.queue,
            target,
            attempt,
            named: host_queue.named == Some(true),
            http1_only: now < self.throttle.politeness.http1_until,
            connection_epoch: self.throttle.recovery.connection_epoch,
            sent_at: now,
            generation: self.throttle.start(host_queue.delay(), now),
            is_probe: host_queue.breaker.outage.is_some(),
        };
        self.queues[index..].rotate_left(1);
        self.has_started = true;
        Some(in_flight)
    }

    /// The next time after `now` at which it could start or claim something.
    pub fn wake_at(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self
            .queues
            .iter()
            .flat_map(|host_queue| [self.ready_at(host_queue), host_queue.work_at(), host_queue.due_at]);
        let recovery = [Some(self.throttle.recovery.paused_until), self.stalls_at()];
        times.chain(recovery).flatten().filter(|&at| at > now).min()
    }

    fn stalls_at(&self) -> Option<Timestamp> {
        self.throttle.recovery.due_at(self.stall_after()?)
    }

    pub fn has_stalled(&self, now: Timestamp) -> bool {
        self.stalls_at().is_some_and(|at| at <= now)
    }

    /// The shortest `stall_after` among the jobs that have requests in flight here.
    fn stall_after(&self) -> Option<Duration> {
        self.queues
            .iter()
            .filter(|host_queue| host_queue.in_flight > 0)
            .map(|host_queue| host_queue.source.verify.stall_after)
            .min()
    }

    /// Takes the next recovery step, if the host has stalled. The caller must then abort and resend its requests.
    pub fn recover_stalled(&mut self, now: Timestamp) -> Option<RecoveryStep> {
        let stall_after = self.stall_after()?;
        let step = self.throttle.recovery.after_silence(stall_after, now)?;
        self.throttle.apply(step, now);
        for host_queue in self.queues.iter_mut().filter(|host_queue| host_queue.in_flight > 0) {
            host_queue.note_adaptation(&format!(
                "has given no answer for {}; {}",
                roughly(stall_after / 2),
                step.describe()
            ));
        }
        Some(step)
    }

    fn queues_to_refill(&self, now: Timestamp) -> impl Iterator<Item = (&HostQueue, ClaimRequest)> {
        let is_near = move |host_queue: &&HostQueue| {
            !self.leaving && self.throttle.ready_at(host_queue.delay()) <= now + LEASE_AHEAD
        };
        self.queues
            .iter()
            .filter(is_near)
            .filter_map(move |host_queue| Some((host_queue, host_queue.claim_request(self.lease, now)?)))
    }

    pub fn claim_requests(&self, now: Timestamp) -> impl Iterator<Item = ClaimRequest> {
        self.queues_to_refill(now).map(|(_, claim_request)| claim_request)
    }

    /// Whether a window is so low that its claim cannot wait for the next commit.
    pub fn is_running_low(&self, now: Timestamp) -> bool {
        self.queues_to_refill(now).any(|(host_queue, _)| host_queue.is_running_low())
    }

    pub fn close_queues(&mut self, job: JobId, now: Timestamp) {
        for host_queue in self.queues.extract_if(.., |host_queue| host_queue.job == job) {
            if let Some(report) = host_queue.close() {
                self.closed_reports.push(report);
            }
        }
        self.throttle.recovery.note_completion(self.in_flight() > 0, now);
    }

    /// Whether it could be fetching, if only the links that it has found were committed.
    pub fn is_starved(&self) -> bool {
        self.queues.iter().any(|host_queue| {
            host_queue.has_report()
                && host_queue.is_starved()
                && host_queue.in_flight < host_queue.source.fetch.per_host
        })
    }

    pub fn leave(&mut self) {
        self.leaving = true;
    }

    /// Starts to release the host if it has been held long enough, and another worker or another host is waiting.
    pub fn check_time_slice(&mut self, asked_for: bool, crowded: bool, now: Timestamp) {
        let held_for = now.since(self.leased_at);
        // Releasing the host now would lose the breaker's count of failures.
        let may_be_failing = self.queues.iter().any(|host_queue| host_queue.breaker.is_counting());
        let is_over = asked_for && held_for >= SHORT_TIME_SLICE || crowded && held_for >= TIME_SLICE && !may_be_failing;
        if self.has_started && is_over {
            self.leaving = true;
        }
    }

    /// Whether nothing is gained by holding it any longer.
    pub fn is_done(&self, now: Timestamp) -> bool {
        let soon = now + IDLE_RELEASE_AFTER;
        let is_needed = |host_queue: &HostQueue| {
            let has_unsaved_state = host_queue.is_mid_chain() || !self.leaving && host_queue.breaker.is_counting();
            let only_delay_is_left =
                host_queue.work_at().is_some_and(|at| at.max(self.throttle.politeness.held_until) <= soon);
            // Outcomes may bring more links, which only their commit can tell.
            let has_work = host_queue.has_report() || self.ready_at(host_queue).is_some_and(|at| at <= soon);
            host_queue.in_flight > 0 || has_unsaved_state && only_delay_is_left || !self.leaving && has_work
        };
        !self.queues.iter().any(is_needed)
    }

    /// What has happened since the last report, if anything has or the lease is to be released.
    pub fn report(&mut self, release: bool) -> Option<HostReport> {
        // A Crawl-delay that was learnt after the last request is owed too, or the host would be leased again too soon.
        let delays = self.queues.iter().filter(|host_queue| host_queue.work_at().is_some()).map(HostQueue::delay);
        let politeness = Politeness {
            delay: delays.min().unwrap_or_default().max(self.throttle.politeness.delay),
            ..self.throttle.politeness
        };
        let queues: Vec<_> =
            self.closed_reports.drain(..).chain(self.queues.iter_mut().filter_map(HostQueue::take_report)).collect();
        if !release && queues.is_empty() {
            return None;
        }
        Some(HostReport { lease: self.lease, politeness, queues, release })
    }
}
