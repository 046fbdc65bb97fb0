//! Sending one request, and turning its response into a body, a redirect or a failure.

use std::sync::atomic::Ordering;

use http::header::{CONTENT_TYPE, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH, REFRESH};

use super::body::{Received, receive_body};
use super::error_response::inspect_error_response;
use super::parse_limiter::RequestResources;
use super::redirect::check_redirect;
use super::render::{Outcome, click_on, has_open_tab, render};
use crate::crawl::archiving::CaptureKind;
use crate::crawl::context::JobContext;
use crate::crawl::page::{Download, is_style_sheet, may_be_past_the_end, needs_any_body, rule_for};
use crate::crawl::scheduler::{Attempt, Hop};
use crate::extract::PagingHeaders;
use crate::fetch::{
    Accept, Body, FetchError, HttpRequest, LongDownload, OriginClient, RefetchCheck, RequestBody, Response, SpoolLimits,
};
use crate::model::cached_page::Validators;
use crate::model::failure::{Failure, Reason};
use crate::model::request::RequestKind;
use crate::model::time::Timestamp;
use crate::parse::block_page;
use crate::parse::compression::Codings;
use crate::parse::readable::is_a_text_file;
use crate::source::{Format, Rule};

/// What one request has led to, if it has not failed.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum DownloadResult {
    Redirect(Hop),
    /// The body may have been cut, so it is to be fetched again and compared.
    Refetch(RefetchCheck),
    Page(Download),
}

/// Sends one request, and downloads its body or checks its redirect. The page is rendered if its rule asks for that.
pub async fn download(
    context: &JobContext,
    client: &OriginClient,
    attempt: Attempt,
    resources: &mut RequestResources,
    now: Timestamp,
) -> Result<DownloadResult, FetchError> {
    let data = attempt.data();
    let source = &*context.source;
    let rule = rule_for(context, &attempt);
    let needs_headers = rule.is_some_and(Rule::needs_headers);
    // Neither an archive, a browser nor a rule that reads headers can make do with "not modified".
    let is_conditional = source.is_monitor()
        && data.payload.is_none()
        && data.file.is_none()
        && source.archive.is_none()
        && !source.renders(rule)
        && !needs_headers;
    let cached_page =
        attempt.request.cached_page.clone().filter(|cached_page| is_conditional && cached_page.url == *attempt.url());
    let mut target = attempt.target().clone();
    target.set_fragment(None);
    let mut any_type = needs_any_body(rule, &attempt);
    let mut http_request =
        HttpRequest::new(&target, data.payload.as_ref().map_or(RequestBody::None, RequestBody::Payload));
    http_request.accept = accept_for(rule, attempt.request.kind);
    if let Some(cached_page) = &cached_page {
        http_request.headers = conditional_headers(&cached_page.validators);
    }
    if rule.is_some_and(|rule| !rule.actions.is_empty()) || data.clicks.is_some() {
        resources.is_long_running.store(true, Ordering::Relaxed);
    }
    if has_open_tab(context, &attempt) {
        return Box::pin(click_on(context, client, &http_request, attempt, now)).await.map(DownloadResult::Page);
    }
    // The response may replace a cookie, and echo the one that was sent.
    let mut session_values = if source.has_credentials() { client.session_values(&target) } else { Vec::new() };
    let mut response = send(context, client, &http_request, &attempt, any_type, resources).await?;
    let http_status = response.status();
    let challenge = block_page::challenge_header(|name| response.header(name))
        .map(|why| Failure::new(Reason::Challenge, why).with_status(http_status));
    if let Some(cached_page) = cached_page
        && http_status == 304
        && challenge.is_none()
    {
        return Ok(DownloadResult::Page(Download::from_cached_page(attempt, &cached_page, now + response.spent())?));
    }
    let redirect = match challenge {
        Some(failure) => Err(failure),
        None => response.redirect(),
    };
    match redirect {
        Ok(None) => {}
        Ok(Some(to)) => {
            let to = context.fetcher.variables().conceal_url(to, attempt.target());
            let hop = check_redirect(context, client, &attempt, &response, to);
            response.discard().await;
            return Ok(DownloadResult::Redirect(hop?));
        }
        Err(failure) if failure.reason != Reason::Challenge && may_be_past_the_end(http_status, rule, &attempt) => {}
        Err(failure) => {
            session_values.extend(client.session_values(&target));
            let inspection = inspect_error_response(failure, response, context, session_values, &attempt, resources);
            return Err(Box::pin(inspection).await.into());
        }
    }
    any_type |= data.is_requisite && is_style_sheet(&response.header(CONTENT_TYPE));
    any_type |= source.text_field().is_some() && is_a_text_file(&response.header(CONTENT_TYPE), target.path());
    let received = receive_body(&mut response, context, &attempt, any_type, resources).await;
    let (body, saved_as) =
        match received.map_err(|error| error.map_failure(|failure| failure.with_status(http_status)))? {
            Received::Body(body) => (body, None),
            Received::File(file, size) => (Body::Unread { length: Some(size) }, Some(file)),
            Received::Refetch(comparison) => return Ok(DownloadResult::Refetch(comparison)),
        };
    let download = Download {
        attempt,
        http_status,
        content_type: response.header(CONTENT_TYPE).into_owned(),
        refresh: response.header(REFRESH).into_owned(),
        paging_headers: if rule.is_some() { PagingHeaders::of(&response.head().headers).map(Box::new) } else { None },
        headers: needs_headers.then(|| Box::new(response.head().headers.clone())),
        fetched_at: response.head().archived_at.unwrap_or(now + response.spent()),
        validators: if is_conditional && data.detail.is_none() { response.validators().map(Box::new) } else { None },
        body,
        rendered: None,
        saved_as,
    };
    if source.renders(rule) {
        return Box::pin(render_or_follow(context, client, &http_request, &response, download)).await;
    }
    Ok(DownloadResult::Page(download))
}

