//! A crawl's use of WARC archives: recording responses, replaying them, and keeping the files in step with the store.
//!
//! An archive is always ahead of the store. The [`Recorder`] appends a response before its outcome is reported. The
//! committer then syncs the files through [`ArchiveWriters`], and stores their lengths in the same commit as the
//! outcomes. A re-extraction reads them back through [`Replay`], by the key under which they were recorded.

mod audit;
mod capture_key;
mod earlier;
mod recorder;
mod replay;
mod writers;

pub use audit::{ArchiveAudit, audit_archives};
pub use capture_key::CaptureKind;
pub use earlier::EarlierArchives;
pub use recorder::Recorder;
pub use replay::Replay;
pub use writers::{ArchiveWriters, Writers, close_abandoned_files, close_unused_files};
