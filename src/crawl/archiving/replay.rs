//! Answering requests from another job's archive, in place of the network.

use std::io::Read;

use super::capture_key::{CaptureKind, capture_key, rendering_key};
use crate::archive::{self, Archived};
use crate::crawl::blocking::run_blocking;
use crate::crawl::scheduler::Attempt;
use crate::fetch::browser::{Rendering, Snapshot};
use crate::fetch::{FetchError, HttpRequest, Response};
use crate::model::JobId;
use crate::model::failure::{Failure, Reason};
use crate::model::request::RequestStatus;
use crate::model::scope::Scope;
use crate::model::url::Fingerprint;
use crate::source::ArchiveOrigin;
use crate::store::{Location, OpenMode, Pool, RequestView, StoreError};

/// The archive that a re-extraction reads from.
pub struct Replay {
    origin: ArchiveOrigin,
    store: Pool,
    limits: Limits,
}

/// Which of the limits that kept the archived job from some pages still hold.
#[derive(Clone, Copy)]
struct Limits {
    pages: bool,
    traps: bool,
}

impl Replay {
    pub fn new(origin: ArchiveOrigin, scope: &Scope, location: &Location) -> std::io::Result<Self> {
        let limits = Limits {
            pages: scope.max_pages.is_some() && scope.max_pages <= origin.max_pages,
            traps: !scope.follow_traps,
        };
        Ok(Self { origin, store: Pool::new(location, OpenMode::Read, 2)?, limits })
    }

    pub async fn response(&self, http_request: &HttpRequest<'_>, attempt: &Attempt) -> Result<Response, FetchError> {
        let key = |kind| capture_key(http_request, kind, &self.origin.strip_params);
        let archived =
            self.find(vec![key(CaptureKind::Page), key(CaptureKind::Subrequest)], attempt, "fetched").await?;
        Ok(Response::archived(http_request.url.clone(), archived))
    }

    /// Checks that the archived job confirmed a possibly truncated body to be whole.
    pub async fn confirm_whole(&self, attempt: &Attempt) -> Result<(), FetchError> {
        let job = self.origin.job;
        let url = attempt.request.url.clone();
        let history = self.store.run(move |store| store.request(job, &url)).await;
        let history = history.map_err(|error: StoreError| FetchError::Local(error.to_string()))?;
        let is_in_doubt = |request: &RequestView| match request.reason {
            Some(reason) => reason == Reason::Truncated,
            None => request.status != RequestStatus::Succeeded,
        };
        if history.is_some_and(|history| is_in_doubt(&history.request)) {
            let why = format!("the body that job {job} archived may be truncated; crawl the page again");
            return Err(Failure::new(Reason::Truncated, why).into());
        }
        Ok(())
    }

    pub async fn rendering(
        &self,
        http_request: &HttpRequest<'_>,
        attempt: &Attempt,
        limit: u64,
    ) -> Result<Rendering, FetchError> {
        let key = rendering_key(http_request, attempt, &self.origin.strip_params);
        let Archived { leads_to, doubt, cut, body, .. } = self.find(vec![key], attempt, "rendered").await?;
        let read = move || std::io::read_to_string(body.take(limit.saturating_add(1)));
        let html = run_blocking(read).await.map_err(|error| unreadable(&error))?;
        match leads_to {
            Some(to) => Ok(Rendering::Moved(to)),
            None => Ok(Rendering::Page(Snapshot { html, doubt, cut })),
        }
    }

    /// Reads the first capture that exists of these keys. `done` is the verb for the message if there is none.
    async fn find(
        &self,
        keys: Vec<Fingerprint>,
        attempt: &Attempt,
        done: &'static str,
    ) -> Result<Archived, FetchError> {
        let job = self.origin.job;
        let directory = self.origin.dir.clone();
        let url = attempt.request.url.clone();
        let limits = self.limits;
        let found = self.store.run(move |store| {
            for key in keys {
                if let Some((name, start)) = store.find_capture(job, key)? {
                    let archived = archive::read(&directory.join(&name), start);
                    return Ok(archived.map_err(|error| unreadable(&format_args!("{name}: {error}"))));
                }
            }
            let request = store.request(job, &url)?.map(|history| history.request);
            Ok::<_, StoreError>(Err(not_archived(job, request, limits, done)))
        });
        Ok(found.await.map_err(|error| FetchError::Local(error.to_string()))??)
    }
}

/// The failure for a request that has no capture. If it failed in the archived job, it fails the same way now.
fn not_archived(job: JobId, then: Option<RequestView>, limits: Limits, done: &str) -> Failure {
    let still_holds = |reason: &Reason| match reason {
        Reason::PageLimit => limits.pages,
        Reason::Trap => limits.traps,
        reason => !reason.is_rule_failure() && *reason != Reason::OutOfScope,
    };
    if let Some(request) = then
        && let Some(reason) = request.reason.filter(still_holds)
        && let Some(error) = request.last_error
    {
        let failure = Failure::new(reason, format!("in job {job}: {error}"));
        return Failure { http_status: request.http_status, ..failure };
    }
    Failure::new(Reason::NotArchived, format!("job {job} has not {done} it; crawl again with these rules"))
}

fn unreadable(error: &dyn std::fmt::Display) -> Failure {
    Failure::new(Reason::NotArchived, format!("its WARC record cannot be read: {error}"))
}
