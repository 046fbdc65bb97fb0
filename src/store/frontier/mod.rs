//! The crawl frontier: a job's requests and their queues, with its seeds, cookies, logins and trap detection.
//!
//! To change requests, open the job's `JobTransaction`, load them into `RequestRows`, change them in memory and save
//! them. Saving updates the job's totals and wakes its queues.

pub mod cookies;
pub mod logins;
pub mod request_rows;
pub mod requeue;
pub mod seeds;
pub mod traps;
