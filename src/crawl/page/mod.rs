//! Reading a page: from a downloaded body to its records and further requests.
//!
//! The entry point is [`Download::read`], and `read.rs` lists its steps. A page either passes whole or gives a
//! `Failure` and nothing else. Reading does not touch the network or the store, so `check` and `crawl` share it.

mod account;
mod apply_rule;
mod downloaded;
mod error_page;
mod href_joiner;
mod linked_files;
mod links;
mod read;
mod record_files;
mod redirect_clue;
mod requisites;
mod rules;
mod sitemap;
mod soft_error;
mod text;
mod wanted_file;

pub use apply_rule::CheckReport;
pub use downloaded::{Download, Rendered};
pub use requisites::is_style_sheet;
pub use rules::{may_be_past_the_end, needs_any_body, rule_for};
pub use wanted_file::{WantedFile, file_named_by, is_redirect_of_a_file};
