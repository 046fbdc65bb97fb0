//! Telling whether a body that came without a length is whole.
//!
//! If a body ends when its connection closes, HTTP cannot tell its end from a cut. Its content often can. If that
//! does not either, the body is fetched again, since a cut seldom falls in one place twice.

use memchr::memmem;
use serde::de::IgnoredAny;

use crate::model::failure::{Failure, Reason};

/// How often one attempt fetches a body before it fails.
const MAX_FETCHES: u8 = 3;
/// How much of a body's last line or last element is compared.
const TAIL_BYTES: usize = 4096;
/// Elements that hold values and must be closed, so that no whole page stops inside one.
const NEVER_LEFT_OPEN: &str =
    "a b bdi data del div em h1 h2 h3 h4 h5 h6 i ins label script small span strong time title";

/// What marks the end of a response's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// A declared length, or the end of a compressed stream.
    Exact,
    /// A last chunk or frame. A proxy may send that although its own source was cut off.
    Chunks,
    /// Only the closing of the connection.
    Close,
}

/// A summary of how a possibly truncated body ends, for comparing fetches. It ignores most of the body, since tokens
/// and times there may differ from one fetch to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// How many tags it has, or how many lines if it is no markup. For a file, how many bytes.
    parts: usize,
    /// The start of its last part.
    tail: Vec<u8>,
    /// Whether it stops where no whole document could, so that fetching it again proves nothing.
    is_broken: bool,
}

impl Ending {
    /// Summarizes a body's ending. Returns `None` if there is no reason to doubt that the body is whole.
    pub fn of(body: &[u8], framing: Framing) -> Option<Self> {
        let text = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body).trim_ascii_start();
        let is_markup = text.starts_with(b"<");
        let is_broken = match framing {
            Framing::Exact => return None,
            Framing::Chunks if !is_markup || !is_unclosed_page(text) => return None,
            Framing::Close if is_markup && ends_with_root(text) => return None,
            _ if is_markup => stops_inside_element(text),
            _ if matches!(text.first(), Some(b'{' | b'[')) => {
                serde_json::from_slice::<IgnoredAny>(text).err()?.is_eof()
            }
            _ => false,
        };
        let separator = if is_markup { b'<' } else { b'\n' };
        let tail = &text[memchr::memrchr(separator, text).unwrap_or(0)..];
        Some(Self {
            parts: memchr::memchr_iter(separator, text).count(),
            tail: tail[..tail.len().min(TAIL_BYTES)].into(),
            is_broken,
        })
    }

    /// The ending of a file that is saved as it is. Only its length is compared.
    pub fn of_file(length: u64) -> Self {
        Self { parts: length.try_into().unwrap_or(usize::MAX), tail: Vec::new(), is_broken: false }
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// Whether this could be the ending of `other`'s body after a cut.
    fn is_truncation_of(&self, other: &Self) -> bool {
        self.parts < other.parts
            || self.parts == other.parts && self.tail.len() < other.tail.len() && other.tail.starts_with(&self.tail)
    }
}

/// What the fetches of one doubtful body have shown so far.
#[derive(Clone, Debug, Default)]
pub struct RefetchCheck {
    fetches: u8,
    longest: Option<Box<Ending>>,
}

impl RefetchCheck {
    pub fn has_begun(&self) -> bool {
        self.fetches > 0
    }

    /// Adds one more fetch. Returns `true` if that body is whole, and `false` if it must be fetched again.
    pub fn confirms(&mut self, ending: Ending) -> Result<bool, Failure> {
        self.fetches += 1;
        match self.longest.as_deref() {
            Some(longest) if ending.is_truncation_of(longest) => {}
            Some(longest) if !longest.is_truncation_of(&ending) => {
                return if ending.is_broken { Err(cut_short()) } else { Ok(true) };
            }
            _ => self.longest = Some(Box::new(ending)),
        }
        if self.fetches < MAX_FETCHES {
            return Ok(false);
        }
        let why = "the response has no Content-Length, and is cut off at a different place each time; try again later";
        Err(Failure::new(Reason::Truncated, why))
    }
}

/// The failure of a body that has no length and stops in mid-document.
pub fn cut_short() -> Failure {
    Failure::new(Reason::Truncated, "the response has no Content-Length, and stops in mid-document; try again later")
}

/// Whether it opens with `<html>` and has neither `</body>` nor `</html>`. A fragment does not open so.
fn is_unclosed_page(text: &[u8]) -> bool {
    let start = text[..text.len().min(1024)].to_ascii_lowercase();
    let closes_page =
        |at: usize| starts_with_name(&text[at + 2..], b"html") || starts_with_name(&text[at + 2..], b"body");
    memmem::find(&start, b"<html").is_some() && !memmem::rfind_iter(text, b"</").any(closes_page)
}

