//! Connections to one origin, made with one job's settings.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, COOKIE, SET_COOKIE, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::OnceCell;
use url::Url;

use super::cookies::{Cookie, Jar, cookie_pairs};
use super::deadline::Deadline;
use super::error::FetchError;
use super::http_request::HttpRequest;
use super::resolve::{GuardedResolver, ResolveError, ZONE_LOOKUP_DEADLINE};
use super::response::Response;
use super::tls;
use crate::model::address::{Reach, Zone};
use crate::model::failure::{Failure, Reason};
use crate::model::text::hide_credentials;
use crate::parse::compression;
use crate::source::{Fetch, Header, Proxy, SecretError, Variables, expand};

/// How long an idle connection is kept. Common servers close one after five seconds, and this avoids a race with them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_HEADERS: usize = 500;
const MAX_HEADER_BYTES: u32 = 256 << 10;

/// Why a job's settings cannot be used here.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("cannot use --ca-file: {0}")]
    Certificates(String),
    #[error("the user agent holds a line break or another control character")]
    UserAgent,
    #[error("its site exists only inside `holdfast demo`; run that")]
    Demo,
    #[error("rule `{0}` cannot run here: {1}")]
    Handler(String, String),
    #[error("it cannot sign in here: {0}")]
    Login(String),
    #[error("it needs a browser, but {0}")]
    Browser(String),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error(transparent)]
    Archive(#[from] crate::archive::ArchiveError),
    #[error("{0}")]
    Files(String),
}

/// One job's fetch settings, made ready for use.
pub struct Fetcher {
    common_headers: HeaderMap,
    user_headers: HeaderMap,
    variables: Variables,
    proxy: Option<Url>,
    environment_proxies: Matcher,
    tls: rustls::ClientConfig,
    per_host: usize,
    timeout: Duration,
    /// A host name and the address to use for it instead of DNS.
    pinned: Option<(String, SocketAddr)>,
}

/// How one origin may be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OriginAccess {
    pub reach: Reach,
    /// Whether the user named this origin. Only such an origin is sent the user's headers and variables.
    pub named: bool,
    pub http1_only: bool,
    /// Whether only one idle connection is kept, and not one for each request that may be in flight.
    pub keeps_one_connection: bool,
}

/// A pool of connections to one origin. They close when it is dropped, which is what bounds open sockets.
pub struct OriginClient {
    client: Result<reqwest::Client, FetchError>,
    headers: HeaderMap,
    variables: Variables,
    jar: Arc<Jar>,
    is_named: bool,
    timeout: Duration,
    /// The proxy's URL without credentials, for error messages.
    proxy: Option<String>,
    /// The address guard's own lookup, and its refusal if any. A proxy resolves names itself, so the name is checked
    /// here once.
    lookup: Option<(GuardedResolver, OnceCell<Option<FetchError>>)>,
}

impl Fetcher {
    pub fn new(settings: &Fetch, pinned: Option<(String, SocketAddr)>) -> Result<Self, SetupError> {
        if settings.is_demo && pinned.is_none() {
            return Err(SetupError::Demo);
        }
        let user_agent = expand(settings.user_agent())?;
        let common_headers = HeaderMap::from_iter([
            (USER_AGENT, HeaderValue::from_bytes(user_agent.as_bytes()).map_err(|_| SetupError::UserAgent)?),
            (ACCEPT_ENCODING, HeaderValue::from_static(compression::ACCEPTED)),
        ]);
        Ok(Self {
            common_headers,
            variables: Variables::read(settings.variables.iter().cloned())?,
            user_headers: settings.headers.iter().map(Header::resolve).collect::<Result<_, _>>()?,
            proxy: settings.proxy.as_ref().map(Proxy::resolve).transpose()?,
            environment_proxies: Matcher::from_env(),
            tls: tls::config(settings.certificates.as_deref(), tls::Check::PublicOrOwn, None)
                .map_err(|error| SetupError::Certificates(error.to_string()))?,
            per_host: settings.per_host,
            timeout: settings.timeout,
            pinned,
        })
    }

    /// Stops asking for zstd, which programs that replay archives cannot decode.
    pub fn without_zstd(mut self) -> Self {
        self.common_headers
            .insert(ACCEPT_ENCODING, HeaderValue::from_static(compression::ACCEPTED.trim_end_matches(", zstd")));
        self
    }

