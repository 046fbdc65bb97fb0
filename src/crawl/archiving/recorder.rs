//! Putting responses and rendered pages into a job's archive, without the user's secrets.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::capture_key::{CaptureKind, capture_key, rendering_key};
use super::earlier::{EarlierArchives, locate};
use crate::archive::{EarlierCaptures, Exchange, RecordGroup, RenderedPage, Spool, SpoolPlace, Writer};
use crate::crawl::blocking::run_blocking;
use crate::crawl::scheduler::Attempt;
use crate::fetch::browser::Rendering;
use crate::fetch::{FetchError, HttpRequest, OriginClient, Response, SpoolLimits};
use crate::model::url::Fingerprint;
use crate::parse::compression::Codings;
use crate::source::{Source, Variables};

/// The largest body that is archived on the async runtime. Compressing it takes about a millisecond.
const LIGHT_BYTES: u64 = 256 << 10;

/// Appends one job's responses to its archive.
pub struct Recorder<'a> {
    pub source: &'a Source,
    pub secrets: &'a Variables,
    pub writer: &'a Arc<Writer>,
    /// Set if the job deduplicates.
    pub earlier: Option<&'a EarlierArchives>,
}

impl Recorder<'_> {
    /// Sends a request, and returns the response once all of it is in the archive.
    pub async fn exchange(
        &self,
        client: &OriginClient,
        http_request: &HttpRequest<'_>,
        capture_kind: CaptureKind,
        spent: Duration,
        limits: SpoolLimits<'_>,
    ) -> Result<Response, FetchError> {
        let source = self.source;
        let secrets = self.secrets.clone();
        let at = SystemTime::now().into();
        let mut response = client.perform(http_request, spent).await?;
        let (body, truncation) = response.spool(limits, self.writer.clone()).await?;
        let (request_headers, request_body) = client.as_archived(http_request);
        let head = response.head();
        let mut exchange = Exchange {
            key: capture_key(http_request, capture_kind, &source.scope.strip_params),
            url: secrets.conceal_url(http_request.url.clone(), http_request.url),
            at,
            method: http_request.method.clone(),
            request_headers,
            request_body,
            status: head.status,
            headers: head.headers.clone(),
            address: head.address.filter(|_| !client.is_proxied()),
            is_http2: head.is_http2,
            truncation,
        };
        let codings = response.codings().ok();
        let max_body = source.fetch.max_body;
        // Secrets are searched for in the decompressed body, which may be far larger.
        let is_light = body.len() <= LIGHT_BYTES && secrets.is_empty();
        let body = self.write(exchange.key, is_light, move |writer, earlier| {
            let concealed = conceal(&mut exchange, &body, codings, max_body, &secrets)?;
            writer.append(&RecordGroup::of_exchange(&exchange, concealed.as_ref().unwrap_or(&body), earlier)?)?;
            body.into_body()
        });
        response.set_body(body.await?);
        Ok(response)
    }

    /// Archives what the browser has made of a page.
    pub async fn rendering(
        &self,
        http_request: &HttpRequest<'_>,
        attempt: &Attempt,
        rendering: &Rendering,
    ) -> Result<(), FetchError> {
        let mut rendition = RenderedPage {
            key: rendering_key(http_request, attempt, &self.source.scope.strip_params),
            url: attempt.target().clone(),
            at: SystemTime::now().into(),
            leads_to: None,
            doubt: None,
            cut: None,
        };
        let mut html = Spool::default();
        match rendering {
            Rendering::Page(snapshot) => {
                html = self.secrets.conceal(snapshot.html.as_bytes()).into();
                rendition.doubt.clone_from(&snapshot.doubt);
                rendition.cut.clone_from(&snapshot.cut);
            }
            Rendering::Moved(to) => rendition.leads_to = Some(self.secrets.conceal_url(to.clone(), to)),
        }
        let key = rendition.key;
        self.write(key, false, move |writer, earlier| {
            writer.append(&RecordGroup::of_rendition(&rendition, &html, earlier)?)
        })
        .await
    }

    /// Runs a write, on the blocking pool unless it is light and has nothing to read or to wait for.
    ///
    /// A failure stops the job at the next commit, and costs the request nothing.
    async fn write<T: Send + 'static>(
        &self,
        key: Fingerprint,
        is_light: bool,
        work: impl FnOnce(&Writer, &EarlierCaptures<'_>) -> io::Result<T> + Send + 'static,
    ) -> Result<T, FetchError> {
        let writer = self.writer.clone();
        let lines = if let Some(earlier) = self.earlier { earlier.lines(key).await } else { Vec::new() };
        let is_light = is_light && lines.is_empty() && writer.is_ready();
        let write = move || work(&writer, &locate(lines, &writer.folder.path)).inspect_err(|error| writer.fail(error));
        let written = if is_light { write() } else { run_blocking(write).await };
        written.map_err(|_| FetchError::Halted)
    }
}

/// Replaces each secret in an exchange with its variable's name. Returns the new body, if that has changed.
fn conceal(
    exchange: &mut Exchange,
    body: &Spool,
    codings: Option<Codings>,
    max_body: u64,
    secrets: &Variables,
) -> io::Result<Option<Spool>> {
    if secrets.is_empty() {
        return Ok(None);
    }
    for value in
        exchange.headers.values_mut().chain(exchange.request_headers.values_mut()).filter(|value| !value.is_sensitive())
    {
        *value = HeaderValue::from_bytes(&secrets.conceal(value.as_bytes())).unwrap_or(HeaderValue::from_static(""));
    }
    exchange.request_body = secrets.conceal(&exchange.request_body);
    if let Some(length) = exchange.request_headers.get_mut(CONTENT_LENGTH) {
        *length = exchange.request_body.len().into();
    }
    if body.len() > max_body {
        return Ok(None);
    }
    let mut sent = Vec::new();
    body.copy_to(&mut sent)?;
    let decoded = codings.map(|codings| codings.decode(&sent, max_body));
    let concealed = match &decoded {
        Some(Ok(plain)) => Some(secrets.conceal(plain)).filter(|concealed| *concealed != **plain),
        // The start of a compressed error cannot be searched, and nothing depends on it.
        _ => exchange.truncation.map(|_| Vec::new()),
    };
    let Some(concealed) = concealed else { return Ok(None) };
    exchange.headers.remove(CONTENT_ENCODING);
    exchange.headers.insert(CONTENT_LENGTH, concealed.len().into());
    Ok(Some(concealed.into()))
}
