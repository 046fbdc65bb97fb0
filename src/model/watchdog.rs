//! The watchdog's plan: which jobs to recover or to start. A dry run, a drill and `--apply` all use it.

use std::time::Duration;

use serde::Serialize;

use super::health::{Health, JobProgress};
use super::id::JobId;
use super::job::JobStatus;
use super::time::Timestamp;
use super::units::{counted, roughly};

/// The period over which [`RecoveryLimits::max_recoveries`] is counted.
pub const CAP_PERIOD: Duration = Duration::from_hours(24);
/// After so many recoveries with no progress in between, another would not help.
const MAX_FRUITLESS_RECOVERIES: u32 = 2;

/// What the watchdog knows about one unfinished job.
#[derive(Clone, Debug)]
pub struct WatchedJob {
    pub job: JobId,
    pub source: String,
    pub started_at: Timestamp,
    pub job_progress: JobProgress,
    /// How often the watchdog has recovered it within [`CAP_PERIOD`].
    pub recoveries: u32,
    /// How often the watchdog has recovered it since its last progress.
    pub fruitless: u32,
    pub is_urgent: bool,
    /// It has lost its last worker, and has not been taken up since.
    pub is_abandoned: bool,
}

/// The watchdog's settings.
#[derive(Clone, Copy, Debug)]
pub struct RecoveryLimits {
    pub max_recoveries: u32,
    pub min_running: usize,
}

impl Default for RecoveryLimits {
    fn default() -> Self {
        Self { max_recoveries: 3, min_running: 0 }
    }
}

/// What the watchdog does about a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Recover,
    /// It needs recovering, but has reached `max_recoveries`.
    Capped,
    /// It needs recovering, but its last recoveries brought no progress.
    Fruitless,
    Start,
}

/// One entry of the plan: a job, the action on it, and why.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub job: JobId,
    pub source: String,
    pub action: Action,
    pub reason: String,
}

impl WatchedJob {
    /// What is wrong with it, if it is running and needs recovering.
    pub fn stuck_reason(&self, now: Timestamp) -> Option<String> {
        let idle = roughly(now.since(self.job_progress.active_at));
        match self.job_progress.health(now)? {
            Health::Orphaned => {
                Some(format!("it is orphaned: none of its workers is alive, and nothing has finished for {idle}"))
            }
            Health::Stalled => Some(format!("it is stalled: nothing has finished for {idle}")),
            Health::Progressing | Health::Waiting | Health::Slow => None,
        }
    }

    /// What a person should be told about it.
    pub fn alarm(&self, now: Timestamp) -> Option<String> {
        if let Some(problem) = self.stuck_reason(now) {
            return Some(problem);
        }
        if self.is_abandoned && self.job_progress.needs_attention(now) {
            return Some("it has lost its worker, and no other has taken it up".into());
        }
        None
    }

    pub fn step(&self, action: Action, reason: String) -> Step {
        Step { job: self.job, source: self.source.clone(), action, reason }
    }
}

/// Decides which jobs to recover, and which to start. `watched_jobs` must be oldest first.
pub fn plan(cases: &[WatchedJob], limits: RecoveryLimits, now: Timestamp) -> Vec<Step> {
    let mut steps: Vec<_> = cases.iter().filter_map(|watched| recovery_step(watched, limits, now)).collect();

    let is_running = |watched: &&WatchedJob| {
        watched.job_progress.status == JobStatus::Running && watched.stuck_reason(now).is_none()
    };
    let is_ready = |watched: &&WatchedJob| {
        matches!(watched.job_progress.status, JobStatus::Queued | JobStatus::Retryable)
            && watched.job_progress.due_at.is_some_and(|due| due <= now)
    };
    let running = cases.iter().filter(is_running).count();
    let mut ready: Vec<_> = cases.iter().filter(is_ready).collect();
    // Jobs that are urgent already come first, so that each pass does not start further ones.
    ready.sort_by_key(|watched| !watched.is_urgent);
    for watched in ready.into_iter().take(limits.min_running.saturating_sub(running)) {
        let reason = format!(
            "it is {}, and the number of running jobs is {running}, below --min-running {}",
            watched.job_progress.status, limits.min_running
        );
        steps.push(watched.step(Action::Start, reason));
    }
    steps
}

/// The step for a job that is stalled or orphaned. Any other job has none.
fn recovery_step(watched: &WatchedJob, limits: RecoveryLimits, now: Timestamp) -> Option<Step> {
    let problem = watched.stuck_reason(now)?;
    if watched.recoveries >= limits.max_recoveries {
        let recoveries = counted(watched.recoveries.into(), "recovery");
        let reason = format!("{problem}; it has had {recoveries} in 24h, which is the cap (--max-recoveries)");
        return Some(watched.step(Action::Capped, reason));
    }
    if watched.fruitless >= MAX_FRUITLESS_RECOVERIES {
        let recoveries = counted(watched.fruitless.into(), "recovery");
        let reason =
            format!("{problem}; its last {recoveries} brought no progress, so only `jobs recover` will try again");
        return Some(watched.step(Action::Fruitless, reason));
    }
    Some(watched.step(Action::Recover, problem))
}
