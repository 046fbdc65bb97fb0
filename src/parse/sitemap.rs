//! Sitemaps: XML, indexes, text, feeds, and the robots.txt that names them. Gzip is inflated as it is read.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::events::Event;
use url::Url;

use super::bounded::Limits;
use super::{charset, feed};
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::model::url::MAX_URL_BYTES;

/// The limit on an inflated sitemap. The protocol allows 50 MB and 50,000 URLs, but real sites overstep both.
pub const MAX_BYTES: u64 = 128 << 20;
const MAX_URLS: usize = 250_000;
const MAX_DEPTH: usize = 1000;
const DECLARATION_BYTES: usize = 200;
const MAX_FEED_BYTES: u64 = 32 << 20;
/// The limit on one entry, which leaves room for white space around its URL.
const MAX_ENTRY_BYTES: usize = 2 * MAX_URL_BYTES;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Sitemap {
    pub pages: Vec<Url>,
    pub sitemaps: Vec<Url>,
    /// Entries that are not URLs.
    pub unusable: u64,
}

pub fn read(body: &[u8], url: &Url) -> Result<Sitemap, Failure> {
    let inflated = || -> Box<dyn Read> {
        if body.starts_with(b"\x1f\x8b") { Box::new(flate2::read::MultiGzDecoder::new(body)) } else { Box::new(body) }
    };
    let mut start = Vec::new();
    inflated().take(DECLARATION_BYTES as u64).read_to_end(&mut start).map_err(|error| inflate_failure(&error))?;
    let encoding = charset::declared(&start, DECLARATION_BYTES);
    let open = || {
        let text =
            DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(inflated());
        BufReader::new(text.take(MAX_BYTES))
    };
    let mut sitemap = Sitemap::default();
    let mut text = open();
    let first = text
        .by_ref()
        .bytes()
        .find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace))
        .transpose()
        .map_err(|error| inflate_failure(&error))?;
    text = open();
    let result = match first {
        Some(b'<') => match read_xml(&mut text, url, &mut sitemap) {
            Ok(true) => Ok(()),
            Ok(false) => read_feed(open(), url, &mut sitemap),
            Err(failure) => Err(failure),
        },
        Some(b'{') => read_feed(open(), url, &mut sitemap),
        _ => read_lines(&mut text, url, &mut sitemap),
    };
    // Reaching the limit looks like a cut to the reader, so this comes before its error.
    if text.get_ref().limit() == 0 {
        return Err(too_large());
    }
    result?;
    if sitemap.unusable > 0 && sitemap.pages.is_empty() && sitemap.sitemaps.is_empty() {
        return Err(not_a_sitemap("none of its entries is a whole http or https URL"));
    }
    Ok(sitemap)
}

fn too_large() -> Failure {
    Failure::new(Reason::TooLarge, format!("the sitemap is over {} MiB", MAX_BYTES >> 20))
}

fn inflate_failure(error: &io::Error) -> Failure {
    let reason = if error.kind() == io::ErrorKind::UnexpectedEof { Reason::Truncated } else { Reason::BadEncoding };
    Failure::new(reason, format!("the sitemap cannot be inflated: {error}"))
}

fn not_a_sitemap(why: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::CheckFailed, format!("it is not a sitemap: {why}"))
}

impl Sitemap {
    fn add(&mut self, entry: &str, base: &Url, is_sitemap: bool) -> Result<(), Failure> {
        // An entry that has reached the limit was cut, so it counts as unusable.
        let entry = if entry.len() < MAX_ENTRY_BYTES { entry.trim() } else { "" };
        let url = if entry.starts_with('/') { base.join(entry) } else { Url::parse(entry) };
        match url.ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES) {
            Some(url) if is_sitemap || is_named_a_sitemap(&url) => self.sitemaps.push(url),
            Some(url) => self.pages.push(url),
            None => self.unusable += 1,
        }
        if self.pages.len() + self.sitemaps.len() > MAX_URLS {
            return Err(Failure::new(Reason::TooComplex, format!("the sitemap has more than {MAX_URLS} URLs")));
        }
        Ok(())
    }
}

