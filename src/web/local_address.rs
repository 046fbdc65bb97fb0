//! Addresses on this server that a browser may be sent back to.

use http::header::REFERER;
use http::{HeaderMap, Uri};

/// A path and a query. No browser can read it as the address of another site.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct LocalAddress(String);

impl Default for LocalAddress {
    fn default() -> Self {
        Self("/".into())
    }
}

impl LocalAddress {
    /// Accepts a path that starts with one slash. Browsers read `\` as `/`, and drop tabs and line breaks.
    pub fn parse(text: &str) -> Option<Self> {
        let is_path = text.starts_with('/') && !text[1..].starts_with(['/', '\\']);
        (is_path && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self(text.into()))
    }

    /// The address that a request has asked for, without its `token` parameter.
    pub fn of(uri: &Uri) -> Self {
        let is_token = |pair: &str| url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == "token");
        let rest: Vec<_> = uri.query().unwrap_or("").split('&').filter(|pair| !is_token(pair)).collect();
        let query = rest.join("&");
        let separator = if query.is_empty() { "" } else { "?" };
        Self::parse(&format!("/{}{separator}{query}", uri.path().trim_start_matches(['/', '\\']))).unwrap_or_default()
    }

    /// The page whose form has sent a request.
    pub fn of_referrer(headers: &HeaderMap) -> Option<Self> {
        let uri = Uri::try_from(headers.get(REFERER)?.as_bytes()).ok()?;
        Some(Self::of(&uri))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_on_this_server_is_accepted() {
        for text in ["/", "/jobs/1/records?q=a%20b&after=1-2", "/jobs?source=https://a.example/"] {
            assert_eq!(LocalAddress::parse(text).unwrap().as_str(), text);
        }
        for text in
            ["", "jobs", "https://a.example/", "//a.example", "/\\a.example", "/\t/a.example", "/a\r\nb: c", "/é"]
        {
            assert_eq!(LocalAddress::parse(text), None, "{text}");
        }
    }
}
