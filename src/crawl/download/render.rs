//! Rendering a downloaded page in the browser, or replaying its rendering from an archive.

use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, REFRESH, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use url::Url;

use super::subrequests;
use super::subrequests::Subrequests;
use crate::crawl::context::{JobContext, Renderer};
use crate::crawl::page::{Download, Rendered, rule_for};
use crate::crawl::scheduler::Attempt;
use crate::extract::Checklist;
use crate::fetch::browser::{
    AutoScroll, ClickPaging, ClickedPage, RenderRequest, Rendering, Snapshot, SubrequestResponse,
};
use crate::fetch::{Body, FetchError, Head, HttpRequest, OriginClient, Response};
use crate::model::failure::{Evidence, Failure, Reason};
use crate::model::request_data::{RequestData, RequestDataFields};
use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;
use crate::parse::block_page;
use crate::parse::charset::{self, Hints};
use crate::parse::compression::Codings;
use crate::parse::media::Media;
use crate::source::{Format, Next, Source};

/// The least time that a page gets in the browser, even if downloading it used up the timeout.
const LEAST_TIME: Duration = Duration::from_secs(1);

/// What the browser has made of a page.
pub enum Outcome {
    Page(String, Rendered),
    Moved(Url),
}

impl Outcome {
    fn of(rendering: Rendering, is_unauthorized: bool) -> Self {
        match rendering {
            Rendering::Page(Snapshot { html, doubt, cut }) => {
                Self::Page(html, Rendered { doubt, cut, is_unauthorized })
            }
            Rendering::Moved(to) => Self::Moved(to),
        }
    }
}

/// Renders a downloaded page. Returns `None` if it is not one for a browser, such as a sitemap or an image.
pub async fn render(
    context: &JobContext,
    client: &OriginClient,
    http_request: &HttpRequest<'_>,
    response: &Response,
    download: &Download,
) -> Result<Option<Outcome>, FetchError> {
    let attempt = &download.attempt;
    let source = &*context.source;
    let Body::Whole(bytes, codings) = &download.body else { return Ok(None) };
    let bytes = codings.decode(bytes, source.fetch.max_body)?;
    let media = Media::of(&download.content_type).sniff(&bytes);
    if media == Media::Other || !attempt.request.kind.is_page() {
        return Ok(None);
    }
    let hints = Hints {
        forced: source.fetch.forced_encoding(),
        content_type: &download.content_type,
        host: attempt.target().host_str().unwrap_or(""),
    };
    let (text, encoding) = charset::decode(&bytes, hints);
    // Running a bot check's script would be an attempt to get round it.
    if let Some(why) = block_page::interstitial(&text) {
        let evidence =
            Evidence::new(attempt.url(), None, &context.secrets.conceal(Evidence::start_of(&bytes)), bytes.len());
        return Err(Failure { evidence: Some(evidence.into()), ..Failure::new(Reason::Challenge, why) }.into());
    }
    if let Some(replay) = &context.replay {
        let rendering = replay.rendering(http_request, attempt, source.fetch.max_body).await?;
        return Ok(Some(Outcome::of(rendering, false)));
    }
    let Some(renderer) = &context.renderer else { return Ok(None) };
    let network = Subrequests::new(context, client, renderer, attempt.url());
    let request = RenderRequest {
        document: Some(document_for_browser(response.head(), bytes.to_vec(), media, encoding, &network)),
        time: source.fetch.timeout.saturating_sub(response.spent()).max(LEAST_TIME),
        ..request_for(context, attempt)
    };
    run(context, renderer, &request, network, http_request, attempt).await.map(Some)
}

/// Whether the browser is at the page before this one, in a listing whose `next` is clicked.
pub fn has_open_tab(context: &JobContext, attempt: &Attempt) -> bool {
    let Some(renderer) = context.renderer.as_ref().filter(|_| attempt.request.data.clicks.is_some()) else {
        return false;
    };
    renderer.browser.has_tab_for(clicked_page(attempt))
}

/// Gets a page by one click in the tab that [`has_open_tab`] has found.
pub async fn click_on(
    context: &JobContext,
    client: &OriginClient,
    http_request: &HttpRequest<'_>,
    attempt: Attempt,
    now: Timestamp,
) -> Result<Download, FetchError> {
    let lost = || Failure::new(Reason::BrowserFailed, "the tab has left its listing");
    let renderer = context.renderer.as_ref().ok_or_else(lost)?;
    let network = Subrequests::new(context, client, renderer, attempt.url());
    let outcome = run(context, renderer, &request_for(context, &attempt), network, http_request, &attempt).await?;
    let Outcome::Page(html, facts) = outcome else { return Err(lost().into()) };
    let body = Body::Whole(html.into(), Codings::default());
    Ok(Download { rendered: Some(facts), ..Download::of_html(attempt, body, now) })
}

