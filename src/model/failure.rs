//! Why a request did not give a page, and whether trying again could help.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::text::clip;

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
    BadEncoding,
    NotFound,
    Forbidden,
    ClientError,
    Tls,
    RobotsDenied,
    RedirectLoop,
    OutOfScope,
    PrivateAddress,
    TooLarge,
    TooComplex,
    Trap,
    InvalidUrl,
    CrashesWorker,
    /// The job reached `max_pages` before this request's turn.
    PageLimit,
}

/// How often a failure is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryClass {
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
            | Self::RobotsUnavailable => RetryClass::Scheduled,
            Self::BadEncoding => RetryClass::Once,
            Self::NotFound
            | Self::Forbidden
            | Self::ClientError
            | Self::Tls
            | Self::RobotsDenied
            | Self::RedirectLoop
            | Self::OutOfScope
            | Self::PrivateAddress
            | Self::TooLarge
            | Self::TooComplex
            | Self::Trap
            | Self::InvalidUrl
            | Self::CrashesWorker
            | Self::PageLimit => RetryClass::Never,
        }
    }

    /// Whether this is an ordinary fate for a link that nobody asked for by name.
    pub fn excuses_a_link(self) -> bool {
        matches!(self, Self::NotFound | Self::RobotsDenied | Self::Trap | Self::OutOfScope)
    }

    /// Whether the server gave no answer at all.
    pub fn is_silence(self) -> bool {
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
}

impl Failure {
    pub fn new(reason: Reason, detail: impl AsRef<str>) -> Self {
        // The detail may quote a server, which may send anything.
        let detail = clip(detail.as_ref(), 500).replace('\0', "\u{fffd}");
        Self { reason, detail, http_status: None, retry_after: None }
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
