//! Views of jobs, requests, hosts and monitors, for the command line, the API and workers that look for jobs.
//!
//! Reads take no locks. A long list is read a page at a time, each in its own transaction, so that no read holds its
//! snapshot for long.

pub mod activity;
pub mod items;
pub mod job_progress;
pub mod jobs;
pub mod monitors;
pub mod offers;
pub mod requests;
pub mod sample;
pub mod search;
