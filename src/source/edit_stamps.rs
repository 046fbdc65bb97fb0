//! Stamps by which a monitor tells that some of its settings have been edited.
//!
//! They are stored, so a later release must give the same ones. Add a setting at the end of its list, with a default
//! that is empty.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::definition::Source;
use super::fetch::Fetch;
use super::field::Field;
use super::rule::{HandlerRef, Rule};
use super::stamp::stamp;
use crate::model::diff::{FieldStamp, Stamp, WatchedFields};

/// A field's effective `hidden`. It is text, so that `false` is not left out as a default.
fn hidden(field: &Field, rule: &Rule) -> Option<String> {
    field.hidden.or(rule.hidden).map(|hidden| hidden.to_string())
}

fn handler_words(rule: &Rule) -> Option<&[String]> {
    rule.handler.as_ref().map(HandlerRef::words)
}

/// The fields as store format 1 stamped them: without `decimal`, a field had a point.
fn as_in_format_1(fields: &[Field]) -> Vec<Field> {
    fields.iter().map(|field| Field { decimal: field.decimal.or(Some('.')), ..field.clone() }).collect()
}

/// How the records of each of a source's rules are read. That is too slow to work out for each item.
pub struct WatchedByRule<'a> {
    /// For a record without a detail page, and for one with.
    rules: BTreeMap<&'a str, [WatchedFields; 2]>,
    without_rule: WatchedFields,
}

impl<'a> WatchedByRule<'a> {
    pub fn of(source: &'a Source) -> Self {
        let mut rules = BTreeMap::new();
        for rule in &source.rules {
            rules.entry(&*rule.name).or_insert([false, true].map(|has_detail| source.watched_fields(rule, has_detail)));
        }
        Self {
            rules,
            without_rule: WatchedFields { undeclared: Some(FieldStamp::default()), ..WatchedFields::default() },
        }
    }

    pub fn get(&self, rule: Option<&str>, has_detail: bool) -> &WatchedFields {
        rule.and_then(|name| self.rules.get(name)).map_or(&self.without_rule, |both| &both[usize::from(has_detail)])
    }
}

impl Source {
    /// How the records of a rule are read.
    fn watched_fields(&self, rule: &Rule, has_detail: bool) -> WatchedFields {
        let detail = rule.detail.as_ref().filter(|_| has_detail).and_then(|detail| self.rule(&detail.page));
        let rules = || [rule].into_iter().chain(detail);
        let own = || rules().flat_map(|rule| &rule.fields);
        let carried = || self.carried_fields().filter(|field| own().all(|own| own.name != field.name));
        let reading = |name: &String| {
            let fields = || own().chain(carried()).filter(|field| field.name == *name);
            let place =
                |field: &Field| json!([field.select, rule.ignore, hidden(field, rule), field.within, field.each]);
            let place = fields().map(place).collect();
            fields().all(|field| field.is_watched).then(|| FieldStamp { place: stamp(place) })
        };
        WatchedFields {
            declared: own().chain(carried()).map(|field| (field.name.clone(), reading(&field.name))).collect(),
            undeclared: (rules().any(Rule::has_open_fields) || self.may_carry_undeclared()).then(FieldStamp::default),
            detail: detail.map(|rule| stamp(json!([as_in_format_1(&rule.fields), rule.ignore, handler_words(rule)]))),
        }
    }

    /// The settings that turn a field's text into its value.
    fn value_settings(&self, field: &Field) -> Value {
        let Field { kind, is_list, regex, null_if, decimal, formats, .. } = field;
        let stripped = kind.is_url().then_some(&self.scope.strip_params);
        json!([kind, is_list, regex, null_if, decimal.unwrap_or('.'), formats, stripped, self.fetch.encoding])
    }

    /// A stamp of all settings that decide an item's key.
    pub fn key_stamp(&self) -> Stamp {
        let of_rule = |rule: &Rule| {
            let fields = rule
                .fields
                .iter()
                .filter(|field| rule.is_in_key(field))
                .map(|field| json!([field.name, field.select, self.value_settings(field), field.within]));
            let fields: Value = fields.collect();
            json!([rule.key, rule.is_listing(), rule.ignore, handler_words(rule), fields, rule.open_fields])
        };
        let rules: Value =
            self.rules.iter().filter(|rule| rule.gives_records() && !self.is_detail(rule)).map(of_rule).collect();
        let carried: Vec<_> = self.rules.iter().flat_map(Rule::carried_fields).collect();
        stamp(json!([rules, self.kept, self.scope.strip_params, carried]))
    }

    /// A stamp of all settings that could make the same seeds give other items or values.
    pub fn extraction_stamp(&self) -> Stamp {
        let Fetch { headers, browser, wait_for, encoding, robots, .. } = &self.fetch;
        let handlers: Vec<_> = self.rules.iter().map(handler_words).collect();
        // A handler's directory changes when its source is moved.
        let rules: Vec<_> = self.rules.iter().map(|rule| Rule { handler: None, ..rule.clone() }).collect();
        let fetch = json!([headers, browser, wait_for, encoding, robots]);
        let parts = self.watch.as_ref().map(|watch| [&watch.select, &watch.ignore]);
        stamp(json!([rules, handlers, self.scope, self.kept, fetch, self.is_window(), parts]))
    }

    /// A stamp of all settings that could change a server's answer, or how that is read.
    pub fn request_stamp(&self) -> Stamp {
        stamp(json!([self.rules, self.fetch.headers, self.fetch.user_agent]))
    }
}