/// Gets the response: from the site, from the site by way of the archive, or from an earlier job's archive.
async fn send(
    context: &JobContext,
    client: &OriginClient,
    request: &HttpRequest<'_>,
    attempt: &Attempt,
    needs_any_body: bool,
    resources: &RequestResources,
) -> Result<Response, FetchError> {
    // The rarer futures are boxed, since they would make every task larger.
    if let Some(replay) = &context.replay {
        return Box::pin(replay.response(request, attempt)).await;
    }
    let Some(recorder) = context.recorder() else { return client.perform(request, attempt.spent).await };
    let download = context.source.archive.as_ref().filter(|_| !needs_any_body).map(|archive| LongDownload {
        limits: archive.limits(),
        section: "[archive]",
        is_long_running: &resources.is_long_running,
    });
    let limits = SpoolLimits { max_body: context.body_limit(&attempt.request), download };
    Box::pin(recorder.exchange(client, request, CaptureKind::Page, attempt.spent, limits)).await
}

/// Replaces a page's body with what the browser makes of it, or follows where its scripts have led.
async fn render_or_follow(
    context: &JobContext,
    client: &OriginClient,
    request: &HttpRequest<'_>,
    response: &Response,
    mut download: Download,
) -> Result<DownloadResult, FetchError> {
    let rendering = render(context, client, request, response, &download).await;
    match rendering.map_err(|error| error.map_failure(|failure| failure.with_status(download.http_status)))? {
        Some(Outcome::Page(html, rendered)) => {
            download.body = Body::Whole(html.into(), Codings::default());
            download.rendered = Some(rendered);
        }
        Some(Outcome::Moved(to)) => {
            let to = context.fetcher.variables().conceal_url(to, download.attempt.target());
            return Ok(DownloadResult::Redirect(check_redirect(context, client, &download.attempt, response, to)?));
        }
        None => {}
    }
    Ok(DownloadResult::Page(download))
}

fn accept_for(rule: Option<&Rule>, kind: RequestKind) -> Accept {
    match rule.map(|rule| &rule.format) {
        Some(Format::Json) => Accept::Json,
        Some(Format::Feed) => Accept::Feed,
        None if kind == RequestKind::Sitemap => Accept::Sitemap,
        Some(Format::Html | Format::JsonIn(_)) | None => Accept::Html,
    }
}

fn conditional_headers(Validators { etag, last_modified }: &Validators) -> HeaderMap {
    let headers = [(IF_NONE_MATCH, etag), (IF_MODIFIED_SINCE, last_modified)];
    headers.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.try_into().ok()?))).collect()
}
