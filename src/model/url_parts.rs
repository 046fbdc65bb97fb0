//! The parts of a canonical URL, found in its text without parsing it.

use super::url::CanonicalUrl;

/// A canonical URL's text, split as [`CanonicalUrl`] splits it.
#[derive(Clone, Copy, Debug)]
pub struct UrlParts<'a> {
    pub text: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> UrlParts<'a> {
    /// `text` must be that of a canonical URL, which has neither credentials nor a fragment.
    pub fn of(text: &'a str) -> Self {
        let (before_query, query) = text.split_once('?').unwrap_or((text, ""));
        let after_scheme = before_query.split_once('/').map_or("", |(_, rest)| rest.trim_start_matches('/'));
        let (host, path) = after_scheme.split_at(after_scheme.find('/').unwrap_or(after_scheme.len()));
        Self { text, host, path, query }
    }

    /// The path up to and including its last slash.
    pub fn directory(self) -> &'a str {
        &self.path[..self.path.rfind('/').map_or(0, |slash| slash + 1)]
    }
}

impl<'a> From<&'a CanonicalUrl> for UrlParts<'a> {
    fn from(url: &'a CanonicalUrl) -> Self {
        Self::of(url.as_str())
    }
}

#[test]
fn the_parts_are_those_of_the_parsed_url() {
    for text in ["http://h.example", "https://[::1]:8/a//b/?x=/?", "http://h.example//a?", "http://é.example/a b"] {
        let url = super::url::url(text);
        let parts = UrlParts::from(&url);
        assert_eq!(
            [parts.host, parts.path, parts.query, parts.directory()],
            [url.host(), url.path(), url.query(), url.directory()]
        );
    }
}
