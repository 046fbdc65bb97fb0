//! The one definition of how a job is doing, and of when a person should look at it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::job::JobStatus;
use super::time::Timestamp;

/// How a running job is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantNames, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Progressing,
    /// Nothing is due: it waits for a backoff, a delay, a `Retry-After`, its turn on a host, or room on the disk.
    Waiting,
    /// Work has been due for a tenth of `stall_after`, and none has finished.
    Slow,
    /// Work has been due for all of `stall_after`, or every worker has stopped answering.
    Stalled,
    /// It is marked as running, and no worker is alive.
    Orphaned,
}

/// Whether a job has a live worker. With several workers, the healthiest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Liveness {
    Dead,
    /// Its process exists, but its lease has run out.
    Unresponsive,
    Alive,
}

/// What the store knows about a job's progress.
#[derive(Clone, Copy, Debug)]
pub struct JobProgress {
    pub status: JobStatus,
    pub workers: Liveness,
    /// The last finished attempt, or the last start if that is later.
    pub active_at: Timestamp,
    /// When work was or will be first due, with every wait taken into account. `None` if there is none yet.
    pub due_at: Option<Timestamp>,
    pub stall_after: Duration,
    /// How many workers have died since the job's last progress.
    pub lost_workers: u32,
    /// It is unfinished, and no live process will run it.
    pub is_unattended: bool,
    /// Its last process has left it for a backoff or a `Retry-After` that still lasts, and nobody has touched it since.
    pub is_left_for_later: bool,
    /// If it is paused and its source has a schedule: when the pause starts to cost runs.
    pub pause_overdue_at: Option<Timestamp>,
}

/// How many dead workers make a crash loop. Each start resets the clock, so without this a job whose workers keep dying
/// would never seem stalled.
const DEATHS_TO_STALL: u32 = 5;

impl JobProgress {
    /// How the job is doing, or `None` if it is not running.
    pub fn health(&self, now: Timestamp) -> Option<Health> {
        if self.status != JobStatus::Running {
            return None;
        }
        Some(match (self.workers, self.overdue(now)) {
            (Liveness::Dead, _) => Health::Orphaned,
            (Liveness::Unresponsive, _) => Health::Stalled,
            (Liveness::Alive, None) => Health::Waiting,
            (Liveness::Alive, Some(overdue)) if overdue >= self.stall_after || self.is_in_a_crash_loop(overdue) => {
                Health::Stalled
            }
            (Liveness::Alive, Some(overdue)) if overdue >= self.stall_after / 10 => Health::Slow,
            (Liveness::Alive, Some(_)) => Health::Progressing,
        })
    }

    /// Whether the job will not come right unless someone acts.
    pub fn needs_attention(&self, now: Timestamp) -> bool {
        match self.status {
            JobStatus::Verified | JobStatus::Cancelled => false,
            JobStatus::Paused => self.pause_overdue_at.is_some_and(|at| at <= now),
            JobStatus::Degraded => true,
            JobStatus::Running => matches!(self.health(now), Some(Health::Stalled | Health::Orphaned)),
            JobStatus::Queued | JobStatus::Retryable if self.is_unattended => !self.is_left_for_later,
            JobStatus::Queued | JobStatus::Retryable => {
                now.since(self.due_at.unwrap_or_default().max(self.active_at)) >= self.stall_after
            }
        }
    }

    /// Whether workers keep dying without progress. The latest one is first given a tenth of `stall_after`.
    fn is_in_a_crash_loop(&self, overdue: Duration) -> bool {
        self.lost_workers >= DEATHS_TO_STALL && overdue >= self.stall_after / 10
    }

    /// How long work has been due without any progress, or `None` if nothing is due.
    fn overdue(&self, now: Timestamp) -> Option<Duration> {
        self.due_at.filter(|&due| due <= now).map(|due| now.since(due.max(self.active_at)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNNING: JobProgress = JobProgress {
        status: JobStatus::Running,
        workers: Liveness::Alive,
        active_at: Timestamp(0),
        due_at: Some(Timestamp(0)),
        stall_after: Duration::from_secs(100),
        lost_workers: 0,
        is_unattended: false,
        is_left_for_later: false,
        pause_overdue_at: None,
    };

    #[test]
    fn due_work_that_does_not_finish_goes_from_slow_to_stalled() {
        let healths = [1_000, 10_000, 100_000].map(|now| RUNNING.health(Timestamp(now)).unwrap());
        assert_eq!(healths, [Health::Progressing, Health::Slow, Health::Stalled]);
        assert_eq!(JobProgress { lost_workers: 5, ..RUNNING }.health(Timestamp(10_000)), Some(Health::Stalled));
    }

    #[test]
    fn a_long_backoff_is_no_stall_even_when_it_ends() {
        let backing_off = JobProgress { due_at: Some(Timestamp(900_000)), ..RUNNING };
        assert_eq!(backing_off.health(Timestamp(899_000)), Some(Health::Waiting));
        assert_eq!(backing_off.health(Timestamp(901_000)), Some(Health::Progressing));
    }

    #[test]
    fn a_job_without_a_live_worker_needs_attention_at_once() {
        let orphan = JobProgress { workers: Liveness::Dead, ..RUNNING };
        assert_eq!(orphan.health(Timestamp(1)), Some(Health::Orphaned));
        assert!(orphan.needs_attention(Timestamp(1)));
        assert!(!RUNNING.needs_attention(Timestamp(1)));
    }

    #[test]
    fn unattended_work_and_a_pause_that_costs_runs_need_attention() {
        let stopped = JobProgress { status: JobStatus::Retryable, workers: Liveness::Dead, ..RUNNING };
        let unattended = JobProgress { is_unattended: true, ..stopped };
        let paused = JobProgress { status: JobStatus::Paused, ..unattended };
        let cases = [
            ("a worker will take it", stopped, false),
            ("nothing will take it", unattended, true),
            ("it was never started", JobProgress { status: JobStatus::Queued, ..unattended }, true),
            ("it is left for later", JobProgress { is_left_for_later: true, ..unattended }, false),
            ("it is paused, with no schedule", paused, false),
            ("its pause has cost nothing yet", JobProgress { pause_overdue_at: Some(Timestamp(11)), ..paused }, false),
            ("its pause has cost a run", JobProgress { pause_overdue_at: Some(Timestamp(10)), ..paused }, true),
        ];
        for (name, job_progress, expected) in cases {
            assert_eq!(job_progress.needs_attention(Timestamp(10)), expected, "{name}");
        }
    }

    #[test]
    fn a_stopped_job_needs_attention_once_its_work_is_long_overdue() {
        let stopped = JobProgress { status: JobStatus::Retryable, due_at: Some(Timestamp(50_000)), ..RUNNING };
        assert_eq!(stopped.health(Timestamp(1)), None);
        assert!(!stopped.needs_attention(Timestamp(149_000)));
        assert!(stopped.needs_attention(Timestamp(150_000)));
    }
}
