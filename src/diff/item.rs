//! What a monitor remembers of one item, and the event that follows when a cycle meets it or misses it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::coverage::{Absence, PageId};
use super::text;
use super::version::Version;
use crate::model::diff::{Change, Difference, Event, Move, Stamp};
use crate::source::{Source, Trigger, as_number};

/// For how many cycles a new item waits for a failing detail page. It is then announced without it.
const CYCLES_TO_HOLD: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The version that the user has been told of, or that was in the baseline.
    pub told: Option<Version>,
    /// A version that is waiting for its detail page, and for how many cycles it has.
    pub held: Option<(Version, u32)>,
    pub presence: Presence,
    /// The pages that list it, each with a stamp of the values that it shows. Its values are those of the first.
    pub pages: Vec<(PageId, Stamp)>,
    /// The lowest that each number has been, if that is below what it is now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lows: BTreeMap<String, Value>,
    /// What each number that is missing now was before.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub last_numbers: BTreeMap<String, Value>,
    /// The stamps of the conditions whose bounds it is past.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub past_bounds: Vec<Stamp>,
    /// In how many cycles in a row each part of its text has changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub streaks: BTreeMap<Stamp, u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    #[default]
    Listed,
    MissedOnce,
    /// Like `MissedOnce`, in the first cycle after an edit.
    MissedAfterEdit,
    Removed,
    /// No watched page could list it any more.
    Unwatched,
}

impl Item {
    pub fn latest(&self) -> Option<&Version> {
        self.held.as_ref().map(|(version, _)| version).or(self.told.as_ref())
    }

    pub fn versions_mut(&mut self) -> impl Iterator<Item = &mut Version> {
        self.told.iter_mut().chain(self.held.as_mut().map(|(version, _)| version))
    }

    pub fn is_listed_by(&self, page: PageId) -> bool {
        self.pages.iter().any(|(id, _)| *id == page)
    }

    /// Whether its absence from a later cycle could be news.
    pub fn is_open(&self) -> bool {
        !matches!(self.presence, Presence::Removed | Presence::Unwatched) || self.held.is_some()
    }

    /// Updates an item that the cycle has found, and returns its event.
    pub(super) fn on_found(&mut self, version: Version, source: &Source, follows_edit: bool) -> Option<Change> {
        let was = std::mem::take(&mut self.presence);
        if self.told.is_none() && version.lacks_detail {
            let cycles = self.held.as_ref().map_or(0, |(_, cycles)| *cycles) + 1;
            if cycles < CYCLES_TO_HOLD {
                self.held = Some((version, cycles));
                return None;
            }
        }
        let differences = self.told.as_ref().map(|old| {
            let mut differences = version.differences(old, &source.kept, follows_edit);
            differences.retain(|difference| text::is_news(difference, [old, &version], source));
            differences
        });
        let event = match &differences {
            None => Some(Event::New),
            Some(_) if was == Presence::Removed => Some(Event::Returned),
            Some(differences) => (!differences.is_empty()).then_some(Event::Changed),
        };
        let differences = differences.unwrap_or_default();
        let noise = text::track_noise(&mut self.streaks, &differences, source);
        let moves = self.track_numbers(&differences);
        let change = event.map(|event| Change { differences, noise, moves, ..version.to_change(event, follows_edit) });
        self.told = Some(version);
        self.held = None;
        change
    }

    /// Gives the move of each number that has changed, from the last value that it had.
    fn track_numbers(&mut self, differences: &[Difference]) -> Vec<Move> {
        let mut moves = Vec::new();
        for Difference { field, old, new } in differences {
            let last = self.last_numbers.remove(field).unwrap_or_else(|| old.clone());
            let Some(from) = as_number(&last) else { continue };
            let Some(to) = as_number(new) else {
                self.last_numbers.insert(field.clone(), last);
                continue;
            };
            let low = self.lows.remove(field).unwrap_or(last);
            let is_lowest = as_number(&low).is_none_or(|low| to < low);
            if !is_lowest {
                self.lows.insert(field.clone(), low);
            }
            moves.push(Move { field: field.clone(), from, to, is_lowest });
        }
        moves
    }

    /// Updates the bounds that it is past, and gives the stamps of those that it has just crossed.
    pub(super) fn track_bounds(&mut self, triggers: &[Trigger<'_>]) -> Vec<Stamp> {
        let earlier = std::mem::take(&mut self.past_bounds);
        let Some(fields) = self.told.as_ref().filter(|_| !triggers.is_empty()).map(Version::fields) else {
            return Vec::new();
        };
        for trigger in triggers {
            if trigger.is_past(&fields).unwrap_or(earlier.contains(&trigger.stamp)) {
                self.past_bounds.push(trigger.stamp);
            }
        }
        self.past_bounds.iter().copied().filter(|stamp| !earlier.contains(stamp)).collect()
    }

    /// Updates an item that the cycle has not found, and returns its event.
    pub(super) fn on_missing(&mut self, absence: Absence, source: &Source, follows_edit: bool) -> Option<Change> {
        // A held version has been seen once, so it is still announced though it has gone.
        if let Some((version, _)) = self.held.clone() {
            return self.on_found(version, source, follows_edit);
        }
        let was = self.presence;
        self.presence = match (absence, was) {
            (Absence::Unproven, _) | (_, Presence::Removed | Presence::Unwatched) => return None,
            (Absence::Expected, _) => Presence::Unwatched,
            (Absence::Likely, Presence::Listed) if follows_edit => Presence::MissedAfterEdit,
            (Absence::Likely, Presence::Listed) => Presence::MissedOnce,
            (Absence::Likely | Absence::Certain, _) => Presence::Removed,
        };
        if self.presence != Presence::Removed {
            return None;
        }
        let told = self.told.as_ref()?;
        Some(told.to_change(Event::Removed, follows_edit || was == Presence::MissedAfterEdit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for each cycle: met, met without its detail, or missed as certain, likely, unproven or expected.
    /// Gives the first letter of each cycle's event.
    fn events(cycles: &str) -> String {
        let mut item = Item::default();
        let source = &Source::default();
        let event = |cycle| {
            let change = match cycle {
                'm' | 'd' => item.on_found(Version { lacks_detail: cycle == 'd', ..Version::default() }, source, false),
                'c' => item.on_missing(Absence::Certain, source, false),
                'l' => item.on_missing(Absence::Likely, source, false),
                'u' => item.on_missing(Absence::Unproven, source, false),
                _ => item.on_missing(Absence::Expected, source, false),
            };
            change.map_or('.', |change| match change.event {
                Event::New => 'N',
                Event::Returned => 'B',
                Event::Changed => 'C',
                Event::Removed => 'R',
                Event::PastBound => 'P',
            })
        };
        cycles.chars().map(event).collect()
    }

    #[test]
    fn each_coming_and_going_is_one_event() {
        for (cycles, expected) in [
            ("mmccmc", "N.R.BR"),
            ("mlmll", "N...R"),
            ("mlul", "N..R"),
            ("muum", "N..."),
            ("mecm", "N..."),
            ("dm", ".N"),
            ("dddd", "..N."),
            ("dccc", "..NR"),
        ] {
            assert_eq!(events(cycles), expected, "{cycles}");
        }
    }
}
