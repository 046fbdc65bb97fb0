//! The pages of one job.

use axum::extract::{Path, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use strum::VariantNames;

use super::view::{Page, ROWS, SEARCH_TIME, Viewer, paged, show};
use crate::model::failure::Reason;
use crate::model::mask::mask_keys;
use crate::model::request::RequestStatus;
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::parse::charset::{self, Hints};
use crate::store::{JobView, Store};
use crate::supervise::orders::retry_refusal;
use crate::supervise::report::Report;
use crate::supervise::{JobOverview, NextStep, describe_problem};
use crate::web::app::{App, Shared};
use crate::web::chart::Chart;
use crate::web::lookup::{find_job, find_request, masked_records};
use crate::web::mask::UNMASKED;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};

const EVIDENCE_CHARS: usize = 200_000;
const CELL_CHARS: usize = 300;
const MAX_COLUMNS: usize = 30;

/// Renders one of a job's pages. It adds what they all share: the job's heading and its buttons.
async fn show_job(
    app: &App,
    viewer: Viewer,
    template: &str,
    id: String,
    gather: impl FnOnce(&mut Store, &JobView) -> Result<Value> + Send + 'static,
) -> Page {
    show(app, viewer, template, move |store| {
        let job = find_job(store, &id)?;
        let mut context = gather(store, &job)?;
        context["bar_to_retry"] = json!(retry_refusal(store, &job)?);
        context["series"] = json!(<&str>::from(job.settings.job_kind()));
        context["job"] = json!(JobOverview::of(store, job)?);
        Ok(context)
    })
    .await
}

pub async fn summary(State(app): Shared, viewer: Viewer, Path(id): Path<String>) -> Page {
    show_job(&app, viewer, "job.html", id, |store, job| {
        let [throughput, failures] = Chart::of_job(&store.readings(job.id)?);
        let examples = store.examples(job.id)?;
        let group = |(reason, count)| {
            let example = examples.get(reason).map(|one| json!({ "url": one.url, "detail": one.detail }));
            json!({ "reason": reason, "count": count, "example": example })
        };
        let left = f64::from(u32::try_from(job.stats.left()).unwrap_or(u32::MAX));
        let seconds_left = job.rate.filter(|&rate| rate > 0.0 && job.seeded).map(|rate| (left / rate).ceil());
        let time_left = seconds_left.and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
        let has_next_step = NextStep::for_job(store, job)?.is_some();
        Ok(json!({
            "throughput": throughput,
            "failures": failures,
            "dead": job.stats.dead.iter().map(group).collect::<Vec<_>>(),
            "skipped": job.stats.skipped.iter().map(group).collect::<Vec<_>>(),
            "hosts": store.hosts(job.id)?,
            "trouble": (job.needs_attention && job.reasons.is_empty() && !has_next_step).then(|| describe_problem(job)),
            "time_left": time_left.map(crate::model::units::roughly),
        }))
    })
    .await
}

pub async fn urls(State(app): Shared, viewer: Viewer, Path(id): Path<String>, params: Params) -> Page {
    let filter = params.request_filter()?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    show_job(&app, viewer, "urls.html", id, move |store, job| {
        let list = paged(store.find_requests(job.id, &filter, paging)?, &params, paging);
        Ok(json!({ "list": list, "statuses": RequestStatus::VARIANTS, "reasons": Reason::VARIANTS }))
    })
    .await
}

pub async fn url(State(app): Shared, viewer: Viewer, Path((id, url)): Path<(String, String)>) -> Page {
    show_job(&app, viewer, "url.html", id, move |store, job| {
        let history = find_request(store, job, &url)?;
        let evidence = store.evidence(job.id, history.request.id)?.filter(|_| history.has_evidence).map(|evidence| {
            let text = charset::decode(&evidence.body, Hints::default()).0;
            let text = job.settings.own_keys().mask_echoes(&text);
            let is_cut = evidence.is_cut || text.chars().nth(EVIDENCE_CHARS).is_some();
            let screenshot = evidence.screenshot.map(|png| BASE64_STANDARD.encode(png));
            json!({ "text": clip(&text, EVIDENCE_CHARS), "rule": evidence.rule, "is_cut": is_cut, "screenshot": screenshot })
        });
        let data = (!history.request.data.is_empty()).then(|| json!(history.request.data).to_string());
        let exact_pattern = format!("^{}$", regex::escape(&mask_keys(&history.request.url)));
        Ok(json!({ UNMASKED: { "exactly": exact_pattern }, "request": history, "data": data, "evidence": evidence }))
    })
    .await
}

pub async fn records(State(app): Shared, viewer: Viewer, Path(id): Path<String>, params: Params) -> Page {
    let pattern = params.pattern()?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    show_job(&app, viewer, "records.html", id, move |store, job| {
        let records = masked_records(store.find_records(job.id, pattern.as_ref(), paging)?, job)?;
        let mut columns = Vec::new();
        for name in records.items.iter().flat_map(Object::keys).filter(|name| !name.starts_with('_')) {
            if columns.len() < MAX_COLUMNS && !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        let rows = records.try_map(|record| {
            let cells: Vec<_> = columns.iter().map(|name| cell(record.get(name).unwrap_or(&Value::Null))).collect();
            Ok::<_, Problem>(json!({ "cells": cells, "url": record["_url"], "at": record["_fetched_at"] }))
        })?;
        Ok(json!({ UNMASKED: { "list": paged(rows, &params, paging) }, "columns": columns }))
    })
    .await
}

fn cell(value: &Value) -> Value {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    json!({ "text": (!value.is_null()).then(|| clip(&text, CELL_CHARS)), "is_number": value.is_number() })
}

pub async fn report(State(app): Shared, viewer: Viewer, Path(id): Path<String>) -> Page {
    show_job(&app, viewer, "report.html", id, |store, job| Ok(json!({ "report": Report::of(store, job)? }))).await
}
