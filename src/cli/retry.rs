//! `holdfast retry`.

use serde_json::json;

use super::global::JobArg;
use super::print::print;
use super::urls::FilterArgs;
use super::{Error, Exit, Global};
use crate::model::job::JobStatus;
use crate::model::units::counted;
use crate::store::Purpose;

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
        if job.settings.is_monitor() {
            return Err(Error::Usage(format!(
                "job {} is a monitor's cycle, which is never reopened; the next cycle tries everything again",
                job.id
            )));
        } else if store.latest_job(&job.source, job.settings.series())? != Some(job.id) {
            let (id, source) = (job.id, &job.source);
            return Err(Error::Usage(format!(
                "{source} has a later job than {id}, and a crawl resumes only that; retry it instead"
            )));
        }
        if job.status == JobStatus::Cancelled {
            return Err(Error::Usage(format!("job {} is cancelled; start a new one with `crawl --again`", job.id)));
        }
        let requeued = store.retry(job.id, &self.filter.with_status(None))?;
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
