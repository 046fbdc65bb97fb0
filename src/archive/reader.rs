//! Reading one record back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

use flate2::bufread::GzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use url::Url;

use super::record::{DOUBT, LEADS_TO};
use crate::model::time::Timestamp;

/// More than any response that could have been written.
const MAX_HEAD_BYTES: u64 = 2 << 20;
const MAX_HEADERS: usize = 10_000;

/// A response, or a rendered page as if it were one.
pub struct Archived {
    pub at: Timestamp,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub leads_to: Option<Url>,
    pub doubt: Option<String>,
    pub length: u64,
    /// It fails at its end if the record's checksum does not hold.
    pub body: Box<dyn Read + Send + Sync>,
}

pub fn read(path: &Path, start: u64) -> io::Result<Archived> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    read_member(BufReader::with_capacity(1 << 16, file))
}

pub fn read_member(member: impl BufRead + Send + Sync + 'static) -> io::Result<Archived> {
    let mut record = BufReader::new(GzDecoder::new(member));
    let (version, fields) = head(&mut record)?;
    let field =
        |name| fields.get(name).and_then(|value| value.to_str().ok()).filter(|_| version.starts_with("WARC/1."));
    let length = field("content-length").and_then(|length| length.parse().ok()).ok_or_else(damaged)?;
    let at = field("warc-date").and_then(|date| date.parse().ok()).ok_or_else(damaged)?;
    let leads_to = field(LEADS_TO).and_then(|url| url.parse().ok());

    let doubt = fields.get(DOUBT).map(|doubt| String::from_utf8_lossy(doubt.as_bytes()).into_owned());
    let mut block = record.take(length);
    let (status, headers) = if field("warc-type") == Some("response") {
        let (line, headers) = head(&mut block)?;
        (line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or_else(damaged)?, headers)
    } else {
        (StatusCode::OK, HeaderMap::new())
    };
    Ok(Archived { at, status, headers, leads_to, doubt, length: block.limit(), body: Box::new(Checked(block)) })
}

/// A first line, and the fields after it.
fn head(input: &mut impl BufRead) -> io::Result<(String, HeaderMap)> {
    let mut input = input.take(MAX_HEAD_BYTES);
    let mut next_line = || {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        line.strip_suffix(b"\r\n").map(Vec::from).ok_or_else(damaged)
    };
    let (first, mut fields) = (String::from_utf8_lossy(&next_line()?).into_owned(), HeaderMap::new());
    while fields.len() < MAX_HEADERS {
        let line = next_line()?;
        if line.is_empty() {
            return Ok((first, fields));
        }
        let (name, value) = line.split_at(memchr::memchr(b':', &line).ok_or_else(damaged)?);
        let (name, value) = (HeaderName::from_bytes(name).ok(), HeaderValue::from_bytes(value[1..].trim_ascii()).ok());
        name.zip(value).and_then(|(name, value)| fields.try_append(name, value).ok()).ok_or_else(damaged)?;
    }
    Err(damaged())
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "not a WARC record")
}

/// Reads on to the end of the gzip member, where its checksum is.
struct Checked<R>(Take<R>);

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, was_done) = (self.0.read(buffer)?, self.0.limit() == 0);
        if length == 0 && !buffer.is_empty() {
            let rest = io::copy(&mut self.0.get_mut().take(16), &mut io::sink())?;
            return if was_done && rest <= 4 { Ok(0) } else { Err(damaged()) };
        }
        Ok(length)
    }
}
