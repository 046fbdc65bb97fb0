//! Applying one job's outcomes to its requests, records and links.

use super::entries::{Approach, Entries, Entry, Suspicion};
use super::jobs::add_roots;
use super::ledger::Ledger;
use super::sql::{Bulk, Tx};
use super::traps::Traps;
use super::value::values;
use super::{Cause, Result};
use crate::model::failure::Reason;
use crate::model::request::{Chain, Demand, Move, Outcome, Page, Request, State};
use crate::model::retry::Fate;
use crate::model::scope::Scope;
use crate::model::url::{CanonicalUrl, Fingerprint, MAX_URL_BYTES};

/// Gives the pages and links that are now in the store for good, each with its depth.
pub(super) fn settle(
    tx: &mut Tx<'_>,
    ledger: &mut Ledger,
    outcomes: &[&(Request, Outcome)],
) -> Result<Vec<(Fingerprint, u32)>, Cause> {
    let (job, now, source) = (ledger.job.id, tx.now, ledger.job.source.clone());
    let scope = &source.scope;
    let mut entries =
        Entries::load(tx, job, outcomes.iter().flat_map(|(request, outcome)| involved(request, outcome, scope)))?;

    // Only a claimed request takes an outcome, which is what makes a commit safe to repeat.
    let mut outcomes = outcomes.to_vec();
    outcomes.retain(|(request, outcome)| match entries.get(request.url.fingerprint()) {
        Some(entry) if entry.state == State::Processing => {
            record(entry, request, outcome);
            entry.reconsider(request.demand, request.depth, scope);
            true
        }
        _ => false,
    });

    let pages = || {
        outcomes.iter().filter_map(
            |(request, outcome)| if let Outcome::Page(page) = outcome { Some((request, page)) } else { None },
        )
    };
    let mut traps = Traps::load(tx, job, pages().filter_map(|(_, page)| page.sighting.as_ref()))?;
    let (mut known, mut attempts, mut roots) = (Vec::new(), Vec::new(), Vec::new());
    for (request, outcome) in &outcomes {
        match outcome {
            Outcome::Page(page) => {
                land(&mut entries, request, page, scope);
                add_links(&mut entries, request, page, scope, &mut traps, &mut known);
                let itself = page.url.fingerprint();
                known.extend(entries.get(itself).map(|entry| (itself, entry.depth)));
                roots.extend(&page.roots);
            }
            Outcome::Moved(moved) => {
                hand_over(&mut entries, request, moved, scope);
                roots.extend(&moved.roots);
            }
            Outcome::Failed { failure, fate, .. } => {
                if failure.reason == Reason::RedirectLoop {
                    for_each_redirect(&mut entries, &request.chain, scope, |entry| {
                        (entry.state, entry.detail) = (State::Dead(failure.reason), Some(failure.detail.clone()));
                    });
                }
                ledger.job.tally.retries += u64::from(matches!(fate, Fate::Retry(_)));
                attempts.push(values![request.id, now, failure.reason, failure.http_status, failure.detail.as_str()]);
            }
            Outcome::Returned => continue,
        }
        ledger.job.last_progress_at = Some(now);
    }

    let records = pages().flat_map(|(request, page)| {
        page.records.iter().map(move |record| {
            values![job, &record.key, request.id, page.url.as_str(), page.fetched_at, record.fields.as_str()]
        })
    });
    ledger.job.tally.records += tx.bulk(Bulk::InsertRecords, records)?.changed;
    tx.bulk(Bulk::InsertAttempts, attempts)?;
    add_roots(tx, job, roots)?;
    traps.save(tx)?;
    entries.save(tx, ledger)?;
    Ok(known)
}

/// Every request that an outcome may change.
fn involved(request: &Request, outcome: &Outcome, scope: &Scope) -> Vec<Fingerprint> {
    let mut all: Vec<_> = fingerprints(&request.chain, scope).chain([request.url.fingerprint()]).collect();
    match outcome {
        Outcome::Page(page) => {
            all.extend(page.links.iter().map(|link| link.fingerprint));
            all.extend((page.url != request.url).then(|| page.url.fingerprint()));
        }
        Outcome::Moved(moved) => all.push(moved.to.fingerprint()),
        Outcome::Failed { .. } | Outcome::Returned => {}
    }
    all
}

fn fingerprints(chain: &Chain, scope: &Scope) -> impl Iterator<Item = Fingerprint> {
    chain
        .0
        .iter()
        .filter_map(|url| CanonicalUrl::new(url.clone(), &scope.strip_params).ok())
        .map(|url| url.fingerprint())
}

