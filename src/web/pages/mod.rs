//! The dashboard's pages. Each handler reads what its template needs from the store, as one JSON object, and
//! `view::show` renders that. Pages change nothing in the store: their forms post to the API.

mod item;
mod job;
mod monitor;
mod view;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use http::HeaderMap;
use serde_json::json;
use strum::VariantNames;

use self::view::{Page, ROWS, SEARCH_TIME, Viewer, paged, show};
use super::app::{App, Shared};
use super::params::Params;
use super::problem::Result;
use super::render::segment;
use crate::model::job::JobStatus;
use crate::model::message::MessageStatus;
use crate::store::{RegisteredSource, Store};
use crate::supervise::{Alert, AlertSubject, NextStep, Overview};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview))
        .route("/jobs", get(jobs))
        .route("/jobs/{id}", get(job::summary))
        .route("/jobs/{id}/urls", get(job::urls))
        .route("/jobs/{id}/urls/{url}", get(job::url))
        .route("/jobs/{id}/records", get(job::records))
        .route("/jobs/{id}/report", get(job::report))
        .route("/monitors/{name}", get(monitor::monitor))
        .route("/monitors/{name}/items", get(item::items))
        .route("/monitors/{name}/items/{id}", get(item::item))
        .route("/monitors/{name}/feeds/{file}", get(item::feed))
        .route("/outbox", get(outbox))
        .route("/sign-in", get(ask_for_token).post(sign_in))
}

async fn overview(State(app): Shared, viewer: Viewer) -> Page {
    let store_name = app.location.to_string();
    show(&app, viewer, "overview.html", move |store| {
        let mut overview = Overview::take(store, None)?;
        overview.jobs.sort_by_key(|one| (!one.job.needs_attention, one.job.status.is_over()));
        let alert = |Alert { concern, text, .. }: &Alert| {
            let link = match concern {
                AlertSubject::Job(job) => Some(format!("/jobs/{job}")),
                AlertSubject::Monitor(name) => Some(format!("/monitors/{}", segment(name))),
                AlertSubject::Outbox => Some("/outbox".into()),
                AlertSubject::Source(_) | AlertSubject::Disk | AlertSubject::Watchdog => None,
            };
            let job = overview.jobs.iter().find(|one| *concern == AlertSubject::Job(one.job.id));
            json!({ "text": text, "link": link, "job": job })
        };
        // Leave out cycles, which are shown with their monitors.
        let jobs: Vec<_> = overview.jobs.iter().filter(|one| !one.job.settings.is_monitor()).collect();
        let monitors = overview.monitors.iter().map(|monitor| {
            let cycles = store.cycles(&monitor.source, 20)?;
            Ok(json!({ "monitor": monitor, "cycles": cycles }))
        });
        Ok(json!({
            "alerts": overview.alerts.iter().map(alert).collect::<Vec<_>>(),
            "on_hold": overview.on_hold.iter().map(alert).collect::<Vec<_>>(),
            "schedules_on_hold": overview.schedules_on_hold(),
            "jobs": jobs.iter().take(ROWS).collect::<Vec<_>>(),
            "more_jobs": jobs.len().saturating_sub(ROWS),
            "monitors": monitors.collect::<Result<Vec<_>>>()?,
            "sources": store.registry()?.iter().map(RegisteredSource::view).collect::<Vec<_>>(),
            "running": overview.jobs.iter().filter(|one| one.job.status == JobStatus::Running).count(),
            "workers": overview.workers,
            "outbox": overview.outbox,
            "watchdog": overview.watchdog,
            "disk": overview.disk,
            "store": store_name,
        }))
    })
    .await
}

async fn jobs(State(app): Shared, viewer: Viewer, params: Params) -> Page {
    let filter = params.job_filter()?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    show(&app, viewer, "jobs.html", move |store| {
        Ok(json!({ "list": paged(store.find_jobs(filter, paging)?, &params, paging), "statuses": JobStatus::VARIANTS }))
    })
    .await
}

async fn outbox(State(app): Shared, viewer: Viewer, params: Params) -> Page {
    let status = params.one_of("status")?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    let gather = move |store: &mut Store| {
        let unattended = store.unattended_messages(None)?;
        Ok(json!({
            "next_step": NextStep::for_messages(store, unattended),
            "list": paged(store.find_messages(None, status, paging)?, &params, paging),
            "statuses": MessageStatus::VARIANTS,
        }))
    };
    show(&app, viewer, "outbox.html", gather).await
}

async fn ask_for_token(State(app): Shared, Extension(may_write): Viewer) -> Page {
    app.render("sign_in.html", may_write, std::time::SystemTime::now().into(), json!({ "message": null }))
}

async fn sign_in(State(app): Shared, headers: HeaderMap, form: Bytes) -> Result<Response> {
    app.access.sign_in(Params::default().with_form(&form).text("token").unwrap_or(""), &headers, "/")
}
