//! Signing in and out.

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::view::{Page, Viewer};
use crate::web::access::{Visit, wants_page};
use crate::web::app::Shared;
use crate::web::local_address::LocalAddress;
use crate::web::params::Params;
use crate::web::problem::Result;

/// The page that the user was on, or the overview if `next` names anything but a page of this server.
fn next_page(params: &Params) -> LocalAddress {
    params.text("next").and_then(LocalAddress::parse).unwrap_or_default()
}

pub async fn ask_for_token(State(app): Shared, Extension(visit): Viewer, params: Params) -> Page {
    app.render_sign_in(&Visit { address: next_page(&params), ..visit }, false)
}

pub async fn sign_in(
    State(app): Shared,
    Extension(visit): Viewer,
    headers: HeaderMap,
    form: Bytes,
) -> Result<Response> {
    let form = Params::default().with_form(&form);
    let address = next_page(&form);
    match app.access.sign_in(form.text("token").unwrap_or(""), &headers, &address) {
        Err(_) if wants_page(&headers) => {
            Ok((StatusCode::UNAUTHORIZED, app.render_sign_in(&Visit { address, ..visit }, true)?).into_response())
        }
        answer => answer,
    }
}

pub async fn sign_out(State(app): Shared, headers: HeaderMap) -> Response {
    app.access.sign_out(&headers)
}