    /// Returns the user agent as it is sent, with its variables filled in.
    pub fn user_agent(&self) -> &str {
        str::from_utf8(self.common_headers[USER_AGENT].as_bytes()).unwrap_or("")
    }

    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// Makes a client for the origin of `url`. If the address guard forbids that origin, all its requests fail.
    pub fn client_for(&self, url: &Url, route: OriginAccess, jar: Arc<Jar>) -> OriginClient {
        let zone = Zone::of_literal(url);
        let proxy = match &self.proxy {
            Some(proxy) => Some(proxy.to_string()),
            None if zone == Some(Zone::Loopback) => None,
            None => self.proxy_from_environment(url),
        };
        let client = match zone.filter(|&zone| !route.reach.admits(zone)) {
            Some(zone) => Err((&ResolveError::Forbidden(url.host_str().unwrap_or("").into(), zone)).into()),
            None => self.client(route, proxy.is_some()).map_err(|error| FetchError::classify(&error, Reason::Connect)),
        };
        // `socks5h` is how a user asks that no name be looked up locally.
        let look_up = zone.is_none()
            && route.reach != Reach::Anywhere
            && proxy.as_ref().is_some_and(|proxy| !proxy.starts_with("socks5h:"));
        let mut headers = self.common_headers.clone();
        if route.named {
            headers.extend(self.user_headers.clone());
        }
        OriginClient {
            client,
            headers,
            variables: if route.named { self.variables.clone() } else { Variables::default() },
            jar,
            is_named: route.named,
            timeout: self.timeout,
            proxy: proxy.map(|proxy| hide_credentials(proxy.trim_end_matches('/')).into_owned()),
            lookup: look_up.then(|| (GuardedResolver(route.reach), OnceCell::new())),
        }
    }

    fn proxy_from_environment(&self, url: &Url) -> Option<String> {
        let uri = url.as_str().parse().ok()?;
        let proxy = self.environment_proxies.intercept(&uri)?;
        Some(proxy.uri().to_string())
    }

    fn client(&self, route: OriginAccess, proxied: bool) -> reqwest::Result<reqwest::Client> {
        let mut tls = self.tls.clone();
        tls.alpn_protocols =
            if route.http1_only { vec![b"http/1.1".into()] } else { vec![b"h2".into(), b"http/1.1".into()] };
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(if route.keeps_one_connection { 1 } else { self.per_host })
            .http1_title_case_headers()
            .http1_max_headers(MAX_HEADERS)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .http2_max_header_list_size(MAX_HEADER_BYTES)
            // The user chose the proxy, wherever it is.
            .dns_resolver(GuardedResolver(if proxied { Reach::Anywhere } else { route.reach }));
        if let Some((name, address)) = &self.pinned {
            builder = builder.resolve(name, *address);
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy.clone())?);
        } else if !proxied {
            builder = builder.no_proxy();
        }
        builder.build()
    }
}

impl OriginClient {
    /// The values of the cookies and of the login's headers that a request to `url` carries.
    pub fn session_values(&self, url: &Url) -> Vec<String> {
        let cookies = self.jar.header_for(url, &[], &[]);
        let cookies = String::from_utf8_lossy(&cookies);
        let mut values: Vec<String> =
            cookies.split(';').filter_map(|pair| Some(pair.split_once('=')?.1.trim_matches('"').into())).collect();
        for header in self.jar.session_headers().values() {
            // A token may be echoed without the `Bearer` before it.
            values.extend(String::from_utf8_lossy(header.as_bytes()).split(' ').next_back().map(String::from));
        }
        values
    }

    /// Sends a request, and waits for the response's head. `spent` is the time that its earlier hops took.
    pub async fn perform(&self, request: &HttpRequest<'_>, spent: Duration) -> Result<Response, FetchError> {
        let url = request.url;
        let client = self.client.as_ref().map_err(Clone::clone)?;
        if let Some((resolver, refusal)) = &self.lookup
            && let Some(refusal) = refusal.get_or_init(|| check_proxied_host(*resolver, url)).await
        {
            return Err(refusal.clone());
        }
        let mut outgoing = reqwest::Request::new(request.method.clone(), self.variables.fill_url(url).into_owned());
        let (mut headers, body) = self.prepare(request, &self.variables);
        let session = self.jar.session();
        if self.is_named && session.is_some() {
            headers.extend(self.jar.session_headers());
        }
        self.add_cookies(&mut headers, url, request.headers.get(COOKIE))?;
        *outgoing.headers_mut() = headers;
        *outgoing.body_mut() = body.map(Into::into);
        let deadline = Deadline::new(self.timeout, spent);
        let response = deadline
            .limit("no answer", client.execute(outgoing))
            .await?
            .map_err(|error| self.classify_error(&error))?;
        // The answer to a request of an earlier session may set a guest's cookies, which would end the new one.
        for header in response.headers().get_all(SET_COOKIE).iter().filter(|_| self.jar.session() == session) {
            // A site cannot depend on a cookie that browsers refuse.
            if let Some(cookie) = Cookie::parse(header.as_bytes(), url) {
                self.jar.set(cookie);
            }
        }
        Ok(Response::new(response, deadline))
    }

