//! Telling systemd that the engine's loop is turning. Outside a unit that asks for it, this does nothing.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;

pub struct Systemd {
    /// From `WatchdogSec`.
    patience: Option<Duration>,
    last: Instant,
}

impl Systemd {
    pub fn announce_ready() -> Self {
        notify(NotifyState::Ready);
        Self { patience: sd_notify::watchdog_enabled(), last: Instant::now() }
    }

    pub fn pulse(&mut self) {
        if self.patience.is_some_and(|patience| self.last.elapsed() >= patience / 4) {
            notify(NotifyState::Watchdog);
            self.last = Instant::now();
        }
    }
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(topic = "systemd", "cannot reach systemd: {error}");
    }
}
