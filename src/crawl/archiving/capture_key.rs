//! The key that identifies a capture in a job's archive.

use crate::crawl::scheduler::Attempt;
use crate::fetch::HttpRequest;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::source::Variables;

/// The kind of a capture. One URL may have one of each.
#[derive(Clone, Copy)]
pub enum CaptureKind {
    Page = 0,
    /// A response to a request that a page made in the browser.
    Subrequest = 1,
    Rendered = 2,
}

/// The key that a capture is stored and looked up by. Keys are stored, so this must not change.
pub fn capture_key(http_request: &HttpRequest<'_>, capture_kind: CaptureKind, strip_params: &[String]) -> Fingerprint {
    let canonical = CanonicalUrl::new(http_request.url.clone(), strip_params);
    let url = canonical.as_ref().map_or(http_request.url.as_str(), CanonicalUrl::as_str);
    let (_, body) = http_request.content.encode(&Variables::default()).unwrap_or_default();
    Fingerprint::of(&[format!("{} {} {url} ", capture_kind as u8, http_request.method).into_bytes(), body].concat())
}

/// The key of a rendered page. One response gives a page for each route, and for each number of clicks on `next`.
pub fn rendering_key(http_request: &HttpRequest<'_>, attempt: &Attempt, strip_params: &[String]) -> Fingerprint {
    let key = capture_key(http_request, CaptureKind::Rendered, strip_params);
    match (attempt.url().as_url().fragment(), attempt.request.data.clicks) {
        (None, None) => key,
        (route, clicks) => Fingerprint::of(serde_json::json!([key.0, route, clicks]).to_string().as_bytes()),
    }
}
