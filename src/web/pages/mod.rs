//! The dashboard's pages. Each handler reads what its template needs from the store, as one JSON object, and
//! `view::show` renders that. Pages change nothing in the store: their forms post to the API.

mod excerpt;
mod fields;
mod item;
mod job;
mod monitor;
mod outbox;
mod records;
mod run_now;
mod session;
mod urls;
mod view;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use serde_json::json;
use strum::VariantNames;

use self::run_now::RunNow;
use self::view::{Page, ROWS, SEARCH_TIME, Viewer, paged, show};
use super::app::{App, Shared};
use super::params::Params;
use super::problem::Result;
use super::render::segment;
use crate::model::job::JobStatus;
use crate::model::mask::mask_keys;
use crate::supervise::{Alert, AlertSubject, Overview};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview))
        .route("/jobs", get(jobs))
        .route("/jobs/{id}", get(job::summary))
        .route("/jobs/{id}/urls", get(urls::list))
        .route("/jobs/{id}/urls/{url}", get(urls::url))
        .route("/jobs/{id}/find", get(urls::find))
        .route("/jobs/{id}/records", get(records::table))
        .route("/jobs/{id}/records/{record}", get(records::record))
        .route("/jobs/{id}/cancel", get(job::confirm_cancel))
        .route("/jobs/{id}/report", get(job::report))
        .route("/monitors/{name}", get(monitor::monitor))
        .route("/monitors/{name}/items", get(item::items))
        .route("/monitors/{name}/items/{id}", get(item::item))
        .route("/monitors/{name}/feeds/{file}", get(item::feed))
        .route("/outbox", get(outbox::list))
        .route("/outbox/{id}", get(outbox::message))
        .route("/sign-in", get(session::ask_for_token).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
}

async fn overview(State(app): Shared, viewer: Viewer) -> Page {
    let store_name = app.location.to_string();
    show(&app, viewer, "overview.html", move |store| {
        let mut overview = Overview::take(store, None)?;
        overview.jobs.sort_by_key(|one| (!one.job.needs_attention, one.job.status.is_over()));
        let alert = |Alert { concern, text, .. }: &Alert| {
            let link = match concern {
                AlertSubject::Job(job) => Some(format!("/jobs/{job}")),
                AlertSubject::Monitor(name) => Some(format!("/monitors/{}", segment(&mask_keys(name)))),
                AlertSubject::Outbox => Some("/outbox".into()),
                AlertSubject::Source(_) | AlertSubject::Disk | AlertSubject::Watchdog => None,
            };
            let job = overview.jobs.iter().find(|one| *concern == AlertSubject::Job(one.job.id));
            json!({ "text": text, "link": link, "job": job })
        };
        // Leave out cycles, which are shown with their monitors.
        let jobs: Vec<_> = overview.jobs.iter().filter(|one| !one.job.settings.is_monitor()).collect();
        let mut sources = Vec::new();
        for source in store.registry()? {
            sources.push(json!({ "source": source.view(), "run_now": RunNow::for_source(store, &source)? }));
        }
        let is_empty = overview.jobs.is_empty() && sources.is_empty() && overview.alerts.is_empty();
        let first_steps =
            ["demo", "crawl https://example.com/", "watch https://example.com/ --every 1h"].map(|it| store.command(it));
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
            "sources": sources,
        "first_steps": is_empty.then_some(first_steps),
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
    let params = params.with_masked_search();
    let filter = params.job_filter()?;
    let pattern = params.pattern()?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    show(&app, viewer, "jobs.html", move |store| {
        let jobs = store.find_jobs(&filter, pattern.as_ref(), paging)?;
        Ok(json!({ "list": paged(jobs, &params, paging), "statuses": JobStatus::VARIANTS }))
    })
    .await
}
