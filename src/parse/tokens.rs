//! Splits HTML into tags and text by the WHATWG tokenizer's rules, without building a tree.
//!
//! It borrows from its input and never looks back, so time is linear and memory constant however a page
//! nests. It reads as a browser with scripts off does. The tests in `page` hold it to a full parser.

#![expect(clippy::inline_always, reason = "a call for each token costs as much as reading it")]

use memchr::{memchr, memchr2, memmem};

#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    Start(Tag<'a>),
    End(Name),
    /// Text, with its entities left as they are.
    Text(&'a str),
    /// The whole content of an element that cannot hold markup, such as `script` or `title`.
    Raw(Name, &'a str),
}

/// The elements that matter to a crawler, or that change how what follows them is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    A,
    Area,
    Base,
    Frame,
    /// `h1` and `h2`.
    Heading,
    Iframe,
    Img,
    Input,
    Link,
    Meta,
    Plaintext,
    Script,
    Style,
    Template,
    Title,
    /// `video`, `embed` and the like.
    Media,
    /// `textarea` and the like.
    Opaque,
    /// `svg` and `math`.
    Foreign,
    /// A common HTML element, which ends an `svg` that was left open.
    Block,
    Other,
}

impl Name {
    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        match Self::of_lower_case(name) {
            Self::Other if name.iter().any(u8::is_ascii_uppercase) => Self::of_mixed_case(name),
            known => known,
        }
    }

    #[cold]
    fn of_mixed_case(name: &[u8]) -> Self {
        Self::of_lower_case(&name.to_ascii_lowercase())
    }

    #[inline(always)]
    fn of_lower_case(name: &[u8]) -> Self {
        match name {
            // The second is how a rendered page keeps a link that is inside another.
            b"a" | b"holdfast-a" => Self::A,
            b"area" => Self::Area,
            b"base" => Self::Base,
            // The second is how a rendered page keeps a frame whose content is inside it.
            b"frame" | b"holdfast-iframe" => Self::Frame,
            b"iframe" => Self::Iframe,
            b"img" => Self::Img,
            b"h1" | b"h2" => Self::Heading,
            b"input" => Self::Input,
            b"link" => Self::Link,
            b"meta" => Self::Meta,
            b"plaintext" => Self::Plaintext,
            b"script" => Self::Script,
            b"template" => Self::Template,
            b"title" => Self::Title,
            b"style" => Self::Style,
            b"noembed" | b"noframes" | b"textarea" | b"xmp" => Self::Opaque,
            b"audio" | b"embed" | b"image" | b"object" | b"source" | b"track" | b"use" | b"video" => Self::Media,
            b"math" | b"svg" => Self::Foreign,
            b"body" | b"br" | b"div" | b"head" | b"li" | b"p" | b"span" | b"table" | b"ul" => Self::Block,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tag<'a> {
    pub name: Name,
    /// The document from just after the tag's name. Attributes are read from it only when they are asked for.
    rest: &'a str,
}

impl<'a> Tag<'a> {
    /// The first attribute of this name, with its entities left as they are.
    pub fn attribute(&self, wanted: &str) -> Option<&'a str> {
        self.attributes().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        Attributes { html: self.rest, at: 0 }
    }
}

/// Walks a tag's attributes. When it ends, `at` is on the closing `>` or at the end of the input.
pub struct Attributes<'a> {
    pub html: &'a str,
    pub at: usize,
}

impl<'a> Attributes<'a> {
    fn peek(&self) -> Option<u8> {
        self.html.as_bytes().get(self.at).copied()
    }

