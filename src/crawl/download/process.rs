//! The task for one request: downloading its page, and then reading it on a suitable thread.

use std::sync::Arc;

use super::fetch::{DownloadResult, download};
use super::login::use_session;
use super::parse_limiter::RequestResources;
use super::save::write_files_of;
use crate::crawl::blocking::run_blocking;
use crate::crawl::clock::Clock;
use crate::crawl::context::JobContext;
use crate::crawl::page::rule_for;
use crate::crawl::scheduler::{Attempt, Reply};
use crate::fetch::{Body, FetchError, OriginClient};
use crate::model::request::RequestKind;
use crate::parse::compression::Codings;

/// The largest page that is read on the async runtime. It takes about a millisecond, which that can spare.
const LIGHT_BYTES: usize = 256 << 10;

/// The same for a page with a rule, which takes longer to read.
const LIGHT_BYTES_FOR_A_RULE: usize = 128 << 10;

/// Downloads a page and reads it, or returns the redirect that it leads to.
pub async fn process_request(
    context: Arc<JobContext>,
    client: &OriginClient,
    attempt: Attempt,
    resources: &mut RequestResources,
    clock: Clock,
) -> Result<Reply, FetchError> {
    let is_from_elsewhere = !attempt.request.chain.0.is_empty();
    let redirect_target = if is_from_elsewhere { Some(attempt.request.url.clone()) } else { None };
    let resends = attempt.resends_for_login;
    let mut session = None;
    if context.sessions.is_some() {
        // Boxed, since it would make every task larger.
        session = Box::pin(use_session(&context, client, attempt.url(), &resources.is_long_running)).await?;
    }
    let mut reply = fetch_and_read(context.clone(), client, attempt, resources, clock).await;
    if let Some(session) = session {
        reply = Box::pin(session.after_reply(reply, resends, &resources.is_long_running)).await;
    }
    if let Some(target) = redirect_target {
        context.sign_in_pages.note(&target, &reply);
    }
    reply
}

async fn fetch_and_read(
    context: Arc<JobContext>,
    client: &OriginClient,
    attempt: Attempt,
    resources: &mut RequestResources,
    clock: Clock,
) -> Result<Reply, FetchError> {
    let mut download = match download(&context, client, attempt, resources, clock.now()).await? {
        DownloadResult::Redirect(hop) => return Ok(Reply::Redirect(hop)),
        DownloadResult::Refetch(comparison) => return Ok(Reply::Refetch(comparison)),
        DownloadResult::Page(download) => download,
    };
    let rule = rule_for(&context, &download.attempt);
    let http_status = download.http_status;
    let has_handler = rule.is_some_and(|rule| rule.handler.is_some());
    let light = if rule.is_some() { LIGHT_BYTES_FOR_A_RULE } else { LIGHT_BYTES };
    let mut permit = resources.acquire_permit().await;
    let limit = usize::try_from(context.body_limit(&download.attempt.request)).unwrap_or(usize::MAX);
    if let Body::Whole(bytes, codings) = &download.body
        && let Some(decoded) = codings.decode_if_small(bytes, light.min(limit))
    {
        download.body = Body::Whole(decoded, Codings::default());
    }
    // A small sitemap may be a large one, gzipped.
    let is_heavy = has_handler
        || context.files.is_some()
        || download.attempt.request.kind == RequestKind::Sitemap
        || matches!(&download.body, Body::Whole(bytes, codings) if bytes.len() > light || !codings.is_empty());

    if has_handler {
        // A handler that hangs must not keep a permit from other pages.
        permit = None;
    }
    let read = move || {
        let _permit = permit;
        let mut page = download.read(&context, None).map_err(|failure| failure.with_status(http_status))?;
        write_files_of(&mut page, &context)?;
        Ok(Reply::Page(page))
    };
    if is_heavy { run_blocking(read).await } else { read() }
}
