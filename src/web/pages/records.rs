//! A job's records: the table, and each one whole.

use std::collections::HashSet;

use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::excerpt::Excerpt;
use super::fields::whole_fields;
use super::job::show_job;
use super::view::{Page, ROWS, SEARCH_TIME, Viewer, paged};
use crate::model::mask::OwnKeys;
use crate::model::request_data::Object;
use crate::model::scope::Pattern;
use crate::store::{Paged, RecordView, Search};
use crate::web::app::Shared;
use crate::web::mask::UNMASKED;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};

const CELL_CHARS: usize = 160;
const MAX_COLUMNS: usize = 30;

/// A record's URL and fields, with the keys of the job's own start URLs masked.
struct ShownRecord {
    view: RecordView,
    url: String,
    fields: Object,
}

impl ShownRecord {
    fn new(view: RecordView, own_keys: &OwnKeys) -> Result<Self> {
        let fields = serde_json::from_str(&own_keys.mask(&view.record.fields)).map_err(Problem::bug)?;
        Ok(Self { url: own_keys.mask(&view.record.url).into(), fields, view })
    }
}

pub async fn table(State(app): Shared, viewer: Viewer, Path(id): Path<String>, params: Params) -> Page {
    let pattern = params.pattern()?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    let shared = app.clone();
    show_job(&app, viewer, "records.html", id, move |store, job| {
        let (found, count) = if let Some(pattern) = &pattern {
            let (ids, count) = shared.searches.page(store, job, Search::Records(pattern.clone()), paging)?;
            (Paged { items: store.records_at(job.id, &ids.items)?, next: ids.next }, Some(count))
        } else {
            (store.find_records(job, None, paging)?, None)
        };
        let own_keys = job.settings.own_keys();
        let records = found.try_map(|view| ShownRecord::new(view, &own_keys))?;
        let (columns, hidden) = choose_columns(&records.items, pattern.as_ref());
        let rows = records.try_map(|ShownRecord { view, url, fields }| {
            let cells: Vec<_> = columns.iter().map(|name| cell(fields.get(name), pattern.as_ref())).collect();
            let url = Excerpt::new(&url, pattern.as_ref(), CELL_CHARS);
            Ok::<_, Problem>(json!({ "id": view.id, "cells": cells, "url": url, "request": view.request, "at": view.record.fetched_at }))
        })?;
        let list = paged(rows, &params, paging);
        Ok(json!({ UNMASKED: { "list": list }, "count": count, "columns": columns, "hidden_columns": hidden }))
    })
    .await
}

/// The names of the table's columns, and the number of fields that are left out. A record's first matching field is
/// never left out.
fn choose_columns(records: &[ShownRecord], pattern: Option<&Pattern>) -> (Vec<String>, usize) {
    let mut matched = HashSet::new();
    for record in records.iter().filter(|_| pattern.is_some()) {
        let has_match = |value| excerpt(value, pattern).is_some_and(|excerpt| excerpt.has_match);
        matched.extend(record.fields.iter().find(|(_, value)| has_match(value)).map(|(name, _)| name));
    }
    let mut seen = HashSet::new();
    let mut columns = Vec::new();
    for name in records.iter().flat_map(|record| record.fields.keys()) {
        if seen.insert(name) && (columns.len() < MAX_COLUMNS || matched.contains(name)) {
            columns.push(name.clone());
        }
    }
    // Matches come first, so that they are in sight.
    columns.sort_by_key(|name| !matched.contains(name));
    let hidden = seen.len() - columns.len();
    (columns, hidden)
}

fn excerpt(value: &Value, pattern: Option<&Pattern>) -> Option<Excerpt> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(Excerpt::new(text, pattern, CELL_CHARS)),
        other => Some(Excerpt::new(&other.to_string(), pattern, CELL_CHARS)),
    }
}

fn cell(value: Option<&Value>, pattern: Option<&Pattern>) -> Value {
    json!({ "text": value.and_then(|value| excerpt(value, pattern)), "is_number": value.is_some_and(Value::is_number) })
}

pub async fn record(State(app): Shared, viewer: Viewer, Path((id, record)): Path<(String, String)>) -> Page {
    show_job(&app, viewer, "record.html", id, move |store, job| {
        let missing =
            || Problem::missing(format!("job {} has no record {record}; its page may have been read again", job.id));
        let found = store.records_at(job.id, &[record.parse().map_err(|_| missing())?])?.pop().ok_or_else(missing)?;
        let ShownRecord { view, url, fields } = ShownRecord::new(found, &job.settings.own_keys())?;
        Ok(json!({
            UNMASKED: { "url": url, "fields": whole_fields(&fields) },
            "request": view.request,
            "rule": view.record.rule,
            "fetched_at": view.record.fetched_at,
        }))
    })
    .await
}
