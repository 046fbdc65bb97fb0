//! A job's summary and its report, and what all of its pages share.

use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::view::{Page, Viewer, show};
use crate::store::{JobView, Store};
use crate::supervise::orders::retry_refusal;
use crate::supervise::report::Report;
use crate::supervise::{JobOverview, NextStep, describe_problem};
use crate::web::app::{App, Shared};
use crate::web::chart::Chart;
use crate::web::lookup::find_job;
use crate::web::problem::Result;

/// Renders one of a job's pages. It adds what they all share: the job's heading and its buttons.
pub async fn show_job(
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

/// Asks before a job is cancelled, in a browser without scripts.
pub async fn confirm_cancel(State(app): Shared, viewer: Viewer, Path(id): Path<String>) -> Page {
    show_job(&app, viewer, "cancel.html", id, |_, _| Ok(json!({}))).await
}

pub async fn report(State(app): Shared, viewer: Viewer, Path(id): Path<String>) -> Page {
    show_job(&app, viewer, "report.html", id, |store, job| Ok(json!({ "report": Report::of(store, job)? }))).await
}
