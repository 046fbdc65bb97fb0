//! Everything that must outlive a process, and the only place with SQL.
//!
//! A public method of [`Store`] is one whole transaction, unless it says otherwise. Each is written once, against the
//! `Database` trait; a backend supplies the schema, the bulk statements and proof of which workers are alive. Whatever
//! changes a job's requests opens a `JobTransaction`, which locks the job and keeps its totals, and ends with
//! `ops::finish::close_job`, which finishes the job if nothing is left. Hosts are always locked before jobs.
//!
//! A folder uses only those above it:
//!
//! | folder | its job |
//! | --- | --- |
//! | `db` | The connection, transactions, values, errors, migrations, and the two backends |
//! | `job` | A job's row and lock, its history, scope roots and archive index |
//! | `frontier` | Requests and their queues, seeds, cookies and trap detection |
//! | `results` | What pages gave: records, omissions, clues and evidence |
//! | `outbox` | Messages that wait to be sent |
//! | `monitor` | Baselines, and comparing a cycle with one |
//! | `verdict` | The facts on which a finished job is judged |
//! | `fleet` | Workers, their roles and their leases on hosts |
//! | `query` | Views and searches for users |
//! | `ops` | Whole transactions that join the above: claim, commit, control, finish |
//! | `sources` | The registry of sources, and URLs submitted to them |
//! | `connect` | Opening a store, pooling connections and reconnecting |
//! | `admin` | Pruning, checking, backups and the watchdog's lock |

mod admin;
mod connect;
mod db;
mod fleet;
mod frontier;
mod job;
mod monitor;
mod ops;
mod outbox;
mod query;
mod results;
#[cfg(test)]
pub mod simulated_store;
mod sources;
mod verdict;

pub use admin::prune::Prunable;
pub use admin::restore::Backup;
pub use admin::watchdog::{PassInfo, WatchdogView};
pub use connect::pool::Pool;
pub use connect::reconnect::ReconnectPolicy;
pub use db::connection::Store;
pub use db::error::{DbError, Result, StoreError};
pub use db::location::Location;
pub use db::notifier::WorkNotifier;
pub use db::options::{Durability, OpenMode};
pub use db::paging::{Cursor, PageRequest, Paged};
pub use db::sql::Disk;
pub use fleet::activity::WorkerActivity;
pub use fleet::coverage::{TIME_TO_TAKE, UnattendedMessages};
pub use fleet::workers::WorkerView;
pub use frontier::seeds::Seeds;
pub use job::lookup::JobRef;
pub use job::snapshot::JobSnapshot;
pub use ops::commit::CommitReceipt;
pub use ops::cycles::{CycleOptions, NextCycle};
pub use ops::open_job::{OpenOptions, OpenedJob};
pub use outbox::held::DueDigest;
pub use outbox::messages::{Backlog, DueMessage, MessageView, WholeMessage};
pub use query::activity::Activity;
#[cfg(feature = "web")]
pub use query::items::ItemView;
pub use query::jobs::{JobFilter, JobView};
pub use query::monitors::{CycleView, MonitorView, PastCycle};
pub use query::offers::RunnableJob;
pub use query::requests::{RequestFilter, RequestHistory, RequestView};
pub use query::sample::SampledRequest;
pub use query::search::{RecordView, Search};
pub use results::omissions::OmissionView;
pub use results::stored_records::StoredRecord;
pub use sources::registry::{RegisteredSource, RevisionEffect, RunRequestResult, SourceView};
pub use sources::submissions::{LostCursor, Submitted};

#[cfg(test)]
mod tests;
