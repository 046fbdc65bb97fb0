//! Plain text: lines of any ending and bounded length, and the URL that one holds.

use std::io::{self, BufRead};

use crate::model::text::{clip, hide_credentials};
use crate::model::url::{BadUrl, CanonicalUrl};

pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Stands for bytes that are not UTF-8. Unlike U+FFFD, it is in nobody's data.
pub const UNDECODED: char = '\u{ffff}';
pub const NOT_UTF_8: &str =
    "not UTF-8; save the list as UTF-8, or name its encoding, as in --list-encoding windows-1252";

/// A line or a cell as text. Bytes that are not UTF-8 are marked, since they matter only in a part that is used.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push(UNDECODED);
        }
    }
    text
}

pub struct Lines<R> {
    bytes: R,
    after_carriage_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(bytes: R) -> Self {
        Self { bytes, after_carriage_return: false }
    }

    /// The next line, of which no more than the limit and one byte is kept.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.bytes.fill_buf()?;
            if buffer.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
            if std::mem::take(&mut self.after_carriage_return) && buffer[0] == b'\n' {
                self.bytes.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            line.extend(&buffer[..length.min(MAX_LINE_BYTES + 1 - line.len())]);
            self.after_carriage_return = buffer.get(length) == Some(&b'\r');
            self.bytes.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_line().transpose()
    }
}

/// Whether a character is white space, or an invisible mark that is left by joining files or copying from a web page.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

/// Strips padding, and the quotes or brackets that people put round a URL.
pub fn bare(text: &str) -> &str {
    let text = text.trim_matches(is_padding);
    let wrappers = [('"', '"'), ('\'', '\''), ('<', '>'), ('“', '”')];
    wrappers
        .iter()
        .find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))
        .unwrap_or(text)
        .trim_matches(is_padding)
}

/// Returns a line without its comment and padding. It is empty if the line has nothing else.
pub fn entry(line: &str) -> &str {
    let comment = line.match_indices('#').find(|&(at, _)| line[..at].chars().next_back().is_none_or(is_padding));
    bare(&line[..comment.map_or(line.len(), |(at, _)| at)])
}

/// The URL, or what is wrong with the text.
pub fn url(entry: &str, read: impl Fn(&str) -> Result<CanonicalUrl, BadUrl>) -> Result<CanonicalUrl, String> {
    let second_url = |(at, _)| entry[..at].ends_with([' ', ',', ';']);
    let problem = if entry.len() > MAX_LINE_BYTES {
        BadUrl::TooLong.to_string()
    } else if entry.contains([UNDECODED, char::REPLACEMENT_CHARACTER]) {
        NOT_UTF_8.into()
    } else if entry.contains(char::is_control)
        || entry.match_indices("http://").chain(entry.match_indices("https://")).any(second_url)
    {
        "more than a URL; put each URL alone on its line".into()
    } else {
        match read(entry) {
            Ok(url) => return Ok(url),
            Err(error) => error.to_string(),
        }
    };
    Err(format!("{problem}: {}", clip(&hide_credentials(entry), 80)))
}

/// Like [`url`], under no source's settings.
pub fn any_url(entry: &str) -> Result<CanonicalUrl, String> {
    url(entry, |text| CanonicalUrl::typed(text, &[]))
}

/// Whether a cell is meant as a URL. `photo.png` is a well-formed host name too.
pub fn is_url(cell: &str) -> bool {
    let cell = bare(cell);
    any_url(cell).is_ok_and(|url| cell.contains("://") || url.has_real_host() || url.path() != "/")
}
