//! Taking out of a job the seeds that its source no longer has, with all that they led to.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::model::history::EventKind;
use crate::model::request::{RequestKind, SeedStamp};
use crate::model::request_data::RequestData;
use crate::model::units::counted;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{JobId, RequestId};
use crate::store::db::{BATCH_SIZE, BoundedDelete, DbError, OwnedRows, Result, Row, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::frontier::requeue;
use crate::store::frontier::seeds::root_of;
use crate::store::job::history;
use crate::store::job::roots::add_roots;
use crate::store::job::transaction::JobTransaction;
use crate::store::results::clues;
use crate::store::results::withdraw::{EarlierRead, Withdrawn};

/// What a job has learnt from its seeds and pages about its scope and about traps.
const LEARNT: [OwnedRows; 3] =
    [OwnedRows::of_job("roots", "id"), OwnedRows::of_job("families", "family"), OwnedRows::of_job("digests", "digest")];

/// The removal of the seeds that `current` has not stamped, and how far it has got. Pages that may share something with
/// them are read again.
#[derive(Serialize, Deserialize)]
pub struct Unseed {
    current: SeedStamp,
    removed_seeds: u64,
    stage: Stage,
}

/// The stages of an [`Unseed`], in order. Those that go through the requests hold the id to continue after.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Start,
    RemoveRequests(RequestId),
    ForgetScope,
    RestoreRemaining(RequestId),
    ForgetRemovals,
}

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

impl StoredRequest {
    fn load_batch(tx: &mut Tx<'_>, job: JobId, after: RequestId) -> Result<Vec<Self>, DbError> {
        let sql = "SELECT id, fingerprint, parent_id, seeded_by, url, final_url, brief, demand, has_links
                   FROM requests WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3";
        tx.rows(sql, &values![job, after, BATCH_SIZE], Self::read)
    }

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

impl Unseed {
    pub fn all_but(current: SeedStamp) -> Self {
        Self { current, removed_seeds: 0, stage: Stage::Start }
    }

