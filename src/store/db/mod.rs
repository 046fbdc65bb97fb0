//! The SQL plumbing: the connection, transactions, values, errors, migrations and the two backends.
//!
//! The rest of the store passes a closure to `Store::read` or `Store::write`, which gives it a `Tx` and commits if it
//! succeeds. A closure is run again after a deadlock, so it must be safe to repeat. `Tx` speaks to a `Database`, the
//! trait that `sqlite` and `postgres` implement.

pub mod connection;
pub mod error;
pub mod location;
pub mod migrate;
pub mod notifier;
pub mod options;
pub mod paging;
pub mod postgres;
pub mod postgres_address;
pub mod settings;
mod source_cache;
pub mod sql;
pub mod sqlite;
pub mod steps;
pub mod value;

pub(super) use connection::Store;
pub(super) use error::{DbError, Result, StoreError};
pub(super) use location::Location;
pub(super) use notifier::WorkNotifier;
pub(super) use options::{Durability, OpenMode};
pub(super) use paging::{BATCH_SIZE, Cursor, PAGE_SIZE, PageRequest, Paged, paged};

pub(super) use settings::parse_settings;
pub(super) use sql::{Access, Bulk, Disk, StatementResult, Tx, equals_if_given};
pub(super) use steps::{BoundedDelete, OwnedRows, let_others_write};
pub(super) use value::{Row, Value, values};