/// Whether the last thing in it, short of comments, closes the page or the root of the XML.
fn ends_with_root(text: &[u8]) -> bool {
    let mut rest = text.trim_ascii_end();
    while rest.ends_with(b"-->")
        && let Some(comment) = memmem::rfind(rest, b"<!--")
    {
        rest = rest[..comment].trim_ascii_end();
    }
    let last_tag = &rest[memchr::memrchr(b'<', rest).unwrap_or(0)..];
    let Some(end_tag) = last_tag.strip_prefix(b"</") else { return false };
    if !end_tag.ends_with(b">") {
        return false;
    }
    let name = tag_name(end_tag);
    let is_page = name.eq_ignore_ascii_case(b"html") || name.eq_ignore_ascii_case(b"body");
    let is_known_root = [&b"rss"[..], b"feed", b"rdf:RDF", b"urlset", b"sitemapindex"].contains(&name);
    // In HTML, the first element need not hold the others.
    is_page || (is_known_root || text.starts_with(b"<?xml")) && first_element(text) == Some(name)
}

fn first_element(text: &[u8]) -> Option<&[u8]> {
    let mut after_brackets = memchr::memchr_iter(b'<', text).map(|at| &text[at + 1..]);
    after_brackets.find(|tag| tag.first().is_some_and(u8::is_ascii_alphabetic)).map(tag_name)
}

/// Whether it stops in the middle of a tag, or of the text of an element that must be closed.
fn stops_inside_element(text: &[u8]) -> bool {
    let last = &text[memchr::memrchr(b'<', text).map_or(0, |at| at + 1)..];
    let is_tag = last.first().is_none_or(|&byte| byte == b'/' || byte.is_ascii_alphabetic());
    // A final line break suggests sloppy markup rather than a cut.
    is_tag
        && !last.ends_with(b"\n")
        && (!last.contains(&b'>') || NEVER_LEFT_OPEN.split(' ').any(|name| starts_with_name(last, name.as_bytes())))
}

fn tag_name(tag: &[u8]) -> &[u8] {
    tag.split(|&byte| byte == b'>' || byte == b'/' || byte.is_ascii_whitespace()).next().unwrap_or_default()
}

fn starts_with_name(tag: &[u8], name: &[u8]) -> bool {
    tag_name(&tag[..tag.len().min(name.len() + 1)]).eq_ignore_ascii_case(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_that_ends_as_it_should_is_whole_and_any_cut_of_it_is_doubted() {
        for (start, last) in [
            ("<!doctype html><html><script>write('<p>')</script><b>1299</b>", "</HTML >"),
            ("<div>1</div><div>2</div>", "</body>"),
            ("\u{feff}<?xml version='1.0'?><shop><price>1299</price>", "</shop>"),
            ("<urlset xmlns='x'><url><loc>a</loc></url>", "</urlset>"),
            (" {\"a\": [{\"b\": 1299}]", "}"),
        ] {
            let whole = format!("{start}{last}");
            assert_eq!(Ending::of(whole.as_bytes(), Framing::Close), None, "{whole}");
            for length in 0..whole.len() {
                assert!(Ending::of(&whole.as_bytes()[..length], Framing::Close).is_some(), "{whole} at {length}");
            }
        }
        assert_eq!(Ending::of(b"<html></html>\n<!-- cached -->\n<!-- 3 ms -->\r\n", Framing::Close), None);
    }

    #[test]
    fn with_a_last_chunk_only_a_page_that_opens_and_never_closes_is_doubted() {
        for (body, is_doubted) in [
            ("<!DOCTYPE html><HTML><p>12", true),
            ("<html><p>1299</body></html><script>late()</script>", false),
            ("<li>A fragment", false),
            ("{\"a\": 1", false),
            ("", false),
        ] {
            assert_eq!(Ending::of(body.as_bytes(), Framing::Chunks).is_some(), is_doubted, "{body}");
            assert_eq!(Ending::of(body.as_bytes(), Framing::Exact), None);
        }
    }

    #[test]
    fn a_body_is_taken_once_no_fetch_has_gone_further_and_one_has_gone_as_far() {
        let cases: [(&[&str], bool); 11] = [
            (&["<p>1299", "<p>1299"], true),
            (&["<p>token a<p>in 3 ms", "<p>token bcd<p>in 14 ms"], true),
            (&["<p>12", "<p>1299", "<p>1299"], true),
            (&["<p>1299", "<p>12", "<p>1299"], true),
            (&["a\nb", "a\nb\nc", "a\nb\nc"], true),
            (&["<b>1299\n", "<b>1299\n"], true),
            (&["<p>1299", "<p>12", "<p>12"], false),
            (&["<p>1", "<p>12", "<p>129"], false),
            (&["<span class=price>12", "<span class=price>12"], false),
            (&["<p>12<a hre", "<p>12<a hre"], false),
            (&["[1, 2", "[1, 2"], false),
        ];
        for (bodies, is_taken) in cases {
            let mut comparison = RefetchCheck::default();
            let mut confirm = |body: &str| comparison.confirms(Ending::of(body.as_bytes(), Framing::Close).unwrap());
            let (last, earlier) = bodies.split_last().unwrap();
            assert!(earlier.iter().all(|body| confirm(body) == Ok(false)), "{bodies:?}");
            let expected = if is_taken { Ok(true) } else { Err(Reason::Truncated) };
            assert_eq!(confirm(last).map_err(|failure| failure.reason), expected, "{bodies:?}");
        }
    }
}
