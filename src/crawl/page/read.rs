//! The steps of reading a page, in order.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::apply_rule::CheckReport;
use super::downloaded::{Download, ParsedBody, Rendered};
use super::links::Links;
use super::rules::{NO_CONTENT, is_counter, may_be_past_the_end, needs_any_body, pagination_of, rule_for};
use super::wanted_file::is_redirect_of_a_file;
use crate::crawl::context::JobContext;
use crate::extract::{Checklist, Extraction, Summary, end_without_a_page};
use crate::fetch::Body;
use crate::model::cost::ContentClass;
use crate::model::failure::{Evidence, Failure, Reason};
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::{Page, RequestKind};
use crate::model::request_data::{PagePurpose, PaginationState};
use crate::model::scope::{Root, ScopeRejection};
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::charset::{self, Hints};
use crate::parse::media::{Media, essence};
use crate::parse::page::Document;
use crate::parse::requisites;
use crate::source::{Format, Rule};

impl Download {
    /// Reads the page. If it belongs to a listing, an error may instead mean that the listing has ended.
    pub fn read(self, context: &JobContext, findings: Option<&mut CheckReport>) -> Result<Page, Failure> {
        let rule = rule_for(context, &self.attempt);
        let Some((rule, pagination)) = rule.zip(pagination_of(&self.attempt)) else {
            return self.read_page(context, findings);
        };
        if !may_be_past_the_end(self.http_status, Some(rule), &self.attempt) {
            return match self.read_page(context, findings) {
                // A probe looks for a repeated page. One that fails its rule is not that, so the listing ends.
                Err(failure) if pagination.intent == PagePurpose::Probe && failure.reason.is_rule_failure() => {
                    self.end_listing(rule, pagination)
                }
                read => read,
            };
        }
        if self.http_status == NO_CONTENT || pagination.may_find_nothing(is_counter(rule)) {
            return self.end_listing(rule, pagination);
        }
        let is_the_end = |page: &Page| page.rule.is_some() && page.records.is_empty() && page.new_requests.is_empty();
        let advice =
            "HTTP 404; if the listing has ended, give its rule `last`, `total`, or an `empty` that this page shows";
        match self.read_page(context, findings) {
            Ok(page) if is_the_end(&page) => Ok(page),
            _ => Err(Failure::new(Reason::NotFound, advice)),
        }
    }

    /// Takes this answer for the end of its listing, without reading it.
    fn end_listing(&self, rule: &Rule, pagination: &PaginationState) -> Result<Page, Failure> {
        let mut checks = Checklist::new(&rule.name, None);
        let Extraction { omissions, clues, .. } = end_without_a_page(rule, pagination, &mut checks);
        let page = Page::new(self.attempt.url().clone(), self.http_status, self.fetched_at);
        if let Some(failure) = checks.failure {
            return Err(failure);
        }
        Ok(Page { rule: Some(rule.name.as_str().into()), omissions, clues, ..page })
    }

    /// Decompresses the body and reads it. A job without rules gets one summary record for the page.
    fn read_page(&self, context: &JobContext, findings: Option<&mut CheckReport>) -> Result<Page, Failure> {
        let mut page = Page::new(self.attempt.url().clone(), self.http_status, self.fetched_at);
        let rule = rule_for(context, &self.attempt);
        let content_type = essence(&self.content_type).map(|essence| clip(&essence, 200).replace('\0', ""));
        let mut text = None;
        let (title, length) = match &self.body {
            Body::Unread { length } if self.saved_as.is_some() => {
                page.files.extend(self.saved_as.as_deref().cloned());
                (None, *length)
            }
            Body::Unread { length } => {
                self.require_a_rule(context, None)?;
                if !context.source.has_archive() {
                    let kind = content_type.as_deref().unwrap_or("of no known type");
                    page.note = Some(format!("its body was not downloaded, since it is {kind} and not a page"));
                }
                (None, *length)
            }
            Body::Whole(bytes, codings) => {
                let bytes = codings.decode(bytes, context.body_limit(&self.attempt.request))?;
                self.add_own_copy(&bytes, context, &mut page)
                    .map_err(|failure| with_evidence(failure, &page, &bytes, rule, context))?;
                let title = self.read_body(&bytes, rule, context, &mut page, findings).map_err(|failure| {
                    with_evidence(self.blame_login(failure, context), &page, &bytes, rule, context)
                })?;
                text = self
                    .read_text(&bytes, title.as_deref(), context)
                    .map_err(|failure| with_evidence(failure, &page, &bytes, rule, context))?;
                // A cached page has no headers, so a 304 would not show a loss that only they tell of.
                if self.paging_headers.is_none() || !page.omissions.iter().any(|omission| omission.loss.degrades()) {
                    page.to_cache = self.cached_page(&bytes, context);
                }
                (title, Some(bytes.len() as u64))
            }
        };
        page.note = page.note.take().or_else(|| note_on(&page));
        page.bytes = length.unwrap_or(0);
        page.class = content_type.as_deref().and_then(ContentClass::of_type);
        if context.source.rules.is_empty() && self.attempt.request.kind.is_page() {
            let summary = Summary {
                url: &page.url,
                status: self.http_status,
                title: title.as_deref(),
                content_type,
                length,
                text: context.source.text_field().map(|name| (name, text.as_deref())),
            };
            page.records.push(summary.record(&self.attempt.request.data));
        }
        Ok(page)
    }

