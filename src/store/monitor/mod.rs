//! Monitors: their baselines, and the comparison of each cycle with its baseline.
//!
//! A cycle is an ordinary job, with more done at three points:
//!
//! 1. `ops::cycles` opens it only when the last is over, so the baseline cannot move under it.
//! 2. At each commit, `intake` records the items on its pages, and drops the requests that the baseline makes needless.
//! 3. In the transaction that gives its verdict, `conclude` runs [`crate::diff`] on those items, moves the baseline and
//!    fills the outbox. So whichever worker ends a cycle does all of this, and a kill leaves all of it or none.

pub mod cached_pages;
pub mod changes;
pub mod conclude;
pub mod copy;
pub mod corrections;
pub mod intake;
pub mod items;
pub mod notices;
pub mod pages;
pub mod rekey;
pub mod schedule;
pub mod state;
pub mod upgrade;
pub mod waiting;
