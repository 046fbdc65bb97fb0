//! The PostgreSQL backend, for a store that many machines share.
//!
//! Writers run at `READ COMMITTED` and keep out of each other's way with row locks: first on their hosts, then
//! on each job that they change. The rare deadlock is broken by the server, and the transaction is run again.

mod bulk;
mod connect;
mod copy;
mod error;
mod liveness;
mod pooler;
mod session;
mod types;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::{DbError, Result};
use super::notifier::WorkNotifier;
use super::options::{Durability, OpenMode};
use super::postgres_address::Address;
use super::sql::{Access, Bulk, Database, Disk, StatementResult};
use super::value::{Value, values};
use crate::model::WorkerId;
use crate::model::time::Timestamp;
use liveness::LivenessLock;
use session::Session;

const MIGRATIONS: &[&str] = &[include_str!("schema_1.sql"), include_str!("schema_2.sql")];
/// The longest that a frozen process may keep others waiting for its locks.
const LONGEST_STALL: Duration = Duration::from_secs(10);
const LONGEST_STATEMENT: Duration = Duration::from_mins(2);
/// How long query plans are cached. A plan that was made for a small table can be ruinous for the large one that it
/// becomes in seconds.
const PLAN_LIFETIME: Duration = Duration::from_secs(1);

pub struct Postgres {
    address: Arc<Address>,
    durability: Durability,
    stall_limit: Duration,
    /// `None` once it has been lost. The next transaction makes another.
    session: Option<Session>,
    planned_at: Instant,
    /// The last transaction gave up waiting for a lock.
    was_blocked: bool,
    liveness: Option<LivenessLock>,
}

impl Postgres {
    pub fn open(address: Arc<Address>, purpose: OpenMode) -> Result<Self, DbError> {
        let durability = if let OpenMode::Create(durability) = purpose { durability } else { Durability::Full };
        let session = Some(Session::open(&address)?);
        Ok(Self {
            address,
            durability,
            stall_limit: LONGEST_STALL,
            session,
            planned_at: Instant::now(),
            was_blocked: false,
            liveness: None,
        })
    }

    fn connect(&mut self) -> Result<(), DbError> {
        if self.session.is_none() {
            self.session = Some(Session::open(&self.address).map_err(as_transient)?);
        }
        Ok(())
    }

    fn with_session<T>(&mut self, work: impl FnOnce(&mut Session) -> Result<T, DbError>) -> Result<T, DbError> {
        let result = work(self.session.as_mut().ok_or_else(|| DbError::Away("the connection was lost".into()))?);
        match result {
            Err(DbError::Away(_)) => self.session = None,
            Err(DbError::Contended) => self.was_blocked = true,
            _ => {}
        }
        result
    }

    /// Ends the sessions of other processes that have stalled while holding locks. The server ends a transaction that
    /// is idle for too long, but not one whose client stops in mid-statement.
    fn evict_stalled_peers(&mut self) -> Result<(), DbError> {
        let sql = format!(
            "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
             WHERE usename = current_user AND application_name = current_setting('application_name')
               AND backend_xid IS NOT NULL
               AND wait_event IN ('ClientRead', 'ClientWrite')
                 AND state_change < clock_timestamp() - interval '{} ms'
               AND pid IN (SELECT pid FROM pg_locks JOIN pg_class c ON c.oid = relation
               JOIN pg_namespace n ON n.oid = relnamespace
                           WHERE nspname = current_schema() AND datname = current_database())",
            self.stall_limit.as_millis()
        );
        if self.script(&sql)? > Some(0) {
            tracing::warn!("ended the transaction of a process that had stalled while it held locks");
        }
        Ok(())
    }

    fn script(&mut self, sql: &str) -> Result<Option<i64>, DbError> {
        self.with_session(|session| session.script(sql))
    }
}

/// Treats a refusal as transient. A server that accepted us before and refuses now is probably under maintenance.
fn as_transient(cause: DbError) -> DbError {
    if let DbError::Refused(why) = cause { DbError::Away(why) } else { cause }
}

