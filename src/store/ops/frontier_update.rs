//! What a batch of outcomes does to a job's requests: their own states, and the requests that they lead to.

use crate::model::JobId;
use crate::model::failure::Reason;
use crate::model::request::{Outcome, Page, Redirect, RedirectChain, Request, RequestKind, RequestState};
use crate::model::request_data::{NewRequest, RequestData};
use crate::model::retry::RetryDecision;
use crate::model::url::{CanonicalUrl, Fingerprint, MAX_URL_BYTES};
use crate::source::Source;
use crate::store::db::{DbError, Result, Tx};
use crate::store::frontier::request_rows::{CrashCounts, ReadConditions, RequestReference, RequestRow, RequestRows};
use crate::store::frontier::traps::Traps;
use crate::store::job::roots::add_roots;
use crate::store::job::transaction::JobTransaction;
use crate::store::monitor::intake::BaselineLookup;

/// The requests that a batch of outcomes touches, changed in memory until `save`.
pub struct FrontierUpdate<'a> {
    requests: RequestRows,
    source: &'a Source,
    /// The pages and links that will be in the store for good, each with its depth.
    known: Vec<(Fingerprint, u32)>,
}

impl<'a> FrontierUpdate<'a> {
    pub fn load(
        tx: &mut Tx<'_>,
        job: JobId,
        source: &'a Source,
        outcomes: &[&(Request, Outcome)],
    ) -> Result<Self, DbError> {
        let own = outcomes.iter().map(|(request, _)| request.id);
        let others = outcomes.iter().flat_map(|(request, outcome)| affected_requests(request, outcome, source));
        Ok(Self { requests: RequestRows::load_claimed(tx, job, own, others)?, source, known: Vec::new() })
    }

    pub fn requests(&self) -> &RequestRows {
        &self.requests
    }

    /// The request's row, if it is still claimed.
    pub fn claimed_row(&mut self, request: &Request) -> Option<&mut RequestRow> {
        self.requests.get(request.identity()).filter(|row| row.state == RequestState::Processing)
    }

    /// Queues what the outcomes lead to: redirects, next pages, requisites and links.
    pub fn follow(
        &mut self,
        tx: &mut Tx<'_>,
        job: JobId,
        outcomes: &[(&Request, &Outcome)],
        lookup: &BaselineLookup,
    ) -> Result<(), DbError> {
        let signatures = outcomes.iter().filter_map(|(_, outcome)| match outcome {
            Outcome::Page(page) => page.signature.as_ref(),
            _ => None,
        });
        let mut traps = Traps::load(tx, job, signatures)?;
        let mut roots = Vec::new();
        for (request, outcome) in outcomes {
            match outcome {
                Outcome::Page(page) => {
                    self.record_final_page(request, page);
                    self.add_new_requests(request, page, lookup);
                    self.add_links(request, page, &mut traps);
                    roots.extend(&page.roots);
                }
                Outcome::Moved(moved) => {
                    self.queue_redirect(request, moved);
                    roots.extend(&moved.roots);
                }
                Outcome::Failed { failure, .. } if failure.reason == Reason::RedirectLoop => {
                    self.for_each_redirect(request, |row| {
                        row.state = RequestState::Dead(failure.reason);
                        row.detail = Some(failure.detail.clone());
                    });
                }
                Outcome::Failed { .. } | Outcome::Returned => {}
            }
        }
        add_roots(tx, job, roots)?;
        traps.save(tx)
    }

    /// Queues the detail page of one of a request's records.
    pub fn add_detail(&mut self, request: &Request, detail: &NewRequest) {
        let reference = RequestReference::to(detail, request.depth.saturating_add(1), Some(request.id));
        self.requests.add_or_upgrade(reference, self.source);
    }

