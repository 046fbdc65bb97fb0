//! A response's head, and reading its body within the request's deadline and a size limit.

use std::borrow::Cow;
use std::io::Read;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{self, AsHeaderName};
use http::{HeaderMap, StatusCode};
use tokio::time::Instant;
use url::Url;

use super::budget::Meter;
use super::deadline::Deadline;
use super::ending::{Ending, Framing};
use super::error::FetchError;
use super::rate_limit;
use crate::archive::{Archived, SpooledBody};
use crate::model::cached_page::Validators;
use crate::model::failure::{Failure, Reason};
use crate::model::time::Timestamp;
use crate::model::url::drop_unsent_parts;
use crate::parse::compression::{Codings, too_large};
use crate::parse::media::{Media, SNIFF_BYTES};

/// The size up to which an unwanted body is read anyway. That is cheaper than the new connection that dropping it would
/// cost.
const SMALL_BODY: u64 = 32 << 10;
/// The most memory that is reserved in advance for a body of declared length.
const RESERVED_BYTES: u64 = 512 << 10;
const STORED_CHUNK: usize = 32 << 10;
const MAX_VALIDATOR_BYTES: usize = 1000;
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);

/// A response whose head has arrived, and whose body is still to be read.
pub struct Response {
    head: Head,
    stream: Stream,
    deadline: Deadline,
}

pub struct Head {
    url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body's declared length.
    pub length: Option<u64>,
    pub address: Option<IpAddr>,
    pub is_http2: bool,
    /// When it was first received, if it comes from an archive.
    pub archived_at: Option<Timestamp>,
}

enum Stream {
    Live(reqwest::Response),
    /// A body that has been downloaded already, and is read from a spool or an archive.
    Stored(Box<dyn Read + Send + Sync>),
    /// A body that has been downloaded into memory, until it is taken.
    InMemory(Option<Bytes>),
}

/// The body of a successful response.
#[derive(Debug)]
pub enum Body {
    /// The whole body, still compressed.
    Whole(Vec<u8>, Codings),
    /// A body that was not downloaded, because it is not a page.
    Unread { length: Option<u64> },
}

impl Response {
    pub(super) fn new(mut inner: reqwest::Response, deadline: Deadline) -> Self {
        let head = Head {
            url: inner.url().clone(),
            status: inner.status(),
            length: inner.content_length(),
            headers: std::mem::take(inner.headers_mut()),
            address: inner.remote_addr().map(|address| address.ip()),
            is_http2: inner.version() == http::Version::HTTP_2,
            archived_at: None,
        };
        Self { head, stream: Stream::Live(inner), deadline }
    }

    pub fn archived(url: Url, Archived { at, status, headers, length, body, .. }: Archived) -> Self {
        let length = headers.contains_key(header::CONTENT_LENGTH).then_some(length);
        let head = Head { url, status, headers, length, address: None, is_http2: false, archived_at: Some(at) };
        Self { head, stream: Stream::Stored(body), deadline: Deadline::new(Duration::ZERO, Duration::ZERO) }
    }

    /// Gives it back a body that has been downloaded.
    pub fn set_body(&mut self, body: SpooledBody) {
        self.stream = match body {
            SpooledBody::InMemory(bytes) => Stream::InMemory(Some(bytes.into())),
            SpooledBody::OnDisk(reader) => Stream::Stored(reader),
        };
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub(super) fn deadline(&self) -> Deadline {
        self.deadline
    }

    pub fn status(&self) -> u16 {
        self.head.status.as_u16()
    }

    /// Returns a header's value, which is empty if the header is missing.
    pub fn header(&self, name: impl AsHeaderName) -> Cow<'_, str> {
        String::from_utf8_lossy(self.head.headers.get(name).map_or(b"", |value| value.as_bytes()))
    }

    /// Whether the server offers it as a download.
    pub fn is_attachment(&self) -> bool {
        self.header(header::CONTENT_DISPOSITION).to_ascii_lowercase().starts_with("attachment")
    }

    /// Returns the `ETag` and `Last-Modified` for a later conditional request.
    ///
    /// A date within the last second is left out, since the page could change again within that same second.
    pub fn validators(&self) -> Option<Validators> {
        let text = |name| {
            let value = self.head.headers.get(name)?.to_str().ok()?;
            (value.len() <= MAX_VALIDATOR_BYTES).then(|| value.to_owned())
        };
        let now = httpdate::parse_http_date(&self.header(header::DATE)).unwrap_or_else(|_| SystemTime::now());
        let is_settled =
            |date: &String| httpdate::parse_http_date(date).is_ok_and(|date| date + Duration::from_secs(1) <= now);
        let validators =
            Validators { etag: text(header::ETAG), last_modified: text(header::LAST_MODIFIED).filter(is_settled) };
        (validators != Validators::default()).then_some(validators)
    }

    /// How much of the request's timeout has been used.
    pub fn spent(&self) -> Duration {
        self.deadline.spent()
    }

    /// Where this redirects to, `None` if it is a success, or else the failure that it stands for.
    pub fn redirect(&self) -> Result<Option<Url>, Failure> {
        let status = self.status();
        let failure =
            |reason, detail: &str| Failure::new(reason, format!("HTTP {status} {detail}")).with_status(status);
        match (status, self.head.headers.get(header::LOCATION)) {
            (206, _) => Err(failure(Reason::Truncated, "with only part of the page")),
            (200..300, _) => Ok(None),
            (300..=303 | 307 | 308, Some(location)) => {
                // Bytes that are not ASCII go back as they came, whatever their encoding.
                let location =
                    percent_encoding::percent_encode(location.as_bytes(), percent_encoding::CONTROLS).to_string();
                let mut target = self
                    .head
                    .url
                    .join(&location)
                    .map_err(|error| failure(Reason::InvalidUrl, &format!("to a bad URL: {error}")))?;
                drop_unsent_parts(&mut target);
                Ok(Some(target))
            }
            (301..=303 | 307 | 308, None) => Err(failure(Reason::InvalidUrl, "without a Location")),
            (400..600, _) => Err(rate_limit::failure_of(status, &self.head.headers)),
            _ => Err(Failure::of_status(status, None)),
        }
    }

