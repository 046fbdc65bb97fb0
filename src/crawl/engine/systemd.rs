//! Telling systemd that the engine's loop is turning. Outside a unit that asks for it, this does nothing.

use std::time::{Duration, Instant};

use crate::os::{self, ServiceStatus};

pub struct Systemd {
    /// The unit's `WatchdogSec`, if it has one.
    watchdog_timeout: Option<Duration>,
    last: Instant,
}

impl Systemd {
    pub fn announce_ready() -> Self {
        notify(ServiceStatus::Ready);
        Self { watchdog_timeout: os::watchdog_timeout(), last: Instant::now() }
    }

    pub fn ping_watchdog(&mut self) {
        if self.watchdog_timeout.is_some_and(|watchdog_timeout| self.last.elapsed() >= watchdog_timeout / 4) {
            notify(ServiceStatus::Alive);
            self.last = Instant::now();
        }
    }
}

fn notify(news: ServiceStatus) {
    if let Err(error) = os::tell_service_manager(news) {
        tracing::warn!(topic = "systemd", "cannot reach systemd: {error}");
    }
}
