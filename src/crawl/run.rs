//! A worker that is limited to the jobs that it is given.

use std::time::Duration;

use tokio::sync::mpsc;

use super::engine::{Engine, EngineError, Progress};
use super::seed::{SeedError, Seeder};
use crate::model::JobId;
use crate::model::job::JobStatus;
use crate::model::role::Role;
use crate::source::Source;
use crate::store::JobSnapshot;

/// What a run waits for when its job has nothing to do.
#[derive(Clone, Copy, Debug)]
pub struct WaitPolicy {
    /// The longest wait for a retry. `None` waits out every one.
    pub max_wait: Option<Duration>,
    /// Whether it waits for a paused job to be resumed.
    pub through_pause: bool,
}

/// Runs a job until it has nothing left to wait for, or until `stop` completes.
///
/// Returns the output of `stop` if that came first. `watch` is called after every commit.
pub async fn run_to_end<S, E: From<EngineError> + From<SeedError>>(
    mut engine: Engine,
    job: JobId,
    mut seeder: Seeder,
    waits: WaitPolicy,
    stop: impl Future<Output = S>,
    mut watch: impl FnMut(&JobSnapshot, &Progress, &Engine),
) -> Result<Option<S>, E> {
    engine.add_job(job);
    let mut stop = std::pin::pin!(stop);
    let mut was_paused = false;
    let ending = loop {
        let mut progress = tokio::select! {
            biased;
            signal = &mut stop => break Ok(Some(signal)),
            batch = seeder.progress() => match batch {
                Ok(()) => {
                    engine.refresh();
                    continue;
                }
                Err(error) => break Err(error.into()),
            },
            progress = engine.advance() => progress?,
        };
        if let Some((_, error)) = progress.refused.pop() {
            break Err(EngineError::from(error).into());
        }
        let Some(job_snapshot) = progress.job_snapshots.iter().find(|job_snapshot| job_snapshot.job == job) else {
            continue;
        };
        watch(job_snapshot, &progress, &engine);
        let is_paused = waits.through_pause && job_snapshot.status == JobStatus::Paused;
        if is_paused && !was_paused {
            tracing::warn!(
                "job {job} is paused; this command waits for `jobs resume {job}`, and Ctrl-C leaves it paused"
            );
        } else if was_paused && job_snapshot.status.is_runnable() {
            tracing::info!("job {job} is resumed");
        }
        was_paused = is_paused;
        if is_paused {
            continue;
        }
        // More seeds may reopen a job that has finished, but not one that an operator has stopped.
        let is_halted = matches!(job_snapshot.status, JobStatus::Paused | JobStatus::Cancelled);
        if is_halted || seeder.is_done() && job_snapshot.is_idle(progress.now, waits.max_wait) {
            break Ok(None);
        }
    };
    engine.stop().await?;
    ending
}

/// Runs each job that arrives on `given` until it is over. Returns when the channel closes.
///
/// `tell` is called for each job after every commit.
pub async fn run_jobs(
    mut engine: Engine,
    mut orders: mpsc::UnboundedReceiver<Order>,
    mut tell: impl FnMut(&JobSnapshot, &Progress, &Engine),
) -> Result<(), EngineError> {
    loop {
        let mut progress = tokio::select! {
            biased;
            order = orders.recv() => {
                match order {
                    Some(Order::Run(job, source)) => {
                        engine.learn_passwords(&source);
                        engine.add_job(job);
                    }
                    Some(Order::SetRole(role)) => engine.set_role(role),
                    None => return engine.stop().await,
                }
                continue;
            }
            progress = engine.advance() => progress?,
        };
        if let Some((_, error)) = progress.refused.pop() {
            return engine.stop().await.and(Err(error.into()));
        }
        for job_snapshot in &progress.job_snapshots {
            tell(job_snapshot, &progress, &engine);
            if job_snapshot.status.is_over() {
                engine.remove_job(job_snapshot.job);
            }
        }
    }
}

/// What [`run_jobs`] is told to do.
pub enum Order {
    /// Run a job, whose source comes as the user gave it.
    Run(JobId, Box<Source>),
    SetRole(Role),
}