impl Database for Postgres {
    fn begin(&mut self, access: Access) -> Result<Timestamp, DbError> {
        self.connect()?;
        // A worker that has heard nothing for so long has lost its lease anyway, and does better to reconnect.
        let deadline = if self.liveness.is_some() { 2 * self.stall_limit + LONGEST_STALL } else { LONGEST_STATEMENT };
        if let Some(session) = &mut self.session {
            session.deadline = deadline;
        }
        if std::mem::take(&mut self.was_blocked) {
            self.evict_stalled_peers()?;
        }
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Progress if self.durability == Durability::Normal => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off"
            }
            Access::Progress | Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
        };
        let mut replan = "";
        if self.planned_at.elapsed() > PLAN_LIFETIME {
            replan = "DISCARD PLANS;";
            self.planned_at = Instant::now();
        }
        // A busy pooler may have gone unnoticed when the session was opened.
        let backend = self.session.as_ref().map_or(0, |session| session.backend);
        let now = self.script(&format!(
            "{begin}; {replan} SET LOCAL idle_in_transaction_session_timeout = {0}; SET LOCAL lock_timeout = {0};
             SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint WHERE pg_backend_pid() = {backend}",
            self.stall_limit.as_millis()
        ))?;
        if now.is_none() {
            self.session = None;
        }
        now.map(Timestamp).ok_or(DbError::Pooled)
    }

    fn commit(&mut self) -> Result<(), DbError> {
        self.script("COMMIT").map(drop)
    }

    fn rollback(&mut self) -> Result<(), DbError> {
        if self.session.is_some() { self.script("ROLLBACK").map(drop) } else { Ok(()) }
    }

    fn run_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<StatementResult>, DbError> {
        self.with_session(|session| session.pipeline(sql, rows))
    }

    fn run_bulk(&mut self, statement: Bulk, rows: &[&[Value<'_>]]) -> Result<StatementResult, DbError> {
        self.with_session(|session| session.by_columns(bulk::sql(statement), rows))
    }

    fn send_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<(), DbError> {
        self.with_session(|session| session.send_each(sql, rows))
    }

    fn send_bulk(&mut self, statement: Bulk, rows: &[&[Value<'_>]]) -> Result<(), DbError> {
        self.with_session(|session| session.send_by_columns(bulk::sql(statement), rows))
    }

    fn lock_store(&mut self) -> Result<(), DbError> {
        self.script(&format!("SELECT pg_advisory_xact_lock({}, 0)", self.address.lock_space())).map(drop)
    }

    fn pin_hosts(&mut self) -> Result<(), DbError> {
        self.script(&format!("SELECT pg_advisory_xact_lock_shared({}, -2)", self.address.lock_space())).map(drop)
    }

    fn try_lock_hosts(&mut self) -> Result<bool, DbError> {
        let sql = format!("SELECT pg_try_advisory_xact_lock({}, -2)::int", self.address.lock_space());
        Ok(self.script(&sql)? == Some(1))
    }

    fn limit_stalls(&mut self, lease: Duration) {
        // Whoever waits for the frozen one must get through before its own lease runs out.
        self.stall_limit = LONGEST_STALL.min(lease / 2);
    }

    fn migrations(&self) -> &'static [&'static str] {
        MIGRATIONS
    }

    fn schema_version(&mut self) -> Result<i64, DbError> {
        let address = self.address.clone();
        // Only a table's name is indexed. Listing a schema reads the whole catalogue, so that is done only if need be.
        let sql = "WITH own AS (SELECT oid FROM pg_namespace WHERE nspname::text = $1)
             SELECT CASE
               WHEN EXISTS (SELECT 1 FROM pg_class
                            WHERE relname = 'holdfast_format' AND relnamespace = (SELECT oid FROM own)) THEN true
               WHEN EXISTS (SELECT 1 FROM pg_class WHERE relnamespace = (SELECT oid FROM own)) THEN false
             END";
        let is_ours: Option<bool> = self.run(sql, &values![address.schema.as_str()])?.one()?.take()?;
        match is_ours {
            None => Ok(0),
            Some(false) => Err(DbError::Foreign),
            Some(true) => {
                let version = self.script(&format!("SELECT version FROM \"{}\".holdfast_format", address.schema))?;
                version.ok_or_else(|| DbError::Damaged("its format is not recorded".into()))
            }
        }
    }

    fn apply(&mut self, script: &str, version: i64) -> Result<(), DbError> {
        let schema = self.address.schema.clone();
        // Creating one takes a privilege on the database, even if it exists.
        if self.run("SELECT 1 FROM pg_namespace WHERE nspname::text = $1", &values![schema.as_str()])?.rows.is_empty() {
            self.script(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        self.script(&format!("{script}; UPDATE holdfast_format SET version = {version}")).map(drop)
    }

    fn hold_liveness_lock(&mut self, worker: WorkerId, notifier: &Arc<WorkNotifier>) -> Result<(), DbError> {
        self.liveness = Some(LivenessLock::hold(&self.address, worker, notifier.clone()).map_err(as_transient)?);
        Ok(())
    }

    fn are_present(&mut self, workers: &[WorkerId]) -> Result<Vec<bool>, DbError> {
        let sql = "SELECT NOT pg_try_advisory_xact_lock_shared($1::bigint::int, $2::bigint::int)";
        let rows: Vec<_> =
            workers.iter().map(|&worker| values![i64::from(self.address.lock_space()), worker]).collect();
        let found = self.run_each(sql, &rows.iter().map(|row| &row[..]).collect::<Vec<_>>())?;
        found.into_iter().map(|found| found.one()?.take()).collect()
    }

    /// Only the server can end another worker's lock, and nothing looks at it once its row is gone.
    fn drop_liveness_lock(&mut self, worker: WorkerId) -> Result<(), DbError> {
        self.liveness.take_if(|liveness| liveness.worker == worker);
        Ok(())
    }

    fn up_since(&mut self) -> Result<Timestamp, DbError> {
        Ok(Timestamp(
            self.script("SELECT floor(date_part('epoch', pg_postmaster_start_time()) * 1000)::bigint")?.unwrap_or(0),
        ))
    }

    fn can_notify(&self) -> bool {
        true
    }

    fn notify_workers(&mut self) -> Result<(), DbError> {
        self.script(&format!("NOTIFY \"{}\"", self.address.schema)).map(drop)
    }

    fn note(&mut self, name: &str) -> Result<Option<String>, DbError> {
        self.connect()?;
        self.run("SELECT note FROM notes WHERE name = $1", &values![name])?.value()
    }

    fn set_note(&mut self, name: &str, note: &str) -> Result<(), DbError> {
        self.connect()?;
        self.run("INSERT INTO notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET note = $2", &values![name, note])
            .map(drop)
    }

    fn lock_watchdog(&mut self, is_wanted: bool) -> Result<bool, DbError> {
        self.connect()?;
        let function = if is_wanted { "pg_try_advisory_lock" } else { "pg_advisory_unlock" };
        Ok(self.script(&format!("SELECT {function}({}, -1)::int", self.address.lock_space()))? == Some(1))
    }

    fn is_watchdog_locked(&mut self) -> Result<bool, DbError> {
        self.connect()?;
        let sql = format!("SELECT pg_try_advisory_xact_lock_shared({}, -1)::int", self.address.lock_space());
        Ok(self.script(&sql)? == Some(0))
    }

    /// The server ends the transaction of a frozen process by itself.
    fn blocker(&mut self) -> Result<Option<u32>, DbError> {
        Ok(None)
    }

    fn disk(&mut self) -> Result<Disk, DbError> {
        self.connect()?;
        // By the planner's figures, which need no lock.
        let sql = "SELECT (coalesce(sum(relpages), 0) * current_setting('block_size')::bigint)::bigint FROM pg_class
                   WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())";
        Ok(Disk { store_bytes: self.run(sql, &[])?.one()?.take()?, free_bytes: None })
    }

    /// Finds nothing, since checking pages is for the server's own tools.
    fn check_integrity(&mut self) -> Result<Vec<String>, DbError> {
        Ok(Vec::new())
    }

    fn copy_to(&mut self, path: &std::path::Path) -> Result<(), DbError> {
        copy::to_sqlite(self, path)
    }

    fn close(self: Box<Self>) -> Result<(), DbError> {
        Ok(())
    }
}
