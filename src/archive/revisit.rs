//! Finding the original for a revisit record, which repeats a response's head and leaves out its payload.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use super::fields::{ORIGINAL_FIELD, PAYLOAD_DIGEST};
use super::index::IndexLine;
use super::place::RecordPlace;
use super::reader::{RawRecord, damaged, open_original};
use crate::model::time::Timestamp;

const PROFILE: &str = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest";

/// A request's captures in earlier archives, for a record that is to be written in `folder`.
pub struct EarlierCaptures<'a> {
    pub folder: &'a Path,
    /// Newest first.
    pub captures: Vec<(RecordPlace, IndexLine)>,
}

/// A record that holds its payload, and that has just been read without a fault.
pub struct Original {
    place: RecordPlace,
    id: String,
    pub url: String,
    pub at: Timestamp,
    /// The size of its gzip member.
    length: u64,
}

impl EarlierCaptures<'_> {
    /// The fields of a revisit record, if an earlier archive has this payload. One that is missing or damaged there
    /// does not count, so the payload is then archived again.
    pub(super) fn revisit_fields(&self, digest: &str) -> Option<[(&'static str, String); 5]> {
        let (place, _) = self.captures.iter().find(|(_, line)| line.digest == digest)?;
        let fields = Original::at(place, digest).and_then(|original| {
            Ok([
                ("WARC-Profile", PROFILE.into()),
                (ORIGINAL_FIELD, original.place.reference_from(self.folder)?),
                ("WARC-Refers-To", original.id),
                ("WARC-Refers-To-Target-URI", original.url),
                ("WARC-Refers-To-Date", original.at.to_string()),
            ])
        });
        let warn = |error: &io::Error| {
            tracing::warn!(
                topic = "dedupe",
                "cannot read {}: {error}; archiving its content again",
                place.path.display()
            );
        };
        fields.inspect_err(warn).ok()
    }
}

impl Original {
    /// The record at this place, or the one that it is a revisit of. It must have a payload with this digest.
    pub fn at(place: &RecordPlace, digest: &str) -> io::Result<Self> {
        let first = RawRecord::open(place)?;
        let place = if first.is_revisit() { open_original(&first, &place.path)?.0 } else { place.clone() };
        let mut file = place.open()?;
        let record = RawRecord::read(&mut file)?;
        let field = |name| record.field(name).map(String::from).ok_or_else(damaged);
        let id = field("warc-record-id")?;
        let url = field("warc-target-uri")?;
        let at = field("warc-date")?.parse().map_err(|_| damaged())?;
        if field(PAYLOAD_DIGEST)? != digest {
            return Err(damaged());
        }
        io::copy(&mut record.into_rest(), &mut io::sink())?;
        Ok(Self { id, url, at, length: file.stream_position()? - place.start, place })
    }

    /// Copies its gzip member as it is.
    pub fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        io::copy(&mut self.place.open()?.take(self.length), out).map(drop)
    }
}
