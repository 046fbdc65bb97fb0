//! An item's values in one cycle, and how they differ from those in another.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::diff::{Change, Difference, Event, WatchedFields, with_detail};
use crate::model::misreading;
use crate::model::request_data::Object;
use crate::model::time::{Timestamp, millis};
use crate::model::trend::has_value;
use crate::model::url::Fingerprint;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Version {
    /// The URL of the page that lists it.
    pub page: String,
    pub rule: Option<String>,
    /// The fields from that page, and the kept columns.
    pub listed: Object,
    pub terms: WatchedFields,
    /// See [`crate::model::request::Record::row`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<(u64, u32)>,
    /// The fields from its detail page.
    pub detail: Option<Object>,
    /// When that page was fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail_at: Option<Timestamp>,
    /// Its detail page was needed and could not be read, so `detail` is older than `listed`, or missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_detail: bool,
    /// If format 1 read its detail page, when the store was upgraded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgraded_at: Option<Timestamp>,
}

impl Version {
    pub fn fields(&self) -> Object {
        with_detail(self.listed.clone(), self.detail.clone().unwrap_or_default())
    }

    /// Whether its detail still goes with an item that is now listed like this.
    pub fn detail_fits(&self, listed: &Object, terms: &WatchedFields) -> bool {
        let is_same =
            |(name, value): (&String, &Value)| terms.of(name).is_none() || self.listed.get(name) == Some(value);
        self.detail.is_some() && !self.lacks_detail && self.terms.detail == terms.detail && listed.iter().all(is_same)
    }

    /// Whether its detail page must be read now, to be read once in every `interval`.
    ///
    /// Each item has a fixed moment in the interval, chosen by its key, which spreads the requests over the cycles.
    pub fn is_refresh_due(
        &self,
        key: Fingerprint,
        interval: Duration,
        next_cycle_in: Duration,
        now: Timestamp,
    ) -> bool {
        let read_at = self.upgraded_at.or(self.detail_at).unwrap_or_default();
        let length = millis(interval).max(1);
        let phase = key.short().cast_signed().rem_euclid(length);
        let round = |time: Timestamp| time.0.saturating_sub(phase).div_euclid(length);
        round(now) > round(read_at) || now.since(read_at).saturating_add(next_cycle_in) > interval
    }

    /// Takes over the detail of an earlier version, when this cycle has none.
    pub(super) fn inherit_detail(&mut self, old: &Self) {
        self.lacks_detail = !old.detail_fits(&self.listed, &self.terms);
        self.detail.clone_from(&old.detail);
        self.detail_at = old.detail_at;
        self.upgraded_at = old.upgraded_at;
        // An old detail must not hide what the listing says now.
        if let Some(detail) = self.detail.as_mut().filter(|_| self.lacks_detail) {
            detail.retain(|name, _| self.listed.get(name) == old.listed.get(name));
        }
    }

    /// Takes over the earlier value of each field that is empty only because it could not be read.
    pub(super) fn inherit_unread(&mut self, old: &Self, is_unread: impl Fn(&str) -> bool) {
        let parts = [(Some(&mut self.listed), Some(&old.listed)), (self.detail.as_mut(), old.detail.as_ref())];
        for (fields, old_fields) in parts.into_iter().filter_map(|(new, old)| new.zip(old)) {
            for (name, value) in fields.iter_mut().filter(|(name, value)| !has_value(value) && is_unread(name)) {
                *value = old_fields.get(name).unwrap_or(value).clone();
            }
        }
    }

