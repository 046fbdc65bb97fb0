//! Keeping each record once, and joining it with its detail page whichever comes first.

use foldhash::{HashMap, HashSet};

use super::omissions::{self, PageRef};
use super::withdraw::Withdrawn;
use crate::model::diff::with_detail;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::{Page, Record, Request};
use crate::model::request_data::{CarryOrder, NewRequest, RequestData, RequestMeta};
use crate::model::text::clip;
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::model::{JobId, RequestId};
use crate::store::db::{Bulk, DbError, Result, Row, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::job::transaction::JobTransaction;

/// A record with the detail that the baseline has for it.
pub struct Completed {
    pub fields: String,
    /// When that detail was fetched.
    pub fetched_at: Timestamp,
}

/// The records whose detail page need not be fetched, by their request and their key.
pub type CompletedRecords = foldhash::HashMap<(RequestId, Fingerprint), Completed>;

/// Decides between two records with one key. The lesser stays: by what was carried to it, and then by its [`rank`]. What
/// was carried comes first, since a shared page's rank depends on which start URL reached it first.
type Precedence = (CarryOrder, i64, RequestId);

/// A record that a page of this commit offers.
struct Candidate<'a> {
    request: &'a Request,
    page: &'a Page,
    record: &'a Record,
    completed: Option<&'a Completed>,
    /// The key to store it under. It is the record's own, unless [`key_by_request`] has changed it.
    key: Fingerprint,
    /// Another key under which the same record may have been stored.
    alias: Option<Fingerprint>,
}

/// The record that has a key so far.
struct KeyOwner {
    rank: i64,
    carried: CarryOrder,
    page: PageRef,
    url: String,
    content: Option<Fingerprint>,
    /// Whether the stored record is whole. `None` if it is a candidate, and not yet in the store.
    is_whole: Option<bool>,
}

/// Orders requests by their start URL, and then by depth.
pub fn rank(request: &Request) -> i64 {
    i64::from(RequestMeta::start_of(request.meta.as_deref())) << 32 | i64::from(request.depth)
}

pub fn page_ref(request: &Request, page: &Page) -> PageRef {
    let landing = (page.url != request.url).then(|| request.data.identify(&page.url));
    PageRef { request: request.id, landing }
}

impl<'a> Candidate<'a> {
    fn detail(&self) -> Option<&'a NewRequest> {
        if self.completed.is_some() { None } else { self.record.detail.as_ref() }
    }

    fn precedence(&self) -> Precedence {
        (self.request.data.carry_order(), rank(self.request), self.request.id)
    }

    fn awaits(&self) -> Option<Fingerprint> {
        Some(self.detail()?.data.detail.as_ref()?.key)
    }

    fn as_owner(&self) -> KeyOwner {
        KeyOwner {
            rank: rank(self.request),
            carried: self.request.data.carry_order(),
            page: page_ref(self.request, self.page),
            url: self.page.url.to_string(),
            content: self.record.content,
            is_whole: None,
        }
    }
}

impl KeyOwner {
    fn read(row: &mut Row) -> Result<(Fingerprint, Self), DbError> {
        let key = row.take()?;
        let owner = Self {
            rank: row.take()?,
            carried: CarryOrder::Nothing,
            page: PageRef { request: row.take()?, landing: row.take()? },
            url: row.take()?,
            content: row.take()?,
            is_whole: Some(row.take()?),
        };
        Ok((key, owner))
    }

    fn precedence(&self) -> Precedence {
        (self.carried.clone(), self.rank, self.page.request)
    }

    /// What is lost when this record gives way to `winner`.
    fn loss_to(&self, winner: &Self, key: Fingerprint) -> (PageRef, Omission) {
        let other_page = clip(&winner.url, 200);
        let omission = if self.content.zip(winner.content).is_some_and(|(own, other)| own != other) {
            let detail = format!(
                "one of its records has the URL of a record on {other_page}, and different values; give the rule a `key` \
                 that tells them apart, or `key = \"url\"` if they are the same thing"
            );
            Omission::new(OmissionReason::MergedRecord, 1, detail)
        } else {
            Omission::new(
                OmissionReason::Duplicate,
                1,
                format!("a record on {other_page} has the same key, and was kept"),
            )
        };
        (self.page, omission.unless_found(key))
    }
}

