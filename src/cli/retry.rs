//! `holdfast retry`.

use serde_json::json;

use super::global::JobArg;
use super::print::print;
use super::urls::FilterArgs;
use super::{Error, Exit, Global};
use crate::model::units::counted;
use crate::store::Purpose;
use crate::supervise::orders;

/// Queue a job's dead requests again, with fresh attempts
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
        let mut store = global.open(Purpose::Write)?;
        let job = self.job.find(&mut store, global)?;
        let requeued = orders::retry(&mut store, &job, &self.filter.with_status(None))?;
        store.close()?;
        if requeued == 0 {
            tracing::info!("job {} has no such dead requests", job.id);
        } else {
            let requests = counted(requeued, "request");
            tracing::info!("queued {requests} again in job {}; a worker or its crawl command will fetch them", job.id);
        }
        if global.json {
            print(|out| out.json(&json!({ "job": job.id, "requeued": requeued })))?;
        }
        Ok(Exit::Done)
    }
}
