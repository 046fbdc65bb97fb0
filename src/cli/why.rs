//! `holdfast why`.

use serde_json::json;

use super::global::JobArg;
use super::print::{moment, print};
use super::{Error, Exit, Global};
use crate::model::request::Demand;
use crate::model::scope::Roots;
use crate::model::text::hide_credentials;
use crate::model::url::CanonicalUrl;
use crate::store::{AttemptView, JobView, Purpose, RequestView};

/// Say where a URL was found and what became of it, or what kept it out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast why https://example.com/docs/intro")]
pub struct Args {
    url: String,
    #[command(flatten)]
    job: JobArg,
}

#[derive(serde::Serialize)]
struct Story {
    #[serde(flatten)]
    request: RequestView,
    attempts: Vec<AttemptView>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(Purpose::Read)?;
        let job = self.job.find(&mut store, global)?;
        let url = CanonicalUrl::typed(self.url.trim(), &job.settings.scope.strip_params)
            .map_err(|error| Error::Usage(format!("{}: {error}", hide_credentials(&self.url))))?;
        let Some((request, attempts)) = store.request(job.id, &url)? else {
            let why = absence(&job, &store.roots(job.id)?, &url);
            let answer = json!({ "url": url, "status": null, "kept_out": why });
            print(|out| {
                if global.json { out.json(&answer) } else { out.line(format!("{url} is not in job {}: {why}", job.id)) }
            })?;
            return Ok(Exit::Done);
        };
        let answer = Story { request, attempts };
        print(|out| if global.json { out.json(&answer) } else { out.table(answer.rows(&job)) })?;
        Ok(Exit::Done)
    }
}

fn absence(job: &JobView, roots: &Roots, url: &CanonicalUrl) -> String {
    let scope = &job.settings.scope;
    if let Err(barrier) = scope.admits(roots, url, Demand::Discovered, 1) {
        return barrier.to_string();
    }
    let within = scope.max_depth.map(|depth| format!(" within --max-depth {depth}")).unwrap_or_default();
    let so_far = if job.status.is_finished() { "" } else { " so far" };
    format!("it is in scope, but no page fetched{so_far} links to it{within}")
}

impl Story {
    fn rows(&self, job: &JobView) -> Vec<[String; 2]> {
        let request = &self.request;
        let origin = match (&request.found_on, request.demand) {
            (Some(page), Demand::Discovered) => format!("on {page}, at depth {}", request.depth),
            (Some(page), _) => format!("by way of {page}"),
            (None, Demand::Listed) => "in a list".into(),
            (None, _) => "as a start URL".into(),
        };
        let outcome = match (request.reason, request.http_status) {
            (Some(reason), _) => {
                format!("{} as {reason}: {}", request.status, request.last_error.as_deref().unwrap_or(""))
            }
            (None, Some(http_status)) => format!("{}, HTTP {http_status}", request.status),
            (None, None) => request.status.to_string(),
        };
        let attempts =
            self.attempts.iter().map(|attempt| format!("{:.0}  {}: {}", attempt.at, attempt.reason, attempt.error));
        let rows = [("url", request.url.clone()), ("job", format!("{} ({})", job.id, job.source)), ("found", origin)]
            .into_iter()
            .chain(attempts.map(|attempt| ("attempt", attempt)))
            .chain(request.final_url.clone().map(|target| ("led to", target)))
            .chain([("outcome", outcome)])
            .chain(request.note.clone().map(|note| ("note", note)))
            .chain(request.next_attempt_at.map(|due| ("next try", moment(due, job.as_of))));
        rows.map(|(label, text)| [label.into(), text]).collect()
    }
}
