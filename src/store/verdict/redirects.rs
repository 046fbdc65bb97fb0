//! Finding requests that were redirected to the wrong page, such as a home page in place of a missing product.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::clue::{Clue, RedirectStats, RedirectTarget};
use crate::model::failure::Reason;
use crate::model::request::{RequestKind, RequestState};
use crate::model::request_data::RequestMeta;
use crate::model::text::clip;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{JobId, RequestId};
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::job::transaction::JobTransaction;
use crate::store::monitor::intake;
use crate::store::results::clues::{StoredClue, for_batches, with_keys};
use crate::store::results::withdraw::{EarlierRead, Withdrawn};

/// A request that was redirected to a page which is not its own.
struct WrongRedirect<'a> {
    stored: &'a StoredClue,
    landing: &'a RedirectTarget,
    fault: &'static str,
    /// Another request was rightly redirected to that page.
    is_right_for_another: bool,
}

/// Fails the requests that were redirected to the wrong page, and takes back their records. Returns those of them whose
/// rule may have asked for further pages.
pub fn review_redirects(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<BTreeSet<RequestId>, DbError> {
    // A page that is wanted in its own right is read again, and may then be the only one that shows the usual layout.
    // So the other redirects are judged after that.
    let mut parents = review(tx, job_tx, |arrivals| arrivals.is_asked_for)?;
    if job_tx.job.stats.left() == 0 {
        parents.extend(review(tx, job_tx, |arrivals| !arrivals.is_asked_for)?);
    }
    Ok(parents)
}

fn review(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    is_chosen: fn(RedirectStats) -> bool,
) -> Result<BTreeSet<RequestId>, DbError> {
    let source = job_tx.job.source.clone();
    let mut parents = BTreeSet::new();
    let job = job_tx.job.id;
    for_batches(tx, job, |tx, mut batch| {
        batch.retain(|stored| stored.has_succeeded && matches!(stored.clue, Clue::Landing(_)));
        let keys: BTreeSet<_> = batch.iter().map(|stored| stored.clue.key()).collect();
        let arrivals = arrivals(tx, job, &keys)?;
        let mut wrong = Vec::new();
        for stored in &batch {
            let Clue::Landing(landing) = &stored.clue else { continue };
            let usual = job_tx.job.stats.rules.get(&landing.rule).map(|rule| rule.layouts.clone()).unwrap_or_default();
            let (arrivals, others) = &arrivals[&stored.clue.key()];
            if is_chosen(*arrivals)
                && let Some(fault) = landing.fault(&usual, *arrivals)
            {
                let is_right_for_another = others.iter().any(|other| other.fault(&usual, *arrivals).is_none());
                wrong.push(WrongRedirect { stored, landing, fault, is_right_for_another });
                if source.rule(&landing.rule).is_some_and(|rule| source.asks_for_pages(rule)) {
                    parents.insert(stored.request);
                }
            }
        }
        reject(tx, job_tx, &wrong)
    })?;
    Ok(parents)
}

/// What has led to each of these pages, with some of the redirects. A page's key is its URL's fingerprint.
fn arrivals(
    tx: &mut Tx<'_>,
    job: JobId,
    pages: &BTreeSet<Fingerprint>,
) -> Result<BTreeMap<Fingerprint, (RedirectStats, Vec<RedirectTarget>)>, DbError> {
    /// The most redirects to one page that are read, which is enough to tell that there are several.
    const MAX_LANDINGS_READ: usize = 50;
    /// Finds whether a page is wanted in its own right: as a seed, or as the detail page of some record.
    const IS_ASKED_FOR: &str = "SELECT 1 FROM requests WHERE job_id = $1 AND fingerprint = $2 AND seeded_by IS NOT NULL
         UNION ALL SELECT 1 FROM requests r LEFT JOIN requests p ON p.job_id = $1 AND p.id = r.parent_id
         WHERE r.job_id = $1 AND r.url_key = $2 AND (r.seeded_by IS NOT NULL OR coalesce(p.final_url, '') <> r.url)
         LIMIT 1";
    let clues = with_keys(tx, job, pages.iter().copied(), MAX_LANDINGS_READ)?;
    let asked_for = tx.each(IS_ASKED_FOR, pages.iter().map(|page| values![job, page]))?;
    let mut found = BTreeMap::new();
    for ((&page, clues), asked_for) in pages.iter().zip(clues).zip(asked_for) {
        let mut landings = Vec::new();
        for clue in clues {
            if let Clue::Landing(landing) = clue {
                landings.push(landing);
            }
        }
        let names = landings.iter().map(|landing| &landing.asked).collect::<BTreeSet<_>>().len();
        found.insert(page, (RedirectStats { names, is_asked_for: !asked_for.rows.is_empty() }, landings));
    }
    Ok(found)
}

/// Fails or skips these requests, and deletes what their pages gave.
fn reject(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, wrong: &[WrongRedirect<'_>]) -> Result<(), DbError> {
    let reads = wrong.iter().map(|WrongRedirect { stored, .. }| EarlierRead {
        request: stored.request,
        as_landing: None,
        detail: stored.data.detail.as_ref().map(|detail| detail.key),
    });
    let withdrawn = Withdrawn::take(tx, job_tx, &reads.collect::<Vec<_>>())?;

    let mut landings = Vec::new();
    for WrongRedirect { stored, landing, .. } in wrong {
        let url = CanonicalUrl::try_from(landing.url.clone()).map_err(|_| DbError::Damaged(landing.url.clone()))?;
        landings.push(stored.data.identify(&url));
    }
    let identities = wrong.iter().map(|WrongRedirect { stored, .. }| stored.identity);
    let mut requests = RequestRows::load(tx, job_tx.job.id, identities.chain(landings.iter().copied()))?;
    for WrongRedirect { stored, landing, fault, .. } in wrong {
        let Some(row) = requests.get(stored.identity) else { continue };
        // Sitemaps lag behind their sites, and ranges have gaps.
        row.state = if row.kind == RequestKind::Mapped || RequestMeta::is_in_a_range(row.meta.as_deref()) {
            RequestState::Skipped(Reason::NotFound)
        } else {
            RequestState::Dead(Reason::NoRule)
        };
        row.detail = Some(format!(
            "it redirects to {}, {fault}; if that is the right page, give rule `{}` a `require` that it meets",
            clip(&landing.url, 200),
            landing.rule
        ));
    }
    // Each page was taken as read. It leaves the job, unless it is wanted in its own right too.
    let unwanted = tx.each(
        "SELECT r.id FROM requests r CROSS JOIN requests p WHERE r.job_id = $1 AND r.fingerprint = $2
           AND r.seeded_by IS NULL AND p.job_id = $1 AND p.id = r.parent_id AND p.final_url = r.url",
        landings.iter().map(|landing| values![job_tx.job.id, landing]),
    )?;
    let mut removed = BTreeSet::new();
    let mut reads = Vec::new();
    for ((&landing, unwanted), wrong) in landings.iter().zip(unwanted).zip(wrong) {
        let Some(row) = requests.get(landing).filter(|row| row.state == RequestState::Fetched) else { continue };
        match unwanted.value()? {
            Some(request) if !(wrong.is_right_for_another && wrong.stored.data.is_plain()) => {
                removed.insert(landing);
                reads.push(EarlierRead { request, as_landing: None, detail: None });
            }
            _ => row.requeue(),
        }
    }
    requests.save(tx, job_tx)?;
    Withdrawn::take(tx, job_tx, &reads)?.requeue_duplicates(tx, job_tx)?;
    RequestRows::load(tx, job_tx.job.id, removed)?.delete(tx, job_tx)?;
    intake::forget_occurrences(tx, &job_tx.job, withdrawn.keys())?;
    withdrawn.requeue_duplicates(tx, job_tx)
}
