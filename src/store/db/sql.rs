//! The `Database` trait that each backend implements, and the transaction that the store's logic uses.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;

use super::error::{DbError, Result};
use super::notifier::WorkNotifier;
use super::source_cache::SourceCache;
use super::value::{FromValue, Row, Value};
use crate::model::WorkerId;
use crate::model::time::Timestamp;

/// What a transaction may do, and how durable it must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees one snapshot, and blocks nobody.
    Read,
    Write,
    /// A write of which a crash of the database may lose the last few, since their work would just be redone.
    Progress,
}

/// How often a transaction is run again after a deadlock or a lock timeout.
const CONFLICT_RETRIES: u32 = 12;

/// A statement that is run for many rows of parameters at once, in whatever way is quickest for the backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bulk {
    FindRequests,
    /// Finds requests by id. Those of one commit are close together by their ids, and far apart by their fingerprints.
    FindRequestsById,
    InsertRequests,
    UpdateRequests,
    ClaimRequests,
    InsertAttempts,
    FindRecords,
    InsertRecords,
    InsertRoots,
    FindDigests,
    InsertDigests,
    InsertCaptures,
}

#[derive(Clone, Copy, Debug, serde::Serialize, JsonSchema)]
pub struct Disk {
    pub store_bytes: u64,
    /// `None` for a server's disk, which cannot be seen from here.
    pub free_bytes: Option<u64>,
}

/// What a statement selected, and how many rows it changed.
#[derive(Debug, Default)]
pub struct StatementResult {
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl StatementResult {
    pub fn extend(&mut self, more: Self) {
        self.rows.extend(more.rows);
        self.changed += more.changed;
    }

    pub fn read<T>(mut self, read: impl FnMut(&mut Row) -> Result<T, DbError>) -> Result<Vec<T>, DbError> {
        self.rows.iter_mut().map(read).collect()
    }

    /// The one row that must be there.
    pub fn one(self) -> Result<Row, DbError> {
        self.rows.into_iter().next().ok_or_else(|| DbError::Damaged("a row that others refer to is missing".into()))
    }

    /// The first column of the first row, if there is one.
    pub fn value<T: FromValue>(mut self) -> Result<Option<T>, DbError> {
        self.rows.first_mut().map(Row::take).transpose()
    }
}

/// A database backend. Statements use `$1` for parameters, and may call `least` and `greatest`, which ignore nulls. A
/// locking clause is written `/*! FOR UPDATE */`, which is a comment to a database that has one writer at a time.
pub trait Database: Send {
    /// Starts a transaction, and gives the time by the database's clock.
    fn begin(&mut self, access: Access) -> Result<Timestamp, DbError>;
    fn commit(&mut self) -> Result<(), DbError>;
    fn rollback(&mut self) -> Result<(), DbError>;

