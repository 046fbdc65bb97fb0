//! Putting responses and rendered pages into a job's archive, without the user's secrets.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderValue, Method};
use url::Url;

use super::context::Context;
use super::workshop::on_own_thread;
use crate::archive::{Entry, Exchange, Rendition, Spool, Writer};
use crate::fetch::browser::Rendering;
use crate::fetch::{Ask, Channel, FetchError, Limits, Response};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::compression::Codings;
use crate::source::Variables;

/// What a capture is looked up by. `sent` is the request's body, with its variables unexpanded.
pub fn key(method: &Method, url: &Url, sent: &[u8], strip_params: &[String]) -> Fingerprint {
    let canonical = CanonicalUrl::new(url.clone(), strip_params);
    let url = canonical.as_ref().map_or(url.as_str(), CanonicalUrl::as_str);
    Fingerprint::of(&[format!("{method} {url} ").as_bytes(), sent].concat())
}

pub fn key_of(ask: &Ask<'_>, strip_params: &[String]) -> Fingerprint {
    key(&ask.method, ask.url, &ask.content.encode(&Variables::default()).unwrap_or_default().1, strip_params)
}

/// That of the page which a browser made of the response with this key.
pub fn rendered(key: Fingerprint) -> Fingerprint {
    Fingerprint::of(&key.0)
}

pub struct Recording<'a> {
    pub context: &'a Context,
    pub writer: &'a Arc<Writer>,
}

impl Recording<'_> {
    /// Gives the response once all of it is in the archive.
    pub async fn exchange(
        &self,
        channel: &Channel,
        ask: &Ask<'_>,
        spent: Duration,
        limits: Limits<'_>,
    ) -> Result<Response, FetchError> {
        let (source, secrets, at) = (&self.context.source, self.context.secrets.clone(), SystemTime::now().into());
        let mut response = channel.perform(ask, spent).await?;
        let (body, truncation) = response.spool(limits, self.writer).await?;
        let (request_headers, request_body) = channel.as_archived(ask);
        let head = response.head();
        let mut exchange = Exchange {
            key: key_of(ask, &source.scope.strip_params),
            url: secrets.conceal_url(ask.url.clone(), ask.url),
            at,
            method: ask.method.clone(),
            request_headers,
            request_body,
            status: head.status,
            headers: head.headers.clone(),
            address: head.address.filter(|_| !channel.is_proxied()),
            is_http2: head.is_http2,
            truncation,
        };
        let (codings, max_body) = (response.codings().ok(), source.fetch.max_body);
        let reader = self.write(move |writer| {
            let concealed = conceal(&mut exchange, &body, codings, max_body, &secrets)?;
            writer.append(&Entry::of_exchange(&exchange, concealed.as_ref().unwrap_or(&body))?)?;
            body.into_reader()
        });
        Ok(response.with_body(reader.await?))
    }

    pub async fn rendering(&self, ask: &Ask<'_>, rendering: &Rendering) -> Result<(), FetchError> {
        let (secrets, at) = (&self.context.secrets, SystemTime::now().into());
        let (html, leads_to) = match rendering {
            Rendering::Page { html, .. } => (Spool::from(secrets.conceal(html.as_bytes())), None),
            Rendering::Moved(to) => (Spool::default(), Some(secrets.conceal_url(to.clone(), to))),
        };
        let key = rendered(key_of(ask, &self.context.source.scope.strip_params));
        let rendition = Rendition { key, url: ask.url.clone(), at, leads_to };
        self.write(move |writer| writer.append(&Entry::of_rendition(&rendition, &html)?)).await
    }

    /// A failure stops the job at the next commit, and costs the request nothing.
    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> io::Result<T> + Send + 'static,
    ) -> Result<T, FetchError> {
        let writer = self.writer.clone();
        on_own_thread(move || work(&writer).inspect_err(|error| writer.fail(error)))
            .await
            .map_err(|_| FetchError::Halted)
    }
}

/// Puts the names of variables wherever their values have been echoed. Gives the body if that has changed.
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
    exchange
        .request_headers
        .get_mut(CONTENT_LENGTH)
        .into_iter()
        .for_each(|length| *length = exchange.request_body.len().into());
    if body.len() > max_body {
        return Ok(None);
    }
    let mut sent = Vec::new();
    body.copy_to(&mut sent)?;
    // A body that cannot be decoded whole is searched as it is.
    let decoded = codings.and_then(|codings| codings.decode(&sent, max_body).ok());
    let plain = decoded.as_deref().unwrap_or(&sent);
    let concealed = secrets.conceal(plain);
    if concealed == plain {
        return Ok(None);
    } else if decoded.is_some() {
        exchange.headers.remove(CONTENT_ENCODING);
    }
    exchange.headers.insert(CONTENT_LENGTH, concealed.len().into());
    Ok(Some(concealed.into()))
}
