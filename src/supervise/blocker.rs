//! A process that has frozen while it holds a SQLite store's only write lock.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::model::health::Liveness;
use crate::os::{self, Process};
use crate::store::{Result, Store};

/// How long one process must be seen to hold the lock without a break.
const OBSERVATION_TIME: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub pid: u32,
    /// Why it must not be ended.
    pub objection: Option<&'static str>,
    process: Option<Process>,
}

impl Blocker {
    /// Finds the process that holds the write lock throughout [`OBSERVATION_TIME`], if there is one.
    pub fn find(store: &mut Store) -> Result<Option<Self>> {
        let Some(pid) = store.blocker()? else { return Ok(None) };
        let before = os::inspect_process(pid);
        if releases_lock(store, pid)? {
            return Ok(None);
        }
        let process = os::inspect_process(pid);
        let machine = whoami::hostname().unwrap_or_default();
        let workers: Vec<_> =
            store.workers()?.into_iter().filter(|worker| worker.pid == pid && worker.machine == machine).collect();
        let has_lapsed = workers.iter().any(|worker| worker.state == Liveness::Unresponsive);
        let is_frozen = |process: Process| {
            before == Some(process) && (matches!(process.state, 'T' | 't') || has_lapsed && process.state != 'D')
        };
        let objection = if !os::runs_our_program(pid) && workers.iter().all(|worker| worker.state == Liveness::Dead) {
            Some("it could not be identified as a holdfast process")
        } else if !process.is_some_and(is_frozen) {
            Some("it is not frozen, and may finish its write")
        } else {
            None
        };
        Ok(Some(Self { pid, objection, process }))
    }

    /// Kills the process, if it is still frozen. The inner error says why the store is still blocked.
    pub fn end(&self, store: &mut Store) -> Result<std::result::Result<(), String>> {
        let is_unchanged = store.blocker()? == Some(self.pid) && os::inspect_process(self.pid) == self.process;
        if !is_unchanged || self.objection.is_some() {
            return Ok(Err(self.objection.unwrap_or("it has been active since it was last checked").into()));
        }
        Ok(match os::kill(self.pid) {
            Err(error) => Err(format!("it cannot be ended: {error}")),
            Ok(()) if releases_lock(store, self.pid)? => Ok(()),
            Ok(()) => Err("it still holds the lock after SIGKILL".into()),
        })
    }
}

fn releases_lock(store: &mut Store, pid: u32) -> Result<bool> {
    let started = Instant::now();
    while started.elapsed() < OBSERVATION_TIME {
        if store.blocker()? != Some(pid) {
            return Ok(true);
        }
        sleep(POLL_INTERVAL);
    }
    Ok(false)
}
