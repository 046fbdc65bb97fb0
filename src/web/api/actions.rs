//! Acting on jobs, sources and messages. A form that is posted without scripts is sent back to its page.

use axum::Json;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::responses::{Requeued, Retried, RunRequested};
use crate::model::MessageId;
use crate::model::history::EventKind;
use crate::model::job::JobCommand;
use crate::model::message::MessageStatus;
use crate::store::{RunRequestResult, Store};
use crate::supervise::watchdog::{Outcome, recover};
use crate::supervise::{JobOverview, orders};
use crate::web::access::wants_page;
use crate::web::app::Shared;
use crate::web::local_address::LocalAddress;
use crate::web::lookup::find_job;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};

#[derive(Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Action {
    Pause,
    Resume,
    Cancel,
    Retry,
    Recover,
    Ack,
}

pub async fn on_job(
    State(app): Shared,
    Path((id, action)): Path<(String, String)>,
    params: Params,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    let known = <Action as strum::VariantNames>::VARIANTS;
    let action = action.parse().map_err(|_| Problem::missing(crate::source::unknown("action", &action, known)))?;
    let params = params.with_body(&body)?;
    let page = format!("/jobs/{}", crate::web::render::segment(&id));
    let result = app.writers.run(move |store| act(store, &id, action, &params)).await?;
    Ok(respond(&headers, &page, StatusCode::OK, result))
}

fn act(store: &mut Store, id: &str, action: Action, params: &Params) -> Result<Value> {
    let job = find_job(store, id)?;
    match action {
        Action::Pause => drop(orders::give(store, &job, JobCommand::Pause)?),
        Action::Resume => drop(orders::give(store, &job, JobCommand::Resume)?),
        Action::Cancel => drop(orders::give(store, &job, JobCommand::Cancel)?),
        Action::Ack => drop(orders::acknowledge(store, &job)?),
        Action::Retry => {
            params.allow_only(&["reason", "match"])?;
            return Ok(json!(Requeued {
                job: job.id,
                requeued: orders::retry(store, &job, &params.request_filter()?)?
            }));
        }
        Action::Recover => match recover(store, job.id, None, EventKind::RecoveredByHand)? {
            Outcome::Done => {}
            Outcome::Needless => return Err(Problem::conflict(format!("job {id} is neither stalled nor orphaned"))),
            _ => return Err(Problem::conflict(format!("job {id} was recovered, and is stuck again"))),
        },
    }
    Ok(json!(store.job(job.id).and_then(|job| JobOverview::of(store, job))?))
}

pub async fn run_now(State(app): Shared, Path(name): Path<String>, headers: HeaderMap) -> Result<Response> {
    let shown = name.clone();
    let back = LocalAddress::of_referrer(&headers).unwrap_or_default();
    match app.writers.run(move |store| store.source_name(&shown).and_then(|name| store.ask_to_run(&name))).await? {
        RunRequestResult::Due => {
            Ok(respond(&headers, back.as_str(), StatusCode::ACCEPTED, RunRequested { source: name }))
        }
        RunRequestResult::Unfinished(job) => {
            Err(Problem::conflict(format!("{name} has job {job} unfinished; wait for that, or cancel it")))
        }
        RunRequestResult::NoSeeds => Err(Problem::conflict(format!("{name} has no seeds of its own; post URLs to it"))),
        RunRequestResult::Unknown => Err(Problem::missing(format!(
            "{name} is neither registered nor watched on a schedule; see `holdfast sources sync`"
        ))),
    }
}

pub async fn retry_message(State(app): Shared, Path(id): Path<String>, headers: HeaderMap) -> Result<Response> {
    let missing = || Problem::missing(format!("there is no message {id} that is pending or has failed"));
    let message = MessageId(id.parse().map_err(|_| missing())?);
    let page = format!("/outbox/{message}");
    match app.writers.run(move |store| store.retry_messages(Some(message))).await? {
        0 => Err(missing()),
        _ => Ok(respond(&headers, &page, StatusCode::OK, Retried { id: message, status: MessageStatus::Pending })),
    }
}

/// Redirects a browser to `page`, and gives any other client the result as JSON.
fn respond(headers: &HeaderMap, page: &str, status: StatusCode, result: impl Serialize) -> Response {
    if wants_page(headers) { Redirect::to(page).into_response() } else { (status, Json(result)).into_response() }
}
