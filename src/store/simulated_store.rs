//! A real database in which a simulation controls the clock, the deaths of workers and the faults.
//!
//! All connections share one real one. A simulation is one transaction on that, and is rolled back at its end.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::model::WorkerId;
use crate::model::time::Timestamp;
use crate::store::db::sql::Database;
use crate::store::db::{
    Access, Bulk, DbError, Disk, Durability, Location, OpenMode, Result, StatementResult, Store, Value, WorkNotifier,
};

#[derive(Clone)]
pub struct SimulatedStore {
    shared: Arc<Mutex<Shared>>,
    location: Location,
}

pub struct Shared {
    database: Box<dyn Database>,
    pub now: Timestamp,
    pub sabotage: Option<FaultInjector>,
    /// What happens once so many more statements have been run.
    pub fault: Option<(u32, StoreFault)>,
    /// The worker whose lock each connection holds.
    present: BTreeMap<u64, WorkerId>,
    connections: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFault {
    /// The process ends there.
    Death,
    /// The transaction is rolled back.
    LostConnection,
    /// The next COMMIT takes effect, and its reply never comes.
    LostReply,
}

/// A bug that is put in on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultInjector {
    /// A commit is taken whatever its lease.
    NoFence,
    /// Outcomes are committed before their links.
    SplitCommit,
}

struct Connection {
    simulated_store: SimulatedStore,
    number: u64,
    is_in_transaction: bool,
}

impl SimulatedStore {
    pub fn new(location: Location) -> Self {
        let database = Store::open(&location, OpenMode::Create(Durability::Normal)).unwrap().database;
        let now = Timestamp::default();
        let present = BTreeMap::new();
        let shared = Shared { database, now, sabotage: None, fault: None, present, connections: 0 };
        Self { shared: Arc::new(shared.into()), location }
    }

    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    /// Runs a simulation on an empty store.
    pub fn afresh<T>(&self, simulation: impl FnOnce() -> T) -> T {
        self.lock().database.begin(Access::Write).unwrap();
        let result = simulation();
        self.lock().database.rollback().unwrap();
        result
    }

    /// Opens a connection. Dropping it simulates the death of its process.
    pub fn connect(&self) -> Store {
        let mut shared = self.lock();
        shared.connections += 1;
        let database = Box::new(Connection {
            simulated_store: self.clone(),
            number: shared.connections,
            is_in_transaction: false,
        });
        Store::new(database, self.location.clone())
    }
}

impl Shared {
    fn control(&mut self, statements: &[&str]) -> Result<(), DbError> {
        for sql in statements {
            self.database.run(sql, &[])?;
        }
        Ok(())
    }
}

impl Connection {
    /// Counts a statement, and fails it if the planned fault is due.
    fn step(&self, is_commit: bool) -> Result<MutexGuard<'_, Shared>, DbError> {
        let mut shared = self.simulated_store.lock();
        if let Some((left, _)) = &mut shared.fault {
            *left = left.saturating_sub(1);
        }
        match shared.fault.take_if(|&mut (left, fault)| left == 0 && (fault == StoreFault::LostReply) == is_commit) {
            None => Ok(shared),
            Some((_, StoreFault::Death)) => Err(DbError::Other("it has died".into())),
            Some((_, StoreFault::LostConnection | StoreFault::LostReply)) => {
                shared.present.remove(&self.number);
                Err(DbError::Away("the connection was lost".into()))
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Ok(mut shared) = self.simulated_store.shared.lock() {
            shared.present.retain(|&number, _| number != self.number);
        }
    }
}

impl Database for Connection {
    fn begin(&mut self, _: Access) -> Result<Timestamp, DbError> {
        let mut shared = self.simulated_store.lock();
        self.is_in_transaction = true;
        shared.control(&["SAVEPOINT t"]).map(|()| shared.now)
    }

    fn commit(&mut self) -> Result<(), DbError> {
        self.is_in_transaction = false;
        self.simulated_store.lock().control(&["RELEASE t"])?;
        self.step(true).map(drop)
    }

    fn rollback(&mut self) -> Result<(), DbError> {
        self.simulated_store.lock().control(if std::mem::take(&mut self.is_in_transaction) {
            &["ROLLBACK TO t", "RELEASE t"]
        } else {
            &[]
        })
    }

    fn run_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<StatementResult>, DbError> {
        let mut shared = self.step(false)?;
        let fenceless = sql
            .strip_suffix(" AND epoch = $2 AND owner = $3")
            .filter(|_| shared.sabotage == Some(FaultInjector::NoFence));
        shared.database.run_each(fenceless.unwrap_or(sql), rows)
    }

    fn run_bulk(&mut self, statement: Bulk, rows: &[&[Value<'_>]]) -> Result<StatementResult, DbError> {
        if statement == Bulk::InsertRequests && self.simulated_store.lock().sabotage == Some(FaultInjector::SplitCommit)
        {
            self.simulated_store.lock().control(&["RELEASE t", "SAVEPOINT t"])?;
        }
        self.step(false)?.database.run_bulk(statement, rows)
    }

    fn hold_liveness_lock(&mut self, worker: WorkerId, _: &Arc<WorkNotifier>) -> Result<(), DbError> {
        self.simulated_store.lock().present.insert(self.number, worker);
        Ok(())
    }

    fn are_present(&mut self, workers: &[WorkerId]) -> Result<Vec<bool>, DbError> {
        let shared = self.simulated_store.lock();
        Ok(workers.iter().map(|worker| shared.present.values().any(|present| present == worker)).collect())
    }

    fn drop_liveness_lock(&mut self, worker: WorkerId) -> Result<(), DbError> {
        self.simulated_store.lock().present.retain(|_, present| *present != worker);
        Ok(())
    }

    fn disk(&mut self) -> Result<Disk, DbError> {
        Ok(Disk { store_bytes: 0, free_bytes: None })
    }

    fn lock_store(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    fn limit_stalls(&mut self, _: Duration) {}

    fn up_since(&mut self) -> Result<Timestamp, DbError> {
        Ok(Timestamp::EPOCH)
    }

    fn can_notify(&self) -> bool {
        false
    }

    fn notify_workers(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    fn check_integrity(&mut self) -> Result<Vec<String>, DbError> {
        Ok(Vec::new())
    }

    fn close(self: Box<Self>) -> Result<(), DbError> {
        Ok(())
    }

    fn migrations(&self) -> &'static [&'static str] {
        self.simulated_store.lock().database.migrations()
    }

    fn schema_version(&mut self) -> Result<i64, DbError> {
        self.simulated_store.lock().database.schema_version()
    }

    fn apply(&mut self, _: &str, _: i64) -> Result<(), DbError> {
        unreachable!()
    }

    fn note(&mut self, _: &str) -> Result<Option<String>, DbError> {
        unreachable!()
    }

    fn set_note(&mut self, _: &str, _: &str) -> Result<(), DbError> {
        unreachable!()
    }

    fn lock_watchdog(&mut self, _: bool) -> Result<bool, DbError> {
        unreachable!()
    }

    fn is_watchdog_locked(&mut self) -> Result<bool, DbError> {
        unreachable!()
    }

    fn blocker(&mut self) -> Result<Option<u32>, DbError> {
        unreachable!()
    }

    fn copy_to(&mut self, _: &std::path::Path) -> Result<(), DbError> {
        unreachable!()
    }
}
