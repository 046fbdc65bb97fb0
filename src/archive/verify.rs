//! Reading a whole WARC file, to check each record against its checksum and its digests.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::error::ArchiveError;
use super::fields::{BLOCK_DIGEST, Digester, PAYLOAD_DIGEST};
use super::reader::{RawRecord, open_original};

const MAX_LINE_BYTES: u64 = 2 << 20;

/// Checks the first `length` bytes of a file, and the original of each revisit. Returns how many records
/// they hold. It stops at the first fault, since the start of the next record is then unknown.
pub fn verify(path: &Path, length: u64) -> Result<u64, ArchiveError> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).map_err(ArchiveError::at(path))?.take(length));
    let mut records = 0;
    loop {
        let left = file.get_ref().limit() + file.buffer().len() as u64;
        if left == 0 {
            return Ok(records);
        }
        let damaged = |url: Option<&str>, error: io::Error| {
            let of_url = url.map(|url| format!(" of {url}")).unwrap_or_default();
            ArchiveError::Damaged(path.into(), format!("in the record{of_url} at byte {}: {error}", length - left))
        };
        let record = RawRecord::read(&mut file).map_err(|error| damaged(None, error))?;
        let url = record.field("warc-target-uri").map(String::from);
        verify_record(record, path).map_err(|error| damaged(url.as_deref(), error))?;
        records += 1;
    }
}

fn verify_record(mut record: RawRecord<impl BufRead>, path: &Path) -> io::Result<()> {
    if !record.has_plain_gzip_header() {
        return Err(io::Error::other("its gzip header has been changed"));
    }
    let stated_block = record.field(BLOCK_DIGEST).map(String::from);
    // A revisit states the digest of its original's payload.
    let stated_payload = record.field(PAYLOAD_DIGEST).filter(|_| !record.is_revisit()).map(String::from);
    if record.is_revisit() {
        let (place, original) = open_original(&record, path)?;
        let in_original =
            |error| io::Error::other(format!("its content is in {}, which is damaged: {error}", place.path.display()));
        io::copy(&mut original.into_rest(), &mut io::sink()).map_err(in_original)?;
    }
    let mut block = Digester::default();
    let mut line = Vec::new();
    while record.holds_http() && line != b"\r\n" {
        line.clear();
        if record.block.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        block.update(&line);
    }
    let mut payload = Digester::default();
    let mut rest = record.into_rest();
    let mut buffer = [0; 16 << 10];
    while let length @ 1.. = rest.read(&mut buffer)? {
        block.update(&buffer[..length]);
        payload.update(&buffer[..length]);
    }
    if stated_block != Some(block.finish()) || stated_payload.is_some_and(|stated| stated != payload.finish()) {
        return Err(io::Error::other("its content does not match its digest"));
    }
    Ok(())
}
