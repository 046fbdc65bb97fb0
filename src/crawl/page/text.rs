//! Reading a page's text for a monitor that has no rules, and refusing a page whose text would be false news.

use super::downloaded::Download;
use super::error_page::reason_for_title;
use super::soft_error::is_home_of;
use crate::crawl::context::JobContext;
use crate::extract::page_text;
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::parse::media::Media;
use crate::parse::{block_page, charset, dom, pdf, readable};

/// The longest text that is taken for an error page by its first line.
const MAX_ERROR_PAGE_BYTES: usize = 500;

impl Download {
    /// The page's text, if its job compares that. A picture has none, and nor has a PDF of pictures.
    pub(super) fn read_text(
        &self,
        bytes: &[u8],
        title: Option<&str>,
        context: &JobContext,
    ) -> Result<Option<String>, Failure> {
        let source = &*context.source;
        let kind = self.attempt.request.kind;
        let is_wanted = source.text_field().is_some() && kind.is_page();
        let Some(watch) = source.watch.as_ref().filter(|_| is_wanted) else { return Ok(None) };
        let limits = source.fetch.limits();
        if pdf::is_pdf(bytes) {
            return Ok(Some(pdf::text(bytes, limits)?).filter(|text| !text.is_empty()));
        }
        let (body, _) = charset::decode(bytes, self.charset_hints(bytes, None, context));
        let text = match Media::of(&self.content_type).sniff(bytes) {
            Media::Xhtml => page_text(&dom::xhtml_as_html(&body), watch, limits)?,
            Media::Html => page_text(&body, watch, limits)?,
            _ if body.contains('\0') => return Ok(None),
            _ if self.content_type.contains("pdf") => {
                return Err(Failure::new(Reason::CheckFailed, "it is sent as a PDF, and is none"));
            }
            _ => {
                limits.check_json(body.as_bytes())?;
                readable::of_file(&body)
            }
        };
        if kind.is_required() {
            self.check_text(&text, &body, title, context)?;
        }
        Ok(Some(String::from_utf8_lossy(&context.secrets.conceal(text.as_bytes())).into()))
    }

    /// Fails if the page is blank, is an error page or a sign-in form, or has been replaced by its site's home page.
    fn check_text(&self, text: &str, html: &str, title: Option<&str>, context: &JobContext) -> Result<(), Failure> {
        let url = self.attempt.url();
        let first = self.redirected_from(context);
        if first.as_ref().is_some_and(|first| is_home_of(first, url)) {
            return Err(Failure::new(Reason::NotFound, "it redirects to the site's home page"));
        }
        // What `select` finds may well be empty, or say that something is unavailable.
        let is_whole = context.source.watch.as_ref().is_some_and(|watch| watch.select.is_empty());
        let asked_for = first.as_ref().unwrap_or(url).as_url();
        if is_whole && !block_page::looks_like_sign_in(asked_for) && block_page::is_sign_in(html, url.as_url()) {
            return Err(Failure::new(
                Reason::LoginRequired,
                "it is a sign-in form; to watch that form, give it a `select`",
            ));
        }
        let opening = text.lines().next().filter(|_| is_whole && text.len() <= MAX_ERROR_PAGE_BYTES);
        for words in title.into_iter().chain(opening) {
            if let Some(reason) = reason_for_title(words, url, first.is_some()) {
                return Err(Failure::new(reason, format!("it is an error page, which says \"{}\"", clip(words, 100))));
            }
        }
        if is_whole && text.is_empty() && (title.is_none() || html.contains("<script")) {
            let advice =
                if self.rendered.is_some() { "" } else { "; if a script writes it, try `browser = true` or --browser" };
            return Err(Failure::new(Reason::CheckFailed, format!("it has no text{advice}")));
        }
        Ok(())
    }
}
