//! Why an archive cannot be used.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the archive's file {0} {1}; put the folder back as it was, or name its new place with --warc or `dir`")]
    Lost(PathBuf, &'static str),
    #[error("the archive's file {0} is damaged {1}")]
    Damaged(PathBuf, String),
    #[error(
        "cannot use the archive at {0}: {1}; check its permissions and the free space, then run this again to carry on"
    )]
    Io(PathBuf, String),
}

impl ArchiveError {
    /// Returns a function that turns an I/O error into one that names `path`.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io(path.into(), error.to_string())
    }
}
