//! Fetching an origin's robots.txt, by section 2.3 of RFC 9309.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use crate::crawl::context::JobContext;
use crate::fetch::{FetchError, HttpRequest, Meter, OriginAccess, OriginClient, Response};
use crate::model::failure::{Failure, Reason, RetryClass};
use crate::model::request::RedirectChain;
use crate::model::url::CanonicalUrl;
use crate::parse::robots::{MAX_BYTES, Robots};

/// Fetches and parses the robots.txt of `url`'s origin. `client` must be for that origin.
pub async fn fetch_robots(
    context: &JobContext,
    client: &OriginClient,
    url: &CanonicalUrl,
    resources: &mut impl Meter,
) -> Result<Robots, FetchError> {
    let location = Robots::location(url);
    // No answer at all is the host's own failure, and is reported as that.
    let response = client.perform(&HttpRequest::get(&location), Duration::ZERO).await?;
    let unavailable = |failure: Failure| {
        let reason =
            if failure.reason.retry_class() == RetryClass::Never { failure.reason } else { Reason::RobotsUnavailable };
        Failure { reason, detail: format!("robots.txt cannot be read: {}", failure.detail), ..failure }
    };
    follow(context, client, url, location, response, resources).await.map_err(|error| error.map_failure(unavailable))
}

async fn follow(
    context: &JobContext,
    client: &OriginClient,
    home: &CanonicalUrl,
    mut location: Url,
    mut response: Response,
    resources: &mut impl Meter,
) -> Result<Robots, FetchError> {
    let settings = &context.source.fetch;
    let mut chain = RedirectChain::default();
    loop {
        let next = match response.redirect() {
            Ok(None) => {
                return Ok(Robots::parse(
                    &response.start(MAX_BYTES as u64, resources).await?,
                    context.fetcher.user_agent(),
                ));
            }
            Ok(Some(next)) => CanonicalUrl::new(next.clone(), &[]).ok().map(|canonical| (next, canonical)),
            Err(failure) if failure.reason.retry_class() == RetryClass::Scheduled => return Err(failure.into()),
            Err(_) => None,
        };
        let spent = response.spent();
        response.discard().await;
        // A file that is missing or forbidden sets no rules. Nor does one behind endless redirects.
        let Some((next, canonical)) = next else { return Ok(Robots::default()) };
        if chain.push(&location, next.clone()).is_err() {
            return Ok(Robots::default());
        }
        let mut delay = settings.delay_for(&canonical);
        if canonical.host() != home.host() {
            delay = context.reserve_robots_redirect(canonical.host(), delay);
        }
        tokio::time::sleep(delay).await;
        response = if canonical.origin() == home.origin() {
            client.perform(&HttpRequest::get(&next), spent).await?
        } else {
            let route = OriginAccess {
                reach: context.reach_for(&canonical),
                named: false,
                http1_only: true,
                keeps_one_connection: false,
            };
            let elsewhere = context.fetcher.client_for(&next, route, Arc::default());
            let at = |failure: Failure| {
                Failure::new(failure.reason, format!("it redirects to {canonical}: {}", failure.detail))
            };
            elsewhere.perform(&HttpRequest::get(&next), spent).await.map_err(|error| error.map_failure(at))?
        };
        location = next;
    }
}
