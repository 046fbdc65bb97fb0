//! Proposing a rule for a page, from general evidence in its markup. It does no I/O.
//!
//! [`propose`] (in `choice`) decides what the page is. For a listing, `lists` finds the repeated elements, `parts` and
//! `fields` what they hold, `pager` the way on, and `checks` the checks. `json` does the same for data, `table` for a
//! table, and `example` starts from values that the user has seen. All take their CSS from `selectors`. A
//! [`Proposal`] has been tried on its page, and `toml_text` writes it out.

pub mod checks;
mod choice;
mod example;
mod fields;
pub mod json;
pub mod lists;
pub mod names;
pub mod pager;
mod parts;
mod proposal;
pub mod selectors;
pub mod table;
#[cfg(test)]
mod tests;
mod toml_text;
mod types;

pub use choice::propose;
pub use example::Example;
pub use proposal::Proposal;
pub use toml_text::{quoted, rule_as_toml};
