//! Keeping each record once, and joining it with its detail page whichever comes first.

use foldhash::HashMap;

use super::cycle::Intake;
use super::ledger::Ledger;
use super::sql::{Bulk, Tx};
use super::value::values;
use super::{Cause, Result};
use crate::model::RequestId;
use crate::model::brief::{Place, Referral};
use crate::model::diff::with_detail;
use crate::model::request::{Page, Record, Request};
use crate::model::url::Fingerprint;

/// Of two records with one key, the lesser stays: that of the earliest start URL, and then of the earliest page.
type Precedence = (i64, RequestId);

struct Candidate<'a> {
    request: &'a Request,
    page: &'a Page,
    record: &'a Record,
    /// Its fields with a detail that a monitor has already.
    completed: Option<&'a str>,
}

pub(super) fn rank(request: &Request) -> i64 {
    i64::from(Place::start_of(request.place.as_deref())) << 32 | i64::from(request.depth)
}

impl<'a> Candidate<'a> {
    fn detail(&self) -> Option<&'a Referral> {
        self.record.detail.as_ref().filter(|_| self.completed.is_none())
    }

    fn precedence(&self) -> Precedence {
        (rank(self.request), self.request.id)
    }

    fn awaits(&self) -> Option<Fingerprint> {
        Some(self.detail()?.brief.detail.as_ref()?.key)
    }
}

/// Gives the detail pages that the records which were kept need, each with the request that asks for it.
pub(super) fn save<'a>(
    tx: &mut Tx<'_>,
    ledger: &mut Ledger,
    pages: impl Iterator<Item = (&'a Request, &'a Page)>,
    intake: &'a Intake,
) -> Result<Vec<(&'a Request, &'a Referral)>, Cause> {
    let job = ledger.job.id;
    let all = pages.flat_map(|(request, page)| {
        page.records.iter().map(move |record| Candidate {
            request,
            page,
            record,
            completed: intake.completed(request, record),
        })
    });
    let (details, mut records): (Vec<_>, Vec<_>) = all.partition(|candidate| candidate.request.brief.detail.is_some());
    // Without rules a key is a page, and it does not matter which visit to it is kept.
    if !ledger.job.source.rules.is_empty() {
        records = resolve_collisions(tx, ledger, records)?;
    }
    let rows = records.iter().map(|candidate| {
        let (Candidate { request, page, record, completed }, (rank, _)) = (candidate, candidate.precedence());
        let (url, rule, fields) = (page.url.as_str(), page.rule.as_deref(), completed.unwrap_or(&record.fields));
        let position = candidate.awaits().is_none().then(|| ledger.job.tally.next_position()).flatten();
        values![job, &record.key, request.id, url, page.fetched_at, fields, rule, rank, candidate.awaits(), position]
    });
    let (inserted, awaited) =
        (tx.bulk(Bulk::InsertRecords, rows)?.changed, records.iter().filter_map(Candidate::awaits));
    let (tally, mut joinable) = (&mut ledger.job.tally, awaited.collect::<Vec<_>>());
    (tally.records, tally.partial) =
        (tally.records + inserted - joinable.len() as u64, tally.partial + joinable.len() as u64);

    tx.each(
        "INSERT INTO details (job_id, key, fields) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        details.iter().map(|Candidate { record, .. }| values![job, &record.key, record.fields.as_str()]),
    )?;
    joinable.extend(details.iter().map(|candidate| candidate.record.key));
    join_details(tx, ledger, joinable)?;
    Ok(records.iter().filter_map(|candidate| Some((candidate.request, candidate.detail()?))).collect())
}

/// Gives the candidates that are to be inserted, having deleted whatever they replace.
fn resolve_collisions<'a>(
    tx: &mut Tx<'_>,
    ledger: &mut Ledger,
    mut candidates: Vec<Candidate<'a>>,
) -> Result<Vec<Candidate<'a>>, Cause> {
    let (job, tally) = (ledger.job.id, &mut ledger.job.tally);
    let found = tx.bulk(Bulk::FindRecords, candidates.iter().map(|candidate| values![job, &candidate.record.key]))?;
    let found = found.read(|row| Ok((row.take()?, ((row.take()?, row.take()?), row.take()?, Some(row.take()?)))))?;
    // Each key's holder, its page, and whether it is whole if it is in the store.
    let mut holders: HashMap<Fingerprint, (Precedence, String, Option<bool>)> = found.into_iter().collect();
    let mut displaced = Vec::new();
    candidates.sort_by_key(Candidate::precedence);
    candidates.retain(|candidate| {
        let (key, url) = (candidate.record.key, candidate.page.url.as_str());
        if let Some((precedence, its_url, is_whole)) = holders.get(&key) {
            let is_same_page =
                precedence.1 == candidate.request.id || its_url == url && candidate.request.brief.payload.is_none();
            tally.collisions += u64::from(!is_same_page);
            if is_same_page || *precedence < candidate.precedence() {
                return false;
            }
            let count = if *is_whole == Some(true) { &mut tally.records } else { &mut tally.partial };
            *count = count.saturating_sub(1);
            displaced.push(values![job, key]);
        }
        holders.insert(key, (candidate.precedence(), url.into(), None));
        true
    });
    tx.each("DELETE FROM records WHERE job_id = $1 AND key = $2", displaced)?;
    Ok(candidates)
}

fn join_details(tx: &mut Tx<'_>, ledger: &mut Ledger, mut details: Vec<Fingerprint>) -> Result<(), Cause> {
    let job = ledger.job.id;
    details.sort_unstable();
    details.dedup();
    let pairs = tx.each(
        "SELECT r.key, r.fields, d.fields FROM details d CROSS JOIN records r
         WHERE d.job_id = $1 AND d.key = $2 AND r.job_id = $1 AND r.awaits = $2",
        details.iter().map(|key| values![job, key]),
    )?;
    let mut whole = Vec::new();
    for mut row in pairs.into_iter().flat_map(|pairs| pairs.rows) {
        let (key, fields) = (row.take::<Fingerprint>()?, with_detail(row.json()?, row.json()?));
        whole.push(values![job, key, serde_json::to_string(&fields)?, ledger.job.tally.next_position()]);
    }
    let (tally, count) = (&mut ledger.job.tally, whole.len() as u64);
    (tally.records, tally.partial) = (tally.records + count, tally.partial.saturating_sub(count));
    tx.each("UPDATE records SET fields = $3, awaits = NULL, position = $4 WHERE job_id = $1 AND key = $2", whole)
        .map(drop)
}
