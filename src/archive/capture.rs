//! What the store is told about an archive's files: how long each is, and where its records are.

use crate::model::url::Fingerprint;

/// The part of a file that is known to be whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileExtent {
    pub name: String,
    pub length: u64,
    /// The last bytes of that part. They are a gzip checksum, so they tell the file from another of the same name.
    pub tail: Vec<u8>,
}

/// Where one response or rendered page is in its file.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The fingerprint of the request that it answers.
    pub key: Fingerprint,
    pub is_success: bool,
    pub start: u64,
    /// Its line in the CDXJ index.
    pub line: String,
}

/// The records that were appended to one file since the last commit.
#[derive(Clone, Debug)]
pub struct AppendedRecords {
    pub extent: FileExtent,
    pub captures: Vec<Capture>,
    /// Whether the file has reached its limit, so that nothing more will be added.
    pub is_full: bool,
}
