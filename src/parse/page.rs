//! An HTML page's title and links, as a browser would read them.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use foldhash::{HashSet, HashSetExt};
use url::Url;

use super::bounded::{Limits, too_complex};
use super::tokens::{Name, Tag, Token, Tokens};
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::model::trap::VisibleContent;
use crate::model::units::size;
use crate::model::url::route;

/// The default limit on a page's distinct links. It grows with [`Limits`], as the limit on their bytes does.
pub const MAX_LINKS: usize = 1_000_000;
const MAX_LINK_BYTES: usize = 128 << 20;
/// The length at which a title is cut. One that is never closed would run to the end of the page.
const MAX_TITLE_CHARS: usize = 2000;

/// A page's title and links, read from its tokens without building a tree.
#[derive(Debug)]
pub struct Document<'a> {
    pub title: Option<String>,
    /// Where a meta refresh leads.
    refresh: Option<String>,
    base: Option<Cow<'a, str>>,
    /// Its distinct links as they are written, in page order, and without any fragment that is not a route.
    hrefs: Vec<Cow<'a, str>>,
    /// The number of its `a` elements.
    pub anchors: usize,
    tokens: Tokens<'a>,
}

impl<'a> Document<'a> {
    pub fn read(html: &'a str, xml: bool, limits: Limits) -> Result<Self, Failure> {
        Self::read_with(html, xml, limits, |_| ())
    }

