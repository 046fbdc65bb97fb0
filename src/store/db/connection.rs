//! [`Store`], one connection to a store, and how it runs a transaction.

use super::error::{DbError, Result, StoreError};
use super::location::Location;
use super::source_cache::SourceCache;
use super::sql::{Access, Database, Tx};
use crate::model::time::Timestamp;

/// One connection to a store. It blocks, so it belongs on a thread of its own.
pub struct Store {
    pub(in crate::store) database: Box<dyn Database>,
    pub(in crate::store) location: Location,
    sources: SourceCache,
}

impl Store {
    /// Wraps an open database, without migrating it.
    pub(in crate::store) fn new(database: Box<dyn Database>, location: Location) -> Self {
        Self { database, location, sources: SourceCache::default() }
    }

    /// Closes the connection cleanly. Dropping a store loses nothing either, but reports no errors.
    pub fn close(self) -> Result<()> {
        self.database.close().map_err(|cause| StoreError::new(&self.location, cause))
    }

    /// The time by the store's clock, which is the one that all its workers go by.
    pub fn now(&mut self) -> Result<Timestamp> {
        self.read(|tx| Ok(tx.now))
    }

    pub fn error(&self, cause: DbError) -> StoreError {
        StoreError::new(&self.location, cause)
    }

    pub(in crate::store) fn read<T>(&mut self, work: impl FnMut(&mut Tx<'_>) -> Result<T, DbError>) -> Result<T> {
        self.transact(Access::Read, work)
    }

    #[track_caller]
    pub(in crate::store) fn write<T>(&mut self, work: impl FnMut(&mut Tx<'_>) -> Result<T, DbError>) -> Result<T> {
        self.transact(Access::Write, work)
    }

    #[track_caller]
    pub(in crate::store) fn transact<T>(
        &mut self,
        access: Access,
        work: impl FnMut(&mut Tx<'_>) -> Result<T, DbError>,
    ) -> Result<T> {
        Tx::run(&mut *self.database, &mut self.sources, access, work)
            .map_err(|cause| StoreError::new(&self.location, cause))
    }

    /// Uses the database outside any transaction.
    pub(in crate::store) fn without_transaction<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Database) -> Result<T, DbError>,
    ) -> Result<T> {
        work(&mut *self.database).map_err(|cause| StoreError::new(&self.location, cause))
    }
}
