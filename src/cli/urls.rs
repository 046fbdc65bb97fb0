//! `holdfast urls`.

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::parsers::one_of;
use super::print::print;
use crate::model::failure::Reason;
use crate::model::request::RequestStatus;
use crate::model::scope::Pattern;
use crate::store::{OpenMode, RequestFilter, RequestView};

/// List a job's requests and what became of each
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast urls --status dead")]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Only those with this status
    #[arg(long, value_parser = one_of::<RequestStatus>())]
    status: Option<RequestStatus>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only those that failed for this reason
    #[arg(long, value_parser = one_of::<Reason>())]
    reason: Option<Reason>,
    /// Only those whose URL matches
    #[arg(long = "match", value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<Pattern>,
}

impl FilterArgs {
    pub fn with_status(self, status: Option<RequestStatus>) -> RequestFilter {
        RequestFilter { status, reason: self.reason, pattern: self.pattern }
    }
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Read)?;
        let job = self.job.find(&mut store, global)?;
        let filter = self.filter.with_status(self.status);
        let mut requests = store.requests(job.id, &filter).peekable();
        if requests.peek().is_none() {
            tracing::info!("job {} has no requests that match", job.id);
        }
        print(|out| {
            for request in requests {
                let request = request?;
                if global.json {
                    out.json(&request)?;
                } else {
                    out.line(line(&request))?;
                }
            }
            Ok(())
        })?;
        Ok(Exit::Done)
    }
}

fn line(request: &RequestView) -> String {
    let RequestView { status, url, .. } = request;
    let remark = match (request.reason, &request.final_url) {
        (Some(reason), _) => format!("{reason}: {}", request.last_error.as_deref().unwrap_or("")),
        (None, Some(target)) => format!("-> {target}"),
        (None, None) => request.note.clone().unwrap_or_default(),
    };
    format!("{status:10}  {url}  {remark}")
}
