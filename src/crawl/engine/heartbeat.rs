//! When a worker renews its leases, and how long it may count on them.

use std::time::Duration;

use tokio::time::Instant;

/// The usual time between heartbeats.
pub const INTERVAL: Duration = Duration::from_millis(500);
const SHORT_INTERVAL: Duration = Duration::from_millis(100);
/// The least time between beats, however many hosts are waiting to be leased.
const MIN_INTERVAL: Duration = Duration::from_millis(10);

pub struct Heartbeat {
    lease: Duration,
    /// Whether the store notifies the worker of new work, so that an idle one need not poll.
    is_notified: bool,
    was_idle: bool,
    last: Instant,
    /// How long the batch of the last renewal took.
    renewal_time: Duration,
    pub next: Instant,
    /// When the worker's leases run out. `None` while it holds none.
    pub leased_until: Option<Instant>,
}

impl Heartbeat {
    pub fn new(lease: Duration, is_notified: bool) -> Self {
        Self {
            lease,
            is_notified,
            was_idle: false,
            last: Instant::now(),
            renewal_time: Duration::ZERO,
            next: Instant::now(),
            leased_until: None,
        }
    }

    pub fn is_due(&self) -> bool {
        self.next <= Instant::now()
    }

    pub fn has_lapsed(&self) -> bool {
        self.leased_until.is_some_and(|until| until <= Instant::now())
    }

    /// Notes that the last beat has renewed the leases.
    pub fn note_renewal(&mut self, until: Instant) {
        self.leased_until = Some(until);
        self.renewal_time = self.last.elapsed();
    }

    /// Brings the next beat forward as far as is allowed.
    pub fn beat_now(&mut self) {
        self.next = self.next.min(self.last + MIN_INTERVAL);
    }

    pub fn beat_soon(&mut self) {
        self.next = self.next.min(self.last + SHORT_INTERVAL);
    }

    /// Notes a beat and schedules the next. Returns whether this one must renew the leases.
    ///
    /// Most of an idle worker's beats only look for work, which writes nothing.
    pub fn beat(&mut self, is_idle: bool) -> bool {
        let slowest = self.lease / 4;
        self.last = Instant::now();
        // With a store that is far away, beats would otherwise leave no time for the batches between them.
        let usual = INTERVAL.max(2 * self.renewal_time);
        let interval = if is_idle && self.is_notified { slowest } else { usual.min(slowest) };
        self.next = self.last + interval;
        let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
        if !is_idle || !was_idle {
            return true;
        }
        self.leased_until.is_none_or(|until| until <= self.last + self.lease * 4 / 5)
    }
}
