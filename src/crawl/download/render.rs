//! Rendering a downloaded page in the browser, or replaying its rendering from an archive.

use std::time::Duration;

use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, REFRESH, SET_COOKIE};
use http::{HeaderValue, StatusCode};

use super::subrequests;
use super::subrequests::Subrequests;
use crate::crawl::archiving::Recorder;
use crate::crawl::context::JobContext;
use crate::crawl::page::{Download, rule_for};
use crate::fetch::browser::{RenderRequest, Rendering, ScrollTarget};
use crate::fetch::{Body, FetchError, HttpRequest, OriginClient, Response};
use crate::model::failure::{Evidence, Failure, Reason};
use crate::model::request::RequestKind;
use crate::parse::block_page;
use crate::parse::charset::{self, Hints};
use crate::parse::media::Media;
use crate::source::{Format, Rule, Source};

/// The least time that a page gets in the browser, even if downloading it used up the timeout.
const LEAST_TIME: Duration = Duration::from_secs(1);

/// Renders a downloaded page. Returns `None` if it is not one for a browser, such as a sitemap or an image.
pub async fn render(
    context: &JobContext,
    client: &OriginClient,
    http_request: &HttpRequest<'_>,
    response: &Response,
    download: &Download,
) -> Result<Option<Rendering>, FetchError> {
    let attempt = &download.attempt;
    let source = &*context.source;
    let Body::Whole(bytes, codings) = &download.body else { return Ok(None) };
    let bytes = codings.decode(bytes, source.fetch.max_body)?;
    let media = Media::of(&download.content_type).sniff(&bytes);
    if media == Media::Other || matches!(attempt.request.kind, RequestKind::Sitemap | RequestKind::Requisite) {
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
    let Some(renderer) = &context.renderer else {
        let Some(replay) = &context.replay else { return Ok(None) };
        return replay.rendering(http_request, attempt, source.fetch.max_body).await.map(Some);
    };

    let network = Subrequests::new(context, client, &renderer.cache, attempt.url());
    let mut document = subrequests::answer(response.head(), bytes.to_vec());
    let essence = if media == Media::Xhtml { "application/xhtml+xml" } else { "text/html" };
    document.status = StatusCode::OK;
    for name in [CONTENT_DISPOSITION, REFRESH, SET_COOKIE] {
        document.headers.remove(name);
    }
    if let Ok(content_type) = HeaderValue::try_from(format!("{essence}; charset={}", encoding.name())) {
        document.headers.insert(CONTENT_TYPE, content_type);
    }
    network.share_cookies(&mut document.headers);
    let assignment = RenderRequest {
        url: attempt.target(),
        document,
        awaited: source.awaited(rule_for(context, attempt)).into_iter().map(crate::source::Selector::css).collect(),
        listing: listing_of(rule_for(context, attempt), source),
        time: source.fetch.timeout.saturating_sub(response.spent()).max(LEAST_TIME),
        max_bytes: source.fetch.max_body,
    };
    let rendering = renderer.browser.render(&assignment, &network).await;
    // What a page makes of a failed request may look just like "no results".
    let failed = network.into_doubt()?;
    let mut rendering = rendering?;
    if let Rendering::Page { doubt, .. } = &mut rendering {
        *doubt = failed.or(doubt.take()).map(|doubt| context.secrets.conceal_message(&doubt));
    }
    if let Some(writer) = &context.archive {
        Recorder { source, secrets: &context.secrets, writer }.rendering(http_request, &rendering).await?;
    }
    Ok(Some(rendering))
}

/// The listing that the browser must scroll through, if any. A monitor with a window wants only its start.
fn listing_of<'a>(rule: Option<&'a Rule>, source: &Source) -> Option<ScrollTarget<'a>> {
    let rule = rule.filter(|rule| rule.format == Format::Html && !source.is_window())?;
    Some(ScrollTarget { items: rule.items.as_ref()?.css(), has_next: rule.next.is_some() })
}
