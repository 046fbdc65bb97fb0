//! Taking out of a job the seeds that its source no longer has, with all that they led to.

use foldhash::HashSet;

use crate::model::RequestId;
use crate::model::history::EventKind;
use crate::model::request::{RequestKind, SeedStamp};
use crate::model::request_data::RequestData;
use crate::model::units::counted;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::store::db::{BATCH_SIZE, DbError, Result, Row, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::frontier::requeue;
use crate::store::frontier::seeds::root_of;
use crate::store::job::history;
use crate::store::job::roots::add_roots;
use crate::store::job::transaction::JobTransaction;
use crate::store::results::withdraw::{EarlierRead, Withdrawn};
use crate::store::results::{clues, evidence};

const ALL_REQUESTS: &str = "SELECT id, id, fingerprint, parent_id, seeded_by, url, final_url, brief, demand, has_links
                            FROM requests WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3";

struct StoredRequest {
    id: RequestId,
    identity: Fingerprint,
    parent: Option<RequestId>,
    seeded_by: Option<SeedStamp>,
    url: CanonicalUrl,
    final_url: Option<CanonicalUrl>,
    data: RequestData,
    kind: RequestKind,
    has_links: bool,
}

/// What is known of the removed requests, to tell which of the others depended on them.
#[derive(Default)]
struct Removed {
    seeds: u64,
    ids: HashSet<RequestId>,
    /// The identities of their pages, after redirects.
    pages: HashSet<Fingerprint>,
    /// The kept columns of those that a page may link to, or that a record may need as its detail.
    linked: HashSet<Fingerprint>,
}

impl StoredRequest {
    fn read(row: &mut Row) -> Result<Self, DbError> {
        Ok(Self {
            id: row.take()?,
            identity: row.take()?,
            parent: row.take()?,
            seeded_by: row.take()?,
            url: row.take()?,
            final_url: row.take()?,
            data: row.take()?,
            kind: row.take()?,
            has_links: row.take()?,
        })
    }

    fn page(&self) -> Fingerprint {
        self.final_url.as_ref().map_or(self.identity, |url| self.data.identify(url))
    }

    /// A hash of its kept columns, which pass on to the pages that its rule asks for.
    fn data(&self) -> Fingerprint {
        Fingerprint::of(serde_json::json!(self.data.columns).to_string().as_bytes())
    }
}

/// Removes the seeds that `current` has not stamped. Pages that may share something with them are read again.
pub fn remove_stale(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, current: SeedStamp) -> Result<(), DbError> {
    let job = job_tx.job.id;
    let sql = "SELECT 1 FROM requests WHERE job_id = $1 AND seeded_by > 0 AND seeded_by <> $2 LIMIT 1";
    if tx.row(sql, &values![job, current])?.is_none() {
        return Ok(());
    }
    // Workers must forget the links that they know, and the scope that the old seeds gave.
    requeue::recall(tx, job_tx)?;
    job_tx.job.incarnation += 1;

    let mut removed = Removed::default();
    tx.in_batches(ALL_REQUESTS, job.into(), BATCH_SIZE, StoredRequest::read, |tx, mut batch| {
        // A request comes after the one that led to it.
        batch.retain(|request| removed.add_if_stale(request, current));
        delete(tx, job_tx, &batch)
    })?;

    tx.execute("DELETE FROM roots WHERE job_id = $1", &values![job])?;
    tx.execute("DELETE FROM families WHERE job_id = $1", &values![job])?;
    tx.execute("DELETE FROM digests WHERE job_id = $1", &values![job])?;
    tx.in_batches(ALL_REQUESTS, job.into(), BATCH_SIZE, StoredRequest::read, |tx, batch| {
        restore_remaining(tx, job_tx, &batch, &removed)
    })?;
    evidence::sweep(tx, job_tx)?;
    let detail = format!("{} no longer listed, and taken out", counted(removed.seeds, "URL"));
    history::record(tx, job, EventKind::Revised, &detail)?;
    tx.database.notify_workers()
}

impl Removed {
    /// Adds the request if it is a stale seed, or descends from one. Returns whether it did.
    fn add_if_stale(&mut self, request: &StoredRequest, current: SeedStamp) -> bool {
        match request.seeded_by {
            Some(stamp) if stamp == current || stamp == SeedStamp::PERMANENT => return false,
            Some(_) => self.seeds += 1,
            None if request.parent.is_some_and(|parent| self.ids.contains(&parent)) => {}
            None => return false,
        }
        self.ids.insert(request.id);
        self.pages.extend([request.identity, request.page()]);
        self.linked.insert(request.data());
        true
    }
}

fn delete(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, requests: &[StoredRequest]) -> Result<(), DbError> {
    let reads = requests.iter().map(|request| EarlierRead {
        request: request.id,
        as_landing: None,
        detail: request.data.detail.as_ref().map(|detail| detail.key),
    });
    let reads: Vec<_> = reads.collect();
    let withdrawn = Withdrawn::take(tx, job_tx, &reads)?;
    clues::remove(tx, job_tx.job.id, &reads)?;
    RequestRows::load(tx, job_tx.job.id, requests.iter().map(|request| request.identity))?.delete(tx, job_tx)?;
    withdrawn.requeue_duplicates(tx, job_tx)
}

/// Restores the scope that these remaining requests give, and queues those that may have relied on a removed one.
fn restore_remaining(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    requests: &[StoredRequest],
    removed: &Removed,
) -> Result<(), DbError> {
    let job = job_tx.job.id;
    let source = job_tx.job.source.clone();
    let seeds = requests.iter().filter(|request| request.seeded_by.is_some());
    let roots: Vec<_> = seeds.filter_map(|seed| root_of(&source, &seed.url, seed.kind)).collect();
    add_roots(tx, job, &roots)?;

    let awaited = tx.each(
        "SELECT 1 FROM records WHERE job_id = $1 AND request_id = $2 AND awaits IS NOT NULL LIMIT 1",
        requests.iter().filter(|_| job_tx.job.stats.partial > 0).map(|request| values![job, request.id]),
    )?;
    let without_data = Fingerprint::of(b"{}");
    let mut to_read_again = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let shares_its_page = removed.pages.contains(&request.page());
        let lacks_a_detail = awaited.get(index).is_some_and(|found| !found.rows.is_empty());
        let may_link_to_one = removed.linked.contains(&request.data()) || removed.linked.contains(&without_data);
        let leads_on = request.has_links && source.leads_on_from(request.kind);
        // Reading it again finds the scope that its redirect gave.
        let gave_scope = request.final_url.is_some() && source.scope.is_rooted_at(request.kind);
        if shares_its_page || lacks_a_detail || leads_on && may_link_to_one || gave_scope {
            to_read_again.push(request.identity);
        }
    }
    requeue::read_again(tx, job_tx, &to_read_again).map(drop)
}
