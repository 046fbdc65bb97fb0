//! Whole transactions that join several parts of the store.
//!
//! A job is opened (`open_job`, `cycles`) and seeded (`seed`). A worker leases hosts (`heartbeat`), claims their
//! requests (`claim`) and commits the outcomes (`commit`, `settle`). Users and the watchdog step in through `control`,
//! `retry` and `recovery`. Each locks hosts before jobs, and passes every job that it has changed to
//! `finish::close_job`, so a job finishes in the very transaction that leaves it nothing to do. Work that grows with
//! the job is done in steps (`pending_edits`, `edit_steps`).

pub mod claim;
pub mod commit;
pub mod control;
pub mod cycles;
pub mod delivery;
mod edit_steps;
pub mod finish;
mod frontier_update;
pub mod heartbeat;
pub mod membership;
mod missing_files;
pub mod open_job;
pub mod pending_edits;
pub mod recovery;
pub mod release;
mod removal;
mod rescope;
pub mod retry;
pub mod revise;
pub mod seed;
pub mod settle;
mod source_edit;