    /// Puts a rule's failure down to the login, if the page's own requests were refused for want of one.
    fn blame_login(&self, failure: Failure, context: &JobContext) -> Failure {
        let is_unauthorized = self.rendered.as_ref().is_some_and(|rendered| rendered.is_unauthorized);
        if is_unauthorized && failure.reason.is_rule_failure() && context.source.has_credentials() {
            return Failure::new(Reason::LoginRequired, "its request for data was answered with HTTP 401");
        }
        failure
    }

    /// Fills in `page` from the body, and returns its title.
    fn read_body(
        &self,
        bytes: &[u8],
        rule: Option<&Rule>,
        context: &JobContext,
        page: &mut Page,
        findings: Option<&mut CheckReport>,
    ) -> Result<Option<String>, Failure> {
        let media = Media::of(&self.content_type).sniff(bytes);
        let rule = rule.filter(|rule| media != Media::Other || needs_any_body(Some(rule), &self.attempt));
        match self.attempt.request.kind {
            _ if self.attempt.request.data.file.is_some() => {}
            RequestKind::Sitemap => self.read_sitemap(bytes, media, context, page)?,
            RequestKind::Requisite => self.read_requisite(bytes, context, page)?,
            _ if media == Media::Other && rule.is_none() => self.require_a_rule(context, None)?,
            _ => return self.read_document(bytes, media, rule, context, page, findings),
        }
        Ok(None)
    }

    /// Reads an ordinary page, and returns its title. The first step that fails decides the page's failure.
    fn read_document(
        &self,
        bytes: &[u8],
        media: Media,
        rule: Option<&Rule>,
        context: &JobContext,
        page: &mut Page,
        findings: Option<&mut CheckReport>,
    ) -> Result<Option<String>, Failure> {
        self.reject_if_outside(context)?;
        let (text, encoding) = charset::decode(bytes, self.charset_hints(bytes, rule, context));
        let parsed = self.parse(bytes, &text, encoding, media, context)?;
        let extracted = self.run_rule(&parsed, rule, context, findings);
        self.reject_soft_errors(&parsed, rule, &extracted, context)?;
        let account = self.account_links(&parsed, context)?;
        let extraction = extracted.map_err(|failure| {
            let failure = self.with_script_advice(failure, &parsed, rule, context);
            match &account {
                Some(account) if context.replay.is_none() => account.explain(failure),
                _ => failure,
            }
        })?;
        self.add_extraction(extraction, &parsed, rule, context, page);
        self.check_rendering(rule, page)?;
        self.add_page_requisites(&parsed, context, page)?;
        self.add_links(&parsed, rule, context, page)?;
        self.add_linked_files(&parsed, context, page);
        self.add_files_of_records(rule, context, page);
        if let Some(account) = account {
            account.remove_from(page);
        }
        Ok(parsed.document.title)
    }

    /// Fails for a page outside the scope, to which a redirect has been followed in the hope of a file.
    fn reject_if_outside(&self, context: &JobContext) -> Result<(), Failure> {
        let found = self.attempt.url();
        let Some(first) = self.redirected_from(context) else { return Ok(()) };
        if !is_redirect_of_a_file(context, &self.attempt, found) {
            return Ok(());
        }
        let admitted = context.source.scope.admits_hop(&context.roots(), self.attempt.request.kind, &first, found);
        admitted.map_err(|rejection| redirected_outside(found, &rejection))
    }

