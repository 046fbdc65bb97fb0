//! What an export has written, or why it has failed.

use std::io;

use crate::archive::ArchiveError;
use crate::model::JobId;
use crate::store::StoreError;

pub struct Exported {
    /// Such as `3 records`.
    pub content: String,
    /// What the user should know about how that was written.
    pub remark: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write {0}: {1}; check its directory, its permissions and the free space, then run this again")]
    Write(String, #[source] io::Error),
    /// The records do not fit the format. A format says so with `ErrorKind::InvalidData`.
    #[error("cannot write {0}: {1}")]
    Unfit(String, #[source] io::Error),
    #[error("job {0} has no archive to package; crawl with --warc DIR, or with [archive] in the source")]
    NoArchive(JobId),
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error("job {0} was reopened while its records were being written; run this again")]
    Reopened(JobId),
}
