//! The links that a page gives to a job that follows them.

use encoding_rs::Encoding;

use super::href_joiner::HrefJoiner;
use crate::crawl::context::{JobContext, SeenLinks};
use crate::crawl::scheduler::Attempt;
use crate::model::failure::{Failure, Reason};
use crate::model::request::{Link, Page, RequestKind};
use crate::model::scope::{Root, Roots};
use crate::model::text::clip;
use crate::model::trap;
use crate::model::url::Fingerprint;
use crate::parse::page::Document;
use crate::parse::page::resolve;

/// How many links are looked up in the cache together. Their memory accesses overlap, and the lock is taken once.
const LOOKUPS_AT_A_TIME: usize = 64;

pub struct Links<'a> {
    pub context: &'a JobContext,
    pub attempt: &'a Attempt,
    pub document: &'a Document<'a>,
    pub encoding: &'static Encoding,
}

impl Links<'_> {
    /// Adds to `page` the links that are in scope and not known to be in the store.
    pub fn add_to(&self, page: &mut Page) -> Result<(), Failure> {
        let request = &self.attempt.request;
        let scope = &self.context.source.scope;
        self.document.check_links(self.attempt.target(), self.context.source.fetch.limits())?;
        page.has_links = self.document.has_links();
        let depth = request.depth.saturating_add(1);
        if scope.reaches(depth).is_ok() && (request.kind == RequestKind::Start || self.has_new_links(depth)) {
            page.links = self.in_scope(&mut page.roots);
            if page.links.is_empty() && page.rule.is_none() && request.kind == RequestKind::Start {
                self.explain_dead_end()?;
            }
            self.keep_new(page, depth);
        }
        Ok(())
    }

    /// Whether any link is in scope and not known. It parses only those that it cannot tell by their spelling.
    fn has_new_links(&self, depth: u32) -> bool {
        let Self { context, attempt, .. } = self;
        let Some(hrefs) = self.document.hrefs() else { return true };
        let base = self.document.base(attempt.target(), self.encoding);
        let mut joiner = HrefJoiner::from(&base);
        let scope = &context.source.scope;
        let is_new_link = |href: &str| {
            let url = resolve(&base, href, self.encoding).and_then(|url| context.canonical(url, attempt.target()));
            url.is_some_and(|url| {
                scope.contains(&context.roots(), &url).is_ok()
                    && !self.knows(&mut context.seen(), url.fingerprint(), depth)
            })
        };
        hrefs.chunks(LOOKUPS_AT_A_TIME).any(|hrefs| {
            let mut unknown: Vec<_> = hrefs.iter().map(|href| (href, joiner.guess(href))).collect();
            let mut seen = context.seen();
            unknown.retain(|(_, guess)| !guess.is_some_and(|guess| self.knows(&mut seen, guess, depth)));
            drop(seen);
            unknown.into_iter().any(|(href, _)| is_new_link(href))
        })
    }

    /// Whether the store has a link already. With `max_depth`, one found at a lesser depth than before counts as new.
    fn knows(&self, seen: &mut SeenLinks, link: Fingerprint, depth: u32) -> bool {
        seen.depth_of(link).is_some_and(|known| known <= depth || self.context.source.scope.max_depth.is_none())
    }

    /// The page's links that are in scope. Any root that a meta refresh adds to the scope goes into `gained`.
    fn in_scope(&self, gained: &mut Vec<Root>) -> Vec<Link> {
        let Self { context, attempt, .. } = self;
        let scope = &context.source.scope;
        let roots = context.roots();
        let canonical = |url| context.canonical(url, attempt.target());
        let (refresh, links) = self.document.links(attempt.target(), self.encoding);
        let refresh = refresh.and_then(canonical);
        // A meta refresh is a static host's only way to say that a start URL has moved.
        if let Some(to) = &refresh {
            let kind = attempt.request.kind;
            let seed = attempt.first(&scope.strip_params);
            if let Some(root) = scope.root_for_hop(kind, &seed, to) {
                gained.push(root);
            }
            if let Ok(Some(root)) = scope.root_for_landing(&roots, kind, &seed, to) {
                gained.push(root);
            }
        }
        // The job's own roots gain these only when this page is committed.
        let mut new_roots = Roots::default();
        new_roots.extend(gained.iter().cloned());
        let urls = refresh.into_iter().chain(links.filter_map(canonical));
        let urls = urls.filter(|url| {
            scope.contains(&roots, url).is_ok() || !gained.is_empty() && scope.contains(&new_roots, url).is_ok()
        });
        urls.map(|url| Link { fingerprint: url.fingerprint(), url, sequel: false }).collect()
    }

    /// Fails or warns when a start page has no link in scope. Otherwise the job would silently end after one page.
    fn explain_dead_end(&self) -> Result<(), Failure> {
        let Self { context, attempt, .. } = self;
        let scope = &context.source.scope;
        let roots = context.roots();
        let kept_out = |url| {
            let url = context.canonical(url, attempt.target())?;
            scope.contains(&roots, &url).err().map(|rejection| format!("{}, but {rejection}", clip(url.as_str(), 200)))
        };
        let (refresh, mut links) = self.document.links(attempt.target(), self.encoding);
        if let Some(why) = refresh.and_then(kept_out) {
            return Err(Failure::new(Reason::OutOfScope, format!("it refreshes to {why}")));
        }
        if let Some(why) = links.find_map(kept_out) {
            tracing::warn!(topic = "scope", "none of the links on {} is in scope: the first is {why}", attempt.url());
        }
        Ok(())
    }

    /// Drops the links that the store has already, and describes the page if the rest could be a trap.
    fn keep_new(&self, page: &mut Page, depth: u32) {
        let scope = &self.context.source.scope;
        let details = page.records.iter().filter_map(|record| Some(&record.detail.as_ref()?.url));
        // A detail page is a request of its own, and its links are followed from there.
        let details: std::collections::HashSet<_> = details.collect();
        let is_new: Vec<bool> = {
            let mut seen = self.context.seen();
            page.links
                .iter()
                .map(|link| !self.knows(&mut seen, link.fingerprint, depth) && !details.contains(&link.url))
                .collect()
        };
        if !scope.follow_traps && is_new.contains(&true) {
            let growth = trap::mark_similar_links(&page.url, &mut page.links);
            if page.links.iter().zip(&is_new).any(|(link, &is_new)| link.sequel && is_new) {
                page.sighting = Some(trap::page_signature(&page.url, growth, &page.links, self.document.content()));
            }
        }
        page.links = page.links.drain(..).zip(is_new).filter_map(|(link, is_new)| is_new.then_some(link)).collect();
    }
}
