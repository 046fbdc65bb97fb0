//! Adding a page to what its listing has shown so far.

use foldhash::HashSet;

use super::hints::Hints;
use super::listing::Listing;
use super::position::Position;
use crate::extract::context::PageContext;
use crate::extract::extraction::Extraction;
use crate::model::omission::OmissionReason;
use crate::model::request_data::{MorePages, NewRequest, PaginationState};
use crate::model::url::Fingerprint;
use crate::source::{Next, Slot};

/// How many item keys are remembered from the start of a listing, and how many from its latest pages. Past its end, a
/// site starts again or repeats its last page, so those are the ones that recur.
const FIRST_KEYS: usize = 100;
const LATEST_KEYS: usize = 200;
/// A wider page is remembered whole, up to this many keys, since the next may overlap any part of it.
const MAX_LATEST_KEYS: usize = 2000;
const LATEST_PAGES: usize = 60;

/// How a page's items compare with those of the pages before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    New,
    /// It has no items.
    Blank,
    /// Its items have been seen, on several pages: they have shifted.
    Shifted,
    /// It is an earlier page over again. This is the hash of its items.
    Copy(u64),
}

impl Listing<'_> {
    /// The listing's state with this page added, and how the page compares with those before.
    pub(super) fn extend_pagination(&self, extraction: &Extraction) -> (PaginationState, PageKind) {
        let Self { context, count, .. } = *self;
        let keys: Vec<_> = if extraction.item_keys.is_empty() {
            extraction.new_requests.iter().map(NewRequest::identity).map(Fingerprint::short).collect()
        } else {
            extraction.item_keys.iter().map(|key| key.short()).collect()
        };
        let itself = context.data.identify(context.url).short();
        let content = keys.iter().fold(0, |all: u64, key| all.wrapping_add(*key));
        let invalid =
            extraction.omitted_as(OmissionReason::InvalidItem) + extraction.omitted_as(OmissionReason::UnreadableItem);
        let has_duplicates = keys.len() as u64 + invalid < count;
        let latest_keys = keys.len().clamp(LATEST_KEYS, MAX_LATEST_KEYS);
        let Some(old) = &context.meta.pagination else {
            let pagination = PaginationState {
                listing: Some(context.asked.short()),
                is_from_start: context.is_in_a_feed(),
                number: 1,
                last_count: count,
                distinct: count,
                total: self.total,
                exact_total: self.total.filter(|_| !has_duplicates),
                is_rough: self.is_total_rough,
                width: count,
                is_partial: self.is_later_page(),
                pages: vec![itself, content],
                keys: keep_first_and_last(keys, FIRST_KEYS, latest_keys),
                keeps_fragments: extraction.keeps_fragments,
                ..PaginationState::default()
            };
            return (pagination, if self.is_empty { PageKind::Blank } else { PageKind::New });
        };
        let is_copy = old.pages.contains(&content);
        let old_keys: HashSet<_> = old.keys.iter().collect();
        let fresh: Vec<_> = keys.iter().copied().filter(|key| !is_copy && !old_keys.contains(key)).collect();
        // A rule that takes nothing from its pages cannot tell them apart.
        let kind = if !fresh.is_empty() || !self.rule.gives_records() && self.rule.links.is_empty() {
            PageKind::New
        } else if keys.is_empty() {
            PageKind::Blank
        } else if is_copy {
            PageKind::Copy(content)
        } else {
            PageKind::Shifted
        };
        let mut pagination = PaginationState {
            // A page of no results in the middle of a listing is the site failing, and says nothing about the total.
            total: old.total.into_iter().chain(self.total.filter(|&total| total > 0)).min(),
            exact_total: old
                .exact_total
                .filter(|&exact| !has_duplicates && self.total.is_none_or(|total| total == exact)),
            is_rough: old.is_rough || self.is_total_rough,
            width: old.width.max(count),
            distinct: old.distinct + count.saturating_sub((keys.len() - fresh.len()) as u64),
            stale: old.stale + 1,
            pages: keep_first_and_last(
                [&old.pages[..], &[context.asked.short(), itself, content]].concat(),
                2,
                LATEST_PAGES,
            ),
            keys: keep_first_and_last([&old.keys[..], &fresh].concat(), FIRST_KEYS, latest_keys),
            keeps_fragments: old.keeps_fragments || extraction.keeps_fragments,
            ..old.clone()
        };
        if kind == PageKind::New {
            // A listing that format 1 began has no count of its pages.
            pagination.number = if old.number == 0 { 0 } else { old.number + old.stale + 1 };
            pagination.last_count = count;
            pagination.stale = 0;
        }
        (pagination, kind)
    }

    /// Keeps what a page with new items says, for the pages after it. `has_link` says that `next` has found a link.
    pub(super) fn remember(&self, hints: &Hints, has_link: bool, pagination: &mut PaginationState) {
        pagination.outlook = if self.shows_last() {
            MorePages::Last
        } else if hints.items == Some(pagination.distinct) && !pagination.is_partial {
            hints.outlook.max(MorePages::End)
        } else {
            hints.outlook.max(if has_link { MorePages::Link } else { MorePages::Unknown })
        };
        // The rule's own `total` is checked instead, and a rule without `next` wants no more pages.
        if self.rule.total.is_none() && self.rule.next.is_some() {
            pagination.stated_pages = hints.pages.or(pagination.stated_pages);
            pagination.stated_items = hints.items.into_iter().chain(pagination.stated_items).min();
        }
    }

    /// Whether a page that no `next` has led to may have others before it.
    fn is_later_page(&self) -> bool {
        let PageContext { url, kind, .. } = self.context;
        let is_own =
            |name: &str| matches!(self.rule.next.as_ref().and_then(Next::slot), Some(Slot::Param(own)) if own == name);
        let is_later =
            |name: &str, value: &str| (is_own(name) || name == "cursor") && !["", "0", "1", "*"].contains(&value);
        let has_number = |text: &str| text.contains(|c: char| c.is_ascii_digit());
        let last_segment = url.path().rsplit('/').find(|segment| !segment.is_empty());
        // `?p=7` may be a post or a category, unless `next` leads on to `?p=8`.
        let is_a_page_number = |here: &Position| !here.is_ambiguous || self.links_to_the_page_after(here);
        if url.as_url().query_pairs().any(|(name, value)| is_later(&name, &value)) {
            return true;
        }
        if Position::of(url.as_url()).is_some_and(|here| here.number > 1 && is_a_page_number(&here)) {
            return true;
        }
        // Following every link meets every page of a pager, in any order.
        !kind.is_required() && (has_number(url.query()) || last_segment.is_some_and(has_number))
    }
}

/// Drops all but the `first` and the `last` so many values.
fn keep_first_and_last(mut all: Vec<u64>, first: usize, last: usize) -> Vec<u64> {
    let first = first.min(all.len());
    all.drain(first..all.len().saturating_sub(last).max(first));
    all
}
