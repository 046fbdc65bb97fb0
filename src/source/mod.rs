//! What to crawl and how: the validated settings of a job, which are stored with it.

mod changes;
mod secret;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::address::{Reach, Zone};
use crate::model::retry::Backoff;
use crate::model::scope::Scope;
use crate::model::url::CanonicalUrl;
use crate::model::verdict::Verify;

pub use secret::{Header, Proxy, SecretError};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub start: Vec<CanonicalUrl>,
    pub scope: Scope,
    pub fetch: Fetch,
    pub retry: Retry,
    pub verify: Verify,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fetch {
    pub concurrency: usize,
    pub per_host: usize,
    /// `None` for the default, which depends on the host.
    pub delay: Option<Duration>,
    pub timeout: Duration,
    pub max_body: u64,
    pub robots: bool,
    pub user_agent: String,
    pub headers: Vec<Header>,
    pub proxy: Option<Proxy>,
    /// A WHATWG label, which overrides what pages declare.
    pub encoding: Option<String>,
    /// Extra trusted certificates in PEM. They are stored, so that running the job needs no file.
    pub certificates: Option<String>,
    pub allow_private: bool,
    /// The hosts of those start URLs that had private addresses when the user named them.
    pub private_starts: Vec<String>,
    /// The site is served by the process that made the job, and no other can reach it.
    pub is_demo: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retry {
    pub backoff: Backoff,
    pub max_wait: Duration,
}

impl Fetch {
    /// The delay between request starts on the host of `url`.
    pub fn delay_for(&self, url: &CanonicalUrl) -> Duration {
        self.delay.unwrap_or_else(|| match Zone::of_literal(url.as_url()) {
            Some(Zone::Loopback) => Duration::ZERO,
            _ => Duration::from_millis(250),
        })
    }

    /// Where requests for the host of `url` may go, in a job whose seeds are or are not all private.
    pub fn reach_for(&self, url: &CanonicalUrl, seeds_are_private: bool) -> Reach {
        if self.allow_private || self.private_starts.iter().any(|host| host == url.host()) {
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
            user_agent: concat!("holdfast/", env!("CARGO_PKG_VERSION")).into(),
            headers: Vec::new(),
            proxy: None,
            encoding: None,
            certificates: None,
            allow_private: false,
            private_starts: Vec::new(),
            is_demo: false,
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self { backoff: Backoff::default(), max_wait: Duration::from_secs(90) }
    }
}
