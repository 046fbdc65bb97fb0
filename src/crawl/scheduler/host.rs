//! One leased host: which of its lanes goes next, and when to give it up.

use std::time::Duration;

use super::LINGER;
use super::flight::Flight;
use super::healing::Remedy;
use super::lane::Lane;
use super::pace::Pace;
use crate::model::host::{Courtesy, Lease};
use crate::model::time::Timestamp;
use crate::model::units::roughly;
use crate::model::{JobId, QueueId};
use crate::store::{HeldHost, HostReport, LEASE_AHEAD, QueueReport, Want};

/// How long a worker keeps a busy host while others are waiting for a place.
const TURN: Duration = Duration::from_secs(10);
/// How long it keeps one that another worker has asked for.
const SHORT_TURN: Duration = Duration::from_secs(2);

pub struct Host {
    pub lease: Lease,
    pub pace: Pace,
    /// In the order in which they get their turns.
    pub lanes: Vec<Lane>,
    /// The last reports of lanes that have been closed.
    farewells: Vec<QueueReport>,
    leased_at: Timestamp,
    has_started: bool,
    /// Its turn is over, so it only finishes what it has begun.
    leaving: bool,
}

impl Host {
    pub fn new(held: HeldHost, now: Timestamp) -> Self {
        let pace = Pace::new(held.courtesy, now);
        Self {
            lease: held.lease,
            pace,
            lanes: Vec::new(),
            farewells: Vec::new(),
            leased_at: now,
            has_started: false,
            leaving: false,
        }
    }

