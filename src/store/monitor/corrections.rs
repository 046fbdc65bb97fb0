//! Mending what format 1 misread in a baseline.
//!
//! Format 1 misread some values, merged some items and passed over others. Until a page has been read whole again, a
//! difference that [`misreading`] explains corrects the baseline and is not announced. Every other one is news.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::{Value, json};

use super::items::{self, BATCH};
use super::state::MonitorState;
use crate::diff::{CycleSurvey, FoundItem, Item, ItemOccurrence, key_parts};
use crate::model::request_data::{Object, PagePurpose, RequestMeta};
use crate::model::url::Fingerprint;
use crate::model::{JobId, RequestId, misreading};
use crate::source::{Format, Source};
use crate::store::db::{BATCH_SIZE, DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;

/// The most old items with one blurred key that are compared with a new item.
const MAX_CANDIDATES: usize = 16;

/// What the baseline's items have in common.
#[derive(Default)]
struct OldItems {
    /// By their blurred key: each item's key in the store, and the values that this was made of.
    keys: HashMap<Fingerprint, Vec<(Fingerprint, Value)>>,
    /// The fields in which some item has a value. Another may have been where format 1 did not look.
    filled: HashSet<String>,
}

/// Corrects the items that format 1 misread. Returns the unknown ones that are new only because they can now be read.
pub fn correct(
    tx: &mut Tx<'_>,
    job: &Job,
    state: &MonitorState,
    survey: &mut CycleSurvey<'_>,
) -> Result<HashSet<Fingerprint>, DbError> {
    let mut adopted = HashSet::default();
    if !survey.coverage.has_pages_of_format_1() || job.source.rules.is_empty() {
        return Ok(adopted);
    }
    let old = old_items(tx, job)?;
    let unreached = match state.baseline {
        Some(baseline) => unreached_pages(tx, job, baseline)?,
        None => HashSet::default(),
    };
    // For each rendered page, the unknown items after its last known one: format 1 did not scroll.
    let mut below: HashMap<RequestId, Vec<Fingerprint>> = HashMap::new();
    let mut begun_by_format_1 = HashSet::default();
    items::for_found(tx, job, |tx, mut batch| {
        batch.retain(|found| {
            survey.coverage.page_of(found.best().request).is_some_and(|page| page.known.is_of_format_1)
        });
        for found in &batch {
            let ItemOccurrence { request, rule, is_hidden, record, .. } = found.best();
            if record.is_none() {
                begun_by_format_1.insert(*request);
            }
            if found.item.is_some() {
                below.insert(*request, Vec::new());
                continue;
            }
            let was_merged = take_over_old_item(tx, job, found, &old)?;
            if was_merged || *is_hidden || unreached.contains(request) {
                adopted.insert(found.key);
            }
            if job.source.renders(rule.as_deref().and_then(|name| job.source.rule(name))) {
                below.entry(*request).and_modify(|keys| keys.push(found.key));
            }
        }
        correct_values(tx, &job.source, &batch, &old.filled)
    })?;
    for request in begun_by_format_1 {
        survey.coverage.note_read_by_format_1(request);
    }
    adopted.extend(below.into_values().flatten());
    Ok(adopted)
}

fn key_values(source: &Source, rule: Option<&str>, fields: &Object, page: &str) -> Option<Value> {
    let (data, key) = key_parts(source, rule, fields, page)?;
    // An entry without an id has one made of its title, which may have been misread.
    let link = fields.get("url").filter(|url| is_feed(source, rule) && !url.is_null());
    Some(json!([data, link.unwrap_or(key.value())]))
}

fn is_feed(source: &Source, rule: Option<&str>) -> bool {
    rule.and_then(|name| source.rule(name)).is_some_and(|rule| rule.format == Format::Feed)
}

fn old_items(tx: &mut Tx<'_>, job: &Job) -> Result<OldItems, DbError> {
    let mut old = OldItems::default();
    let sql = "SELECT id, key, item FROM items WHERE source = $1 AND id > $2 ORDER BY id LIMIT $3";
    let read = |row: &mut Row| Ok((row.take::<Fingerprint>()?, row.json::<Item>()?));
    tx.in_batches(sql, job.name.as_str().into(), BATCH, read, |_, batch| {
        for (key, item) in batch {
            let Some(had) = item.latest() else { continue };
            old.filled.extend(had.listed.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.clone()));
            if let Some(values) = key_values(&job.source, had.rule.as_deref(), &had.listed, &had.page) {
                let candidates = old.keys.entry(misreading::loose_hash(&values)).or_default();
                if candidates.len() < MAX_CANDIDATES {
                    candidates.push((key, values));
                }
            }
        }
        Ok(())
    })?;
    Ok(old)
}

