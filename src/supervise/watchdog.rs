//! One pass of the watchdog: plan, and if it may, act and see that it worked.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::blocker::Blocker;
use crate::model::JobId;
use crate::model::history::EventKind;
use crate::model::job::JobStatus;
use crate::model::watchdog::{Action, RecoveryLimits, Step, plan};
use crate::store::{PassInfo, Result, Store};

/// How long workers have to start a job that has been marked urgent.
const START_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct PassOptions {
    pub apply: bool,
    pub stall_after: Option<Duration>,
    pub limits: RecoveryLimits,
}

/// Whether a pass has acted, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    DryRun,
    Disabled,
    /// Another watchdog is acting.
    Busy,
    Applied,
}

/// What became of a planned step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Planned,
    Done,
    /// The job recovered by itself in the meantime.
    Needless,
    HeldBack,
    Failed,
}

/// What one pass has found and done.
#[derive(Debug, Serialize)]
pub struct Pass {
    pub enabled: bool,
    pub mode: Mode,
    pub blocker: Option<BlockerResult>,
    /// Another watchdog that has frozen in its pass, and still holds the lock.
    pub frozen_watchdog: Option<PassInfo>,
    pub steps: Vec<StepResult>,
}

/// What was done about a process that holds the store's write lock.
#[derive(Debug, Serialize)]
pub struct BlockerResult {
    pub pid: u32,
    pub outcome: Outcome,
    /// Why it is not ended.
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct StepResult {
    #[serde(flatten)]
    pub step: Step,
    pub outcome: Outcome,
}

impl Pass {
    /// Whether nothing can be written for now.
    pub fn is_blocked(&self) -> bool {
        self.blocker.as_ref().is_some_and(|blocker| blocker.outcome != Outcome::Done)
    }
}

/// Runs one pass. It acts only if `apply` is set, the watchdog is enabled and no other watchdog is at work.
pub fn run(store: &mut Store, options: PassOptions) -> Result<Pass> {
    let enabled = store.watchdog()?.enabled;
    let mode = match (options.apply, enabled) {
        (false, _) => Mode::DryRun,
        (true, false) => Mode::Disabled,
        (true, true) => match store.with_watchdog_lock(|store| pass(store, options, enabled, Mode::Applied))? {
            Some(pass) => return Ok(pass),
            // The lock only saves double work. Each recovery checks its job again under that job's own lock.
            None if store.frozen_watchdog()?.is_some() => Mode::Applied,
            None => Mode::Busy,
        },
    };
    let mut pass = pass(store, options, enabled, mode)?;
    if mode == Mode::Applied {
        store.note_watchdog_run()?;
    }
    // Look after the pass, which will have ended a watchdog that froze inside a write.
    pass.frozen_watchdog = store.frozen_watchdog()?;
    Ok(pass)
}

fn pass(
    store: &mut Store,
    PassOptions { stall_after, limits, .. }: PassOptions,
    enabled: bool,
    mode: Mode,
) -> Result<Pass> {
    let blocker = match Blocker::find(store)? {
        Some(blocker) => Some(unblock(store, &blocker, mode)?),
        None => None,
    };
    let (cases, now) = store.watched_jobs(stall_after)?;
    let mut pass = Pass { enabled, mode, blocker, frozen_watchdog: None, steps: Vec::new() };
    let may_write = mode != Mode::DryRun && !pass.is_blocked();
    for step in plan(&cases, limits, now) {
        let outcome = match step.action {
            Action::Capped | Action::Fruitless => Outcome::HeldBack,
            _ if mode != Mode::Applied || !may_write => Outcome::Planned,
            Action::Recover => recover(store, step.job, stall_after, EventKind::Recovered)?,
            Action::Start => {
                store.mark_urgent(step.job, &step.reason)?;
                Outcome::Done
            }
        };
        pass.steps.push(StepResult { step, outcome });
    }
    for case in cases.iter().filter(|case| may_write && case.alarm(now).is_some()) {
        let held = pass.steps.iter().find(|result| result.step.job == case.job && result.outcome == Outcome::HeldBack);
        store.announce_stall(case.job, stall_after, held.map(|result| result.step.reason.as_str()))?;
    }
    let deadline = Instant::now() + START_TIMEOUT;
    for result in &mut pass.steps {
        if result.step.action == Action::Start && result.outcome == Outcome::Done {
            result.outcome = await_start(store, result.step.job, deadline)?;
        }
    }
    Ok(pass)
}

/// Recovers one job, and reads back that it is no longer stuck.
pub fn recover(store: &mut Store, job: JobId, stall_after: Option<Duration>, kind: EventKind) -> Result<Outcome> {
    if !store.recover(job, stall_after, kind)? {
        return Ok(Outcome::Needless);
    }
    let (cases, now) = store.watched_jobs(None)?;
    Ok(if cases.iter().any(|case| case.job == job && case.stuck_reason(now).is_some()) {
        Outcome::Failed
    } else {
        Outcome::Done
    })
}

fn unblock(store: &mut Store, blocker: &Blocker, mode: Mode) -> Result<BlockerResult> {
    let (outcome, reason) = match blocker.objection {
        Some(objection) => (Outcome::HeldBack, Some(objection.into())),
        None if mode != Mode::Applied => (Outcome::Planned, None),
        None => match blocker.end(store)? {
            Ok(()) => (Outcome::Done, None),
            Err(why) => (Outcome::Failed, Some(why)),
        },
    };
    Ok(BlockerResult { pid: blocker.pid, outcome, reason })
}

fn await_start(store: &mut Store, job: JobId, deadline: Instant) -> Result<Outcome> {
    loop {
        let view = store.job(job)?;
        if !matches!(view.status, JobStatus::Queued | JobStatus::Retryable) {
            return Ok(Outcome::Done);
        }
        if view.unattended || Instant::now() >= deadline {
            return Ok(Outcome::Failed);
        }
        sleep(Duration::from_millis(50));
    }
}
