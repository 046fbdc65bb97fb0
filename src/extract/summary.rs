//! The record that a page gives when its source has no rules.

use serde::ser::{SerializeMap, Serializer};

use crate::model::request::Record;
use crate::model::request_data::RequestData;
use crate::model::url::CanonicalUrl;

/// The fields of [`Summary::record`], in order.
pub const SUMMARY_FIELDS: [&str; 5] = ["url", "status", "title", "content_type", "length"];

/// The basic facts about a page, which stand in for extracted fields.
#[derive(Debug)]
pub struct Summary<'a> {
    pub url: &'a CanonicalUrl,
    pub status: u16,
    pub title: Option<&'a str>,
    pub content_type: Option<String>,
    /// The body's size after decompression. It is `None` if the body was not downloaded and had no stated length.
    pub length: Option<u64>,
    /// For a monitor, the name of the field for the page's text, and that text if it has any.
    pub text: Option<(&'a str, Option<&'a str>)>,
}

impl Summary<'_> {
    pub fn record(&self, data: &RequestData) -> Record {
        let mut fields = Vec::with_capacity(256);
        let Self { url, status, title, content_type, length, text } = self;
        let mut write = || {
            let mut serializer = serde_json::Serializer::new(&mut fields);
            let mut object = serializer.serialize_map(None)?;
            for (name, value) in &data.columns {
                object.serialize_entry(name, value)?;
            }
            object.serialize_entry("url", url.as_str())?;
            object.serialize_entry("status", status)?;
            object.serialize_entry("title", title)?;
            object.serialize_entry("content_type", content_type)?;
            object.serialize_entry("length", length)?;
            if let Some((name, text)) = text {
                object.serialize_entry(name, text)?;
            }
            object.end()
        };
        let _infallible = write();
        let fields = String::from_utf8(fields).unwrap_or_default();
        Record { key: data.identify(self.url), fields, detail: None, content: None, row: None, is_hidden: false }
    }
}
