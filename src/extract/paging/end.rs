//! Telling the true end of a listing from pages that were lost.
//!
//! A listing has truly ended where its page gives no way on and shows no sign of one, or where the pages after it are
//! blank or copies and nothing has promised more. Every other end is an omission.

use super::hints::Hints;
use super::listing::{Listing, MAX_EMPTY_PAGES, NextStep};
use super::state::PageKind;
use crate::extract::checklist::Checklist;
use crate::extract::extraction::Extraction;
use crate::model::clue::{Clue, ListingEnd};
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::{MorePages, NewRequest, PagePurpose, PaginationState, RequestMeta};
use crate::model::scope::ScopeRejection;
use crate::model::url::Fingerprint;
use crate::source::Rule;

/// How many pages further on a probe asks.
const PROBE_DISTANCE: i64 = 50;
const END_ADVICE: &str = "if the listing has ended, give the rule `last` or `total`";

impl Listing<'_> {
    /// Whether an exact `total` will show any loss, at the listing's end.
    pub(super) fn is_counted(pagination: &PaginationState) -> bool {
        pagination.total.is_some() && !pagination.is_rough && !pagination.is_partial
    }

    /// Reports a page that repeats an earlier one as `repeated_page`, unless the listing seems to have ended.
    ///
    /// If nothing has promised this page, the report is dropped when a probe far ahead gives the same copy.
    pub(super) fn report_copy(&self, content: u64, pagination: &mut PaginationState, extraction: &mut Extraction) {
        let has_plain_rows = extraction.records.iter().any(|record| record.row.is_some());
        if self.rule.is_keyed_by_content() || has_plain_rows || pagination.intent == PagePurpose::Guess {
            extraction.records.clear();
            extraction.omissions.clear();
        }
        if self.may_have_ended(pagination) || Self::is_counted(pagination) {
            return;
        }
        let is_first = pagination.pages.get(1) == Some(&content);
        let which = if is_first { "the first page" } else { "an earlier page" };
        let why = format!(
            "it has the items of {which}; `holdfast retry` reads it again, or if the listing has ended, give the rule \
             `last` or `total`"
        );
        let is_promised = pagination.outlook == MorePages::More
            || is_first && pagination.outlook == MorePages::Link
            || pagination.unmet_statement().is_some();
        let omission = Omission::new(OmissionReason::RepeatedPage, 1, why);
        extraction.omissions.push(if is_promised {
            pagination.reported_items += self.count;
            omission
        } else {
            omission.unless_found(Clue::PastTheEnd(end_key(pagination, content)).key())
        });
    }

    /// Ends the listing at this page. It reports what may be lost, and may send a probe to find out.
    pub(super) fn end(
        &self,
        next_step: &NextStep,
        kind: PageKind,
        hints: &Hints,
        pagination: PaginationState,
        extraction: &mut Extraction,
        checks: &mut Checklist<'_>,
    ) {
        let is_first_and_empty = self.is_empty && self.context.meta.pagination.is_none();
        if !is_first_and_empty {
            check_last_and_total(self.rule, &pagination, self.shows_last(), checks);
        }
        let loss = if self.is_proven(&pagination) {
            None
        } else {
            self.loss_at_end(next_step, kind, hints, &pagination).or_else(|| unmet_statement(&pagination))
        };
        if self.rule.next.is_some() || self.rule.is_listing() || loss.is_some() {
            checks.show(loss.is_none(), "next", || match (&loss, hints.outlook) {
                (Some(loss), _) => loss.detail.clone(),
                (None, MorePages::Link | MorePages::More) if self.rule.next.is_none() => {
                    format!("the rule has no `next`, though the page has {}", hints.what)
                }
                (None, _) if self.rule.next.is_none() => "the rule has no `next`, so it reads this page alone".into(),
                (None, _) => "there is none, so this is the last page".into(),
            });
        }
        extraction.omissions.extend(loss);
        extraction.clues.extend(pagination.near_copy.map(Clue::PastTheEnd));

        if self.rule.next.is_some() || self.rule.handler.is_some() && self.context.meta.start != RequestMeta::NO_START {
            let is_stated = match kind {
                PageKind::New => matches!(next_step, NextStep::End) || pagination.outlook == MorePages::End,
                PageKind::Blank => pagination.expects_its_end(),
                PageKind::Shifted | PageKind::Copy(_) => true,
            };
            extraction.clues.extend(end_clue(&pagination, is_stated || self.is_proven(&pagination)));
        }

        let is_in_doubt =
            |omission: &Omission| omission.loss == OmissionReason::RepeatedPage && omission.unless_found.is_some();
        let needs_a_probe = matches!(kind, PageKind::Copy(_)) && extraction.omissions.iter().any(is_in_doubt);
        if needs_a_probe && let Ok(far) = self.request_ahead(&pagination, PROBE_DISTANCE) {
            // Its own identity keeps it apart from the real page, which a retry may reach.
            let probe = NewRequest { data: far.data.repeated(), ..far };
            self.request_page(probe, PaginationState { intent: PagePurpose::Probe, ..pagination }, extraction, checks);
        }
    }

    /// What is left out by ending here, beside the copies that [`Self::report_copy`] has counted.
    fn loss_at_end(
        &self,
        next_step: &NextStep,
        kind: PageKind,
        hints: &Hints,
        pagination: &PaginationState,
    ) -> Option<Omission> {
        let lost = |why: String| Omission::new(OmissionReason::NextPage, 1, why);
        let is_api = self.rule.is_api();
        let is_firm = match hints.outlook {
            MorePages::More => true,
            // In JSON, that is the very cursor which leads back.
            MorePages::Link if is_api => !matches!(next_step, NextStep::AlreadyRead),
            MorePages::Link => self.count >= pagination.width,
            _ => false,
        };
        match (next_step, kind) {
            (NextStep::Script(action), _) if pagination.outlook != MorePages::End => Some(lost(format!(
                "`next` matches \"{action}\", which needs a script and is not a URL; have the browser click it, \
                 with `browser = true` and `next = {{ click = … }}`, or name the query parameter that the script sets, as \
                 in `next = {{ param = \"page\" }}`, or {END_ADVICE}"
            ))),
            (_, PageKind::New) if is_firm && self.rule.next.is_some() => {
                let omission = lost(format!(
                    "`next` finds no next page, but the page has {}; fix `next`, or {END_ADVICE}",
                    hints.what
                ));
                Some(match &hints.url {
                    Some(url)
                        if (self.context.admits)(url).is_err_and(|why| matches!(why, ScopeRejection::Excluded(_))) =>
                    {
                        Omission::new(OmissionReason::Excluded, 1, format!("the next page is {url}, which is excluded"))
                    }
                    Some(url) => omission.unless_found(self.context.data.with_payload(None).identify(url)),
                    None => omission,
                })
            }
            (NextStep::AlreadyRead, PageKind::New) if is_api && !self.may_have_ended(pagination) => {
                Some(lost(format!("`next` leads from a full page to one that has been read; {END_ADVICE}")))
            }
            (_, PageKind::Blank | PageKind::Shifted)
                if pagination.outlook == MorePages::More && pagination.stale == 1 =>
            {
                Some(missing_page("it has no new items, yet the page before showed that there are more"))
            }
            (NextStep::Request(..), PageKind::Blank) if is_api && pagination.stale >= MAX_EMPTY_PAGES => Some(lost(
                format!("it still has a next page after {} pages with no items; {END_ADVICE}", pagination.stale),
            )),
            (NextStep::Request(..), PageKind::Shifted) if !self.may_have_ended(pagination) => Some(lost(format!(
                "it still has a next page after {} pages with nothing new; {END_ADVICE}",
                pagination.stale
            ))),
            _ => None,
        }
    }
}

