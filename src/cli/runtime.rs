//! What `crawl`, `watch` and `worker` need to run an engine.

use std::time::Duration;

use tokio::runtime::Handle;

use super::exit::Error;
use super::global::Global;
use super::parsers::one_of;
use super::rerun;
use crate::crawl::{Engine, WorkerConfig, WorkerEnvironment};
use crate::model::role::{Role, RoleKind};
use crate::model::units::{parse_duration, parse_size};
use crate::store::{Durability, OpenMode, ReconnectPolicy, Store};

#[derive(clap::Args)]
pub struct EngineArgs {
    /// With `normal`, saved work survives a crash or a kill. With `full`, it also survives a power cut
    #[arg(long, default_value_t, value_name = "LEVEL", value_parser = one_of::<Durability>(), hide_possible_values = true)]
    durability: Durability,
    /// How long this process may be frozen or cut off before another takes over its hosts
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = parse_lease)]
    pub lease: Duration,
    /// Pause while the disk of a SQLite store or of an archive has less free space than this
    #[arg(long, default_value = "128MiB", value_name = "SIZE", env = "HOLDFAST_MIN_FREE", value_parser = parse_size)]
    min_free: u64,
}

impl EngineArgs {
    pub fn open(&self, global: &Global) -> Result<Store, Error> {
        self.open_with(global, self.durability)
    }

    /// Opens the store with full durability, so that a message is on disk before it is sent.
    pub fn open_for_outbox(&self, global: &Global) -> Result<Store, Error> {
        self.open_with(global, Durability::Full)
    }

    fn open_with(&self, global: &Global, durability: Durability) -> Result<Store, Error> {
        let mut store = global.open(OpenMode::Create(durability))?;
        store.limit_stalls(self.lease);
        Ok(store)
    }

    /// Creates an engine with a store connection of its own.
    pub fn start(
        &self,
        global: &Global,
        environment: WorkerEnvironment,
        reconnect: ReconnectPolicy,
        role: Role,
    ) -> Result<Engine, Error> {
        let sockets = WorkerConfig::sockets_allowed();
        let setup = WorkerConfig {
            lease: self.lease,
            min_free: self.min_free,
            sockets,
            environment,
            reconnect_policy: reconnect,
            role,
        };
        Ok(Engine::new(self.open(global)?, setup)?)
    }
}

/// Tells the store which work this process is about to take, and by which command. Call it before opening any job.
pub fn announce(store: &mut Store, role: &Role, global: &Global) -> Result<(), Error> {
    let line = rerun::command_line(global).filter(|_| role.kind != RoleKind::Worker);
    Ok(store.with_reconnect(ReconnectPolicy::Command, |store, _| store.announce(role, line.as_deref()))?)
}

/// A Tokio runtime that does not wait for its tasks when it is dropped.
pub struct Runtime {
    handle: Handle,
    owned: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    pub fn new() -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(thread_error)?;
        Ok(Self { handle: runtime.handle().clone(), owned: Some(runtime) })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs a future to its end on the calling thread.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.handle.block_on(work)
    }

    /// Runs an engine to its end on one of the runtime's threads.
    pub fn run<T: Send + 'static>(
        &self,
        engine: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        // Spawned, because `block_on` would have to be woken from another thread for every page.
        self.wait(self.handle.spawn(engine)).map_err(|error| Error::Broken(format!("a bug in holdfast: {error}")))?
    }
}

impl Drop for Runtime {
    /// Shuts down without waiting, because a name lookup may hang for a long time.
    fn drop(&mut self) {
        if let Some(runtime) = self.owned.take() {
            runtime.shutdown_background();
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
pub fn thread_error(error: std::io::Error) -> Error {
    Error::Broken(format!("cannot start a thread: {error}"))
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    let lease = parse_duration(text)?;
    if lease < Duration::from_secs(1) {
        return Err("it must be at least 1s".into());
    }
    Ok(lease)
}
