//! A request, the states that it passes through, and the outcome of one attempt.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::cached_page::CachedPage;
use super::clue::{Clue, Layout};
use super::cost::{ContentClass, Cost};
use super::failure::{Failure, Reason, RetryDecision};
use super::id::RequestId;
use super::omission::Omission;
use super::request_data::{NewRequest, Object, RequestData, RequestMeta};
use super::scope::Root;
use super::time::Timestamp;
use super::trap::PageSignature;
use super::url::{CanonicalUrl, Fingerprint};

pub use super::link::Link;
pub use super::request_kind::RequestKind;

/// A hash of one version of a source's seeds. A seed whose stamp is out of date has been taken out of its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct SeedStamp(pub i64);

impl SeedStamp {
    /// For seeds that come once and stay, as from stdin or the API.
    pub const PERMANENT: Self = Self(0);

    pub fn of(seeds: &[u8]) -> Self {
        // The store takes 0 for seeds that stay, and 1 for those that it has from format 1.
        Self((Fingerprint::of(seeds).short() >> 1).cast_signed().max(2))
    }
}

/// A request's status, as users see it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestStatus {
    Queued,
    Processing,
    Failed,
    Succeeded,
    Dead,
    Skipped,
}

/// A request's status, together with the reason and the retry time where it has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    Queued,
    Processing,
    /// A retry is due at this time.
    Failed(Reason, Timestamp),
    /// It gave a page.
    Fetched,
    /// It led to another request.
    Redirected,
    Dead(Reason),
    Skipped(Reason),
}

impl RequestState {
    pub fn status(self) -> RequestStatus {
        match self {
            Self::Queued => RequestStatus::Queued,
            Self::Processing => RequestStatus::Processing,
            Self::Failed(..) => RequestStatus::Failed,
            Self::Fetched | Self::Redirected => RequestStatus::Succeeded,
            Self::Dead(_) => RequestStatus::Dead,
            Self::Skipped(_) => RequestStatus::Skipped,
        }
    }

    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Failed(reason, _) | Self::Dead(reason) | Self::Skipped(reason) => Some(reason),
            _ => None,
        }
    }

    /// When a request that is waiting may be claimed.
    pub fn due_at(self, kind: RequestKind) -> Option<Timestamp> {
        match self {
            // Any time after the epoch sorts it among the retries, which go first and ignore the page limit.
            Self::Queued if kind.is_subresource() => Some(Timestamp(1)),
            Self::Queued => Some(Timestamp::EPOCH),
            Self::Failed(_, due) => Some(due),
            _ => None,
        }
    }

    /// The state of a request that has failed for this reason.
    pub fn after(reason: Reason, decision: RetryDecision) -> Self {
        match decision {
            RetryDecision::Retry(due) | RetryDecision::Wait(due) => Self::Failed(reason, due),
            RetryDecision::Dead => Self::Dead(reason),
            RetryDecision::Skipped => Self::Skipped(reason),
        }
    }
}

/// The URLs of a redirect chain in order, exactly as the servers gave them. The last is the one to fetch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RedirectChain(pub Vec<Url>);

impl RedirectChain {
    /// The chain up to the first visit to its last URL. That leaves out a later round trip, as for setting a cookie.
    pub fn first_arrival(&self) -> Self {
        match self.0.iter().position(|url| Some(url) == self.0.last()) {
            Some(arrival @ 1..) => Self(self.0[..=arrival].to_vec()),
            _ => Self::default(),
        }
    }

    /// The longest chain, as in browsers.
    const MAX_HOPS: usize = 20;
    /// How often one URL may occur. A page may redirect to itself to set a cookie, and then again to check it.
    const MAX_VISITS: usize = 3;

