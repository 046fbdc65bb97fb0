//! Counting a cycle's items before they are compared, to catch a feed that has collapsed or a field that has gone
//! empty.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde_json::json;

use super::coverage::{Absence, PageId};
use super::fields::{BrokenFields, FieldCounts, FieldHistory};
use super::found::FoundItem;
use super::item::Item;
use super::problems::{ACCEPT, Problem};
use super::survey::CycleSurvey;
use crate::model::clue::ListingEnd;
use crate::model::text::clip;
use crate::model::trend::has_dropped;
use crate::model::units::{count, counted};
use crate::model::verdict::{Finding, FindingCode};

/// How many items one seed has led to in this cycle.
#[derive(Clone, Copy, Debug, Default)]
struct SeedCount {
    met: u64,
    /// Its earlier items that may still be there.
    unproven: u64,
    /// The items on its earlier pages that another seed has led to first this time.
    moved: u64,
}

/// The end of one listing. If its earlier last items are still there, it has shrunk and has not been cut short.
#[derive(Debug, Default)]
struct ListingTail {
    /// The number of its last page so far, and the first keys on that.
    number: u32,
    keys: Vec<u64>,
    /// How many of the keys that the last cycle noted have been met.
    still_there: usize,
}

/// A cycle's counts of items, by seed, by field and at the end of each listing.
#[derive(Debug, Default)]
pub struct ItemCounts<'a> {
    seeds: HashMap<PageId, SeedCount>,
    fields: FieldCounts<'a>,
    tails: HashMap<PageId, ListingTail>,
}

impl<'a> ItemCounts<'a> {
    pub fn count_found(&mut self, survey: &CycleSurvey<'a>, found: &FoundItem) {
        let coverage = &survey.coverage;
        let pages = found.occurrences.iter().filter_map(|occurrence| coverage.page_of(occurrence.request));
        let mut seeds = BTreeSet::new();
        for page in pages {
            if seeds.insert(page.root) {
                self.seeds.entry(page.root).or_default().met += 1;
            }
            if let Some(former) = page.known.root.filter(|&former| former != page.root) {
                self.seeds.entry(former).or_default().moved += 1;
            }
        }
        for position in found.occurrences.iter().filter_map(|occurrence| coverage.position(occurrence.request)) {
            let page = &coverage.pages[&position.page];
            if page.length > 1 || !page.known.last_keys.is_empty() {
                self.tails.entry(position.page).or_default().add(
                    found.key.short(),
                    position.number,
                    &page.known.last_keys,
                );
            }
        }
        let former_pages = found.item.iter().flat_map(|item| &item.pages);
        for id in former_pages.filter_map(|(id, _)| coverage.nearest_asked(*id)) {
            let root = coverage.pages[&id].root;
            if coverage.absence(Some(id)) == Absence::Unproven && seeds.insert(root) {
                self.seeds.entry(root).or_default().unproven += 1;
            }
        }
        let mut fields = survey.source.rules.iter().flat_map(|rule| &rule.fields);
        if fields.any(|field| !field.is_required)
            && let Some(page) = coverage.page_of(found.best().request)
        {
            self.fields.add(survey.source, page.feed, &found.to_version(&survey.watched), found.detail.is_some());
        }
    }

    pub fn count_missing(&mut self, survey: &CycleSurvey<'a>, item: &Item) {
        let coverage = &survey.coverage;
        if survey.absence(item) == Absence::Unproven {
            let pages = item.pages.iter().filter_map(|(id, _)| coverage.nearest_asked(*id));
            for seed in pages.map(|id| coverage.pages[&id].root).collect::<BTreeSet<_>>() {
                self.seeds.entry(seed).or_default().unproven += 1;
            }
        }
    }

    /// Counts an item of a baseline that has no counts yet.
    pub fn count_remembered(&mut self, survey: &CycleSurvey<'a>, item: &Item) {
        let pages = item.pages.iter().filter_map(|(id, _)| survey.coverage.pages.get(id));
        let seeds: BTreeMap<_, _> = pages.map(|page| (page.root, page.feed)).collect();
        for seed in seeds.keys() {
            self.seeds.entry(*seed).or_default().met += 1;
        }
        if let Some((version, feed)) = item.latest().zip(seeds.into_values().min()) {
            self.fields.add(survey.source, feed, version, true);
        }
    }

    /// Compares the counts with the earlier ones, and stores those that pass or that the user `accepts`. Returns the
    /// findings against the cycle, and the fields whose empty values are not to be believed.
    pub fn judge(
        &self,
        survey: &mut CycleSurvey<'_>,
        history: &mut Vec<FieldHistory>,
        accepts: bool,
    ) -> (Vec<Finding>, BrokenFields) {
        if accepts {
            history.clear();
        }
        let (broken_fields, mut problems) = self.fields.judge(survey.source, history);
        // A window is read only as far as it has news.
        if !survey.source.is_window() {
            problems.extend(self.judge_counts(survey, accepts));
        }
        problems.extend(judge_listings(survey, &self.tails, accepts));
        let counted = problems.iter().filter(|problem| !problem.is_excused);
        let findings = counted.map(|problem| Finding { code: problem.code, message: problem.text.clone() }).collect();
        survey.problems.extend(problems);
        (findings, broken_fields)
    }

