//! Why a request was not met, as JSON for a program and as a page for a person.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::{ALLOW, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde_json::json;

use super::App;
use super::access::MayWrite;
use crate::store::{Cause, StoreError};
use crate::supervise::orders::OrderError;

#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn bug(error: impl std::fmt::Display) -> Self {
        tracing::error!("a bug in holdfast: {error:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("a bug in holdfast: {error}"))
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        if let Cause::Pruned(job) = error.cause {
            return Self::missing(format!("job {job} has just been pruned"));
        }
        tracing::warn!(topic = "the store", "{error}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<OrderError> for Problem {
    fn from(error: OrderError) -> Self {
        match error {
            OrderError::Refused(why) => Self::conflict(why),
            OrderError::Store(error) => error.into(),
        }
    }
}

/// It is given its body by [`dress`], which knows who has asked.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

/// Gives every refusal one form, the router's own too.
pub async fn dress(response: Response, app: &App, page_for: Option<MayWrite>) -> Response {
    let status = response.status();
    if status.as_u16() < 400 {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let message = match (head.extensions.remove::<Problem>(), status) {
        (Some(problem), _) => problem.message,
        (None, StatusCode::METHOD_NOT_ALLOWED) => {
            "this address does not take that method; /api/openapi.json lists those that it does".into()
        }
        (None, StatusCode::PAYLOAD_TOO_LARGE) => {
            format!("the body is over {}; send it in parts", crate::model::units::size(super::MAX_BODY_BYTES as u64))
        }
        (None, _) => String::from_utf8_lossy(&axum::body::to_bytes(body, 4096).await.unwrap_or_default()).into(),
    };
    let template = if status == StatusCode::UNAUTHORIZED { "sign_in.html" } else { "problem.html" };
    let facts = json!({ "message": message, "title": status.canonical_reason() });
    let page =
        page_for.and_then(|may_write| app.render(template, may_write, std::time::SystemTime::now().into(), facts).ok());
    let mut response = page.map_or_else(
        || (status, Json(json!({ "error": message }))).into_response(),
        |page| (status, page).into_response(),
    );
    response.headers_mut().extend(head.headers.remove(ALLOW).map(|methods| (ALLOW, methods)));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