    /// Drops an unwanted body. A small one is read first, so that the connection can be reused.
    pub async fn discard(self) {
        if let Stream::Live(mut inner) = self.stream
            && self.head.length.is_some_and(|length| length <= SMALL_BODY)
        {
            let drain = async { while let Ok(Some(_)) = inner.chunk().await {} };
            // Failing here costs only the connection.
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, drain).await;
        }
    }

    /// Downloads the body if it is a page, or small, or wanted whatever its type.
    pub async fn body(&mut self, limit: u64, any_type: bool, meter: &mut impl Meter) -> Result<Body, FetchError> {
        let declared = self.head.length;
        let media = if any_type { Media::Html } else { Media::of(&self.header(header::CONTENT_TYPE)) };
        let is_small = declared.is_some_and(|length| length <= SMALL_BODY.min(limit));
        let codings = self.codings();
        let is_plain = codings.as_ref().is_ok_and(Codings::is_empty);
        if media == Media::Other && !is_plain {
            // The declared length is that of the compressed body, and so is not the file's.
            return Ok(Body::Unread { length: None });
        }
        if media == Media::Other && !is_small {
            return Ok(Body::Unread { length: declared });
        }
        let codings = codings?;
        let mut bytes =
            Vec::with_capacity(declared.map_or(0, |length| length.min(RESERVED_BYTES)).try_into().unwrap_or(0));
        if media == Media::Unknown && is_plain && !is_small {
            let ended = self.read(&mut bytes, SNIFF_BYTES as u64, meter).await?;
            if !ended && media.sniff(&bytes) == Media::Other {
                return Ok(Body::Unread { length: declared });
            }
        }
        if declared.is_some_and(|length| length > limit) || !self.read(&mut bytes, limit, meter).await? {
            return Err(too_large(limit).into());
        }
        Ok(Body::Whole(bytes, codings))
    }

    /// Summarizes how the body ends, if it may have been cut short without HTTP noticing.
    pub fn doubtful_ending(&self, body: &Body) -> Option<Ending> {
        let Body::Whole(bytes, codings) = body else { return None };
        // Nothing is extracted from the body of an error, so a cut there does not matter.
        if !self.head.status.is_success() {
            return None;
        }
        Ending::of(bytes, self.framing(codings.is_compressed() && !bytes.is_empty()))
    }

    /// The same for a file of this length, whose content says nothing about its end.
    pub fn doubtful_length(&self, length: u64, codings: &Codings) -> Option<Ending> {
        (self.framing(codings.is_compressed() && length > 0) == Framing::Close).then(|| Ending::of_file(length))
    }

    fn framing(&self, is_compressed: bool) -> Framing {
        if self.head.length.is_some() || is_compressed {
            Framing::Exact
        } else if self.head.is_http2 || self.header(header::TRANSFER_ENCODING).to_ascii_lowercase().contains("chunked")
        {
            Framing::Chunks
        } else {
            Framing::Close
        }
    }

    /// The start of the body, decompressed, whatever its type: `limit` bytes or more, unless there are fewer.
    pub async fn start(mut self, limit: u64, meter: &mut impl Meter) -> Result<Vec<u8>, FetchError> {
        let mut bytes = Vec::new();
        // Compression can add a little, so read well past the limit.
        self.read(&mut bytes, limit * 2, meter).await?;
        Ok(self.codings()?.decode_start(bytes, limit)?)
    }

    pub fn codings(&self) -> Result<Codings, Failure> {
        let values = self.head.headers.get_all(header::CONTENT_ENCODING).iter();
        Codings::parse(&values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(","))
    }

    pub(super) async fn chunk(&mut self, deadline: Deadline) -> Result<Option<Bytes>, FetchError> {
        match &mut self.stream {
            Stream::Live(inner) => deadline
                .limit("the body did not end", inner.chunk())
                .await?
                .map_err(|error| FetchError::classify(&error, Reason::Truncated)),
            Stream::InMemory(body) => Ok(body.take()),
            Stream::Stored(body) => {
                tokio::task::consume_budget().await;
                let mut chunk = Vec::with_capacity(STORED_CHUNK);
                match body.take(STORED_CHUNK as u64).read_to_end(&mut chunk) {
                    Ok(0) => Ok(None),
                    Ok(_) => Ok(Some(chunk.into())),
                    Err(error) if self.head.archived_at.is_some() => {
                        Err(Failure::new(Reason::NotArchived, format!("its WARC record cannot be read: {error}"))
                            .into())
                    }
                    Err(error) => Err(FetchError::Local(format!("a download cannot be read back: {error}"))),
                }
            }
        }
    }

    /// Reads until the body ends, which gives `true`, or until `bytes` holds more than `limit`.
    async fn read(&mut self, bytes: &mut Vec<u8>, limit: u64, meter: &mut impl Meter) -> Result<bool, FetchError> {
        while bytes.len() as u64 <= limit {
            let Some(chunk) = self.chunk(self.deadline).await? else { return Ok(true) };
            // Waiting for memory is our doing, so it does not count against the server.
            let wait_started = Instant::now();
            meter.grow(chunk.len()).await;
            self.deadline.extend(wait_started.elapsed());
            bytes
                .try_reserve(chunk.len())
                .map_err(|_| Failure::new(Reason::TooLarge, "the body does not fit in memory"))?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(false)
    }
}
