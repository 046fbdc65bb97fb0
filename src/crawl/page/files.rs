//! Which responses a job saves as files, and the further files that a page leads to.

use foldhash::HashSet;
use serde_json::Value;

use super::downloaded::{Download, ParsedBody};
use crate::crawl::context::JobContext;
use crate::crawl::scheduler::Attempt;
use crate::files::{NameHints, download_name, is_document, is_named_as_binary, is_named_as_page, markdown_name};
use crate::model::failure::{Failure, Reason};
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::{Page, RequestKind, SavedFile};
use crate::model::request_data::{NewRequest, Object, RequestData, RequestDataFields};
use crate::model::scope::same_site;
use crate::model::text::{clip, plain_json};
use crate::model::url::{CanonicalUrl, Fingerprint, MAX_URL_BYTES};
use crate::parse::media::Media;
use crate::parse::page::resolve;
use crate::parse::{block_page, requisites};
use crate::source::{Files, Preset, Rule, Source};

/// A response that is to be saved.
pub struct WantedFile<'a> {
    pub files: &'a Files,
    /// The URL that it is named after.
    url: CanonicalUrl,
    request: Fingerprint,
    pub found_at: CanonicalUrl,
    is_beside_markdown: bool,
}

impl<'a> WantedFile<'a> {
    /// Whether the job saves the response to this attempt. `is_page` is what its headers say of it.
    pub fn of(context: &'a JobContext, attempt: &Attempt, is_page: bool) -> Option<Self> {
        let source = &*context.source;
        let files = source.files.as_ref()?;
        let saves_all = attempt.request.kind.is_page() && source.saves_all_files();
        let is_named = |url: &CanonicalUrl| files.matches(url) || saves_all && is_document(url.path());
        let url = (attempt.request.data.file.clone())
            .or_else(|| urls_of(attempt, source).find(is_named))
            .or_else(|| (saves_all && !is_page).then(|| attempt.url().clone()))?;
        let request = identity_of_content(&url, &attempt.data());
        Some(Self { files, url, request, found_at: attempt.url().clone(), is_beside_markdown: source.saves_markdown() })
    }

    /// Whether its URL promises a kind of file that is not text, such as a PDF or a picture.
    pub fn is_named_as_binary(&self) -> bool {
        is_named_as_binary(&self.url)
    }

    pub fn named(&self, hints: NameHints<'_>) -> SavedFile {
        let name = download_name(&self.url, self.request, hints, self.is_beside_markdown);
        SavedFile { key: self.files.key(self.request), name, unwritten: None }
    }

    /// Fails if a page has come where a file was meant, as a site's error page or its sign-in form may.
    fn check_page(&self, html: &str, is_read: bool) -> Result<(), Failure> {
        let may_be_a_page =
            is_named_as_page(&self.url) || self.files.matches(&self.url) && !is_document(self.url.path());
        // A page that is read as well gets this check with its rule's.
        if let Some(why) = block_page::interstitial(html).filter(|_| !may_be_a_page || !is_read) {
            Err(Failure::new(Reason::Challenge, why))
        } else if may_be_a_page {
            Ok(())
        } else if block_page::is_sign_in(html, self.found_at.as_url()) {
            Err(Failure::new(Reason::LoginRequired, "it gives a sign-in form in place of the file"))
        } else {
            let why =
                "it gives a web page in place of a file; `exclude` it, or see the page with `holdfast why URL -o`";
            Err(Failure::new(Reason::CheckFailed, why))
        }
    }
}

/// The URLs that an attempt has been to, from the first.
fn urls_of(attempt: &Attempt, source: &Source) -> impl Iterator<Item = CanonicalUrl> {
    let hops = attempt.chain.0.iter().filter_map(|url| CanonicalUrl::new(url.clone(), &source.scope.strip_params).ok());
    hops.chain([attempt.url().clone()])
}