    pub(super) fn charset_hints(&self, bytes: &[u8], rule: Option<&Rule>, context: &JobContext) -> Hints<'_> {
        let mut forced =
            if self.rendered.is_some() { Some(encoding_rs::UTF_8) } else { context.source.fetch.forced_encoding() };
        if forced.is_none() && rule.is_some_and(|rule| rule.format == Format::Feed) {
            forced = charset::of_feed(bytes);
        }
        let host = self.attempt.url().as_url().host_str().unwrap_or("");
        Hints { forced, content_type: &self.content_type, host }
    }

    fn parse<'a>(
        &self,
        bytes: &'a [u8],
        text: &'a str,
        encoding: &'static Encoding,
        media: Media,
        context: &JobContext,
    ) -> Result<ParsedBody<'a>, Failure> {
        let html = if media == Media::Other { "" } else { text };
        let is_xml = media == Media::Xhtml;
        let limits = context.source.fetch.limits();
        let mut requisites = Vec::new();
        let mut document = if context.archive.is_some() && context.source.wants_requisites() {
            Document::read_with(html, is_xml, limits, |token| requisites::add_from(token, &mut requisites))?
        } else {
            Document::read(html, is_xml, limits)?
        };
        document.refresh_to(&self.refresh);
        Ok(ParsedBody { bytes, text, encoding, media, document, requisites })
    }

    /// Notes an omission if the rendering may be incomplete. An empty listing then fails, since it proves nothing.
    fn check_rendering(&self, rule: Option<&Rule>, page: &mut Page) -> Result<(), Failure> {
        let Some(Rendered { doubt, cut, .. }) = &self.rendered else { return Ok(()) };
        page.omissions.extend(cut.iter().map(|why| Omission::new(OmissionReason::ActionLimit, 1, why)));
        let Some(doubt) = doubt else { return Ok(()) };
        let is_empty = page.records.is_empty() && page.new_requests.is_empty();
        if let Some(rule) = rule
            && rule.is_listing()
            && is_empty
        {
            let why = format!(
                "rule `{}` finds no items, but the page may be incomplete, since {doubt}; if the page works without \
                 that URL, exclude it",
                rule.name
            );
            return Err(Failure::new(Reason::CheckFailed, why));
        }
        page.omissions.push(Omission::new(OmissionReason::DoubtfulRender, 1, doubt));
        Ok(())
    }

    /// Adds the links to follow, and any directory that the scope gains because a seed has moved.
    fn add_links(
        &self,
        parsed: &ParsedBody<'_>,
        rule: Option<&Rule>,
        context: &JobContext,
        page: &mut Page,
    ) -> Result<(), Failure> {
        if let Some(root) = self.root_of_moved_seed(context)? {
            page.roots.push(root);
        }
        Links { context, attempt: &self.attempt, document: &parsed.document, encoding: parsed.encoding }
            .add_to(page)?;
        page.has_links |= rule.is_some_and(|rule| context.source.asks_for_pages(rule));
        Ok(())
    }

    /// The directory that the scope gains, if this is where a seed has moved to.
    fn root_of_moved_seed(&self, context: &JobContext) -> Result<Option<Root>, Failure> {
        let Some(seed) = self.redirected_from(context) else { return Ok(None) };
        let scope = &context.source.scope;
        let found = self.attempt.url();
        let root = scope.root_for_landing(&context.roots(), self.attempt.request.kind, &seed, found);
        root.map_err(|rejection| redirected_outside(found, &rejection))
    }
}

fn redirected_outside(found: &CanonicalUrl, rejection: &ScopeRejection) -> Failure {
    Failure::new(Reason::OutOfScope, format!("it redirects to {}, but {rejection}", clip(found.as_str(), 200)))
}

/// What a page has left out, and which files it has given.
fn note_on(page: &Page) -> Option<String> {
    let omissions = page.omissions.iter().take(3).map(|omission| omission.detail.clone());
    let notes: Vec<_> = omissions.chain(page.files.iter().map(|file| format!("saved as {}", file.name))).collect();
    (!notes.is_empty()).then(|| notes.join("; "))
}

/// Attaches the start of the body to a failure, and conceals the user's secrets in both.
fn with_evidence(failure: Failure, page: &Page, bytes: &[u8], rule: Option<&Rule>, context: &JobContext) -> Failure {
    let rule = rule.map(|rule| rule.name.as_str());
    let secrets = &context.secrets;
    let detail = context.own_keys.mask_echoes(&secrets.conceal_message(&failure.detail));
    let evidence = Evidence::new(&page.url, rule, &secrets.conceal(Evidence::start_of(bytes)), bytes.len());
    Failure { detail, rule: rule.map(Into::into), evidence: Some(Arc::new(evidence)), ..failure }
}
