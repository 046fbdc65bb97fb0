//! Bringing a store's schema up to date.

use super::connection::Store;
use super::error::{DbError, Result};
use super::options::OpenMode;
use super::sql::Tx;

impl Store {
    pub(in crate::store) fn migrate(&mut self, mode: OpenMode) -> Result<()> {
        let scripts = self.database.migrations();
        self.migrate_with(scripts, mode)
    }

    /// Runs the scripts that the store has yet to see, all in one transaction.
    pub(in crate::store) fn migrate_with(&mut self, scripts: &[&str], mode: OpenMode) -> Result<()> {
        if self.read(|tx| pending(tx, scripts, mode))?.is_empty() {
            return Ok(());
        }
        // Another process may have got there first, so look again under the write lock.
        self.write(|tx| {
            tx.database.lock_store()?;
            for (version, script) in pending(tx, scripts, mode)? {
                tx.database.apply(script, version)?;
            }
            Ok(())
        })
    }
}

/// Fails unless the store's format is the one that this release writes.
pub fn check_format(tx: &mut Tx<'_>) -> Result<(), DbError> {
    let scripts = tx.database.migrations();
    pending(tx, scripts, OpenMode::Read).map(drop)
}

fn pending<'a>(tx: &mut Tx<'_>, scripts: &[&'a str], mode: OpenMode) -> Result<Vec<(i64, &'a str)>, DbError> {
    let found = tx.database.schema_version()?;
    let numbered = || (1..).zip(scripts.iter().copied());
    let known = numbered().last().map_or(0, |(version, _)| version);
    match mode {
        _ if found > known => Err(DbError::Newer { found, known }),
        OpenMode::Read | OpenMode::Write if found == 0 => Err(DbError::Missing),
        OpenMode::Read if found < known => Err(DbError::Older(found)),
        _ => Ok(numbered().filter(|&(version, _)| version > found).collect()),
    }
}
