//! WARC records, each a gzip member of its own.

use std::io::{self, Write};
use std::net::IpAddr;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::{HeaderMap, Method, StatusCode};
use url::{Position, Url};

use super::fields::{BLOCK_DIGEST, CUT_FIELD, DOUBT_FIELD, Digester, LEADS_TO_FIELD, PAYLOAD_DIGEST};
use super::gzip::Effort;
use super::index::{self, IndexLine, REVISIT_TYPE};
use super::revisit::EarlierCaptures;
use super::spool::Spool;
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::parse::media::essence;

/// The headers that are never archived.
const CREDENTIALS: [&str; 8] = [
    "authentication-info",
    "authorization",
    "cookie",
    "proxy-authentication-info",
    "proxy-authorization",
    "set-cookie",
    "set-cookie2",
    "x-auth-token",
];

/// One request and its response, without any of the user's secrets.
pub struct Exchange {
    pub key: Fingerprint,
    pub url: Url,
    pub at: Timestamp,
    pub method: Method,
    pub request_headers: HeaderMap,
    pub request_body: Vec<u8>,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub address: Option<IpAddr>,
    pub is_http2: bool,
    pub truncation: Option<Truncation>,
}

/// Why only the start of a body is there.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Truncation {
    Length,
    Time,
    Disconnect,
}

/// The outcome of rendering a page in a browser, apart from its markup.
pub struct RenderedPage {
    pub key: Fingerprint,
    pub url: Url,
    pub at: Timestamp,
    pub leads_to: Option<Url>,
    pub doubt: Option<String>,
    pub cut: Option<String>,
}

/// The records that are written to a file together. Only `main` is indexed.
pub struct RecordGroup<'a> {
    pub(super) request: Option<Record<'a>>,
    pub(super) main: Record<'a>,
    pub(super) key: Fingerprint,
    /// Its line in the index, without the place that it is yet to get.
    pub(super) index: IndexLine,
}

pub(super) struct Record<'a> {
    /// The WARC header, and then the HTTP message up to its payload.
    head: Vec<u8>,
    payload: Option<&'a Spool>,
    pub(super) effort: Effort,
}

/// A response or a rendered page, before it is known whether its payload is to be written.
struct MainRecord<'a> {
    kind: &'static str,
    content_type: &'static str,
    fields: Vec<(&'static str, String)>,
    http_head: Vec<u8>,
    payload: &'a Spool,
    key: Fingerprint,
    at: Timestamp,
    index: IndexLine,
}

impl<'a> MainRecord<'a> {
    /// Makes it a revisit record if one of the `earlier` captures has its payload.
    fn into_group(self, earlier: &EarlierCaptures<'_>) -> io::Result<RecordGroup<'a>> {
        let Self { mut kind, content_type, mut fields, http_head, payload, key, at, mut index } = self;
        index.time = index::digits(at);
        index.digest = digest(b"", Some(payload))?;
        fields.splice(..0, [("WARC-Target-URI", index.url.clone()), (PAYLOAD_DIGEST, index.digest.clone())]);
        let mut payload = Some(payload);
        if index.status.starts_with('2')
            && let Some(revisit) = earlier.revisit_fields(&index.digest)
        {
            kind = "revisit";
            payload = None;
            index.mime = REVISIT_TYPE.into();
            fields.extend(revisit);
        }
        let main = Record::new(kind, &new_id(), at, content_type, fields, http_head, payload)?;
        Ok(RecordGroup { request: None, main, key, index })
    }
}

impl<'a> RecordGroup<'a> {
    pub fn of_exchange(exchange: &Exchange, payload: &'a Spool, earlier: &EarlierCaptures<'_>) -> io::Result<Self> {
        let Exchange { key, url, at, method, request_body, status, headers, .. } = exchange;
        let request_id = new_id();
        let request = Record::request(exchange, &request_id)?;

        // Indexers pair two records only if the second names the first.
        let mut fields = vec![("WARC-Concurrent-To", request_id)];
        if let Some(address) = exchange.address {
            fields.push(("WARC-IP-Address", address.to_string()));
        }
        if exchange.is_http2 {
            fields.push(("WARC-Protocol", "h2".into()));
        }
        if let Some(truncation) = exchange.truncation {
            fields.push(("WARC-Truncated", truncation.to_string()));
        }
        // HTTP/2 has no text form, and replay tools read only this one.
        let line = format!("HTTP/1.1 {} {}", status.as_u16(), status.canonical_reason().unwrap_or("Unknown"));
        let content_type = |headers: &HeaderMap| essence(headers.get(http::header::CONTENT_TYPE)?.to_str().ok()?);
        let index = IndexLine {
            key: index::key(url, method, content_type(&exchange.request_headers).as_deref(), request_body),
            url: url.to_string(),
            mime: content_type(headers).unwrap_or_else(|| "unk".into()),
            status: status.as_str().into(),
            ..IndexLine::default()
        };
        let is_compressed = headers.contains_key(http::header::CONTENT_ENCODING) || is_compressed(&index.mime);
        let response = MainRecord {
            kind: "response",
            content_type: "application/http; msgtype=response",
            fields,
            http_head: http_head(&line, headers),
            payload,
            key: *key,
            at: *at,
            index,
        };
        let mut group = response.into_group(earlier)?;
        if is_compressed && group.main.payload.is_some() {
            group.main.effort = Effort::None;
        }
        Ok(Self { request: Some(request), ..group })
    }

