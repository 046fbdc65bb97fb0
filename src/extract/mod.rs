//! Turning a page into records.

use serde_json::json;

use crate::model::request::Record;
use crate::model::url::CanonicalUrl;

/// The fields of [`Summary::record`], in order.
pub const SUMMARY_FIELDS: [&str; 5] = ["url", "status", "title", "content_type", "length"];

/// What is kept of every page.
#[derive(Debug)]
pub struct Summary<'a> {
    pub url: &'a CanonicalUrl,
    pub status: u16,
    pub title: Option<&'a str>,
    pub content_type: Option<String>,
    /// After decompression. Unknown for a body that was not downloaded and did not say.
    pub length: Option<u64>,
}

impl Summary<'_> {
    pub fn record(&self) -> Record {
        let fields = json!({
            "url": self.url.as_str(),
            "status": self.status,
            "title": self.title,
            "content_type": self.content_type,
            "length": self.length,
        });
        Record { key: self.url.fingerprint(), fields: fields.to_string() }
    }
}
