//! Canonical URLs, and the identity of a request.

use std::borrow::Cow;
use std::fmt;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

/// The longest URL that is requested. Common servers refuse longer ones, so those are only recorded.
pub const MAX_URL_BYTES: usize = 8000;
/// The longest name that DNS allows.
const MAX_HOST_BYTES: usize = 254;

/// Parameters that tell a site who is visiting, never which page is wanted.
const TRACKING: &[&str] = &[
    "_ga",
    "_gl",
    "_hsenc",
    "_hsmi",
    "dclid",
    "fbclid",
    "gad_source",
    "gbraid",
    "gclid",
    "gclsrc",
    "igshid",
    "mc_cid",
    "mc_eid",
    "mkt_tok",
    "msclkid",
    "srsltid",
    "ttclid",
    "twclid",
    "wbraid",
    "yclid",
];
const SESSION_IDS: &[&str] = &["cfid", "cftoken", "jsessionid", "oscsid", "phpsessid", "zenid"];
const NOISE_PREFIXES: &[&str] = &["utm_", "aspsessionid"];

/// An http or https URL in the one spelling by which a crawl knows it.
///
/// Only changes that cannot lead to another page are made, so the order of parameters, the case of
/// the path and a trailing slash all stay as they are. It has no fragment, except for the route of a rendered page.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CanonicalUrl(Url);

/// Why some text is not a URL that can be crawled.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadUrl {
    #[error("not a URL ({0})")]
    Syntax(#[from] url::ParseError),
    #[error("not a URL")]
    NoHost,
    #[error("not an http or https URL")]
    Scheme,
    #[error("it holds a user name or password, which would be stored; send those with --header")]
    Credentials,
    #[error("longer than {MAX_URL_BYTES} bytes")]
    TooLong,
    #[error(
        "the route after its # is never sent to the server, so the wrong page would be read; remove that part, or use a browser"
    )]
    Route,
}

impl CanonicalUrl {
    /// Canonicalises `url`, dropping the parameters named in `strip` beside the well-known ones.
    pub fn new(mut url: Url, strip: &[String]) -> Result<Self, BadUrl> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(BadUrl::Scheme);
        }
        if url.host_str().is_some_and(|host| host.len() > MAX_HOST_BYTES) {
            return Err(BadUrl::NoHost);
        }
        drop_unsent_parts(&mut url);
        if memchr::memchr2(b'%', b';', url.path().as_bytes()).is_some() {
            // Twice, since a stray `%` in a session id keeps the rest of the path from being normalised.
            let normalise = |path: &str| without_session_ids(&normalise_escapes(path));
            url.set_path(&normalise(&normalise(url.path())));
        }
        if let Some(query) = url.query() {
            let kept: Vec<_> = query.split('&').map(normalise_escapes).filter(|pair| !is_noise(pair, strip)).collect();
            let kept = kept.join("&");
            url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
        }
        Ok(Self(url))
    }

    /// Reads a URL that a person wrote. One without a scheme is https, if it starts with a host.
    pub fn typed(text: &str, strip: &[String]) -> Result<Self, BadUrl> {
        let has_scheme = text.split_once(":/").is_some_and(|(scheme, _)| !scheme.contains(['/', '.', '?']));
        let url = if has_scheme {
            Url::parse(text)?
        } else {
            let bare = text.strip_prefix("//").unwrap_or(text);
            match Url::parse(&format!("https://{bare}")) {
                Ok(url) if starts_with_host(bare, &url) => url,
                _ => return Err(BadUrl::NoHost),
            }
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(if has_scheme { BadUrl::Credentials } else { BadUrl::NoHost });
        }
        let url = Self::new(url, strip)?;
        if url.as_str().len() > MAX_URL_BYTES { Err(BadUrl::TooLong) } else { Ok(url) }
    }

    /// Reads a URL that a person wants crawled. One with a route is refused, since another page would be fetched.
    pub fn seed(text: &str, strip: &[String]) -> Result<Self, BadUrl> {
        let url = Self::typed(text, strip)?;
        if route(text).is_some() { Err(BadUrl::Route) } else { Ok(url) }
    }

    /// This URL as a field's value: with the route or other fragment of `original`, which it is the canonical form of.
    pub fn with_route_of(&self, original: &str) -> String {
        match fragment(original) {
            Some(fragment) => self.clone().with_fragment(fragment).into(),
            None => self.to_string(),
        }
    }

    /// The URL of the page that a browser shows for the route in `href`, if that has one.
    pub fn with_route_in(self, href: &str) -> Self {
        match route(href) {
            Some(route) => self.with_fragment(route),
            None => self,
        }
    }

    fn with_fragment(mut self, fragment: &str) -> Self {
        self.0.set_fragment(Some(fragment));
        let normal = normalise_escapes(self.0.fragment().unwrap_or("")).into_owned();
        self.0.set_fragment(Some(&normal));
        self
    }

    pub fn without_route(mut self) -> Self {
        self.0.set_fragment(None);
        self
    }

    pub fn has_route(&self) -> bool {
        self.0.fragment().is_some()
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn as_url(&self) -> &Url {
        &self.0
    }

    /// The host, with its port unless that is the scheme's own: the unit of politeness.
    pub fn host(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    /// Scheme, host and port: what robots.txt and a user's headers apply to.
    pub fn origin(&self) -> &str {
        &self.0[..Position::AfterPort]
    }

    pub fn path(&self) -> &str {
        self.0.path()
    }

    /// The path up to and including its last slash.
    pub fn directory(&self) -> &str {
        let path = self.path();
        &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
    }

    pub fn query(&self) -> &str {
        self.0.query().unwrap_or("")
    }

    /// Whether its host could exist. This tells a host from a file name such as `urls.txt`, which is well-formed too.
    pub fn has_real_host(&self) -> bool {
        let is_known = |name: &str| psl::suffix(name.as_bytes()).is_some_and(|suffix| suffix.is_known());
        self.0.domain().is_none_or(|name| is_known(name) || super::address::is_under(name, "localhost"))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.as_str().as_bytes())
    }
}

