//! The watchdog's switch and lock. They work even while a frozen process blocks every write.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::time::Timestamp;
use crate::os;
use crate::store::db::{Result, Store};

const SWITCH: &str = "watchdog";
const LAST_RUN: &str = "watchdog-run";
/// The pass that holds the lock, as JSON. It is empty between passes.
const PASS: &str = "watchdog-pass";
/// How long a pass may hold the lock before it counts as frozen. A sound one waits for about ten seconds at the most.
const LONGEST_PASS: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Watchdog")]
pub struct WatchdogView {
    pub enabled: bool,
    /// The time of the last pass that was allowed to act.
    pub last_run_at: Option<Timestamp>,
    /// A pass that holds the watchdog's lock, and whose process is stopped or has had the lock for too long.
    pub frozen: Option<PassInfo>,
}

/// Who holds the watchdog's lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PassInfo {
    pub since: Timestamp,
    /// `None`, as is `machine`, if it froze before it could say who it is.
    pub pid: Option<u32>,
    pub machine: Option<String>,
}

impl PassInfo {
    fn seems_frozen(&self, now: Timestamp) -> bool {
        let is_local = self.machine.is_some() && self.machine == whoami::hostname().ok();
        let process = self.pid.filter(|_| is_local).and_then(os::inspect_process);
        now.since(self.since) >= LONGEST_PASS || process.is_some_and(|process| matches!(process.state, 'T' | 't'))
    }
}

impl fmt::Display for PassInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.pid, &self.machine) {
            (Some(pid), Some(machine)) => write!(f, "process {pid} on {machine}"),
            _ => write!(f, "the `holdfast watchdog run` that has held the lock since {:.0}", self.since),
        }
    }
}

impl Store {
    pub fn watchdog(&mut self) -> Result<WatchdogView> {
        let frozen = self.frozen_watchdog()?;
        self.without_transaction(|database| {
            let enabled = database.note(SWITCH)?.is_some_and(|note| note == "enabled");
            let last_run_at = database.note(LAST_RUN)?.and_then(|note| note.parse().ok());
            Ok(WatchdogView { enabled, last_run_at, frozen: frozen.clone() })
        })
    }

    /// The pass that has frozen while it holds the watchdog's lock, if one has.
    pub fn frozen_watchdog(&mut self) -> Result<Option<PassInfo>> {
        let Some(pass) = self.current_pass()? else { return Ok(None) };
        // A pass that was killed leaves its note, but not its lock. The next pass may have taken that meanwhile.
        let is_frozen = pass.seems_frozen(self.now()?)
            && self.without_transaction(|database| database.is_watchdog_locked())?
            && self.current_pass()?.as_ref() == Some(&pass);
        Ok(is_frozen.then_some(pass))
    }

    /// The pass that last said it holds the lock. An unreadable note counts as none, so the next pass replaces it.
    fn current_pass(&mut self) -> Result<Option<PassInfo>> {
        let note = self.without_transaction(|database| database.note(PASS))?;
        Ok(note.and_then(|note| serde_json::from_str(&note).ok()))
    }

    /// Records who holds the lock. A failure, as on a full disk, is only logged, since it must not keep the watchdog
    /// from acting.
    fn note_pass(&mut self, pass: Option<&PassInfo>) {
        let note = pass.map(|pass| serde_json::json!(pass).to_string()).unwrap_or_default();
        if let Err(error) = self.without_transaction(|database| database.set_note(PASS, &note)) {
            tracing::warn!("cannot record the watchdog's pass: {error}");
        }
    }

    pub fn switch_watchdog(&mut self, is_enabled: bool) -> Result<()> {
        self.without_transaction(|database| database.set_note(SWITCH, if is_enabled { "enabled" } else { "disabled" }))
    }

    /// Runs `work` under the watchdog's lock. Returns `None`, and does nothing, if another watchdog holds it.
    pub fn with_watchdog_lock<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let since = self.now()?;
        if !self.without_transaction(|database| database.lock_watchdog(true))? {
            if self.current_pass()?.is_none() {
                // Its holder has not said since when it has the lock, so the time counts from now.
                self.note_pass(Some(&PassInfo { since, pid: None, machine: None }));
            }
            return Ok(None);
        }
        self.note_pass(Some(&PassInfo { since, pid: Some(std::process::id()), machine: whoami::hostname().ok() }));
        let done = work(self).and_then(|done| self.note_watchdog_run().map(|()| Some(done)));
        self.note_pass(None);
        let unlocked = self.without_transaction(|database| database.lock_watchdog(false));
        done.and_then(|done| unlocked.map(|_| done))
    }

    /// Records that a pass which could act has ended.
    pub fn note_watchdog_run(&mut self) -> Result<()> {
        let now = self.now()?.to_string();
        self.without_transaction(|database| database.set_note(LAST_RUN, &now))
    }

    /// The process on this machine that holds the store's only write lock now; 0 for one that cannot be named.
    pub fn blocker(&mut self) -> Result<Option<u32>> {
        self.without_transaction(|database| database.blocker())
    }
}
