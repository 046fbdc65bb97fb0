//! Applying a rule to a page, for tests.

use std::path::Path;

use serde_json::Value;

use super::checklist::Checklist;
use super::context::PageContext;
use super::extract;
use super::extraction::Extraction;
use super::paging_headers::PagingHeaders;
use crate::model::request::RequestKind;
use crate::model::request_data::NewRequest;
use crate::model::url::{CanonicalUrl, url};
use crate::source::SourceFile;

pub struct Outcome {
    /// The fields of each record.
    pub records: Value,
    /// Each omission, as in `2 hidden_copy, 1 hidden_value`.
    pub losses: String,
    pub failure: Option<String>,
    pub extraction: Extraction,
}

/// A response to a request that a rule has made.
pub struct Visit<'a> {
    pub request: &'a NewRequest,
    /// Where the request was redirected to.
    pub landing: Option<CanonicalUrl>,
    pub headers: Option<PagingHeaders>,
    pub text: &'a str,
}

/// Reads `text` as the page `http://shop.example/list/`, under the rule with these keys.
pub fn read(keys: &str, text: &str) -> Outcome {
    let request = NewRequest::plain(url("http://shop.example/list/"), RequestKind::Start);
    read_visit(keys, &Visit { request: &request, landing: None, headers: None, text })
}

pub fn read_visit(keys: &str, Visit { request, landing, headers, text }: &Visit<'_>) -> Outcome {
    let source = SourceFile::of_text(&format!("[[page]]\n{keys}"), Path::new("/"), "s.toml").unwrap().source;
    let url = landing.as_ref().unwrap_or(&request.url);
    let context = PageContext {
        source: &source,
        url,
        asked: request.identity(),
        redirected_from: landing.as_ref().map(|_| &request.url),
        http_status: 200,
        paging_headers: headers.as_ref(),
        headers: None,
        content_type: "text/html",
        bytes: text.as_bytes(),
        text,
        encoding: encoding_rs::UTF_8,
        base: url.as_url(),
        data: &request.data,
        kind: request.kind,
        meta: &request.meta.as_deref().cloned().unwrap_or_default(),
        canonical: &|url| CanonicalUrl::new(url, &[]).ok(),
        admits: &|_| Ok(()),
    };
    let mut checks = Checklist::new("page1", None);
    let (extraction, failure) = match extract(&source.rules[0], None, &context, &mut checks) {
        Ok(extraction) => (extraction, checks.failure),
        Err(failure) => (Extraction::default(), Some(failure)),
    };
    let records =
        extraction.records.iter().map(|record| serde_json::from_str::<Value>(&record.fields).unwrap()).collect();
    let losses: Vec<_> =
        extraction.omissions.iter().map(|omission| format!("{} {}", omission.count, omission.loss)).collect();
    Outcome { records, losses: losses.join(", "), failure: failure.map(|failure| failure.detail), extraction }
}
