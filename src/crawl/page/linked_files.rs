//! The documents and pictures on a page that a job saves or archives, beside the links that it follows.

use foldhash::HashSet;

use super::downloaded::{Download, ParsedBody};
use crate::crawl::context::JobContext;
use crate::files::is_document;
use crate::model::request::{Page, RequestKind};
use crate::model::request_data::NewRequest;
use crate::model::scope::same_site;
use crate::model::url::{CanonicalUrl, MAX_URL_BYTES};
use crate::parse::media::Media;
use crate::parse::page::resolve;
use crate::parse::requisites;

impl Download {
    /// Requests the files that the page links to or shows, if the job saves or archives them and would not fetch them
    /// otherwise.
    pub(super) fn add_linked_files(&self, parsed: &ParsedBody<'_>, context: &JobContext, page: &mut Page) {
        let source = &*context.source;
        let archives_requisites = context.archive.is_some() && source.wants_requisites();
        let follows_links = source.scope.reaches(self.attempt.request.depth.saturating_add(1)).is_ok();
        if source.files.is_none() && !(archives_requisites && follows_links) {
            return;
        }
        let patterns = source.files.as_ref().filter(|files| !files.patterns.is_empty());
        let is_matched = |url: &CanonicalUrl| patterns.is_some_and(|files| files.matches(url));
        let base = parsed.document.base(self.attempt.target(), parsed.encoding);
        let url_of = |href: &str| context.canonical(resolve(&base, href, parsed.encoding)?, self.attempt.target());
        let saves_all = source.saves_all_files();
        let mut wanted = Vec::new();
        // Most links are told to be pages by their spelling, which costs much less than parsing them.
        let hrefs = parsed.document.all_hrefs().iter().filter(|href| patterns.is_some() || is_document(href));
        for url in hrefs.filter_map(|href| url_of(href)) {
            let is_site_document = is_document(url.path()) && same_site(&page.url, &url);
            let is_saved = is_matched(&url) || saves_all && is_site_document;
            if follows_links && source.scope.contains(&context.roots(), &url).is_ok() {
                // As a link it would count towards `max_pages`, and might be held back by that.
                let is_read = source.is_monitor() || source.rule_for(&url).is_some_and(|rule| rule.pattern.is_some());
                if is_saved && is_site_document && source.scope.max_pages.is_some() && !is_read {
                    wanted.push(NewRequest::for_file(url, RequestKind::Requisite));
                }
            } else if is_saved {
                wanted.push(NewRequest::for_file(url, RequestKind::Requisite));
            } else if archives_requisites && follows_links && is_site_document {
                wanted.push(NewRequest::for_requisite(url));
            }
        }
        let apart: HashSet<_> = wanted.iter().map(|request| &request.url).collect();
        page.links.retain(|link| !apart.contains(&link.url));
        // An archive fetches what a page shows anyway, and it is saved then.
        if patterns.is_some() && !archives_requisites && parsed.media != Media::Other {
            let shown = requisites::of_page(parsed.text, parsed.media == Media::Xhtml);
            let urls = shown.iter().filter_map(|requisite| url_of(&requisite.href)).filter(is_matched);
            wanted.extend(urls.map(|url| NewRequest::for_file(url, RequestKind::Requisite)));
        }
        page.new_requests.extend(wanted.into_iter().filter(|request| {
            request.url.as_str().len() <= MAX_URL_BYTES
                && source.scope.not_excluded(&request.url).is_ok()
                && context.seen().depth_of(request.identity()).is_none()
        }));
    }
}
