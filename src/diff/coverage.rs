//! Which pages a cycle has read, set against those that the monitor knew.
//!
//! Pages form a tree under each seed, by who linked to whom. The later pages of a listing count as part of its first,
//! since items move between them. The tree answers three questions: is this a first read, has the source been edited
//! since the last, and does an item's absence prove anything?

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::model::RequestId;
use crate::model::clue::ListingEnd;
use crate::model::diff::Stamp;
use crate::source::Source;

/// A short hash of the identity of a page's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PageId(pub u64);

pub type KnownPages = HashMap<PageId, KnownPage>;

/// What a monitor remembers of one page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct KnownPage {
    pub parent: Option<PageId>,
    /// The seed that it descends from.
    pub root: Option<PageId>,
    /// The [`Seed::match_stamps`] of a seed. Other pages have none.
    pub match_stamps: Vec<Stamp>,
    /// The settings with which it was last read.
    pub settings: Settings,
    /// The page of its listing, counted from 0, at which its first read failed. From there on it has no baseline yet.
    pub unread_from: Option<u32>,
    /// It is a seed that the user added to a running monitor.
    pub is_added: bool,
    pub was_failing: bool,
    /// Nothing linked to it in the last cycle.
    pub is_unlinked: bool,
    /// For a seed, how many items it led to.
    pub items: u64,
    pub end: Option<ListingEnd>,
    /// Short hashes of the first keys on its last page, if it has several.
    pub last_keys: Vec<u64>,
    /// For a window, a short hash of the key of the last item that was read.
    pub far_end: Option<u64>,
    /// For a window, how far it must be read again to meet the items that wait for their details.
    pub pages_to_reread: u32,
    /// Whether it was last read whole by a release that wrote store format 1.
    pub is_of_format_1: bool,
}

/// Stamps of the source's settings: those that decide how pages are read, and those that decide items' keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub reading: Stamp,
    #[serde(rename = "keying")]
    pub key_stamp: Stamp,
}

impl Settings {
    pub fn of(source: &Source) -> Self {
        Self { reading: source.extraction_stamp(), key_stamp: source.key_stamp() }
    }
}

/// A start URL, a list entry or a sitemap that the user has named.
#[derive(Debug)]
pub struct Seed {
    /// How messages name it.
    pub label: String,
    pub is_optional: bool,
    /// Stamps of its URL and, unless it is a list entry, of that without the query and of its place in the source file.
    /// A new seed that shares one with a lost seed is an edit of that.
    pub match_stamps: Vec<Stamp>,
}

impl Seed {
    const MAX_STAMPS: usize = 3;
}

/// Where a request stands in the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub page: PageId,
    /// Which page of its listing it is, counted from 0.
    pub number: u32,
}

/// What it means that a cycle has not met an item. Where its pages disagree, the later variant holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absence {
    /// Its page is no longer watched, or lies beyond a window.
    Expected,
    Certain,
    /// It may have slipped from one page to the one before, while those were being read.
    Likely,
    /// It may be on a page that was not read.
    Unproven,
}

/// One page in this cycle.
#[derive(Debug)]
pub struct Page {
    parent: Option<Position>,
    /// The seed that it descends from.
    pub root: PageId,
    /// As in [`crate::model::request_data::RequestMeta::start`], for that seed.
    pub feed: u16,
    pub seed: Option<Box<Seed>>,
    /// How many pages of its listing were asked for.
    pub length: u32,
    /// The most items that a page before its last has had.
    pub most_items: u64,
    /// The first page of its listing that has failed.
    pub failed_at: Option<u32>,
    /// A limit has kept the cycle from some of it, or it may have been cut short.
    pub is_cut: bool,
    /// It is a list entry or a link, and the site says that there is no such page.
    is_missing: bool,
    /// Format 1 has read some of it in this very cycle.
    is_read_by_format_1: bool,
    /// What the monitor knew of it, or else what it inherits from the page that links to it.
    pub known: KnownPage,
}

/// The tree of a cycle's pages, joined with what the monitor knew of them.
#[derive(Debug, Default)]
pub struct Coverage {
    settings: Settings,
    pub(super) pages: HashMap<PageId, Page>,
    /// The ids of `pages`, each after its parent.
    pub(super) order: Vec<PageId>,
    positions: HashMap<RequestId, Position>,
    /// The known pages that were not asked for, each with its nearest ancestor that was.
    unasked: HashMap<PageId, (KnownPage, Option<PageId>)>,
    /// Some seeds may be missing, as when a list could not be read.
    pub(super) lacks_seeds: bool,
    /// The seeds whose results look wrong as a whole.
    pub(super) distrusted: HashSet<PageId>,
    has_failures: bool,
}

impl Coverage {
    pub(super) fn new(source: &Source) -> Self {
        Self { settings: Settings::of(source), ..Self::default() }
    }

