//! Trying a source's rules on one page, by the path that a crawl takes but with no store.

use std::sync::Arc;
use std::time::SystemTime;

use super::context::{JobContext, WorkerEnvironment};
use super::download::{DownloadResult, ParseLimiter, download, fetch_robots, use_session};
use super::page::{CheckReport, Download, rule_for};
use super::scheduler::Attempt;
use crate::extract::SamplePage;
use crate::fetch::{Body, CookieFile, FetchError, Jar, OriginAccess, SetupError};
use crate::model::failure::{Failure, Reason};
use crate::model::request::{Page, Request};
use crate::model::request_data::NewRequest;
use crate::model::scope::Root;
use crate::model::url::CanonicalUrl;
use crate::parse::compression::Codings;
use crate::source::Source;

/// Fetches and reads single pages for `check`, `init` and `repair`.
pub struct Inspector {
    context: JobContext,
    jar: Arc<Jar>,
}

/// The result of reading one page.
pub struct Inspection {
    /// The page's URL, after any redirects.
    pub url: CanonicalUrl,
    pub rule: Option<String>,
    pub findings: CheckReport,
    pub result: Result<Page, Failure>,
}

impl Inspector {
    pub fn new(
        source: Source,
        local: &WorkerEnvironment,
        cookies: Option<CookieFile>,
        page: &NewRequest,
    ) -> Result<Self, SetupError> {
        let context = JobContext::new(Arc::new(source), local)?;
        let jar = Arc::<Jar>::default();
        context.add_roots(context.source.start.iter().map(|start| &start.url).chain([&page.url]).map(Root::of));
        if let Some(file) = cookies.as_ref().filter(|file| file.has_expired()) {
            tracing::warn!("every cookie in {} has expired, so this is what a guest sees", file.name);
        }
        let site = crate::fetch::site_of(page.url.as_url());
        jar.load(cookies.and_then(|mut file| file.by_site.remove(site)).unwrap_or_default());
        Ok(Self { context, jar })
    }

    /// Reads a local file as if it were the page. Its body is taken to be in the format that the rule expects.
    pub fn read_file(&self, page: NewRequest, body: Vec<u8>) -> Inspection {
        let body = Body::Whole(body, Codings::default());
        self.read(Download::of_html(Attempt::new(Request::unstored(page)), body, SystemTime::now().into()))
    }

    pub fn read(&self, download: Download) -> Inspection {
        let url = download.attempt.url().clone();
        let mut findings = CheckReport::default();
        let rule = rule_for(&self.context, &download.attempt).map(|rule| rule.name.clone());
        Inspection { url, rule, result: download.read(&self.context, Some(&mut findings)), findings }
    }

    /// Downloads a page, following its redirects. It obeys robots.txt and the delay, and does not retry.
    pub async fn fetch(&self, page: NewRequest) -> Result<Download, Failure> {
        self.follow(Attempt::new(Request::unstored(page))).await.map_err(FetchError::into_failure)
    }

    /// Downloads a page for rules to be tried on, with the next page that its `Link` header names. It fails for a
    /// challenge or a sign-in form.
    pub async fn sample(&self, page: NewRequest) -> Result<(SamplePage, Option<CanonicalUrl>), Failure> {
        let download = self.fetch(page).await?;
        let source = &self.context.source;
        let url = download.attempt.url().clone();
        let Body::Whole(bytes, codings) = &download.body else {
            return Err(Failure::new(Reason::CheckFailed, "it is not a page"));
        };
        let bytes = codings.decode(bytes, self.context.body_limit(&download.attempt.request))?;
        let href = download.paging_headers.as_ref().and_then(|headers| headers.next.as_ref());
        let next = href.and_then(|href| CanonicalUrl::new(url.as_url().join(href).ok()?, &[]).ok());
        let bytes = self.context.secrets.conceal(&bytes);
        let page = SamplePage::new(url, &bytes, &download.content_type, download.rendered.is_some(), source);
        match self.read(download).result {
            Err(failure) if matches!(failure.reason, Reason::Challenge | Reason::LoginRequired) => Err(failure),
            _ => Ok((page, next)),
        }
    }

    async fn follow(&self, mut attempt: Attempt) -> Result<Download, FetchError> {
        let context = &self.context;
        let settings = &context.source.fetch;
        let (parse_limiter, _) = ParseLimiter::new();
        let mut rules = None;
        loop {
            let url = attempt.url().clone();
            let mut resources = parse_limiter.resources(false);
            let route = OriginAccess {
                reach: context.reach_for(&url),
                named: url.origin() == attempt.request.url.origin(),
                http1_only: false,
                keeps_one_connection: false,
            };
            let client = context.fetcher.client_for(url.as_url(), route, self.jar.clone());
            if settings.robots && rules.as_ref().is_none_or(|(origin, _)| origin != url.origin()) {
                rules = Some((url.origin().to_owned(), fetch_robots(context, &client, &url, &mut resources).await?));
            }
            if let Some(rule) = rules.as_ref().and_then(|(_, robots)| robots.forbids(attempt.target())) {
                return Err(Failure::new(Reason::RobotsDenied, format!("robots.txt says Disallow: {rule}")).into());
            }
            use_session(context, &client, &url, &resources.is_long_running).await?;
            tokio::time::sleep(settings.delay_for(&url)).await;
            match download(context, &client, attempt.clone(), &mut resources, SystemTime::now().into()).await? {
                DownloadResult::Page(download) => return Ok(download),
                DownloadResult::Redirect(hop) => attempt.follow(hop)?,
                DownloadResult::Refetch(comparison) => attempt.comparison = comparison,
            }
        }
    }
}
