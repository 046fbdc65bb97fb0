//! The links that a page gives to a job that follows them.

use std::borrow::Cow;
use std::collections::HashSet;

use encoding_rs::Encoding;
use url::Url;

use super::href_joiner::HrefJoiner;
use crate::crawl::context::{JobContext, SeenLinks};
use crate::crawl::scheduler::Attempt;
use crate::model::failure::{Failure, Reason};
use crate::model::request::{Link, Page, RequestKind};
use crate::model::scope::{Root, Roots};
use crate::model::text::clip;
use crate::model::trap;
use crate::model::url::Fingerprint;
use crate::model::url_parts::UrlParts;
use crate::parse::page::{Document, resolve};

/// How many links are looked up in the cache together. Their memory accesses overlap, and the lock is taken once.
const LOOKUPS_AT_A_TIME: usize = 64;

pub struct Links<'a> {
    pub context: &'a JobContext,
    pub attempt: &'a Attempt,
    pub document: &'a Document<'a>,
    pub encoding: &'static Encoding,
}

/// A link that is in scope.
enum FoundLink<'a> {
    /// The store has it, as its spelling in the page shows.
    Recognised(&'a str),
    /// The store has it, under this canonical URL.
    Known(String),
    New(Box<Link>),
}

impl Links<'_> {
    /// Adds to `page` the links that are in scope and not known to be in the store.
    pub fn add_to(&self, page: &mut Page) -> Result<(), Failure> {
        let request = &self.attempt.request;
        let scope = &self.context.source.scope;
        self.document.check_links(self.attempt.target(), self.context.source.fetch.limits())?;
        page.has_links = self.document.has_links();
        let depth = request.depth.saturating_add(1);
        if scope.reaches(depth).is_err() {
            return Ok(());
        }
        let base = self.document.base(self.attempt.target(), self.encoding);
        let mut joiner = HrefJoiner::from(&base);
        let found = match self.document.hrefs() {
            Some(hrefs) if request.kind != RequestKind::Start => self.sort_out(hrefs, &base, &mut joiner, depth),
            _ => self.in_scope(&mut page.roots).into_iter().map(|link| self.look_up(link, depth)).collect(),
        };
        if found.is_empty() && page.rule.is_none() && request.kind == RequestKind::Start {
            self.explain_dead_end()?;
        }
        self.keep_new(found, &mut joiner, page);
        Ok(())
    }

    /// Finds which links are in scope and which are new. It parses only those that it cannot tell by their spelling.
    fn sort_out<'h>(
        &self,
        hrefs: &'h [Cow<'_, str>],
        base: &Url,
        joiner: &mut HrefJoiner<'_>,
        depth: u32,
    ) -> Vec<FoundLink<'h>> {
        let Self { context, attempt, .. } = self;
        let parse = |href: &str| {
            let url = context.canonical(resolve(base, href, self.encoding)?, attempt.target())?;
            context.source.scope.contains(&context.roots(), &url).ok()?;
            Some(self.look_up(Link { fingerprint: url.fingerprint(), url, sequel: false }, depth))
        };
        let mut found = Vec::with_capacity(hrefs.len());
        for hrefs in hrefs.chunks(LOOKUPS_AT_A_TIME) {
            let guesses: [_; LOOKUPS_AT_A_TIME] = std::array::from_fn(|index| joiner.guess(hrefs.get(index)?));
            let mut seen = context.seen();
            let are_known = guesses.map(|guess| guess.is_some_and(|guess| self.knows(&mut seen, guess, depth)));
            drop(seen);
            for (href, is_known) in hrefs.iter().zip(are_known) {
                found.extend(if is_known { Some(FoundLink::Recognised(href)) } else { parse(href) });
            }
        }
        found
    }

    fn look_up<'h>(&self, link: Link, depth: u32) -> FoundLink<'h> {
        if self.knows(&mut self.context.seen(), link.fingerprint, depth) {
            FoundLink::Known(link.url.into())
        } else {
            FoundLink::New(link.into())
        }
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

    /// Gives the page its new links, and describes it if they could lead into a trap.
    fn keep_new(&self, found: Vec<FoundLink<'_>>, joiner: &mut HrefJoiner<'_>, page: &mut Page) {
        if !found.iter().any(|link| matches!(link, FoundLink::New(_))) {
            return;
        }
        // A detail page is a request of its own, and its links are followed from there.
        let details: HashSet<_> = page.records.iter().filter_map(|record| Some(&record.detail.as_ref()?.url)).collect();
        let mut texts = Vec::with_capacity(found.len());
        for link in found {
            match link {
                FoundLink::Recognised(href) => texts.extend(joiner.join(href).map(String::from)),
                FoundLink::Known(text) => texts.push(text),
                FoundLink::New(link) => {
                    texts.push(link.url.to_string());
                    if !details.contains(&link.url) {
                        page.links.push(*link);
                    }
                }
            }
        }
        if self.context.source.scope.follow_traps {
            return;
        }
        let own = UrlParts::from(&page.url);
        let all: Vec<_> = texts.iter().map(|text| UrlParts::of(text)).collect();
        let kind = trap::classify(own, &all);
        for link in &mut page.links {
            link.sequel = trap::is_sequel(own, kind, (&link.url).into());
        }
        if page.links.iter().any(|link| link.sequel) {
            page.signature = Some(trap::page_signature(own, kind, &all, self.document.content()));
        }
    }
}