/// Notes an outcome on the request's own entry.
fn record(entry: &mut Entry, request: &Request, outcome: &Outcome) {
    let led_to = match outcome {
        Outcome::Page(page) if page.url == request.url => {
            fetched(entry, page);
            None
        }
        Outcome::Page(Page { url: to, http_status, .. }) | Outcome::Moved(Move { to, http_status, .. }) => {
            (entry.state, entry.http_status, entry.detail) = (State::Redirected, Some(*http_status), None);
            Some(to)
        }
        Outcome::Failed { failure, fate, led_to } => {
            entry.state = State::after(failure.reason, *fate);
            entry.retries += u32::from(matches!(fate, Fate::Retry(_)));
            (entry.http_status, entry.detail) = (failure.http_status, Some(failure.detail.clone()));
            led_to.as_ref().filter(|&url| *url != request.url)
        }
        Outcome::Returned => {
            (entry.state, entry.suspicion.marked) = (State::Queued, false);
            return;
        }
    };
    (entry.final_url, entry.suspicion) = (led_to.map(ToString::to_string), Suspicion::default());
}

fn fetched(entry: &mut Entry, page: &Page) {
    (entry.state, entry.final_url, entry.chain) = (State::Fetched, None, Chain::default());
    (entry.http_status, entry.detail, entry.has_links) = (Some(page.http_status), page.note.clone(), page.has_links);
}

/// A page reached by redirects becomes a request of its own, so that a link to it does not fetch it again.
fn land(entries: &mut Entries, request: &Request, page: &Page, scope: &Scope) {
    if page.url != request.url {
        let by = Approach { demand: request.demand, depth: request.depth, parent: Some(request.id) };
        let (entry, _) = entries.meet(&page.url, page.url.fingerprint(), by, scope);
        let queued_for_more = entry.state == State::Queued && scope.max_depth.is_some() && entry.depth < request.depth;
        if entry.state != State::Processing && !queued_for_more {
            fetched(entry, page);
        }
    }
    for_each_redirect(entries, &request.chain, scope, |entry| entry.final_url = Some(page.url.to_string()));
}

fn for_each_redirect(entries: &mut Entries, chain: &Chain, scope: &Scope, mut change: impl FnMut(&mut Entry)) {
    for fingerprint in fingerprints(chain, scope) {
        entries.get(fingerprint).filter(|entry| entry.state == State::Redirected).map(&mut change);
    }
}

/// Queues the next hop of a redirect on its own origin.
fn hand_over(entries: &mut Entries, request: &Request, moved: &Move, scope: &Scope) {
    let by = Approach { demand: request.demand, depth: request.depth, parent: Some(request.id) };
    let (entry, is_new) = entries.meet(&moved.to, moved.to.fingerprint(), by, scope);
    // A hop that redirected before is taken again: with a new cookie it may now give a page, and if it
    // does not, the growing chain ends the loop.
    if is_new || matches!(entry.state, State::Redirected | State::Skipped(Reason::Trap)) {
        entry.requeue();
        entry.chain = moved.chain.clone();
    }
}

fn add_links(
    entries: &mut Entries,
    request: &Request,
    page: &Page,
    scope: &Scope,
    traps: &mut Traps,
    known: &mut Vec<(Fingerprint, u32)>,
) {
    let by = Approach { demand: Demand::Discovered, depth: request.depth.saturating_add(1), parent: Some(request.id) };
    let gave_links = page.links.iter().any(|link| !link.sequel && entries.get(link.fingerprint).is_none());
    let gave_sequels = page.links.iter().any(|link| {
        link.sequel && entries.get(link.fingerprint).is_none_or(|entry| entry.state == State::Skipped(Reason::Trap))
    });
    let trap = page.sighting.as_ref().filter(|_| gave_sequels).and_then(|sighting| traps.observe(sighting, gave_links));
    for link in &page.links {
        let (entry, is_new) = entries.meet(&link.url, link.fingerprint, by, scope);
        let overlong =
            (link.url.as_str().len() > MAX_URL_BYTES).then(|| format!("a URL of over {MAX_URL_BYTES} bytes"));
        match overlong.or_else(|| trap.clone().filter(|_| link.sequel)) {
            Some(trap) if is_new => entry.skip(Reason::Trap, trap),
            // A page that is not part of the trap vouches for it.
            None if entry.state == State::Skipped(Reason::Trap) => entry.requeue(),
            _ => {}
        }
        if entry.state != State::Skipped(Reason::Trap) {
            known.push((link.fingerprint, entry.depth));
        }
    }
}
