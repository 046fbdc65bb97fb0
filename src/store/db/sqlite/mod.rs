//! The SQLite backend: one file in WAL mode, which several processes may share.
//!
//! There is one writer at a time, so row locks are not needed and their clauses are comments. A worker proves that it
//! is alive by locking a file beside the store.

pub mod files;
mod liveness;
mod open;
pub mod restore;
mod side_files;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Statement};

use super::error::{DbError, Result};
use super::notifier::WorkNotifier;
use super::options::OpenMode;
use super::sql::{Access, Bulk, Database, Disk, StatementResult, request_columns};
use super::value::{Row, Value};
use crate::model::time::Timestamp;
use crate::model::{WorkerId, units};
use crate::os::FileIdentity;
use files::{APPLICATION_ID, MIGRATIONS, WAL_LIMIT, beside, size_of};
use liveness::LivenessLock;
use restore::OpenMark;
use side_files::SideFiles;

const READER_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    /// Identifies the file that was opened, to notice if it is replaced.
    identity: FileIdentity,
    wal: PathBuf,
    /// The size at which to try next. It rises while a reader will not let go, so that it costs few waits.
    wal_limit: u64,
    writing: bool,
    wrote: bool,
    liveness: LivenessLock,
    side_files: SideFiles,
    /// Last, so that it is dropped after the connection.
    _mark: OpenMark,
}

impl Sqlite {
    pub fn open(path: &Path, purpose: OpenMode) -> Result<Self, DbError> {
        let path = open::locate(path, purpose)?;
        let mark = restore::prepare_to_open(&path)?;
        let connection = open::connect(&path, purpose)?;
        let wal = beside(&path, "wal");
        Ok(Self {
            connection,
            identity: FileIdentity::of(&path)?,
            path: path.clone(),
            wal,
            wal_limit: WAL_LIMIT,
            writing: false,
            wrote: false,
            side_files: SideFiles::new(path.clone()),
            liveness: LivenessLock::new(path),
            _mark: mark,
        })
    }

    fn simple(&self, sql: &str) -> Result<(), DbError> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    /// Copies the log into the database and empties it, unless other connections are in the way.
    fn empty_wal(&mut self) -> Result<bool, DbError> {
        self.connection.busy_timeout(READER_TIMEOUT)?;
        let blocked = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        self.connection.busy_handler(Some(open::wait_for_lock))?;
        Ok(!blocked?)
    }

    fn bound_wal(&mut self) -> Result<(), DbError> {
        let size = size_of(&self.wal);
        if size <= WAL_LIMIT || size > self.wal_limit && self.empty_wal()? {
            self.wal_limit = WAL_LIMIT;
        } else if size > self.wal_limit {
            self.wal_limit = size + WAL_LIMIT / 2;
            tracing::warn!(
                "{} has grown to {}, because another program holds a read transaction open",
                self.wal.display(),
                units::size(size)
            );
        }
        Ok(())
    }
}

