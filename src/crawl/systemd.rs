//! Telling systemd that the engine's loop is turning. Outside a unit that asks for it, this does nothing.

use std::time::{Duration, Instant};

use crate::os::{self, ServiceNews};

pub struct Systemd {
    /// From `WatchdogSec`.
    patience: Option<Duration>,
    last: Instant,
}

impl Systemd {
    pub fn announce_ready() -> Self {
        notify(ServiceNews::Ready);
        Self { patience: os::service_patience(), last: Instant::now() }
    }

    pub fn pulse(&mut self) {
        if self.patience.is_some_and(|patience| self.last.elapsed() >= patience / 4) {
            notify(ServiceNews::Alive);
            self.last = Instant::now();
        }
    }
}

fn notify(news: ServiceNews) {
    if let Err(error) = os::tell_service_manager(news) {
        tracing::warn!(topic = "systemd", "cannot reach systemd: {error}");
    }
}
