//! Where a job's responses are kept, and running a job on those that another has kept.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fetch, Retry, Source};
use crate::model::JobId;
use crate::model::job::Series;
use crate::model::retry::Backoff;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Archive {
    /// Absolute.
    pub dir: PathBuf,
    /// These two are for files that are not pages.
    pub max_body: u64,
    pub timeout: Duration,
    /// The size at which a file is closed.
    pub rotate: u64,
    pub requisites: bool,
}

impl Default for Archive {
    fn default() -> Self {
        Self {
            dir: PathBuf::new(),
            max_body: 2 << 30,
            timeout: Duration::from_mins(30),
            rotate: 1 << 30,
            requisites: true,
        }
    }
}

/// The archived job that stands in for the network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub job: JobId,
    pub dir: PathBuf,
    /// These two are as they were when it was archived.
    pub strip_params: Vec<String>,
    pub max_pages: Option<u64>,
}

impl Source {
    pub fn series(&self) -> Series {
        match (&self.origin, &self.watch) {
            (Some(_), _) => Series::Reextraction,
            (None, Some(_)) => Series::Cycle,
            (None, None) => Series::Crawl,
        }
    }

    pub fn wants_requisites(&self) -> bool {
        self.archive.as_ref().is_some_and(|archive| archive.requisites)
    }

    /// The same scope, rules and checks, with nothing that concerns a network, a schedule or a destination.
    pub fn offline(self, origin: Origin) -> Self {
        let Self { start, sitemaps, kept, scope, fetch, verify, rules, .. } = self;
        let has_cookie_file = fetch.has_credentials();
        let Fetch { max_body, timeout, encoding, browser, wait_for, .. } = fetch;
        let unhurried = Fetch {
            per_host: Fetch::default().concurrency,
            delay: Some(Duration::ZERO),
            robots: false,
            ..Fetch::default()
        };
        Self {
            start,
            sitemaps,
            kept,
            scope,
            fetch: Fetch { timeout, max_body, browser, wait_for, encoding, has_cookie_file, ..unhurried },
            retry: Retry { backoff: Backoff::new(Vec::new()), ..Retry::default() },
            verify,
            rules,
            origin: Some(origin),
            ..Self::default()
        }
    }
}