impl Database for Sqlite {
    fn begin(&mut self, access: Access) -> Result<Timestamp, DbError> {
        // SQLite would go on with a file that nobody else can reach.
        if FileIdentity::of(&self.path).ok() != Some(self.identity) {
            return Err(DbError::Replaced);
        }
        self.writing = access != Access::Read;
        self.simple(if self.writing { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        Ok(SystemTime::now().into())
    }

    fn commit(&mut self) -> Result<(), DbError> {
        self.simple("COMMIT")?;
        if self.writing && !std::mem::replace(&mut self.wrote, true) {
            self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        }
        if self.writing { self.bound_wal() } else { Ok(()) }
    }

    fn rollback(&mut self) -> Result<(), DbError> {
        // Some errors end the transaction by themselves.
        if self.connection.is_autocommit() { Ok(()) } else { self.simple("ROLLBACK") }
    }

    fn run_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<StatementResult>, DbError> {
        let mut effects = Vec::with_capacity(rows.len());
        run_for_each(&self.connection, sql, rows, |effect| effects.push(effect))?;
        Ok(effects)
    }

    fn run_bulk(&mut self, statement: Bulk, rows: &[&[Value<'_>]]) -> Result<StatementResult, DbError> {
        let mut total = StatementResult::default();
        run_for_each(&self.connection, bulk_sql(statement), rows, |effect| total.extend(effect))?;
        Ok(total)
    }

    /// Every writer has the whole file to itself.
    fn lock_store(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    /// Nothing can take a file's lock from a process that lives.
    fn limit_stalls(&mut self, _: Duration) {}

    fn migrations(&self) -> &'static [&'static str] {
        MIGRATIONS
    }

    fn schema_version(&mut self) -> Result<i64, DbError> {
        open::pragma(&self.connection, "user_version")
    }

    fn apply(&mut self, script: &str, version: i64) -> Result<(), DbError> {
        Ok(self.connection.execute_batch(&format!(
            "{script}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}"
        ))?)
    }

    fn hold_liveness_lock(&mut self, worker: WorkerId, _: &Arc<WorkNotifier>) -> Result<(), DbError> {
        Ok(self.liveness.hold(worker)?)
    }

    fn are_present(&mut self, workers: &[WorkerId]) -> Result<Vec<bool>, DbError> {
        workers.iter().map(|&worker| Ok(self.liveness.is_held(worker)?)).collect()
    }

    fn drop_liveness_lock(&mut self, worker: WorkerId) -> Result<(), DbError> {
        Ok(self.liveness.remove(worker)?)
    }

    fn up_since(&mut self) -> Result<Timestamp, DbError> {
        Ok(Timestamp::EPOCH)
    }

    fn can_notify(&self) -> bool {
        false
    }

    fn notify_workers(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    fn note(&mut self, name: &str) -> Result<Option<String>, DbError> {
        Ok(self.side_files.note(name)?)
    }

    fn set_note(&mut self, name: &str, note: &str) -> Result<(), DbError> {
        Ok(self.side_files.set_note(name, note)?)
    }

    fn lock_watchdog(&mut self, is_wanted: bool) -> Result<bool, DbError> {
        Ok(self.side_files.lock_watchdog(is_wanted)?)
    }

    fn is_watchdog_locked(&mut self) -> Result<bool, DbError> {
        Ok(self.side_files.is_watchdog_locked()?)
    }

    fn blocker(&mut self) -> Result<Option<u32>, DbError> {
        Ok(self.side_files.writer()?)
    }

    fn disk(&mut self) -> Result<Disk, DbError> {
        self.side_files.disk().map_err(|error| if self.path.exists() { error.into() } else { DbError::Replaced })
    }

    fn check_integrity(&mut self) -> Result<Vec<String>, DbError> {
        let mut faults = self.run("PRAGMA integrity_check(20)", &[])?.read(Row::take::<String>)?;
        faults.retain(|fault| fault != "ok");
        Ok(faults)
    }

    fn copy_to(&mut self, path: &Path) -> Result<(), DbError> {
        // In one step, or each commit by another process would start it over.
        match rusqlite::backup::Backup::new(&self.connection, &mut Connection::open(path)?)?.step(-1)? {
            rusqlite::backup::StepResult::Done => Ok(()),
            _ => Err(DbError::Locked),
        }
    }

    fn close(mut self: Box<Self>) -> Result<(), DbError> {
        if self.wrote {
            self.empty_wal()?;
        }
        self.connection.close().map_err(|(_, error)| error.into())
    }
}

/// The SQL of a bulk statement, for one row. With no network in between, a prepared statement in a loop is as quick as
/// anything.
fn bulk_sql(statement: Bulk) -> &'static str {
    match statement {
        Bulk::FindRequests => {
            concat!("SELECT ", request_columns!(), " FROM requests WHERE job_id = $1 AND fingerprint = $2")
        }
        Bulk::FindRequestsById => {
            concat!("SELECT ", request_columns!(), " FROM requests WHERE id = $2 AND +job_id = $1")
        }
        Bulk::InsertRequests => {
            "INSERT INTO requests (job_id, queue_id, fingerprint, url, parent_id, created_at, updated_at, status,
             reason, due_at,
                                   demand, depth, http_status, detail, chain, has_links, brief, url_key, place,
                                   was_read, seeded_by, retries, deaths, strikes, marked)
             VALUES ($1, $2, $3, $4, $5, $6, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20,
                     0, 0, 0, 0)"
        }
        Bulk::UpdateRequests => {
            "UPDATE requests SET updated_at = $3, status = $4, reason = $5, due_at = $6, final_url = $7,
             demand = $8, depth = $9,
                                 retries = $10, http_status = $11, detail = $12, chain = $13, has_links = $14,
                                 deaths = $15,
                                 strikes = $16, marked = $17, place = $18, fault = $19,
                                 millis = $20, bytes = $21, class = $22, was_read = $23, seeded_by = $24
             WHERE id = $2"
        }
        Bulk::ClaimRequests => {
            "UPDATE requests SET updated_at = $3, status = 'processing', reason = NULL, due_at = NULL WHERE id = $2"
        }
        Bulk::InsertAttempts => {
            "INSERT INTO attempts (request_id, at, reason, http_status, detail)
             VALUES ($1, $2, $3, $4, $5)"
        }
        Bulk::FindRecords => {
            "SELECT key, rank, request_id, landing, url, content, awaits IS NULL FROM records
             WHERE job_id = $1 AND key = $2"
        }
        Bulk::InsertRecords => {
            "INSERT INTO records (job_id, key, request_id, url, fetched_at, fields, rule, rank, awaits, position,
                                  content, landing)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING"
        }
        Bulk::InsertCaptures => {
            "INSERT INTO captures (file_id, start, job_id, key, at, is_success, line)
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING"
        }
        Bulk::InsertRoots => "INSERT INTO roots (job_id, key, root) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        Bulk::FindDigests => "SELECT digest FROM digests WHERE job_id = $1 AND digest = $2",
        Bulk::InsertDigests => "INSERT INTO digests (job_id, digest) VALUES ($1, $2)",
    }
}

fn run_for_each(
    connection: &Connection,
    sql: &str,
    rows: &[&[Value<'_>]],
    mut take: impl FnMut(StatementResult),
) -> Result<(), DbError> {
    let mut statement = connection.prepare_cached(sql)?;
    let positions = positions(&statement);
    let columns = statement.column_count();
    let writes = !statement.readonly();
    for parameters in rows {
        for (slot, position) in (1_usize..).zip(&positions) {
            let value = position.and_then(|position| parameters.get(position));
            let value = value.ok_or_else(|| DbError::Other(format!("a parameter is missing for: {sql}")))?;
            statement.raw_bind_parameter(slot, to_sqlite(value))?;
        }
        let mut results = statement.raw_query();
        let mut rows = Vec::new();
        while let Some(row) = results.next()? {
            let mut values = Vec::with_capacity(columns);
            for column in 0..columns {
                values.push(from_sqlite(row.get_ref(column)?)?);
            }
            rows.push(Row::new(values));
        }
        take(StatementResult { rows, changed: if writes { connection.changes() } else { 0 } });
    }
    Ok(())
}

/// For each of a statement's slots, the index of its parameter. To SQLite `$2` is a name, and its slot is wherever it
/// first appears.
fn positions(statement: &Statement<'_>) -> Vec<Option<usize>> {
    let position = |slot| statement.parameter_name(slot)?.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1);
    (1..=statement.parameter_count()).map(position).collect()
}

fn to_sqlite<'a>(value: &'a Value<'_>) -> ValueRef<'a> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(integer) => ValueRef::Integer(*integer),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Blob(bytes) => ValueRef::Blob(bytes),
    }
}

fn from_sqlite(value: ValueRef<'_>) -> Result<Value<'static>, DbError> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => Value::Integer(integer),
        ValueRef::Text(text) => {
            String::from_utf8(text.into()).map_err(|error| DbError::Damaged(error.to_string()))?.into()
        }
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
        ValueRef::Real(_) => {
            return Err(DbError::Damaged("a column holds a fraction instead of a whole number".into()));
        }
    })
}

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        let detail = error.to_string();
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(detail),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Self::Full(detail),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                Self::Inaccessible(detail)
            }
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            _ => Self::Other(detail),
        }
    }
}

impl From<std::io::Error> for DbError {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => Self::Full(error.to_string()),
            _ => Self::Inaccessible(error.to_string()),
        }
    }
}
