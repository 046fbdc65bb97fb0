//! What a job's pages gave: records, omissions, clues, and the evidence of pages that failed.
//!
//! All of it is written in the commit of its page, under the job's lock, and the job's totals change with it. Before a
//! page's results are saved a second time, `withdraw` deletes those of its earlier read.

pub mod clues;
pub mod evidence;
pub mod omissions;
pub mod records;
pub mod saved_files;
pub mod stored_records;
pub mod withdraw;
