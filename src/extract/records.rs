//! From a page's items to its records: validated, keyed, and each key once.

use std::collections::HashMap;

use serde_json::Value;

use super::checklist::Checklist;
use super::context::PageContext;
use super::extraction::Extraction;
use super::field_column::PageParts;
use super::field_reader::FieldReader;
use super::keys::{Keys, RecordKey};
use super::parsed_page::ParsedPage;
use super::select::{Node, TreeCache};
use crate::model::clue::{Clue, InvalidItem};
use crate::model::diff::with_detail;
use crate::model::failure::{Failure, Reason};
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::Record;
use crate::model::request_data::{Detail, NewRequest, Object, ParentRecord, RequestDataFields};
use crate::model::scope::ScopeRejection;
use crate::model::text::clip;
use crate::model::trend::has_value;
use crate::model::units::size;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::visibility;
use crate::source::{DetailRule, OpenFields, Rule};

/// The limit on the size of one page's records. Nested items can each hold the text of all the rest.
const MAX_BYTES_PER_PAGE: usize = 128 << 20;

/// The check that an item fails, and how.
struct ItemError {
    check: String,
    detail: String,
}

impl ItemError {
    fn in_field(name: &str, detail: impl Into<String>) -> Self {
        Self { check: format!("field `{name}`"), detail: detail.into() }
    }
}

/// The records of one page, each key once.
#[derive(Default)]
struct PageRecords {
    extraction: Extraction,
    /// The index of each key's record.
    by_key: HashMap<Fingerprint, usize>,
    /// The numbers of the items that repeat an earlier one.
    duplicates: Vec<usize>,
}

impl PageRecords {
    /// Adds the record of item `number`, unless it is a duplicate. It fails if a different record has the same key.
    fn add(&mut self, number: usize, record: Record, key: &RecordKey) -> Result<(), ItemError> {
        if let Some(&index) = self.by_key.get(&record.key) {
            let earlier = &self.extraction.records[index];
            if earlier.fields == record.fields || earlier.content.is_some() && earlier.content == record.content {
                self.duplicates.push(number);
                return Ok(());
            }
            let shown = clip(&key.shown.to_string(), 100).into_owned();
            let remedy = "give the rule a `key` that tells them apart";
            let detail = format!("{shown} is also the key of an item with different values; {remedy}");
            return Err(ItemError { check: "key".into(), detail });
        }
        self.by_key.insert(record.key, self.extraction.records.len());
        if record.row.is_none_or(|(_, occurrence)| occurrence == 0) {
            self.extraction.item_keys.push(key.item);
        }
        self.extraction.records.push(record);
        Ok(())
    }
}

