//! Going through a cycle's requests, to find what it has read and what it could not.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde_json::json;

use super::coverage::{Absence, Coverage, KnownPages, PageId, Position, Seed};
use super::item::Item;
use super::problems::{Problem, Problems};
use super::request::CycleRequest;
use crate::model::RequestId;
use crate::model::clue::{InvalidItem, ListingEnd};
use crate::model::cycle::FeedStatus;
use crate::model::diff::Stamp;
use crate::model::failure::Reason;
use crate::model::omission::OmissionReason;
use crate::model::request::{RequestKind, RequestStatus};
use crate::model::request_data::RequestMeta;
use crate::model::text::clip;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::verdict::{Example, FindingCode};
use crate::source::{Source, WatchedByRule};

/// What a cycle has read and what it could not, built up from its requests, omissions and listings.
pub struct CycleSurvey<'a> {
    pub(super) source: &'a Source,
    pub(super) watched: WatchedByRule<'a>,
    /// The position of each of the source's sitemaps.
    sitemaps: HashMap<&'a CanonicalUrl, usize>,
    pub coverage: Coverage,
    pub problems: Problems,
    /// By position, the feeds that were asked for.
    feeds: BTreeMap<u16, FeedStatus>,
    /// How each listing ended, and the URL of its last page.
    pub(super) ends: Vec<(PageId, ListingEnd, String)>,
    /// The keys of the records that are on their pages and invalid.
    pub invalid_keys: Vec<Fingerprint>,
    /// The invalid items that have no key: by page and by the names of their valid fields, stamps of those values.
    keyless: HashMap<PageId, HashMap<Vec<String>, HashSet<Stamp>>>,
    /// The listings whose next page lies beyond `max_depth`.
    too_deep: HashSet<PageId>,
    /// The requests whose records may have empty fields that the site has filled.
    pub(super) with_gaps: HashSet<RequestId>,
    pub failed_details: u64,
}

impl<'a> CycleSurvey<'a> {
    pub fn new(name: &str, source: &'a Source) -> Self {
        let mut sitemaps = HashMap::default();
        for (position, url) in source.sitemaps.iter().enumerate() {
            sitemaps.entry(url).or_insert(position);
        }
        Self {
            source,
            watched: WatchedByRule::of(source),
            sitemaps,
            coverage: Coverage::new(source),
            problems: Problems::new(name),
            feeds: BTreeMap::new(),
            ends: Vec::new(),
            invalid_keys: Vec::new(),
            keyless: HashMap::default(),
            too_deep: HashSet::default(),
            with_gaps: HashSet::default(),
            failed_details: 0,
        }
    }

    /// Adds a request that has ended. Each must come after its parent.
    pub fn add_request(&mut self, request: &CycleRequest) {
        let has_failed = !matches!(request.status, RequestStatus::Succeeded | RequestStatus::Skipped);
        if request.data.is_subresource() {
            return;
        }
        if request.data.detail.is_some() {
            if has_failed {
                self.failed_details += 1;
                self.problems.extend(Problem::of_detail(request));
            }
            return;
        }
        let parent = request.parent.and_then(|parent| self.coverage.position(parent));
        let position = self.add_to_tree(request, parent);
        self.feeds.entry(self.coverage.pages[&position.page].feed).or_default();
        let is_limit = matches!(request.reason, Some(Reason::PageLimit | Reason::Trap | Reason::RobotsDenied));
        if is_limit && request.status == RequestStatus::Skipped {
            self.coverage.cut(position.page);
        }
        if has_failed {
            self.add_failure(request, position, parent);
        }
    }

    fn add_to_tree(&mut self, request: &CycleRequest, parent: Option<Position>) -> Position {
        let id = PageId(request.identity.short());
        let meta = request.meta.as_deref();
        match (parent, meta.and_then(|meta| meta.pagination.as_ref())) {
            (None, _) => self.coverage.add_seed(request.id, id, RequestMeta::start_of(meta), self.seed(request)),
            (Some(parent), Some(pagination)) => self.coverage.add_next_page(request.id, parent, pagination.width),
            (Some(parent), None) => self.coverage.add_link(request.id, id, parent),
        }
    }

