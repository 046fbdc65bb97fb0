//! A page of a job that is signed in: noticing that its session has ended, and leaving alone the links that would end
//! it.

use url::Url;

use super::downloaded::{Download, ParsedBody};
use crate::crawl::context::JobContext;
use crate::model::failure::{Failure, Reason};
use crate::model::request::Page;
use crate::model::request_data::NewRequest;
use crate::model::url::CanonicalUrl;
use crate::parse::media::Media;
use crate::parse::page::resolve;
use crate::parse::{account, dom};
use crate::source::Login;

/// What a page offers to do with the account.
pub(super) struct AccountLinks<'a> {
    login: &'a Login,
    sign_out: Vec<CanonicalUrl>,
    /// Whether it links to the login, and has no way to sign out.
    is_for_a_guest: bool,
}

impl Download {
    /// Finds a page's account links, if its job has a login. Fails if the page only refreshes to the login.
    pub(super) fn account_links<'a>(
        &self,
        parsed: &ParsedBody<'_>,
        context: &'a JobContext,
    ) -> Result<Option<AccountLinks<'a>>, Failure> {
        let Some(login) = context.source.login.as_ref().filter(|_| parsed.media != Media::Other) else {
            return Ok(None);
        };
        let target = self.attempt.target();
        let (refresh, mut links) = parsed.document.links(target, parsed.encoding);
        let tree = dom::parse_within(parsed.text, context.source.fetch.limits())?;
        let controls: Vec<_> = account::sign_out_controls(tree.root()).collect();
        if controls.is_empty() && parsed.document.anchors <= 1 && refresh.is_some_and(|url| login.is_at(&url)) {
            return Err(Failure::new(Reason::LoginRequired, "it refreshes to the sign-in form"));
        }
        let base = parsed.document.base(target, parsed.encoding);
        let hrefs = controls.iter().filter_map(|control| control.attr("href"));
        let urls = hrefs.filter_map(|href| context.canonical(resolve(&base, href, parsed.encoding)?, target));
        let is_for_a_guest = controls.is_empty() && links.any(|url| login.is_at(&url));
        Ok(Some(AccountLinks { login, sign_out: urls.collect(), is_for_a_guest }))
    }
}

impl AccountLinks<'_> {
    /// Puts a failed check down to the session, if this is a guest's page.
    pub(super) fn explain(&self, failure: Failure) -> Failure {
        if !self.is_for_a_guest || failure.fault.is_none() || !failure.reason.is_rule_failure() {
            return failure;
        }
        let detail = format!("{}; the page offers to sign in", failure.detail);
        Failure { reason: Reason::LoginRequired, detail, ..failure }
    }

    /// Removes the links that would sign the job out, or only show the form.
    pub(super) fn remove_from(&self, page: &mut Page) {
        let is_about_the_login = |url: &Url| self.login.is_at(url) || account::looks_like_sign_out(url);
        let is_safe = |url: &CanonicalUrl| !is_about_the_login(url.as_url()) && !self.sign_out.contains(url);
        page.links.retain(|link| is_safe(&link.url));
        let is_needed = |request: &NewRequest| {
            request.data.is_for_details() || request.meta.as_ref().is_some_and(|meta| meta.pagination.is_some())
        };
        page.new_requests.retain(|request| is_needed(request) || is_safe(&request.url));
    }
}
