//! When a worker renews its leases, and how long it may count on them.

use std::time::Duration;

use tokio::time::Instant;

pub const INTERVAL: Duration = Duration::from_millis(500);
const SOON: Duration = Duration::from_millis(100);
/// The least time between beats, however many hosts are waiting to be leased.
const HURRIED: Duration = Duration::from_millis(10);

pub struct Heartbeat {
    lease: Duration,
    /// The store rings when there is new work, so a worker with none need not keep looking.
    is_rung: bool,
    was_idle: bool,
    last: Instant,
    pub next: Instant,
    /// `None` while it holds no lease.
    pub leased_until: Option<Instant>,
}

impl Heartbeat {
    pub fn new(lease: Duration, is_rung: bool) -> Self {
        Self { lease, is_rung, was_idle: false, last: Instant::now(), next: Instant::now(), leased_until: None }
    }

    pub fn is_due(&self) -> bool {
        self.next <= Instant::now()
    }

    pub fn has_lapsed(&self) -> bool {
        self.leased_until.is_some_and(|until| until <= Instant::now())
    }

    pub fn hurry(&mut self) {
        self.next = self.next.min(self.last + HURRIED);
    }

    pub fn look_again_soon(&mut self) {
        self.next = self.next.min(self.last + SOON);
    }

    /// Tells whether this beat must renew. An idle worker mostly only looks for work, which writes nothing.
    pub fn beat(&mut self, is_idle: bool) -> bool {
        let slowest = self.lease / 4;
        self.last = Instant::now();
        self.next = self.last + if is_idle && self.is_rung { slowest } else { INTERVAL.min(slowest) };
        let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
        !(is_idle && was_idle) || self.leased_until.is_none_or(|until| until <= self.last + self.lease * 4 / 5)
    }
}
