//! Turning a sitemap's entries into requests.

use super::downloaded::Download;
use super::soft_error::Confidence;
use crate::crawl::context::JobContext;
use crate::model::failure::Failure;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::{Page, RequestKind};
use crate::model::request_data::NewRequest;
use crate::model::scope::Roots;
use crate::parse::media::Media;
use crate::parse::sitemap;

impl Download {
    /// Adds the sitemap's entries to the page. If it cannot be parsed, it may be a challenge or a sign-in form instead.
    pub(super) fn read_sitemap(
        &self,
        bytes: &[u8],
        media: Media,
        context: &JobContext,
        page: &mut Page,
    ) -> Result<(), Failure> {
        let Err(failure) = self.add_sitemap_entries(bytes, context, page) else { return Ok(()) };
        if media != Media::Other
            && let Some(block) = self.detect_block(&String::from_utf8_lossy(bytes), Confidence::RuleFailed, context)
        {
            return Err(block);
        }
        Err(failure)
    }

    fn add_sitemap_entries(&self, bytes: &[u8], context: &JobContext, page: &mut Page) -> Result<(), Failure> {
        let found = sitemap::read(bytes, self.attempt.target())?;
        let sitemaps = found.sitemaps.into_iter().map(|url| (url, RequestKind::Sitemap));
        let pages = found.pages.into_iter().map(|url| (url, RequestKind::Mapped));
        for (url, kind) in sitemaps.chain(pages) {
            let Some(url) = context.canonical(url, self.attempt.target()) else { continue };
            let entry = NewRequest::plain(url, kind);
            if context.source.scope.admits(&Roots::default(), &entry.url, entry.kind, 0).is_ok() {
                page.new_requests.push(entry);
            }
        }
        page.has_links = true;
        if found.unusable > 0 {
            let why = "some of its entries are not URLs; to accept that, add unusable_entry to `tolerate`";
            page.omissions.push(Omission::new(OmissionReason::UnusableEntry, found.unusable, why));
        }
        Ok(())
    }
}
