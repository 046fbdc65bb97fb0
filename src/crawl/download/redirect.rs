//! Deciding whether a redirect may be followed.

use url::Url;

use crate::crawl::context::JobContext;
use crate::crawl::page::{file_named_by, is_redirect_of_a_file};
use crate::crawl::scheduler::{Attempt, Hop};
use crate::fetch::{OriginClient, Response};
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::model::url::{CanonicalUrl, MAX_URL_BYTES};
use crate::parse::block_page;

/// Checks a redirect against the job's scope.
pub fn check_redirect(
    context: &JobContext,
    client: &OriginClient,
    attempt: &Attempt,
    response: &Response,
    mut exact: Url,
) -> Result<Hop, Failure> {
    let scope = &context.source.scope;
    let request = &attempt.request;
    let http_status = response.status();
    // A browser takes its route along, when a server redirects it.
    if http_status >= 300 {
        exact.set_fragment(attempt.url().as_url().fragment());
    }
    let refuse = |reason, why: String| {
        let how = if http_status < 300 { "in the browser it navigates".into() } else { format!("HTTP {http_status}") };
        let detail = format!("{how} to {}, but {why}", clip(exact.as_str(), 200));
        Failure::new(reason, detail).with_status(http_status)
    };
    if exact.as_str().len() > MAX_URL_BYTES {
        return Err(refuse(Reason::InvalidUrl, format!("that is longer than {MAX_URL_BYTES} bytes")));
    }
    let to = CanonicalUrl::new(exact.clone(), &scope.strip_params)
        .map_err(|error| refuse(Reason::OutOfScope, format!("that is {error}")))?;
    let named_rule = request.meta.as_ref().and_then(|meta| context.source.rule(meta.rule.as_deref()?));
    let to = context.source.with_route_if_rendered(to, exact.as_str(), named_rule);
    let first = attempt.first(&scope.strip_params);
    let is_sign_in = block_page::looks_like_sign_in(&exact) && !block_page::looks_like_sign_in(first.as_url());
    if let Some(login) = &context.source.login
        && (is_sign_in || login.is_at(&exact) && !login.is_at(first.as_url()))
        // A sign-in service sends a visitor who is signed in back to the site, so a second time it is followed.
        && (to.origin() == request.url.origin() || attempt.resends_for_login == 0)
    {
        return Err(refuse(Reason::LoginRequired, "that is a sign-in page".into()));
    }
    if to != request.url && to != first {
        let admitted = scope.admits_hop(&context.roots(), request.kind, &first, &to);
        // Skipping it as a stray link would hide that a session has run out.
        let is_login_wall = is_sign_in && (request.kind.is_required() || context.source.has_credentials());
        match admitted {
            Ok(()) => {}
            Err(_) if scope.not_excluded(&to).is_ok() && is_redirect_of_a_file(context, attempt, &to) => {}
            Err(_) if is_login_wall => return Err(refuse(Reason::LoginRequired, "that is a sign-in page".into())),
            Err(rejection) => return Err(refuse(Reason::OutOfScope, rejection.to_string())),
        }
    }
    if to.origin() != request.url.origin() && context.sign_in_pages.is_known_wall(&exact) {
        let why = "that is a sign-in form; give the source fresh cookies or headers";
        return Err(refuse(Reason::LoginRequired, why.into()));
    }
    // A redirect to a known URL need not be followed, unless it may depend on a session or its page is required.
    let is_plain = (matches!(http_status, 301 | 308) || !client.has_cookies_for(&exact))
        && !request.kind.is_required()
        && !is_sign_in;
    let is_new_to_chain = to != request.url && exact == *to.as_url() && !attempt.chain.0.contains(&exact);
    let is_known = is_plain && is_new_to_chain && context.seen().depth_of(to.fingerprint()).is_some();
    let root = scope.root_for_hop(request.kind, &first, &to);
    let file = file_named_by(attempt, &context.source);
    Ok(Hop { to, exact, http_status, spent: response.spent(), root, is_known, file })
}
