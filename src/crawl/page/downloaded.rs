//! The input to reading a page: a downloaded response, and its body once parsed.

use encoding_rs::Encoding;

use crate::crawl::context::JobContext;
use crate::crawl::scheduler::Attempt;
use crate::extract::PagingHeaders;
use crate::fetch::Body;
use crate::model::cached_page::{CachedPage, Validators};
use crate::model::failure::Failure;
use crate::model::request::SavedFile;
use crate::parse::compression::Codings;
use crate::parse::media::Media;
use crate::parse::page::Document;
use crate::parse::requisites::Requisite;

use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;

/// A response that has been downloaded, and not yet read.
pub struct Download {
    pub attempt: Attempt,
    pub http_status: u16,
    pub content_type: String,
    pub refresh: String,
    pub paging_headers: Option<Box<PagingHeaders>>,
    /// All the response's headers, if its rule needs them.
    pub headers: Option<Box<http::HeaderMap>>,
    pub fetched_at: Timestamp,
    pub body: Body,
    /// The response's `ETag` and `Last-Modified`. If set, the page is cached for conditional requests.
    pub validators: Option<Box<Validators>>,
    /// Set if the body is the browser's rendering of the page, which is always in UTF-8.
    pub rendered: Option<Rendered>,
    /// Set if the body is no page, and has been saved instead.
    pub saved_as: Option<Box<SavedFile>>,
}

/// What is known about a body that the browser has rendered.
pub struct Rendered {
    /// Why the rendering may be incomplete: something that the page asked for and did not get.
    pub doubt: Option<String>,
    /// The step that was still getting more when it reached its limit.
    pub cut: Option<String>,
    /// Whether its site has answered one of its requests with 401.
    pub is_unauthorized: bool,
}

/// A body that has been decoded and tokenized.
pub struct ParsedBody<'a> {
    pub bytes: &'a [u8],
    pub text: &'a str,
    pub encoding: &'static Encoding,
    pub media: Media,
    /// The title and links. It is empty if the body is not HTML.
    pub document: Document<'a>,
    /// The files that it needs in order to be shown. They are looked for only if the job archives them.
    pub requisites: Vec<Requisite>,
}

impl Download {
    /// A page that has not come in a response of its own.
    pub fn of_html(attempt: Attempt, body: Body, fetched_at: Timestamp) -> Self {
        Self {
            attempt,
            http_status: 200,
            content_type: "text/html".into(),
            refresh: String::new(),
            paging_headers: None,
            headers: None,
            fetched_at,
            body,
            validators: None,
            rendered: None,
            saved_as: None,
        }
    }

    /// Rebuilds a download from the cached page, after a 304.
    pub fn from_cached_page(
        attempt: Attempt,
        cached_page: &CachedPage,
        fetched_at: Timestamp,
    ) -> Result<Self, Failure> {
        let CachedPage { http_status, content_type, refresh, body, .. } = cached_page.clone();
        let body = Body::Whole(body, Codings::parse("zstd")?);
        Ok(Self { http_status, content_type, refresh, ..Self::of_html(attempt, body, fetched_at) })
    }

    /// The cached page to keep for conditional requests, if any. A page that shows a user's secret is not stored.
    pub(super) fn cached_page(&self, bytes: &[u8], context: &JobContext) -> Option<Box<CachedPage>> {
        let validators = self.validators.as_deref()?;
        if context.secrets.conceal(bytes) != bytes {
            return None;
        }
        let body = zstd::bulk::compress(bytes, 3).ok()?;
        if body.len() > CachedPage::MAX_BYTES {
            return None;
        }
        Some(Box::new(CachedPage {
            url: self.attempt.url().clone(),
            validators: validators.clone(),
            http_status: self.http_status,
            content_type: self.content_type.clone(),
            refresh: self.refresh.clone(),
            body,
        }))
    }

    /// The URL that was first asked for, if redirects have led to another.
    pub(super) fn redirected_from(&self, context: &JobContext) -> Option<CanonicalUrl> {
        if self.attempt.chain.0.is_empty() {
            return None;
        }
        let first = self.attempt.first(&context.source.scope.strip_params);
        if first == *self.attempt.url() { None } else { Some(first) }
    }
}
