//! Restoring a store from a backup.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::store::db::sqlite::{files, restore};
use crate::store::db::{DbError, Durability, Location, OpenMode, Result, Store, StoreError};

/// A private copy of a backup, which has been checked and brought to the current format.
pub struct Backup {
    copy: PathBuf,
    /// Where it is to go. For SQLite, that is the file itself and not a link to it.
    target: Location,
    _directory: TempDir,
}

impl Backup {
    /// Reads `file`, with its log if it has one, and never writes to it. Errors name that file.
    pub fn open(file: &Path, target: &Location) -> Result<Self> {
        let failed = |cause| StoreError::new(&Location::Sqlite(file.into()), cause);
        let backup = Self::beside(target).map_err(|error| StoreError::new(target, error.into()))?;
        backup.copy_from(file).map_err(|error| failed(error.into()))?;
        backup.check().map_err(failed)?;
        Ok(backup)
    }

    /// Prepares a directory for the copy. It is on the store's disk, so that a rename can put the copy in place.
    fn beside(target: &Location) -> io::Result<Self> {
        let (target, parent) = match target.file() {
            Some(path) => {
                let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
                (Location::Sqlite(path.clone()), path.with_file_name(""))
            }
            None => (target.clone(), std::env::temp_dir()),
        };
        let directory = tempfile::Builder::new().prefix(".holdfast-restore").tempdir_in(parent)?;
        Ok(Self { copy: directory.path().join("copy"), target, _directory: directory })
    }

    fn copy_from(&self, file: &Path) -> io::Result<()> {
        let copy = |from: &Path, to: &Path| {
            let mut from = File::open(from)?;
            io::copy(
                &mut from,
                &mut crate::os::for_owner_only(&mut File::options()).write(true).create_new(true).open(to)?,
            )
        };
        let file = file.canonicalize()?;
        copy(&file, &self.copy)?;
        match copy(&files::beside(&file, "wal"), &files::beside(&self.copy, "wal")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn check(&self) -> Result<(), DbError> {
        let check = || {
            let mut store = self.open_copy()?;
            let faults = store.check()?;
            store.close().map(|()| faults)
        };
        let faults = check().map_err(|error| match error.cause {
            DbError::Missing => DbError::Foreign,
            cause => cause,
        })?;
        match faults.into_iter().next() {
            Some(fault) => Err(DbError::Damaged(fault)),
            None => Ok(()),
        }
    }

    fn open_copy(&self) -> Result<Store> {
        Store::open(&Location::Sqlite(self.copy.clone()), OpenMode::Write)
    }

    /// Makes it the store. A SQLite store that was there is kept, and the result says where. A PostgreSQL store must
    /// be empty.
    pub fn restore(self) -> Result<Option<PathBuf>> {
        let Some(path) = self.target.file() else {
            let mut store = Store::open(&self.target, OpenMode::Create(Durability::Full))?;
            store.fill_from(&mut self.open_copy()?)?;
            return store.close().map(|()| None);
        };
        let kept = restore::seal(&self.copy)
            .and_then(|()| restore::replace(path, &self.copy))
            .map_err(|cause| StoreError::new(&self.target, cause))?;
        // This clears the old log away.
        Store::open(&self.target, OpenMode::Write)?.close()?;
        Ok(kept)
    }
}