/// Whether a redirect belongs to a document that the job saves or archives. That may be kept anywhere, so the scope does
/// not apply.
pub fn is_redirect_of_a_document(context: &JobContext, attempt: &Attempt, to: &CanonicalUrl) -> bool {
    let source = &*context.source;
    let is_archived = source.wants_requisites() || source.origin.is_some();
    let keeps_all = source.saves_all_files() || is_archived && attempt.request.kind == RequestKind::Discovered;
    let is_kept = |url: CanonicalUrl| {
        is_document(url.path()) && (keeps_all || source.files.as_ref().is_some_and(|files| files.matches(&url)))
    };
    urls_of(attempt, source).chain([to.clone()]).any(is_kept)
}

/// The identity of a request, without the data that only passes through it into records.
fn identity_of_content(url: &CanonicalUrl, data: &RequestData) -> Fingerprint {
    let RequestDataFields { payload, repeat, clicks, .. } = (**data).clone();
    RequestData::from(RequestDataFields { payload, repeat, clicks, ..RequestDataFields::default() }).identify(url)
}

impl Download {
    /// Gives the page a copy of its body to save, if the job wants that.
    pub(super) fn add_own_copy(&self, bytes: &[u8], context: &JobContext, page: &mut Page) -> Result<(), Failure> {
        let media = Media::of(&self.content_type).sniff(bytes);
        let Some(wanted) = WantedFile::of(context, &self.attempt, media != Media::Other) else { return Ok(()) };
        if media != Media::Other {
            wanted.check_page(&String::from_utf8_lossy(bytes), self.attempt.request.kind.is_page())?;
        }
        let hints = NameHints { content_disposition: "", found_at: &wanted.found_at, content_type: &self.content_type };
        page.files.push(SavedFile { unwritten: Some(context.secrets.conceal(bytes)), ..wanted.named(hints) });
        Ok(())
    }

    /// Requests the files that the page's records name, and gives it an article's Markdown to save.
    pub(super) fn add_files_of_records(&self, rule: Option<&Rule>, context: &JobContext, page: &mut Page) {
        let source = &*context.source;
        let Some((files, rule)) = source.files.as_ref().zip(rule) else { return };
        let mut urls = Vec::new();
        for record in &page.records {
            let mut fields: Object = serde_json::from_str(&record.fields).unwrap_or_default();
            urls.extend(source.file_values(Some(&rule.name), &mut fields).into_iter().map(|(url, _)| url));
            if rule.extract == Some(Preset::Article)
                && let Some(document) = markdown_document(&page.url, &fields)
            {
                let request = identity_of_content(&page.url, &self.attempt.data());
                let name = markdown_name(&page.url, request);
                let key = files.key(Fingerprint::of(name.as_bytes()));
                page.files.push(SavedFile { key, name, unwritten: Some(context.secrets.conceal(document.as_bytes())) });
            }
        }
        let (urls, excluded): (Vec<_>, Vec<_>) =
            urls.into_iter().partition(|url| source.scope.not_excluded(url).is_ok());
        page.new_requests.extend(urls.into_iter().map(|url| NewRequest::for_file(url, RequestKind::File)));
        page.omissions.extend(Omission::of_all(OmissionReason::Excluded, &excluded, |url| {
            format!("the file {} is excluded", clip(url.as_str(), 200))
        }));
    }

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

/// An article's Markdown, after a YAML front matter that says what it is and where it is from.
fn markdown_document(url: &CanonicalUrl, fields: &Object) -> Option<String> {
    let markdown = fields.get("markdown")?.as_str()?;
    let mut lines = vec!["---".into(), format!("url: {}", Value::from(url.as_str()))];
    for name in ["title", "author", "published", "language"] {
        if let Some(value) = fields.get(name).filter(|value| !value.is_null()) {
            lines.push(format!("{name}: {}", plain_json(&value.to_string())));
        }
    }
    Some(format!("{}\n---\n\n{markdown}\n", lines.join("\n")))
}
