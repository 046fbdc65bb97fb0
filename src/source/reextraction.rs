//! Running a source on an earlier job's archive instead of the network.

use std::time::Duration;

use super::archive::ArchiveOrigin;
use super::definition::Source;
use super::fetch::{Fetch, Retry};
use crate::model::retry::Backoff;

impl Source {
    /// The same scope, rules and checks, with nothing that concerns a network, a schedule or a destination.
    pub fn offline(self, origin: ArchiveOrigin) -> Self {
        let has_cookie_file = self.has_credentials();
        let Self { start, ranges, sitemaps, kept, scope, fetch, verify, rules, files, .. } = self;
        let Fetch { max_body, timeout, encoding, browser, wait_for, .. } = fetch;
        let unthrottled = Fetch {
            per_host: Fetch::default().concurrency,
            delay: Some(Duration::ZERO),
            robots: false,
            ..Fetch::default()
        };
        Self {
            start,
            ranges,
            sitemaps,
            kept,
            scope,
            fetch: Fetch { timeout, max_body, browser, wait_for, encoding, has_cookie_file, ..unthrottled },
            retry: Retry { backoff: Backoff::new(Vec::new()), ..Retry::default() },
            verify,
            rules,
            files,
            origin: Some(origin),
            ..Self::default()
        }
    }
}
