//! `holdfast retry`.

use serde_json::json;

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::print::print;
use super::urls::FilterArgs;
use crate::model::units::counted;
use crate::store::OpenMode;
use crate::supervise::{NextStep, orders};

/// Queue a job's dead requests again, with fresh attempts, and reopen a job that has stopped early
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast retry --reason server_error")]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Write)?;
        let job = self.job.find(&mut store, global)?;
        let requeued = orders::retry(&mut store, &job, &self.filter.with_status(None))?;
        let after = store.job(job.id)?;
        let next_step = NextStep::for_job(&mut store, &after)?;
        store.close()?;
        if requeued > 0 {
            tracing::info!("queued {} again in job {}", counted(requeued, "request"), job.id);
        } else if job.status.is_finished() && !after.status.is_finished() {
            tracing::info!("job {} is open again, with {} to go", job.id, counted(after.stats.left(), "request"));
        } else {
            tracing::info!("job {} has no dead requests that match", job.id);
        }
        if let Some(next_step) = next_step {
            tracing::warn!("job {}: {}", job.id, next_step.message);
        }
        if global.json {
            print(|out| out.json(&json!({ "job": job.id, "requeued": requeued })))?;
        }
        Ok(Exit::Done)
    }
}
