//! The error that request handlers return.

use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::store::{DbError, StoreError};
use crate::supervise::orders::OrderError;

pub type Result<T> = std::result::Result<T, Problem>;

/// An HTTP error status, with a message that gives the cause and the remedy.
#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    pub message: String,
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

    /// Logs an error that should never happen, and returns a 500.
    pub fn bug(error: impl std::fmt::Display) -> Self {
        tracing::error!("a bug in holdfast: {error:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("a bug in holdfast: {error}"))
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        if let DbError::Pruned(job) = error.cause {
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

/// The response has no body yet. The middleware adds one, as JSON or as a page, since it knows what the client accepts.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
