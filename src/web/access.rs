//! Access control: who may read, and who may write.

use std::net::SocketAddr;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{self, HeaderMap, HeaderName};
use http::{Method, StatusCode};

use super::local_address::LocalAddress;
use super::problem::{Problem, Result};
use crate::model::address::Zone;
use crate::model::url::Fingerprint;

pub const TOKEN_VARIABLE: &str = "HOLDFAST_TOKEN";
const WRONG_TOKEN: &str = "that is not this server's token";
const SESSION_SECONDS: u32 = 30 * 24 * 3600;

/// The server's access rules. Secrets are compared by their hashes, so that timing reveals nothing about the token.
pub struct Access {
    token: Fingerprint,
    /// Whether the user has set the token. If so, reads need it too.
    is_token_set: bool,
    /// The session cookie's value, which a browser holds instead of the token.
    session: String,
    /// The session cookie's name. It includes the port, because a host's ports share their cookies.
    cookie_name: String,
    is_on_loopback: bool,
    /// The names by which a proxy in front of it is reached.
    proxied_hosts: Vec<String>,
}

/// Who is looking at a page, and at which.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Visit {
    /// Whether the client may make changes, which decides if a page's buttons work.
    pub may_write: bool,
    /// Whether that is by a cookie, which signing out can take away.
    pub is_signed_in: bool,
    /// Where signing in is to lead.
    pub address: LocalAddress,
}

/// How a request has authenticated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credential {
    None,
    Cookie,
    Token,
}

impl Access {
    pub fn new(token: &str, is_token_set: bool, address: SocketAddr, proxied_hosts: Vec<String>) -> Self {
        Self {
            token: Fingerprint::of(token.as_bytes()),
            is_token_set,
            session: format!("{:032x}", u128::from_be_bytes(Fingerprint::of(format!("session {token}").as_bytes()).0)),
            cookie_name: format!("holdfast-{}", address.port()),
            is_on_loopback: address.ip().to_canonical().is_loopback(),
            proxied_hosts,
        }
    }

    /// Whether a path may be read without the token.
    fn is_open(&self, path: &str) -> bool {
        // The sign-in page needs these, and they say nothing of the store.
        if path.starts_with("/assets/") {
            return true;
        }
        let is_local = self.is_on_loopback && self.proxied_hosts.is_empty();
        !self.is_token_set && (is_local || path == "/healthz")
    }

    /// Checks the token, sets the session cookie and redirects to `to`.
    pub(super) fn sign_in(&self, token: &str, headers: &HeaderMap, to: &LocalAddress) -> Result<Response> {
        self.check_token(token)?;
        Ok((self.set_cookie(&self.session, SESSION_SECONDS, headers), Redirect::to(to.as_str())).into_response())
    }

    /// Makes the browser forget the session cookie.
    pub(super) fn sign_out(&self, headers: &HeaderMap) -> Response {
        (self.set_cookie("", 0, headers), Redirect::to("/")).into_response()
    }

    fn set_cookie(&self, value: &str, seconds: u32, headers: &HeaderMap) -> [(HeaderName, String); 1] {
        let secure = if header_text(headers, "x-forwarded-proto") == "https" { "; Secure" } else { "" };
        let name = &self.cookie_name;
        [(header::SET_COOKIE, format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax; Max-Age={seconds}{secure}"))]
    }

    fn check_token(&self, token: &str) -> Result<()> {
        if Fingerprint::of(token.trim().as_bytes()) == self.token {
            return Ok(());
        }
        Err(Problem::new(StatusCode::UNAUTHORIZED, WRONG_TOKEN))
    }

    /// Whether the token is the user's own, and not one that `serve` has made and printed.
    pub(super) fn is_token_set(&self) -> bool {
        self.is_token_set
    }

    /// Finds a request's credential. A wrong bearer token is an error, while a wrong cookie counts as none.
    pub(super) fn credential(&self, headers: &HeaderMap) -> Result<Credential> {
        if let Some((scheme, token)) = header_text(headers, "authorization").split_once(' ')
            && scheme.eq_ignore_ascii_case("bearer")
        {
            self.check_token(token)?;
            return Ok(Credential::Token);
        }
        let pairs = headers.get_all(header::COOKIE).iter().flat_map(|all| all.as_bytes().split(|&byte| byte == b';'));
        let expected = Fingerprint::of(format!("{}={}", self.cookie_name, self.session).as_bytes());
        Ok(if pairs.into_iter().any(|pair| Fingerprint::of(pair.trim_ascii()) == expected) {
            Credential::Cookie
        } else {
            Credential::None
        })
    }

    /// Refuses an unknown `Host` header, to prevent DNS rebinding.
    ///
    /// Another site can point its own name at loopback, and would then count as this origin. Off loopback, the token
    /// prevents that.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<()> {
        let url = url::Url::parse(&format!("http://{}/", header_text(headers, "host")))
            .ok()
            .filter(|url| url.username().is_empty());
        let is_proxied = |url: &url::Url| {
            self.proxied_hosts.iter().any(|name| url.host_str().is_some_and(|host| host.eq_ignore_ascii_case(name)))
        };
        let is_known = url.is_some_and(|url| Zone::of_literal(&url) == Some(Zone::Loopback) || is_proxied(&url));
        if is_known || !self.is_on_loopback && self.proxied_hosts.is_empty() {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this server does not answer to that host name; behind a proxy, name it with --allow-host",
        ))
    }

    /// Refuses a cross-site write, and any request that needs a credential and has none.
    pub(super) fn authorize(&self, request: &Request, credential: Credential) -> Result<()> {
        let headers = request.headers();
        let path = request.uri().path();
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        let is_same_origin = match (header_text(headers, "sec-fetch-site"), header_text(headers, "origin")) {
            ("", "") => None,
            ("", origin) => {
                Some(origin.split_once("://").is_some_and(|(_, host)| host == header_text(headers, "host")))
            }
            (site, _) => Some(site == "same-origin"),
        };
        // A browser sends its cookie with cross-site requests too, so a write with a cookie must show its origin.
        if !is_read && !is_same_origin.unwrap_or(credential != Credential::Cookie) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this request comes from another site"));
        }
        let is_public = matches!(path, "/sign-in" | "/sign-out") || is_read && self.is_open(path);
        if is_public || credential != Credential::None {
            return Ok(());
        }
        let remedy = format!(
            "this needs the token, which is in {TOKEN_VARIABLE} or in the link that `holdfast serve` printed; \
                     a program sends it as `Authorization: Bearer TOKEN`"
        );
        Err(Problem::new(StatusCode::UNAUTHORIZED, remedy))
    }
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap_or("?"))
}

/// Whether the client wants HTML, as a browser's address bar, link or form does.
pub fn wants_page(headers: &HeaderMap) -> bool {
    header_text(headers, "accept").starts_with("text/html")
}
