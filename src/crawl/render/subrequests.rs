//! The requests that a page makes in the browser, sent as any other of its job's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::header::{self, COOKIE, HeaderName, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Method};

use super::cache::Cache;
use crate::crawl::context::Context;
use crate::crawl::recording::{Recording, Role};
use crate::fetch::browser::{Answer, Kind, Network, Subrequest};
use crate::fetch::{Ask, Body, Channel, Content, FetchError, Head, Limits, Route, Unmetered, site_of};
use crate::model::failure::{Failure, Reason, RetryClass};
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::wall;

const MAX_ORIGINS: usize = 64;
/// Any other that a script sets may be a token, and is kept out of the archive.
const HARMLESS: [HeaderName; 5] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::CONTENT_TYPE, header::ORIGIN, header::RANGE];
/// The channel sets these.
const NOT_FORWARDED: [HeaderName; 6] =
    [header::ACCEPT_ENCODING, header::CONNECTION, header::CONTENT_LENGTH, COOKIE, header::HOST, header::USER_AGENT];

pub struct Subrequests<'a> {
    context: &'a Context,
    /// To the page's own origin.
    channel: &'a Channel,
    cache: &'a Cache,
    page: &'a CanonicalUrl,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    channels: HashMap<String, Arc<Channel>>,
    /// Each `name=value` that the browser has had from us. Any other that it holds was set by a script.
    lent: HashSet<String>,
    /// The scripts and data that could not be had, by their URL. Those that fail the page are its own site's, and may pass.
    troubles: BTreeMap<String, FetchError>,
    doubts: BTreeMap<String, Failure>,
}

