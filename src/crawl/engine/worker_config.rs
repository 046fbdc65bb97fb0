//! A worker's settings.

use std::time::Duration;

use crate::crawl::context::WorkerEnvironment;
use crate::model::role::Role;
use crate::store::ReconnectPolicy;

/// A worker's own settings, as opposed to those of its jobs.
#[derive(Clone)]
pub struct WorkerConfig {
    /// How long the worker may go without a heartbeat before other workers take its hosts.
    pub lease: Duration,
    /// How many sockets the worker may have open.
    pub sockets: usize,
    /// The least free disk space, in bytes. Below it, the worker stops fetching.
    pub min_free: u64,
    pub environment: WorkerEnvironment,
    /// How long to wait for a store that is down. A service is also offered the store's jobs at each heartbeat.
    pub reconnect_policy: ReconnectPolicy,
    /// Which work this worker takes.
    pub role: Role,
}

impl WorkerConfig {
    /// Raises the limit on open files as far as it goes, and returns how many of them may be sockets.
    pub fn sockets_allowed() -> usize {
        /// Files kept back for the store, the lists and name lookups.
        const RESERVED: u64 = 100;
        let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(1024);
        files.saturating_sub(RESERVED).try_into().unwrap_or(usize::MAX)
    }
}
