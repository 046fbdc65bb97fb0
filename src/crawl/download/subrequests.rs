//! The requests that a page makes in the browser. They go through the job's own clients, cookies and archive.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{self, COOKIE, HeaderName, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Method};
use parking_lot::{Mutex, MutexGuard};
use url::Url;

use super::login_traffic::LoginTraffic;
use super::robots::fetch_robots;
use crate::crawl::archiving::{CaptureKind, Recorder};
use crate::crawl::context::{JobContext, Renderer};
use crate::extract::reported_error;
use crate::fetch::browser::{Network, Subrequest, SubrequestKind, SubrequestResponse};
use crate::fetch::{
    Body, Cookie, FetchError, Head, HttpRequest, Jar, LocalStorage, OriginAccess, OriginClient, RefetchCheck,
    RequestBody, Response, SpoolLimits, Unmetered, cookie_pairs, cut_short, site_of,
};
use crate::model::failure::{Failure, Reason, RetryClass};
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::{block_page, robots};

const MAX_ORIGINS: usize = 64;
/// The headers that may be archived. Any other that a script sets may be a token.
const HARMLESS: [HeaderName; 5] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::CONTENT_TYPE, header::ORIGIN, header::RANGE];
/// The headers that the client sets itself, so that the browser's are dropped.
const NOT_FORWARDED: [HeaderName; 6] =
    [header::ACCEPT_ENCODING, header::CONNECTION, header::CONTENT_LENGTH, COOKIE, header::HOST, header::USER_AGENT];

/// The browser's network, for one page.
pub struct Subrequests<'a> {
    context: &'a JobContext,
    /// The client for the page's own origin.
    client: &'a OriginClient,
    renderer: &'a Renderer,
    page: &'a CanonicalUrl,
    /// Set if the page is a login's. Nothing of that is archived or cached.
    login: Option<&'a LoginTraffic>,
    /// The local storage that the page starts with.
    storage: LocalStorage,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    clients: HashMap<String, Arc<OriginClient>>,
    /// Each `name=value` that the browser has had from us. Any other that it holds was set by a script.
    shared_cookies: HashSet<Vec<u8>>,
    /// The failed requests that fail the page, by URL: those for its own site's scripts and data.
    errors: BTreeMap<String, FetchError>,
    /// The failed requests that only cast doubt on the page, by URL.
    doubts: BTreeMap<String, Failure>,
    is_collecting: bool,
    is_unauthorized: bool,
}

impl<'a> Subrequests<'a> {
    pub fn new(
        context: &'a JobContext,
        client: &'a OriginClient,
        renderer: &'a Renderer,
        page: &'a CanonicalUrl,
    ) -> Self {
        let storage = client.jar().storage(page.as_url());
        Self { context, client, renderer, page, login: None, storage, state: Mutex::default() }
    }

    pub fn for_login(
        context: &'a JobContext,
        client: &'a OriginClient,
        renderer: &'a Renderer,
        page: &'a CanonicalUrl,
        login: &'a LoginTraffic,
    ) -> Self {
        Self { login: Some(login), ..Self::new(context, client, renderer, page) }
    }

    /// Whether the page's site has answered a request for data with 401.
    pub fn is_unauthorized(&self) -> bool {
        self.state().is_unauthorized
    }