impl<'a> Subrequests<'a> {
    pub fn new(context: &'a Context, channel: &'a Channel, cache: &'a Cache, page: &'a CanonicalUrl) -> Self {
        Self { context, channel, cache, page, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets the page's scripts see the job's cookies.
    pub fn lend_cookies(&self, headers: &mut HeaderMap) {
        let cookies = self.channel.cookies_for_scripts(self.page.as_url());
        for cookie in cookies.into_iter().flat_map(HeaderValue::try_from) {
            headers.append(SET_COOKIE, cookie);
        }
        self.note_cookies(headers);
    }

    fn note_cookies(&self, headers: &HeaderMap) {
        self.state().lent.extend(
            headers
                .get_all(SET_COOKIE)
                .iter()
                .map(|cookie| pair_of(&String::from_utf8_lossy(cookie.as_bytes())).into()),
        );
    }

    /// Fails if the page cannot be trusted, and else gives any reason to doubt it.
    pub fn into_doubt(self) -> Result<Option<String>, FetchError> {
        let State { troubles, doubts, .. } = &mut *self.state();
        let describe =
            |url: &str, failure: &Failure| format!("it asks for {}, which gave: {}", clip(url, 200), failure.detail);
        let Some((url, error)) = troubles.pop_first() else {
            return Ok(doubts.first_key_value().map(|(url, failure)| describe(url, failure)));
        };
        Err(error.map_failure(|failure| {
            let detail = format!("{}; if it can do without, exclude that URL", describe(&url, &failure));
            Failure { detail: self.context.secrets.conceal_message(&detail), ..failure }
        }))
    }

    /// A request that succeeds at the page's own second try is no failure.
    fn note(&self, url: &CanonicalUrl, kind: Kind, is_same_site: bool, error: Option<FetchError>) {
        let (State { troubles, doubts, .. }, key) = (&mut *self.state(), url.to_string());
        troubles.remove(&key);
        doubts.remove(&key);
        let Some(FetchError::Failed(failure)) = error else { return troubles.extend(error.map(|error| (key, error))) };
        tracing::debug!("{}: its request for {url} failed as {failure}", self.page);
        let is_grave = failure.reason.retry_class() == RetryClass::Scheduled
            || matches!(failure.reason, Reason::Challenge | Reason::TooLarge);
        if is_same_site && kind.may_be_needed() && is_grave {
            troubles.insert(key, failure.into());
        } else if kind == Kind::Data || is_same_site && kind.may_be_needed() {
            doubts.insert(key, failure);
        }
    }

    fn channel_to(&self, url: &CanonicalUrl, is_same_site: bool) -> Option<Arc<Channel>> {
        let channels = &mut self.state().channels;
        if channels.len() < MAX_ORIGINS && !channels.contains_key(url.origin()) {
            let route = Route { reach: self.context.reach_for(url), named: false, http1_only: false };
            let jar = if is_same_site { self.channel.jar() } else { Arc::default() };
            channels.insert(url.origin().into(), Arc::new(self.context.fetcher.channel(url.as_url(), route, jar)));
        }
        channels.get(url.origin()).cloned()
    }

    /// Also gives the failure that its status stands for.
    async fn send(
        &self,
        channel: &Channel,
        Subrequest { kind, method, url, mut headers, body }: Subrequest,
    ) -> Result<(Answer, Option<Failure>), FetchError> {
        let held =
            headers.get(COOKIE).map(|all| String::from_utf8_lossy(all.as_bytes()).into_owned()).unwrap_or_default();
        let by_scripts: Vec<_> =
            held.split("; ").filter(|pair| !pair.is_empty() && !self.state().lent.contains(*pair)).collect();
        NOT_FORWARDED.iter().for_each(|name| drop(headers.remove(name)));
        headers.iter_mut().for_each(|(name, value)| value.set_sensitive(!HARMLESS.contains(name)));
        if kind == Kind::Decoration {
            // An archive wants all of a film.
            headers.remove(header::RANGE);
        } else if headers.contains_key(header::RANGE) {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        headers.extend(
            HeaderValue::try_from(by_scripts.join("; "))
                .ok()
                .filter(|cookies| !cookies.is_empty())
                .map(|cookies| (Some(COOKIE), cookies)),
        );

        let ask =
            Ask { method, url: &url, headers, content: body.map_or(Content::None, |body| Content::Bytes(None, body)) };
        let (context, max_body) = (self.context, self.context.source.fetch.max_body);
        let mut response = match &context.archive {
            Some(writer) => {
                Recording { context, writer }
                    .exchange(channel, (&ask, Role::Subrequest), Duration::ZERO, Limits { max_body, download: None })
                    .await?
            }
            None => channel.perform(&ask, Duration::ZERO).await?,
        };
        let body = match response.body(max_body, true, &mut Unmetered).await? {
            Body::Whole(bytes, codings) => codings.decode(&bytes, max_body)?.into_owned(),
            Body::Unread { .. } => Vec::new(),
        };
        let challenge = wall::challenge_header(|name| response.header(name)).or_else(|| {
            wall::interstitial(&String::from_utf8_lossy(&body[..body.len().min(128 << 10)]))
                .filter(|_| response.status() >= 400)
        });
        let failure = challenge
            .map(|why| Failure::new(Reason::Challenge, why))
            .or_else(|| response.redirect().err().filter(|_| response.status() >= 400));
        Ok((answer(response.head(), body), failure))
    }
}

impl Network for Subrequests<'_> {
    async fn fetch(&self, request: Subrequest) -> Option<Answer> {
        let (source, kind, exact) = (&self.context.source, request.kind, request.url.clone());
        let url = CanonicalUrl::new(exact.clone(), &[]).ok().filter(|url| source.scope.not_excluded(url).is_ok())?;
        let is_cacheable = kind != Kind::Data && request.method == Method::GET;
        if kind == Kind::Decoration && self.context.archive.is_none() {
            return None;
        } else if let Some(answer) = self.cache.get(&exact, self.page.origin()).filter(|_| is_cacheable) {
            return Some(answer);
        }
        let is_same_site = site_of(&exact) == site_of(self.page.as_url());
        let other = if url.origin() == self.page.origin() { None } else { Some(self.channel_to(&url, is_same_site)?) };
        let (answer, error) = match self.send(other.as_deref().unwrap_or(self.channel), request).await {
            Ok((answer, failure)) => (Some(answer), failure.map(FetchError::Failed)),
            Err(FetchError::Http2(failure)) => (None, Some(failure.into())),
            Err(error) => (None, Some(error)),
        };
        self.note(&url, kind, is_same_site, error);
        answer.inspect(|answer| {
            self.note_cookies(&answer.headers);
            if is_cacheable {
                self.cache.offer(&exact, self.page.origin(), answer);
            }
        })
    }

    fn has_trouble(&self) -> bool {
        !self.state().troubles.is_empty()
    }

    fn keep_cookies(&self, cookies: Vec<String>) {
        let (state, jar) = (self.state(), self.channel.jar());
        for cookie in cookies.iter().filter(|cookie| !state.lent.contains(pair_of(cookie))) {
            jar.accept(cookie, self.page.as_url());
        }
    }
}

/// For a body that has been decoded.
pub fn answer(head: &Head, body: Vec<u8>) -> Answer {
    let mut headers = head.headers.clone();
    [header::CONTENT_ENCODING, header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
        .iter()
        .for_each(|name| drop(headers.remove(name)));
    Answer { status: head.status, headers, body: body.into() }
}

fn pair_of(set_cookie: &str) -> &str {
    set_cookie.split(';').next().unwrap_or("").trim()
}
