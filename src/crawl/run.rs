//! A worker limited to one job, which ends when there is nothing worth waiting for.

use std::time::Duration;

use super::{Engine, EngineError, Progress, SeedError, Seeder};
use crate::model::JobId;
use crate::model::scope::Follow;
use crate::store::Standing;

#[derive(Debug)]
pub enum Ending<S> {
    Finished,
    /// All that is left is due later than the caller is prepared to wait, or is another process's to seed.
    Postponed,
    Stopped(S),
}

/// Runs a job until it finishes or `stop` does. `watch` is shown the job after every round.
pub async fn run_to_end<S, E: From<EngineError> + From<SeedError>>(
    mut engine: Engine,
    job: JobId,
    mut seeder: Seeder,
    max_wait: Option<Duration>,
    stop: impl Future<Output = S>,
    mut watch: impl FnMut(&Standing, &Progress, &Engine),
) -> Result<Ending<S>, E> {
    engine.add_job(job);
    let mut stop = std::pin::pin!(stop);
    let ending = loop {
        let progress = tokio::select! {
            biased;
            signal = &mut stop => break Ok(Ending::Stopped(signal)),
            batch = seeder.progress() => match batch {
                Ok(()) => {
                    engine.refresh();
                    continue;
                }
                Err(error) => break Err(error.into()),
            },
            progress = engine.advance() => progress?,
        };
        let Some(standing) = progress.standings.iter().find(|standing| standing.job == job) else { continue };
        watch(standing, &progress, &engine);
        let is_too_late = |due| max_wait.is_some_and(|max_wait| due > progress.now + max_wait);
        if seeder.is_done() && standing.status.is_finished() {
            break Ok(Ending::Finished);
        } else if seeder.is_done() && (standing.idle_until.is_some_and(is_too_late) || awaits_seeds(standing)) {
            break Ok(Ending::Postponed);
        }
    };
    engine.stop().await?;
    ending
}

/// Another process has begun to add seeds, and may never finish.
fn awaits_seeds(Standing { seeded, tally, source, .. }: &Standing) -> bool {
    !seeded && (tally.left() == 0 || source.scope.follow == Follow::AllSeeds && tally.processing == 0)
}