    pub(super) fn add_seed(&mut self, request: RequestId, id: PageId, feed: u16, seed: Seed) -> Position {
        self.add_page(request, id, Page { seed: Some(seed.into()), ..Page::new(None, id, feed) })
    }

    pub(super) fn add_link(&mut self, request: RequestId, id: PageId, parent: Position) -> Position {
        let Page { root, feed, .. } = self.pages[&parent.page];
        self.add_page(request, id, Page::new(Some(parent), root, feed))
    }

    pub(super) fn add_next_page(&mut self, request: RequestId, previous: Position, most_items: u64) -> Position {
        let position = Position { number: previous.number + 1, ..previous };
        if let Some(page) = self.pages.get_mut(&position.page) {
            page.length = page.length.max(position.number + 1);
            page.most_items = most_items;
        }
        self.positions.insert(request, position);
        position
    }

    fn add_page(&mut self, request: RequestId, id: PageId, page: Page) -> Position {
        let position = Position { page: id, number: 0 };
        self.pages.insert(id, page);
        self.order.push(id);
        self.positions.insert(request, position);
        position
    }

    pub(super) fn fail(&mut self, Position { page, number }: Position) {
        self.has_failures = true;
        if let Some(page) = self.pages.get_mut(&page) {
            page.failed_at = Some(page.failed_at.unwrap_or(number).min(number));
        }
    }

    pub(super) fn note_missing(&mut self, page: PageId) {
        if let Some(page) = self.pages.get_mut(&page) {
            page.is_missing = true;
        }
    }

    pub(super) fn cut(&mut self, page: PageId) {
        if let Some(page) = self.pages.get_mut(&page) {
            page.is_cut = true;
        }
    }

    /// Makes the next cycle read a window at least one page further than this.
    pub(super) fn read_again_past(&mut self, Position { page, number }: Position) {
        if let Some(page) = self.pages.get_mut(&page) {
            page.known.pages_to_reread = page.known.pages_to_reread.max(number + 2);
        }
    }

    /// Sets the cycle's pages against the known ones. Call it once, when all requests are in.
    pub(super) fn join(&mut self, mut known: KnownPages, has_baseline: bool) {
        self.pair_edited_seeds(&mut known);
        for id in &self.order {
            let inherited = || match self.pages[id].parent {
                None => KnownPage {
                    settings: self.settings,
                    unread_from: Some(0),
                    is_added: has_baseline,
                    ..KnownPage::default()
                },
                Some(parent) => {
                    let KnownPage { settings, is_of_format_1, .. } = self.pages[&parent.page].known;
                    let unread_from = self.is_first_read(parent).then_some(0);
                    KnownPage { settings, unread_from, is_of_format_1, ..KnownPage::default() }
                }
            };
            let past = known.remove(id).unwrap_or_else(inherited);
            if let Some(page) = self.pages.get_mut(id) {
                page.known = past;
            }
        }
        let ids: Vec<_> = known.keys().copied().collect();
        for id in ids {
            let mut path = Vec::new();
            let mut next = Some(id);
            while let Some((id, page)) = next.and_then(|id| known.remove_entry(&id)) {
                next = page.parent;
                path.push((id, page));
            }
            let ancestor = next.and_then(|id| self.nearest_asked(id));
            self.unasked.extend(path.into_iter().map(|(id, page)| (id, (page, ancestor))));
        }
    }

    /// Treats a new seed as an edit of a vanished one that it resembles. The old seed becomes its child, so that the
    /// new one's result decides what the absence of the old items means.
    fn pair_edited_seeds(&self, known: &mut KnownPages) {
        let mut lost: HashMap<Stamp, Vec<PageId>> = HashMap::default();
        for (id, page) in known.iter().filter(|(id, _)| !self.pages.contains_key(id)) {
            for stamp in &page.match_stamps {
                lost.entry(*stamp).or_default().push(*id);
            }
        }
        for closeness in 0..Seed::MAX_STAMPS {
            for id in &self.order {
                if known.contains_key(id) {
                    continue;
                }
                let Some(seed) = &self.pages[id].seed else { continue };
                let Some(stamp) = seed.match_stamps.get(closeness) else { continue };
                let Some(candidates) = lost.get_mut(stamp) else { continue };
                let is_free = |old: &PageId| known.get(old).is_some_and(|old| old.parent.is_none());
                let old = std::iter::from_fn(|| candidates.pop()).find(is_free);
                let Some(old) = old.and_then(|old| known.get_mut(&old)) else { continue };
                old.parent = Some(*id);
                old.match_stamps.clear();
                let successor = KnownPage {
                    settings: Settings { reading: Stamp::default(), ..old.settings },
                    unread_from: old.unread_from.filter(|&number| number == 0),
                    is_added: old.is_added,
                    ..KnownPage::default()
                };
                known.insert(*id, successor);
            }
        }
    }

