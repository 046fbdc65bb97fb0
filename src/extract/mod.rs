//! Applying a page rule to a response, to get records and further requests.
//!
//! The caller passes a [`PageContext`] and a [`Checklist`] to [`extract`]. That parses the page (`parsed_page`), checks
//! `require` and `forbid`, runs the rule's `handler`, reads the `items` as `records`, follows `links`, and finds the
//! next page (`paging`). The [`Extraction`] counts only if the checklist has no failure, so a page passes whole or
//! gives nothing. Whatever a passing page leaves out is reported as an omission. Nothing here fetches or stores.

mod api_errors;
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
mod records;
mod scopes;
mod select;
mod summary;
mod table;
#[cfg(test)]
mod testing;
mod value;

use crate::model::failure::Failure;
use crate::parse::bounded::Limits;
use crate::source::{Rule, Selector};
use handler::{Page, Runner};
use items::Items;
use parsed_page::ParsedPage;

pub use api_errors::reported_error;
pub use checklist::{Check, Checklist};
pub use context::PageContext;
pub use extraction::Extraction;
pub use page_text::page_text;
pub use paging::end_without_a_page;
pub use paging_headers::PagingHeaders;
pub use summary::{SUMMARY_FIELDS, Summary};

/// Applies a rule to a page. It goes on after a failed check, so that `holdfast check` can show them all.
pub fn extract(
    rule: &Rule,
    runner: Option<&Runner>,
    context: &PageContext<'_>,
    checks: &mut Checklist<'_>,
) -> Result<Extraction, Failure> {
    let html = parsed_page::as_html(rule, context);
    let parsed = ParsedPage::read(rule, &html, context, checks)?;
    for selector in &rule.require {
        checks.expect(parsed.has(selector), || format!("require {selector}"), || "it is missing".into());
    }
    for selector in &rule.forbid {
        checks.expect(!parsed.shows(selector), || format!("forbid {selector}"), || "it is on the page".into());
    }
    // A page that is plainly the wrong one is not worth the handler's time.
    let output = match runner {
        Some(runner) if !checks.has_failed() => {
            runner.run(Page::of(context, &rule.name)).map_err(|failure| checks.name_failure(failure, "its handler"))?
        }
        _ => handler::Answer::default(),
    };

    let (total, is_total_rough) = rule.total.as_ref().and_then(|total| parsed.total(total)).unzip();
    let claims_empty = output.is_empty
        || total == Some(0)
        || rule.empty.as_ref().is_some_and(|empty| parsed.shows(empty))
        || parsed.is_past_the_end(rule, context);
    let answer = runner.map(|_| &output);
    let Items { mut extraction, count, is_empty } = items::read(rule, &parsed, answer, claims_empty, context, checks)?;
    let is_without_items = is_empty && (rule.is_listing() || !rule.gives_records());
    for link in &rule.links {
        links::follow(rule, link, &parsed, is_without_items, context, &mut extraction, checks)?;
    }
    output.request_links(context, &mut extraction).map_err(|failure| checks.name_failure(failure, "its handler"))?;
    extraction.layout = layout::of(rule, &parsed, context.url);
    api_errors::check(rule, &parsed, context, &mut extraction, checks);

    let count = if rule.is_listing() { count } else { extraction.new_requests.len() as u64 };
    let is_empty = is_empty && count == 0;
    let listing = paging::Listing {
        rule,
        context,
        content: &parsed,
        count,
        total,
        is_total_rough: is_total_rough == Some(true),
        is_empty,
        handlers_next: output.next.as_deref(),
    };
    listing.paginate(&mut extraction, checks);
    if is_empty && context.meta.pagination.is_none() {
        extraction.records.extend(records::of_parent(context));
    }
    if let Some(root) = parsed.root() {
        select::check_xpath_limit(root)?;
    }
    Ok(extraction)
}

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