/// The fragment of a URL, if it tells a script which page to show, as `#/item/7`, `#!item=7` and `#id=7` do.
pub fn route(url: &str) -> Option<&str> {
    fragment(url).filter(|it| it.starts_with(['/', '!']) || it.strip_prefix("id=").is_some_and(|id| !id.is_empty()))
}

/// The fragment of a URL, unless that is empty or only marks the start of a route.
pub fn fragment(url: &str) -> Option<&str> {
    let (_, fragment) = url.trim_end().split_once('#')?;
    (!fragment.trim_start_matches(['/', '!']).is_empty()).then_some(fragment)
}

/// Removes the fragment, and credentials, which must not reach the store.
pub fn drop_unsent_parts(url: &mut Url) {
    url.set_fragment(None);
    if !url.username().is_empty() || url.password().is_some() {
        // Both fail only on a URL without a host, which cannot hold credentials.
        let _ = url.set_username("");
        let _ = url.set_password(None);
    }
}

/// Whether text without a scheme starts with a plausible host. The URL parser alone accepts nearly any word or number.
fn starts_with_host(text: &str, url: &Url) -> bool {
    match url.host() {
        _ if text.starts_with(['/', '\\', '.']) => false,
        Some(url::Host::Domain(name)) => match name.trim_end_matches('.').rsplit_once('.') {
            Some((_, top)) => top.starts_with("xn--") || top.len() > 1 && top.bytes().all(|b| b.is_ascii_alphabetic()),
            None => name == "localhost",
        },
        Some(url::Host::Ipv4(address)) => text.starts_with(&address.to_string()),
        Some(url::Host::Ipv6(_)) => true,
        None => false,
    }
}

/// Upper-cases percent escapes, and decodes those that RFC 3986 calls unreserved.
pub fn normalise_escapes(text: &str) -> Cow<'_, str> {
    // Decoding after a stray `%` could make up an escape that was not there.
    let well_formed = text.split('%').skip(1).all(|part| escaped_byte(part).is_some());
    if !text.contains('%') || !well_formed {
        return Cow::Borrowed(text);
    }
    let mut parts = text.split('%');
    let mut normal = String::from(parts.next().unwrap_or(""));
    for part in parts {
        match escaped_byte(part) {
            Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => normal.push(byte.into()),
            _ => normal.extend(["%", &part[..2].to_ascii_uppercase()]),
        }
        normal.push_str(&part[2..]);
    }
    Cow::Owned(normal)
}

fn escaped_byte(after_percent: &str) -> Option<u8> {
    let digits = after_percent.get(..2).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))?;
    u8::from_str_radix(digits, 16).ok()
}

/// Removes session ids from a path. Java servers put them there, as in `/item;jsessionid=AB12`.
fn without_session_ids(path: &str) -> String {
    let is_session = |part: &str| {
        part.split_once('=').is_some_and(|(name, _)| SESSION_IDS.iter().any(|id| id.eq_ignore_ascii_case(name)))
    };
    let segments = path.split('/').map(|segment| {
        let parts = segment.split(';').enumerate().filter(|&(index, part)| index == 0 || !is_session(part));
        parts.map(|(_, part)| part).collect::<Vec<_>>().join(";")
    });
    segments.collect::<Vec<_>>().join("/")
}

fn is_noise(pair: &str, strip: &[String]) -> bool {
    let name = pair.split('=').next().unwrap_or(pair);
    let starts_with = |prefix: &&str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    pair.is_empty()
        || NOISE_PREFIXES.iter().any(starts_with)
        || TRACKING.iter().chain(SESSION_IDS).any(|noise| noise.eq_ignore_ascii_case(name))
        || strip.iter().any(|noise| *noise == percent_encoding::percent_decode_str(name).decode_utf8_lossy())
}

