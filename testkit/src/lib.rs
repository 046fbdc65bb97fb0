//! Test support: scripted servers on loopback, and child processes to run against them.
//!
//! Everything here panics when it cannot do its job, which fails the test that asked.

#![expect(clippy::missing_panics_doc, clippy::must_use_candidate, clippy::return_self_not_must_use)]

mod browser;
mod client;
mod log;
mod mail;
mod pooler;
mod postgres;
mod process;
mod reply;
mod site;
mod tls;
mod tls_proxy;
mod tunnel;
mod wire;

use std::sync::LazyLock;
use std::time::Duration;

pub use browser::Browser;
pub use client::{Answer, request};
pub use log::Hit;
pub use mail::{Mail, MailServer, Treatment};
pub use pooler::Pooler;
pub use postgres::{Postgres, Schema, query};
pub use process::{Finished, Process};
pub use reply::{Gate, Reply};
pub use site::{ClosedPort, Site};
pub use tls_proxy::TlsProxy;
pub use tunnel::Tunnel;

/// How long any wait lasts before it fails its test.
pub const PATIENCE: Duration = Duration::from_secs(90);

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// Waits for something that can only be polled for, such as what another process has committed.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = std::time::Instant::now();
    loop {
        let looked = std::time::Instant::now();
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Sleep longer after a slow poll, so that polling does not take the CPU from the process being waited for.
        std::thread::sleep((looked.elapsed() * 2).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}
