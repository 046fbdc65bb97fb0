//! One hop of one request: from sending it to a page or a redirect.

use std::sync::Arc;

use http::header::{CONTENT_TYPE, REFRESH};
use url::Url;

use super::clock::Clock;
use super::context::Context;
use super::read::Download;
use super::scheduler::{Errand, Hop, Reply};
use super::workshop::Pass;
use crate::fetch::{Body, Channel, FetchError, Response};
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::model::url::{CanonicalUrl, MAX_URL_BYTES};

/// Reading a page this small takes about a millisecond, which the network loop can spare.
const LIGHT_BYTES: usize = 256 << 10;

pub async fn visit(
    context: Arc<Context>,
    channel: &Channel,
    errand: Errand,
    pass: &mut Pass,
    clock: Clock,
) -> Result<Reply, FetchError> {
    let mut response = channel.get(errand.target(), errand.spent).await?;
    if let Some(redirect) = response.redirect().transpose() {
        let hop = redirect.and_then(|to| hop(&context, channel, &errand, &response, to));
        response.discard().await;
        return Ok(Reply::Redirect(hop?));
    }

    let http_status = response.status();
    let with_status = |error: FetchError| error.map_failure(|failure| failure.with_status(http_status));
    let body = response.body(context.source.fetch.max_body, pass).await.map_err(with_status)?;
    let is_heavy = matches!(&body, Body::Whole(bytes, codings) if bytes.len() > LIGHT_BYTES || !codings.is_empty());
    let download = Download {
        errand,
        http_status,
        content_type: response.header(CONTENT_TYPE).into_owned(),
        refresh: response.header(REFRESH).into_owned(),
        fetched_at: clock.now(),
        body,
    };
    drop(response);

    let bench = pass.bench().await;
    let read = move || {
        let _bench = bench;
        download.read(&context)
    };
    let page = if is_heavy { on_own_thread(read).await } else { read() };
    Ok(Reply::Page(page.map_err(|failure| failure.with_status(http_status))?))
}

async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Checks a redirect against the job's scope.
fn hop(context: &Context, channel: &Channel, errand: &Errand, response: &Response, exact: Url) -> Result<Hop, Failure> {
    let (scope, request, http_status) = (&context.source.scope, &errand.request, response.status());
    let refuse = |reason, why: String| {
        let detail = format!("HTTP {http_status} to {}, but {why}", clip(exact.as_str(), 200));
        Failure::new(reason, detail).with_status(http_status)
    };
    if exact.as_str().len() > MAX_URL_BYTES {
        return Err(refuse(Reason::InvalidUrl, format!("that is longer than {MAX_URL_BYTES} bytes")));
    }
    let to = CanonicalUrl::new(exact.clone(), &scope.strip_params)
        .map_err(|error| refuse(Reason::OutOfScope, format!("that is {error}")))?;
    let first = errand.first(&scope.strip_params);
    if to != request.url && to != first {
        let admitted = scope.admits_hop(&context.roots(), request.demand, &first, &to);
        admitted.map_err(|barrier| refuse(Reason::OutOfScope, barrier.to_string()))?;
    }
    // A redirect that may depend on a session, or that moves the scope, has to be followed to its end.
    let is_plain =
        (matches!(http_status, 301 | 308) || !channel.has_cookies_for(&exact)) && !scope.is_rooted_at(request.demand);
    let is_new_to_chain = to != request.url && exact == *to.as_url() && !errand.chain.0.contains(&exact);
    let is_known = is_plain && is_new_to_chain && context.seen().depth_of(to.fingerprint()).is_some();
    let root = scope.root_for_hop(request.demand, &first, &to);
    Ok(Hop { to, exact, http_status, spent: response.spent(), root, is_known })
}