    pub fn of_rendition(
        RenderedPage { key, url, at, leads_to, doubt, cut }: &RenderedPage,
        html: &'a Spool,
        earlier: &EarlierCaptures<'_>,
    ) -> io::Result<Self> {
        let mut fields = Vec::new();
        for (name, text) in [(DOUBT_FIELD, doubt), (CUT_FIELD, cut)] {
            if let Some(text) = text {
                fields.push((name, crate::model::text::plain(text).into_owned()));
            }
        }
        if let Some(target) = leads_to {
            fields.push((LEADS_TO_FIELD, target.to_string()));
        }
        // Under its own URL, a replay would show it in place of the page and run its scripts a second time.
        let url = format!("urn:rendered:{url}");
        let index =
            IndexLine { key: url.clone(), url, mime: "text/html".into(), status: "200".into(), ..IndexLine::default() };
        let content_type = "text/html; charset=utf-8";
        MainRecord {
            kind: "resource",
            content_type,
            fields,
            http_head: Vec::new(),
            payload: html,
            key: *key,
            at: *at,
            index,
        }
        .into_group(earlier)
    }
}

impl<'a> Record<'a> {
    pub(super) fn warcinfo(file: &str, at: Timestamp, info_fields: &[(&str, String)]) -> io::Result<Self> {
        let own = [
            ("software", concat!("holdfast/", env!("CARGO_PKG_VERSION")).into()),
            ("format", "WARC File Format 1.1".into()),
            ("conformsTo", "https://iipc.github.io/warc-specifications/specifications/warc-format/warc-1.1/".into()),
        ];
        let block = field_lines(own.iter().chain(info_fields)).into_bytes();
        Self::new(
            "warcinfo",
            &new_id(),
            at,
            "application/warc-fields",
            vec![("WARC-Filename", file.into())],
            block,
            None,
        )
    }

    fn request(
        Exchange { url, at, method, request_headers, request_body, .. }: &Exchange,
        id: &str,
    ) -> io::Result<Self> {
        let line = format!(
            "{method} {} HTTP/1.1\r\nhost: {}",
            &url[Position::BeforePath..],
            &url[Position::BeforeHost..Position::AfterPort]
        );
        let block = [http_head(&line, request_headers), request_body.clone()].concat();
        let fields = vec![("WARC-Target-URI", url.to_string()), (PAYLOAD_DIGEST, digest(request_body, None)?)];
        Self::new("request", id, *at, "application/http; msgtype=request", fields, block, None)
    }

    /// Builds a record whose block is `start`, followed by the payload.
    fn new(
        kind: &str,
        id: &str,
        at: Timestamp,
        content_type: &str,
        fields: Vec<(&str, String)>,
        start: Vec<u8>,
        payload: Option<&'a Spool>,
    ) -> io::Result<Self> {
        let mut all = vec![("WARC-Type", kind.into()), ("WARC-Record-ID", id.into()), ("WARC-Date", at.to_string())];
        all.extend(fields);
        all.extend([
            (BLOCK_DIGEST, digest(&start, payload)?),
            ("Content-Type", content_type.into()),
            ("Content-Length", (start.len() as u64 + payload.map_or(0, Spool::len)).to_string()),
        ]);
        let mut head = format!("WARC/1.1\r\n{}\r\n", field_lines(all.iter())).into_bytes();
        head.extend(start);
        Ok(Self { head, payload, effort: Effort::Fast })
    }

    pub(super) fn len(&self) -> u64 {
        self.head.len() as u64 + self.payload.map_or(0, Spool::len)
    }

    /// Writes the record out, uncompressed.
    pub(super) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.head)?;
        if let Some(payload) = self.payload {
            payload.copy_to(out)?;
        }
        out.write_all(b"\r\n\r\n")
    }

    /// Writes the record as a gzip member, a piece at a time. It is for one that is too large to hold in memory.
    pub(super) fn stream_to(&self, out: impl Write) -> io::Result<()> {
        let level = if self.effort == Effort::None { Compression::none() } else { Compression::fast() };
        let mut member = GzEncoder::new(out, level);
        self.write_to(&mut member)?;
        member.finish().map(drop)
    }
}

/// Whether files of this media type are compressed already.
fn is_compressed(media_type: &str) -> bool {
    const TYPES: [&str; 9] = [
        "application/gzip",
        "application/zip",
        "audio/mpeg",
        "font/woff",
        "image/avif",
        "image/jpeg",
        "image/png",
        "image/webp",
        "video/",
    ];
    TYPES.iter().any(|start| media_type.starts_with(start))
}

fn new_id() -> String {
    format!("<{}>", uuid::Uuid::new_v4().urn())
}

fn field_lines<'a>(fields: impl Iterator<Item = &'a (&'a str, String)>) -> String {
    fields.flat_map(|(name, value)| [name, ": ", value, "\r\n"]).collect()
}

/// Writes out the head of an HTTP message, without credentials.
///
/// `Transfer-Encoding` is left out too, since the body is stored without its chunks.
fn http_head(first_line: &str, headers: &HeaderMap) -> Vec<u8> {
    let mut head = Vec::with_capacity(512);
    head.extend_from_slice(first_line.as_bytes());
    head.extend_from_slice(b"\r\n");
    for (name, value) in headers {
        if !value.is_sensitive() && !CREDENTIALS.contains(&name.as_str()) && name != http::header::TRANSFER_ENCODING {
            for part in [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"] {
                head.extend_from_slice(part);
            }
        }
    }
    head.extend(b"\r\n");
    head
}

/// The digest of `start` and then `rest`.
fn digest(start: &[u8], rest: Option<&Spool>) -> io::Result<String> {
    let mut digester = Digester::default();
    digester.update(start);
    if let Some(rest) = rest {
        rest.copy_to(&mut digester)?;
    }
    Ok(digester.finish())
}