    fn skip_bytes(&mut self, skipped: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&skipped) {
            self.at += 1;
        }
    }

    /// Skips the rest of the attributes. It jumps from one `name="value"` to the next, and walks only those in other
    /// forms.
    #[inline(always)]
    fn skip_all(&mut self) {
        let bytes = self.html.as_bytes();
        while self.peek() != Some(b'>')
            && let Some(length @ 1..) = find_near([b'>', b'='], &bytes[self.at..])
        {
            match &bytes[self.at + length - 1..] {
                [_, b'>', ..] => self.at += length,
                [last, b'=', b'"', ..] if last.is_ascii_alphanumeric() => {
                    self.at += length + 1;
                    self.value();
                }
                _ => break,
            }
        }
        while self.next().is_some() {}
    }

    #[inline(always)]
    fn value(&mut self) -> &'a str {
        let start = self.at;
        if let Some(quote @ (b'"' | b'\'')) = self.peek() {
            let end = find_near([quote], &self.html.as_bytes()[start + 1..])
                .map_or(self.html.len(), |length| start + 1 + length);
            self.at = self.html.len().min(end + 1);
            &self.html[start + 1..end]
        } else {
            self.skip_bytes(|b| b != b'>' && !b.is_ascii_whitespace());
            &self.html[start..self.at]
        }
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (&'a str, &'a str);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.skip_bytes(|b| b == b'/' || b.is_ascii_whitespace());
        self.peek().filter(|&b| b != b'>')?;
        let start = self.at;
        // The first character belongs to the name even if it is `=`.
        self.at += 1;
        self.skip_bytes(|b| b != b'=' && !ends_name(b));
        let name = &self.html[start..self.at];
        self.skip_bytes(|b| b.is_ascii_whitespace());
        if self.peek() != Some(b'=') {
            return Some((name, ""));
        }
        self.at += 1;
        self.skip_bytes(|b| b.is_ascii_whitespace());
        Some((name, self.value()))
    }
}

/// Like `memchr` for one byte or two, but quicker when one is close, as it mostly is in markup.
#[inline(always)]
pub fn find_near<const N: usize>(wanted: [u8; N], mut bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    const { assert!(N == 1 || N == 2) };
    let mut passed = 0;
    while passed < 32
        && let Some((word, rest)) = bytes.split_first_chunk()
    {
        // The lowest bit that is set here belongs to the first byte that matches.
        let matches = wanted.iter().fold(0, |matches, &byte| {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            matches | differences.wrapping_sub(ONES) & !differences & (ONES << 7)
        });
        if matches != 0 {
            return Some(passed + matches.trailing_zeros() as usize / 8);
        }
        passed += 8;
        bytes = rest;
    }
    let found = if N == 1 { memchr(wanted[0], bytes) } else { memchr2(wanted[0], wanted[N - 1], bytes) };
    found.map(|at| passed + at)
}

pub fn ends_name(byte: u8) -> bool {
    byte == b'>' || byte == b'/' || byte.is_ascii_whitespace()
}

