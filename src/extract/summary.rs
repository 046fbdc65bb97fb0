//! The record that a page gives when its source has no rules.

use serde_json::{Value, json};

use crate::model::brief::Brief;
use crate::model::request::Record;
use crate::model::url::CanonicalUrl;

/// The fields of [`Summary::record`], in order.
pub const SUMMARY_FIELDS: [&str; 5] = ["url", "status", "title", "content_type", "length"];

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
    pub fn record(&self, brief: &Brief) -> Record {
        let values =
            [json!(self.url), json!(self.status), json!(self.title), json!(self.content_type), json!(self.length)];
        let fields = SUMMARY_FIELDS.map(String::from).into_iter().zip(values);
        let fields = Value::Object(brief.data.clone().into_iter().chain(fields).collect()).to_string();
        Record { key: brief.identify(self.url), fields, detail: None }
    }
}
