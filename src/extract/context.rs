//! The input of extraction: one response, with the request and the source that it belongs to.

use std::sync::Arc;

use encoding_rs::Encoding;
use url::Url;

use super::paging_headers::PagingHeaders;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, RequestData, RequestMeta};
use crate::model::scope::{Follow, ScopeRejection};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::source::Source;

/// A response, and the request that it answers.
pub struct PageContext<'a> {
    pub source: &'a Source,
    pub url: &'a CanonicalUrl,
    /// The request's fingerprint, before any redirect.
    pub asked: Fingerprint,
    /// The URL that was asked for, if that has redirected to this one.
    pub redirected_from: Option<&'a CanonicalUrl>,
    pub http_status: u16,
    pub paging_headers: Option<&'a PagingHeaders>,
    /// The response's headers, if its rule needs them.
    pub headers: Option<&'a http::HeaderMap>,
    pub content_type: &'a str,
    pub bytes: &'a [u8],
    pub text: &'a str,
    pub encoding: &'static Encoding,
    /// The URL that its relative links are resolved against.
    pub base: &'a Url,
    pub data: &'a RequestData,
    pub kind: RequestKind,
    pub meta: &'a RequestMeta,
    /// Makes a URL canonical, without any secret that the server has echoed in it.
    pub canonical: &'a dyn Fn(Url) -> Option<CanonicalUrl>,
    /// Whether a rule may ask for a URL.
    pub admits: &'a dyn Fn(&CanonicalUrl) -> Result<(), ScopeRejection>,
}

impl PageContext<'_> {
    /// Whether it is a start URL, or was met by following every link from one, in no fixed order.
    pub(super) fn is_in_a_feed(&self) -> bool {
        matches!(self.kind, RequestKind::Start | RequestKind::Discovered)
    }

    /// The canonical URL of a link on this page.
    pub(super) fn resolve(&self, href: &str) -> Option<CanonicalUrl> {
        (self.canonical)(crate::parse::page::resolve(self.base, href, self.encoding)?)
    }

    /// A link on this page as an absolute URL, with its fragment. It may have any scheme.
    pub(super) fn absolute(&self, href: &str) -> Option<Url> {
        let written = self.base.join(href).ok()?;
        let Some(canonical) = self.resolve(href) else { return Some(written) };
        let mut url = canonical.as_url().clone();
        url.set_fragment(written.fragment());
        Some(url)
    }

    /// Whether the page was reached in a crawl that follows every link, so that it may be of any kind.
    pub(super) fn is_met_by_following(&self) -> bool {
        match self.source.scope.follow {
            Follow::Nothing => false,
            Follow::StartUrls => self.is_in_a_feed(),
            Follow::AllSeeds => self.kind != RequestKind::Linked,
        }
    }

    /// Like [`Self::resolve`], for a page that this rule is to read. It keeps its route if it will be rendered.
    pub(super) fn resolve_for(&self, href: &str, rule: Option<&str>) -> Option<CanonicalUrl> {
        let url = self.resolve(href)?;
        let rule = rule.and_then(|name| self.source.rule(name));
        Some(self.source.with_route_if_rendered(url, href, rule))
    }

    /// A request for a further page of the same start URL, with the same `data`.
    pub(super) fn new_request(&self, url: CanonicalUrl, rule: Option<&str>) -> NewRequest {
        let is_decisive = rule.is_some() && self.source.rule_for(&url).map(|rule| rule.name.as_str()) != rule;
        let meta =
            RequestMeta { rule: rule.map(String::from), start: self.meta.start, is_decisive, ..RequestMeta::default() };
        NewRequest { url, kind: RequestKind::Linked, data: self.data.with_payload(None), meta: Some(Arc::new(meta)) }
    }
}
