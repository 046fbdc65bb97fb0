//! Writes and reads WARC 1.1 files and their CDXJ indexes.
//!
//! A [`Writer`] appends records as responses arrive. Before each commit its files are synced, and the commit stores
//! their lengths. Bytes beyond a stored length belong to no finished request, so the next holder of the file's lock
//! cuts them off. A file is never reopened for appending, so its index is written only once.

mod capture;
mod error;
mod folder;
mod gzip;
mod index;
mod reader;
mod record;
mod spool;
mod writer;

pub use capture::{AppendedRecords, FileExtent};
pub use error::ArchiveError;
pub use folder::{FileState, Folder};
#[cfg(any(test, fuzzing))]
pub use reader::read_member;
pub use reader::{Archived, read};
pub use record::{Exchange, RecordGroup, RenderedPage, Truncation};
pub use spool::Spool;
pub use writer::{SyncedRecords, Writer};
