//! A monitor's HTTP cache, for conditional requests.
//!
//! The body is kept, and not what was taken from it. A 304 is then read like any other answer, by the rules and the
//! handlers as they are now.

use serde::{Deserialize, Serialize};

use super::url::CanonicalUrl;

/// The response headers that a conditional request sends back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

/// A cached response: a page as a monitor last saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedPage {
    /// The page's URL, after redirects.
    pub url: CanonicalUrl,
    pub validators: Validators,
    pub http_status: u16,
    pub content_type: String,
    pub refresh: String,
    /// The body, compressed with zstd.
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl CachedPage {
    /// The largest page that is cached. A larger one is fetched whole every time.
    pub const MAX_BYTES: usize = 1 << 20;
}