    /// Writes the changes. Returns the pages and links that are now in the store for good, each with its depth.
    pub fn save(self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<Vec<(Fingerprint, u32)>, DbError> {
        self.requests.save(tx, job_tx)?;
        Ok(self.known)
    }

    /// Records the page that a request ended at. A page reached by redirects becomes a request of its
    /// own, so that a link to it does not fetch it again, unless it has been saved under another URL's name.
    fn record_final_page(&mut self, request: &Request, page: &Page) {
        let Request { data, kind, depth, meta, .. } = request;
        let identity = data.identify(&page.url);
        if page.url != request.url && !self.is_saved_under_another_name(request, page) {
            let reference = RequestReference {
                url: &page.url,
                data,
                identity,
                kind: *kind,
                meta: meta.as_ref(),
                depth: *depth,
                parent: Some(request.id),
            };
            let (row, _) = self.requests.add_or_upgrade(reference, self.source);
            // It was read on this request's terms, which may not be all that it is wanted for.
            let is_shallower = self.source.scope.max_depth.is_some() && row.depth < *depth;
            let is_wanted_for_more = is_shallower || row.kind > *kind || row.meta != *meta;
            let is_still_due = row.state.due_at(row.kind).is_some() && is_wanted_for_more;
            // The redirects that led to it may name another file than this request has saved.
            let may_be_another_file = self.source.files.is_some() && !row.chain.0.is_empty();
            if row.state != RequestState::Processing && !is_still_due && !may_be_another_file {
                mark_fetched(row, page);
            }
        }
        self.for_each_redirect(request, |row| row.final_url = Some(page.url.to_string()));
        if let Some(row) = self.requests.get(identity) {
            self.known.push((identity, row.depth));
        }
    }

    /// Whether a response that no rule has read was saved only under the name of a URL that redirects to it.
    fn is_saved_under_another_name(&self, request: &Request, page: &Page) -> bool {
        let Some(files) = self.source.files.as_ref().filter(|_| request.data.file.is_none()) else { return false };
        let own_key = files.key(page.url.fingerprint());
        page.rule.is_none() && !page.files.is_empty() && page.files.iter().all(|file| file.key != own_key)
    }

    fn for_each_redirect(&mut self, request: &Request, mut change: impl FnMut(&mut RequestRow)) {
        for hop in earlier_hops(request, self.source) {
            if let Some(row) = self.requests.get(hop)
                && row.state == RequestState::Redirected
            {
                change(row);
            }
        }
    }

    /// Queues the next hop of a redirect on its own origin. If the job already has a request for that hop, and the
    /// redirect is a file's, it queues a second request that saves the file.
    fn queue_redirect(&mut self, request: &Request, moved: &Redirect) {
        let (row, is_new) =
            self.requests.add_or_upgrade(RequestReference::to(&moved.to, request.depth, Some(request.id)), self.source);
        // A hop that redirected before is taken again: with a new cookie it may now give a page, and if it
        // does not, the growing chain ends the loop.
        if is_new || matches!(row.state, RequestState::Redirected | RequestState::Skipped(Reason::Trap)) {
            row.requeue();
            row.chain = moved.chain.clone();
            return;
        }
        let is_over = matches!(row.state, RequestState::Fetched | RequestState::Skipped(_));
        let will_save_it = !is_over && row.chain.0.first() == moved.chain.0.first();
        if let Some(file_request) = moved.file_request.as_ref().filter(|_| !will_save_it) {
            let reference = RequestReference::to(file_request, 1, Some(request.id));
            self.requests.add_or_upgrade(reference, self.source).0.chain = moved.chain.clone();
        }
    }

    /// Queues the requests that a page asks for beside its links, such as next pages and requisites.
    fn add_new_requests(&mut self, request: &Request, page: &Page, lookup: &BaselineLookup) {
        let depth = if request.kind == RequestKind::Sitemap { 0 } else { request.depth.saturating_add(1) };
        for new_request in &page.new_requests {
            let Some(new_request) = lookup.follow(request, new_request) else { continue };
            // A requisite's depth is how far it is from its page.
            let is_requisite = new_request.kind == RequestKind::Requisite;
            let depth = if is_requisite && request.kind != RequestKind::Requisite { 1 } else { depth };
            let reference = RequestReference::to(&new_request, depth, Some(request.id));
            self.requests.add_or_upgrade(reference, self.source);
            if is_requisite {
                self.known.push((reference.identity, reference.depth));
            }
        }
    }

    /// Queues a page's links, and skips the new ones that lead into a trap.
    fn add_links(&mut self, request: &Request, page: &Page, traps: &mut Traps) {
        let data = &RequestData::default();
        let depth = request.depth.saturating_add(1);
        let parent = Some(request.id);
        let gave_links = page.links.iter().any(|link| !link.sequel && self.requests.get(link.fingerprint).is_none());
        let gave_sequels = page.links.iter().any(|link| {
            link.sequel
                && self
                    .requests
                    .get(link.fingerprint)
                    .is_none_or(|row| row.state == RequestState::Skipped(Reason::Trap))
        });
        let trap = match &page.signature {
            Some(signature) if gave_sequels => traps.observe(signature, gave_links),
            _ => None,
        };
        for link in &page.links {
            let (row, is_new) = self.requests.add_or_upgrade(
                RequestReference {
                    url: &link.url,
                    data,
                    identity: link.fingerprint,
                    kind: RequestKind::Discovered,
                    meta: None,
                    depth,
                    parent,
                },
                self.source,
            );
            let why_trapped = if link.url.as_str().len() > MAX_URL_BYTES {
                Some(format!("a URL of over {MAX_URL_BYTES} bytes"))
            } else if link.sequel {
                trap.clone()
            } else {
                None
            };
            match why_trapped {
                Some(trap) if is_new => row.skip(Reason::Trap, trap),
                // A page that is not part of the trap vouches for it.
                None if row.state == RequestState::Skipped(Reason::Trap) => row.requeue(),
                _ => {}
            }
            if row.state != RequestState::Skipped(Reason::Trap) {
                self.known.push((link.fingerprint, row.depth));
            }
        }
    }
}

/// Every other request that an outcome may change.
fn affected_requests(request: &Request, outcome: &Outcome, source: &Source) -> Vec<Fingerprint> {
    let mut all: Vec<_> = earlier_hops(request, source).collect();
    match outcome {
        Outcome::Page(page) => {
            all.extend(page.links.iter().map(|link| link.fingerprint));
            let details = page.records.iter().flat_map(|record| &record.detail);
            all.extend(page.new_requests.iter().chain(details).map(NewRequest::identity));
            if page.url != request.url {
                all.push(request.data.identify(&page.url));
            }
        }
        Outcome::Moved(moved) => {
            all.push(moved.to.identity());
            all.extend(moved.file_request.as_ref().map(NewRequest::identity));
        }
        Outcome::Failed { .. } | Outcome::Returned => {}
    }
    all
}

fn earlier_hops(request: &Request, source: &Source) -> impl Iterator<Item = Fingerprint> {
    let urls = request.chain.0.iter().filter_map(|url| CanonicalUrl::new(url.clone(), &source.scope.strip_params).ok());
    urls.map(|url| request.data.identify(&url))
}

/// Records an outcome on the request's own row. The row is queued again if it is now wanted for more than it was read
/// for.
pub fn apply_outcome(row: &mut RequestRow, request: &Request, outcome: &Outcome, source: &Source) {
    set_outcome(row, request, outcome);
    row.reconsider(
        ReadConditions { kind: request.kind, depth: request.depth, had_meta: request.meta.is_some() },
        source,
    );
}

fn set_outcome(row: &mut RequestRow, request: &Request, outcome: &Outcome) {
    row.fault = None;
    row.cost.time += request.cost.time;
    if let Outcome::Page(page) = outcome {
        row.cost.bytes = page.bytes;
        row.cost.class = page.class;
        row.was_read = true;
    }
    let mut redirected = |to, http_status| {
        row.state = RequestState::Redirected;
        row.http_status = Some(http_status);
        row.detail = None;
        Some(to)
    };
    let led_to = match outcome {
        Outcome::Page(page) if page.url != request.url => redirected(&page.url, page.http_status),
        Outcome::Moved(moved) => redirected(&moved.to.url, moved.http_status),
        Outcome::Page(page) => {
            mark_fetched(row, page);
            None
        }
        Outcome::Failed { failure, decision, led_to } => {
            row.state = RequestState::after(failure.reason, *decision);
            row.retries += u32::from(matches!(decision, RetryDecision::Retry(_)));
            row.http_status = failure.http_status;
            row.detail = Some(failure.detail.clone());
            row.fault = failure.fault.as_deref().map(String::from);
            led_to.as_ref().filter(|&url| *url != request.url)
        }
        Outcome::Returned => {
            row.state = RequestState::Queued;
            row.crashes.marked = false;
            return;
        }
    };
    row.final_url = led_to.map(ToString::to_string);
    row.crashes = CrashCounts::default();
}

fn mark_fetched(row: &mut RequestRow, page: &Page) {
    row.state = RequestState::Fetched;
    row.final_url = None;
    // A saved file keeps its redirects, since it needs the first one's name if it is fetched again.
    if page.files.is_empty() {
        row.chain = RedirectChain::default();
    }
    row.fault = None;
    row.http_status = Some(page.http_status);
    row.detail.clone_from(&page.note);
    row.has_links = page.has_links;
    row.was_read = true;
}