    pub fn lane(&mut self, queue: QueueId) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.queue == queue)
    }

    pub fn in_flight(&self) -> usize {
        self.lanes.iter().map(|lane| lane.in_flight).sum()
    }

    fn ready_at(&self, lane: &Lane) -> Option<Timestamp> {
        Some(lane.work_at()?.max(self.pace.ready_at(lane.delay())))
    }

    /// Whether a lane has a request in hand, and the host is ready for it.
    fn is_ready_for(&self, lane: &Lane, now: Timestamp) -> bool {
        let has_room = self.pace.healing.paused_until <= now
            && self.in_flight() < self.pace.limit().min(lane.source.fetch.per_host);
        has_room
            && lane.is_loaded()
            && (!self.leaving || lane.is_mid_chain())
            && self.ready_at(lane).is_some_and(|at| at <= now)
    }

    pub fn can_start(&self, now: Timestamp) -> bool {
        self.lanes.iter().any(|lane| self.is_ready_for(lane, now))
    }

    /// Sends one request, if the lane whose turn it is can. The others wait for that one, or a job with a
    /// shorter delay would always be ready first.
    pub fn start(&mut self, now: Timestamp, has_slot: impl Fn(JobId) -> bool) -> Option<Flight> {
        let wants_a_turn = |lane: &Lane| {
            let has_work = lane.work_at().is_some_and(|at| at <= now) && !lane.awaits_answer();
            has_work && (!self.leaving || lane.is_mid_chain()) && has_slot(lane.job)
        };
        let index =
            self.lanes.iter().position(wants_a_turn).filter(|&index| self.is_ready_for(&self.lanes[index], now))?;
        let lane = &mut self.lanes[index];
        let (target, errand) = lane.take(now)?;
        let flight = Flight {
            lease: self.lease,
            job: lane.job,
            queue: lane.queue,
            target,
            errand,
            named: lane.named == Some(true),
            http1_only: now < self.pace.courtesy.http1_until,
            wiring: self.pace.healing.wiring,
            sent_at: now,
            generation: self.pace.start(lane.delay(), now),
            is_probe: lane.breaker.outage.is_some(),
        };
        self.lanes[index..].rotate_left(1);
        self.has_started = true;
        Some(flight)
    }

    /// The next time after `now` at which it could start or claim something.
    pub fn wake_at(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.lanes.iter().flat_map(|lane| [self.ready_at(lane), lane.work_at(), lane.due_at]);
        let healing = [
            Some(self.pace.healing.paused_until),
            self.stall_after().and_then(|after| self.pace.healing.due_at(after)),
        ];
        times.chain(healing).flatten().filter(|&at| at > now).min()
    }

    /// The least of those of the jobs that have requests out.
    fn stall_after(&self) -> Option<Duration> {
        self.lanes.iter().filter(|lane| lane.in_flight > 0).map(|lane| lane.source.verify.stall_after).min()
    }

    /// Takes the next step, if it has been silent for long enough. Its flights must then be sent again.
    pub fn heal(&mut self, now: Timestamp) -> Option<Remedy> {
        let stall_after = self.stall_after()?;
        let remedy = self.pace.healing.after_silence(stall_after, now)?;
        self.pace.obey(remedy, now);
        for lane in self.lanes.iter_mut().filter(|lane| lane.in_flight > 0) {
            lane.adapt(&format!("has given no answer for {}; {}", roughly(stall_after / 2), remedy.describe()));
        }
        Some(remedy)
    }

    fn hungry_lanes(&self, now: Timestamp) -> impl Iterator<Item = (&Lane, Want)> {
        let is_near = move |lane: &&Lane| !self.leaving && self.pace.ready_at(lane.delay()) <= now + LEASE_AHEAD;
        self.lanes.iter().filter(is_near).filter_map(move |lane| Some((lane, lane.want(self.lease, now)?)))
    }

    pub fn wants(&self, now: Timestamp) -> impl Iterator<Item = Want> {
        self.hungry_lanes(now).map(|(_, want)| want)
    }

    /// Whether a claim cannot wait for the next commit.
    pub fn is_running_dry(&self, now: Timestamp) -> bool {
        self.hungry_lanes(now).any(|(lane, _)| lane.is_running_dry())
    }

    pub fn close_lanes(&mut self, job: JobId, now: Timestamp) {
        self.farewells.extend(self.lanes.extract_if(.., |lane| lane.job == job).filter_map(Lane::close));
        self.pace.healing.note_landing(self.in_flight() > 0, now);
    }

    /// Whether it could be fetching, if only the links that it has found were committed.
    pub fn is_starved(&self) -> bool {
        self.lanes
            .iter()
            .any(|lane| lane.has_news() && lane.is_starved() && lane.in_flight < lane.source.fetch.per_host)
    }

    pub fn leave(&mut self) {
        self.leaving = true;
    }

    pub fn end_turn(&mut self, asked_for: bool, crowded: bool, now: Timestamp) {
        let held_for = now.since(self.leased_at);
        // Giving it up now would forget that it may be going down.
        let is_suspect = self.lanes.iter().any(|lane| lane.breaker.is_counting());
        self.leaving |=
            self.has_started && (asked_for && held_for >= SHORT_TURN || crowded && held_for >= TURN && !is_suspect);
    }

    /// Whether nothing is gained by holding it any longer.
    pub fn is_done(&self, now: Timestamp) -> bool {
        let soon = now + LINGER;
        let is_needed = |lane: &Lane| {
            let has_thread = lane.is_mid_chain() || !self.leaving && lane.breaker.is_counting();
            let only_delay_is_left = lane.work_at().is_some_and(|at| at.max(self.pace.courtesy.held_until) <= soon);
            // Outcomes may bring more links, which only their commit can tell.
            let has_work = lane.has_news() || self.ready_at(lane).is_some_and(|at| at <= soon);
            lane.in_flight > 0 || has_thread && only_delay_is_left || !self.leaving && has_work
        };
        !self.lanes.iter().any(is_needed)
    }

    /// What has happened since the last report, if anything has or the lease is to be released.
    pub fn report(&mut self, release: bool) -> Option<HostReport> {
        // A Crawl-delay that was learnt after the last request is owed too, or the host would be leased again too soon.
        let delays = self.lanes.iter().filter(|lane| lane.work_at().is_some()).map(Lane::delay);
        let courtesy =
            Courtesy { delay: delays.min().unwrap_or_default().max(self.pace.courtesy.delay), ..self.pace.courtesy };
        let queues: Vec<_> =
            self.farewells.drain(..).chain(self.lanes.iter_mut().filter_map(Lane::take_report)).collect();
        (release || !queues.is_empty()).then_some(HostReport { lease: self.lease, courtesy, queues, release })
    }
}
