//! Undoing `Content-Encoding`, within a size limit.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read};

use libdeflater::Decompressor;

use crate::model::failure::{Failure, Reason};
use crate::model::units;

/// What to send as `Accept-Encoding`.
pub const ACCEPTED: &str = "gzip, deflate, br, zstd";

/// The largest zstd window, 8 MiB, as RFC 9659 sets it for HTTP. It bounds what a frame header can make us allocate.
const ZSTD_WINDOW_LOG: u32 = 23;
const MAX_LAYERS: usize = 3;
/// The largest gzip body that is decoded in one call. Its buffer is allocated on the word of the body.
const MAX_ONE_CALL_BYTES: u64 = 4 << 20;
/// How much text usually shrinks, at the least.
const USUAL_RATIO: usize = 4;
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    /// A label that names no compression which is known here. Browsers ignore it, and so do we if the body is text.
    Unknown,
}

/// The codings applied to a body, in the order applied.
#[derive(Clone, Debug, Default)]
pub struct Codings(Vec<Coding>);

impl Codings {
    pub fn parse(header: &str) -> Result<Self, Failure> {
        let mut codings = Vec::new();
        for name in header.split(',').map(|name| name.trim().to_ascii_lowercase()) {
            codings.push(match name.as_str() {
                "gzip" | "x-gzip" => Coding::Gzip,
                "deflate" => Coding::Deflate,
                "br" => Coding::Brotli,
                "zstd" => Coding::Zstd,
                // S3 keeps the last of these from the upload, and serves the object as it is.
                "" | "identity" | "none" | "binary" | "8bit" | "aws-chunked" => continue,
                // Servers mistake this header for the charset often enough that browsers ignore it.
                label if encoding_rs::Encoding::for_label(label.as_bytes()).is_some() => continue,
                _ => Coding::Unknown,
            });
        }
        // Beside a real compression, which checks the body itself, such a label says nothing.
        if codings.iter().any(|&coding| coding != Coding::Unknown) {
            codings.retain(|&coding| coding != Coding::Unknown);
        }
        if codings.len() > MAX_LAYERS {
            return Err(Failure::new(
                Reason::BadEncoding,
                format!("the body has more than {MAX_LAYERS} layers of compression"),
            ));
        }
        Ok(Self(codings))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether decoding would notice that the body has been cut short.
    pub fn is_compressed(&self) -> bool {
        self.0.iter().any(|&coding| coding != Coding::Unknown)
    }

    /// The whole of the decoded body, if it is at most `limit` bytes.
    pub fn decode<'a>(&self, body: &'a [u8], limit: u64) -> Result<Cow<'a, [u8]>, Failure> {
        let mut body = Cow::Borrowed(body);
        for coding in self.0.iter().rev() {
            let decoded = coding.decode(&body, limit.saturating_add(1))?;
            if decoded.len() as u64 > limit {
                return Err(too_large(limit));
            }
            body = Cow::Owned(decoded);
        }
        Ok(body)
    }

    /// The decoded body, if it is valid and has at most `limit` bytes. It does little work to find that it is larger.
    pub fn decode_if_small(&self, body: &[u8], limit: usize) -> Option<Vec<u8>> {
        match self.0[..] {
            [Coding::Gzip] => gunzip_in_one_call(body, limit as u64),
            [_] if body.len() <= limit / USUAL_RATIO => self.decode(body, limit as u64).ok().map(Cow::into_owned),
            _ => None,
        }
    }

    /// Decodes a body as it is read. Reading fails if the body is cut short or corrupt.
    pub fn reader<'a>(&self, mut body: Box<dyn Read + 'a>) -> io::Result<Box<dyn Read + 'a>> {
        for coding in self.0.iter().rev() {
            let mut input = BufReader::new(body);
            let start = input.fill_buf()?;
            body = match coding {
                _ if start.is_empty() => Box::new(input),
                Coding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
                Coding::Deflate if has_zlib_header(start) => Box::new(flate2::bufread::ZlibDecoder::new(input)),
                Coding::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(input)),
                Coding::Brotli => Box::new(brotli_decompressor::Decompressor::new(input, 8192)),
                Coding::Zstd => {
                    let mut decoder = zstd::stream::read::Decoder::with_buffer(input)?;
                    decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                    Box::new(decoder)
                }
                Coding::Unknown if is_text(start) => Box::new(input),
                Coding::Unknown => return Err(io::Error::other("its Content-Encoding is unknown")),
            };
        }
        Ok(body)
    }

    /// At most the first `limit` bytes of the decoded body.
    pub fn decode_start(&self, mut body: Vec<u8>, limit: u64) -> Result<Vec<u8>, Failure> {
        for coding in self.0.iter().rev() {
            body = coding.decode(&body, limit)?;
        }
        Ok(body)
    }
}

