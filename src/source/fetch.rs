//! The settings of `[fetch]` and `[retry]`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::secret::{Header, Proxy};
use super::selector::Selector;
use crate::model::address::{Reach, Zone};
use crate::model::retry::Backoff;
use crate::model::url::CanonicalUrl;
use crate::parse::bounded::Limits;

/// The settings of `[fetch]`: how requests are made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a setting")]
pub struct Fetch {
    pub concurrency: usize,
    pub per_host: usize,
    /// The wait between requests to one host. `None` for the default, which depends on the host.
    pub delay: Option<Duration>,
    pub timeout: Duration,
    pub max_body: u64,
    pub robots: bool,
    /// Whether pages are rendered. A page's rule can override this and `wait_for`.
    pub browser: bool,
    pub wait_for: Option<Selector>,
    pub tabs: usize,
    pub chromium: Option<PathBuf>,
    /// The `User-Agent` header. The default is `None`, so that a new release's version does not count as an edit of the
    /// source.
    pub user_agent: Option<String>,
    pub headers: Vec<Header>,
    pub proxy: Option<Proxy>,
    /// A WHATWG label, which overrides what pages declare.
    pub encoding: Option<String>,
    /// Extra trusted certificates in PEM. They are stored, so that running the job needs no file.
    pub certificates: Option<String>,
    pub allow_private: bool,
    /// The hosts of those start URLs that had private addresses when the user named them.
    pub private_starts: BTreeSet<String>,
    pub has_cookie_file: bool,
    /// The variables that its URLs and bodies name.
    pub variables: BTreeSet<String>,
    /// The site is served by the process that made the job, and no other can reach it.
    pub is_demo: bool,
}

impl Fetch {
    /// The `User-Agent` header, with its variables unexpanded.
    pub fn user_agent(&self) -> &str {
        self.user_agent.as_deref().unwrap_or(concat!("holdfast/", env!("CARGO_PKG_VERSION")))
    }

    /// The limits on reading a page.
    pub fn limits(&self) -> Limits {
        Limits::for_max_body(self.max_body)
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.has_cookie_file || self.headers.iter().any(Header::is_credential)
    }

    pub fn forced_encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        encoding_rs::Encoding::for_label(self.encoding.as_ref()?.as_bytes())
    }

    /// The delay between request starts on the host of `url`.
    pub fn delay_for(&self, url: &CanonicalUrl) -> Duration {
        self.delay.unwrap_or_else(|| match Zone::of_literal(url.as_url()) {
            Some(Zone::Loopback) => Duration::ZERO,
            _ => Duration::from_millis(250),
        })
    }

    /// Where requests for the host of `url` may go, in a job whose seeds are or are not all private.
    pub fn reach_for(&self, url: &CanonicalUrl, seeds_are_private: bool) -> Reach {
        if self.allow_private || self.private_starts.contains(url.host()) {
            Reach::Anywhere
        } else if seeds_are_private {
            Reach::Local
        } else {
            Reach::Public
        }
    }
}

impl Default for Fetch {
    fn default() -> Self {
        Self {
            concurrency: 64,
            per_host: 2,
            delay: None,
            timeout: Duration::from_secs(30),
            max_body: 32 << 20,
            robots: true,
            browser: false,
            wait_for: None,
            tabs: 4,
            chromium: None,
            user_agent: None,
            headers: Vec::new(),
            proxy: None,
            encoding: None,
            certificates: None,
            allow_private: false,
            private_starts: BTreeSet::new(),
            has_cookie_file: false,
            variables: BTreeSet::new(),
            is_demo: false,
        }
    }
}

/// The settings of `[retry]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retry {
    pub backoff: Backoff,
    pub max_wait: Duration,
    /// The age at which the job ends, finished or not.
    pub deadline: Option<Duration>,
    /// HTTP statuses that are retried on the schedule, whatever their retry class.
    pub statuses: Vec<u16>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { backoff: Backoff::default(), max_wait: Duration::from_secs(90), deadline: None, statuses: Vec::new() }
    }
}