impl fmt::Display for CanonicalUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl From<CanonicalUrl> for String {
    fn from(url: CanonicalUrl) -> Self {
        url.0.into()
    }
}

impl TryFrom<String> for CanonicalUrl {
    type Error = url::ParseError;

    /// Reads back a stored URL as it is, so that its identity outlives changes to the rules above.
    fn try_from(stored: String) -> Result<Self, Self::Error> {
        Url::parse(&stored).map(Self)
    }
}

/// The identity of a request or a record: 128 bits of SHA-256. No crawl is large enough for an accidental collision,
/// and no site can craft one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    pub fn of(bytes: &[u8]) -> Self {
        let mut half = [0; 16];
        half.copy_from_slice(&digest(&SHA256, bytes).as_ref()[..16]);
        Self(half)
    }

    /// The first 64 bits, for sets that are too small for a collision.
    pub fn short(self) -> u64 {
        u64::try_from(u128::from_be_bytes(self.0) >> 64).unwrap_or_default()
    }
}

/// A URL for a test to use.
#[cfg(test)]
pub fn url(text: &str) -> CanonicalUrl {
    CanonicalUrl::typed(text, &[]).unwrap()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_page_agree() {
        for spelling in [
            "HTTP://Shop.Example:80/a",
            "http://shop.example/a#top",
            "http://shop.example/x/../a",
            "http://shop.example/%61?",
            "http://shop.example/a?utm_source=x&FBCLID=1&",
            "http://shop.example/a;jsessionid=AB12.node3",
        ] {
            assert_eq!(url(spelling).as_str(), "http://shop.example/a", "{spelling}");
        }
        assert_eq!(url("http://h.example/i;JSESSIONID=1;v=2?id=7&PHPSESSID=9").as_str(), "http://h.example/i;v=2?id=7");
        assert_eq!(url("http://h.example/é%2f?q=%c3%a9").as_str(), "http://h.example/%C3%A9%2F?q=%C3%A9");
    }

    #[test]
    fn different_pages_stay_distinct() {
        let paths = ["/a", "/a/", "/A", "/a?id=1", "/a?id=2", "/a?sid=1", "/a%2Fb", "/a/b", "/a//b", "/a?x", "/a?x="];
        let prints: std::collections::HashSet<_> =
            paths.iter().map(|path| url(&format!("http://h.example{path}")).fingerprint()).collect();
        assert_eq!(prints.len(), paths.len());
    }

    #[test]
    fn a_route_is_part_of_a_value_and_not_of_a_request() {
        let cases = [
            ("#/item/7", "#/item/7"),
            ("#!item=7", "#!item=7"),
            ("#!/é %61?x=1#y", "#!/%C3%A9%20a?x=1#y"),
            ("#top", ""),
            ("#/", ""),
            ("#!", ""),
            ("#!/", ""),
        ];
        for (fragment, kept) in cases {
            let text = format!("http://h.example/app?utm_source=x{fragment}");
            assert_eq!(url(&text).as_str(), "http://h.example/app");
            let value = if route(&text).is_some() { url(&text).with_route_of(&text) } else { url(&text).to_string() };
            assert_eq!(value, format!("http://h.example/app{kept}"));
            assert_eq!(CanonicalUrl::seed(&text, &[]).err(), (!kept.is_empty()).then_some(BadUrl::Route));
        }
    }

    #[test]
    fn the_users_own_parameters_are_stripped() {
        let strip = ["ref[]".to_owned()];
        let url = CanonicalUrl::typed("h.example/?ref%5B%5D=1&id=2", &strip).unwrap();
        assert_eq!(url.as_str(), "https://h.example/?id=2");
    }

    #[test]
    fn a_missing_scheme_means_https_only_before_a_host() {
        for host in ["shop.example/x", "localhost:8443/x", "127.0.0.1:81/x", "[::1]/x", "//a.example/x", "пример.рф/x"]
        {
            assert!(url(host).as_str().starts_with("https://"), "{host}");
        }
        assert_eq!(url("a.example/?to=http://b.example/").host(), "a.example");
        for rubbish in
            ["hello", "not a url", "12", "3.14", "/a.html", "./a.html", "me@shop.example", "mailto:a@b.example"]
        {
            assert_eq!(CanonicalUrl::typed(rubbish, &[]), Err(BadUrl::NoHost), "{rubbish}");
        }
        assert_eq!(CanonicalUrl::typed("ftp://a.example/", &[]), Err(BadUrl::Scheme));
        assert_eq!(CanonicalUrl::typed("http://me:secret@a.example/", &[]), Err(BadUrl::Credentials));
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn canonical_form_is_a_fixed_point(tail in "(/|\\.|%|2e|2F|41|5|;|=|&|\\?|#|a|é| |jsessionid|utm_x){0,14}") {
            let once = url(&format!("http://h.example/{tail}"));
            prop_assert_eq!(url(once.as_str()), once);
        }
    }
}