    /// Adds the hop from `from` to `to`. It fails if the chain loops or is too long.
    pub fn push(&mut self, from: &Url, to: Url) -> Result<(), Failure> {
        if self.0.is_empty() {
            self.0.push(from.clone());
        }
        if self.0.iter().filter(|url| **url == to).count() >= Self::MAX_VISITS {
            return Err(Failure::new(Reason::RedirectLoop, "the redirects keep returning to the same URL"));
        }
        if self.0.len() > Self::MAX_HOPS {
            return Err(Failure::new(Reason::RedirectLoop, format!("no page after {} redirects", Self::MAX_HOPS)));
        }
        self.0.push(to);
        Ok(())
    }
}

/// A request that a worker has claimed.
#[derive(Clone, Debug)]
pub struct Request {
    pub id: RequestId,
    pub url: CanonicalUrl,
    pub kind: RequestKind,
    pub depth: u32,
    /// How many retries it has used up.
    pub retries: u32,
    /// Empty unless a redirect from another origin led here.
    pub chain: RedirectChain,
    /// Whether workers have died more than once while they held it, so that it may be the cause.
    pub suspect: bool,
    pub data: RequestData,
    pub meta: Option<Arc<RequestMeta>>,
    /// The cached page from its monitor's last verified cycle, for a conditional request.
    pub cached_page: Option<Arc<CachedPage>>,
    /// The time and bytes that this attempt has taken so far.
    pub cost: Cost,
}

impl Request {
    /// A request that belongs to no job, and so has no real id.
    pub fn unstored(NewRequest { url, kind, data, meta }: NewRequest) -> Self {
        Self {
            id: RequestId(0),
            url,
            kind,
            depth: 0,
            retries: 0,
            chain: RedirectChain::default(),
            suspect: false,
            data,
            meta,
            cached_page: None,
            cost: Cost::default(),
        }
    }

    pub fn identity(&self) -> Fingerprint {
        self.data.identify(&self.url)
    }
}

/// How one attempt at a request ended.
#[derive(Debug)]
pub enum Outcome {
    Page(Page),
    /// It redirects to another origin, whose own queue must take it from here, or to another of the job's requests.
    Moved(Redirect),
    Failed {
        failure: Failure,
        decision: RetryDecision,
        /// Where redirects had led by then.
        led_to: Option<CanonicalUrl>,
    },
    /// It was claimed but not tried, and goes back to the queue at no cost.
    Returned,
}

impl Outcome {
    /// Whether it ends its request, with no retry to come.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Page(_) | Self::Moved(_) => true,
            Self::Failed { decision, .. } => matches!(decision, RetryDecision::Dead | RetryDecision::Skipped),
            Self::Returned => false,
        }
    }
}

/// All that a successfully read page has given. It is committed as a whole.
#[derive(Debug)]
pub struct Page {
    /// Where it was found, after redirects.
    pub url: CanonicalUrl,
    pub http_status: u16,
    pub fetched_at: Timestamp,
    pub records: Vec<Record>,
    /// Its links that are in scope and not known to be in the store.
    pub links: Vec<Link>,
    /// Whether it has links at all, so that a wider scope could find more in it.
    pub has_links: bool,
    /// What trap detection needs, if the page links to more pages like itself.
    pub signature: Option<PageSignature>,
    /// Directories that the scope gains because a start URL has moved.
    pub roots: Vec<Root>,
    /// Something unusual that is not a failure.
    pub note: Option<String>,
    /// The rule that it has passed.
    pub rule: Option<Box<str>>,
    /// What its rule, or it as a sitemap, asks for.
    pub new_requests: Vec<NewRequest>,
    /// What the page offered and the job does not deliver.
    pub omissions: Vec<Omission>,
    pub clues: Vec<Clue>,
    /// Where its whole-page record was found, if the page is the one that was asked for by name.
    pub layout: Option<Layout>,
    pub to_cache: Option<Box<CachedPage>>,
    /// The files that it has been saved as.
    pub files: Vec<SavedFile>,
    pub bytes: u64,
    pub class: Option<ContentClass>,
}

