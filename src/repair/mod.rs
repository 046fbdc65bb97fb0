//! Mending a source's selectors after its site has changed, from the records that it gave before. It does no I/O.
//!
//! [`repair`] takes each rule that fails on the pages at hand. `items` finds the known records on them. `fields` mends
//! each field, for which `search` finds where its values now are, and `rows` where those of an `each` are. `checks`
//! mends `next`, `total` and the like. The mended rule must then pass, and give the known values. Anything less is
//! refused, with the reason. `file` makes the edits in the source's text.

mod checks;
mod edit;
mod fields;
mod file;
mod items;
mod json_prices;
mod known;
mod places;
mod rows;
mod rule;
mod search;
#[cfg(test)]
mod tests;

pub use edit::Repair;
pub use file::edited;
pub use known::{KnownRecord, RulePage, pages_to_try};
pub use rule::repair;