    fn seed(&self, request: &CycleRequest) -> Seed {
        let url = request.url.as_str();
        let position = RequestMeta::start_of(request.meta.as_deref());
        let start = self.source.start.get(usize::from(position));
        let sitemap = self.sitemaps.get(&request.url);
        let mut match_stamps = vec![json!([url, request.data.payload])];
        // A list entry is not matched without its query, which often names the product.
        if request.kind != RequestKind::Listed {
            match_stamps.push(json!(url.split('?').next()));
        }
        if start.is_some() {
            match_stamps.push(json!({ "start": position }));
        }
        if let Some(position) = sitemap {
            match_stamps.push(json!({ "sitemap": position }));
        }
        let name = start.and_then(|start| start.name.as_ref());
        Seed {
            label: name.map_or_else(|| clip(url, 300).into(), |name| format!("\"{name}\" ({})", clip(url, 300))),
            is_optional: start.is_some_and(|start| start.is_optional),
            match_stamps: match_stamps.iter().map(Stamp::of).collect(),
        }
    }

    fn add_failure(&mut self, request: &CycleRequest, position: Position, parent: Option<Position>) {
        let page = &self.coverage.pages[&position.page];
        let label = page.seed.as_ref().filter(|_| position.number == 0).map(|seed| seed.label.as_str());
        self.problems.extend(Problem::of_page(request, position.page, label, self.source));
        let is_missing = request.reason == Some(Reason::NotFound) && position.number == 0;
        let is_narrowed = self.source.watch.as_ref().is_some_and(|watch| !watch.select.is_empty());
        let lacks_its_part = is_narrowed && request.reason == Some(Reason::CheckFailed);
        if lacks_its_part || is_missing && matches!(request.kind, RequestKind::Listed | RequestKind::Linked) {
            // If the page appears later, its items are new rather than part of the baseline.
            self.coverage.note_missing(position.page);
        }
        // If `not_found` is tolerated, a missing list entry counts as a removed item and not as a failure.
        if is_missing && request.kind == RequestKind::Listed && self.source.verify.tolerates(Reason::NotFound) {
            return;
        }
        self.fail(position, request.kind == RequestKind::Start);
        // A page that was met by following every link may be the next page of the listing that links to it.
        let may_be_next = request.kind == RequestKind::Discovered
            && self.source.rule_for(&request.url).is_some_and(crate::source::Rule::is_listing);
        match parent {
            Some(parent) if request.is_redirect => self.coverage.fail(parent),
            Some(parent) if may_be_next => self.coverage.cut(parent.page),
            _ => {}
        }
    }

    fn fail(&mut self, position: Position, is_start: bool) {
        self.coverage.fail(position);
        let feed = self.coverage.pages[&position.page].feed;
        let is_optional = self.source.start.get(usize::from(feed)).is_some_and(|start| start.is_optional);
        let status = self.feeds.entry(feed).or_default();
        *status = (*status).max(if is_start || is_optional { FeedStatus::Failed } else { FeedStatus::Partial });
    }

    /// Adds something that a page has left out, for a reason that degrades or because of `max_depth`.
    pub fn add_omission(&mut self, request: RequestId, loss: OmissionReason, example: &Example) {
        let position = self.coverage.position(request);
        if loss == OmissionReason::DepthLimit
            && self.source.rules.iter().any(|rule| rule.next.is_some())
            && let Some(position) = position
        {
            self.too_deep.insert(position.page);
        }
        if !loss.degrades() || self.source.verify.tolerates(loss) || loss == OmissionReason::UnreadableItem {
            return;
        }
        let is_excused = position.is_none_or(|position| self.is_optional(position.page));
        let page = position.map(|position| position.page);
        self.problems.extend([Problem::of_omission(page, loss, example, is_excused)]);
        let Some(position) = position else { return };
        if matches!(loss, OmissionReason::HiddenValue | OmissionReason::UnreadableJson | OmissionReason::ReportedError)
        {
            self.with_gaps.insert(request);
        }
        match loss {
            OmissionReason::RepeatedPage => self.fail(position, false),
            OmissionReason::NextPage => self.fail(Position { number: position.number + 1, ..position }, false),
            // Every item is there, with at least some of its values.
            OmissionReason::HiddenValue | OmissionReason::MergedRecord => {}
            _ => self.coverage.cut(position.page),
        }
    }

