//! Finding a listing's next page. See [`end`] for what follows when there is none.

use std::sync::Arc;

use serde_json::Value;

use super::hints::Hints;
use super::link::NextLink;
use super::listing::{Listing, MAX_EMPTY_PAGES, MAX_STALE_PAGES, NextStep};
use super::position::{ListingUrl, Position};
use super::state::PageKind;
use super::{end, slot};
use crate::extract::checklist::Checklist;
use crate::extract::context::PageContext;
use crate::extract::extraction::Extraction;
use crate::extract::select::Node;
use crate::model::clue::Clue;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::{MorePages, NewRequest, PagePurpose, PaginationState, RequestMeta};
use crate::model::scope::ScopeRejection;
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::source::{Format, Next};

impl Listing<'_> {
    /// Adds the request for the next page to the extraction, or else the omissions for whatever ending here leaves out.
    pub fn paginate(&self, extraction: &mut Extraction, checks: &mut Checklist<'_>) {
        let (mut pagination, kind) = self.extend_pagination(extraction);
        if pagination.intent == PagePurpose::Probe {
            *extraction = Extraction::default();
            if let PageKind::Copy(content) = kind {
                extraction.clues.push(Clue::PastTheEnd(end::end_key(&pagination, content)));
            }
            return;
        }
        // A page past the end may redirect to another listing, whose items are not wanted.
        if let Some(old) = &self.context.meta.pagination
            && old.may_find_nothing(self.is_counter())
            && kind == PageKind::New
            && self.was_redirected_away()
        {
            *extraction = end::end_without_a_page(self.rule, old, checks);
            return;
        }
        self.check_counts(&pagination, checks);
        self.check_while(checks);
        extraction.omissions.extend(self.unasked_page());
        let is_paged =
            self.rule.next.is_some() || self.handlers_next.is_some() || self.context.meta.pagination.is_some();
        let needs_hints = kind == PageKind::New && (is_paged || checks.is_shown()) && !self.is_whole_page();
        let hints = if needs_hints { self.hints(&pagination) } else { Hints::default() };
        let mut next_step = self.next_step(&pagination, kind);
        if kind == PageKind::New {
            let has_link = matches!(next_step, NextStep::Request(_, PagePurpose::Page)) && !self.is_counter();
            self.remember(&hints, has_link, &mut pagination);
            next_step = self.correct_by_hints(next_step, &hints, &pagination);
        } else if let PageKind::Copy(content) = kind {
            self.report_copy(content, &mut pagination, extraction);
        }
        self.report_near_copy(kind, &mut pagination, extraction);

        match next_step {
            NextStep::Request(next, intent) if pagination.stale < self.max_stale_pages(&pagination) => {
                if kind == PageKind::New && !self.is_proven(&pagination) && !self.is_clicked() {
                    extraction.omissions.extend(self.skipped_page(&next, &hints, &pagination));
                }
                self.request_page(next, PaginationState { intent, ..pagination }, extraction, checks);
            }
            NextStep::Broken(why) => checks.expect(false, || "next".into(), || why),
            next_step => self.end(&next_step, kind, &hints, pagination, extraction, checks),
        }
    }

    /// Corrects the rule's next step by what the page says. Where they disagree, only fetching can tell which is right.
    fn correct_by_hints(&self, next_step: NextStep, hints: &Hints, pagination: &PaginationState) -> NextStep {
        if let Some(why) = self.wrong_page(hints) {
            return NextStep::Broken(why);
        }
        if matches!(next_step, NextStep::Request(..))
            && let Some(why) = self.wrong_start(hints, pagination)
        {
            return NextStep::Broken(why);
        }
        if !matches!(self.rule.next, Some(Next::Link(_))) || self.rule.format == Format::Json {
            return next_step;
        }
        let is_short_with_a_link = pagination.outlook == MorePages::Link && self.count < pagination.width;
        let is_in_the_listing = |url: &&CanonicalUrl| {
            ListingUrl::of(self.context.url.as_url()).has_path_of(url.as_url()) && (self.context.admits)(url).is_ok()
        };
        match (next_step, hints.url.as_ref().filter(is_in_the_listing)) {
            (NextStep::Request(next, _), _) if pagination.outlook == MorePages::End => {
                NextStep::Request(next, PagePurpose::Guess)
            }
            (NextStep::Missing | NextStep::End | NextStep::AlreadyRead, Some(url)) if is_short_with_a_link => {
                NextStep::Request(self.context.new_request(url.clone(), Some(&self.rule.name)), PagePurpose::Guess)
            }
            (next_step, _) => next_step,
        }
    }

    pub(super) fn is_counter(&self) -> bool {
        self.handlers_next.is_none() && matches!(self.rule.next, Some(Next::Counter { .. }))
    }

    /// Whether its pages are reached by clicks, so that their URL says nothing about them.
    pub(super) fn is_clicked(&self) -> bool {
        matches!(self.rule.next, Some(Next::Click(_)))
    }

    fn is_whole_page(&self) -> bool {
        self.rule.gives_records() && !self.rule.is_listing()
    }

    pub(super) fn shows_last(&self) -> bool {
        self.rule.last.as_ref().is_some_and(|last| self.content.shows(last)) || self.while_holds() == Some(false)
    }

    /// Whether the `while` of `next` holds. It is `None` if there is none, or if JSON lacks what it selects.
    pub(super) fn while_holds(&self) -> Option<bool> {
        let selector = self.rule.next_while.as_ref()?;
        if selector.is_html() {
            return Some(self.content.shows(selector));
        }
        let is_false =
            |value: &Value| value.is_null() || *value == false || *value == 0 || *value == "" || *value == "false";
        match self.content.outermost(selector, self.rule).first() {
            Some(Node::Json(value)) => Some(!is_false(value)),
            // A filter says no by matching nothing.
            _ => selector.as_str().contains('?').then_some(false),
        }
    }

    fn check_while(&self, checks: &mut Checklist<'_>) {
        let Some(selector) = &self.rule.next_while else { return };
        let holds = self.while_holds();
        checks.expect(holds.is_some() || self.is_empty, || format!("while {selector}"), || "it is missing".into());
        checks.set_detail(|| holds.unwrap_or(false).to_string());
    }

    /// The next page that a `Link` header names, if the rule does no paging.
    fn unasked_page(&self) -> Option<Omission> {
        let href = self.context.paging_headers?.next.as_ref()?;
        let does_paging =
            self.rule.next.is_some() || self.handlers_next.is_some() || self.context.meta.pagination.is_some();
        if does_paging || self.is_whole_page() {
            return None;
        }
        let url = self.context.resolve(href)?;
        let why = format!(
            "its Link header names a next page; give the rule `next = {{ header = \"link\" }}` to go on to {url}"
        );
        Some(Omission::new(OmissionReason::UnaskedPage, 1, why))
    }

    /// Whether the rule's own `last` or `total` shows that the listing is whole.
    pub(super) fn is_proven(&self, pagination: &PaginationState) -> bool {
        pagination.outlook == MorePages::Last || self.shows_last() || pagination.is_accounted_for()
    }

    /// Whether the pages so far suggest that the listing is over, so that a page with nothing new is no loss.
    ///
    /// Pages of one item are never short. They get the benefit of the doubt on the first page, and wherever their URLs
    /// have no number to probe with.
    pub(super) fn may_have_ended(&self, pagination: &PaginationState) -> bool {
        let has_single_items =
            pagination.width <= 1 && (pagination.number <= 1 || self.request_ahead(pagination, 1).is_err());
        pagination.expects_its_end() || has_single_items && pagination.outlook != MorePages::More
    }

    fn check_counts(&self, pagination: &PaginationState, checks: &mut Checklist<'_>) {
        if let Some(selector) = &self.rule.total
            && !self.is_empty
        {
            let otherwise = || "it is missing, or holds no exact number".into();
            checks.expect(pagination.total.is_some(), || format!("total {selector}"), otherwise);
            checks.set_detail(|| pagination.total.map(|total| total.to_string()).unwrap_or_default());
        }
        if self.context.data.repeat.is_some() && pagination.stale == 0 && self.rule.total.is_none() {
            let why =
                "the same cursor gives other items each time, so a retry would skip some; give the rule a `total`";
            checks.expect(false, || "next".into(), || why.into());
        }
        let goes_on =
            self.is_counter() && pagination.stale == 0 && !self.shows_last() && !self.has_met_total(pagination);
        if let Some(total) = self.total
            && goes_on
            && pagination.is_far_past(total)
        {
            let found = || {
                format!(
                    "the stated total is {total}, but there are still more pages after {} items",
                    pagination.distinct
                )
            };
            checks.expect(false, || "total".into(), found);
        }
    }

    /// Whether the listing has reached its total for certain. Advertisements among the items, or a total that changes,
    /// can make up the number early, so an inexact count also needs a page that looks like the last.
    fn has_met_total(&self, pagination: &PaginationState) -> bool {
        let fresh = pagination.distinct - self.context.meta.pagination.as_ref().map_or(0, |old| old.distinct);
        let looks_final = self.count < pagination.width || fresh * 2 < self.count;
        pagination.is_accounted_for() && (pagination.exact_total == Some(pagination.distinct) || looks_final)
    }

    /// How many pages in a row may have nothing new.
    fn max_stale_pages(&self, pagination: &PaginationState) -> u32 {
        let shows_empty = self.rule.empty.as_ref().is_some_and(|empty| self.content.shows(empty));
        if self.rule.is_api() && self.count == 0 && !shows_empty && !self.is_proven(pagination) {
            MAX_EMPTY_PAGES
        } else {
            MAX_STALE_PAGES
        }
    }

    fn next_step(&self, pagination: &PaginationState, kind: PageKind) -> NextStep {
        let Self { rule, context, .. } = *self;
        let step_to = |next: Result<NewRequest, String>| match next {
            Ok(next) if pagination.pages.contains(&next.identity().short()) => NextStep::AlreadyRead,
            Ok(next) => NextStep::Request(next, PagePurpose::Page),
            Err(why) => NextStep::Broken(why),
        };
        if pagination.intent == PagePurpose::Guess && kind != PageKind::New {
            return NextStep::End;
        }
        if let Some(href) = self.handlers_next {
            return step_to(self.request_for(href));
        }
        match &rule.next {
            None => NextStep::Missing,
            Some(Next::Link(selector)) => match self.next_link(selector, pagination) {
                NextLink::Offered(url) if !self.shows_last() => step_to(Ok(context.new_request(url, Some(&rule.name)))),
                NextLink::Offered(url) | NextLink::Doubtful(url) => {
                    NextStep::Request(context.new_request(url, Some(&rule.name)), PagePurpose::Guess)
                }
                NextLink::Script(action) => NextStep::Script(action),
                NextLink::Repeated => NextStep::AlreadyRead,
                NextLink::Disabled => NextStep::End,
                NextLink::Missing => NextStep::Missing,
            },
            Some(_) if self.shows_last() => NextStep::End,
            Some(Next::Click(selector)) => self.next_click(selector),
            Some(Next::Header { name, slot }) => match (self.next_in_header(name), slot) {
                (None, _) => self.misnamed_header(name).map_or(NextStep::Missing, NextStep::Broken),
                (Some(href), None) if href.contains(['/', '?']) || name == "link" => step_to(self.request_for(&href)),
                (Some(cursor), None) => NextStep::Broken(format!(
                    "its header {name} is \"{}\", which is not a URL; if it is a cursor, give `next` a `param` or a `body`",
                    clip(&cursor, 100)
                )),
                (Some(cursor), Some(slot)) => step_to(
                    slot::with_text(context, &rule.name, slot, cursor)
                        .map(|next| self.repeat_if_same_cursor(next, pagination)),
                ),
            },
            Some(Next::Cursor { slot, from }) => match self.content.cursor(from, rule) {
                Some(cursor) => step_to(
                    slot::with_value(context, &rule.name, slot, &cursor)
                        .map(|next| self.repeat_if_same_cursor(next, pagination)),
                ),
                None if self.content.select(from).is_empty() => NextStep::Missing,
                None => NextStep::End,
            },
            Some(Next::Counter { .. }) => {
                let is_over = self.has_met_total(pagination)
                    || self.is_empty
                    || kind != PageKind::New && self.may_have_ended(pagination);
                if is_over { NextStep::End } else { step_to(self.request_ahead(pagination, 1)) }
            }
        }
    }

    fn request_for(&self, href: &str) -> Result<NewRequest, String> {
        let rule = Some(self.rule.name.as_str());
        let url =
            self.context.resolve_for(href, rule).ok_or_else(|| format!("\"{}\" is not a URL", clip(href, 100)))?;
        Ok(self.context.new_request(url, rule))
    }

    /// The next page's URL or cursor in this header. Some APIs end a listing by sending it empty, or as `null`.
    fn next_in_header(&self, name: &str) -> Option<String> {
        if name == "link" {
            return self.context.paging_headers?.next.clone();
        }
        let value = String::from_utf8_lossy(self.context.headers?.get(name)?.as_bytes());
        (!["", "null"].contains(&value.trim())).then(|| value.trim().into())
    }

    /// Says so if the first page lacks this header, and has another that seems to be the one that was meant.
    fn misnamed_header(&self, name: &str) -> Option<String> {
        let headers = self.context.headers.filter(|headers| !headers.contains_key(name))?;
        let is_for_paging = |other: &&str| other.contains("cursor") || other.split('-').any(|word| word == "next");
        let mut others = headers.keys().map(http::HeaderName::as_str).filter(is_for_paging);
        let other =
            others.find(|other| self.context.meta.pagination.is_none() && self.next_in_header(other).is_some())?;
        Some(format!("the response has no header {name}, but it has {other}"))
    }

    /// Makes a new request of `next` if it is the same as this one.
    ///
    /// A cursor that stays the same marks the last page, or a server that keeps the position. Only asking tells which.
    fn repeat_if_same_cursor(&self, next: NewRequest, pagination: &PaginationState) -> NewRequest {
        let PageContext { url, data, .. } = self.context;
        let is_same = next.url == **url && next.data.payload == data.payload;
        let is_over = pagination.stale > 0 || self.is_empty || pagination.is_accounted_for();
        if is_same && !is_over { NewRequest { data: data.repeated(), ..next } } else { next }
    }

    /// The counter's value on this page. A redirect may have taken it out of the URL.
    fn counter(&self, pagination: &PaginationState) -> Option<Result<i64, String>> {
        if !self.is_counter() {
            return None;
        }
        let Some(Next::Counter { slot, first, .. }) = &self.rule.next else { return None };
        match pagination.counter {
            Some(counter) => Some(Ok(counter)),
            None => Some(slot::counter(self.context, slot, *first)),
        }
    }

    /// The request for the page that is so many further on, by the rule's counter or the number in the URL.
    pub(super) fn request_ahead(&self, pagination: &PaginationState, pages: i64) -> Result<NewRequest, String> {
        let Self { rule, context, .. } = *self;
        if let Some(Next::Counter { slot, step, .. }) = &rule.next
            && let Some(counter) = self.counter(pagination)
        {
            return slot::with_counter(context, &rule.name, slot, counter?.saturating_add(step.saturating_mul(pages)));
        }
        let further = || {
            if self.is_clicked() {
                return None;
            }
            let here = Position::of(context.url.as_url())?;
            let step = if here.is_offset { pagination.width.try_into().ok()? } else { 1 };
            (context.canonical)(here.moved_to(context.url.as_url(), here.number + step * pages)?)
        };
        further()
            .map(|url| context.new_request(url, Some(&rule.name)))
            .ok_or_else(|| "its URL has no page number".into())
    }

    /// Adds the request for the next page, with the pagination state in it, if that page is in scope.
    pub(super) fn request_page(
        &self,
        mut next: NewRequest,
        mut pagination: PaginationState,
        extraction: &mut Extraction,
        checks: &mut Checklist<'_>,
    ) {
        let name = || "next".into();
        match (self.context.admits)(&next.url) {
            Ok(()) => checks.expect(true, name, String::new),
            Err(ScopeRejection::Excluded(_)) => {
                let why = format!("the next page is {}, which is excluded", next.url);
                checks.expect(true, name, String::new);
                checks.set_detail(|| why.clone());
                extraction.omissions.push(Omission::new(OmissionReason::Excluded, 1, why));
                return;
            }
            Err(rejection) => {
                checks.expect(false, name, || format!("it leads to {}, but {rejection}", next.url));
                return;
            }
        }
        checks.set_detail(|| next.url.to_string());
        if let Some(Next::Counter { step, .. }) = &self.rule.next
            && let Some(Ok(counter)) = self.counter(&pagination)
        {
            pagination.counter = Some(counter.saturating_add(*step));
        }
        let meta = next.meta.as_deref().cloned().unwrap_or_default();
        let is_decisive = meta.is_decisive || self.rule.total.is_some();
        next.meta = Some(Arc::new(RequestMeta { is_decisive, pagination: Some(pagination), ..meta }));
        extraction.new_requests.push(next);
    }
}
