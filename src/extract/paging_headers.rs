//! Pagination in HTTP headers: `Link: rel="next"`, `X-Total-Count` and the like.

use std::sync::LazyLock;

use regex::Regex;

/// One parameter of a link, with its name and its value. A quoted value may hold any character.
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\s*;\s*([^\s=;,]*)\s*(?:=\s*("(?:[^"\\]|\\.)*"|[^;,]*))?"#).unwrap());
/// Headers that hold a listing's number of items, and of pages.
const TOTAL_HEADERS: [&str; 3] = ["x-total-count", "x-wp-total", "x-total"];

const PAGE_COUNT_HEADERS: [&str; 3] = ["x-total-pages", "x-wp-totalpages", "x-page-count"];

/// What a response's headers say of its listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PagingHeaders {
    /// The target of `Link: <…>; rel="next"`.
    pub next: Option<String>,
    pub(super) items: Option<u64>,
    pub(super) pages: Option<u64>,
}

impl PagingHeaders {
    /// Reads the paging headers of a response, or gives `None` if it has none.
    pub fn of(headers: &http::HeaderMap) -> Option<Self> {
        let number = |names: &[&str]| names.iter().find_map(|name| headers.get(*name)?.to_str().ok()?.parse().ok());
        let mut links = headers.get_all(http::header::LINK).iter();
        let next = links.find_map(|links| next_target(&String::from_utf8_lossy(links.as_bytes())));
        let found = Self { next, items: number(&TOTAL_HEADERS), pages: number(&PAGE_COUNT_HEADERS) };
        (found != Self::default()).then_some(found)
    }
}

/// The target of the link with `rel="next"`, by RFC 8288. One with an `anchor` is about some other page.
fn next_target(mut links: &str) -> Option<String> {
    loop {
        let (target, rest) = links.split_once('<')?.1.split_once('>')?;
        let mut parameters = Vec::new();
        links = rest;
        while let Some(found) = PARAMETER.captures(links) {
            parameters.push((found[1].to_ascii_lowercase(), found.get(2).map_or("", |value| value.as_str())));
            links = &links[found.get_match().end()..];
        }
        let value_of = |wanted: &str| parameters.iter().find(|(name, _)| name == wanted).map(|(_, value)| *value);
        let mut relations = value_of("rel").unwrap_or("").split(['"', '\'', ' ', '\t']);
        if relations.any(|relation| relation.eq_ignore_ascii_case("next")) && value_of("anchor").is_none() {
            return Some(target.trim().into());
        }
    }
}

#[test]
fn a_link_header_names_the_next_page_among_others() {
    for (links, next) in [
        (r#"</a?x=1,2>; rel="prev", </b>; title="x"; REL="next last""#, Some("/b")),
        ("</b>;rel=next, </c>;rel=last", Some("/b")),
        (r#"</a>; title="a \"; rel=next, <x>"; rel=prev, </b> ; rel = Next"#, Some("/b")),
        (r##"</a>; anchor="#comments"; rel=next, </c>; rel=last; rel=next"##, None),
        (r#"</next>; rel="preload"; title="next", </wp-json/>; rel="https://api.w.org/""#, None),
    ] {
        assert_eq!(next_target(links).as_deref(), next, "{links}");
    }
}
