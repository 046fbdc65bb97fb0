//! A registered source as a crawl queue: posting URLs to it, and following its records.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::responses::{Rejection, Submission};
use crate::crawl::column_name;
use crate::fetch::zone_of;
use crate::model::address::Zone;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, Object, RequestDataFields};
use crate::model::scope::Sites;
use crate::model::text::hide_credentials;
use crate::parse::json::{describe_error, quote_big_integers};
use crate::source::Source;
use crate::store::{LostCursor, Seeds, Store, Submitted};
use crate::web::app::Shared;
use crate::web::lookup::exported_records;
use crate::web::mask::unmasked;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};

const MAX_URLS: usize = 10_000;
const MAX_DATA_BYTES: usize = 64 << 10;
/// The most host names to look up for one submission, since each may take seconds. With more, the submission counts as
/// public, which only narrows what the job may reach.
const MAX_LOOKUPS: usize = 16;

/// A URL to crawl, with data for its records.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostedUrl {
    url: String,
    #[serde(default)]
    data: Value,
}

/// Adds the posted URLs to the source's open job, or starts a job for them.
pub async fn submit(State(app): Shared, Path(name): Path<String>, body: Bytes) -> Result<Response> {
    let entries = parse_entries(&body).map_err(Problem::bad)?;
    if entries.len() > MAX_URLS {
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("post at most {MAX_URLS} URLs at a time")));
    }
    let submit = move |store: &mut Store| {
        let source = find_queue(store, &name)?;
        if source.scope.max_pages.is_some() {
            return Err(Problem::conflict(format!(
                "{name} has `max_pages`, which could skip posted URLs; bound it by `max_depth` instead"
            )));
        }
        let homes = Sites::of(source.start.iter().map(|start| &start.url).chain(&source.sitemaps));
        let mut urls = Vec::new();
        let mut rejected = Vec::new();
        for (index, PostedUrl { url, data }) in entries.into_iter().enumerate() {
            match seed(&url, data, &source, &homes) {
                Ok(seed) => urls.push(seed),
                Err(error) => rejected.push(Rejection { index, url: hide_credentials(&url).into(), error }),
            }
        }
        if urls.is_empty()
            && let Some(first) = rejected.first()
        {
            let why = format!("no URL can be used; the first, {:?}, was rejected: {}", first.url, first.error);
            return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why));
        }
        let accepted = urls.len() as u64;
        // Mark hosts that the source does not name, or whoever can post could have its headers sent to their own.
        let is_unnamed = source.scope.include.is_empty() && !source.has_seeds();
        let Submitted { job, added } =
            store.submit(&name, &source, &Seeds { any_public: any_public(&urls), is_unnamed, urls, stamp: None })?;
        if added > 0 {
            store.prune(&name, &source)?;
        }
        Ok(Submission { job, added, known: accepted - added, rejected })
    };
    Ok(Json(app.writers.run(submit).await?).into_response())
}

