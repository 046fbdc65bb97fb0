//! Requesting a page's requisites: the images, styles, scripts and frames that it needs to replay from an archive.

use encoding_rs::Encoding;
use url::Url;

use super::downloaded::{Download, ParsedBody};
use crate::crawl::context::JobContext;
use crate::model::failure::Failure;
use crate::model::request::{Page, RequestKind};
use crate::model::request_data::NewRequest;
use crate::model::url::{CanonicalUrl, MAX_URL_BYTES};
use crate::parse::bounded::too_complex;
use crate::parse::charset::{self, Hints};
use crate::parse::media::{Media, essence};
use crate::parse::page::{Document, MAX_LINKS, check_base, resolve};
use crate::parse::requisites::{self, Requisite};

/// How many steps from its page a requisite may be. A frame's style sheet may import another, which names a font.
const MAX_NESTING: u32 = 6;

pub fn is_style_sheet(content_type: &str) -> bool {
    essence(content_type).as_deref() == Some("text/css")
}

impl Download {
    /// Requests an ordinary page's requisites, if the job archives them.
    pub(super) fn add_page_requisites(
        &self,
        parsed: &ParsedBody<'_>,
        context: &JobContext,
        page: &mut Page,
    ) -> Result<(), Failure> {
        if parsed.requisites.is_empty() {
            return Ok(());
        }
        let base = parsed.document.base(self.attempt.target(), parsed.encoding);
        self.add_requisites(&parsed.requisites, &base, parsed.encoding, context, page)
    }

    /// Reads a requisite for its own requisites. It gives no record and no links.
    pub(super) fn read_requisite(&self, bytes: &[u8], context: &JobContext, page: &mut Page) -> Result<(), Failure> {
        let media = Media::of(&self.content_type).sniff(bytes);
        let is_css = is_style_sheet(&self.content_type);
        if media == Media::Other && !is_css {
            return Ok(());
        }
        if self.attempt.request.depth >= MAX_NESTING {
            page.note = Some(format!(
                "the files that it loads were not fetched, since it is already {MAX_NESTING} levels below its page"
            ));
            return Ok(());
        }
        let (text, encoding) = charset::decode(bytes, Hints { content_type: &self.content_type, ..Hints::default() });
        if is_css {
            return self.add_requisites(
                &requisites::of_style(&text),
                self.attempt.target(),
                encoding_rs::UTF_8,
                context,
                page,
            );
        }
        let base = Document::read(&text, media == Media::Xhtml, context.source.fetch.limits())?
            .base(self.attempt.target(), encoding);
        self.add_requisites(&requisites::of_page(&text, media == Media::Xhtml), &base, encoding, context, page)
    }

    fn add_requisites(
        &self,
        found: &[Requisite],
        base: &Url,
        encoding: &'static Encoding,
        context: &JobContext,
        page: &mut Page,
    ) -> Result<(), Failure> {
        let max_files = context.source.fetch.limits().scale(MAX_LINKS);
        check_base(base.as_str().len(), found.len(), context.source.fetch.limits())?;
        let request = &self.attempt.request;
        let scope = &context.source.scope;
        let mut distinct = foldhash::HashSet::default();
        let follows_links =
            request.kind != RequestKind::Requisite && scope.reaches(request.depth.saturating_add(1)).is_ok();
        let is_followed = |url: &CanonicalUrl| follows_links && scope.contains(&context.roots(), url).is_ok();
        for Requisite { href, is_frame } in found {
            let Some(url) = resolve(base, href, encoding).and_then(|url| context.canonical(url, self.attempt.target()))
            else {
                continue;
            };
            let is_wanted = url.as_str().len() <= MAX_URL_BYTES
                && scope.not_excluded(&url).is_ok()
                && !(*is_frame && is_followed(&url));
            let new_request = NewRequest::for_requisite(url);
            let identity = new_request.identity();
            if is_wanted && distinct.insert(identity) && context.seen().depth_of(identity).is_none() {
                page.new_requests.push(new_request);
            }
            if distinct.len() > max_files {
                return Err(too_complex(format_args!("it needs more than {max_files} other files")));
            }
        }
        Ok(())
    }
}
