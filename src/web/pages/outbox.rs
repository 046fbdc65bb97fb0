//! The outbox, and each of its messages.

use axum::extract::{Path, State};
use serde_json::json;
use strum::VariantNames;

use super::fields::whole_fields;
use super::view::{Page, ROWS, SEARCH_TIME, Viewer, paged, show};
use crate::model::message::MessageStatus;
use crate::model::request_data::Object;
use crate::store::JobRef;
use crate::supervise::NextStep;
use crate::web::app::Shared;
use crate::web::message::find_message;
use crate::web::params::Params;

pub async fn list(State(app): Shared, viewer: Viewer, params: Params) -> Page {
    let status = params.one_of("status")?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    show(&app, viewer, "outbox.html", move |store| {
        let source = params.text("source").map(|name| store.source_name(name)).transpose()?;
        let unattended = store.unattended_messages(source.as_deref())?;
        Ok(json!({
            "next_step": NextStep::for_messages(store, unattended),
            "list": paged(store.find_messages(source.as_deref(), status, paging)?, &params, paging),
            "statuses": MessageStatus::VARIANTS,
            "monitors": store.monitor_names()?,
        }))
    })
    .await
}

pub async fn message(State(app): Shared, viewer: Viewer, Path(id): Path<String>) -> Page {
    show(&app, viewer, "message.html", move |store| {
        let detail = find_message(store, &id)?;
        let unattended = store.unattended_messages(Some(&detail.message.source))?;
        let is_pending = detail.message.status == MessageStatus::Pending;
        // The job may have been pruned since.
        let job = detail.message.job.map(|job| store.find_job(&JobRef::Id(job))).transpose()?.flatten();
        let members = detail.body.as_deref().and_then(|body| serde_json::from_str::<Object>(body).ok());
        Ok(json!({
            "next_step": NextStep::for_messages(store, unattended).filter(|_| is_pending),
            "monitors": store.monitor_names()?,
            "job_id": job,
            "members": members.as_ref().map(whole_fields),
            "message": detail,
        }))
    })
    .await
}
