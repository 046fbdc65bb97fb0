//! Comparing each item with the baseline, to give its next state and at most one event.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde_json::json;

use super::coverage::{Absence, PageId};
use super::fields::BrokenFields;
use super::found::FoundItem;
use super::item::Item;
use super::problems::{Problem, Urgency};
use super::survey::CycleSurvey;
use super::text::loss_of_text;
use crate::model::diff::{Change, Event, Stamp};
use crate::model::text::clip;
use crate::model::units::counted;
use crate::model::url::Fingerprint;
use crate::model::verdict::{Finding, FindingCode};
use crate::source::{Notify, Rule, Source, Trigger};

/// The most pages that an item remembers being listed on.
const MAX_PAGES: usize = 16;
const MAX_SEEDS_NAMED: usize = 10;

/// Compares a cycle's items with the baseline, one at a time.
pub struct Comparison<'a> {
    pub survey: CycleSurvey<'a>,
    broken_fields: BrokenFields,
    /// Items that are not in the baseline, and yet are not new on the site.
    old_items: HashSet<Fingerprint>,
    /// By seed, how many items have joined the baseline unannounced.
    adopted: BTreeMap<PageId, u64>,
    triggers: Vec<Trigger<'a>>,
    /// Whether the user has accepted whatever has been lost.
    accepts: bool,
    /// The pages that have lost most of their text.
    pub findings: Vec<Finding>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        survey: CycleSurvey<'a>,
        broken_fields: BrokenFields,
        old_items: HashSet<Fingerprint>,
        accepts: bool,
    ) -> Self {
        let triggers = survey.source.notify.iter().flat_map(Notify::triggers).filter(Trigger::has_bounds).collect();
        Self { survey, broken_fields, old_items, adopted: BTreeMap::new(), triggers, accepts, findings: Vec::new() }
    }

    /// Gives what the baseline is to hold for an item that was found, and its event.
    pub fn found(&mut self, found: &FoundItem) -> (Item, Option<Change>) {
        let CycleSurvey { source, watched, coverage, with_gaps, .. } = &self.survey;
        let mut item = found.item.clone().unwrap_or_default();
        let mut version = found.to_version(watched);
        let positions: Vec<_> = found.occurrences.iter().filter_map(|one| coverage.position(one.request)).collect();
        let Some(&best) = positions.first() else { return (item, None) };
        let page = &coverage.pages[&best.page];

        let is_old = self.old_items.contains(&found.key) || positions.iter().all(|at| coverage.is_first_read(*at));
        if found.item.is_none() && is_old {
            item.told = Some(version.clone());
            *self.adopted.entry(page.root).or_default() += 1;
        }
        let is_primary_unread = self.update_pages(&mut item, found);
        match &item.told {
            Some(old) if is_primary_unread && found.detail.is_none() => version = old.clone(),
            Some(old) if is_primary_unread => version.listed.clone_from(&old.listed),
            Some(old) => version.inherit_unread(old, |field| {
                with_gaps.contains(&found.best().request) || self.broken_fields.contains(page.feed, field)
            }),
            None => {}
        }
        let follows_edit = coverage.follows_edit(best.page) || coverage.is_first_read(best) && found.item.is_some();
        let source = *source;
        if let Some(old) = item.told.as_ref().filter(|_| !self.accepts && !follows_edit)
            && let Some(problem) = loss_of_text(old, &version, best.page, self.survey.is_optional(best.page), source)
        {
            version.clone_from(old);
            if !problem.is_excused && self.findings.len() < MAX_SEEDS_NAMED {
                self.findings.push(Finding { code: problem.code, message: problem.text.clone() });
            }
            self.survey.problems.extend([problem]);
        }
        let mut change = item.on_found(version, source, follows_edit);
        if let Some(change) = &mut change
            && change.event == Event::Returned
        {
            change.event = event_of_return(change, source);
        }
        self.check_bounds(&item, best.page);
        let crossed = item.track_bounds(&self.triggers);
        if let Some(told) = item.told.as_ref().filter(|_| !crossed.is_empty()) {
            change.get_or_insert_with(|| told.to_change(Event::PastBound, false)).crossed = crossed;
        }
        if item.held.is_some() && source.is_window() {
            self.survey.coverage.read_again_past(best);
        }
        (item, change)
    }

    /// Reports a cell that should give an item's bound, and cannot.
    fn check_bounds(&mut self, item: &Item, page: PageId) {
        let Some(told) = &item.told else { return };
        let Some(name) = self.triggers.iter().find_map(|trigger| trigger.unreadable_bound(&told.listed)) else {
            return;
        };
        let cell = &told.listed[name];
        let text =
            format!("The `{name}` of {} is {cell}, which is no number, so it sets no bound.", clip(&told.page, 300));
        let problem = Problem::general(&json!(["bound", page, cell]), FindingCode::BadListLines, text, true);
        self.survey.problems.extend([Problem { page: Some(page), urgency: Urgency::OnlyOnce, ..problem }]);
    }

    /// Updates an item that the cycle did not find, and gives its event.
    pub fn missing(&self, item: &mut Item) -> Option<Change> {
        let follows_edit = item.pages.iter().any(|(page, _)| self.survey.coverage.follows_edit(*page));
        item.on_missing(self.survey.absence(item), self.survey.source, follows_edit)
    }

    /// Updates the pages that list an item. Tells whether its primary page was not read and another shows it unchanged,
    /// in which case its stored values stay.
    fn update_pages(&self, item: &mut Item, found: &FoundItem) -> bool {
        let CycleSurvey { source, coverage, .. } = &self.survey;
        let mut pages: Vec<(PageId, Stamp)> = Vec::new();
        for occurrence in &found.occurrences {
            let Some(id) = coverage.position(occurrence.request).map(|position| position.page) else { continue };
            // The next cycle must read a broken window past these items again.
            let is_broken_window = source.is_window() && !self.survey.is_whole(id);
            if !is_broken_window && pages.len() < MAX_PAGES && pages.iter().all(|(page, _)| *page != id) {
                pages.push((id, Stamp::of(&json!(occurrence.listed))));
            }
        }
        let may_list_it = |id: PageId| match coverage.absence(Some(id)) {
            _ if pages.iter().any(|(page, _)| *page == id) => false,
            Absence::Unproven => true,
            _ => source.is_window() && coverage.pages.contains_key(&id),
        };
        let unread: Vec<_> = item.pages.iter().copied().filter(|(id, _)| may_list_it(*id)).collect();
        let is_primary_unread = unread.first().is_some_and(|first| item.pages.first() == Some(first))
            && pages.first().is_some_and(|best| item.pages.contains(best));
        item.pages = if is_primary_unread { [unread, pages].concat() } else { [pages, unread].concat() };
        item.pages.truncate(MAX_PAGES);
        is_primary_unread
    }

    pub fn adopted(&self) -> u64 {
        self.adopted.values().sum()
    }

    /// A sentence for each seed that the user has added and that has now been read, with how many items it brought.
    /// With `late_too`, also for those that failed in the monitor's first cycle.
    pub fn describe_added_seeds(&self, late_too: bool) -> Vec<String> {
        let mut added = self.survey.coverage.seeds().filter(|(id, page, _)| {
            let is_first_read = page.known.unread_from == Some(0) && page.failed_at != Some(0);
            let has_brought = self.adopted.contains_key(id);
            page.known.is_added && (is_first_read || has_brought) || late_too && has_brought
        });
        let brought = |id| self.adopted.get(&id).copied().unwrap_or(0);
        let mut notes = Vec::new();
        for (id, _, seed) in added.by_ref().take(MAX_SEEDS_NAMED) {
            let items = counted(brought(id), "item");
            notes.push(format!("Now watching {}, which brought {items}. From here on, its news is sent.", seed.label));
        }
        let mut seeds = 0;
        let mut items = 0;
        for (id, ..) in added {
            seeds += 1;
            items += brought(id);
        }
        if seeds > 0 {
            notes.push(format!("Now watching {} too, with {}.", counted(seeds, "more page"), counted(items, "item")));
        }
        notes
    }
}

/// The event to report for an item that has returned. If the source does not announce returns, one that has also
/// changed is reported as that.
fn event_of_return(change: &Change, source: &Source) -> Event {
    let rule = change.rule.as_deref().and_then(|name| source.rule(name));
    if source.announces(Event::Returned) {
        Event::Returned
    } else if !change.differences.is_empty() {
        Event::Changed
    } else if rule.is_some_and(Rule::is_keyed_by_content) {
        // Its key is its values, so it may be another item that has changed back.
        Event::New
    } else {
        Event::Returned
    }
}
