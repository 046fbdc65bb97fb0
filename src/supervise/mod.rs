//! Keeping a store's jobs running without anyone in the foreground, and seeing when they are not.
//!
//! A [`Worker`] runs whichever jobs need it, while its [`Maintenance`] thread starts the sources that `sync` has
//! registered and sends the outbox. `watchdog` recovers stuck jobs, and `orders` applies an operator's commands.
//! [`Overview`], `metrics` and `report` only read. These parts share no state: they coordinate through the store, so
//! they can run in different processes.

mod blocker;
pub mod diagnosis;
pub mod drill;
pub mod evidence;
mod maintenance;
pub mod metrics;
mod next_step;
pub mod orders;
mod overview;
pub mod report;
mod sample;
pub mod sync;
#[cfg(test)]
mod testing;
pub mod watchdog;
mod worker;

pub use maintenance::Maintenance;
pub use next_step::NextStep;
pub use overview::{Alert, AlertSubject, JobOverview, Overview, describe_problem};
pub use worker::{Worker, WorkerEvent, WorkerExit};
