//! Comparing a monitor's cycle with its baseline, to find its events and its problems. Nothing here does I/O.
//!
//! Two rules decide the hard cases. A change that is in doubt is reported. Whatever keeps the monitor from reading its
//! pages is reported too. The store runs these steps in order:
//!
//! 1. A [`CycleSurvey`] of the cycle's requests finds what it has read, and its problems.
//! 2. After an edit, a [`KeyMatcher`] pairs the items whose keys have changed.
//! 3. A [`ItemCounts`] of its items finds feeds that have collapsed and fields that have gone empty.
//! 4. The [`Comparison`] turns each item, found or missing, into its next state and at most one event.
//! 5. [`Alerts`] decides which problems are told now.
//!
//! Items pass through one at a time, so memory grows with the pages of a monitor and not with its items.

mod alerts;
mod comparison;
mod coverage;
mod fields;
mod found;
mod item;
mod item_counts;
mod problems;
mod rekey;
mod request;
mod survey;
mod text;
mod version;
mod window;

pub use alerts::{Alerts, CycleOutcome, DegradedStreak, KnownProblems};
pub use comparison::Comparison;
pub use coverage::{KnownPage, KnownPages, PageId, Settings};
pub use fields::FieldHistory;
pub use found::{FoundItem, ItemOccurrence};
pub use item::{Item, Presence};
pub use item_counts::ItemCounts;
pub use rekey::{KeyMatcher, key_parts, record_key};
pub use request::CycleRequest;
pub use survey::CycleSurvey;
pub use version::Version;
pub use window::Windows;