/// Reads the body of a submission. The error says which entry is wrong, and how.
fn parse_entries(body: &[u8]) -> std::result::Result<Vec<PostedUrl>, String> {
    let body = quote_big_integers(body);
    serde_json::from_slice(&body).map_err(|_| {
        let fault = match serde_json::from_slice::<Value>(&body) {
            Ok(Value::Array(entries)) => describe_bad_entry(&entries),
            Ok(_) => "it is not a list".into(),
            Err(error) => format!("it is not JSON ({})", describe_error(&error)),
        };
        format!(r#"the body must be like [{{"url": "…", "data": {{…}}}}], but {fault}"#)
    })
}

fn describe_bad_entry(entries: &[Value]) -> String {
    for (index, entry) in entries.iter().enumerate() {
        let Some(members) = entry.as_object() else {
            return format!("the entry at index {index} is not an object");
        };
        if let Some(name) = members.keys().find(|name| !matches!(name.as_str(), "url" | "data")) {
            return format!("the entry at index {index} has the unknown member `{name}`");
        }
        if !entry["url"].is_string() {
            return format!("the entry at index {index} has no `url` that is a string");
        }
    }
    "an entry has the same member twice".into()
}

/// Turns a posted URL and its data into a request, or says why it is rejected.
fn seed(text: &str, data: Value, source: &Source, homes: &Sites) -> std::result::Result<NewRequest, String> {
    let url = source.read_seed(text.trim()).map_err(|error| error.to_string())?;
    source.scope.admits_submission(homes, &url).map_err(|rejection| rejection.to_string())?;
    if data.to_string().len() > MAX_DATA_BYTES {
        return Err("its `data` is over 64 KiB".into());
    }
    if has_rounded_integer(&data) {
        return Err("its `data` has a number too large to keep exactly; send that as text".into());
    }
    // Sort the members, because the data is part of the request's fingerprint.
    let members: BTreeMap<_, _> = match data {
        Value::Null => BTreeMap::new(),
        Value::Object(members) => members.into_iter().collect(),
        other => [("data".into(), other)].into(),
    };
    let mut data = Object::new();
    for (name, value) in members {
        let column = column_name(&name, source);
        if data.insert(column.clone(), value).is_some() {
            return Err(format!("two members of its `data` would both be named `{column}`; rename one"));
        }
    }
    for value in data.values_mut() {
        value.sort_all_objects();
    }
    Ok(NewRequest {
        data: RequestDataFields { columns: data, ..RequestDataFields::default() }.into(),
        ..NewRequest::plain(url, RequestKind::Listed)
    })
}

/// Whether parsing may have rounded an integer in `value`. One beyond 64 bits is read as a float.
fn has_rounded_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|number| number.abs() >= 2_f64.powi(63))
        }
        Value::Array(items) => items.iter().any(has_rounded_integer),
        Value::Object(members) => members.values().any(has_rounded_integer),
        _ => false,
    }
}

fn any_public(seeds: &[NewRequest]) -> bool {
    let hosts: BTreeMap<_, _> = seeds.iter().map(|seed| (seed.url.as_url().host_str(), seed.url.as_url())).collect();
    let names = hosts.values().filter(|url| Zone::of_literal(url).is_none());
    names.count() > MAX_LOOKUPS || hosts.values().any(|url| zone_of(url) == Zone::Public)
}

/// Returns the source's records after a cursor, in the order of their commits.
pub async fn results(State(app): Shared, Path(name): Path<String>, params: Params) -> Result<Response> {
    params.allow_only(&["after", "limit"])?;
    let paging = params.api_paging()?;
    let source = name.clone();
    let read = move |store: &mut Store| find_queue(store, &source).and_then(|_| Ok(store.results(&source, paging)?));
    let found = app.readers.run(read).await?.map_err(|lost| {
        let why = match lost {
            LostCursor::Behind => {
                "records after this cursor have been pruned; start again without one, and raise `keep` in [schedule]"
            }
            LostCursor::Ahead => {
                "this cursor is from another source or store, or is newer than the backup that was restored; start \
                 again without one"
            }
        };
        Problem::new(StatusCode::GONE, why)
    })?;
    if found.next != paging.after {
        app.writers.run(move |store| store.sync_results(&name)).await?;
    }
    Ok(unmasked(Json(exported_records(found)?)))
}

/// Finds a registered source that can be used as a queue, which a monitor cannot.
fn find_queue(store: &mut Store, name: &str) -> Result<Source> {
    let missing = || {
        Problem::missing(format!(
            "no source named {name} is registered; add it with `holdfast sources sync FILE --apply`"
        ))
    };
    let source = store.registered(&name.replace('\0', ""))?.ok_or_else(missing)?.definition.source;
    if source.is_monitor() {
        Err(Problem::conflict(format!("{name} is a monitor, and not a queue")))
    } else {
        Ok(source)
    }
}
