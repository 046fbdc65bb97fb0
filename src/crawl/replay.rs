//! Answering requests from another job's archive, in place of the network.

use std::io::Read;

use super::recording::{key_of, rendered};
use super::scheduler::Errand;
use super::workshop::on_own_thread;
use crate::archive::{self, Archived};
use crate::fetch::browser::Rendering;
use crate::fetch::{Ask, FetchError, Response};
use crate::model::JobId;
use crate::model::failure::{Failure, Reason};
use crate::model::url::Fingerprint;
use crate::source::Origin;
use crate::store::{Location, Pool, Purpose, RequestView, StoreError};

pub struct Replay {
    origin: Origin,
    store: Pool,
}

impl Replay {
    pub fn new(origin: Origin, location: &Location) -> std::io::Result<Self> {
        Ok(Self { origin, store: Pool::new(location, Purpose::Read, 2)? })
    }

    pub async fn response(&self, ask: &Ask<'_>, errand: &Errand) -> Result<Response, FetchError> {
        let archived = self.find(key_of(ask, &self.origin.strip_params), errand, "fetched").await?;
        Ok(Response::archived(ask.url.clone(), archived))
    }

    pub async fn rendering(&self, ask: &Ask<'_>, errand: &Errand, limit: u64) -> Result<Rendering, FetchError> {
        let Archived { leads_to, body, .. } =
            self.find(rendered(key_of(ask, &self.origin.strip_params)), errand, "rendered").await?;
        let read = move || std::io::read_to_string(body.take(limit.saturating_add(1)));
        let html = on_own_thread(read).await.map_err(|error| unreadable(&error))?;
        Ok(leads_to.map_or(Rendering::Page { html, pending: None }, Rendering::Moved))
    }

    async fn find(&self, key: Fingerprint, errand: &Errand, done: &'static str) -> Result<Archived, FetchError> {
        let (job, directory, url) = (self.origin.job, self.origin.dir.clone(), errand.request.url.clone());
        let found = self.store.run(move |store| {
            Ok::<_, StoreError>(match store.find_capture(job, key)? {
                Some((name, start)) => archive::read(&directory.join(&name), start)
                    .map_err(|error| unreadable(&format_args!("{name}: {error}"))),
                None => Err(absence(job, store.request(job, &url)?.map(|(request, _)| request), done)),
            })
        });
        Ok(found.await.map_err(|error| FetchError::Local(error.to_string()))??)
    }
}

/// A request that got no answer then fails now as it did then.
fn absence(job: JobId, then: Option<RequestView>, done: &str) -> Failure {
    let failure = then.and_then(|request| {
        let reason = request.reason.filter(|reason| !reason.is_a_rules())?;
        let failure = Failure::new(reason, format!("in job {job}: {}", request.last_error?));
        Some(Failure { http_status: request.http_status, ..failure })
    });
    failure.unwrap_or_else(|| {
        Failure::new(Reason::NotArchived, format!("job {job} has not {done} it; crawl again with these rules"))
    })
}

fn unreadable(error: &dyn std::fmt::Display) -> Failure {
    Failure::new(Reason::NotArchived, format!("its record cannot be read: {error}"))
}