    fn recorder(&self) -> Option<Recorder<'a>> {
        self.context.recorder().filter(|_| self.login.is_none())
    }

    /// The jar that keeps what the site of `url` sets. Another site's is not kept, except in a login.
    fn jar_for(&self, url: &Url) -> Option<Arc<Jar>> {
        match self.login {
            Some(login) => Some(login.jar_for(url)),
            None => (site_of(url) == site_of(self.page.as_url())).then(|| self.client.jar()),
        }
    }

    /// Checks that the browser may show another document: one on the page's own site that the job may fetch.
    async fn admit_document(&self, url: &CanonicalUrl, client: &OriginClient) -> Result<(), FetchError> {
        if self.login.is_some() {
            return Ok(());
        }
        if site_of(url.as_url()) != site_of(self.page.as_url()) {
            return Err(Failure::new(Reason::CheckFailed, "a step may not lead to another site").into());
        }
        if let Err(rejection) = self.context.source.scope.not_excluded(url) {
            return Err(Failure::new(Reason::OutOfScope, rejection.to_string()).into());
        }
        if !self.context.source.fetch.robots {
            return Ok(());
        }
        let mut known = self.renderer.robots.lock().await;
        known.retain(|_, (_, read_at)| read_at.elapsed() < robots::LIFETIME);
        let (robots, _) = match known.entry(url.origin().into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert((fetch_robots(self.context, client, url, &mut Unmetered).await?, Instant::now()))
            }
        };
        match robots.forbids(url.as_url()) {
            Some(rule) => Err(Failure::new(Reason::RobotsDenied, format!("robots.txt says Disallow: {rule}")).into()),
            None => Ok(()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Lets the page's scripts see the job's cookies.
    pub fn share_cookies(&self, headers: &mut HeaderMap) {
        self.set_cookies(self.client.cookies_for_scripts(self.page.as_url()), self.page.as_url(), headers);
    }

    /// Makes these the `Set-Cookie` headers of an answer from `url`, and notes that no script has set them.
    ///
    /// Chromium can report a cookie only as UTF-8, so it is given no other bytes. The jar keeps the real ones.
    fn set_cookies(&self, cookies: Vec<Vec<u8>>, url: &Url, headers: &mut HeaderMap) {
        headers.remove(SET_COOKIE);
        for header in cookies {
            let header = String::from_utf8_lossy(&header);
            if let Some(cookie) = Cookie::parse(header.as_bytes(), url)
                && let Ok(header) = HeaderValue::from_bytes(header.as_bytes())
            {
                self.state().shared_cookies.insert(cookie.pair().into());
                headers.append(SET_COOKIE, header);
            }
        }
    }

    /// Returns a reason to doubt the rendering, if there is one. Fails if a request that the page needs has failed.
    pub fn into_doubt(self) -> Result<Option<String>, FetchError> {
        let State { errors, doubts, .. } = &mut *self.state();
        let describe =
            |url: &str, failure: &Failure| format!("its request for {} failed: {}", clip(url, 200), failure.detail);
        let Some((url, error)) = errors.pop_first() else {
            return Ok(doubts.first_key_value().map(|(url, failure)| describe(url, failure)));
        };
        Err(error.map_failure(|failure| {
            let detail = format!("{}; if the page works without that URL, exclude it", describe(&url, &failure));
            Failure { detail: self.context.secrets.conceal_message(&detail), ..failure }
        }))
    }

    /// Records how a request ended. It replaces any earlier failure, so a page's own retry can succeed.
    fn note(&self, url: &CanonicalUrl, kind: SubrequestKind, is_same_site: bool, error: Option<FetchError>) {
        let State { errors, doubts, is_collecting, is_unauthorized, .. } = &mut *self.state();
        let key = url.to_string();
        errors.remove(&key);
        doubts.remove(&key);
        let failure = match error {
            None => return,
            Some(FetchError::Failed(failure)) => failure,
            Some(error) => {
                errors.insert(key, error);
                return;
            }
        };
        tracing::debug!("{}: its request for {url} failed as {failure}", self.page);
        let is_serious = failure.reason.retry_class() == RetryClass::Scheduled
            || matches!(failure.reason, Reason::Challenge | Reason::TooLarge);
        let is_refused = is_same_site && kind == SubrequestKind::Data && failure.http_status == Some(401);
        *is_unauthorized |= is_refused;
        // A login's answer is read whatever its status, for what it says.
        let stops_the_steps = kind == SubrequestKind::Navigation && self.login.is_none();
        if is_same_site && kind.may_be_needed() && is_serious || stops_the_steps {
            errors.insert(key, failure.into());
        } else if is_refused && *is_collecting && self.context.source.has_credentials() {
            errors.insert(key, Failure { reason: Reason::LoginRequired, ..failure }.into());
        } else if is_same_site && kind == SubrequestKind::Data && *is_collecting {
            errors.insert(key, Failure { reason: Reason::CheckFailed, ..failure }.into());
        } else if kind == SubrequestKind::Data || is_same_site && kind.may_be_needed() {
            doubts.insert(key, failure);
        }
    }

    /// The client for another origin. Beyond [`MAX_ORIGINS`], clients are not kept, which limits open connections.
    fn client_for(&self, url: &CanonicalUrl) -> Arc<OriginClient> {
        let clients = &mut self.state().clients;
        if let Some(client) = clients.get(url.origin()) {
            return client.clone();
        }
        let route = OriginAccess {
            reach: self.context.reach_for(url),
            named: false,
            http1_only: false,
            keeps_one_connection: false,
        };
        let jar = self.jar_for(url.as_url()).unwrap_or_default();
        let client = Arc::new(self.context.fetcher.client_for(url.as_url(), route, jar));
        if clients.len() < MAX_ORIGINS {
            clients.insert(url.origin().into(), client.clone());
        }
        client
    }

    /// The browser's headers to send on: those that the client does not set, and the cookies that scripts have set.
    fn forwarded(&self, mut headers: HeaderMap, kind: SubrequestKind) -> HeaderMap {
        let held = headers.get(COOKIE).map_or(&b""[..], HeaderValue::as_bytes);
        let by_scripts: Vec<_> =
            cookie_pairs(held).filter(|pair| !self.state().shared_cookies.contains(*pair)).collect();
        let by_scripts = HeaderValue::try_from(by_scripts.join(&b"; "[..]));
        for name in NOT_FORWARDED {
            headers.remove(name);
        }
        for (name, value) in &mut headers {
            value.set_sensitive(!HARMLESS.contains(name));
        }
        if kind == SubrequestKind::Decoration {
            // An archive needs the whole of a video, and not one range.
            headers.remove(header::RANGE);
        } else if headers.contains_key(header::RANGE) {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        // The parts of a valid header make a valid header.
        if let Ok(cookies) = by_scripts
            && !cookies.is_empty()
        {
            headers.insert(COOKIE, cookies);
        }
        headers
    }

    /// Downloads a response. If the page may need it and it may have been cut, it is fetched again and compared.
    async fn download(
        &self,
        client: &OriginClient,
        http_request: &HttpRequest<'_>,
        kind: SubrequestKind,
    ) -> Result<(Response, Body), FetchError> {
        let context = self.context;
        let max_body = context.source.fetch.max_body;
        let mut comparison = RefetchCheck::default();
        loop {
            let mut response = match self.recorder() {
                Some(recorder) => {
                    let limits = SpoolLimits { max_body, download: None };
                    recorder.exchange(client, http_request, CaptureKind::Subrequest, Duration::ZERO, limits).await?
                }
                None => client.perform(http_request, Duration::ZERO).await?,
            };
            let body = response.body(max_body, true, &mut Unmetered).await?;
            let is_whole = match response.doubtful_ending(&body).filter(|_| kind.may_be_needed()) {
                Some(ending) if http_request.method == Method::GET => comparison.confirms(ending)?,
                // Any other method may change something, so it must not be sent twice.
                Some(ending) if ending.is_broken() => return Err(cut_short().into()),
                _ => true,
            };
            if is_whole {
                return Ok((response, body));
            }
        }
    }

    /// Sends a request. Returns the response, and the failure that it stands for if it is an error or a challenge.
    async fn send(
        &self,
        client: &OriginClient,
        request: Subrequest,
    ) -> Result<(SubrequestResponse, Option<Failure>), FetchError> {
        let Subrequest { kind, method, url, headers, body } = request;
        let content = body.map_or(RequestBody::None, |body| RequestBody::Bytes(None, body));
        let http_request =
            HttpRequest { method, headers: self.forwarded(headers, kind), ..HttpRequest::new(&url, content) };
        let (response, body) = self.download(client, &http_request, kind).await?;
        let body = match body {
            Body::Whole(bytes, codings) => codings.decode(&bytes, self.context.source.fetch.max_body)?.into_owned(),
            Body::Unread { .. } => Vec::new(),
        };
        let is_error = response.status() >= 400;
        let mut challenge = block_page::challenge_header(|name| response.header(name));
        if challenge.is_none() && (is_error || kind.is_document()) {
            challenge = block_page::interstitial(&String::from_utf8_lossy(&body[..body.len().min(128 << 10)]));
        }
        let failure = match challenge {
            // Running a bot check's script would be an attempt to get round it.
            Some(why) if kind.is_document() => return Err(Failure::new(Reason::Challenge, why).into()),
            Some(why) => Some(Failure::new(Reason::Challenge, why)),
            None if is_error => response.redirect().err(),
            None if kind == SubrequestKind::Data && self.state().is_collecting => {
                reported_error(&body).map(|why| Failure::new(Reason::CheckFailed, why))
            }
            None => None,
        };
        Ok((answer(response.head(), body), failure))
    }
}

impl Network for Subrequests<'_> {
    async fn fetch(&self, request: Subrequest) -> Option<SubrequestResponse> {
        let source = &self.context.source;
        let kind = request.kind;
        let exact = request.url.clone();
        let url = CanonicalUrl::new(exact.clone(), &[]).ok()?;
        let is_same_origin = url.origin() == self.page.origin();
        let is_wanted = match kind {
            SubrequestKind::Decoration => self.recorder().is_some(),
            SubrequestKind::Frame => is_same_origin,
            _ => true,
        };
        let is_allowed = match self.login {
            Some(login) => login.allows(&request),
            None => kind == SubrequestKind::Navigation || source.scope.not_excluded(&url).is_ok(),
        };
        if !is_wanted || !is_allowed {
            return None;
        }
        let cache = &self.renderer.cache;
        let is_cacheable = kind != SubrequestKind::Data
            && !kind.is_document()
            && request.method == Method::GET
            && self.login.is_none();
        if is_cacheable && let Some(answer) = cache.get(&exact, self.page.origin()) {
            return Some(answer);
        }
        let is_same_site = site_of(&exact) == site_of(self.page.as_url());
        let other = if is_same_origin { None } else { Some(self.client_for(&url)) };
        let client = other.as_deref().unwrap_or(self.client);
        let sent = async {
            if kind.is_document() {
                Box::pin(self.admit_document(&url, client)).await?;
            }
            self.send(client, request).await
        };
        let (answer, error) = match sent.await {
            Ok((answer, failure)) => (Some(answer), failure.map(FetchError::Failed)),
            Err(FetchError::Http2(failure)) => (None, Some(failure.into())),
            Err(error) => (None, Some(error)),
        };
        self.note(&url, kind, is_same_site, error);
        let mut answer = answer?;
        let cookies = answer.headers.get_all(SET_COOKIE).iter().map(|header| header.as_bytes().into()).collect();
        self.set_cookies(cookies, &exact, &mut answer.headers);
        if is_cacheable {
            cache.offer(&exact, self.page.origin(), &answer);
        }
        Some(answer)
    }

    fn begin_collecting(&self) {
        self.state().is_collecting = true;
    }

    fn storage(&self) -> LocalStorage {
        self.storage.clone()
    }

    fn keep_storage(&self, url: &Url, mut storage: LocalStorage) {
        let Some(jar) = self.jar_for(url) else { return };
        storage.retain(|_, value| self.context.secrets.conceal(value.as_bytes()) == value.as_bytes());
        let is_own = url.origin() == self.page.as_url().origin();
        jar.update_storage(url, if is_own { &self.storage } else { const { &LocalStorage::new() } }, &storage);
    }

    fn has_errors(&self) -> bool {
        !self.state().errors.is_empty()
    }

    fn note_old_cookies(&self, cookies: Vec<(Url, Cookie)>) {
        self.state().shared_cookies.extend(cookies.iter().map(|(_, cookie)| cookie.pair().to_vec()));
    }

    fn keep_cookies(&self, cookies: Vec<(Url, Cookie)>) {
        let state = self.state();
        for (host, cookie) in cookies {
            if let Some(jar) = self.jar_for(&host)
                && !state.shared_cookies.contains(cookie.pair())
                && self.context.secrets.conceal(cookie.pair()) == cookie.pair()
            {
                jar.set_from_script(cookie);
            }
        }
    }
}

/// Builds the browser's response from a decoded body, without the headers that describe its encoding.
pub fn answer(head: &Head, body: Vec<u8>) -> SubrequestResponse {
    let mut headers = head.headers.clone();
    for name in [header::CONTENT_ENCODING, header::CONTENT_LENGTH, header::TRANSFER_ENCODING] {
        headers.remove(name);
    }
    SubrequestResponse { status: head.status, headers, body: body.into() }
}
