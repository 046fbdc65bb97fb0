//! Which rule reads a page, and what that means for downloading it.

use crate::crawl::context::JobContext;
use crate::crawl::scheduler::Attempt;
use crate::model::request::RequestKind;
use crate::model::request_data::{PagePurpose, PaginationState};
use crate::source::{Format, Next, Rule};

pub const NO_CONTENT: u16 = 204;
const NOT_FOUND: u16 = 404;
const SERVER_ERROR: u16 = 500;
/// What APIs answer when they are asked for a page after their last.
const OUT_OF_RANGE: [u16; 5] = [400, NOT_FOUND, 410, 416, 422];

/// The rule that reads an attempt's page.
pub fn rule_for<'a>(context: &'a JobContext, attempt: &Attempt) -> Option<&'a Rule> {
    let request = &attempt.request;
    if !request.kind.is_page() {
        return None;
    }
    context.source.rule_of(attempt.url(), &request.data, request.meta.as_deref())
}

/// Whether this answer may be how a site says that its listing has no such page.
pub fn may_be_past_the_end(http_status: u16, rule: Option<&Rule>, attempt: &Attempt) -> bool {
    let Some(rule) = rule else { return false };
    let Some(pagination) = pagination_of(attempt) else { return false };
    match http_status {
        NO_CONTENT => true,
        NOT_FOUND if is_counter(rule) => true,
        // A search engine may fail on a page that is so far out.
        SERVER_ERROR => pagination.intent == PagePurpose::Probe,
        _ => OUT_OF_RANGE.contains(&http_status) && pagination.may_find_nothing(is_counter(rule)),
    }
}

pub fn is_counter(rule: &Rule) -> bool {
    matches!(rule.next, Some(Next::Counter { .. }))
}

pub fn pagination_of(attempt: &Attempt) -> Option<&PaginationState> {
    attempt.request.meta.as_ref()?.pagination.as_ref()
}

/// Whether to download the body whatever its content type.
///
/// An HTML rule without `match` applies to every page, but not to every file that a page links to.
pub fn needs_any_body(rule: Option<&Rule>, attempt: &Attempt) -> bool {
    let kind = attempt.request.kind;
    kind == RequestKind::Sitemap
        || rule.is_some_and(|rule| {
            kind.is_required() || rule.pattern.is_some() || !matches!(rule.format, Format::Html | Format::JsonIn(_))
        })
}
