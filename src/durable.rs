//! Syncing and renaming. Clippy allows those here only, so that each has its crash points.

#![expect(clippy::disallowed_methods, reason = "this is their one place")]

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::TempPath;

use crate::{crash, os};

/// Its content and its length.
#[track_caller]
pub fn sync(file: &File) -> io::Result<()> {
    let _points = crash::around("sync");
    file.sync_data()
}

/// Makes the names in a directory last.
#[track_caller]
pub fn sync_directory(path: &Path) -> io::Result<()> {
    let _points = crash::around("sync directory");
    os::open_directory(path)?.map_or(Ok(()), |directory| directory.sync_all())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfTaken {
    Replace,
    Fail,
}

/// Gives a finished draft its name, so that after any crash that name holds all of it or what it held before.
#[track_caller]
pub fn publish((file, draft): (File, TempPath), target: &Path, if_taken: IfTaken) -> io::Result<()> {
    sync(&file)?;
    {
        let _points = crash::around("rename");
        if if_taken == IfTaken::Replace { draft.persist(target) } else { draft.persist_noclobber(target) }?;
    }
    sync_directory(std::path::absolute(target)?.parent().unwrap_or(target))
}