    /// Builds a request's headers, without the jar's cookies, and its body.
    fn prepare(&self, request: &HttpRequest<'_>, variables: &Variables) -> (HeaderMap, Option<Vec<u8>>) {
        let mut headers = self.headers.clone();
        for (name, value) in request.headers.iter().filter(|(name, _)| *name != COOKIE) {
            headers.insert(name, value.clone());
        }
        headers.entry(ACCEPT).or_insert(request.accept.header());
        let Some((content_type, body)) = request.content.encode(variables) else { return (headers, None) };
        if let Some(content_type) = content_type {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        }
        headers.insert(http::header::CONTENT_LENGTH, body.len().into());
        (headers, Some(body))
    }

    /// Returns a request's headers and body for the archive, with variables unexpanded. The user's headers are marked
    /// as sensitive.
    pub fn as_archived(&self, request: &HttpRequest<'_>) -> (HeaderMap, Vec<u8>) {
        let (headers, body) = self.prepare(request, &Variables::default());
        (headers, body.unwrap_or_default())
    }

    /// Whether the user has named its origin.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    pub fn is_proxied(&self) -> bool {
        self.proxy.is_some()
    }

    pub fn jar(&self) -> Arc<Jar> {
        self.jar.clone()
    }

    pub fn has_cookies_for(&self, url: &Url) -> bool {
        self.headers.contains_key(COOKIE) || self.jar.has_cookies_for(url)
    }

    /// The cookies that the scripts of the page at `url` may read, each as a `Set-Cookie` header.
    pub fn cookies_for_scripts(&self, url: &Url) -> Vec<Vec<u8>> {
        let from_user = pairs(self.headers.get_all(COOKIE));
        from_user.iter().map(|pair| [pair, &b"; Path=/"[..]].concat()).chain(self.jar.for_scripts(url)).collect()
    }

    /// Joins the user's cookies, the jar's and those that a script has set into one header.
    fn add_cookies(&self, headers: &mut HeaderMap, url: &Url, scripts: Option<&HeaderValue>) -> Result<(), Failure> {
        let cookies = self.jar.header_for(url, &pairs(self.headers.get_all(COOKIE)), &pairs(scripts));
        if !cookies.is_empty() {
            let unsendable = |_| Failure::new(Reason::ClientError, "a cookie holds a control character");
            headers.insert(COOKIE, HeaderValue::try_from(cookies).map_err(unsendable)?);
        }
        Ok(())
    }

    /// Classifies an error, and names the proxy if the connection to that is what failed.
    fn classify_error(&self, error: &reqwest::Error) -> FetchError {
        match (FetchError::classify(error, Reason::ConnectionLost), &self.proxy) {
            (FetchError::Failed(failure), Some(proxy)) if error.is_connect() => {
                Failure::new(failure.reason, format!("{}, through the proxy {proxy}", failure.detail)).into()
            }
            (error, _) => error,
        }
    }
}

/// Looks up a proxied host, and returns an error if the address guard forbids it.
///
/// A name that cannot be found here is left to the proxy, which may be the only one that can find it.
async fn check_proxied_host(resolver: GuardedResolver, url: &Url) -> Option<FetchError> {
    match tokio::time::timeout(ZONE_LOOKUP_DEADLINE, resolver.lookup(url.host_str()?.into())).await {
        Ok(Err(refusal @ ResolveError::Forbidden(..))) => Some((&refusal).into()),
        _ => None,
    }
}

fn pairs<'a>(headers: impl IntoIterator<Item = &'a HeaderValue>) -> Vec<&'a [u8]> {
    headers.into_iter().flat_map(|header| cookie_pairs(header.as_bytes())).collect()
}
