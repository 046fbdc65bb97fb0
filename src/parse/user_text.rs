//! The text of a file that the user has saved: a source file, a list, a template or certificates.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::bounded;

/// Decodes to UTF-8, by the byte-order mark or by what `chardetng` makes of the bytes that are buffered.
pub fn decode<R: BufRead>(mut bytes: R) -> io::Result<impl Read + use<R>> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes.fill_buf()?, false);
    let encoding = detector.guess(None, Utf8Detection::Allow);
    Ok(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(bytes))
}

/// Reads a whole file of at most `max_bytes`.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    let bytes = bounded::read_whole(File::open(path)?, max_bytes)?;
    io::read_to_string(decode(&bytes[..])?)
}
