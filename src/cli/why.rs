//! `holdfast why`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::print::{print, time_and_age};
use crate::export::Destination;
use crate::model::failure::Evidence;
use crate::model::request::RequestKind;
use crate::model::scope::{Roots, ScopeRejection, Sites};
use crate::model::text::hide_credentials;
use crate::model::text::shell_word;
use crate::model::url::CanonicalUrl;
use crate::store::{JobView, OpenMode, RequestHistory};
use crate::supervise::evidence::EvidenceText;

/// Show where a URL was found and what happened to it, or why it was not crawled
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast why https://example.com/docs/intro")]
pub struct Args {
    /// The URL to look up
    url: String,
    #[command(flatten)]
    job: JobArg,
    /// Save the failed response to this file (- for stdout), so that you can try it with `check --file`. A name that
    /// ends in .png gets the screenshot of a step that failed in the browser
    #[arg(short, long, value_name = "FILE", aliases = ["save", "evidence"])]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Read)?;
        let job = self.job.find(&mut store, global)?;
        let url = CanonicalUrl::typed(self.url.trim(), &job.settings.scope.strip_params)
            .map_err(|error| Error::Usage(format!("{}: {error}", hide_credentials(&self.url))))?;
        let url = if job.settings.needs_browser() { url.with_route_in(&self.url) } else { url };
        let Some(answer) = store.request(job.id, &url)? else {
            let why = explain_absence(&job, &store.roots(job.id)?, &url);
            if self.output.is_some() {
                return Err(Error::Usage(format!("{url} is not in job {}: {why}", job.id)));
            }
            let answer = json!({ "url": url, "status": null, "kept_out": why });
            print(|out| {
                if global.json { out.json(&answer) } else { out.line(format!("{url} is not in job {}: {why}", job.id)) }
            })?;
            return Ok(Exit::Done);
        };
        let evidence = store.evidence(job.id, answer.request.id)?.filter(|_| answer.has_evidence);
        if let Some(path) = &self.output {
            let why = answer.why_no_evidence.as_deref().unwrap_or("no attempt has failed");
            let missing = || Error::Usage(format!("no response is kept for {url}: {why}"));
            write_evidence(evidence.as_ref().ok_or_else(missing)?, path, global)?;
            if path == "-" {
                return Ok(Exit::Done);
            }
        }
        print(|out| if global.json { out.json(&answer) } else { out.table(rows(&answer, evidence.as_ref(), &job)) })?;
        Ok(Exit::Done)
    }
}

fn write_evidence(evidence: &Evidence, path: &Path, global: &Global) -> Result<(), Error> {
    let to = super::export::destination(path, global)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        let missing = "there is a screenshot only of a step that failed in the browser; give a name that ends in .html";
        to.write_all(evidence.screenshot.as_ref().ok_or(Error::Usage(missing.into()))?)?;
        tracing::info!("wrote {to}");
        return Ok(());
    }
    if to == Destination::Stdout && std::io::stdout().is_terminal() {
        return print(|out| {
            for line in String::from_utf8_lossy(&evidence.body).lines() {
                out.line(line)?;
            }
            Ok(())
        });
    }
    to.write_all(&evidence.body)?;
    if evidence.is_cut {
        tracing::warn!("only the start of the response was kept");
    }
    let rule = evidence.rule.as_ref().map(|rule| format!(" --rule {}", shell_word(rule))).unwrap_or_default();
    let file = shell_word(&path.to_string_lossy());
    let url = shell_word(&evidence.url);
    tracing::info!("wrote {to}; to try the rules on it: holdfast check SOURCE.toml --file {file} --url {url}{rule}");
    Ok(())
}

/// Says why a URL is not among a job's requests.
fn explain_absence(job: &JobView, roots: &Roots, url: &CanonicalUrl) -> String {
    let scope = &job.settings.scope;
    let has_rules_that_link = job.settings.rules.iter().any(|rule| !rule.links.is_empty() || rule.next.is_some());
    match scope.admits(roots, url, RequestKind::Discovered, 1) {
        Err(ScopeRejection::NotFollowing) if has_rules_that_link => {
            let starts = Sites::of(job.settings.start.iter().map(|start| &start.url));
            return match scope.admits_new_request(roots, &starts, None, url) {
                Err(rejection) if !job.settings.start.is_empty() => rejection.to_string(),
                _ => "no rule has asked for it, and this job follows no other links".into(),
            };
        }
        Err(rejection) => return rejection.to_string(),
        Ok(()) => {}
    }
    let within = scope.max_depth.map(|depth| format!(" within --max-depth {depth}")).unwrap_or_default();
    let so_far = if job.status.is_finished() { "" } else { " so far" };
    format!("it is in scope, but none of the pages fetched{so_far} links to it{within}")
}

fn rows(history: &RequestHistory, evidence: Option<&Evidence>, job: &JobView) -> Vec<[String; 2]> {
    let request = &history.request;
    let origin = match (&request.found_on, request.kind) {
        (Some(page), RequestKind::Discovered) => format!("on {page}, at depth {}", request.depth),
        (Some(page), RequestKind::Requisite) => format!("as a requisite of {page}"),
        (Some(page), RequestKind::File) => format!("as a file in a record of {page}"),
        (Some(page), RequestKind::Mapped) => format!("in the sitemap {page}"),
        (Some(page), RequestKind::Linked) => format!("by a rule, on {page}"),
        (None, RequestKind::Sitemap) => "as a sitemap".into(),
        (Some(page), _) => format!("by way of {page}"),
        (None, RequestKind::Listed) => "in a list".into(),
        (None, _) => "as a start URL".into(),
    };
    let outcome = match (request.reason, request.http_status) {
        (Some(reason), _) => {
            format!("{} as {reason}: {}", request.status, request.last_error.as_deref().unwrap_or(""))
        }
        (None, Some(http_status)) => format!("{}, HTTP {http_status}", request.status),
        (None, None) => request.status.to_string(),
    };
    let mut rows =
        vec![("url", request.url.clone()), ("job", format!("{} ({})", job.id, job.source)), ("found", origin)];
    for attempt in &history.attempts {
        rows.push(("attempt", format!("{:.0}  {}: {}", attempt.at, attempt.reason, attempt.error)));
    }
    if let Some(target) = &request.final_url {
        rows.push(("led to", target.clone()));
    }
    rows.push(("outcome", outcome));
    if let Some(evidence) = evidence {
        rows.push(("it said", EvidenceText::of(evidence, &job.settings).summary()));
        rows.push(("evidence", "the response is kept; -o FILE writes it out".into()));
    }
    if let Some(why) = &history.why_no_evidence {
        rows.push(("evidence", format!("no response is kept: {why}")));
    }
    if history.has_screenshot {
        rows.push(("screenshot", "-o FILE.png writes it out".into()));
    }
    if let Some(note) = &request.note {
        rows.push(("note", note.clone()));
    }
    if let Some(due) = request.next_attempt_at {
        rows.push(("next try", time_and_age(due, job.as_of)));
    }
    rows.into_iter().map(|(label, text)| [label.into(), text]).collect()
}
