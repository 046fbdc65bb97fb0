//! Writes and reads WARC 1.1 files and their CDXJ indexes.
//!
//! A [`Writer`] appends records as responses arrive. Before each commit its files are synced, and the commit stores
//! their lengths. Bytes beyond a stored length belong to no finished request, so the next holder of the file's lock
//! cuts them off. A file is never reopened for appending, so its index is written only once.
//!
//! A payload that an earlier archive holds may be left out. The `revisit` record in its place says where that is, and
//! [`read`] follows it there.

mod capture;
mod error;
mod fields;
mod folder;
mod gzip;
mod index;
mod place;
mod reader;
mod record;
mod revisit;
mod spool;
mod verify;
mod writer;

pub use capture::{AppendedRecords, FileExtent};
pub use error::ArchiveError;
pub use folder::{FileState, Folder, closed_files, index_of};
pub use index::{IndexLine, REVISIT_TYPE, digits};
pub use place::RecordPlace;
#[cfg(any(test, fuzzing))]
pub use reader::read_member;
pub use reader::{Archived, read};
pub use record::{Exchange, RecordGroup, RenderedPage, Truncation};
pub use revisit::{EarlierCaptures, Original};
pub use spool::{Spool, SpoolPlace, SpooledBody};
pub use verify::verify;
pub use writer::{SyncedRecords, Writer};