/// Whether a URL is named like a sitemap. Some generators list their sitemaps as if they were pages.
fn is_named_a_sitemap(url: &Url) -> bool {
    let name = url.path().rsplit('/').next().unwrap_or("");
    name.trim_end_matches(".gz").strip_suffix(".xml").is_some_and(|stem| stem.contains("sitemap"))
}

/// Reads an XML sitemap or index. Returns `false` if the root element is not a sitemap's.
fn read_xml(text: impl BufRead, url: &Url, sitemap: &mut Sitemap) -> Result<bool, Failure> {
    let mut reader = quick_xml::Reader::from_reader(text);
    // A bare `&` in a URL is the commonest fault of real sitemaps.
    reader.config_mut().allow_dangling_amp = true;
    let mut buffer = Vec::new();
    let mut depth = 0_usize;
    // Whether a root element has been closed.
    let mut has_read_one = false;
    // Whether the open root is a `sitemapindex`, and whether the open entry names a sitemap.
    let mut is_index = false;
    let mut is_sitemap = false;
    // The text so far of the open `loc`.
    let mut location: Option<String> = None;
    loop {
        buffer.clear();
        // After a whole sitemap there may be another, or whatever a cache has added.
        let is_after_one = has_read_one && depth == 0;
        let event = match reader.read_event_into(&mut buffer) {
            Ok(event) => event,
            Err(_) if is_after_one => return Ok(true),
            Err(quick_xml::Error::Io(error)) => return Err(inflate_failure(&error)),
            Err(error @ quick_xml::Error::Syntax(_)) => {
                return Err(Failure::new(Reason::Truncated, format!("the sitemap breaks off: {error}")));
            }
            Err(error) => return Err(not_a_sitemap(error)),
        };
        let piece = match &event {
            Event::Start(root) | Event::Empty(root)
                if depth == 0 && !matches!(root.local_name().as_ref(), "urlset" | "sitemapindex") =>
            {
                return Ok(has_read_one);
            }
            Event::Empty(_) if depth == 0 => {
                has_read_one = true;
                continue;
            }
            Event::Start(_) if depth == MAX_DEPTH => {
                return Err(Failure::new(Reason::TooComplex, format!("the sitemap is nested over {MAX_DEPTH} deep")));
            }
            Event::Start(tag) => {
                match depth {
                    0 => is_index = tag.local_name().as_ref() == "sitemapindex",
                    1 => is_sitemap = is_index || tag.local_name().as_ref() == "sitemap",
                    _ => {}
                }
                depth += 1;
                // An image's or a video's `loc` is one level deeper.
                location = (depth == 3 && tag.local_name().as_ref() == "loc").then(String::new);
                continue;
            }
            Event::End(_) => {
                if let Some(location) = location.take() {
                    sitemap.add(&location, url, is_sitemap)?;
                }
                depth = depth.saturating_sub(1);
                has_read_one |= depth == 0;
                continue;
            }
            Event::Eof if is_after_one => return Ok(true),
            Event::Eof => return Err(Failure::new(Reason::Truncated, "the sitemap ends before its closing tag")),
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(name) => htmlize::unescape_attribute(format!("&{};", &**name)),
            _ => continue,
        };
        if let Some(location) = &mut location
            && location.len() < MAX_ENTRY_BYTES
        {
            location.push_str(&piece);
        }
    }
}