    /// The watched fields that both versions have, and in which they differ. `kept` are the user's own columns.
    pub(super) fn differences(&self, old: &Self, kept: &[String], follows_edit: bool) -> Vec<Difference> {
        let before = old.fields();
        // A detail that is read for the first time has nothing to be compared with.
        let after = if old.detail.is_none() { self.listed.clone() } else { self.fields() };
        // A handler may leave out a field that has no value. Otherwise a field is missing because it was not read.
        let absent =
            (self.terms.undeclared.is_some() && self.terms.detail.is_none() && !follows_edit).then_some(&Value::Null);
        let mut differences = Vec::new();
        for name in after.keys().chain(before.keys().filter(|name| !after.contains_key(*name))) {
            if self.terms.of(name).is_none() || kept.contains(name) {
                continue;
            }
            let old_value = before.get(name).or_else(|| before.get(self.former_name(name, old)?)).or(absent);
            let Some((old_value, new_value)) = old_value.zip(after.get(name).or(absent)) else { continue };
            let is_retyped = follows_edit && as_text(old_value) == as_text(new_value);
            let was_misread = old.upgraded_at.is_some()
                && !old.listed.contains_key(name)
                && misreading::explains(old_value, new_value);
            if old_value != new_value && !is_retyped && !was_misread {
                differences.push(Difference { field: name.clone(), old: old_value.clone(), new: new_value.clone() });
            }
        }
        differences
    }

    /// What a renamed field was called in `old`.
    fn former_name<'a>(&self, name: &str, old: &'a Self) -> Option<&'a String> {
        let reading = self.terms.of(name);
        let mut dropped = old.terms.declared.iter().filter(|(name, _)| !self.terms.declared.contains_key(*name));
        dropped.find(|(_, earlier)| **earlier == reading).map(|(name, _)| name)
    }

    pub(super) fn to_change(&self, event: Event, follows_edit: bool) -> Change {
        Change {
            rule: self.rule.clone(),
            follows_edit,
            lacks_detail: self.lacks_detail && event != Event::Removed,
            ..Change::new(event, self.page.clone(), self.fields())
        }
    }
}

/// A value as text, which is the same for `30`, `"30"` and `[30]`.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) if values.len() <= 1 => as_text(values.first().unwrap_or(&Value::Null)),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::diff::{FieldStamp, Stamp};

    /// Each field is read from a place that is named by its first letter.
    fn version(fields: &Value) -> Version {
        let listed = fields.as_object().unwrap().clone();
        let reading = |name: &String| (name.clone(), Some(FieldStamp { place: Stamp(name.as_bytes()[0].into()) }));
        let terms = WatchedFields { declared: listed.keys().map(reading).collect(), ..WatchedFields::default() };
        Version { listed, terms, ..Version::default() }
    }

    #[test]
    fn an_edit_shows_the_values_that_differ_and_no_others() {
        for (before, after, expected) in [
            (json!({"price": 30}), json!({"price": 15}), vec!["price"]),
            (json!({"price": 30}), json!({"price": "30"}), vec![]),
            (json!({"price": 30}), json!({"price": [30]}), vec![]),
            (json!({"price": "n/a"}), json!({"price": null}), vec!["price"]),
            (json!({"price": 30}), json!({"price": 30, "stock": 1}), vec![]),
            (json!({"price": 30}), json!({"stock": 1}), vec![]),
            (json!({"price": 30}), json!({"price_eur": 15}), vec!["price_eur"]),
            (json!({"target": 1}), json!({"target": 2}), vec![]),
        ] {
            let differences = version(&after).differences(&version(&before), &["target".into()], true);
            assert_eq!(differences.iter().map(|one| &one.field).collect::<Vec<_>>(), expected, "{before} {after}");
        }
    }

    #[test]
    fn details_are_refreshed_once_a_day_and_evenly() {
        let day = Duration::from_hours(24);
        let hour = Duration::from_hours(1);
        let mut by_hour = [0; 72];
        for key in (0..2400_u32).map(|number| Fingerprint::of(&number.to_le_bytes())) {
            let mut version = Version { detail_at: Some(Timestamp::EPOCH), ..Version::default() };
            for (hours, count) in (1..).zip(&mut by_hour) {
                let now = Timestamp::EPOCH + hour * hours;
                assert!(now.since(version.detail_at.unwrap()) <= day);
                if version.is_refresh_due(key, day, hour, now) {
                    version.detail_at = Some(now);
                    *count += 1;
                }
            }
        }
        assert!(by_hour.iter().all(|count| (60..140).contains(count)), "{by_hour:?}");
    }
}
