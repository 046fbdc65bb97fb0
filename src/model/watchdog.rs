//! Which jobs to recover or to start. A dry run, a drill and the real thing all ask here.

use std::time::Duration;

use serde::Serialize;

use super::JobId;
use super::health::{Health, Vitals};
use super::job::JobStatus;
use super::time::Timestamp;
use super::units::{counted, roughly};

pub const CAP_PERIOD: Duration = Duration::from_hours(24);
/// After so many recoveries with no progress in between, another would not help.
const FRUITLESS_RECOVERIES: u32 = 2;

/// An unfinished job.
#[derive(Clone, Debug)]
pub struct Case {
    pub job: JobId,
    pub source: String,
    pub started_at: Timestamp,
    pub vitals: Vitals,
    /// By the watchdog, within [`CAP_PERIOD`].
    pub recoveries: u32,
    /// By the watchdog, since the job's last progress.
    pub fruitless: u32,
    pub is_urgent: bool,
    /// It has lost its last worker, and has not been taken up since.
    pub is_abandoned: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_recoveries: u32,
    pub min_running: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_recoveries: 3, min_running: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Recover,
    /// It would be recovered, but for the cap.
    Capped,
    /// It would be recovered, but that has not helped.
    Fruitless,
    Start,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub job: JobId,
    pub source: String,
    pub action: Action,
    pub reason: String,
}

impl Case {
    /// What is wrong with it, if it is running and needs recovering.
    pub fn ailment(&self, now: Timestamp) -> Option<String> {
        let idle = roughly(now.since(self.vitals.active_at));
        match self.vitals.health(now)? {
            Health::Orphaned => {
                Some(format!("it is orphaned: no worker of it is alive, and nothing has finished for {idle}"))
            }
            Health::Stalled => Some(format!("it is stalled: nothing has finished for {idle}")),
            Health::Progressing | Health::Waiting | Health::Slow => None,
        }
    }

    /// What a person should be told about it.
    pub fn alarm(&self, now: Timestamp) -> Option<String> {
        let is_forgotten = self.is_abandoned && self.vitals.needs_attention(now);
        self.ailment(now).or(is_forgotten.then(|| "it has lost its worker, and no other has taken it up".into()))
    }

    pub fn step(&self, action: Action, reason: String) -> Step {
        Step { job: self.job, source: self.source.clone(), action, reason }
    }
}

/// The cases are oldest first.
pub fn plan(cases: &[Case], limits: Limits, now: Timestamp) -> Vec<Step> {
    let treat = |case: &Case| {
        let (ailment, so_far) = (case.ailment(now)?, |count: u32| counted(count.into(), "recovery"));
        Some(if case.recoveries >= limits.max_recoveries {
            case.step(
                Action::Capped,
                format!(
                    "{ailment}; it has had {} in 24h, which is the cap (--max-recoveries)",
                    so_far(case.recoveries)
                ),
            )
        } else if case.fruitless >= FRUITLESS_RECOVERIES {
            case.step(
                Action::Fruitless,
                format!(
                    "{ailment}; its last {} brought no progress, so only `jobs recover` will try again",
                    so_far(case.fruitless)
                ),
            )
        } else {
            case.step(Action::Recover, ailment)
        })
    };
    let is_running = |case: &&Case| case.vitals.status == JobStatus::Running && case.ailment(now).is_none();
    let is_ready = |case: &&Case| {
        matches!(case.vitals.status, JobStatus::Queued | JobStatus::Retryable)
            && case.vitals.due_at.is_some_and(|due| due <= now)
    };
    let running = cases.iter().filter(is_running).count();
    let mut ready: Vec<_> = cases.iter().filter(is_ready).collect();
    // Those that were urged before come first, so that passes do not add up.
    ready.sort_by_key(|case| !case.is_urgent);
    let start = |case: &Case| {
        case.step(
            Action::Start,
            format!("it is {}, and {running} of at least {} jobs are running", case.vitals.status, limits.min_running),
        )
    };
    cases
        .iter()
        .filter_map(treat)
        .chain(ready.into_iter().take(limits.min_running.saturating_sub(running)).map(start))
        .collect()
}
