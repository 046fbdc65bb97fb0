//! What must hold for any input to the parsers that are written here. `fuzz/` runs these under libFuzzer, and a test
//! runs them on mutations of its samples.

#![allow(
    missing_docs,
    clippy::missing_panics_doc,
    reason = "it is public only for the fuzzer, and a panic is a finding"
)]

use std::io::{Cursor, Read, Write};
use std::path::Path;

use encoding_rs::UTF_8;
use url::Url;

use crate::model::url::CanonicalUrl;
use crate::parse::bounded::Limits;
use crate::parse::charset::{self, Hints};
use crate::parse::cldr::Language;
use crate::parse::list::{List, ListOptions};
use crate::parse::page::Document;
use crate::parse::robots::Robots;
use crate::parse::{block_page, dom, feed, json, number, requisites, script, sitemap};
use crate::source::{Source, SourceFile};

pub type Target = fn(&[u8]);

/// The fuzz targets, by name. Each has a folder of that name in `fuzz/samples`.
pub const TARGETS: [(&str, Target); 11] = [
    ("charset", charset),
    ("feeds", feeds),
    ("json", json),
    ("links", links),
    ("lists", lists),
    ("numbers", numbers),
    ("robots", robots),
    ("sitemap", sitemap),
    ("source", source),
    ("url", url),
    ("warc", warc),
];

fn base_url() -> Url {
    Url::parse("http://h.example/dir/page?q=1").unwrap()
}

/// The first line, and the rest.
fn split_first_line(input: &[u8]) -> (String, &[u8]) {
    let (first, rest) = input.split_at(memchr::memchr(b'\n', input).map_or(0, |at| at + 1));
    (String::from_utf8_lossy(first).trim_end().into(), rest)
}

fn charset(input: &[u8]) {
    let (content_type, body) = split_first_line(input);
    let (text, encoding) =
        charset::decode(body, Hints { forced: None, content_type: &content_type, host: &content_type });
    assert_eq!(text, encoding.decode(body).0);
}

/// Entries that share an id must be the same in all else.
fn feeds(input: &[u8]) {
    let entries = feed::entries(&String::from_utf8_lossy(input), &base_url(), Limits::default()).unwrap_or_default();
    let mut by_id = std::collections::HashMap::new();
    for entry in entries.iter().filter(|entry| entry["id"].is_string()) {
        assert_eq!(*by_id.entry(entry["id"].as_str()).or_insert(entry), entry);
    }
}

fn json(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let blocks = script::blocks(&text);
    if let Some(whole) = json::whole(&text).ok().filter(|value| value.is_object() || value.is_array()) {
        assert_eq!(blocks.into_iter().map(|block| block.value).collect::<Vec<_>>(), [Ok(whole)]);
    }
}

fn links(input: &[u8]) {
    let html = String::from_utf8_lossy(input);
    let base_url = base_url();
    for is_xml in [false, true] {
        let Ok(page) = Document::read(&html, is_xml, crate::parse::bounded::Limits::default()) else { continue };
        let (refresh, links) = page.links(&base_url, UTF_8);
        for url in refresh.into_iter().chain(links) {
            assert_canonical_is_stable(url);
        }
        page.is_mostly_script();
        requisites::of_page(&html, is_xml);
    }
    requisites::of_style(&html);
    block_page::challenge(&html);
    block_page::is_sign_in(&html, &base_url);
    for html in [&html, &dom::xhtml_as_html(&html)] {
        if let Ok(tree) = dom::parse(html) {
            assert!(!dom::text(&tree.root()).contains("  "));
        }
    }
}

fn lists(input: &[u8]) {
    for (name, column) in [("list", None), ("list.csv", None), ("list", Some("2".into()))] {
        let list =
            List::open(Cursor::new(input.to_vec()), name, &ListOptions { column, ..ListOptions::default() }, |text| {
                CanonicalUrl::seed(text, &[])
            });
        // An error ends a list, and a small archive may hold a very long one.
        let lines: Vec<_> = list.into_iter().flatten().map_while(Result::ok).take(1000).collect();
        assert!(lines.is_sorted_by_key(|line| line.number));
        for line in lines {
            if let Ok(url) = line.url {
                assert_canonical_is_stable(url.as_url().clone());
            }
        }
    }
}

