//! Giving each record of a page its key, so that only records which are the same thing share one.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Value, json};

use super::context::PageContext;
use super::paging::Position;
use crate::model::diff::with_detail;
use crate::model::request::Record;
use crate::model::request_data::{Object, PaginationState, ParentRecord, RequestData, RequestDataFields};
use crate::model::url::Fingerprint;
use crate::source::{Key, Rule};

/// The identities of one record.
pub struct RecordKey {
    /// The record's key, which is unique in its job.
    pub key: Fingerprint,
    /// The item's key, which is the same on whichever page it is shown. Paging tells new items from old by this.
    pub item: Fingerprint,
    /// See [`Record::content`].
    pub content: Option<Fingerprint>,
    /// See [`Record::row`].
    pub row: Option<(u64, u32)>,
    /// The values that it is made of.
    pub shown: Value,
}

/// The keys of one page.
#[derive(Default)]
pub struct Keys {
    scope: Option<u64>,
    /// How often each item that is known only by its values has been met.
    occurrences: HashMap<Fingerprint, u32>,
}

impl Keys {
    /// The key of the page's next record, or `None` if the fields that the rule's `key` names have no value.
    pub fn next(&mut self, rule: &Rule, fields: &Object, context: &PageContext<'_>) -> Option<RecordKey> {
        let data = context.data;
        let page = || match (&data.payload, data.clicks) {
            (None, None) => json!(context.url),
            (Some(body), None) => json!([context.url, body]),
            (body, Some(clicks)) => json!([context.url, body, clicks]),
        };
        let all_fields = if data.carried.is_empty() {
            Cow::Borrowed(fields)
        } else {
            Cow::Owned(with_detail(data.carried.clone(), fields.clone()))
        };
        let key = rule.key_of(if rule.key.is_empty() { fields } else { &all_fields }, page)?;
        let columns =
            if rule.key.is_empty() { default_key_columns(context, &all_fields) } else { data.columns.clone() };
        let item = Record::identify(&columns, key.value());
        let mut record_key = RecordKey { key: item, item, content: None, row: None, shown: key.value().clone() };
        match (key, &data.detail, data.parent) {
            (_, Some(detail), _) => return Some(RecordKey { key: detail.key, item: detail.key, ..record_key }),
            (Key::Named(_), ..) => {}
            // The page only adds to the listing's record.
            (_, _, Some(ParentRecord { key, content })) if !rule.is_listing() => {
                return Some(RecordKey { key, item: key, content, ..record_key });
            }
            (Key::Url(_), _, parent) => {
                let values = rule.watched_values(fields);
                let all_values = parent.map_or(values.clone(), |parent| json!([values, parent.content]));
                record_key.content = Some(Fingerprint::of(all_values.to_string().as_bytes()));
            }
            (Key::Values(values), ..) => {
                let occurrence = self.occurrences.entry(item).or_default();
                let scope = *self.scope.get_or_insert_with(|| scope(context));
                record_key.key = Record::identify_row(&columns, &values, scope, *occurrence);
                record_key.row = Some((scope, *occurrence));
                *occurrence += 1;
            }
        }
        Some(record_key)
    }
}

/// What a default key holds beside the item's own values: the user's columns, and whatever has led to the page.
fn default_key_columns(context: &PageContext<'_>, fields: &Object) -> Object {
    let data = context.data;
    let mut columns = data.columns.clone();
    if let Some(parent) = data.parent {
        columns.insert("_parent".into(), json!(parent.key));
    } else {
        let watched = data.carried.keys().filter(|name| context.source.watches_carried(name));
        columns.extend(watched.map(|name| (name.clone(), fields[name].clone())));
    }
    columns
}

/// A hash of the scope within which rows with equal values are counted. In a crawl that is a page. In a monitor it is a
/// whole listing, since items move from page to page between cycles. A monitor's start URLs share one scope, since they
/// may list the same item.
fn scope(context: &PageContext<'_>) -> u64 {
    if context.source.is_monitor() {
        let pagination = context.meta.pagination.as_ref();
        // A parent's key tells its items from others, and its request changes with each of its values. So does a
        // request that carries something unwatched.
        let is_feed = context.data.parent.is_some()
            || context.data.carried.keys().any(|name| !context.source.watches_carried(name))
            || pagination.map_or(context.is_in_a_feed(), |pagination| pagination.is_from_start);
        return if is_feed { 0 } else { pagination.map_or(context.asked.short(), PaginationState::id) };
    }
    let url = context.url.as_url();
    let without_page_1 =
        Position::of(url).filter(|position| position.number == 1).and_then(|one| one.removed_from(url));
    let url = without_page_1.and_then(context.canonical);
    let data =
        RequestData::from(RequestDataFields { carried: Object::new(), parent: None, ..(**context.data).clone() });
    data.identify(url.as_ref().unwrap_or(context.url)).short()
}