/// Stores the records and details of these pages. Returns the detail pages that the kept records need, each with the
/// request that asks for it.
pub fn save<'a>(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    pages: impl Iterator<Item = (&'a Request, &'a Page)>,
    completed: &'a CompletedRecords,
    withdrawn: &Withdrawn,
    requests: &RequestRows,
) -> Result<Vec<(&'a Request, &'a NewRequest)>, DbError> {
    let job = job_tx.job.id;
    let all = pages.flat_map(|(request, page)| {
        page.records.iter().map(move |record| Candidate {
            request,
            page,
            record,
            completed: completed.get(&(request.id, record.key)),
            key: record.key,
            alias: None,
        })
    });
    let (details, mut records): (Vec<_>, Vec<_>) = all.partition(|candidate| candidate.request.data.detail.is_some());
    // Without rules a key is a page, and it does not matter which visit to it is kept.
    if !job_tx.job.source.rules.is_empty() {
        records = resolve_collisions(tx, job_tx, records)?;
    } else if !job_tx.job.source.is_monitor() {
        key_by_request(tx, job, &mut records, requests)?;
    }
    let stats = &mut job_tx.job.stats;
    let rows = records.iter().map(|candidate| {
        let Candidate { request, page, record, completed, key, alias } = candidate;
        let fields = completed.map_or(record.fields.as_str(), |completed| &completed.fields);
        let awaits = candidate.awaits();
        let keys = [*key].into_iter().chain(*alias);
        let position = if awaits.is_none() { withdrawn.position_for(keys, fields, stats) } else { None };
        values![
            job,
            key,
            request.id,
            page.url.as_str(),
            completed.map_or(page.fetched_at, |completed| completed.fetched_at),
            fields,
            page.rule.as_deref(),
            rank(request),
            awaits,
            position,
            record.content,
            page_ref(request, page).landing,
        ]
    });
    let inserted = tx.bulk(Bulk::InsertRecords, rows)?.changed;
    let mut joinable: Vec<_> = records.iter().filter_map(Candidate::awaits).collect();
    stats.records += inserted - joinable.len() as u64;
    stats.partial += joinable.len() as u64;

    tx.send(
        "INSERT INTO details (job_id, key, fields, fetched_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        details
            .iter()
            .map(|Candidate { record, page, .. }| values![job, &record.key, record.fields.as_str(), page.fetched_at]),
    )?;
    joinable.extend(details.iter().map(|candidate| candidate.record.key));
    join_details(tx, job_tx, joinable, withdrawn)?;
    Ok(records.iter().filter_map(|candidate| Some((candidate.request, candidate.detail()?))).collect())
}

/// Gives keys that follow the order of the crawl to the records of a job without rules.
///
/// Such a record's key is its page's identity, a hash, so each insert would dirty a different page of the index. A page
/// that is read by its own request gets an [`ordered_key`] instead. One that a redirect has led to keeps the hash,
/// since its request may have no id yet. A candidate is dropped if its page is stored under the other of the two.
fn key_by_request(
    tx: &mut Tx<'_>,
    job: JobId,
    candidates: &mut Vec<Candidate<'_>>,
    requests: &RequestRows,
) -> Result<(), DbError> {
    let mut pages = HashSet::default();
    candidates.retain(|candidate| pages.insert(candidate.record.key));
    for candidate in candidates.iter_mut() {
        let page = candidate.record.key;
        let Some(id) = requests.id_of(page) else { continue };
        if id == candidate.request.id {
            candidate.key = ordered_key(id, page);
            candidate.alias = Some(page);
        } else {
            candidate.alias = Some(ordered_key(id, page));
        }
    }
    let aliases = candidates.iter().filter_map(|candidate| candidate.alias.as_ref());
    let found = tx.bulk(Bulk::FindRecords, aliases.map(|alias| values![job, alias]))?;
    let stored: HashSet<Fingerprint> = found.read(Row::take)?.into_iter().collect();
    candidates.retain(|candidate| candidate.alias.is_none_or(|alias| !stored.contains(&alias)));
    Ok(())
}