fn numbers(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for (decimal, tag) in [(Some('.'), ""), (Some(','), ""), (None, ""), (None, "de"), (None, "ja")] {
        let hints = number::Hints { decimal, language: Language::of(tag), ..number::Hints::default() };
        if let Ok(read) = number::read(&text, &hints) {
            assert!(read.as_f64().is_some_and(f64::is_finite));
            assert!(text.chars().any(char::is_numeric));
        }
    }
    let group = text.floor_char_boundary(text.len() / 3)..text.floor_char_boundary(text.len() / 2);
    assert!(!number::is_cut(&text, group.clone(), group, Language::of("fr")) || text.chars().any(char::is_numeric));
    assert!(number::largest(&text).is_none() || text.chars().any(char::is_numeric));
}

fn robots(input: &[u8]) {
    let (path, body) = split_first_line(input);
    let robots = Robots::parse(body, "holdfast");
    let stored: Robots = serde_json::from_str(&serde_json::to_string(&robots).unwrap()).unwrap();
    if let Ok(url) = base_url().join(&path) {
        assert_eq!(robots.forbids(&url), stored.forbids(&url));
    }
}

fn sitemap(input: &[u8]) {
    let Ok(found) = sitemap::read(input, &base_url()) else { return };
    for url in found.pages.into_iter().chain(found.sitemaps) {
        assert_canonical_is_stable(url);
    }
}

/// Whatever is accepted must come back from the store as it went in.
fn source(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // Skip the keys that name a file to read, and the escapes that could spell one.
    if ["ca_file", "template", "\\u", "\\U", "\\x"].iter().any(|key| text.contains(key)) {
        return;
    }
    if let Ok(SourceFile { source, .. }) = SourceFile::of_text(&text, Path::new("/nowhere"), "s.toml") {
        let stored = serde_json::to_string(&source).unwrap();
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Source>(&stored).unwrap()).unwrap(), stored);
    }
}

fn url(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(url) = CanonicalUrl::typed(&text, &[]) {
        assert_canonical_is_stable(url.as_url().clone());
    }
    if let Ok(url) = base_url().join(&text) {
        assert_canonical_is_stable(url);
    }
}

/// Asserts that canonicalizing a URL twice changes nothing. It is stored as text, and must keep its identity.
fn assert_canonical_is_stable(url: Url) {
    if let Ok(first) = CanonicalUrl::new(url, &[]) {
        let again = first.as_str().parse().map_err(Into::into).and_then(|url| CanonicalUrl::new(url, &[]));
        assert_eq!(again.as_ref().map(CanonicalUrl::as_str), Ok(first.as_str()));
    }
}

fn warc(input: &[u8]) {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    member.write_all(input).unwrap();
    for bytes in [input.to_vec(), member.finish().unwrap()] {
        let Ok(mut record) = crate::archive::read_member(Cursor::new(bytes)) else { continue };
        let read = record.body.read_to_end(&mut Vec::new());
        assert!(read.ok().is_none_or(|length| length as u64 == record.length));
    }
}

#[test]
fn the_samples_and_their_mutations_break_no_parser() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, target) in TARGETS {
        let folder = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/samples").join(name)).unwrap();
        let mut samples: Vec<_> = folder.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
        samples.sort();
        for sample in &samples {
            target(sample);
        }
        for _ in 0..300 {
            let [mut input, other] = [(); 2].map(|()| rng.choice(&samples).unwrap().clone());
            let at = rng.usize(..=input.len());
            let from = rng.usize(..=other.len());
            let mut piece: Vec<u8> = other[from..].iter().copied().take(rng.usize(..20)).collect();
            if rng.bool() {
                piece.push(rng.u8(..));
            }
            input.splice(at..input.len().min(at + rng.usize(..5)), piece);
            target(&input);
        }
    }
}
