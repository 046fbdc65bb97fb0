//! Administration of the store as a whole: pruning, checks, backups, restores and the watchdog's lock.
//!
//! Pruning takes short transactions and checking only reads, so both can run beside workers. A restore needs the store
//! to itself. The watchdog's switch and lock are used outside any transaction.

pub mod maintenance;
pub mod prune;
pub mod restore;
pub mod watchdog;
