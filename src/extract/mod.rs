//! Applying a page rule to a response, to get records and further requests.
//!
//! The caller passes a [`PageContext`] and a [`Checklist`] to [`extract`]. That parses the page (`parsed_page`), checks
//! `require` and `forbid`, runs the rule's `handler`, reads the `items` as `records`, follows `links`, and finds the
//! next page (`paging`). The [`Extraction`] counts only if the checklist has no failure, so a page passes whole or
//! gives nothing. Whatever a passing page leaves out is reported as an omission. Nothing here fetches or stores.

mod api_errors;
mod apply;
mod carry;
#[cfg(test)]
mod catalogue_tests;
mod checklist;
mod column;
mod context;
mod cut_off;
mod extraction;
mod field;
mod field_column;
mod field_reader;
pub mod handler;
mod hidden_items;
mod items;
mod json_in;
mod keys;
mod layout;
mod links;
mod number;
mod open_fields;
mod page_text;
mod paging;
mod paging_headers;
mod parsed_page;
mod preset;
mod records;
mod sample;
mod scopes;
mod select;
mod summary;
mod table;
#[cfg(test)]
mod testing;
mod value;

use crate::model::failure::Failure;
use crate::parse::bounded::Limits;
use crate::source::Selector;

pub use api_errors::reported_error;
pub use apply::extract;
pub use checklist::{Check, Checklist};
pub use context::PageContext;
pub use extraction::Extraction;
pub use page_text::page_text;
pub use paging::{Control, Direction, Position, end_without_a_page, is_address, is_control};
pub use paging_headers::PagingHeaders;
pub use preset::{
    is_former_price, is_labelled_as_former, is_named_as_current, names_a_current_price, names_a_former_price,
};
pub use sample::{Probe, SamplePage, Trial};
pub use select::Node;
pub use summary::{SUMMARY_FIELDS, Summary};
pub use table::is_heading_of;

/// Checks that a rendered page holds one of the selectors that the browser waited for.
pub fn check_awaited(
    html: &str,
    awaited: &[&Selector],
    limits: Limits,
    checks: &mut Checklist<'_>,
) -> Result<(), Failure> {
    let Some(wanted) = awaited.first() else { return Ok(()) };
    let page = select::parse_page(html, awaited.iter().copied(), limits)?;
    let cache = select::TreeCache::default();
    let is_there = |selector: &&Selector| select::elements(page.root(), selector, &cache).next().is_some();
    checks.expect(
        awaited.iter().any(is_there),
        || format!("wait_for {wanted}"),
        || "it did not appear within the timeout".into(),
    );
    match &checks.failure {
        Some(failure) => Err(failure.clone()),
        None => Ok(()),
    }
}

/// The value of an attribute on each element that a selector matches.
#[cfg(feature = "browser")]
pub fn attribute_of_matches(
    html: &str,
    selector: &Selector,
    name: &str,
    limits: Limits,
) -> Result<Vec<String>, Failure> {
    let page = select::parse_page(html, [selector].into_iter(), limits)?;
    let cache = select::TreeCache::default();
    let values = select::elements(page.root(), selector, &cache).filter_map(|element| element.attr(name));
    let values = values.map(String::from).collect();
    select::check_xpath_limit(page.root())?;
    Ok(values)
}