/// Ends a listing whose next page turned out not to exist: it was a 404, or had no content.
pub fn end_without_a_page(rule: &Rule, pagination: &PaginationState, checks: &mut Checklist<'_>) -> Extraction {
    let mut extraction = Extraction::default();
    if pagination.intent == PagePurpose::Probe {
        return extraction;
    }
    if !pagination.is_accounted_for() {
        check_last_and_total(rule, pagination, false, checks);
        if pagination.outlook == MorePages::More {
            extraction
                .omissions
                .push(missing_page("it has no content, yet the page before showed that there are more"));
        } else if let Some(omission) = unmet_statement(pagination) {
            extraction.omissions.push(omission);
        }
    }
    extraction.clues.extend(pagination.near_copy.map(Clue::PastTheEnd));
    extraction.clues.extend(end_clue(pagination, pagination.expects_its_end()));
    extraction
}

fn unmet_statement(pagination: &PaginationState) -> Option<Omission> {
    if pagination.outlook == MorePages::Last {
        return None;
    }
    pagination.unmet_statement().map(|why| missing_page(&why))
}

/// The loss of a page that the site has failed to give.
fn missing_page(why: &str) -> Omission {
    Omission::new(OmissionReason::NextPage, 1, format!("{why}; `holdfast retry` reads it again, or {END_ADVICE}"))
}

fn check_last_and_total(rule: &Rule, pagination: &PaginationState, shows_last: bool, checks: &mut Checklist<'_>) {
    if let Some(last) = &rule.last {
        let otherwise = || "there is no next page, but this page does not show that it is the last".into();
        checks.expect(shows_last || pagination.outlook == MorePages::Last, || format!("last {last}"), otherwise);
    }
    if let Some(selector) = &rule.total
        && let Some(total) = pagination.total
        && !pagination.is_partial
    {
        let distinct = pagination.distinct;
        let found = || format!("there is no next page, but only {distinct} of {total} items have been seen");
        checks.expect(distinct >= total, || format!("all of total {selector}"), found);
    }
}

fn end_clue(pagination: &PaginationState, is_proven: bool) -> Option<Clue> {
    let PaginationState { number: pages, last_count, width, .. } = *pagination;
    if pagination.is_partial {
        return None;
    }
    let listing = pagination.listing?;
    Some(Clue::ListingEnd(ListingEnd { listing, pages, last_count, width, is_proven }))
}

/// The key of the clue which says that, after its items so far, this listing has only copies of this page.
pub(super) fn end_key(pagination: &PaginationState, content: u64) -> u64 {
    Fingerprint::of(format!("end {} {} {content}", pagination.id(), pagination.distinct).as_bytes()).short()
}