/// Has the browser render a page, and archives the result.
async fn run(
    context: &JobContext,
    renderer: &Renderer,
    request: &RenderRequest<'_>,
    network: Subrequests<'_>,
    http_request: &HttpRequest<'_>,
    attempt: &Attempt,
) -> Result<Outcome, FetchError> {
    let rendering = renderer.browser.render(request, &network).await;
    let is_unauthorized = network.is_unauthorized();
    // What a page makes of a failed request may look just like "no results".
    let failed = network.into_doubt()?;
    let mut rendering = rendering.map_err(|failure| failed_step(failure, context, attempt, is_unauthorized))?;
    if let Rendering::Page(Snapshot { doubt, .. }) = &mut rendering {
        *doubt = failed.or(doubt.take()).map(|doubt| context.secrets.conceal_message(&doubt));
    }
    if let Some(recorder) = context.recorder() {
        recorder.rendering(http_request, attempt, &rendering).await?;
    }
    Ok(Outcome::of(rendering, is_unauthorized))
}

/// Gives the failure of a step its rule's name, and conceals its evidence. A wall explains it, and takes its place.
fn failed_step(failure: Failure, context: &JobContext, attempt: &Attempt, is_unauthorized: bool) -> Failure {
    let (Some(step), Some(seen), Some(rule)) = (&failure.fault, &failure.evidence, rule_for(context, attempt)) else {
        return failure;
    };
    let html = String::from_utf8_lossy(&seen.body);
    let asks_to_sign_in = is_unauthorized || block_page::is_sign_in(&html, attempt.url().as_url());
    let named = match block_page::challenge(&html) {
        Some(why) => Failure::new(Reason::Challenge, why),
        None if asks_to_sign_in && context.source.has_credentials() => {
            Failure::new(Reason::LoginRequired, "it asks for a login")
        }
        None => Checklist::new(&rule.name, None).name_failure(failure.clone(), step),
    };
    let body = context.secrets.conceal(Evidence::start_of(&seen.body));
    let evidence = Evidence {
        screenshot: seen.screenshot.clone(),
        ..Evidence::new(attempt.url(), Some(&rule.name), &body, seen.body.len())
    };
    Failure { rule: Some(rule.name.as_str().into()), evidence: Some(Arc::new(evidence)), ..named }
}

/// The response that the browser is given for a page that has been downloaded.
pub fn document_for_browser(
    head: &Head,
    body: Vec<u8>,
    media: Media,
    encoding: &'static Encoding,
    network: &Subrequests<'_>,
) -> SubrequestResponse {
    let mut document = subrequests::answer(head, body);
    let essence = if media == Media::Xhtml { "application/xhtml+xml" } else { "text/html" };
    document.status = StatusCode::OK;
    for name in [CONTENT_DISPOSITION, REFRESH, SET_COOKIE] {
        document.headers.remove(name);
    }
    if let Ok(content_type) = HeaderValue::try_from(format!("{essence}; charset={}", encoding.name())) {
        document.headers.insert(CONTENT_TYPE, content_type);
    }
    network.share_cookies(&mut document.headers);
    document
}

/// A request to render `url` under no rule. `page` is its canonical form.
pub fn plain_request<'a>(source: &Source, url: &'a Url, page: &CanonicalUrl) -> RenderRequest<'a> {
    RenderRequest {
        url,
        document: None,
        actions: &[],
        is_repeatable: true,
        awaited: Vec::new(),
        items: None,
        auto_scroll: None,
        paging: None,
        time: source.fetch.timeout,
        delay: source.fetch.delay_for(page),
        max_bytes: source.fetch.max_body,
        limits: source.fetch.limits(),
    }
}

/// The request to render an attempt's page as its rule says, but for its document.
fn request_for<'a>(context: &'a JobContext, attempt: &'a Attempt) -> RenderRequest<'a> {
    let source = &*context.source;
    let rule = rule_for(context, attempt);
    let mut request =
        RenderRequest { awaited: source.awaited(rule), ..plain_request(source, attempt.target(), attempt.url()) };
    let Some(rule) = rule else { return request };
    request.actions = &rule.actions;
    request.items = rule.items.as_ref().filter(|_| rule.format == Format::Html);
    // A monitor with a window wants only the start of a listing.
    if request.items.is_some() && !source.is_window() {
        request.auto_scroll = Some(AutoScroll { has_next: rule.next.is_some() });
    }
    if let Some(Next::Click(next)) = &rule.next {
        request.paging = Some(ClickPaging { next, page: clicked_page(attempt) });
    }
    request
}

fn clicked_page(attempt: &Attempt) -> ClickedPage {
    let data = attempt.data();
    let first = RequestData::from(RequestDataFields { clicks: None, ..(*data).clone() });
    ClickedPage { listing: first.identify(attempt.url()), clicks: data.clicks.unwrap_or(0) }
}
