//! What happens around every request: access checks, a timeout, error bodies, masking and security headers.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{self, ALLOW, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use http::{Method, StatusCode, Uri};
use serde_json::json;

use super::access::{Credential, MayWrite, wants_page};
use super::app::{App, Shared};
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
    let may_write = MayWrite(matches!(credential, Ok(Credential::Cookie | Credential::Token)));
    let answer = async {
        access.check_host(request.headers())?;
        if request.method() == Method::GET
            && !path.starts_with("/api/")
            && let Some(token) = Params::of(request.uri()).text("token")
        {
            return access.sign_in(token, request.headers(), &without_token(request.uri()));
        }
        access.authorize(&request, credential?)?;
        request.extensions_mut().insert(may_write);
        let timed_out = |_| {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this took too long; the store may be locked or unreachable")
        };
        tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.map_err(timed_out)
    };
    let response = add_error_body(answer.await.into_response(), &app, is_page.then_some(may_write)).await;
    let mut response = mask_response(response).await;
    response.headers_mut().extend(SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The path and the query of `uri`, without its `token` parameter.
fn without_token(uri: &Uri) -> String {
    let is_token = |pair: &str| url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == "token");
    let rest: Vec<_> = uri.query().unwrap_or("").split('&').filter(|pair| !is_token(pair)).collect();
    if rest.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), rest.join("&")) }
}

/// Gives an error response its body: a page if `page_for` is set, and otherwise JSON. This covers the router's own
/// errors too, so that all have one form.
async fn add_error_body(response: Response, app: &App, page_for: Option<MayWrite>) -> Response {
    let status = response.status();
    if status.as_u16() < 400 {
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
    let template = if status == StatusCode::UNAUTHORIZED { "sign_in.html" } else { "problem.html" };
    let context = json!({ "message": message, "title": status.canonical_reason() });
    let page = page_for.and_then(|may_write| app.render(template, may_write, SystemTime::now().into(), context).ok());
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
