//! The outbox: messages that wait to be sent, and the record of those that were sent or have failed.
//!
//! A message is posted in the transaction that moves the baseline which it is about. A worker then claims it, sends it
//! and records the outcome, all through `ops::delivery`. Messages from one source to one destination share a *lane*,
//! in which only one is sent at a time.

pub mod held;
pub mod messages;
pub mod post;
pub mod undelivered;
