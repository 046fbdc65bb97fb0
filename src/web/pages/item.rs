//! A monitor's items, the history of one, and its feeds.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::fields::whole_fields;
use super::view::{Page, ROWS, SEARCH_TIME, Viewer, paged, show};
use crate::compose::{DigestItem, FieldChange, masked};
use crate::model::diff::{Change, Difference, Event};
use crate::model::job::JobKind;
use crate::model::time::Timestamp;
use crate::source::{Channel, Route, Source};
use crate::store::{ItemView, Paged, Store};
use crate::web::app::Shared;
use crate::web::chart::StepChart;
use crate::web::mask::UNMASKED;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};

/// How many of an item's latest events are listed. The charts have the earlier ones too.
const EVENTS_SHOWN: usize = 100;
const MAX_CHARTS: usize = 4;

fn source_of(store: &mut Store, name: &str) -> Result<Arc<Source>> {
    let missing = || Problem::missing(format!("no monitor named {name} has run with this store"));
    let latest = store.latest_job(name, JobKind::Cycle)?.ok_or_else(missing)?;
    Ok(store.job(latest)?.settings)
}

fn masked_values(item: &ItemView, source: &Source) -> Change {
    masked(Change::new(Event::Returned, item.version.page.clone(), item.version.fields()), &source.own_keys())
}

fn summary(item: &ItemView, source: &Source) -> Value {
    let change = masked_values(item, source);
    let DigestItem { title, link, details, .. } = DigestItem::of(&change, source);
    let ItemView { id, is_listed, first_seen, last_seen, .. } = item;
    json!({ "id": id, "title": title, "link": link, "details": details, "is_listed": is_listed, "first_seen": first_seen, "last_seen": last_seen })
}

pub async fn items(State(app): Shared, viewer: Viewer, Path(name): Path<String>, params: Params) -> Page {
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    show(&app, viewer, "items.html", move |store| {
        let name = store.source_name(&name)?;
        let source = source_of(store, &name)?;
        let Paged { items, next } = store.find_items(&name, paging)?;
        let items: Vec<_> = items.iter().map(|item| summary(item, &source)).collect();
        Ok(json!({ "name": name, "list": paged(Paged { items, next }, &params, paging) }))
    })
    .await
}

pub async fn item(State(app): Shared, viewer: Viewer, Path((name, id)): Path<(String, i64)>) -> Page {
    show(&app, viewer, "item.html", move |store| {
        let name = store.source_name(&name)?;
        let source = source_of(store, &name)?;
        let item = store.item(&name, id)?.ok_or_else(|| Problem::missing(format!("{name} has no item {id}")))?;
        let shown = std::cell::Cell::new(0);
        let history = store.item_history(id, |at, Change { event, mut differences, .. }| {
            let is_listed = shown.replace(shown.get() + 1) < EVENTS_SHOWN;
            let changes =
                || differences.iter().map(|difference| FieldChange::of(difference, &source)).collect::<Vec<_>>();
            let entry = is_listed.then(|| json!({ "at": at, "event": event, "changes": changes() }));
            differences.retain(|difference| difference.old.is_number() || difference.new.is_number());
            (at, differences, entry)
        })?;
        let moves: Vec<_> =
            history.iter().rev().flat_map(|(at, differences, _)| differences.iter().map(|it| (*at, it))).collect();
        let events: Vec<_> = history.iter().filter_map(|(.., entry)| entry.as_ref()).collect();
        let charts = charts(&item, &moves, &source, store.now()?);
        let fields = whole_fields(&masked_values(&item, &source).fields);
        let shown = json!({ "item": summary(&item, &source), "fields": fields, "events": events, "charts": charts });
        Ok(json!({ "name": name, "has_older_events": history.len() > events.len(), UNMASKED: shown }))
    })
    .await
}

/// A chart for each of the item's numbers. `moves` are their changes, oldest first.
fn charts(item: &ItemView, moves: &[(Timestamp, &Difference)], source: &Source, now: Timestamp) -> Vec<StepChart> {
    let mut charts = Vec::new();
    for (field, latest) in item.version.fields().iter().filter(|_| !source.rules.is_empty()) {
        let own: Vec<_> = moves.iter().filter(|(_, difference)| difference.field == *field).collect();
        let first = own.first().map_or(latest, |(_, difference)| &difference.old);
        let later = own.iter().map(|(at, difference)| (*at, difference.new.as_f64()));
        let points: Vec<_> = [(item.first_seen, first.as_f64())].into_iter().chain(later).collect();
        charts.extend(StepChart::new(field, &points, item.last_seen, now));
    }
    charts.sort_by_key(|chart| chart.points.len() == 1);
    charts.truncate(MAX_CHARTS);
    charts
}

/// The name of a route's file, if it is a feed.
pub fn feed_name(route: &Route) -> Option<String> {
    let Channel::Atom(file) = &route.medium else { return None };
    Some(file.file_name()?.to_string_lossy().into())
}

pub async fn feed(State(app): Shared, Path((name, file)): Path<(String, String)>) -> Result<Response> {
    let feed = app.readers.run(move |store| {
        let name = store.source_name(&name)?;
        let source = source_of(store, &name)?;
        let missing = || Problem::missing(format!("{name} has no feed named {file}"));
        let route = source.routes().find(|route| feed_name(route).as_ref() == Some(&file)).ok_or_else(missing)?;
        store.feed(route)?.ok_or_else(missing)
    });
    Ok(([(CONTENT_TYPE, "application/atom+xml; charset=utf-8")], feed.await?).into_response())
}
