//! The steps of applying a rule to a page.

use super::checklist::Checklist;
use super::context::PageContext;
use super::extraction::Extraction;
use super::handler::{self, Page, Runner};
use super::items::{self, Items};
use super::parsed_page::{self, ParsedPage};
use super::{api_errors, layout, links, paging, records, select};
use crate::model::failure::Failure;
use crate::model::omission::{Omission, OmissionReason};
use crate::source::Rule;

/// Applies a rule to a page. It goes on after a failed check, so that `holdfast check` can show them all.
pub fn extract(
    rule: &Rule,
    runner: Option<&Runner>,
    context: &PageContext<'_>,
    checks: &mut Checklist<'_>,
) -> Result<Extraction, Failure> {
    let html = parsed_page::as_html(rule, context);
    let parsed = ParsedPage::read(rule, &html, context, checks)?;
    if let Some((preset, reading)) = rule.extract.zip(parsed.preset.as_ref()) {
        let why = reading.as_ref().err().copied();
        if let Some(why) = why.filter(|_| context.is_met_by_following()) {
            let omission = Omission::new(OmissionReason::OtherKind, 1, why);
            return Ok(Extraction { omissions: vec![omission], ..Extraction::default() });
        }
        checks.expect(why.is_none(), || format!("extract {preset}"), || why.unwrap_or("").into());
    }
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
    extraction.layout = layout::of(rule, &parsed, context);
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
