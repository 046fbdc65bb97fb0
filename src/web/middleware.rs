//! What happens around every request: access checks, a timeout, error bodies, masking and security headers.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{self, ALLOW, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use serde_json::json;

use super::access::{Credential, Visit, wants_page};
use super::app::{App, Shared};
use super::local_address::LocalAddress;
use super::mask::mask_response;
use super::params::Params;
use super::problem::Problem;

pub const MAX_BODY_BYTES: usize = 4 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_mins(2);
const SECURITY_HEADERS: [(HeaderName, &str); 6] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// Checks access, runs the handler and finishes its response.
pub async fn guard(State(app): Shared, mut request: Request, next: Next) -> Response {
    let access = &app.access;
    let path = request.uri().path().to_owned();
    let is_page = wants_page(request.headers());
    let credential = access.credential(request.headers());
    let is_get = request.method() == Method::GET;
    let visit = Visit {
        may_write: matches!(credential, Ok(Credential::Cookie | Credential::Token)),
        is_signed_in: matches!(credential, Ok(Credential::Cookie)),
        // A form cannot be posted again by a redirect, so its page stands for it.
        address: if is_get {
            LocalAddress::of(request.uri())
        } else {
            LocalAddress::of_referrer(request.headers()).unwrap_or_default()
        },
    };
    let token =
        Params::of(request.uri()).text("token").filter(|_| is_get && !path.starts_with("/api/")).map(String::from);
    let answer = async {
        access.check_host(request.headers())?;
        if let Some(token) = &token {
            return access.sign_in(token, request.headers(), &visit.address);
        }
        access.authorize(&request, credential?)?;
        request.extensions_mut().insert(visit.clone());
        let timed_out = |_| {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this took too long; the store may be locked or unreachable")
        };
        tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.map_err(timed_out)
    };
    let response = answer.await.into_response();
    let response = add_error_body(response, &app, is_page.then_some(&visit), token.is_some()).await;
    let mut response = mask_response(response).await;
    response.headers_mut().extend(SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Gives an error response its body: a page if `page_for` is set, and otherwise JSON. This covers the router's own
/// errors too, so that all have one form.
async fn add_error_body(response: Response, app: &App, page_for: Option<&Visit>, has_token: bool) -> Response {
    let status = response.status();
    let is_page = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if status.as_u16() < 400 || is_page {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let message = match (head.extensions.remove::<Problem>(), status) {
        (Some(problem), _) => problem.message,
        (None, StatusCode::METHOD_NOT_ALLOWED) => {
            "this HTTP method is not allowed here; /api/openapi.json lists the methods of each endpoint".into()
        }
        (None, StatusCode::PAYLOAD_TOO_LARGE) => {
            format!("the body is over {}; send it in parts", crate::model::units::size(MAX_BODY_BYTES as u64))
        }
        (None, _) => String::from_utf8_lossy(&axum::body::to_bytes(body, 4096).await.unwrap_or_default()).into(),
    };
    let context = json!({ "message": message, "title": status.canonical_reason() });
    let page = page_for.and_then(|visit| match status {
        StatusCode::UNAUTHORIZED => app.render_sign_in(visit, has_token).ok(),
        _ => app.render("problem.html", visit, SystemTime::now().into(), context).ok(),
    });
    let mut response = match page {
        Some(page) => (status, page).into_response(),
        None => (status, Json(json!({ "error": message }))).into_response(),
    };
    if let Some(methods) = head.headers.remove(ALLOW) {
        response.headers_mut().insert(ALLOW, methods);
    }
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
