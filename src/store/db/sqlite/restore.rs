//! Putting a backup in a store's place without its meeting that store's log.
//!
//! SQLite replays whatever `-wal` file it finds beside a database. A backup is therefore *sealed*: its header says
//! that it has no log. A log beside a sealed file can only be left from the file that it has replaced.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use rusqlite::Connection;
use tempfile::{NamedTempFile, TempPath};

use super::files::{APPLICATION_ID, beside, remove, size_of};
use super::open;
use crate::durable::{self, IfTaken};
use crate::model::time::Timestamp;
use crate::store::db::error::{DbError, Result};

/// By SQLite's file format: the two bytes that are 1 without a log and 2 with one, and the application's id.
const JOURNAL_VERSIONS: std::ops::Range<usize> = 18..20;
const APPLICATION_ID_BYTES: std::ops::Range<usize> = 68..72;

/// Marks a file that nothing has open as having no log. The first write to it undoes that.
pub fn seal(path: &Path) -> Result<(), DbError> {
    let connection = Connection::open(path)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = DELETE", [], |row| row.get(0))?;
    if mode != "delete" {
        return Err(DbError::Locked);
    }
    connection.close().map_err(|(_, error)| error.into())
}

/// Replaces the store at `path` with a sealed file from the same disk. Returns where the old store is kept, if there
/// was one.
///
/// After a crash at any point, `path` holds all of the old store or all of the new.
pub fn replace(path: &Path, sealed: &Path) -> Result<Option<PathBuf>, DbError> {
    let draft = File::options().write(true).open(sealed)?;
    let mut kept = None;
    if path.try_exists()? {
        refuse_if_in_use(path)?;
        crate::os::copy_access(&path.metadata()?, &draft)?;
        let aside = beside(path, &format!("before-restore-{}", Timestamp::from(SystemTime::now()).0));
        // The log first, so that the copy is never found without it.
        if size_of(&beside(path, "wal")) > 0 {
            copy_whole(&beside(path, "wal"), &beside(&aside, "wal"))?;
        }
        copy_whole(path, &aside)?;
        // That may have taken a while.
        refuse_if_in_use(path)?;
        kept = Some(aside);
    }
    // Only a kill while a store is being created leaves one.
    remove(&beside(path, "journal"))?;
    durable::publish((draft, TempPath::try_from_path(sealed)?), path, IfTaken::Replace)?;
    Ok(kept)
}

fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(to.with_file_name(""))?;
    io::copy(&mut File::open(from)?, &mut draft)?;
    durable::publish(draft.into_parts(), to, IfTaken::Fail)
}

/// Fails if another process has the store open. Every connection keeps a lock on its store's file.
fn refuse_if_in_use(path: &Path) -> Result<(), DbError> {
    match crate::os::holder_of_any_lock(&File::open(path)?)? {
        Some(process) => Err(DbError::InUse(process)),
        None => Ok(()),
    }
}

/// Shows that this process has a store open. It must outlive the connection that it was taken for.
pub struct OpenMark {
    _path: Arc<PathBuf>,
}

/// Readies a store for a connection, by removing a log that is not its own.
///
/// Closing any handle to a file drops all of a process's POSIX locks on it. So the file is looked at only while this
/// process has no connection to it.
pub fn prepare_to_open(path: &Path) -> Result<OpenMark, DbError> {
    static OPEN: Mutex<Vec<Weak<PathBuf>>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock();
    open.retain(|mark| mark.strong_count() > 0);
    if let Some(mark) = open.iter().filter_map(Weak::upgrade).find(|mark| **mark == path) {
        return Ok(OpenMark { _path: mark });
    }
    remove_stale_log(path)?;
    let mark = Arc::new(path.to_owned());
    open.push(Arc::downgrade(&mark));
    Ok(OpenMark { _path: mark })
}

fn remove_stale_log(path: &Path) -> Result<(), DbError> {
    let wal = beside(path, "wal");
    // In this order, since a file is unsealed before its own log is begun.
    let is_stale = || Ok::<_, io::Error>(size_of(&wal) > 0 && is_sealed(path)?);
    if !is_stale()? {
        return Ok(());
    }
    // Another process may be doing the same, and may then begin a log that must stay.
    let log = match File::open(&wal) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        log => log?,
    };
    let mut waits = 0;
    while let Err(error) = log.try_lock() {
        match error {
            TryLockError::WouldBlock if open::wait_for_lock(waits) => waits += 1,
            TryLockError::WouldBlock => return Err(DbError::Locked),
            TryLockError::Error(error) => return Err(error.into()),
        }
    }
    if is_stale()? {
        refuse_if_in_use(path)?;
        remove(&beside(path, "shm"))?;
        remove(&wal)?;
        tracing::debug!("removed {}, which was left from the store that a backup has replaced", wal.display());
    }
    Ok(())
}

fn is_sealed(path: &Path) -> io::Result<bool> {
    let mut header = Vec::new();
    File::open(path)?.take(100).read_to_end(&mut header)?;
    let is_ours = header.get(APPLICATION_ID_BYTES) == Some(&APPLICATION_ID.to_be_bytes()[4..]);
    Ok(is_ours && header.get(JOURNAL_VERSIONS) == Some(&[1, 1]))
}
