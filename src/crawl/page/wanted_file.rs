//! Which responses a job saves as files, and under which names.

use super::downloaded::Download;
use crate::crawl::context::JobContext;
use crate::crawl::scheduler::Attempt;
use crate::files::{NameHints, download_name, is_document, is_named_as_page};
use crate::model::failure::{Failure, Reason};
use crate::model::request::{Page, RequestKind, SavedFile};
use crate::model::request_data::{RequestData, RequestDataFields};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::block_page;
use crate::parse::media::Media;
use crate::source::{Files, Source};

/// A response that is to be saved.
pub struct WantedFile<'a> {
    pub files: &'a Files,
    /// The URL that it is named after.
    pub url: CanonicalUrl,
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
        let url = (attempt.request.data.file.clone())
            .or_else(|| file_named_by(attempt, source))
            .or_else(|| (saves_all && !is_page).then(|| attempt.url().clone()))?;
        let request = identity_of_content(&url, &attempt.data());
        Some(Self { files, url, request, found_at: attempt.url().clone(), is_beside_markdown: source.saves_markdown() })
    }

    pub fn named(&self, hints: NameHints<'_>) -> SavedFile {
        let name = download_name(&self.url, self.request, hints, self.is_beside_markdown);
        SavedFile { key: self.files.key(self.request), name, unwritten: None }
    }

    /// Fails if a page has come where a file was meant, as a site's error page or its sign-in form may.
    fn check_page(&self, html: &str, is_read: bool) -> Result<(), Failure> {
        let may_be_a_page =
            is_named_as_page(&self.url) || self.files.matches(&self.url) && !is_document(self.url.path());
        if may_be_a_page && is_read {
            // It gets the checks of any page.
            Ok(())
        } else if let Some(why) = block_page::interstitial(html) {
            Err(Failure::new(Reason::Challenge, why))
        } else if block_page::is_sign_in(html, self.found_at.as_url()) {
            Err(Failure::new(Reason::LoginRequired, "it gives a sign-in form in place of the file"))
        } else if may_be_a_page {
            Ok(())
        } else {
            let why =
                "it gives a web page in place of a file; `exclude` it, or see the page with `holdfast why URL -o`";
            Err(Failure::new(Reason::CheckFailed, why))
        }
    }
}

/// The first of the URLs that an attempt has been to which names a file that the job saves.
pub fn file_named_by(attempt: &Attempt, source: &Source) -> Option<CanonicalUrl> {
    let files = source.files.as_ref()?;
    let saves_all = attempt.request.kind.is_page() && source.saves_all_files();
    urls_of(attempt, source).find(|url| files.matches(url) || saves_all && is_document(url.path()))
}

/// The URLs that an attempt has been to, from the first.
fn urls_of(attempt: &Attempt, source: &Source) -> impl Iterator<Item = CanonicalUrl> {
    let hops = attempt.chain.0.iter().filter_map(|url| CanonicalUrl::new(url.clone(), &source.scope.strip_params).ok());
    hops.chain([attempt.url().clone()])
}

/// Whether a redirect belongs to a file that the job saves or archives. That may be kept anywhere, so the scope does
/// not apply.
pub fn is_redirect_of_a_file(context: &JobContext, attempt: &Attempt, to: &CanonicalUrl) -> bool {
    let source = &*context.source;
    let is_archived = source.wants_requisites() || source.origin.is_some();
    let keeps_all = source.saves_all_files() || is_archived && attempt.request.kind == RequestKind::Discovered;
    let is_kept = |url: CanonicalUrl| {
        keeps_all && is_document(url.path()) || source.files.as_ref().is_some_and(|files| files.matches(&url))
    };
    urls_of(attempt, source).chain([to.clone()]).any(is_kept)
}

/// The identity of a request, without the data that only passes through it into records.
pub(super) fn identity_of_content(url: &CanonicalUrl, data: &RequestData) -> Fingerprint {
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
}