#[derive(Clone, Debug)]
pub struct Tokens<'a> {
    rest: &'a str,
    /// Whether the document is XHTML. There, as in SVG, `<script/>` is a whole element.
    xml: bool,
    /// The element just opened, if its content is raw, with its name as written.
    raw: Option<(Name, &'a str)>,
    open_foreign: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(html: &'a str, xml: bool) -> Self {
        Self { rest: html, xml, raw: None, open_foreign: 0 }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn skip_past(&mut self, end: &str) {
        self.take(memmem::find(self.rest.as_bytes(), end.as_bytes()).map_or(self.rest.len(), |at| at + end.len()));
    }

    /// Reads a tag whose name begins at `start`. Returns its name as written, the tag, and whether it closes itself.
    ///
    /// One that the input cuts short is dropped, as browsers do.
    #[inline(always)]
    fn tag(&mut self, start: usize) -> Option<(&'a str, Tag<'a>, bool)> {
        let mut attributes = Attributes { html: self.rest, at: start };
        attributes.skip_bytes(|b| !ends_name(b));
        let written = &self.rest[start..attributes.at];
        let rest = &self.rest[attributes.at..];
        attributes.skip_all();
        let closed = attributes.peek().is_some();
        let self_closing = self.take(self.rest.len().min(attributes.at + 1)).ends_with("/>");
        if !closed {
            return None;
        }
        Some((written, Tag { name: Name::of(written.as_bytes()), rest }, self_closing))
    }

    #[inline(always)]
    fn start_tag(&mut self) -> Option<Token<'a>> {
        let (written, mut tag, self_closing) = self.tag(1)?;
        let foreign = self.open_foreign > 0;
        match tag.name {
            Name::Foreign if !self_closing => self.open_foreign += 1,
            Name::Block | Name::Img | Name::Meta => self.open_foreign = 0,
            // A picture's title is not the page's.
            Name::Title if foreign => tag.name = Name::Other,
            _ if self_closing && (self.xml || foreign) => {}
            Name::Iframe | Name::Opaque | Name::Plaintext | Name::Script | Name::Style | Name::Title => {
                self.raw = Some((tag.name, written));
            }
            _ => {}
        }
        Some(Token::Start(tag))
    }

    #[inline(always)]
    fn end_tag(&mut self) -> Option<Token<'a>> {
        let (_, tag, _) = self.tag(2)?;
        if tag.name == Name::Foreign {
            self.open_foreign = self.open_foreign.saturating_sub(1);
        }
        Some(Token::End(tag.name))
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Token<'a>> {
        if let Some((name, written)) = self.raw.take() {
            let bytes = self.rest.as_bytes();
            let length = match name {
                Name::Plaintext => bytes.len(),
                Name::Script => script_length(bytes),
                _ => raw_text_length(bytes, written),
            };
            return Some(Token::Raw(name, self.take(length)));
        }
        loop {
            match self.rest.as_bytes() {
                [] => return None,
                [b'<', letter, ..] if letter.is_ascii_alphabetic() => return self.start_tag(),
                [b'<', b'/', letter, ..] if letter.is_ascii_alphabetic() => return self.end_tag(),
                [b'<', b'!', b'-', b'-', ..] => self.rest = &self.rest[comment_length(self.rest.as_bytes())..],
                bytes if bytes.starts_with(b"<![CDATA[") && (self.xml || self.open_foreign > 0) => {
                    self.skip_past("]]>");
                }
                [b'<', b'!' | b'?' | b'/', ..] => self.skip_past(">"),
                [_, after @ ..] => {
                    return Some(Token::Text(self.take(1 + find_near([b'<'], after).unwrap_or(after.len()))));
                }
            }
        }
    }
}

/// Returns the length of the comment that `bytes` starts with, from its `<!--`.
pub fn comment_length(bytes: &[u8]) -> usize {
    // `<!-->` is a whole comment, so its dashes count; those of `--!>` must be the comment's own.
    let closes = |&at: &usize| bytes[2..at].ends_with(b"--") || bytes[4..at].ends_with(b"--!");
    memchr::memchr_iter(b'>', bytes).find(closes).map_or(bytes.len(), |at| at + 1)
}

/// Returns the length of an element's raw text, up to the end tag with this name.
pub fn raw_text_length(bytes: &[u8], name: &str) -> usize {
    memchr::memchr_iter(b'<', bytes).find(|&at| is_tag(&bytes[at..], "</", name)).unwrap_or(bytes.len())
}

fn is_tag(bytes: &[u8], opener: &str, name: &str) -> bool {
    let after = bytes.strip_prefix(opener.as_bytes()).and_then(|after| after.split_at_checked(name.len()));
    after.is_some_and(|(found, after)| {
        found.eq_ignore_ascii_case(name.as_bytes()) && after.first().is_some_and(|&b| ends_name(b))
    })
}

/// Returns the length of a script's text. Inside `<!-- -->`, it may hold a whole `<script>…</script>` without ending.
pub fn script_length(bytes: &[u8]) -> usize {
    enum Inside {
        Script,
        Comment,
        InnerScript,
    }
    let mut inside = Inside::Script;
    for at in memchr::memchr2_iter(b'<', b'>', bytes) {
        let here = &bytes[at..];
        inside = match inside {
            Inside::InnerScript if is_tag(here, "</", "script") => Inside::Comment,
            _ if is_tag(here, "</", "script") => return at,
            Inside::Script if here.starts_with(b"<!--") => Inside::Comment,
            Inside::Comment if is_tag(here, "<", "script") => Inside::InnerScript,
            _ if bytes[..=at].ends_with(b"-->") => Inside::Script,
            unchanged => unchanged,
        };
    }
    bytes.len()
}
