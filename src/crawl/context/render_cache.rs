//! The scripts and styles that a job's pages share, so that the site is not asked for them with each.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use http::header::{CACHE_CONTROL, SET_COOKIE, VARY};
use parking_lot::Mutex;
use url::Url;

use crate::fetch::browser::SubrequestResponse;

const MAX_BYTES: usize = 32 << 20;
const MAX_ENTRIES: usize = 2000;
/// The longest that a response is cached. It also applies to one with no `max-age`.
const LONGEST: Duration = Duration::from_mins(10);

/// A bounded cache of the browser's responses, oldest first.
#[derive(Default)]
pub struct RenderCache(Mutex<VecDeque<CachedResponse>>);

struct CachedResponse {
    url: Url,
    /// The origin of the page that asked, since a response may say which origin is allowed to read it.
    origin: String,
    expiry: Instant,
    answer: SubrequestResponse,
}

impl RenderCache {
    pub fn get(&self, url: &Url, origin: &str) -> Option<SubrequestResponse> {
        let entries = self.0.lock();
        let found = entries.iter().rev().find(|entry| entry.url == *url && entry.origin == origin);
        found.filter(|entry| entry.expiry > Instant::now()).map(|entry| entry.answer.clone())
    }

    /// Caches a response, if its size and its headers allow that.
    pub fn offer(&self, url: &Url, origin: &str, answer: &SubrequestResponse) {
        let Some(lifetime) = lifetime(answer) else { return };
        if answer.body.len() > MAX_BYTES / 4 {
            return;
        }
        let mut entries = self.0.lock();
        let mut answer = answer.clone();
        answer.headers.remove(SET_COOKIE);
        entries.push_back(CachedResponse {
            url: url.clone(),
            origin: origin.into(),
            expiry: Instant::now() + lifetime,
            answer,
        });
        let mut bytes: usize = entries.iter().map(|entry| entry.answer.body.len()).sum();
        while (bytes > MAX_BYTES || entries.len() > MAX_ENTRIES)
            && let Some(oldest) = entries.pop_front()
        {
            bytes -= oldest.answer.body.len();
        }
    }
}

fn lifetime(SubrequestResponse { status, headers, .. }: &SubrequestResponse) -> Option<Duration> {
    let words = |name| {
        let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).map(|word| word.trim().to_ascii_lowercase()).collect::<Vec<_>>()
    };
    let directives = words(CACHE_CONTROL);
    let varies = words(VARY);
    let is_refused = directives.iter().any(|word| word == "no-store" || word == "no-cache")
        || varies.iter().any(|word| word == "*" || word == "cookie");
    let max_age = directives
        .iter()
        .find_map(|word| word.strip_prefix("max-age=")?.parse().ok())
        .map_or(LONGEST, Duration::from_secs);
    if *status != 200 || is_refused || max_age.is_zero() {
        return None;
    }
    Some(max_age.min(LONGEST))
}
