//! A destination's `where`: which items it is told of.
//!
//! A condition can ask what a value is, how it has moved, or whether it has crossed a bound. Conditions that must hold
//! together make a [`Trigger`], and a destination with `any` has one for each alternative.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stamp::stamp;
use crate::model::diff::{Change, Event, Stamp};
use crate::model::request_data::Object;
use crate::model::scope::Pattern;
use crate::parse::number;

/// What rounding may take from the difference of two prices.
const ROUNDING: f64 = 1e-9;

/// All that is asked of one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub field: String,
    pub matches: Option<Pattern>,
    pub not_matches: Option<Pattern>,
    pub equals: Option<Value>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub drops: Option<Step>,
    pub rises: Option<Step>,
    pub lowest: bool,
    pub falls_below: Option<Bound>,
    pub rises_above: Option<Bound>,
    pub becomes: Option<Bound>,
}

/// The least by which a number must move.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Amount(f64),
    /// Of the value before.
    Percent(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Value(Value),
    /// The item's value for this field or kept column.
    Field(String),
}

/// Conditions that must all hold.
pub struct Trigger<'a> {
    conditions: Vec<&'a Condition>,
    /// The name under which items remember being past its bounds.
    pub stamp: Stamp,
}

/// A value as a number. Text counts, since a list's cells are text.
pub fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) if text.len() <= 40 => number::read(text, &number::Hints::default()).ok()?.as_f64(),
        value => value.as_f64(),
    }
}

impl<'a> Trigger<'a> {
    pub(super) fn new(conditions: Vec<&'a Condition>) -> Self {
        Self { stamp: stamp(json!(conditions)), conditions }
    }

    /// Whether it fires as its bounds are crossed. One that asks for a move fires on each, as long as it is past them.
    pub fn has_bounds(&self) -> bool {
        let has_bound = |it: &&Condition| it.falls_below.is_some() || it.rises_above.is_some() || it.becomes.is_some();
        self.conditions.iter().any(has_bound) && !self.conditions.iter().any(|it| it.asks_for_a_move())
    }

    /// The name of a field that is to give it a bound, and holds something other than a number.
    pub fn unreadable_bound(&self, fields: &Object) -> Option<&'a str> {
        let bounds = self.conditions.iter().flat_map(|it| it.falls_below.iter().chain(&it.rises_above));
        let mut names =
            bounds.filter_map(|bound| if let Bound::Field(name) = bound { Some(name.as_str()) } else { None });
        let is_unreadable =
            |value: &Value| as_number(value).is_none() && value.as_str().is_some_and(|text| !text.trim().is_empty());
        names.find(|name| fields.get(*name).is_some_and(is_unreadable))
    }

    /// Whether an item is past all its bounds, and meets the rest. It is `None` while a number is missing, since a
    /// price that has gone has crossed nothing.
    pub fn is_past(&self, fields: &Object) -> Option<bool> {
        let mut is_past = Some(true);
        for condition in &self.conditions {
            match condition.is_past(fields) {
                Some(true) if condition.passes(fields) => {}
                Some(_) => return Some(false),
                None => is_past = None,
            }
        }
        is_past
    }

    /// Whether it holds for a change. Crossing a bound is news even if `on` leaves the change's event out.
    pub(super) fn holds(&self, change: &Change, is_announced: bool) -> bool {
        let is_news = if self.has_bounds() {
            change.crossed.contains(&self.stamp)
        } else {
            is_announced
                && change.event != Event::PastBound
                && self.conditions.iter().all(|it| it.is_past(&change.fields) == Some(true))
        };
        is_news
            && self.conditions.iter().all(|condition| condition.passes(&change.fields) && condition.has_moved(change))
    }
}

impl Condition {
    /// Whether its field is what it asks. A missing value is, since an alert too many is better than one too few.
    fn passes(&self, fields: &Object) -> bool {
        let value = fields.get(&self.field).unwrap_or(&Value::Null);
        let values = values_of(value);
        let is_wanted = |value: &Value| {
            let is_equal =
                |other: &Value| other == value || other.as_f64().is_some_and(|other| value.as_f64() == Some(other));
            self.matches.as_ref().is_none_or(|pattern| pattern.matches(&text_of(value)))
                && self.equals.as_ref().is_none_or(is_equal)
                && self.min.zip(value.as_f64()).is_none_or(|(min, number)| number >= min)
                && self.max.zip(value.as_f64()).is_none_or(|(max, number)| number <= max)
        };
        let is_barred =
            |value: &Value| self.not_matches.as_ref().is_some_and(|pattern| pattern.matches(&text_of(value)));
        value.is_null() || values.is_empty() || values.iter().any(is_wanted) && !values.iter().any(is_barred)
    }

    fn has_moved(&self, change: &Change) -> bool {
        let Some(moved) = change.moves.iter().find(|moved| moved.field == self.field) else {
            return !self.asks_for_a_move();
        };
        self.drops.is_none_or(|step| step.is_met(moved.from, moved.from - moved.to))
            && self.rises.is_none_or(|step| step.is_met(moved.from, moved.to - moved.from))
            && (!self.lowest || moved.is_lowest)
    }

    fn asks_for_a_move(&self) -> bool {
        self.drops.is_some() || self.rises.is_some() || self.lowest
    }

    fn is_past(&self, fields: &Object) -> Option<bool> {
        let value = fields.get(&self.field).unwrap_or(&Value::Null);
        if let Some(wanted) = self.becomes.as_ref().map(|bound| bound.value(fields))
            && !values_of(value).iter().any(|value| is_same(value, wanted))
        {
            return Some(false);
        }
        for (bound, side) in
            [(&self.falls_below, std::cmp::Ordering::Less), (&self.rises_above, std::cmp::Ordering::Greater)]
        {
            let Some(bound) = bound.as_ref().map(|bound| bound.value(fields)) else { continue };
            let number = as_number(value)?;
            if as_number(bound).and_then(|bound| number.partial_cmp(&bound)) != Some(side) {
                return Some(false);
            }
        }
        Some(true)
    }
}

impl Step {
    fn is_met(self, old: f64, moved: f64) -> bool {
        let least = match self {
            Self::Amount(amount) => amount,
            Self::Percent(percent) => old.abs() * percent / 100.0,
        };
        moved > 0.0 && moved + ROUNDING >= least
    }
}

impl Bound {
    fn value<'a>(&'a self, fields: &'a Object) -> &'a Value {
        match self {
            Self::Value(value) => value,
            Self::Field(name) => fields.get(name).unwrap_or(&Value::Null),
        }
    }
}

fn values_of(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Whether a value, or one of its lines, is the wanted one. Case does not count, since styles often change it.
fn is_same(value: &Value, wanted: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Number(number) => as_number(wanted) == number.as_f64(),
        value => text_of(value).to_lowercase().lines().any(|line| line.trim() == text_of(wanted).trim().to_lowercase()),
    }
}
