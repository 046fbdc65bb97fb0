//! Applying a rule to a page, and putting what it extracts into the page's outcome.

use super::downloaded::{Download, ParsedBody, Rendered};
use crate::crawl::context::JobContext;
use crate::extract::{Check, Checklist, Extraction, PageContext, check_awaited, extract};
use crate::model::clue::Clue;
use crate::model::failure::{Failure, Reason};
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::{Page, Record, RequestKind};
use crate::model::request_data::{NewRequest, PagePurpose, PaginationState, RequestMeta};
use crate::source::{Format, Rule};

/// The checks and records that `check` shows for a page, whether or not it passes.
#[derive(Default)]
pub struct CheckReport {
    pub checks: Vec<Check>,
    pub records: Vec<Record>,
}

impl Download {
    /// Checks that the page is the right one for its rule, and extracts from it. Returns `None` if it has no rule.
    pub(super) fn run_rule(
        &self,
        parsed: &ParsedBody<'_>,
        rule: Option<&Rule>,
        context: &JobContext,
        mut findings: Option<&mut CheckReport>,
    ) -> Result<Option<Extraction>, Failure> {
        self.require_a_rule(context, rule)?;
        if self.rendered.is_some() {
            let name = rule.map_or("fetch", |rule| &rule.name);
            let mut checks = Checklist::new(name, findings.as_mut().map(|findings| &mut findings.checks));
            check_awaited(parsed.text, &context.source.awaited(rule), context.source.fetch.limits(), &mut checks)?;
        }
        let Some(rule) = rule else { return Ok(None) };
        self.apply_rule(parsed, rule, context, findings).map(Some)
    }

    fn apply_rule(
        &self,
        parsed: &ParsedBody<'_>,
        rule: &Rule,
        context: &JobContext,
        mut findings: Option<&mut CheckReport>,
    ) -> Result<Extraction, Failure> {
        let attempt = &self.attempt;
        let request = &attempt.request;
        let source = &*context.source;
        let default_meta = RequestMeta { start: RequestMeta::NO_START, ..RequestMeta::default() };
        let homes = &context.start_urls.sites;
        let redirected_from = self.redirected_from(context);
        let page_context = PageContext {
            source,
            url: attempt.url(),
            asked: request.identity(),
            redirected_from: redirected_from.as_ref(),
            http_status: self.http_status,
            paging_headers: self.paging_headers.as_deref(),
            headers: self.headers.as_deref(),
            content_type: &self.content_type,
            bytes: parsed.bytes,
            text: parsed.text,
            encoding: parsed.encoding,
            base: &parsed.document.base(attempt.target(), parsed.encoding),
            data: &attempt.data(),
            kind: request.kind,
            meta: request.meta.as_deref().unwrap_or(&default_meta),
            canonical: &|url| context.canonical(url, attempt.target()),
            admits: &|url| source.scope.admits_new_request(&context.roots(), homes, Some(attempt.url()), url),
        };
        let mut checks = Checklist::new(&rule.name, findings.as_mut().map(|findings| &mut findings.checks));
        let extraction = extract(rule, context.runner(rule), &page_context, &mut checks)?;
        let failure = checks.failure;
        if let Some(findings) = findings {
            findings.records.clone_from(&extraction.records);
        }
        match failure {
            Some(failure) => Err(failure),
            None => Ok(extraction),
        }
    }

    /// Adds a hint to a rule's failure, if the page's scripts may be why it found nothing.
    pub(super) fn with_script_advice(
        &self,
        failure: Failure,
        parsed: &ParsedBody<'_>,
        rule: Option<&Rule>,
        context: &JobContext,
    ) -> Failure {
        if !matches!(failure.reason, Reason::CheckFailed | Reason::InvalidRecord) {
            return failure;
        }
        let could_use_browser = context.replay.is_none() && rule.is_some_and(|rule| rule.format == Format::Html);
        let advice = match &self.rendered {
            Some(Rendered { doubt: Some(doubt), .. }) => doubt.clone(),
            None if could_use_browser && parsed.document.is_mostly_script() => {
                "the page is mostly script, so try `browser = true` or --browser".into()
            }
            _ => return failure,
        };
        Failure { detail: format!("{}; {advice}", failure.detail), ..failure }
    }

    /// Puts what the rule has found into the page. A linked page that no rule matches is noted as an omission.
    pub(super) fn add_extraction(
        &self,
        extraction: Option<Extraction>,
        parsed: &ParsedBody<'_>,
        rule: Option<&Rule>,
        context: &JobContext,
        page: &mut Page,
    ) {
        let Some((rule, mut extraction)) = rule.zip(extraction) else {
            if self.attempt.request.kind == RequestKind::Linked && !context.source.rules.is_empty() {
                page.omissions.push(Omission::new(
                    OmissionReason::UnmatchedPage,
                    1,
                    "its URL matches no rule's `match`",
                ));
            }
            return;
        };
        let redirect = self.redirect_clue(rule, parsed.document.title.as_deref(), &extraction, context);
        extraction.hand_over_records();
        let Extraction { records, new_requests, omissions, clues, layout, item_keys: _, keeps_fragments: _ } =
            extraction;
        page.rule = Some(rule.name.as_str().into());
        page.records = records;
        page.new_requests = new_requests;
        page.omissions = omissions;
        page.clues = clues;
        match redirect {
            Some(redirect) => page.clues.push(Clue::Landing(redirect)),
            None => page.layout = layout,
        }
        if let Some(max) = context.source.scope.max_depth
            && self.attempt.request.depth >= max
        {
            // A detail page belongs to its record, and so is never too deep.
            let is_link = |request: &mut NewRequest| {
                request.data.parent.is_none() || request.meta.as_ref().is_some_and(|meta| meta.pagination.is_some())
            };
            let too_deep: Vec<_> = page.new_requests.extract_if(.., is_link).collect();
            if let Some(omission) = cut_by_depth(&too_deep, rule, max) {
                page.omissions.push(omission);
            }
        }
    }
}

/// The omission for requests beyond `max_depth`.
///
/// It is a loss if the rule's `total` or `last` asks for the whole listing.
fn cut_by_depth(new_requests: &[NewRequest], rule: &Rule, max_depth: u32) -> Option<Omission> {
    let mut next_pages = new_requests.iter().filter_map(|new_request| new_request.meta.as_ref()?.pagination.as_ref());
    let is_unfinished =
        |pagination: &&PaginationState| pagination.intent == PagePurpose::Page && !pagination.is_accounted_for();
    let wants_whole_listing = rule.total.is_some() || rule.last.is_some();
    if wants_whole_listing && let Some(pagination) = next_pages.find(is_unfinished) {
        let of_total = pagination.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let why = format!(
            "max_depth of {max_depth} ends the listing after {}{of_total} items, since each next page is one link \
             deeper; raise max_depth, or remove it",
            pagination.distinct
        );
        return Some(Omission::new(OmissionReason::NextPage, 1, why));
    }
    Omission::of_all(OmissionReason::DepthLimit, new_requests, |first| {
        format!("{} is beyond max_depth of {max_depth}", first.url)
    })
}