/// Reads a page's items as records. Invalid items fail the page in `checks`, unless they are few enough to be
/// omissions.
pub fn read(
    rule: &Rule,
    items: &[Node<'_>],
    parsed: &ParsedPage<'_>,
    context: &PageContext<'_>,
    checks: &mut Checklist<'_>,
) -> Result<Extraction, Failure> {
    let is_monitor = context.source.is_monitor();
    let max_bytes = context.source.fetch.limits().scale(MAX_BYTES_PER_PAGE);
    let cache = TreeCache::default();
    let mut reader = FieldReader::new(&rule.fields, items, PageParts { rule, page: parsed, context, cache: &cache });
    let mut keys = Keys::default();
    let mut page = PageRecords::default();
    let mut bytes = 0;
    let mut excluded = Vec::new();
    let mut errors = Vec::new();
    let mut invalid: u64 = 0;
    let mut invalid_items = Vec::new();
    for (number, item) in (1..).zip(items) {
        let (fields, mut item_errors) = fields(rule, item, number - 1, &mut reader)?;
        // A monitor keeps the valid fields of an invalid item, to recognise it by.
        let valid_fields = is_monitor.then(|| fields.clone());
        if item_errors.is_empty() {
            match record(rule, fields, &mut keys, context) {
                Ok((Some(mut record), key)) => {
                    bytes += record.fields.len();
                    record.is_hidden = is_monitor && is_hidden(item);
                    if let Err(error) = page.add(number, record, &key) {
                        item_errors.push(error);
                    }
                }
                Ok((None, _)) => excluded.push(number),
                Err(error) => item_errors.push(error),
            }
        }
        if let Some(error) = item_errors.first() {
            invalid += 1;
            if let Some(fields) = valid_fields {
                invalid_items.push(invalid_item(rule, fields, error, context));
            }
        }
        errors.extend(item_errors.into_iter().map(|error| (number, error)));
        if bytes > max_bytes {
            let why =
                format!("its records come to over {}; a larger --max-body raises this limit", size(max_bytes as u64));
            return Err(Failure::new(Reason::TooLarge, why));
        }
    }

    let PageRecords { mut extraction, duplicates, .. } = page;
    extraction.omissions.extend(reader.omissions());
    extraction.keeps_fragments = reader.keeps_fragments();
    let loss = loss_of_invalid(rule, invalid, items.len() as u64, !extraction.records.is_empty(), context);
    report(rule, &errors, items.len(), loss.is_some(), checks);
    if let Some(loss) = loss
        && let Some((number, ItemError { check, detail })) = errors.first()
    {
        let is_tolerated = loss == OmissionReason::InvalidItem;
        let allowance = if is_tolerated { ", within max_invalid" } else { "" };
        let why = format!("item {number} is invalid{allowance}: {check}: {detail}");
        extraction.omissions.push(Omission::new(loss, invalid, why));
        if extraction.item_keys.is_empty() {
            // Paging must not take the page for a blank one.
            extraction.item_keys.push(Fingerprint::of(detail.as_bytes()));
        }
        for item in invalid_items {
            extraction.clues.push(Clue::InvalidItem(InvalidItem { is_tolerated, ..item }));
        }
    }
    extraction.omissions.extend(Omission::of_all(OmissionReason::Duplicate, &duplicates, |number| {
        format!("item {number} has the key and the values of an earlier one")
    }));
    extraction.omissions.extend(Omission::of_all(OmissionReason::Excluded, &excluded, |number| {
        format!("the detail page of item {number} is excluded")
    }));
    Ok(extraction)
}

/// How a page's invalid items are left out, or `None` if they fail the page.
fn loss_of_invalid(
    rule: &Rule,
    invalid: u64,
    items: u64,
    has_records: bool,
    context: &PageContext<'_>,
) -> Option<OmissionReason> {
    // An allowance is for stray items. It never covers a page on which nothing can be read.
    if has_records && invalid <= rule.max_invalid.of(items) {
        return Some(OmissionReason::InvalidItem);
    }
    // In a monitor, one fault must not silence the rest. A listing's last page may have a single item.
    let is_stray = invalid * 2 < items || invalid == 1 && (has_records || context.meta.pagination.is_some());
    if !is_stray || !context.source.is_monitor() {
        return None;
    }
    let is_tolerated = context.source.verify.tolerates(Reason::InvalidRecord);
    Some(if is_tolerated { OmissionReason::InvalidItem } else { OmissionReason::UnreadableItem })
}

fn invalid_item(rule: &Rule, mut fields: Object, error: &ItemError, context: &PageContext<'_>) -> InvalidItem {
    let key = Keys::default()
        .next(rule, &fields, context)
        .filter(|record_key| record_key.row.is_none())
        .map(|record_key| record_key.key);
    let watched = || rule.fields.iter().filter(|field| field.is_watched);
    fields.retain(|name, value| {
        has_value(value) && rule.fields.iter().all(|field| field.name != *name || field.is_watched)
    });
    InvalidItem {
        key,
        is_recognisable: !fields.is_empty() && fields.len() * 2 >= watched().count(),
        fields,
        check: error.check.clone(),
        detail: clip(&error.detail, 400).into(),
        is_tolerated: false,
    }
}

fn is_hidden(item: &Node<'_>) -> bool {
    matches!(item, Node::Element(element) if visibility::is_hidden(element))
}

/// Adds one check for each field, and for each other check that an item has failed.
fn report(rule: &Rule, errors: &[(usize, ItemError)], items: usize, is_tolerable: bool, checks: &mut Checklist<'_>) {
    let mut names: Vec<_> = rule.fields.iter().map(|field| format!("field `{}`", field.name)).collect();
    for (_, error) in errors {
        if !names.contains(&error.check) {
            names.push(error.check.clone());
        }
    }
    for name in names {
        let mut own = errors.iter().filter(|(_, error)| error.check == name);
        let detail = own.next().map(|(number, error)| match own.count() + 1 {
            _ if !rule.is_listing() => error.detail.clone(),
            count => format!("{} (item {number}; {count} of {items} fail)", error.detail),
        });
        match detail {
            Some(detail) if !is_tolerable => checks.fail(Reason::InvalidRecord, &name, &detail),
            detail => {
                checks.expect(true, || name, String::new);
                checks.set_detail(|| detail.map(|detail| format!("within max_invalid: {detail}")).unwrap_or_default());
            }
        }
    }
}

/// An item's valid fields, and what is wrong with the others.
fn fields(
    rule: &Rule,
    item: &Node<'_>,
    index: usize,
    reader: &mut FieldReader<'_>,
) -> Result<(Object, Vec<ItemError>), Failure> {
    if rule.open_fields == Some(OpenFields::Members) && !matches!(item, Node::Json(Value::Object(_))) {
        let detail = "it is not a JSON object; give the rule `items` that select objects, or name its `fields`".into();
        return Ok((Object::new(), vec![ItemError { check: "fields".into(), detail }]));
    }
    if rule.handler.is_some() && rule.fields.is_empty() {
        return Ok(match as_given(item) {
            Ok(fields) => (fields, Vec::new()),
            Err(error) => (Object::new(), vec![error]),
        });
    }
    let (fields, errors) = reader.read_record(index)?;
    Ok((fields, errors.into_iter().map(|(field, detail)| ItemError::in_field(&field.name, detail)).collect()))
}

/// The key of the record with these fields, unless it is invalid or excluded.
pub fn identify(rule: &Rule, fields: Object, context: &PageContext<'_>) -> Option<Fingerprint> {
    let (record, _) = record(rule, fields, &mut Keys::default(), context).ok()?;
    Some(record?.key)
}

/// A handler's record, where the rule declares no fields.
fn as_given(item: &Node<'_>) -> Result<Object, ItemError> {
    match item {
        Node::Json(Value::Object(fields)) if !fields.is_empty() => {
            match fields.keys().find(|name| name.starts_with('_')) {
                Some(name) => {
                    Err(ItemError::in_field(name, "names that start with `_` are kept for holdfast's own fields"))
                }
                None => Ok(fields.clone()),
            }
        }
        _ => Err(ItemError {
            check: "its handler".into(),
            detail: "a record must be an object with at least one field".into(),
        }),
    }
}

/// Builds a record and its key from valid fields. The record is `None` if the user has excluded its detail page.
fn record(
    rule: &Rule,
    fields: Object,
    keys: &mut Keys,
    context: &PageContext<'_>,
) -> Result<(Option<Record>, RecordKey), ItemError> {
    let no_key = || ItemError::in_field(&rule.key.join("`, `"), "it is the key, and has no value");
    let record_key = keys.next(rule, &fields, context).ok_or_else(no_key)?;
    let href = rule.detail.as_ref().and_then(|detail| fields.get(&detail.url)).filter(|href| !href.is_null()).cloned();
    let fields = with_detail(context.data.carried.clone(), fields);
    let mut detail = None;
    if let Some(detail_rule) = &rule.detail
        && let Some(href) = href
    {
        let Some(url) = detail_url(detail_rule, &href, context)? else { return Ok((None, record_key)) };
        detail = Some(if context.source.hands_over_records(rule) {
            request_with_record(url, detail_rule, &fields, &record_key, context)
        } else {
            request_to_join(url, detail_rule, context)
        });
    }
    let fields = Value::Object(context.data.columns.clone().into_iter().chain(fields).collect()).to_string();
    Ok((
        Some(Record {
            key: record_key.key,
            fields,
            detail,
            content: record_key.content,
            row: record_key.row,
            is_hidden: false,
        }),
        record_key,
    ))
}

/// The URL of a record's detail page, or `None` if that is excluded.
fn detail_url(detail: &DetailRule, href: &Value, context: &PageContext<'_>) -> Result<Option<CanonicalUrl>, ItemError> {
    let href = href.as_str().unwrap_or("");
    let url = context
        .resolve_for(href, Some(&detail.page))
        .filter(|_| !href.is_empty())
        .ok_or_else(|| ItemError::in_field(&detail.url, "it is not the URL of a detail page"))?;
    match (context.admits)(&url) {
        Ok(()) => Ok(Some(url)),
        Err(ScopeRejection::Excluded(_)) => Ok(None),
        Err(rejection) => Err(ItemError::in_field(&detail.url, format!("the detail page is {url}, but {rejection}"))),
    }
}

/// The request for a detail page whose fields the store will join with the record. Many records can share it.
fn request_to_join(url: CanonicalUrl, detail: &DetailRule, context: &PageContext<'_>) -> NewRequest {
    let key = Fingerprint::of(format!("{} {url}", detail.page).as_bytes());
    let data =
        RequestDataFields { detail: Some(Detail { rule: detail.page.clone(), key }), ..RequestDataFields::default() };
    NewRequest { data: data.into(), ..context.new_request(url, None) }
}

/// The request for a detail page that gives records of its own. It carries the listing's record to them.
fn request_with_record(
    url: CanonicalUrl,
    detail: &DetailRule,
    fields: &Object,
    key: &RecordKey,
    context: &PageContext<'_>,
) -> NewRequest {
    let parent = Some(ParentRecord { key: key.key, content: key.content });
    let data = RequestDataFields { parent, ..(*context.data.for_link(fields.clone())).clone() };
    NewRequest { data: data.into(), ..context.new_request(url, Some(&detail.page)) }
}

/// The record for a detail page that has proved to have no items: the listing's own, so that it is not lost.
pub fn of_parent(context: &PageContext<'_>) -> Option<Record> {
    let ParentRecord { key, content } = context.data.parent?;
    let fields = context.data.columns.clone().into_iter().chain(context.data.carried.clone()).collect();
    Some(Record { key, fields: Value::Object(fields).to_string(), detail: None, content, row: None, is_hidden: false })
}
