//! The text of a file that the user has saved: a source file, a list, a template, cookies or certificates.
//!
//! Its encoding is never guessed, since a wrong guess would change the user's data silently.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::bounded;

/// Converts to UTF-8 by the byte-order mark, or else from the `stated` encoding. With neither, the bytes pass
/// unchanged.
pub fn decode<R: Read>(bytes: R, stated: Option<&'static Encoding>) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().encoding(stated).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads a whole file through [`decode`]. It is for a format in which stray bytes are harmless.
pub fn read_bytes(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    bounded::read_whole(decode(File::open(path)?, None), max_bytes)
}

/// Reads a whole file, which must be in UTF-8 or have a byte-order mark.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    String::from_utf8(read_bytes(path, max_bytes)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + memchr::memchr_iter(b'\n', valid).count();
        io::Error::new(io::ErrorKind::InvalidData, format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}
