//! A job's own rows: its settings, status and totals, and its history, scope roots and archive index.
//!
//! `Job::load` reads a job without locking it. `JobTransaction::open` locks it, and with it all its requests, queues
//! and records. The caller then changes the job in memory, and nothing is saved until `ops::finish::close_job`.

pub mod captures;
pub mod history;
pub mod lookup;
pub mod readings;
pub mod roots;
pub mod row;
pub mod settings;
pub mod snapshot;
pub mod transaction;