pub fn too_large(limit: u64) -> Failure {
    Failure::new(Reason::TooLarge, format!("the body is over {}; raise --max-body to read it", units::size(limit)))
}

impl Coding {
    fn decode(self, body: &[u8], limit: u64) -> Result<Vec<u8>, Failure> {
        if self == Self::Gzip
            && let Some(output) = gunzip_in_one_call(body, limit)
        {
            return Ok(output);
        }
        let mut input = Input { rest: body, hit_end: false };
        let mut output = Vec::new();
        let mut fill = |decoder: &mut dyn Read| {
            let room = limit - output.len() as u64;
            decoder.take(room).read_to_end(&mut output).map(|_| output.len() as u64 == limit)
        };
        let result = match self {
            _ if body.is_empty() => Ok(false),
            Self::Unknown if is_text(body) => fill(&mut input),
            Self::Unknown => {
                let why = "its Content-Encoding is unknown; ask for none, with --header 'Accept-Encoding: identity'";
                return Err(Failure::new(Reason::BadEncoding, why));
            }
            // Further members are read; padding after the last is ignored, as it is by browsers.
            Self::Gzip => loop {
                match fill(&mut flate2::bufread::GzDecoder::new(&mut input)) {
                    Ok(false) if input.rest.starts_with(GZIP_MAGIC) => {}
                    result => break result,
                }
            },
            Self::Deflate if has_zlib_header(body) => fill(&mut flate2::bufread::ZlibDecoder::new(&mut input)),
            Self::Deflate => fill(&mut flate2::bufread::DeflateDecoder::new(&mut input)),
            Self::Brotli => fill(&mut brotli_decompressor::Decompressor::new(&mut input, 8192)),
            Self::Zstd => zstd::stream::read::Decoder::with_buffer(&mut input).and_then(|mut decoder| {
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                fill(&mut decoder)
            }),
        };
        match result {
            Ok(_) => Ok(output),
            Err(_) if input.hit_end => Err(Failure::new(Reason::Truncated, format!("the {self} stream is cut short"))),
            Err(error) => Err(Failure::new(Reason::BadEncoding, format!("the body is not valid {self}: {error}"))),
        }
    }
}

/// Decodes the usual gzip body, which is one member that ends with its own size, about twice as fast as a stream.
///
/// It gives `None` for any other, and for one that is over `limit` or is damaged.
fn gunzip_in_one_call(body: &[u8], limit: u64) -> Option<Vec<u8>> {
    thread_local!(static DECOMPRESSOR: RefCell<Decompressor> = RefCell::default());
    let trailer = body.last_chunk::<4>()?;
    let size = u32::from_le_bytes(*trailer);
    // Only the first member would be read, and it may be as large as the last.
    let has_further_member = || memchr::memmem::find(body, &[trailer, GZIP_MAGIC].concat()).is_some();
    if u64::from(size) > limit.min(MAX_ONE_CALL_BYTES) || has_further_member() {
        return None;
    }
    let mut output = vec![0; size as usize];
    let length = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.gzip_decompress(body, &mut output)).ok()?;
    (length == output.len()).then_some(output)
}

/// Whether a body is text by the WHATWG's test: no control characters but those of layout. No compressed stream passes
/// it.
pub fn is_text(body: &[u8]) -> bool {
    body.iter().all(|&byte| byte >= b' ' || b"\t\n\x0c\r\x1b".contains(&byte))
}

