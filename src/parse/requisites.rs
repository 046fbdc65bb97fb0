//! The files that a page or a style sheet needs in order to be shown: styles, scripts, images, fonts and frames.

use cssparser::{ParseError, Parser, Token as Css};

use super::tokens::{Name, Tag, Token, Tokens};

/// How deep CSS blocks are searched. The parser recurses, and real style sheets nest only a few levels.
const MAX_CSS_NESTING: usize = 32;
const NEEDED_RELATIONS: [&str; 7] =
    ["stylesheet", "icon", "apple-touch-icon", "mask-icon", "manifest", "preload", "modulepreload"];

/// A file that a page needs. Its `href` is as it was written, and so may be relative.
#[derive(Debug, PartialEq, Eq)]
pub struct Requisite {
    pub href: String,
    /// It is a page, which a crawl may also follow as a link.
    pub is_frame: bool,
}

pub fn of_page(html: &str, xml: bool) -> Vec<Requisite> {
    let mut found = Vec::new();
    for token in Tokens::new(html, xml) {
        add_from(token, &mut found);
    }
    found
}

/// Adds the files that one token of a page names.
#[inline]
pub fn add_from(token: Token<'_>, found: &mut Vec<Requisite>) {
    match token {
        Token::Start(tag) => add_from_tag(tag, found),
        Token::Raw(Name::Style, css) => found.extend(of_style(css)),
        _ => {}
    }
}

fn add_from_tag(tag: Tag<'_>, found: &mut Vec<Requisite>) {
    let is_frame = matches!(tag.name, Name::Frame | Name::Iframe);
    let requisite = |href: &str| Some(Requisite { href: href.into(), is_frame }).filter(Requisite::needs_fetching);
    let url_attributes = url_attributes(tag);
    for (name, value) in tag.attributes() {
        let is = |names: &[&str]| names.iter().any(|one| one.eq_ignore_ascii_case(name));
        let value = || htmlize::unescape_attribute(value);
        if is(&["style"]) {
            found.extend(of_style(&value()));
        } else if is(&["srcset", "data-srcset", "imagesrcset"]) {
            found.extend(srcset_candidates(&value()).filter_map(|(href, _)| requisite(href)));
        } else if is(&["background"]) || is(url_attributes) {
            found.extend(requisite(&value()));
        }
    }
}

/// The attributes by which this element loads something.
fn url_attributes(tag: Tag<'_>) -> &'static [&'static str] {
    let is_needed = |relation: &str| NEEDED_RELATIONS.iter().any(|needed| needed.eq_ignore_ascii_case(relation));
    match tag.name {
        Name::Script | Name::Input | Name::Frame | Name::Iframe => &["src"],
        Name::Img => &["src", "data-src"],
        Name::Media => &["src", "data-src", "poster", "data", "href", "xlink:href"],
        Name::Link if tag.attribute("rel").is_some_and(|all| all.split_ascii_whitespace().any(is_needed)) => &["href"],
        _ => &[],
    }
}

/// The URLs of a `srcset`, each with its descriptor. A URL may hold commas, but not end in one.
pub(super) fn srcset_candidates(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        let (url, after) = rest.split_at(rest.find(|c: char| c.is_ascii_whitespace()).unwrap_or(rest.len()));
        let (descriptor, next) =
            if url.ends_with(',') { ("", after) } else { after.split_once(',').unwrap_or((after, "")) };
        rest = next;
        (!url.is_empty()).then(|| (url.trim_end_matches(','), descriptor))
    })
}

pub fn of_style(css: &str) -> Vec<Requisite> {
    let mut found = Vec::new();
    read_block(&mut Parser::new(css), false, 0, &mut found);
    found.into_iter().map(|href| Requisite { href, is_frame: false }).filter(Requisite::needs_fetching).collect()
}

fn read_block(parser: &mut Parser<'_>, holds_urls: bool, depth: usize, found: &mut Vec<String>) {
    let mut rule = String::new();
    while let Ok(token) = parser.next().cloned() {
        let nested_holds_urls = match &token {
            Css::AtKeyword(name) => {
                rule = name.to_ascii_lowercase();
                continue;
            }
            // The URL of a namespace is only a name, and is never loaded.
            Css::UnquotedUrl(_) | Css::Function(_) | Css::Ident(_) if rule == "namespace" => continue,
            Css::UnquotedUrl(url) => {
                found.push(url.to_string());
                None
            }
            Css::QuotedString(url) => {
                if holds_urls || rule == "import" {
                    found.push(url.to_string());
                }
                None
            }
            Css::Function(name) => {
                Some(["url", "src", "image-set", "-webkit-image-set"].contains(&&*name.to_ascii_lowercase()))
            }
            Css::CurlyBracketBlock | Css::ParenthesisBlock => Some(false),
            _ => None,
        };
        rule.clear();
        if depth < MAX_CSS_NESTING
            && let Some(holds_urls) = nested_holds_urls
        {
            let _infallible = parser.parse_nested_block(|inner| {
                read_block(inner, holds_urls, depth + 1, found);
                Ok::<_, ParseError<()>>(())
            });
        }
    }
}

impl Requisite {
    fn needs_fetching(&self) -> bool {
        let href = self.href.trim_ascii();
        !(href.is_empty() || href.starts_with('#') || href.starts_with("data:"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hrefs(found: Vec<Requisite>) -> String {
        found.into_iter().map(|one| one.href).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_page_needs_its_styles_scripts_and_pictures_but_not_its_links() {
        let html = "<link rel='alternate Stylesheet' href=a.css><link rel=canonical href=no><a href=no>\
            <script src='b.js?x=1&amp;y=2'></script><script>'<img src=no>'</script><!-- <img src=no> -->\
            <img src=data:x srcset='c,1.png 1x,d.png, e.png 2x'><video poster=f.jpg><source src=g.mp4></video>\
            <p style='background:url(&quot;h.png&quot;)'><style>p{background:url(i.png)}</style><svg><use href=#no /></svg>";
        assert_eq!(hrefs(of_page(html, false)), "a.css b.js?x=1&y=2 c,1.png d.png e.png f.jpg g.mp4 h.png i.png");
    }

    #[test]
    fn a_style_sheet_needs_its_imports_and_urls() {
        let css = "@import 'a.css'; @IMPORT url(b.css) screen; @namespace svg url(no); /* url(no) */\
            @media print { p { content: 'url(no)'; background: image-set('c.png' 1x, url(\"d\\).png\") 2x) } }\
            @font-face { src: URL( e.woff ) format('woff'), url(data:no) }";
        assert_eq!(hrefs(of_style(css)), "a.css b.css c.png d).png e.woff");
        assert_eq!(hrefs(of_style(&("{(".repeat(100_000) + "url(deep)"))), "");
    }
}