/// Gives an unknown item the place of the old one that it was read as, if that place is free.
/// Returns whether it was one of several that were read as one.
fn take_over_old_item(tx: &mut Tx<'_>, job: &Job, found: &FoundItem, old: &OldItems) -> Result<bool, DbError> {
    let ItemOccurrence { rule, listed, page, .. } = found.best();
    let Some(values) = key_values(&job.source, rule.as_deref(), listed, page) else { return Ok(false) };
    let candidates = old.keys.get(&misreading::loose_hash(&values)).into_iter().flatten();
    let mut was_merged = false;
    for (old_key, old_values) in candidates.filter(|(_, old)| misreading::explains(old, &values)) {
        let is_met = items::is_met(tx, job.id, *old_key)?;
        if !is_met && items::rename(tx, &[(*old_key, found.key)])? > 0 {
            return Ok(false);
        }
        // The id 7000 is not the id 7 with its zeros restored, while 7 is there too.
        was_merged |= !is_met || *old_values == values || !values[1].is_number();
    }
    Ok(was_merged && !is_feed(&job.source, rule.as_deref()))
}

fn correct_values(
    tx: &mut Tx<'_>,
    source: &Source,
    batch: &[FoundItem],
    filled: &HashSet<String>,
) -> Result<(), DbError> {
    let mut rows = Vec::new();
    for (found, item) in batch.iter().zip(items::load(tx, batch.iter().map(|found| found.key))?) {
        let Some(mut item) = item else { continue };
        let ItemOccurrence { rule, listed, .. } = found.best();
        let format = rule.as_deref().and_then(|rule| source.rule(rule)).map(|rule| &rule.format);
        let before = item.clone();
        for old in item.versions_mut().map(|version| &mut version.listed) {
            let is_other_block =
                matches!(format, Some(Format::JsonIn(_))) && misreading::is_of_another_block(old, listed);
            for (name, value) in listed {
                let Some(was) = old.get_mut(name) else { continue };
                let is_cut_entry = format == Some(&Format::Feed) && misreading::explains_in_a_feed(name, was, value);
                if is_other_block || is_cut_entry || !filled.contains(name) || misreading::explains(was, value) {
                    was.clone_from(value);
                }
            }
        }
        if item != before {
            rows.push((found.key, item));
        }
    }
    items::update(tx, &rows)
}

/// The pages that lie beyond the baseline's last, if paging has got there in a way that format 1 did not know: by a
/// hidden link, or further than a listing grows from one cycle to the next.
fn unreached_pages(tx: &mut Tx<'_>, job: &Job, baseline: JobId) -> Result<HashSet<RequestId>, DbError> {
    let sql = "SELECT coalesce(max(depth), 0) FROM requests WHERE job_id = $1 AND brief IS NULL";
    let deepest: u32 = tx.one(sql, &values![baseline])?.take()?;
    let mut beyond = HashSet::default();
    let mut is_new_way = false;
    let sql = "SELECT id, id, depth, place FROM requests
               WHERE job_id = $1 AND id > $2 AND place IS NOT NULL AND brief IS NULL ORDER BY id LIMIT $3";
    let read = |row: &mut Row| Ok((row.take::<RequestId>()?, row.take::<u32>()?, row.take::<Arc<RequestMeta>>()?));
    tx.in_batches(sql, job.id.into(), BATCH_SIZE, read, |_, batch| {
        for (id, depth, meta) in batch {
            if depth <= deepest {
                continue;
            }
            let Some(pagination) = &meta.pagination else { continue };
            is_new_way |= pagination.intent == PagePurpose::Guess || depth > deepest + 2 && !job.source.is_window();
            beyond.insert(id);
        }
        Ok(())
    })?;
    Ok(if is_new_way { beyond } else { HashSet::default() })
}
