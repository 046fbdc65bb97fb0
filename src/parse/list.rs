//! Plain-text lists of URLs, one to a line, read as a stream.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::model::text::{clip, hide_credentials};
use crate::model::url::{BadUrl, CanonicalUrl};

const MAX_LINE_BYTES: usize = 64 << 10;

/// A line that is neither blank nor a comment.
#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub number: u64,
    /// The URL, or what is wrong with the line.
    pub url: Result<CanonicalUrl, String>,
}

pub struct List {
    text: Box<dyn BufRead + Send>,
    strip_params: Vec<String>,
    number: u64,
    after_carriage_return: bool,
}

impl List {
    /// Reads UTF-8 or UTF-16, gzipped or not, with any line ends.
    pub fn new(input: impl Read + Send + 'static, strip_params: Vec<String>) -> io::Result<Self> {
        let mut bytes: Box<dyn BufRead + Send> = Box::new(BufReader::new(input));
        if bytes.fill_buf()?.starts_with(b"\x1f\x8b") {
            bytes = Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(bytes)));
        }
        let unmarked = match bytes.fill_buf()? {
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] | [b'{', b'\\', b'r', b't', b'f', ..] => {
                let remedy = "it is a spreadsheet, document or archive; save the URLs as plain text, one to a line";
                return Err(io::Error::new(io::ErrorKind::InvalidData, remedy));
            }
            [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
            [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
            _ => None,
        };
        let text = DecodeReaderBytesBuilder::new().encoding(unmarked).utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { text: Box::new(BufReader::new(text)), strip_params, number: 0, after_carriage_return: false })
    }

    /// The next line, of which no more than the limit and one byte is kept.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            } else if std::mem::take(&mut self.after_carriage_return) && buffer[0] == b'\n' {
                self.text.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            line.extend(&buffer[..length.min(MAX_LINE_BYTES + 1 - line.len())]);
            self.after_carriage_return = buffer.get(length) == Some(&b'\r');
            self.text.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }

    fn read_url(&self, line: &[u8]) -> Option<Result<CanonicalUrl, String>> {
        let text = String::from_utf8_lossy(line);
        // Marks are left inside a list that was joined from several files, and by copying from web pages.
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}');
        let comment = text.match_indices('#').find(|&(at, _)| text[..at].chars().next_back().is_none_or(is_padding));
        let entry = text[..comment.map_or(text.len(), |(at, _)| at)].trim_matches(is_padding);
        let wrappers = [('"', '"'), ('\'', '\''), ('<', '>'), ('“', '”')];
        let entry =
            wrappers.iter().find_map(|&(open, close)| entry.strip_prefix(open)?.strip_suffix(close)).unwrap_or(entry);
        let second_url = |(at, _)| entry[..at].ends_with([' ', ',', ';']);
        let problem = if entry.is_empty() {
            return None;
        } else if line.len() > MAX_LINE_BYTES {
            BadUrl::TooLong.to_string()
        } else if entry.contains('\u{fffd}') {
            "not UTF-8; save the list as UTF-8".into()
        } else if entry.contains(char::is_control)
            || entry.match_indices("http://").chain(entry.match_indices("https://")).any(second_url)
        {
            "more than a URL; put each URL alone on its line".into()
        } else {
            match CanonicalUrl::typed(entry, &self.strip_params) {
                Ok(url) => return Some(Ok(url)),
                Err(error) => error.to_string(),
            }
        };
        Some(Err(format!("{problem}: {}", clip(&hide_credentials(entry), 80))))
    }
}

impl Iterator for List {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let line = match self.read_line().transpose()? {
                Ok(line) => line,
                Err(error) => return Some(Err(error)),
            };
            self.number += 1;
            if let Some(url) = self.read_url(&line) {
                return Some(Ok(Line { number: self.number, url }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl Into<Vec<u8>>) -> Vec<(u64, Result<String, String>)> {
        let lines = List::new(io::Cursor::new(bytes.into()), Vec::new()).unwrap().map(Result::unwrap);
        lines.map(|line| (line.number, line.url.map(String::from))).collect()
    }

    #[test]
    fn every_common_way_to_save_a_list_reads_the_same() {
        let clean = "# shops\n\nhttp://a.example/é#top\nshop.example/x\n";
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let mut gzipped = Vec::new();
        flate2::read::GzEncoder::new(clean.as_bytes(), flate2::Compression::fast()).read_to_end(&mut gzipped).unwrap();
        let variants = [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
            clean.trim_end().replace('\n', "\r").into(),
            utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes),
            utf16(clean, u16::to_be_bytes),
            gzipped,
            b" # caf\xe9\n\t\n \"http://a.example/%C3%A9\"\xc2\xa0\n<shop.example/x>  # mine".to_vec(),
        ];
        let expected = [(3, Ok("http://a.example/%C3%A9".into())), (4, Ok("https://shop.example/x".into()))];
        for variant in variants {
            assert_eq!(read(variant), expected);
        }
    }

    #[test]
    fn a_bad_line_says_what_is_wrong_and_spoils_no_other() {
        let long = format!("http://a.example/{}", "x".repeat(200_000));
        let bad: [(&[u8], &str); 6] = [
            (b"some words", "not a URL"),
            (b"http://a.example/\tsku-1", "more than a URL"),
            (b"http://a.example/, http://b.example/", "more than a URL"),
            (b"http://a.example/caf\xe9", "not UTF-8"),
            (b"http://me:secret@a.example/", "--header: http://***@a.example/"),
            (long.as_bytes(), "longer than"),
        ];
        for (line, complaint) in bad {
            let lines = read([line, b"\nb.example"].concat());
            assert!(lines[0].1.as_ref().unwrap_err().contains(complaint), "{lines:?}");
            assert_eq!(lines[1], (2, Ok("https://b.example/".into())));
        }
    }
}
