//! The end of a CSS selector, which says what to take from each element: `@href`, `::attr(href)` or `::text`.

use std::sync::LazyLock;

use regex::Regex;

use super::brackets::outside_brackets;

static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?:(?:^|[^\\])(?<at>@(?<name>[\w:.-]+))|(?<attr>::attr\(\s*["']?(?<quoted>[\w:.-]+)["']?\s*\))|::text)$"#,
    )
    .unwrap()
});

/// What a selector takes from each element that it matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Take {
    /// The match as a whole.
    Match,
    /// The attribute with this name, which is in lower case.
    Attribute(String),
    /// The element's text, without that of its children.
    OwnText,
}

/// Splits a CSS selector into that of its elements, and what it takes from them.
pub(super) fn split(text: &str) -> Result<(String, Take), String> {
    let mut alternatives = Vec::new();
    let mut rest = text;
    while let Some(comma) = outside_brackets(rest, |c| c == ',') {
        alternatives.push(split_one(&rest[..comma]));
        rest = &rest[comma + 1..];
    }
    let (last, take) = split_one(rest);
    if alternatives.iter().any(|(_, own)| *own != Take::Match && *own != take) {
        return Err("each part of a selector must take the same, as in `h1::text, h2::text`".into());
    }
    let elements: Vec<_> = alternatives.into_iter().map(|(elements, _)| elements).chain([last]).collect();
    Ok((elements.join(",").trim().into(), take))
}

fn split_one(text: &str) -> (String, Take) {
    let text = text.trim_end();
    let Some(found) = ENDING.captures(text) else { return (text.into(), Take::Match) };
    let ending = found.name("at").or(found.name("attr")).unwrap_or(found.get_match());
    let elements = &text[..ending.start()];
    match found.name("name").or(found.name("quoted")) {
        // In Scrapy, `p ::attr(href)` is the attribute of `p` and of all that is in it.
        Some(name) if found.name("attr").is_some() && elements.ends_with(' ') && !elements.trim().is_empty() => {
            (format!("{}, {elements}*", elements.trim_end()), Take::Attribute(name.as_str().to_ascii_lowercase()))
        }
        Some(name) => (elements.into(), Take::Attribute(name.as_str().to_ascii_lowercase())),
        // In Scrapy, `p ::text` is the text of all that is in `p`.
        None if elements.ends_with(' ') => (elements.into(), Take::Match),
        None => (elements.strip_suffix(" *").unwrap_or(elements).into(), own_or_all(elements)),
    }
}

fn own_or_all(elements: &str) -> Take {
    if elements.ends_with(" *") { Take::Match } else { Take::OwnText }
}

#[test]
fn each_spelling_gives_its_elements_and_what_it_takes() {
    let attribute = |name: &str| Take::Attribute(name.into());
    for (text, elements, take) in [
        ("a@HREF", "a", attribute("href")),
        ("@xlink:href", "", attribute("xlink:href")),
        ("a::attr( 'href' )", "a", attribute("href")),
        ("p ::attr(href)", "p, p *", attribute("href")),
        ("h1, h2@id", "h1, h2", attribute("id")),
        ("h1::text, h2::text", "h1, h2", Take::OwnText),
        ("::text", "", Take::OwnText),
        ("p ::text", "p", Take::Match),
        ("p *::text", "p", Take::Match),
        (r".a\@b", r".a\@b", Take::Match),
        ("a[href='x@y.z, w']", "a[href='x@y.z, w']", Take::Match),
    ] {
        assert_eq!(split(text), Ok((elements.into(), take)), "{text}");
    }
    assert!(split("a::text, a::attr(href)").is_err());
}
