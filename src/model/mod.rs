//! The types and rules that all other modules share: URLs and scope, requests and their outcomes, failures and retries,
//! jobs and their verdicts.
//!
//! Nothing here does I/O or reads the clock. A caller passes in the facts and the time, and gets a decision back. A
//! request starts as a [`request_data::NewRequest`], is claimed as a [`request::Request`], and each attempt ends in a
//! [`request::Outcome`]. Outcomes add up in [`job::JobStats`], which [`verdict`] judges when the job ends. Many of
//! these types are stored as JSON or hashed into stored identities, so their serde names must not change.

pub mod address;
mod allowance;
pub mod cached_page;
pub mod chart;
pub mod clue;
pub mod cost;
pub mod cron;
pub mod cycle;
pub mod diff;
pub mod failure;
mod finding;
pub mod health;
pub mod history;
pub mod host;
mod id;
pub mod job;
mod link;
pub mod login;
pub mod mask;
pub mod message;
pub mod misreading;
pub mod omission;
pub mod redact;
pub mod request;
pub mod request_data;
mod request_kind;
pub mod retry;
pub mod role;
pub mod schedule;
pub mod scope;
pub mod text;
pub mod text_diff;
pub mod time;
pub mod trap;
pub mod trend;
pub mod units;
pub mod url;
pub mod url_parts;
pub mod verdict;
pub mod watchdog;

pub use id::{HostId, JobId, MessageId, QueueId, RequestId, WorkerId};
