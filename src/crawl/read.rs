//! From a downloaded body to its record and its new links.

use encoding_rs::Encoding;

use super::context::Context;
use super::scheduler::Errand;
use crate::extract::Summary;
use crate::fetch::Body;
use crate::model::failure::{Failure, Reason};
use crate::model::request::{Demand, Link, Page};
use crate::model::scope::{Root, Roots};
use crate::model::text::clip;
use crate::model::time::Timestamp;
use crate::model::trap;
use crate::model::url::CanonicalUrl;
use crate::parse::charset::{self, Hints};
use crate::parse::media::{Media, essence};
use crate::parse::page::Document;

pub struct Download {
    pub errand: Errand,
    pub http_status: u16,
    pub content_type: String,
    pub refresh: String,
    pub fetched_at: Timestamp,
    pub body: Body,
}

impl Download {
    pub fn read(self, context: &Context) -> Result<Page, Failure> {
        let mut page = Page {
            url: self.errand.url().clone(),
            http_status: self.http_status,
            fetched_at: self.fetched_at,
            records: Vec::new(),
            links: Vec::new(),
            has_links: false,
            sighting: None,
            roots: self.landing_root(context)?.into_iter().collect(),
            note: None,
        };
        let content_type = essence(&self.content_type).map(|essence| clip(&essence, 200).replace('\0', ""));
        let (title, length) = match &self.body {
            Body::Unread { length } => {
                let kind = content_type.as_deref().unwrap_or("of no known type");
                page.note = Some(format!("its body was not downloaded, since it is {kind} and not a page"));
                (None, *length)
            }
            Body::Whole(bytes, codings) => {
                let bytes = codings.decode(bytes, context.source.fetch.max_body)?;
                (self.read_markup(&bytes, context, &mut page)?, Some(bytes.len() as u64))
            }
        };
        let summary =
            Summary { url: &page.url, status: self.http_status, title: title.as_deref(), content_type, length };
        page.records.push(summary.record());
        Ok(page)
    }

    /// The directory that the scope gains, if this is where a seed has moved to.
    fn landing_root(&self, context: &Context) -> Result<Option<Root>, Failure> {
        let (scope, errand) = (&context.source.scope, &self.errand);
        if errand.chain.0.is_empty() {
            return Ok(None);
        }
        let (seed, found) = (errand.first(&scope.strip_params), errand.url());
        scope.root_for_landing(&context.roots(), errand.request.demand, &seed, found).map_err(|barrier| {
            Failure::new(Reason::OutOfScope, format!("it redirects to {}, but {barrier}", clip(found.as_str(), 200)))
        })
    }

    /// Fills in the page's links, and gives its title.
    fn read_markup(&self, bytes: &[u8], context: &Context, page: &mut Page) -> Result<Option<String>, Failure> {
        let media = Media::of(&self.content_type).sniff(bytes);
        if media == Media::Other {
            return Ok(None);
        }
        let forced = context.source.fetch.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        let host = page.url.as_url().host_str().unwrap_or("");
        let (text, encoding) = charset::decode(bytes, Hints { forced, content_type: &self.content_type, host });
        let mut document = Document::read(&text, media == Media::Xhtml)?;
        document.refresh_to(&self.refresh);
        page.has_links = document.has_links();

        let depth = self.errand.request.depth.saturating_add(1);
        if context.source.scope.reaches(depth).is_ok() {
            page.links = self.links_in_scope(&document, encoding, context, &mut page.roots);
            if page.links.is_empty() && self.errand.request.demand == Demand::Start {
                self.explain_dead_end(&document, encoding, context)?;
            }
            keep_new_links(page, depth, &document, context);
        }
        Ok(document.title)
    }

    /// A start page that leads nowhere would otherwise make a verified job of one page, without a word.
    fn explain_dead_end(
        &self,
        document: &Document<'_>,
        encoding: &'static Encoding,
        context: &Context,
    ) -> Result<(), Failure> {
        let (scope, roots) = (&context.source.scope, context.roots());
        let kept_out = |url| {
            let url = CanonicalUrl::new(url, &scope.strip_params).ok()?;
            scope.contains(&roots, &url).err().map(|barrier| format!("{}, but {barrier}", clip(url.as_str(), 200)))
        };
        let (refresh, mut links) = document.links(self.errand.target(), encoding);
        if let Some(why) = refresh.and_then(kept_out) {
            return Err(Failure::new(Reason::OutOfScope, format!("it refreshes to {why}")));
        }
        if let Some(why) = links.find_map(kept_out) {
            tracing::warn!(
                topic = "scope",
                "none of the links on {} is in scope: the first is {why}",
                self.errand.url()
            );
        }
        Ok(())
    }

    fn links_in_scope(
        &self,
        document: &Document<'_>,
        encoding: &'static Encoding,
        context: &Context,
        gained: &mut Vec<Root>,
    ) -> Vec<Link> {
        let (scope, roots, errand) = (&context.source.scope, context.roots(), &self.errand);
        let canonical = |url| CanonicalUrl::new(url, &scope.strip_params).ok();
        let (refresh, links) = document.links(errand.target(), encoding);
        let refresh = refresh.and_then(canonical);
        // A static host's only way to say that a start URL has moved.
        if let Some(to) = &refresh {
            let (demand, seed) = (errand.request.demand, errand.first(&scope.strip_params));
            gained.extend(scope.root_for_hop(demand, &seed, to));
            gained.extend(scope.root_for_landing(&roots, demand, &seed, to).unwrap_or(None));
        }
        // The job's own roots gain these only when this page is committed.
        let mut new_roots = Roots::default();
        new_roots.extend(gained.iter().cloned());
        let in_scope = |url: &CanonicalUrl| {
            scope.contains(&roots, url).is_ok() || !gained.is_empty() && scope.contains(&new_roots, url).is_ok()
        };
        let urls = refresh.into_iter().chain(links.filter_map(canonical)).filter(in_scope);
        urls.map(|url| Link { fingerprint: url.fingerprint(), url, sequel: false }).collect()
    }
}

/// Drops the links that the store has already, and describes the page if the rest could be a trap.
fn keep_new_links(page: &mut Page, depth: u32, document: &Document<'_>, context: &Context) {
    let scope = &context.source.scope;
    let is_new: Vec<bool> = {
        let mut seen = context.seen();
        let shallower = |known| scope.max_depth.is_some() && depth < known;
        page.links.iter().map(|link| seen.depth_of(link.fingerprint).is_none_or(shallower)).collect()
    };
    if !scope.follow_traps && is_new.contains(&true) {
        let growth = trap::mark_sequels(&page.url, &mut page.links);
        if page.links.iter().zip(&is_new).any(|(link, &is_new)| link.sequel && is_new) {
            page.sighting = Some(trap::sight(&page.url, growth, &page.links, document.content()));
        }
    }
    page.links = page.links.drain(..).zip(is_new).filter_map(|(link, is_new)| is_new.then_some(link)).collect();
}