fn has_zlib_header(body: &[u8]) -> bool {
    matches!(body, &[method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}

/// Notices when a decoder asks for more than there is. The decoders' own errors do not all tell a
/// stream that is cut short from one that is corrupt.
struct Input<'a> {
    rest: &'a [u8],
    hit_end: bool,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.hit_end |= self.rest.is_empty();
        self.rest.read(buffer)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.hit_end |= self.rest.is_empty();
        Ok(self.rest)
    }

    fn consume(&mut self, amount: usize) {
        self.rest.consume(amount);
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read};

    use super::*;

    fn all(mut reader: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        all(read::GzEncoder::new(bytes, Compression::fast()))
    }

    fn samples() -> (Vec<u8>, [(&'static str, Vec<u8>); 6]) {
        let text: Vec<u8> = (0..400_u32).flat_map(|n| (n * n).to_string().into_bytes()).collect();
        let encoded = [
            ("gzip", gzip(&text)),
            ("deflate", all(read::ZlibEncoder::new(&text[..], Compression::fast()))),
            ("deflate", all(read::DeflateEncoder::new(&text[..], Compression::fast()))),
            ("br", all(brotli::CompressorReader::new(&text[..], 4096, 4, 20))),
            ("zstd", zstd::encode_all(&text[..], 1).unwrap()),
            ("zstd, GZIP", gzip(&zstd::encode_all(&text[..], 1).unwrap())),
        ];
        (text, encoded)
    }

    fn decode(header: &str, body: &[u8], limit: usize) -> Result<Vec<u8>, Reason> {
        let decoded = Codings::parse(header).and_then(|codings| codings.decode(body, limit as u64));
        decoded.map(Cow::into_owned).map_err(|failure| failure.reason)
    }

    #[test]
    fn every_coding_is_read_up_to_the_limit_and_no_further() {
        let (text, encoded) = samples();
        for (header, body) in encoded {
            assert_eq!(decode(header, &body, text.len()).as_ref(), Ok(&text), "{header}");
            assert_eq!(decode(header, &body, text.len() - 1), Err(Reason::TooLarge), "{header}");
        }
    }

    #[test]
    fn a_stream_cut_anywhere_is_truncated() {
        for (header, body) in samples().1 {
            for length in 2..body.len() {
                assert_eq!(decode(header, &body[..length], 1 << 20), Err(Reason::Truncated), "{header} at {length}");
            }
        }
    }

    #[test]
    fn a_body_that_is_decoded_as_it_is_read_is_whole_or_fails() {
        let (text, encoded) = samples();
        for (header, body) in encoded {
            let read = |body: &[u8]| io::read_to_string(Codings::parse(header).unwrap().reader(Box::new(body))?);
            assert_eq!(read(&body).unwrap().as_bytes(), text, "{header}");
            for length in 2..body.len() {
                assert!(read(&body[..length]).is_err(), "{header} at {length}");
            }
        }
    }

    #[test]
    fn gzip_may_have_members_and_padding() {
        let body = [gzip(b"one "), gzip(b"two"), b"\r\n".to_vec()].concat();
        assert_eq!(decode("gzip", &body, 100).unwrap(), b"one two");
    }

    #[test]
    fn a_false_label_is_a_bad_encoding_unless_it_names_no_compression() {
        assert_eq!(decode("gzip", b"<html>plain text after all</html>", 100), Err(Reason::BadEncoding));
        assert_eq!(decode("compress", b"\x1f\x9d\x90x", 100), Err(Reason::BadEncoding));
        for label in ["UTF-8", "aws-chunked", "text/html", "7bit"] {
            assert_eq!(decode(label, b"x", 100).unwrap(), b"x");
            assert_eq!(decode(&format!("gzip,{label}"), &gzip(b"x"), 100).unwrap(), b"x");
            assert_eq!(decode(&format!("{label}, gzip"), &gzip(b"x"), 100).unwrap(), b"x");
        }
    }

    #[test]
    fn every_gzip_member_is_read_whatever_their_sizes() {
        let gzip = |text: &str| {
            let mut member = Vec::new();
            flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::fast())
                .read_to_end(&mut member)
                .unwrap();
            member
        };
        let codings = Codings::parse("gzip").unwrap();
        for parts in
            [&["one"][..], &["one", "one"], &["one", "two"], &["one", "three"], &["three", "one"], &["", "one", ""]]
        {
            let body: Vec<u8> = parts.iter().copied().flat_map(gzip).collect();
            assert_eq!(*codings.decode(&body, 100).unwrap(), *parts.concat().as_bytes());
            assert_eq!(codings.decode_if_small(&body, 100).is_some(), parts.len() == 1);
        }
        assert_eq!(codings.decode_if_small(&gzip("three"), 4), None);
    }
}
