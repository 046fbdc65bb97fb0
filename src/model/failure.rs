//! Why a request did not give a page, and whether trying again could help.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::clip;
use super::time::Timestamp;
use super::url::CanonicalUrl;

/// The cause of a failure, as users see and filter it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Timeout,
    Dns,
    Connect,
    ConnectionLost,
    Truncated,
    RateLimited,
    ServerError,
    RobotsUnavailable,
    HandlerFailed,
    BrowserFailed,
    CheckFailed,
    InvalidRecord,
    BadEncoding,
    NotFound,
    Forbidden,
    ClientError,
    Tls,
    RobotsDenied,
    Challenge,
    LoginRequired,
    RedirectLoop,
    OutOfScope,
    PrivateAddress,
    TooLarge,
    TooComplex,
    Trap,
    InvalidUrl,
    NoRule,
    CrashesWorker,
    /// The job reached `max_pages` before this request's turn.
    PageLimit,
    /// A re-extraction needs a page that its archive lacks.
    NotArchived,
}

/// How often a failure is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryClass {
    /// At each step of the backoff schedule.
    Scheduled,
    Once,
    Never,
}

impl Reason {
    /// The reason behind an HTTP status that is neither a success nor a usable redirect.
    pub fn of_status(status: u16) -> Self {
        match status {
            401 | 403 | 407 | 451 => Self::Forbidden,
            404 | 410 => Self::NotFound,
            408 => Self::Timeout,
            429 => Self::RateLimited,
            421 | 425 | 500..600 => Self::ServerError,
            _ => Self::ClientError,
        }
    }

    pub fn retry_class(self) -> RetryClass {
        match self {
            Self::Timeout
            | Self::Dns
            | Self::Connect
            | Self::ConnectionLost
            | Self::Truncated
            | Self::RateLimited
            | Self::ServerError
            | Self::RobotsUnavailable
            | Self::HandlerFailed
            | Self::BrowserFailed => RetryClass::Scheduled,
            Self::CheckFailed | Self::InvalidRecord | Self::BadEncoding => RetryClass::Once,
            Self::NotFound
            | Self::Forbidden
            | Self::ClientError
            | Self::Tls
            | Self::RobotsDenied
            | Self::Challenge
            | Self::LoginRequired
            | Self::NoRule
            | Self::RedirectLoop
            | Self::OutOfScope
            | Self::PrivateAddress
            | Self::TooLarge
            | Self::TooComplex
            | Self::Trap
            | Self::InvalidUrl
            | Self::CrashesWorker
            | Self::PageLimit
            | Self::NotArchived => RetryClass::Never,
        }
    }

    /// Whether a discovered link that fails for this reason is skipped, and not dead. Such links are normal on any
    /// site.
    pub fn skips_discovered_link(self) -> bool {
        matches!(self, Self::NotFound | Self::RobotsDenied | Self::Trap | Self::OutOfScope)
    }

    /// Whether the failure comes from a page rule: the page was fetched, but no rule could read it.
    pub fn is_rule_failure(self) -> bool {
        matches!(self, Self::CheckFailed | Self::InvalidRecord | Self::HandlerFailed | Self::NoRule)
    }

    /// Whether an ordinary error status gives this reason, as opposed to one that refuses the crawler.
    pub fn is_http_error(self) -> bool {
        matches!(self, Self::ServerError | Self::RateLimited | Self::Timeout | Self::NotFound | Self::ClientError)
    }

    /// Whether the server gave no answer at all.
    pub fn is_no_response(self) -> bool {
        matches!(self, Self::Timeout | Self::Dns | Self::Connect | Self::ConnectionLost)
    }
}

/// One failed attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub detail: String,
    pub http_status: Option<u16>,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The rule that was applied.
    pub rule: Option<Box<str>>,
    /// The rule and the check that failed, in words that are the same for every page.
    pub fault: Option<Box<str>>,
    pub evidence: Option<Arc<Evidence>>,
}

/// The response that made an attempt fail, kept so that the user can look at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub url: String,
    pub rule: Option<String>,
    /// The start of the body, decompressed.
    pub body: Vec<u8>,
    /// Whether the body was longer than what is kept.
    pub is_cut: bool,
    /// A PNG of the page in the browser, if a step could not be done there.
    pub screenshot: Option<Vec<u8>>,
}

impl Evidence {
    const MAX_BYTES: usize = 2 << 20;

    /// As much of a body as is kept.
    pub fn start_of(body: &[u8]) -> &[u8] {
        &body[..body.len().min(Self::MAX_BYTES)]
    }

    pub fn new(url: &CanonicalUrl, rule: Option<&str>, start: &[u8], whole_length: usize) -> Self {
        Self {
            url: url.to_string(),
            rule: rule.map(String::from),
            body: start.into(),
            is_cut: whole_length > Self::MAX_BYTES,
            screenshot: None,
        }
    }
}

impl Failure {
    pub fn new(reason: Reason, detail: impl AsRef<str>) -> Self {
        // The detail may quote a server, which may send anything.
        let detail = clip(detail.as_ref(), 500).replace('\0', "\u{fffd}");
        Self { reason, detail, http_status: None, retry_after: None, rule: None, fault: None, evidence: None }
    }

    pub fn of_status(status: u16, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..Self::new(Reason::of_status(status), format!("HTTP {status}")).with_status(status) }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { http_status: Some(status), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.detail)
    }
}

/// What happens to a request after a failure: a retry, or the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryDecision {
    /// Uses up one retry.
    Retry(Timestamp),
    /// Waits without using up a retry, since the request itself was never tried.
    Wait(Timestamp),
    Dead,
    Skipped,
}
