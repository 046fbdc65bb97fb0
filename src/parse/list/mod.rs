//! Reads lists of URLs as people save them: plain text, CSV and its kin, JSON, JSON Lines and xlsx.
//!
//! [`List::open`] picks the format from a sample of the content, and the file's name only breaks ties. The list is then
//! an iterator of [`Line`]s, which streams for all but a workbook or an array inside an object. A bad line is still a
//! `Line`, and says what is wrong with it. An `Err` ends the list.

mod delimited;
mod entry;
mod json;
mod lines;
mod plain;
mod table;
#[cfg(test)]
mod tests;
mod xlsx;

use std::io::{self, BufRead, BufReader, Read};

use super::user_text;
use crate::model::request_data::Object;
use crate::model::url::{BadUrl, CanonicalUrl};
pub use entry::ListOptions;
use entry::{Bytes, Entries, Entry, SAMPLE_ROWS, invalid_list};

/// The most bytes that are sampled to learn a file's format.
const SAMPLE_BYTES: usize = 1 << 20;

/// A line, row or element that is neither blank, a heading nor a comment.
#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub number: u64,
    /// The URL, or what is wrong with the line.
    pub url: Result<CanonicalUrl, String>,
    pub data: Object,
}

/// Reads the URL of one entry.
type ReadUrl = Box<dyn Fn(&str) -> Result<CanonicalUrl, BadUrl> + Send>;

pub struct List {
    entries: Entries,
    read_url: ReadUrl,
}

impl List {
    pub fn open(
        input: impl Read + Send + 'static,
        name: &str,
        options: &ListOptions,
        read_url: impl Fn(&str) -> Result<CanonicalUrl, BadUrl> + Send + 'static,
    ) -> io::Result<Self> {
        let mut bytes: Bytes = Box::new(BufReader::new(input));
        if bytes.fill_buf()?.starts_with(b"\x1f\x8b") {
            bytes = Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(bytes)));
        }
        let name = name.to_ascii_lowercase();
        let is_named_a_table =
            [".csv", ".tsv"].iter().any(|extension| name.trim_end_matches(".gz").ends_with(extension));
        let entries = match bytes.fill_buf()? {
            [b'P', b'K', 3, 4, ..] => xlsx::read(bytes, options)?,
            [0xd0, 0xcf, 0x11, 0xe0, ..] | [b'{', b'\\', b'r', b't', b'f', ..] | [b'%', b'P', b'D', b'F', ..] => {
                return Err(invalid_list(
                    "it is a document or an old kind of spreadsheet; save it as xlsx, CSV or plain text",
                ));
            }
            _ => read_text(bytes, is_named_a_table, options)?,
        };
        Ok(Self { entries, read_url: Box::new(read_url) })
    }

    fn check(&self, Entry { number, text, data }: Entry) -> Line {
        let mut url = text.and_then(|text| lines::url(&text, &self.read_url));
        let garbled = data.iter().find(|(_, value)| value.as_str().is_some_and(|text| text.contains(lines::UNDECODED)));
        if let Some((column, _)) = garbled {
            url = Err(format!("its `{column}` is {}", lines::NOT_UTF_8));
        }
        Line { number, url, data }
    }
}

impl Iterator for List {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.entries.next()?.map(|entry| self.check(entry)))
    }
}

fn read_text(bytes: Bytes, is_named_a_table: bool, options: &ListOptions) -> io::Result<Entries> {
    let stated = options.encoding.as_ref().and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
    let mut text = BufReader::new(user_text::decode(bytes, stated));
    let may_be_plain =
        !is_named_a_table && options.column.is_none() && options.keep.is_empty() && options.sheet.is_none();
    let (sample, is_plain) = take_sample(&mut text, may_be_plain)?;
    if sample.contains(&0) {
        return Err(invalid_list("it is not text, or is UTF-16 without a byte-order mark; save it as UTF-8"));
    }
    let whole: Bytes = Box::new(io::Cursor::new(sample.clone()).chain(text));
    match sample.trim_ascii_start() {
        _ if is_plain => Ok(plain::read(whole, 0)),
        [] => Ok(plain::read(whole, 0)),
        _ if has_json_after_a_comment(&sample) => {
            Err(invalid_list("it is JSON after a line that is not; remove that line"))
        }
        [b'<', b'?' | b'!', ..] | [b'<', b'u', b'r', b'l', b's', ..] | [b'<', b'h', b't', b'm', ..] => {
            Err(invalid_list("it is XML or HTML; for a sitemap, give its URL to --sitemap"))
        }
        [b'{', ..] => json::read_objects(whole, &sample, options),
        [b'[', rest @ ..] if matches!(rest.trim_ascii_start().first(), Some(b'"' | b'{' | b']')) => {
            json::read_array(whole, options)
        }
        _ => delimited::read(whole, &sample, is_named_a_table, options),
    }
}

fn has_json_after_a_comment(sample: &[u8]) -> bool {
    let text = String::from_utf8_lossy(sample);
    let is_comment = |line: &&str| ["#", "//", "```"].iter().any(|mark| line.starts_with(mark));
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_json =
        |line: &str| ["{", "["].contains(&line) || ["{\"", "[{", "[\""].iter().any(|mark| line.starts_with(mark));
    lines.next().as_ref().is_some_and(is_comment) && lines.find(|line| !is_comment(line)).is_some_and(is_json)
}

/// Reads the start of a text, and tells whether it is certainly a plain list.
///
/// It stops at the first entry if that shows the list to be plain, since a pipe may have no more to give yet.
fn take_sample(text: &mut impl BufRead, may_be_plain: bool) -> io::Result<(Vec<u8>, bool)> {
    let mut sample = Vec::new();
    let mut rows = 0;
    while rows < SAMPLE_ROWS && sample.len() < SAMPLE_BYTES {
        let start = sample.len();
        let room = SAMPLE_BYTES - start;
        if text.take(room as u64).read_until(b'\n', &mut sample)? == 0 {
            break;
        }
        let line = String::from_utf8_lossy(&sample[start..]);
        if let Some(first) = line.split('\r').map(lines::entry).find(|entry| !entry.is_empty()) {
            if may_be_plain && rows == 0 && !first.starts_with(['{', '[']) && lines::any_url(first).is_ok() {
                return Ok((sample, true));
            }
            rows += 1;
        }
    }
    Ok((sample, false))
}