    /// Finds drops in the number of items. Each seed is judged on its own, and then all together, since a list of
    /// single pages has no large seed.
    fn judge_counts(&self, survey: &mut CycleSurvey<'_>, accepts: bool) -> Vec<Problem> {
        let max_drop = survey.source.verify.max_drop;
        let count_of = |id| self.seeds.get(&id).copied().unwrap_or_default();
        let fall = |what: &str, before, now| {
            format!(
                "{what} only {}, down from {}, which is a larger fall than `max_drop` of {max_drop} allows. The missing \
                 ones are not reported as removed. If they really have gone, {ACCEPT}",
                counted(now, "item"),
                count(before)
            )
        };
        let mut problems = Vec::new();
        let mut dropped = Vec::new();
        let mut total_before = 0;
        let mut total_now = 0;
        for (id, page, seed) in survey.coverage.seeds().filter(|(_, page, _)| page.known.items > 0 && !accepts) {
            let now = count_of(id).met + count_of(id).unproven + count_of(id).moved;
            if has_dropped(page.known.items, now, max_drop) {
                let text = fall(&format!("The page {} now gives", seed.label), page.known.items, now);
                let problem =
                    Problem::general(&json!(["drop", id]), FindingCode::RecordsDropped, text, seed.is_optional);
                problems.push(Problem { page: Some(id), ..problem });
                dropped.push(id);
            } else {
                total_before += page.known.items;
                total_now += now;
            }
        }
        if has_dropped(total_before, total_now, max_drop) {
            let text = fall("The watched pages now give", total_before, total_now);
            problems.push(Problem::general(&json!("drop"), FindingCode::RecordsDropped, text, false));
            survey.distrust_all();
        }
        let coverage = &mut survey.coverage;
        coverage.distrusted.extend(dropped);
        for (id, page) in coverage.pages.iter_mut().filter(|(id, _)| !coverage.distrusted.contains(id)) {
            let SeedCount { met, unproven, .. } = count_of(*id);
            page.known.items = if accepts { met } else { page.known.items.clamp(met, met + unproven) };
        }
        problems
    }
}

impl ListingTail {
    const MAX_KEYS: usize = 10;

    fn add(&mut self, key: u64, number: u32, earlier_keys: &[u64]) {
        self.still_there += usize::from(earlier_keys.contains(&key));
        if number > self.number {
            self.number = number;
            self.keys.clear();
        }
        if number == self.number && self.keys.len() < Self::MAX_KEYS {
            self.keys.push(key);
        }
    }
}

/// Finds the listings that had more pages before, and now stop on a full one.
fn judge_listings(survey: &mut CycleSurvey<'_>, tails: &HashMap<PageId, ListingTail>, accepts: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    // A window that stops before the end still shows that its listing has so many full pages.
    let ended: BTreeSet<_> = survey.ends.iter().map(|(id, ..)| *id).collect();
    for (id, page) in &mut survey.coverage.pages {
        let is_open_window = survey.source.is_window() && !ended.contains(id);
        if is_open_window && page.length > 1 && page.failed_at.is_none() {
            let size = page.most_items;
            page.known.end =
                Some(ListingEnd { listing: id.0, pages: page.length, last_count: size, width: size, is_proven: false });
            page.known.last_keys.clear();
        }
    }
    for (id, end, url) in std::mem::take(&mut survey.ends) {
        let is_optional = survey.is_optional(id);
        let Some(page) = survey.coverage.pages.get_mut(&id).filter(|page| page.failed_at.is_none()) else { continue };
        let tail = tails.get(&id);
        let still_there = tail.map_or(0, |tail| tail.still_there);
        // A listing that shrinks will sometimes end on a full page. That is no cut if its former last items are still
        // there.
        let has_shrunk = |before: &ListingEnd| {
            still_there * 2 > page.known.last_keys.len()
                || end.has_only_shrunk_from(before) && (still_there > 0 || before.last_count == 1)
        };
        let Some(before) = page.known.end.filter(|before| !accepts && end.is_short_of(before) && !has_shrunk(before))
        else {
            page.known.end = Some(end);
            page.known.last_keys = tail.filter(|_| end.pages > 1).map(|tail| tail.keys.clone()).unwrap_or_default();
            continue;
        };
        page.is_cut = true;
        if survey.coverage.distrusted.contains(&page.root) {
            continue;
        }
        let text = format!(
            "A listing that had {} pages or more now stops at {}, which is full but has no next page. Its `next` may \
             no longer match, so the items beyond are not watched. If the listing really is shorter, {ACCEPT}",
            before.pages,
            clip(&url, 300)
        );
        let problem = Problem::general(&json!(["pages", id]), FindingCode::PagesDropped, text, is_optional);
        problems.push(Problem { page: Some(id), ..problem });
    }
    problems
}
