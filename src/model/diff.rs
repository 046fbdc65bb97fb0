//! The types of a monitor's comparison. The comparison itself is [`crate::diff`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request_data::Object;
use super::url::Fingerprint;

/// A short hash of some settings or values, by which a later cycle can tell whether they are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp(pub u64);

impl Stamp {
    pub fn of(settings: &Value) -> Self {
        Self(Fingerprint::of(settings.to_string().as_bytes()).short())
    }
}

/// Which of an item's fields are watched, and how they were read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchedFields {
    /// `None` for a field that is not watched.
    pub declared: BTreeMap<String, Option<FieldStamp>>,
    /// For the fields of a handler that declares none.
    pub undeclared: Option<FieldStamp>,
    /// Of the rule for its detail page, if it has one.
    pub detail: Option<Stamp>,
}

/// How one watched field was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldStamp {
    /// Where on the page the value is found. A renamed field is recognised by this.
    pub place: Stamp,
}

impl WatchedFields {
    /// How a field was read, or `None` if it is not watched.
    pub fn of(&self, field: &str) -> Option<FieldStamp> {
        self.declared.get(field).copied().unwrap_or(self.undeclared)
    }
}

/// Joins a listing's record with its detail page's. The detail's fields replace the listing's, unless they are null.
pub fn with_detail(mut fields: Object, detail: Object) -> Object {
    for (name, value) in detail {
        if !value.is_null() || !fields.contains_key(&name) {
            fields.insert(name, value);
        }
    }
    fields
}

/// What has happened to an item since the last cycle.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    New,
    Returned,
    Changed,
    Removed,
    /// It is found to be past a bound of `where` without having changed, as in a first cycle. No history has this.
    #[strum(to_string = "past the bound")]
    PastBound,
}

/// One event about one item, with the item's fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub event: Event,
    pub page: String,
    pub rule: Option<String>,
    pub fields: Object,
    pub differences: Vec<Difference>,
    /// The source has been edited since its page was last read, so the edit may be the cause.
    pub follows_edit: bool,
    /// Its detail page could not be read.
    pub lacks_detail: bool,
    /// A regex for each part of its text that has changed in several cycles in a row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<String>,
    /// The stamps of the conditions whose bounds it has just crossed.
    #[serde(skip)]
    pub crossed: Vec<Stamp>,
    #[serde(skip)]
    pub moves: Vec<Move>,
}

/// A number's change from its last value, which may be from before some cycles in which it was missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub field: String,
    pub from: f64,
    pub to: f64,
    /// Whether it is lower than it has ever been.
    pub is_lowest: bool,
}

/// One field's old and new value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub field: String,
    pub old: Value,
    pub new: Value,
}

impl Change {
    pub fn new(event: Event, page: String, fields: Object) -> Self {
        Self {
            event,
            page,
            rule: None,
            fields,
            differences: Vec::new(),
            follows_edit: false,
            lacks_detail: false,
            noise: Vec::new(),
            crossed: Vec::new(),
            moves: Vec::new(),
        }
    }

    /// The record as a program gets it, with `_changes` and the marks that apply.
    pub fn marked_fields(&self) -> Object {
        let mut fields = self.fields.clone();
        if !self.differences.is_empty() {
            let differences = self.differences.iter();
            let pairs =
                differences.map(|one| (one.field.clone(), serde_json::json!({ "old": one.old, "new": one.new })));
            fields.insert("_changes".into(), pairs.collect());
        }
        if self.follows_edit {
            fields.insert("_after_edit".into(), true.into());
        }
        if self.lacks_detail {
            fields.insert("_incomplete".into(), true.into());
        }
        fields
    }
}