    pub fn add_invalid_item(&mut self, request: RequestId, url: &str, item: InvalidItem) {
        let Some(Position { page, .. }) = self.coverage.position(request) else { return };
        let is_excused =
            item.is_tolerated || self.is_optional(page) || self.source.verify.tolerates(OmissionReason::UnreadableItem);
        self.problems.extend([Problem::of_item(page, url, &item, is_excused)]);
        self.invalid_keys.extend(item.key);
        if item.key.is_none() && item.is_recognisable {
            let stamps =
                self.keyless.entry(page).or_default().entry(item.fields.keys().cloned().collect()).or_default();
            stamps.insert(Stamp::of(&item.fields.into_values().collect()));
        }
    }

    pub fn add_listing_end(&mut self, request: RequestId, url: String, end: ListingEnd) {
        if let Some(position) = self.coverage.position(request) {
            self.ends.push((position.page, end, url));
        }
    }

    /// Sets the cycle's pages against the known ones. Call it once, when everything has been added.
    pub fn join(&mut self, known: KnownPages, has_baseline: bool, lacks_seeds: bool) {
        for (page, ..) in &self.ends {
            self.too_deep.remove(page);
        }
        for page in self.too_deep.drain() {
            self.coverage.cut(page);
        }
        self.coverage.lacks_seeds = lacks_seeds;
        self.coverage.join(known, has_baseline);
    }

    /// Adds the problem that the cycle has reached `max_pages`, though its source was read whole before.
    pub fn add_outgrown_limit(&mut self, max_pages: u64) {
        let text = format!(
            "There are now more pages than `max_pages` of {max_pages} allows, so what lies beyond is not watched. Raise \
             it in the source file."
        );
        self.problems.extend([Problem::general(&json!("max_pages"), FindingCode::Dead(Reason::PageLimit), text, true)]);
    }

    /// Marks every seed as unreliable, so that no missing item counts as removed.
    pub fn distrust_all(&mut self) {
        let seeds: Vec<_> = self.coverage.seeds().map(|(id, ..)| id).collect();
        self.coverage.distrusted.extend(seeds);
        self.coverage.lacks_seeds = true;
    }

    /// What it means that the cycle has not met this item.
    pub(super) fn absence(&self, item: &Item) -> Absence {
        if self.source.is_window() {
            return Absence::Expected;
        }
        let is_invalid = |(names, stamps): (&Vec<String>, &HashSet<Stamp>)| {
            let values = names.iter().map(|name| item.latest().and_then(|version| version.listed.get(name)));
            stamps.contains(&Stamp::of(&json!(values.collect::<Vec<_>>())))
        };
        let on_page = |(page, _): &(PageId, Stamp)| match self.keyless.get(page) {
            Some(keyless) if keyless.iter().any(is_invalid) => Absence::Unproven,
            _ => self.coverage.absence(Some(*page)),
        };
        item.pages.iter().map(on_page).max().unwrap_or_else(|| self.coverage.absence(None))
    }

    /// Whether any seed has given a page.
    pub fn has_read_anything(&self) -> bool {
        self.coverage.seeds().any(|(_, page, _)| page.failed_at != Some(0))
    }

    /// Whether the page was asked for, and none of its listing failed.
    pub(super) fn is_whole(&self, page: PageId) -> bool {
        self.coverage.pages.get(&page).is_some_and(|page| page.failed_at.is_none())
    }

    pub(super) fn is_optional(&self, page: PageId) -> bool {
        let root = &self.coverage.pages[&self.coverage.pages[&page].root];
        root.seed.as_ref().is_some_and(|seed| seed.is_optional)
    }

    /// The status of each feed, by name. Lists and sitemaps are shown beside start URLs only when they have failed.
    pub fn feed_statuses(&self, is_degraded: bool) -> BTreeMap<String, FeedStatus> {
        let mut statuses = BTreeMap::new();
        for feed in self.source.feeds() {
            let status = match self.feeds.get(&feed.position) {
                None | Some(FeedStatus::Ok)
                    if feed.position == RequestMeta::NO_START && !self.source.start.is_empty() =>
                {
                    continue;
                }
                None => FeedStatus::Failed,
                Some(FeedStatus::Partial) if is_degraded => FeedStatus::Failed,
                Some(status) => *status,
            };
            statuses.insert(feed.name, status);
        }
        statuses
    }
}