    /// Goes through the stages, as far as one that has more than a batch of work. Returns whether all are done.
    pub fn step(&mut self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<bool, DbError> {
        let job = job_tx.job.id;
        if let Stage::Start = self.stage {
            let sql = "SELECT 1 FROM requests WHERE job_id = $1 AND seeded_by > 0 AND seeded_by < $2
                       UNION ALL SELECT 1 FROM requests WHERE job_id = $1 AND seeded_by > 0 AND seeded_by > $2 LIMIT 1";
            if tx.row(sql, &values![job, self.current])?.is_none() {
                return Ok(true);
            }
            restart_workers(tx, job_tx)?;
            self.stage = Stage::RemoveRequests(RequestId(0));
        }
        if let Stage::RemoveRequests(after) = self.stage {
            let batch = StoredRequest::load_batch(tx, job, after)?;
            self.stage = cursor_after(&batch).map_or(Stage::ForgetScope, Stage::RemoveRequests);
            self.remove_stale(tx, job_tx, batch)?;
        }
        if let Stage::ForgetScope = self.stage
            && BoundedDelete::default().delete_each(tx, &LEARNT, job.0)?
        {
            self.stage = Stage::RestoreRemaining(RequestId(0));
        }
        if let Stage::RestoreRemaining(after) = self.stage {
            let batch = StoredRequest::load_batch(tx, job, after)?;
            self.stage = cursor_after(&batch).map_or(Stage::ForgetRemovals, Stage::RestoreRemaining);
            restore_remaining(tx, job_tx, &batch)?;
        }
        let is_done = matches!(self.stage, Stage::ForgetRemovals)
            && BoundedDelete::default().delete(tx, OwnedRows::of_job("removals", "key"), job.0)?;
        if is_done {
            // Again, since a worker that has joined meanwhile has read roots that are now gone.
            restart_workers(tx, job_tx)?;
            let detail = format!("{} no longer listed, and taken out", counted(self.removed_seeds, "URL"));
            history::record(tx, job, EventKind::Revised, &detail)?;
        }
        Ok(is_done)
    }

    /// Deletes those of these requests that are stale seeds or descend from one, and notes what they may have shared.
    fn remove_stale(
        &mut self,
        tx: &mut Tx<'_>,
        job_tx: &mut JobTransaction,
        mut batch: Vec<StoredRequest>,
    ) -> Result<(), DbError> {
        let job = job_tx.job.id;
        let mut removed = removed_parents(tx, job, &batch)?;
        // A request comes after the one that led to it.
        batch.retain(|request| {
            let is_stale = match request.seeded_by {
                Some(stamp) => stamp != self.current && stamp != SeedStamp::PERMANENT,
                None => request.parent.is_some_and(|parent| removed.contains(&parent)),
            };
            if is_stale {
                removed.insert(request.id);
                self.removed_seeds += u64::from(request.seeded_by.is_some());
            }
            is_stale
        });
        let keys: HashSet<_> =
            batch.iter().flat_map(|request| [request.identity, request.page(), request.data()]).collect();
        let sql = "INSERT INTO removals (job_id, key) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.each(sql, keys.into_iter().map(|key| values![job, key]))?;
        delete(tx, job_tx, &batch)
    }
}

/// The id to continue after, unless this is the last batch.
fn cursor_after(batch: &[StoredRequest]) -> Option<RequestId> {
    batch.get(BATCH_SIZE - 1).map(|last| last.id)
}

/// Makes workers forget the links that they know, and the scope that the old seeds gave.
fn restart_workers(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
    requeue::recall(tx, job_tx)?;
    job_tx.job.incarnation += 1;
    tx.database.notify_workers()
}

/// The parents of these requests that earlier batches have deleted.
fn removed_parents(tx: &mut Tx<'_>, job: JobId, batch: &[StoredRequest]) -> Result<HashSet<RequestId>, DbError> {
    let mut parents: HashSet<_> = batch.iter().filter_map(|request| request.parent).collect();
    let sql = "SELECT id FROM requests WHERE job_id = $1 AND id = $2";
    for found in tx.each(sql, parents.iter().map(|&parent| values![job, parent]))? {
        if let Some(parent) = found.value::<RequestId>()? {
            parents.remove(&parent);
        }
    }
    Ok(parents)
}

/// Those of these pages and kept columns that a removed request had.
fn among_removals(tx: &mut Tx<'_>, job: JobId, keys: HashSet<Fingerprint>) -> Result<HashSet<Fingerprint>, DbError> {
    let sql = "SELECT key FROM removals WHERE job_id = $1 AND key = $2";
    let found = tx.each(sql, keys.into_iter().map(|key| values![job, key]))?;
    found.into_iter().flat_map(|found| found.rows).map(|mut row| row.take()).collect()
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
fn restore_remaining(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, requests: &[StoredRequest]) -> Result<(), DbError> {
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
    let keys = requests.iter().flat_map(|request| [request.page(), request.data()]).chain([without_data]);
    let removed = among_removals(tx, job, keys.collect())?;
    let mut to_read_again = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let shares_its_page = removed.contains(&request.page());
        let lacks_a_detail = awaited.get(index).is_some_and(|found| !found.rows.is_empty());
        let may_link_to_one = removed.contains(&request.data()) || removed.contains(&without_data);
        let leads_on = request.has_links && source.leads_on_from(request.kind);
        // Reading it again finds the scope that its redirect gave.
        let gave_scope = request.final_url.is_some() && source.scope.is_rooted_at(request.kind);
        if shares_its_page || lacks_a_detail || leads_on && may_link_to_one || gave_scope {
            to_read_again.push(request.identity);
        }
    }
    requeue::read_again(tx, job_tx, &to_read_again).map(drop)
}
