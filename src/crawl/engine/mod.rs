//! The worker's event loop, which connects the scheduler to the network and to the store.
//!
//! On each turn the [`Engine`] spawns a task for every request that the scheduler releases, and hands finished ones
//! back to it. When outcomes are waiting or a heartbeat is due, it sends one batch to the committer thread. That
//! commits the outcomes, renews the leases and claims more requests. Only one batch is under way at a time. A worker
//! that can no longer trust its leases aborts its requests, leaves the store and joins again.

mod active_jobs;
mod committer;
mod connections;
mod disk_guard;
mod event_loop;
mod freeze;
mod heartbeat;
mod request_tasks;
mod systemd;
mod worker_config;

pub use event_loop::{Engine, EngineError, Progress};
pub use worker_config::WorkerConfig;
// The simulation replaces the event loop, and drives the rest itself.
#[cfg(test)]
pub use {
    committer::{CommitBatch, CommitResult, Renewal, RenewalRequest, StoreSession},
    heartbeat::INTERVAL,
};