    /// Like [`Self::read`]. It also shows each token to `visit`, which saves the caller a pass of its own.
    pub fn read_with(
        html: &'a str,
        xml: bool,
        limits: Limits,
        mut visit: impl FnMut(Token<'a>),
    ) -> Result<Self, Failure> {
        let max_links = limits.scale(MAX_LINKS);
        let tokens = Tokens::new(html, xml);
        let mut page =
            Self { title: None, refresh: None, base: None, hrefs: Vec::new(), anchors: 0, tokens: tokens.clone() };
        let mut distinct = HashSet::with_capacity(html.len().min(1 << 20) / 256);
        let mut open_templates = 0_usize;
        for token in tokens {
            visit(token);
            match token {
                Token::Start(tag) if tag.name == Name::Template => {
                    // A template's content is not part of the page, unless it is a shadow root.
                    let is_inert = open_templates > 0 || tag.attribute("shadowrootmode").is_none();
                    if is_inert {
                        open_templates += 1;
                    }
                }
                Token::End(Name::Template) => open_templates = open_templates.saturating_sub(1),
                _ if open_templates > 0 => {}
                Token::Raw(Name::Title, text) if page.title.is_none() => page.title = Some(title(text)),
                Token::Start(tag) => {
                    page.anchors += usize::from(tag.name == Name::A);
                    let Some(href) = page.read_tag(tag) else { continue };
                    let href = if memchr::memchr2(b'&', b'#', href.as_bytes()).is_some() {
                        without_fragment(htmlize::unescape_attribute(href))
                    } else {
                        href.into()
                    };
                    if distinct.insert(href.clone()) {
                        page.hrefs.push(href);
                    }
                    if page.hrefs.len() > max_links {
                        return Err(too_complex(format_args!("more than {max_links} different links")));
                    }
                }
                _ => {}
            }
        }
        Ok(page)
    }

    /// Notes what a tag says about the page, and returns the link that it holds.
    fn read_tag(&mut self, tag: Tag<'a>) -> Option<&'a str> {
        let is = |attribute, values: &[&str]| {
            let mut words = tag.attribute(attribute).unwrap_or("").split_ascii_whitespace();
            words.any(|word| values.iter().any(|value| value.eq_ignore_ascii_case(word)))
        };
        match tag.name {
            Name::A | Name::Area => return tag.attribute("href").or_else(|| tag.attribute("xlink:href")),
            Name::Frame | Name::Iframe => return tag.attribute("src"),
            Name::Link if is("rel", &["next", "prev"]) => return tag.attribute("href"),
            Name::Base if self.base.is_none() => self.base = tag.attribute("href").map(htmlize::unescape_attribute),
            Name::Meta if is("http-equiv", &["refresh"]) => {
                self.refresh_to(&htmlize::unescape_attribute(tag.attribute("content")?));
            }
            _ => {}
        }
        None
    }

    /// Notes a `Refresh` header or a meta refresh, such as `0; url=/new`. Only the first that has a URL counts.
    pub fn refresh_to(&mut self, instruction: &str) {
        if self.refresh.is_none() {
            self.refresh = refresh_target(instruction).map(String::from);
        }
    }

    pub fn has_links(&self) -> bool {
        !self.hrefs.is_empty() || self.refresh.is_some()
    }

    /// Returns its links as they are written, or `None` if it also has a refresh.
    pub fn hrefs(&self) -> Option<&[Cow<'a, str>]> {
        self.refresh.is_none().then_some(&self.hrefs)
    }

    /// Returns its links as they are written, without the target of any refresh.
    pub fn all_hrefs(&self) -> &[Cow<'a, str>] {
        &self.hrefs
    }

    /// The target of a refresh, and the other links, made absolute. Those that cannot be are left out.
    pub fn links(&self, page: &Url, encoding: &'static Encoding) -> (Option<Url>, impl Iterator<Item = Url>) {
        let base = self.base(page, encoding);
        let refresh = self.refresh.as_ref().and_then(|href| resolve(&base, href, encoding));
        (refresh, self.hrefs.iter().filter_map(move |href| resolve(&base, href, encoding)))
    }

    pub fn check_links(&self, page: &Url, limits: Limits) -> Result<(), Failure> {
        check_base(page.as_str().len() + self.base.as_ref().map_or(0, |base| base.len()), self.hrefs.len(), limits)
    }

    /// What its relative links start from.
    pub fn base(&self, page: &Url, encoding: &'static Encoding) -> Url {
        let base = self.base.as_ref().and_then(|base| resolve(page, base, encoding));
        base.filter(|base| !base.cannot_be_a_base()).unwrap_or_else(|| page.clone())
    }

    /// Whether it seems to be built by its scripts.
    pub fn is_mostly_script(&self) -> bool {
        /// The size that is assumed for an external script.
        const EXTERNAL_SCRIPT_BYTES: usize = 1000;
        let mut text = 0;
        let mut script = 0;
        for content in self.content() {
            match content {
                VisibleContent::Text(more) | VisibleContent::LinkText(more) => text += more.trim_ascii().len(),
                VisibleContent::Script("") => script += EXTERNAL_SCRIPT_BYTES,
                VisibleContent::Script(more) => script += more.len(),
                VisibleContent::Embedded(_) => {}
            }
        }
        script > if text < 500 { text } else { 20 * text }
    }

    /// What a reader sees, in order.
    pub fn content(&self) -> impl Iterator<Item = VisibleContent<'a>> + Clone {
        let mut in_link = false;
        self.tokens.clone().filter_map(move |token| match token {
            Token::Start(Tag { name: Name::A, .. }) | Token::End(Name::A) => {
                in_link = matches!(token, Token::Start(_));
                None
            }
            Token::Start(tag) if matches!(tag.name, Name::Img | Name::Iframe | Name::Media) => {
                ["data-src", "src", "data"].iter().find_map(|name| tag.attribute(name)).map(VisibleContent::Embedded)
            }
            Token::Raw(Name::Script, script) => Some(VisibleContent::Script(script)),
            Token::Text(text) if in_link => Some(VisibleContent::LinkText(text)),
            Token::Text(text) | Token::Raw(Name::Title, text) => Some(VisibleContent::Text(text)),
            _ => None,
        })
    }
}

/// Fails if a page's links would be too large once they are absolute. Each repeats its base, so they can far outgrow
/// the page.
pub fn check_base(base_bytes: usize, links: usize, limits: Limits) -> Result<(), Failure> {
    let max_bytes = limits.scale(MAX_LINK_BYTES);
    if base_bytes.saturating_mul(links) > max_bytes {
        let detail =
            format!("its {links} links, from a base of {base_bytes} bytes, come to over {}", size(max_bytes as u64));
        return Err(Failure::new(Reason::TooLarge, detail));
    }
    Ok(())
}

/// Makes a link absolute. Its query is put in the page's own encoding, as a browser would send it.
pub fn resolve(base: &Url, href: &str, encoding: &'static Encoding) -> Option<Url> {
    let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|text| encoding.encode(text).0;
    Url::options().base_url(Some(base)).encoding_override((encoding != UTF_8).then_some(encode)).parse(href).ok()
}

fn title(raw: &str) -> String {
    let text = htmlize::unescape(clip(raw.trim_ascii(), 16 * MAX_TITLE_CHARS)).replace('\0', "\u{fffd}");
    clip(&text.split_ascii_whitespace().collect::<Vec<_>>().join(" "), MAX_TITLE_CHARS).into_owned()
}

fn without_fragment(href: Cow<'_, str>) -> Cow<'_, str> {
    match (memchr::memchr(b'#', href.as_bytes()), href) {
        // Spaces before a `#` are part of the URL, and would be trimmed without it.
        (Some(hash), href) if href[..hash].ends_with(|c| c <= ' ') => href,
        (Some(_), href) if route(&href).is_some() => href,
        (Some(hash), Cow::Borrowed(href)) => Cow::Borrowed(&href[..hash]),
        (Some(hash), Cow::Owned(href)) => Cow::Owned(href[..hash].into()),
        (None, href) => href,
    }
}

fn refresh_target(instruction: &str) -> Option<&str> {
    let instruction = instruction.trim_ascii();
    let rest = instruction.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    if rest.len() == instruction.len() || !rest.starts_with(|c: char| c == ';' || c == ',' || c.is_ascii_whitespace()) {
        return None;
    }
    let rest = rest.trim_ascii_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_ascii_start();
    let labelled = rest.split_once('=').filter(|(label, _)| label.trim_ascii_end().eq_ignore_ascii_case("url"));
    let target = labelled.map_or(rest, |(_, target)| target.trim_ascii_start());
    match target.chars().next()? {
        quote @ ('"' | '\'') => target[1..].split(quote).next(),
        _ => Some(target),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn links_in(html: &str, encoding: &'static Encoding) -> Vec<String> {
        let page = Document::read(html, false, Limits::default()).unwrap();
        let url = "http://h.example/dir/page".parse().unwrap();
        let (refresh, links) = page.links(&url, encoding);
        refresh.into_iter().chain(links).map(|url| url.as_str().trim_start_matches("http://h.example").into()).collect()
    }

    fn links(html: &str) -> Vec<String> {
        links_in(html, UTF_8)
    }

    #[test]
    fn links_come_from_anchors_maps_and_frames() {
        let html = "<A HREF=a><area href='b'><frame src=c><iframe src=d></iframe><link rel=next href=e>\
                    <link rel=stylesheet href=no><img src=no><noscript><a href=f></noscript>";
        assert_eq!(links(html), ["/dir/a", "/dir/b", "/dir/c", "/dir/d", "/dir/e", "/dir/f"]);
    }

    #[test]
    fn the_first_base_applies_to_the_whole_page() {
        assert_eq!(links("<a href=a><base target=x><base href=/one/><base href=/two/>"), ["/one/a"]);
        assert_eq!(links("<base href='javascript:x'><a href=a>"), ["/dir/a"]);
    }

    #[test]
    fn entities_and_white_space_are_read_as_in_a_browser() {
        assert_eq!(links("<a href=' \n/a?x=1&amp;y=2&copy=3&#38;z#top '>"), ["/a?x=1&y=2&copy=3&z"]);
        assert_eq!(links(r"<a href='\a\b'><a href='/c #d'>"), ["/a/b", "/c%20#d"]);
    }

    #[test]
    fn a_query_is_encoded_like_its_page() {
        assert_eq!(links_in("<a href='/я?q=я'>", encoding_rs::WINDOWS_1251), ["/%D1%8F?q=%FF"]);
    }

    #[test]
    fn a_refresh_is_read_in_all_its_forms() {
        for content in ["0;url=/new", " 5 , URL = '/new' x", "0.5 /new", "0; url=&quot;/new"] {
            assert_eq!(links(&format!("<meta http-equiv=Refresh content=\"{content}\">")), ["/new"], "{content}");
        }
        assert!(links("<meta http-equiv=refresh content=30><meta http-equiv=refresh content='url=/x'>").is_empty());
    }

    #[test]
    fn the_title_is_the_documents_own() {
        let title = |html| Document::read(html, false, Limits::default()).unwrap().title;
        assert_eq!(
            title("<svg><title>icon</title></svg><title>\n A &amp; <b>\tB </title><title>2"),
            Some("A & <b> B".into())
        );
        assert_eq!(title("<p>none"), None);
    }

    #[test]
    fn xhtml_may_close_a_script_in_its_own_tag() {
        let html = "<script src='x'/><a href='a'/>";
        assert!(Document::read(html, true, Limits::default()).unwrap().has_links());
        assert!(!Document::read(html, false, Limits::default()).unwrap().has_links());
    }

    #[test]
    fn too_many_links_are_refused_rather_than_cut() {
        let html: String =
            (0..=MAX_LINKS / 1000).flat_map(|n| ["<a href=".into(), n.to_string(), ">".into()]).collect();
        assert_eq!(Document::read(&html, false, Limits::divided_by(1000)).unwrap_err().reason, Reason::TooComplex);
    }

    const PIECES: &[&str] = &[
        "<a href=",
        "<a href=\"",
        "<A\nHREF = '",
        "<a ",
        " href=",
        "<a/href=",
        "x",
        "y",
        "é",
        "\"",
        "'",
        ">",
        "/>",
        "<",
        "</",
        " ",
        "=",
        "/",
        "&amp;",
        "&lt",
        "<!--",
        "-->",
        "--!>",
        "-",
        "<!",
        "<?",
        "<![CDATA[",
        "]]>",
        "<script>",
        "<SCRIPT ",
        "</script>",
        "</script",
        "<style>",
        "</style >",
        "<title>",
        "</title>",
        "<textarea>",
        "</textarea>",
        "<xmp>",
        "</xmp>",
        "<iframe>",
        "</iframe>",
        "<template>",
        "</template>",
        "<p>",
        "</a>",
        "<div title=\"",
        "<a href=z>",
        "<svg><title>t</title><style/></svg>",
    ];

    proptest! {
        #![proptest_config(crate::seeded(20_000))]

        #[test]
        fn agrees_with_a_full_parser(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24)) {
            let html = pieces.concat();
            let page = Document::read(&html, false, Limits::default()).unwrap();
            let tree = dom_query::Document::from(html.as_str());
            let expected: HashSet<String> =
                tree.select("a[href]").iter().map(|link| link.attr("href").unwrap().to_string()).collect();
            prop_assert_eq!(page.hrefs.iter().map(ToString::to_string).collect::<HashSet<_>>(), expected, "{}", html);
            let title = tree.select("title:not(svg title)").iter().next().map(|title| title.text());
            let title = title.map(|text| text.split_ascii_whitespace().collect::<Vec<_>>().join(" "));
            prop_assert_eq!(page.title, title, "{}", html);
        }
    }
}
