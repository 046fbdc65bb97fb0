//! A page as a monitor last saw it, so that the server need only say that it is unchanged.
//!
//! The body is kept, and not what was taken from it. A 304 is then read like any other answer, by the rules and the
//! handlers as they are now.

use serde::{Deserialize, Serialize};

use super::url::CanonicalUrl;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// After redirects.
    pub url: CanonicalUrl,
    pub validators: Validators,
    pub http_status: u16,
    pub content_type: String,
    pub refresh: String,
    /// Compressed with zstd.
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Snapshot {
    /// A larger page is fetched whole every time.
    pub const MAX_BYTES: usize = 1 << 20;
}