    pub fn position(&self, request: RequestId) -> Option<Position> {
        self.positions.get(&request).copied()
    }

    pub fn page_of(&self, request: RequestId) -> Option<&Page> {
        self.pages.get(&self.position(request)?.page)
    }

    pub fn seeds(&self) -> impl Iterator<Item = (PageId, &Page, &Seed)> {
        self.order.iter().filter_map(|id| Some((*id, &self.pages[id], self.pages[id].seed.as_deref()?)))
    }

    /// The page itself if it was asked for, and else the page that should have led to it.
    pub(super) fn nearest_asked(&self, id: PageId) -> Option<PageId> {
        if self.pages.contains_key(&id) { Some(id) } else { self.unasked.get(&id)?.1 }
    }

    /// Whether the items here were on the site before the monitor first looked.
    pub(super) fn is_first_read(&self, Position { page, number }: Position) -> bool {
        match self.pages[&page].known.unread_from {
            Some(0) => true,
            Some(from) => number >= from && !self.follows_edit(page),
            None => false,
        }
    }

    pub(super) fn follows_edit(&self, id: PageId) -> bool {
        self.nearest_asked(id).is_some_and(|id| self.pages[&id].known.settings.reading != self.settings.reading)
    }

    pub(super) fn is_rekeyed(&self, id: PageId) -> bool {
        self.nearest_asked(id).is_some_and(|id| self.pages[&id].known.settings.key_stamp != self.settings.key_stamp)
    }

    pub fn has_pages_of_format_1(&self) -> bool {
        self.pages.values().any(|page| page.failed_at != Some(0) && page.known.is_of_format_1)
    }

    pub fn note_read_by_format_1(&mut self, request: RequestId) {
        if let Some(position) = self.position(request)
            && let Some(page) = self.pages.get_mut(&position.page)
        {
            page.is_read_by_format_1 = true;
        }
    }

    /// What it means that an item which this page listed has not been met.
    pub(super) fn absence(&self, id: Option<PageId>) -> Absence {
        let is_known = id.is_some_and(|id| self.pages.contains_key(&id) || self.unasked.contains_key(&id));
        match id.and_then(|id| self.nearest_asked(id)).map(|id| &self.pages[&id]) {
            Some(page) if page.failed_at.is_some() || page.is_cut || self.distrusted.contains(&page.root) => {
                Absence::Unproven
            }
            Some(page) if page.length > 1 => Absence::Likely,
            Some(_) => Absence::Certain,
            None if self.lacks_seeds => Absence::Unproven,
            None if is_known => Absence::Expected,
            None if self.has_failures || !self.distrusted.is_empty() => Absence::Unproven,
            None => Absence::Likely,
        }
    }

    /// What the monitor is to remember of its pages after this cycle.
    pub fn to_known(&self) -> KnownPages {
        let mut all: KnownPages = self.pages.iter().map(|(id, page)| (*id, self.remember(*id, page))).collect();
        for (id, (page, _)) in &self.unasked {
            match self.absence(Some(*id)) {
                Absence::Unproven => {
                    all.insert(*id, page.clone());
                }
                // A removal may take a second cycle to prove.
                Absence::Likely if !page.is_unlinked => {
                    all.insert(*id, KnownPage { is_unlinked: true, ..page.clone() });
                }
                _ => {}
            }
        }
        all
    }

    fn remember(&self, id: PageId, page: &Page) -> KnownPage {
        let known = &page.known;
        // Keep the old settings until the page is read whole, so that its differences still count as after an edit.
        // Stop waiting if a later page fails in two cycles in a row.
        let is_settled = page.failed_at.is_none_or(|number| number > 0 && known.was_failing);
        let unread_from = page.failed_at.zip(known.unread_from).map(|(failed, unread)| failed.max(unread));
        KnownPage {
            parent: page.parent.map(|parent| parent.page),
            root: Some(page.root),
            match_stamps: page.seed.iter().flat_map(|seed| seed.match_stamps.clone()).collect(),
            settings: if is_settled || known.unread_from == Some(0) { self.settings } else { known.settings },
            unread_from: unread_from
                .filter(|&number| !page.is_missing && self.is_first_read(Position { page: id, number })),
            was_failing: page.failed_at.is_some(),
            is_unlinked: false,
            is_of_format_1: known.is_of_format_1 && (!is_settled || page.is_read_by_format_1),
            ..known.clone()
        }
    }
}

impl Page {
    fn new(parent: Option<Position>, root: PageId, feed: u16) -> Self {
        Self {
            parent,
            root,
            feed,
            seed: None,
            length: 1,
            most_items: 0,
            failed_at: None,
            is_cut: false,
            is_missing: false,
            is_read_by_format_1: false,
            known: KnownPage::default(),
        }
    }
}
