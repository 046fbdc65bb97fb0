//! A process that has frozen while it holds a SQLite store's only write lock.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::model::health::Liveness;
use crate::store::{Result, Store};

/// How long one process must be seen to hold the lock without a break.
const OBSERVATION: Duration = Duration::from_secs(2);
const GLANCE_EVERY: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub pid: u32,
    /// Why it must not be ended.
    pub objection: Option<&'static str>,
    process: Option<Process>,
}

/// From `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Process {
    state: char,
    cpu_ticks: u64,
    /// With its number, this tells it from any other process.
    started: u64,
}

impl Blocker {
    pub fn find(store: &mut Store) -> Result<Option<Self>> {
        let Some(pid) = store.blocker()? else { return Ok(None) };
        let before = Process::read(pid);
        if lets_go(store, pid)? {
            return Ok(None);
        }
        let (process, machine) = (Process::read(pid), whoami::hostname().unwrap_or_default());
        let workers: Vec<_> =
            store.workers()?.into_iter().filter(|worker| worker.pid == pid && worker.machine == machine).collect();
        let has_lapsed = workers.iter().any(|worker| worker.state == Liveness::Unresponsive);
        let is_frozen = |process: Process| {
            before == Some(process) && (matches!(process.state, 'T' | 't') || has_lapsed && process.state != 'D')
        };
        let objection = if !runs_our_program(pid) && workers.iter().all(|worker| worker.state == Liveness::Dead) {
            Some("it cannot be shown to be holdfast")
        } else {
            (!process.is_some_and(is_frozen)).then_some("it is not frozen, and may finish its write")
        };
        Ok(Some(Self { pid, objection, process }))
    }

    /// The error says why the store is still blocked.
    pub fn end(&self, store: &mut Store) -> Result<std::result::Result<(), String>> {
        let is_unchanged = store.blocker()? == Some(self.pid) && Process::read(self.pid) == self.process;
        let Some(pid) =
            self.pid.try_into().ok().and_then(Pid::from_raw).filter(|_| is_unchanged && self.objection.is_none())
        else {
            return Ok(Err(self.objection.unwrap_or("it has moved since it was looked at").into()));
        };
        Ok(match kill_process(pid, Signal::KILL) {
            Err(error) => Err(format!("it cannot be ended: {error}")),
            Ok(()) if lets_go(store, self.pid)? => Ok(()),
            Ok(()) => Err("it still holds the lock after SIGKILL".into()),
        })
    }
}

fn lets_go(store: &mut Store, pid: u32) -> Result<bool> {
    let started = Instant::now();
    while started.elapsed() < OBSERVATION {
        if store.blocker()? != Some(pid) {
            return Ok(true);
        }
        sleep(GLANCE_EVERY);
    }
    Ok(false)
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The name before these may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            state: fields.first()?.chars().next()?,
            cpu_ticks: number(11)? + number(12)?,
            started: number(19)?,
        })
    }
}

/// Also if the file has been replaced by an upgrade since.
fn runs_our_program(pid: u32) -> bool {
    let program = |process: &str| {
        let path = fs::read_link(Path::new("/proc").join(process).join("exe")).ok()?;
        Some(path.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
    };
    program(&pid.to_string()).is_some_and(|theirs| Some(theirs) == program("self"))
}