/// A page's identity, with its first half replaced by its request's id. It is stored, so it must never change.
fn ordered_key(request: RequestId, mut page: Fingerprint) -> Fingerprint {
    page.0[..8].copy_from_slice(&request.0.to_be_bytes());
    page
}

/// Returns the candidates that are to be inserted, having deleted whatever they replace and counted what is left out.
fn resolve_collisions<'a>(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    mut candidates: Vec<Candidate<'a>>,
) -> Result<Vec<Candidate<'a>>, DbError> {
    let job = job_tx.job.id;
    let found = tx.bulk(Bulk::FindRecords, candidates.iter().map(|candidate| values![job, &candidate.record.key]))?;
    let mut owners: HashMap<_, _> = found.read(KeyOwner::read)?.into_iter().collect();
    if job_tx.job.source.may_carry() {
        load_carried(tx, job, owners.values_mut().collect())?;
    }
    let mut kept = Vec::new();
    let mut displaced = Vec::new();
    let mut losses = Vec::new();
    candidates.sort_by_cached_key(Candidate::precedence);
    for candidate in candidates {
        let key = candidate.record.key;
        let challenger = candidate.as_owner();
        if let Some(owner) = owners.get(&key) {
            // Two requests have led to one page, and that loses nothing.
            let data = &candidate.request.data;
            let is_same_page = owner.url == challenger.url && data.payload.is_none() && data.clicks.is_none();
            if is_same_page && owner.carried == challenger.carried {
                continue;
            }
            if owner.precedence() <= candidate.precedence() {
                losses.push(challenger.loss_to(owner, key));
                continue;
            }
            losses.push(owner.loss_to(&challenger, key));
            job_tx.job.stats.remove_record(owner.is_whole == Some(true));
            displaced.push(values![job, key]);
        }
        owners.insert(key, challenger);
        kept.push(candidate);
    }
    tx.send("DELETE FROM records WHERE job_id = $1 AND key = $2", displaced)?;
    omissions::add(tx, &mut job_tx.job, losses.iter().map(|(page, omission)| (*page, omission)))?;
    Ok(kept)
}

/// Looks up what was carried to the pages of these stored records.
fn load_carried(tx: &mut Tx<'_>, job: JobId, owners: Vec<&mut KeyOwner>) -> Result<(), DbError> {
    let sql = "SELECT brief FROM requests WHERE job_id = $1 AND id = $2";
    let found = tx.each(sql, owners.iter().map(|owner| values![job, owner.page.request]))?;
    for (owner, found) in owners.into_iter().zip(found) {
        owner.carried = found.value::<RequestData>()?.unwrap_or_default().carry_order();
    }
    Ok(())
}

/// Completes the partial records that wait for these details, where both are now stored.
fn join_details(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    mut details: Vec<Fingerprint>,
    withdrawn: &Withdrawn,
) -> Result<(), DbError> {
    let job = job_tx.job.id;
    let stats = &mut job_tx.job.stats;
    details.sort_unstable();
    details.dedup();
    let pairs = tx.each(
        "SELECT r.key, r.fields, d.fields FROM details d CROSS JOIN records r
         WHERE d.job_id = $1 AND d.key = $2 AND r.job_id = $1 AND r.awaits = $2",
        details.iter().map(|key| values![job, key]),
    )?;
    let mut whole = Vec::new();
    for mut row in pairs.into_iter().flat_map(|pairs| pairs.rows) {
        let key = row.take()?;
        let fields = serde_json::to_string(&with_detail(row.json()?, row.json()?))?;
        let position = withdrawn.position_for([key], &fields, stats);
        stats.remove_record(false);
        stats.records += 1;
        whole.push(values![job, key, fields, position]);
    }
    let sql = "UPDATE records SET listed = fields, fields = $3, detail = awaits, awaits = NULL, position = $4
               WHERE job_id = $1 AND key = $2";
    tx.send(sql, whole)
}