    /// Runs a statement once for each row of parameters, in order and in one round trip.
    fn run_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<StatementResult>, DbError>;
    fn run_bulk(&mut self, statement: Bulk, rows: &[&[Value<'_>]]) -> Result<StatementResult, DbError>;
    fn run(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<StatementResult, DbError> {
        Ok(self.run_each(sql, &[parameters])?.pop().unwrap_or_default())
    }

    /// Like `run_each`, but need not wait for the result. The statement runs before any later one. If it fails, a later
    /// call gives its error, and the transaction cannot commit.
    fn send_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<(), DbError> {
        self.run_each(sql, rows).map(drop)
    }
    /// Like `run_bulk`, in the manner of `send_each`.
    fn send_bulk(&mut self, statement: Bulk, rows: &[&[Value<'_>]]) -> Result<(), DbError> {
        self.run_bulk(statement, rows).map(drop)
    }

    /// Takes the store-wide lock until this transaction ends. It is for creating what has no row to lock yet.
    fn lock_store(&mut self) -> Result<(), DbError>;
    /// Keeps every row of `hosts` from being deleted until this transaction ends. Any number may do so at once.
    fn pin_hosts(&mut self) -> Result<(), DbError> {
        Ok(())
    }
    /// Takes the right to delete hosts until this transaction ends, unless another has pinned them. Returns whether it
    /// did. With one writer at a time, neither of these has anything to do.
    fn try_lock_hosts(&mut self) -> Result<bool, DbError> {
        Ok(true)
    }
    /// Keeps this connection from holding locks as long as `lease` if its process freezes, where that can be done.
    fn limit_stalls(&mut self, lease: Duration);

    /// The scripts that lead from each schema version to the next, starting from nothing.
    fn migrations(&self) -> &'static [&'static str];
    fn schema_version(&mut self) -> Result<i64, DbError>;
    /// Runs a migration script, after which the schema is at `version`.
    fn apply(&mut self, script: &str, version: i64) -> Result<(), DbError>;

    /// Takes a lock that shows `worker` to be alive, and that its death releases at once.
    fn hold_liveness_lock(&mut self, worker: WorkerId, notifier: &Arc<WorkNotifier>) -> Result<(), DbError>;
    fn are_present(&mut self, workers: &[WorkerId]) -> Result<Vec<bool>, DbError>;
    /// Does away with a worker's lock, whoever took it.
    fn drop_liveness_lock(&mut self, worker: WorkerId) -> Result<(), DbError>;
    /// When the server last started. Any liveness lock from before then was lost through no fault of its worker.
    fn up_since(&mut self) -> Result<Timestamp, DbError>;

    fn can_notify(&self) -> bool;
    /// Notifies every worker when this transaction commits, if the backend can.
    fn notify_workers(&mut self) -> Result<(), DbError>;

    /// Reads a small named value. Notes and the watchdog's lock are used outside any transaction, since they must work
    /// while a frozen process blocks every write.
    fn note(&mut self, name: &str) -> Result<Option<String>, DbError>;
    fn set_note(&mut self, name: &str, note: &str) -> Result<(), DbError>;
    /// Takes or gives up a lock that dies with this process. Returns whether that was done.
    fn lock_watchdog(&mut self, is_wanted: bool) -> Result<bool, DbError>;
    /// Whether any process holds that lock.
    fn is_watchdog_locked(&mut self) -> Result<bool, DbError>;
    /// The local process that keeps all others from writing, where one can.
    fn blocker(&mut self) -> Result<Option<u32>, DbError>;

    fn disk(&mut self) -> Result<Disk, DbError>;
    /// What the database finds wrong with its own pages.
    fn check_integrity(&mut self) -> Result<Vec<String>, DbError>;
    /// Copies what this transaction sees into an empty file, as a SQLite store.
    fn copy_to(&mut self, path: &std::path::Path) -> Result<(), DbError>;

    fn close(self: Box<Self>) -> Result<(), DbError>;
}

/// An open transaction.
pub struct Tx<'a> {
    pub database: &'a mut dyn Database,
    pub sources: &'a mut SourceCache,
    pub now: Timestamp,
}

impl Tx<'_> {
    /// Commits all that `work` does, or none of it.
    #[track_caller]
    pub fn run<T>(
        database: &mut dyn Database,
        sources: &mut SourceCache,
        access: Access,
        mut work: impl FnMut(&mut Tx<'_>) -> Result<T, DbError>,
    ) -> Result<T, DbError> {
        let mut conflicts = 0;
        loop {
            let now = database.begin(access)?;
            let mut result = work(&mut Tx { database, sources, now });
            if result.is_ok() {
                let _points = if access == Access::Read { None } else { Some(crate::crash::around("commit")) };
                result = database.commit().and(result);
            }
            if result.is_err()
                && let Err(error) = database.rollback()
            {
                tracing::debug!("after an error, the store {error}");
            }
            match result {
                Err(DbError::Contended) if conflicts < CONFLICT_RETRIES => conflicts += 1,
                result => return result,
            }
            tracing::debug!("running a transaction again after a deadlock or a long wait for a lock");
        }
    }

    /// Runs a statement, and returns the number of rows changed.
    pub fn execute(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64, DbError> {
        Ok(self.database.run(sql, parameters)?.changed)
    }

    pub fn rows<T>(
        &mut self,
        sql: &str,
        parameters: &[Value<'_>],
        read: impl FnMut(&mut Row) -> Result<T, DbError>,
    ) -> Result<Vec<T>, DbError> {
        self.database.run(sql, parameters)?.read(read)
    }

    /// Calls `work` with what a statement selects, a batch at a time. The statement takes `owner`, an id to start after
    /// and a limit, and its first column is that id.
    pub fn in_batches<T>(
        &mut self,
        sql: &str,
        owner: Value<'_>,
        size: usize,
        mut read: impl FnMut(&mut Row) -> Result<T, DbError>,
        mut work: impl FnMut(&mut Self, Vec<T>) -> Result<(), DbError>,
    ) -> Result<(), DbError> {
        let mut parameters = [owner, 0_i64.into(), size.into()];
        loop {
            let mut last = 0_i64;
            let batch = self.rows(sql, &parameters, |row| {
                last = row.take()?;
                read(row)
            })?;
            let is_last = batch.len() < size;
            work(self, batch)?;
            if is_last {
                return Ok(());
            }
            parameters[1] = last.into();
        }
    }

    /// The first row, if there is one.
    pub fn row(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Option<Row>, DbError> {
        Ok(self.database.run(sql, parameters)?.rows.into_iter().next())
    }

    /// The one row that must be there.
    pub fn one(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Row, DbError> {
        self.database.run(sql, parameters)?.one()
    }

    /// The first column of the first row, if there is one.
    pub fn value<T: FromValue>(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Option<T>, DbError> {
        self.database.run(sql, parameters)?.value()
    }

    /// Runs a statement for each row of parameters, and gives the effect of each.
    pub fn each<'v, const N: usize>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<Vec<StatementResult>, DbError> {
        unless_empty(rows, |rows| self.database.run_each(sql, rows))
    }

    pub fn bulk<'v, const N: usize>(
        &mut self,
        statement: Bulk,
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<StatementResult, DbError> {
        unless_empty(rows, |rows| self.database.run_bulk(statement, rows))
    }

    /// Like [`Self::each`], for a write whose result is not needed. It costs no round trip, since it travels with the
    /// next statement or the commit. An error may come from that instead.
    pub fn send<'v, const N: usize>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<(), DbError> {
        unless_empty(rows, |rows| self.database.send_each(sql, rows))
    }

    /// Like [`Self::bulk`], in the manner of [`Self::send`].
    pub fn send_bulk<'v, const N: usize>(
        &mut self,
        statement: Bulk,
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<(), DbError> {
        unless_empty(rows, |rows| self.database.send_bulk(statement, rows))
    }
}

/// Calls `run` with these rows of parameters, if there are any.
fn unless_empty<'v, T: Default, const N: usize>(
    rows: impl IntoIterator<Item = [Value<'v>; N]>,
    run: impl FnOnce(&[&[Value<'v>]]) -> Result<T, DbError>,
) -> Result<T, DbError> {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return Ok(T::default());
    }
    run(&rows.iter().map(|row| &row[..]).collect::<Vec<_>>())
}

/// The condition that a text column equals `$1`, or one that always holds if there is no value. Unlike `coalesce`, it
/// lets an index be used.
pub fn equals_if_given(column: &str, value: Option<&str>) -> String {
    if value.is_some() { format!("{column} = $1") } else { "CAST($1 AS text) IS NULL".into() }
}

/// The columns that `RequestRows` reads of each request, in order.
macro_rules! request_columns {
    () => {
        "fingerprint, id, queue_id, status, reason, due_at, final_url, demand, depth, retries, http_status, detail, chain,
         has_links, deaths, strikes, marked, place, fault, millis, bytes, class, was_read, seeded_by"
    };
}
pub(in crate::store) use request_columns;
