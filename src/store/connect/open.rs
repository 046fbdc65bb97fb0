//! Opening a store, and migrating it if need be.

use crate::store::db::postgres::Postgres;
use crate::store::db::sqlite::Sqlite;
use crate::store::db::{DbError, Location, OpenMode, Result, Store, StoreError};
use crate::store::fleet::liveness;

impl Store {
    /// Connects to a store, and brings its schema up to date.
    pub fn open(location: &Location, mode: OpenMode) -> Result<Self> {
        let database = match location {
            Location::Sqlite(path) => Sqlite::open(path, mode).map(|database| Box::new(database) as _),
            Location::Postgres(address) => {
                Postgres::open(address.clone(), mode).map(|database| Box::new(database) as _)
            }
        };
        let database = database.map_err(|cause| StoreError::new(location, cause))?;
        let mut store = Self::new(database, location.clone());
        match store.migrate(mode) {
            // A reader upgrades it too, unless that would stop a worker of the older release.
            Err(StoreError { cause: DbError::Older(_), .. }) if !store.read(liveness::any_alive)? => {
                drop(store);
                Self::open(location, OpenMode::Write)?.close()?;
                Self::open(location, mode)
            }
            migrated => migrated.map(|()| store),
        }
    }
}
