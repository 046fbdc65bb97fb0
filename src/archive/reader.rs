//! Reading one WARC record back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

use flate2::bufread::GzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use url::Url;

use super::record::{CUT_FIELD, DOUBT_FIELD, LEADS_TO_FIELD};
use crate::model::time::Timestamp;

/// The limit on a block of headers. It is more than any response that could have been archived has.
const MAX_HEAD_BYTES: u64 = 2 << 20;
const MAX_HEADERS: usize = 10_000;

/// A response that is read from an archive. A rendered page is presented as a 200 response with no headers.
pub struct Archived {
    pub at: Timestamp,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Where a script sent the browser, if the record stands for that instead of a rendered page.
    pub leads_to: Option<Url>,
    /// Something that a rendered page asked for and did not get.
    pub doubt: Option<String>,
    /// The step that reached its limit while it was rendered.
    pub cut: Option<String>,
    pub length: u64,
    /// The payload. Reading it fails at its end if the record's checksum is wrong.
    pub body: Box<dyn Read + Send + Sync>,
}

/// Reads the record at offset `start` of a file.
pub fn read(path: &Path, start: u64) -> io::Result<Archived> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    read_member(BufReader::with_capacity(1 << 16, file))
}

/// Reads the record in one gzip member.
pub fn read_member(member: impl BufRead + Send + Sync + 'static) -> io::Result<Archived> {
    let mut record = BufReader::new(GzDecoder::new(member));
    let (version, fields) = read_head(&mut record)?;
    let field =
        |name| fields.get(name).and_then(|value| value.to_str().ok()).filter(|_| version.starts_with("WARC/1."));
    let length = field("content-length").and_then(|length| length.parse().ok()).ok_or_else(damaged)?;
    let at = field("warc-date").and_then(|date| date.parse().ok()).ok_or_else(damaged)?;
    let leads_to = field(LEADS_TO_FIELD).and_then(|url| url.parse().ok());

    let text = |name| fields.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let doubt = text(DOUBT_FIELD);
    let cut = text(CUT_FIELD);
    let mut block = record.take(length);
    let (status, headers) = if field("warc-type") == Some("response") {
        let (line, headers) = read_head(&mut block)?;
        (line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or_else(damaged)?, headers)
    } else {
        (StatusCode::OK, HeaderMap::new())
    };
    Ok(Archived {
        at,
        status,
        headers,
        leads_to,
        doubt,
        cut,
        length: block.limit(),
        body: Box::new(VerifiedPayload(block)),
    })
}

/// Reads a first line and the header fields after it, of either WARC or HTTP.
fn read_head(input: &mut impl BufRead) -> io::Result<(String, HeaderMap)> {
    let mut input = input.take(MAX_HEAD_BYTES);
    let mut next_line = || {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        line.strip_suffix(b"\r\n").map(Vec::from).ok_or_else(damaged)
    };
    let first = String::from_utf8_lossy(&next_line()?).into_owned();
    let mut fields = HeaderMap::new();
    while fields.len() < MAX_HEADERS {
        let line = next_line()?;
        if line.is_empty() {
            return Ok((first, fields));
        }
        let (name, value) = line.split_at(memchr::memchr(b':', &line).ok_or_else(damaged)?);
        let name = HeaderName::from_bytes(name).map_err(|_| damaged())?;
        let value = HeaderValue::from_bytes(value[1..].trim_ascii()).map_err(|_| damaged())?;
        fields.try_append(name, value).map_err(|_| damaged())?;
    }
    Err(damaged())
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "not a WARC record")
}

/// A record's payload. At its end it reads on to the end of the gzip member, so that the checksum is verified.
struct VerifiedPayload<R>(Take<R>);

impl<R: Read> Read for VerifiedPayload<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let was_done = self.0.limit() == 0;
        if length == 0 && !buffer.is_empty() {
            let rest = io::copy(&mut self.0.get_mut().take(16), &mut io::sink())?;
            return if was_done && rest <= 4 { Ok(0) } else { Err(damaged()) };
        }
        Ok(length)
    }
}
