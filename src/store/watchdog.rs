//! The watchdog's switch and lock, which are within reach while a frozen process blocks every write.

use serde::Serialize;

use super::{Result, Store};
use crate::model::time::Timestamp;

const SWITCH: &str = "watchdog";
const LAST_RUN: &str = "watchdog-run";

#[derive(Clone, Copy, Debug, Serialize)]
pub struct WatchdogView {
    pub enabled: bool,
    /// Of the last pass that could act.
    pub last_run_at: Option<Timestamp>,
}

impl Store {
    pub fn watchdog(&mut self) -> Result<WatchdogView> {
        self.directly(|database| {
            let enabled = database.note(SWITCH)?.is_some_and(|note| note == "enabled");
            Ok(WatchdogView { enabled, last_run_at: database.note(LAST_RUN)?.and_then(|note| note.parse().ok()) })
        })
    }

    pub fn switch_watchdog(&mut self, is_enabled: bool) -> Result<()> {
        self.directly(|database| database.set_note(SWITCH, if is_enabled { "enabled" } else { "disabled" }))
    }

    /// Gives `None`, and does nothing, if another watchdog is acting.
    pub fn as_the_only_watchdog<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if !self.directly(|database| database.lock_watchdog(true))? {
            return Ok(None);
        }
        let done = work(self).and_then(|done| {
            let now = self.now()?.to_string();
            self.directly(|database| database.set_note(LAST_RUN, &now)).map(|()| Some(done))
        });
        let unlocked = self.directly(|database| database.lock_watchdog(false));
        done.and_then(|done| unlocked.map(|_| done))
    }

    /// The process on this machine that holds the store's only write lock now; 0 for one that cannot be named.
    pub fn blocker(&mut self) -> Result<Option<u32>> {
        self.directly(|database| database.blocker())
    }
}