fn read_feed(text: impl Read, url: &Url, sitemap: &mut Sitemap) -> Result<(), Failure> {
    let bytes = super::bounded::read_whole(text, MAX_FEED_BYTES).map_err(|error| match error.kind() {
        std::io::ErrorKind::FileTooLarge => super::compression::too_large(MAX_FEED_BYTES),
        _ => inflate_failure(&error),
    })?;
    let text = String::from_utf8_lossy(&bytes);
    let start = || clip(&super::dom::collapse_whitespace(&clip(&text, 200)), 60).into_owned();
    // A sitemap's limits do not depend on `max_body`.
    feed::check_size(&text, Limits::default())
        .map_err(|_| Failure::new(Reason::TooComplex, "the feed has too many entries or tags to be a sitemap"))?;
    let entries = feed::entries(&text, url, Limits::default())
        .map_err(|_| not_a_sitemap(format_args!("it starts with {}", start())))?;
    for entry in &entries {
        sitemap.add(entry["url"].as_str().unwrap_or(""), url, false)?;
    }
    Ok(())
}

fn read_lines(text: impl BufRead, url: &Url, sitemap: &mut Sitemap) -> Result<(), Failure> {
    let is_robots = url.path().ends_with("/robots.txt");
    for line in text.split(b'\n') {
        let line = line.map_err(|error| inflate_failure(&error))?;
        for line in String::from_utf8_lossy(&line)
            .split('\r')
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            match line.split_once(':') {
                Some((key, entry)) if key.trim().eq_ignore_ascii_case("sitemap") => {
                    sitemap.add(entry.split(" #").next().unwrap_or(entry), url, true)?;
                }
                _ if is_robots => {}
                _ => sitemap.add(line, url, false)?,
            }
        }
    }
    match (sitemap.pages.len() + sitemap.sitemaps.len(), is_robots) {
        (0, true) => Err(Failure::new(Reason::CheckFailed, "this robots.txt names no sitemap; try /sitemap.xml")),
        (0, false) => Err(not_a_sitemap("it holds no URL")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(body: &str) -> Result<Vec<String>, Reason> {
        let sitemap =
            read(body.as_bytes(), &"http://h.example/map".parse().unwrap()).map_err(|failure| failure.reason)?;
        Ok(sitemap.pages.iter().map(|url| url[url::Position::BeforePath..].into()).collect())
    }

    #[test]
    fn entries_are_read_as_real_sites_write_them() {
        let xml = "\u{feff}\n<?xml version='1.0'?><s:urlset xmlns:s='x'><s:url><s:loc>\n http://h.example/a?x=1&amp;y=2&z=3 </s:loc>\
                   <image:image><image:loc>http://h.example/no.png</image:loc></image:image></s:url>\
                   <s:url><s:loc><![CDATA[/b]]></s:loc></s:url></s:urlset><!-- cached -->junk";
        assert_eq!(paths(xml).unwrap(), ["/a?x=1&y=2&z=3", "/b"]);
        assert_eq!(paths("http://h.example/a\r\n\r\nhttp://h.example/b").unwrap(), ["/a", "/b"]);
        assert_eq!(
            paths("<rss version='2.0'><channel><item><link>http://h.example/a</link></item></channel></rss>").unwrap(),
            ["/a"]
        );
        assert_eq!(paths("<urlset/>"), Ok(vec![]));
        let one = |path| format!("<?xml version='1.0'?><urlset><url><loc>{path}</loc></url></urlset>\n");
        assert_eq!(paths(&["/a", "/sitemap-2.xml.gz", "/b"].map(one).concat()).unwrap(), ["/a", "/b"]);
        let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><urlset><url><loc>/\xe9</loc></url></urlset>";
        assert_eq!(read(latin, &"http://h.example/".parse().unwrap()).unwrap().pages[0].path(), "/%C3%A9");
    }

    #[test]
    fn what_is_cut_short_or_is_something_else_is_no_empty_sitemap() {
        for cut in ["<urlset><url><loc>http://h.example/a</loc></url>", "<urlset><url><lo"] {
            assert_eq!(paths(cut), Err(Reason::Truncated));
        }
        for other in [
            "",
            "Not found",
            "<!doctype html><html><p>Oops",
            "{\"error\":1}",
            "<urlset><url><loc>a</loc></url></urlset>",
        ] {
            assert_eq!(paths(other), Err(Reason::CheckFailed), "{other}");
        }
    }
}
