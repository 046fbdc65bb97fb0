//! Opening a file as a store. Nothing is written to it until it is known to be ours, whole and of a known format.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, OpenFlags};

use super::files::{self, APPLICATION_ID, MIGRATIONS, WAL_LIMIT, beside, size_of};
use crate::store::db::error::{DbError, Result};
use crate::store::db::options::{Durability, OpenMode};

/// How many times to wait a millisecond for a lock. SQLite's own backoff grows until a busy writer starves the rest.
const LOCK_WAITS: i32 = 120_000;
const LOCK_WAITS_BEFORE_WARNING: i32 = 5000;

const SMALLEST_DATABASE: u64 = 512;
/// Up to this size, a check of every page takes well under a second.
const CHEAP_TO_CHECK: u64 = 64 << 20;

/// Returns the file's real path, having created it if that is the purpose.
pub(super) fn locate(path: &Path, purpose: OpenMode) -> Result<PathBuf, DbError> {
    if matches!(purpose, OpenMode::Create(_)) {
        create_privately(path)?;
    }
    // Every process must agree on where the files beside the store are, whatever link it came by.
    let path = path
        .canonicalize()
        .map_err(|error| if error.kind() == ErrorKind::NotFound { DbError::Missing } else { error.into() })?;
    if path.is_file() { Ok(path) } else { Err(DbError::Foreign) }
}

pub(super) fn connect(path: &Path, purpose: OpenMode) -> Result<Connection, DbError> {
    let wal = beside(path, "wal");
    let had_wal = wal.exists();
    match size_of(path) {
        0 if size_of(&wal) > 0 && size_of(path) == 0 => {
            return Err(DbError::Damaged("it is empty, but its -wal file is not".into()));
        }
        1..SMALLEST_DATABASE => return Err(DbError::Foreign),
        _ => {}
    }

    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_handler(Some(wait_for_lock))?;
    // Closing would otherwise copy a log that was left behind into a file that we are about to refuse, or never write.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)?;
    let is_blank = inspect(&connection, path)?;
    match purpose {
        OpenMode::Read => connection.pragma_update(None, "query_only", true)?,
        OpenMode::Write if is_blank => return Err(DbError::Missing),
        OpenMode::Write => prepare_to_write(&connection, Durability::Full)?,
        OpenMode::Create(durability) => prepare_to_write(&connection, durability)?,
    }
    // SQLite would otherwise compile a statement again whenever its `LIMIT` is bound, which is twice for each claim.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(128);
    for (name, pick) in [("least", i64::min as fn(_, _) -> _), ("greatest", i64::max)] {
        connection.create_scalar_function(name, -1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            let arguments = (0..call.len()).map(|index| call.get::<Option<i64>>(index));
            Ok(arguments.collect::<rusqlite::Result<Vec<_>>>()?.into_iter().flatten().reduce(pick))
        })?;
    }
    Ok(connection)
}

/// Creates the file if there is none, readable only by its owner, since a store holds cookies and headers.
fn create_privately(path: &Path) -> Result<(), DbError> {
    // Whoever deletes a store after a kill leaves its log, which is no part of the new one. The log is looked
    // for first, since one that a rival process has just made comes after its store.
    for log in [beside(path, "wal"), beside(path, "shm")] {
        if log.exists() && !path.exists() {
            files::remove(&log)?;
        }
    }
    match crate::os::for_owner_only(&mut OpenOptions::new()).write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

/// Refuses a file that is not a sound store, and tells whether it is blank.
fn inspect(connection: &Connection, path: &Path) -> Result<bool, DbError> {
    let snapshot = connection.unchecked_transaction()?;
    let objects: i64 = snapshot.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    let known = MIGRATIONS.len().try_into().unwrap_or(i64::MAX);
    match (pragma(&snapshot, "application_id")?, pragma(&snapshot, "user_version")?) {
        (0, 0) if objects == 0 => return Ok(true),
        (APPLICATION_ID, found) if found > known => return Err(DbError::Newer { found, known }),
        (APPLICATION_ID, _) => {}
        _ => return Err(DbError::Foreign),
    }

    // SQLite notices a short file by itself only when there is no log, since the rest may be in the log.
    let expected = (pragma(&snapshot, "page_count")? * pragma(&snapshot, "page_size")?).unsigned_abs();
    let in_log = size_of(&beside(path, "wal"));
    let missing = expected.saturating_sub(size_of(path));
    let pages_are_sound =
        || snapshot.query_row("PRAGMA quick_check(1)", [], |row| Ok(row.get::<_, String>(0)? == "ok"));
    if missing > in_log || missing > 0 && expected <= CHEAP_TO_CHECK && !pages_are_sound()? {
        return Err(DbError::Damaged("the file has been cut short".into()));
    }
    Ok(false)
}

fn prepare_to_write(connection: &Connection, durability: Durability) -> Result<(), DbError> {
    // When two processes switch a new file to WAL together, one is refused without being offered a wait.
    let mut waits = 0;
    let mode: String = loop {
        match connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0)).map_err(DbError::from) {
            Err(DbError::Locked) if waits < LOCK_WAITS_BEFORE_WARNING && wait_for_lock(waits) => waits += 1,
            result => break result?,
        }
    };
    if mode != "wal" {
        return Err(DbError::Inaccessible(
            "its file system cannot share memory between processes; use a local disk".into(),
        ));
    }
    let synchronous = match durability {
        Durability::Normal => "NORMAL",
        Durability::Full => "FULL",
    };
    connection.execute_batch(&format!(
        "PRAGMA synchronous = {synchronous}; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 4096;
         PRAGMA journal_size_limit = {}; PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY",
        WAL_LIMIT / 2
    ))?;
    Ok(())
}

pub(super) fn wait_for_lock(waits: i32) -> bool {
    if waits == LOCK_WAITS_BEFORE_WARNING {
        tracing::warn!("waiting for another process to unlock the store");
    }
    std::thread::sleep(Duration::from_millis(1));
    waits < LOCK_WAITS
}

pub(super) fn pragma(connection: &Connection, name: &str) -> Result<i64, DbError> {
    Ok(connection.pragma_query_value(None, name, |row| row.get(0))?)
}
