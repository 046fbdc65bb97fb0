//! A fast way to recognise a known link without parsing it. Most links on most pages are known already.
//!
//! A link is joined to its base as plain text. If that is, to the letter, a canonical URL which the job has, then
//! parsing would have given the same. If not, nothing is concluded.

use url::{Position, Url};

use crate::model::url::Fingerprint;

pub struct HrefJoiner<'a> {
    origin: &'a str,
    /// The base's path, from its first slash to its last.
    directory: &'a str,
    joined: String,
}

impl<'a> HrefJoiner<'a> {
    pub fn from(base: &'a Url) -> Self {
        let directory = &base.path()[..base.path().rfind('/').map_or(0, |slash| slash + 1)];
        Self { origin: &base[..Position::BeforePath], directory, joined: String::new() }
    }

    /// The fingerprint that `href` has, if joining it as text gives a canonical URL.
    pub fn guess(&mut self, href: &str) -> Option<Fingerprint> {
        self.join(href).map(|url| Fingerprint::of(url.as_bytes()))
    }

    /// `href` joined to the base as text. That is a canonical URL only if `guess` has found a known link.
    pub fn join<'b>(&'b mut self, mut href: &'b str) -> Option<&'b str> {
        let mut directory = self.directory;
        match href.as_bytes() {
            _ if href.starts_with("https://") || href.starts_with("http://") => return Some(href),
            [] | [b'/', b'/', ..] | [b'?', ..] => return None,
            [b'/', ..] => directory = "",
            // It may start with a scheme.
            bytes if bytes.contains(&b':') => return None,
            _ => {
                href = href.strip_prefix("./").unwrap_or(href);
                while let Some(rest) = href.strip_prefix("../") {
                    let parent = directory.bytes().rev().skip(1).position(|byte| byte == b'/')?;
                    href = rest;
                    directory = &directory[..directory.len() - 1 - parent];
                }
            }
        }
        self.joined.clear();
        self.joined.extend([self.origin, directory, href]);
        Some(&self.joined)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::url::CanonicalUrl;

    const PIECES: [&str; 24] = [
        "a",
        "b.html",
        "/",
        "/",
        "../",
        "./",
        "..",
        ".",
        "?",
        "x=1",
        "&",
        "%2e",
        "%41",
        "\\",
        " ",
        "\t",
        ":",
        "@",
        "é",
        ";jsessionid=1",
        "http://",
        "h.example",
        "utm_x=1",
        "#",
    ];

    fn pieces() -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(&PIECES[..]), 0..6).prop_map(|pieces| pieces.concat())
    }

    #[test]
    fn the_usual_spellings_are_joined() {
        let base = "http://h.example/a/b/c?q=/".parse().unwrap();
        for (href, joined) in [
            ("d", "/a/b/d"),
            ("../../d?x=1", "/d?x=1"),
            ("./d/", "/a/b/d/"),
            ("/d", "/d"),
            ("http://h.example/d", "/d"),
        ] {
            assert_eq!(HrefJoiner::from(&base).join(href).unwrap(), format!("http://h.example{joined}"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(50_000))]

        #[test]
        fn a_guess_that_is_canonical_is_right(path in pieces(), href in pieces()) {
            let base: Url = format!("http://h.example/{path}").parse().unwrap();
            let canonical = |url: Result<Url, _>| CanonicalUrl::new(url.ok()?, &[]).ok().map(String::from);
            if let Some(guess) = HrefJoiner::from(&base).join(&href) && canonical(guess.parse()).as_deref() == Some(guess) {
                prop_assert_eq!(canonical(base.join(&href)), Some(guess.into()));
            }
        }
    }
}
