//! Reading one WARC record back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::Path;

use flate2::bufread::GzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use url::Url;

use super::fields::{CUT_FIELD, DOUBT_FIELD, LEADS_TO_FIELD, ORIGINAL_FIELD, PAYLOAD_DIGEST};
use super::place::RecordPlace;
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

/// A record of any type, whose WARC header has been read.
pub(super) struct RawRecord<R> {
    fields: HeaderMap,
    pub block: Take<BufReader<GzDecoder<R>>>,
}

impl<R: BufRead> RawRecord<R> {
    /// Reads the header of the record in one gzip member.
    pub fn read(member: R) -> io::Result<Self> {
        let mut record = BufReader::new(GzDecoder::new(member));
        let (version, fields) = read_head(&mut record)?;
        let length = fields.get("content-length").and_then(|length| length.to_str().ok()?.parse().ok());
        let length = length.filter(|_| version.starts_with("WARC/1.")).ok_or_else(damaged)?;
        Ok(Self { fields, block: record.take(length) })
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.to_str().ok()
    }

    /// Whether its gzip header has no time and names no system, as all that are written here. No checksum covers those.
    pub fn has_plain_gzip_header(&self) -> bool {
        let header = self.block.get_ref().get_ref().header();
        header.is_some_and(|header| header.mtime() == 0 && header.operating_system() == u8::MAX)
    }

    pub fn is_revisit(&self) -> bool {
        self.field("warc-type") == Some("revisit")
    }

    /// Whether its block is an HTTP message, whose payload comes after its head.
    pub fn holds_http(&self) -> bool {
        self.field("content-type").is_some_and(|kind| kind.starts_with("application/http"))
    }

    /// The rest of its block.
    pub fn into_rest(self) -> impl Read {
        VerifiedPayload(self.block)
    }
}

impl RawRecord<BufReader<File>> {
    pub fn open(place: &RecordPlace) -> io::Result<Self> {
        Self::read(place.open()?)
    }
}

/// Reads the response at offset `start` of a file. That of a revisit record gets the payload of its original.
pub fn read(path: &Path, start: u64) -> io::Result<Archived> {
    let record = RawRecord::open(&RecordPlace { path: path.into(), start })?;
    if !record.is_revisit() {
        return as_response(record);
    }
    let (_, original) = open_original(&record, path)?;
    let Archived { length, body, .. } = as_response(original)?;
    let mut revisit = as_response(record)?;
    io::copy(&mut revisit.body, &mut io::sink())?;
    Ok(Archived { length, body, ..revisit })
}

/// Reads the response in one gzip member.
#[cfg(any(test, fuzzing))]
pub fn read_member(member: impl BufRead + Send + Sync + 'static) -> io::Result<Archived> {
    as_response(RawRecord::read(member)?)
}

/// Opens the record whose payload a revisit in the file at `path` stands for.
pub(super) fn open_original<R: BufRead>(
    revisit: &RawRecord<R>,
    path: &Path,
) -> io::Result<(RecordPlace, RawRecord<BufReader<File>>)> {
    let place =
        revisit.field(ORIGINAL_FIELD).and_then(|text| RecordPlace::of_reference(text, path)).ok_or_else(damaged)?;
    let named = |error: io::Error| {
        io::Error::new(
            error.kind(),
            format!("its content is in {}, which cannot be read: {error}", place.path.display()),
        )
    };
    let original = RawRecord::open(&place).map_err(named)?;
    if original.is_revisit() || original.field(PAYLOAD_DIGEST) != revisit.field(PAYLOAD_DIGEST) {
        return Err(named(damaged()));
    }
    Ok((place, original))
}

fn as_response(mut record: RawRecord<impl BufRead + Send + Sync + 'static>) -> io::Result<Archived> {
    let at = record.field("warc-date").and_then(|date| date.parse().ok()).ok_or_else(damaged)?;
    let leads_to = record.field(LEADS_TO_FIELD).and_then(|url| url.parse().ok());
    let text = |name| record.fields.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let doubt = text(DOUBT_FIELD);
    let cut = text(CUT_FIELD);
    let (status, headers) = if record.holds_http() {
        let (line, headers) = read_head(&mut record.block)?;
        (line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or_else(damaged)?, headers)
    } else {
        (StatusCode::OK, HeaderMap::new())
    };
    let length = record.block.limit();
    Ok(Archived { at, status, headers, leads_to, doubt, cut, length, body: Box::new(record.into_rest()) })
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

pub(super) fn damaged() -> io::Error {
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
