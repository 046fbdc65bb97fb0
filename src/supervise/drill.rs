//! Putting made-up troubles among a store's real jobs, to see what the watchdog would do. It only reads.

use std::time::Duration;

use serde::Serialize;

use crate::model::JobId;
use crate::model::health::{JobProgress, Liveness};
use crate::model::job::JobStatus;
use crate::model::time::{Timestamp, millis};
use crate::model::verdict::Verify;
use crate::model::watchdog::{Action, RecoveryLimits, WatchedJob, plan};
use crate::store::{Result, Store};

/// The id of the made-up job, which no real job has.
const FAKE_JOB: JobId = JobId(0);

/// What the watchdog planned for one scenario, beside what it should have.
#[derive(Debug, Serialize)]
pub struct ScenarioResult {
    pub scenario: &'static str,
    pub expected: Option<Action>,
    pub planned: Option<Action>,
    pub reason: Option<String>,
    /// The plan was the one expected, and no real job was to be recovered for it.
    pub passed: bool,
}

pub fn run(store: &mut Store, limits: RecoveryLimits, stall_after: Option<Duration>) -> Result<Vec<ScenarioResult>> {
    let (real, now) = store.watched_jobs(stall_after)?;
    let stall_after =
        stall_after.or(real.last().map(|case| case.job_progress.stall_after)).unwrap_or(Verify::default().stall_after);
    let long_ago = Timestamp(now.0 - 2 * millis(stall_after));
    let job_progress = JobProgress {
        status: JobStatus::Running,
        workers: Liveness::Alive,
        active_at: long_ago,
        due_at: Some(long_ago),
        stall_after,
        lost_workers: 0,
        is_unattended: false,
        is_left_for_later: false,
        pause_overdue_at: None,
    };
    let stalled = WatchedJob {
        job: FAKE_JOB,
        source: "drill".into(),
        started_at: long_ago,
        job_progress,
        recoveries: 0,
        fruitless: 0,
        is_urgent: true,
        is_abandoned: false,
    };
    let with = |job_progress| WatchedJob { job_progress, ..stalled.clone() };
    let underfilled = RecoveryLimits { min_running: real.len() + 1, ..limits };
    let recovery = Some(if limits.max_recoveries == 0 { Action::Capped } else { Action::Recover });
    let scenarios = [
        ("a stall", stalled.clone(), limits, recovery),
        ("an orphan", with(JobProgress { workers: Liveness::Dead, active_at: now, ..job_progress }), limits, recovery),
        ("a long backoff", with(JobProgress { due_at: Some(now + stall_after), ..job_progress }), limits, None),
        (
            "a spent cap",
            WatchedJob { recoveries: limits.max_recoveries, ..stalled.clone() },
            limits,
            Some(Action::Capped),
        ),
        (
            "an underfilled queue",
            with(JobProgress { status: JobStatus::Queued, workers: Liveness::Dead, ..job_progress }),
            underfilled,
            Some(Action::Start),
        ),
    ];
    let recovered = |cases: &[WatchedJob], limits| {
        plan(cases, limits, now)
            .into_iter()
            .filter(|step| step.job != FAKE_JOB && step.action == Action::Recover)
            .count()
    };
    let run_scenario = |(scenario, case, limits, expected)| {
        let cases = [&real[..], &[case]].concat();
        let (planned, reason) = plan(&cases, limits, now)
            .into_iter()
            .find(|step| step.job == FAKE_JOB)
            .map(|step| (step.action, step.reason))
            .unzip();
        ScenarioResult {
            scenario,
            expected,
            planned,
            reason,
            passed: planned == expected && recovered(&cases, limits) == recovered(&real, limits),
        }
    };
    Ok(scenarios.into_iter().map(run_scenario).collect())
}