impl Page {
    pub fn new(url: CanonicalUrl, http_status: u16, fetched_at: Timestamp) -> Self {
        Self {
            url,
            http_status,
            fetched_at,
            records: Vec::new(),
            links: Vec::new(),
            has_links: false,
            signature: None,
            roots: Vec::new(),
            note: None,
            rule: None,
            new_requests: Vec::new(),
            omissions: Vec::new(),
            clues: Vec::new(),
            layout: None,
            to_cache: None,
            files: Vec::new(),
            bytes: 0,
            class: None,
        }
    }
}

/// A file in a job's folder.
#[derive(Clone, Debug)]
pub struct SavedFile {
    /// What the store knows it by.
    pub key: Fingerprint,
    /// Its path in the folder, with `/` between the parts.
    pub name: String,
    /// Its content, until that has been written. It is `None` by the time the page is committed.
    pub unwritten: Option<Vec<u8>>,
}

/// A redirect that ends one request and hands over to another.
#[derive(Debug)]
pub struct Redirect {
    pub to: NewRequest,
    /// Set if it is a file that redirects. This request saves the file if the job already has a request for `to`.
    pub file_request: Option<NewRequest>,
    pub chain: RedirectChain,
    pub http_status: u16,
    pub roots: Vec<Root>,
}

/// One validated item.
#[derive(Clone, Debug)]
pub struct Record {
    /// Unique in its job.
    pub key: Fingerprint,
    /// A JSON object.
    pub fields: String,
    /// The page that has the rest of its fields.
    pub detail: Option<NewRequest>,
    /// A hash of its watched values, where two records that differ in those must not share a key.
    pub content: Option<Fingerprint>,
    /// The scope and the occurrence in its key, if [`Self::identify_row`] made that.
    pub row: Option<(u64, u32)>,
    /// In a monitor, its item is hidden on its page.
    pub is_hidden: bool,
}

impl Record {
    /// The names that exports and messages add to a record.
    pub const RESERVED_NAMES: [&str; 10] = [
        "_url",
        "_rule",
        "_fetched_at",
        "_first_seen",
        "_last_seen",
        "_event",
        "_changes",
        "_after_edit",
        "_incomplete",
        "_error",
    ];

    /// The key of a record. `data` is the user's columns from its request, and `key` is the values that identify it.
    pub fn identify(data: &Object, key: &serde_json::Value) -> Fingerprint {
        Fingerprint::of(serde_json::json!([data, key]).to_string().as_bytes())
    }

    /// The key of a record that has only its values to go by. `scope` is a hash of where it is, and `occurrence` counts
    /// the like records before it there.
    pub fn identify_row(data: &Object, values: &serde_json::Value, scope: u64, occurrence: u32) -> Fingerprint {
        match (scope, occurrence) {
            (0, 0) => Self::identify(data, values),
            _ => Self::identify(data, &serde_json::json!([values, scope, occurrence])),
        }
    }
}

#[cfg(test)]
impl Request {
    pub fn example(id: i64, url: &str) -> Self {
        Self {
            id: RequestId(id),
            depth: 1,
            ..Self::unstored(NewRequest::plain(super::url::url(url), RequestKind::Discovered))
        }
    }
}

#[cfg(test)]
impl Page {
    pub fn example(url: &str, links: &[&str]) -> Self {
        let url = super::url::url(url);
        let link = |url: CanonicalUrl| Link { fingerprint: url.fingerprint(), url, sequel: false };
        Self {
            records: vec![Record {
                key: url.fingerprint(),
                fields: "{}".into(),
                detail: None,
                content: None,
                row: None,
                is_hidden: false,
            }],
            links: links.iter().copied().map(super::url::url).map(link).collect(),
            has_links: !links.is_empty(),
            ..Self::new(url, 200, Timestamp::EPOCH)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_arrival_leaves_out_later_round_trips() {
        let chain =
            |hosts: &str| RedirectChain(hosts.chars().map(|it| format!("http://{it}/").parse().unwrap()).collect());
        for (whole, first) in [("", ""), ("ab", "ab"), ("aba", ""), ("abcb", "ab"), ("abac", "abac")] {
            assert_eq!(chain(whole).first_arrival(), chain(first), "{whole}");
        }
    }
}
