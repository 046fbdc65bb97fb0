//! The JSON API: its routes, and the handlers that only read.
//!
//! Handlers that write are in `actions` and `queue`. A list comes one page at a time, as `items` and a `next` cursor
//! that the client passes back as `after`. A new route must also be described in `openapi`.

mod actions;
mod openapi;
mod queue;
mod responses;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Serialize;

use super::app::{App, Shared};
use super::download;
use super::lookup::{find_job, find_request, masked_record};
use super::mask::unmasked;
use super::message::find_message;
use super::params::Params;
use super::problem::{Problem, Result};
use crate::store::{JobRef, Paged, RegisteredSource, Store};
use crate::supervise::report::Report;
use crate::supervise::{JobOverview, Overview, metrics};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .route("/api", get(async || Json(openapi::document())))
        .route("/api/openapi.json", get(async || Json(openapi::document())))
        .route(
            "/api/status",
            get(async |State(app): Shared| read(&app, |store| Ok(Overview::take(store, None)?)).await),
        )
        .route("/api/jobs", get(jobs))
        .route("/api/jobs/{id}", get(job))
        .route("/api/jobs/{id}/report", get(report))
        .route("/api/jobs/{id}/urls", get(urls))
        .route("/api/jobs/{id}/urls/{url}", get(url))
        .route("/api/jobs/{id}/records", get(records))
        .route("/api/jobs/{id}/export", get(download::records))
        .route("/api/jobs/{id}/{action}", post(actions::on_job))
        .route("/api/sources", get(sources))
        .route("/api/sources/{name}/run", post(actions::run_now))
        .route("/api/sources/{name}/urls", post(queue::submit))
        .route("/api/sources/{name}/records", get(queue::results))
        .route("/api/outbox", get(outbox))
        .route("/api/outbox/{id}", get(message))
        .route("/api/outbox/{id}/retry", post(actions::retry_message))
}

/// Runs `work` on a read connection, and responds with its result as JSON.
async fn read<T: Serialize + Send + 'static>(
    app: &App,
    work: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
) -> Result<Response> {
    Ok(Json(app.readers.run(work).await?).into_response())
}

/// Reports whether the store answers. It says nothing more, because it may be open to anyone.
async fn health(State(app): Shared) -> Result<&'static str> {
    let query = app.readers.run(|store| store.find_job(&JobRef::Latest));
    match tokio::time::timeout(HEALTH_TIMEOUT, query).await {
        Ok(Ok(_)) => Ok("ok\n"),
        _ => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store is not answering")),
    }
}

async fn metrics(State(app): Shared) -> Result<Response> {
    let overview = app.readers.run(|store| Overview::take(store, None)).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::of(&overview).to_string())
        .into_response())
}

async fn jobs(State(app): Shared, params: Params) -> Result<Response> {
    params.allow_only(&["status", "source", "q", "since", "after", "limit"])?;
    let pattern = params.pattern()?;
    let filter = params.job_filter()?;
    let paging = params.api_paging()?;
    read(&app, move |store| {
        Ok(store.find_jobs(&filter, pattern.as_ref(), paging)?.try_map(|job| JobOverview::of(store, job))?)
    })
    .await
}

async fn job(State(app): Shared, Path(id): Path<String>) -> Result<Response> {
    read(&app, move |store| find_job(store, &id).and_then(|job| Ok(JobOverview::of(store, job)?))).await
}

async fn report(State(app): Shared, Path(id): Path<String>) -> Result<Response> {
    read(&app, move |store| find_job(store, &id).and_then(|job| Ok(Report::of(store, &job)?))).await
}

async fn urls(State(app): Shared, Path(id): Path<String>, params: Params) -> Result<Response> {
    params.allow_only(&["status", "reason", "match", "q", "after", "limit"])?;
    let filter = params.request_filter()?;
    let paging = params.api_paging()?;
    read(&app, move |store| find_job(store, &id).and_then(|job| Ok(store.find_requests(job.id, &filter, paging)?)))
        .await
}

async fn url(State(app): Shared, Path((id, url)): Path<(String, String)>) -> Result<Response> {
    read(&app, move |store| find_job(store, &id).and_then(|job| find_request(store, &job, &url))).await
}

async fn records(State(app): Shared, Path(id): Path<String>, params: Params) -> Result<Response> {
    params.allow_only(&["match", "q", "after", "limit"])?;
    let pattern = params.pattern()?;
    let paging = params.api_paging()?;
    let search = move |store: &mut Store| {
        let job = find_job(store, &id)?;
        let own_keys = job.settings.own_keys();
        store.find_records(&job, pattern.as_ref(), paging)?.try_map(|found| masked_record(&found.record, &own_keys))
    };
    Ok(unmasked(Json(app.readers.run(search).await?)))
}

async fn sources(State(app): Shared) -> Result<Response> {
    read(&app, |store| Ok(Paged { items: store.registry()?.iter().map(RegisteredSource::view).collect(), next: None }))
        .await
}

async fn outbox(State(app): Shared, params: Params) -> Result<Response> {
    params.allow_only(&["status", "source", "after", "limit"])?;
    let status = params.one_of("status")?;
    let paging = params.api_paging()?;
    read(&app, move |store| {
        let source = params.text("source").map(|name| store.source_name(name)).transpose()?;
        Ok(store.find_messages(source.as_deref(), status, paging)?)
    })
    .await
}

async fn message(State(app): Shared, Path(id): Path<String>) -> Result<Response> {
    read(&app, move |store| find_message(store, &id)).await
}
