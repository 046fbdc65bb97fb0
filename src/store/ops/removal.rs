//! Taking out of a job the requests that it may no longer need, with all that they led to.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::source_edit::{SourceEdit, gives_same_records};
use crate::model::history::EventKind;
use crate::model::request::{RequestKind, SeedStamp};
use crate::model::request_data::{RequestData, RequestMeta};
use crate::model::units::counted;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{JobId, RequestId};
use crate::source::Source;
use crate::store::db::{BATCH_SIZE, BoundedDelete, DbError, OwnedRows, Result, Row, Tx, values};
use crate::store::frontier::request_rows::RequestRows;
use crate::store::frontier::requeue;
use crate::store::frontier::seeds::root_of;
use crate::store::job::history;
use crate::store::job::roots::add_roots;
use crate::store::job::transaction::JobTransaction;
use crate::store::results::clues;
use crate::store::results::withdraw::{EarlierRead, Withdrawn};

/// What a job has learnt from its pages about traps.
const TRAPS: [OwnedRows; 2] = [OwnedRows::of_job("families", "family"), OwnedRows::of_job("digests", "digest")];
/// The scope that its seeds have given it.
const ROOTS: OwnedRows = OwnedRows::of_job("roots", "id");

/// A removal, and how far it has got. Pages that may share something with the removed ones are read again.
#[derive(Serialize, Deserialize)]
pub struct Removal {
    stale: Stale,
    /// How many stale requests have been deleted, not counting their descendants.
    stale_count: u64,
    has_deleted_any: bool,
    stage: Stage,
}

/// Which requests are to go.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stale {
    /// The seeds that `current` has not stamped.
    Seeds { current: SeedStamp },
    /// The pages that the `old` rules have asked for and the `new` ones may not. Those ask again for what they want.
    Links { old: Box<Source>, new: Box<Source>, failing_rules: Vec<String> },
    /// The pages that these requests have led to, after a redirect to a page that has proved to be the wrong one.
    Children { parents: BTreeSet<RequestId> },
}

/// The stages of a [`Removal`], in order. Those that go through the requests hold the id to continue after.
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
    meta: Option<Arc<RequestMeta>>,
    is_dead: bool,
}

impl StoredRequest {
    const SELECT: &str =
        "SELECT id, fingerprint, parent_id, seeded_by, url, final_url, brief, demand, has_links, place,
                                 status = 'dead' FROM requests";

    fn load_batch(tx: &mut Tx<'_>, job: JobId, after: RequestId) -> Result<Vec<Self>, DbError> {
        let sql = format!("{} WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3", Self::SELECT);
        tx.rows(&sql, &values![job, after, BATCH_SIZE], Self::read)
    }

    /// The parents of these requests, without those that have been deleted.
    fn load_parents(tx: &mut Tx<'_>, job: JobId, requests: &[Self]) -> Result<Vec<Self>, DbError> {
        let parents: HashSet<_> = requests.iter().filter_map(|request| request.parent).collect();
        let sql = format!("{} WHERE job_id = $1 AND id = $2", Self::SELECT);
        let found = tx.each(&sql, parents.into_iter().map(|parent| values![job, parent]))?;
        found.into_iter().flat_map(|found| found.rows).map(|mut row| Self::read(&mut row)).collect()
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
            meta: row.take()?,
            is_dead: row.take()?,
        })
    }

    /// The URL at which it has ended.
    fn last_url(&self) -> &CanonicalUrl {
        self.final_url.as_ref().unwrap_or(&self.url)
    }

    fn page(&self) -> Fingerprint {
        self.final_url.as_ref().map_or(self.identity, |url| self.data.identify(url))
    }

    /// A hash of its kept columns, which pass on to the pages that its rule asks for.
    fn columns_hash(&self) -> Fingerprint {
        Fingerprint::of(serde_json::json!(self.data.columns).to_string().as_bytes())
    }
}

impl Stale {
    /// Whether any of the job's requests may be stale.
    fn may_exist(&self, tx: &mut Tx<'_>, job: JobId) -> Result<bool, DbError> {
        let Self::Seeds { current } = self else { return Ok(true) };
        let sql = "SELECT 1 FROM requests WHERE job_id = $1 AND seeded_by > 0 AND seeded_by < $2
                   UNION ALL SELECT 1 FROM requests WHERE job_id = $1 AND seeded_by > 0 AND seeded_by > $2 LIMIT 1";
        Ok(tx.row(sql, &values![job, *current])?.is_some())
    }

    /// Whether a request with this stamp is a stale seed.
    fn has_seed(&self, stamp: Option<SeedStamp>) -> bool {
        let Self::Seeds { current } = self else { return false };
        stamp.is_some_and(|stamp| stamp != *current && stamp != SeedStamp::PERMANENT)
    }

    /// Whether a request is one that a wrong page has asked for. The request for that page itself is not.
    fn has_child(&self, request: &StoredRequest, parent: &StoredRequest) -> bool {
        let Self::Children { parents } = self else { return false };
        let is_a_link = request.kind == RequestKind::Linked && request.seeded_by.is_none();
        is_a_link && parents.contains(&parent.id) && request.identity != parent.page()
    }

    fn describe(&self, removed: u64) -> String {
        match self {
            Self::Seeds { .. } => format!("{} no longer listed, and taken out", counted(removed, "URL")),
            Self::Links { .. } => format!("removed {} that the old rules led to", counted(removed, "page")),
            Self::Children { .. } => format!("removed {} that a wrong page led to", counted(removed, "page")),
        }
    }
}

/// Whether an edit may have ended the need for a request that `parent` has led to.
fn is_dropped_by(edit: &SourceEdit<'_>, request: &StoredRequest, parent: &StoredRequest) -> bool {
    if request.kind != RequestKind::Linked || request.seeded_by.is_some() {
        return false;
    }
    match edit.rules_of(parent.last_url(), &parent.data, parent.meta.as_deref()) {
        [None, _] => false,
        [Some(_), None] => true,
        // A detail page that is joined gives nothing unless a record waits for it, but a dead one degrades the job.
        [Some(before), Some(after)] if request.data.detail.is_some() => {
            request.is_dead && !gives_same_records(before, after) || edit.changes_hand_over(before, after)
        }
        [Some(before), Some(after)] => edit.may_drop_links(before, after),
    }
}

impl Removal {
    pub fn of(stale: Stale) -> Self {
        Self { stale, stale_count: 0, has_deleted_any: false, stage: Stage::Start }
    }

    /// Goes through the stages, as far as one that has more than a batch of work. Returns whether all are done.
    pub fn step(&mut self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<bool, DbError> {
        let job = job_tx.job.id;
        if let Stage::Start = self.stage {
            if !self.stale.may_exist(tx, job)? {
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
        if matches!(self.stage, Stage::ForgetScope) && !self.has_deleted_any {
            return Ok(true);
        }
        if let Stage::ForgetScope = self.stage
            && self.forget_scope(tx, job)?
        {
            self.stage = Stage::RestoreRemaining(RequestId(0));
        }
        if let Stage::RestoreRemaining(after) = self.stage {
            let batch = StoredRequest::load_batch(tx, job, after)?;
            self.stage = cursor_after(&batch).map_or(Stage::ForgetRemovals, Stage::RestoreRemaining);
            restore_remaining(tx, job_tx, &batch, self.removes_seeds())?;
        }
        let is_done = matches!(self.stage, Stage::ForgetRemovals)
            && BoundedDelete::default().delete(tx, OwnedRows::of_job("removals", "key"), job.0)?;
        if is_done {
            // Again, since a worker that has joined meanwhile has read roots that are now gone.
            restart_workers(tx, job_tx)?;
            history::record(tx, job, EventKind::Revised, &self.stale.describe(self.stale_count))?;
        }
        Ok(is_done)
    }

    fn removes_seeds(&self) -> bool {
        matches!(self.stale, Stale::Seeds { .. })
    }

    /// Deletes a batch of what the job has learnt from requests that may be gone. Returns whether that was the last.
    fn forget_scope(&self, tx: &mut Tx<'_>, job: JobId) -> Result<bool, DbError> {
        let mut batch = BoundedDelete::default();
        Ok(batch.delete_each(tx, &TRAPS, job.0)? && (!self.removes_seeds() || batch.delete(tx, ROOTS, job.0)?))
    }

    /// Deletes those of these requests that are stale or descend from one, and notes what they may have shared.
    fn remove_stale(
        &mut self,
        tx: &mut Tx<'_>,
        job_tx: &mut JobTransaction,
        batch: Vec<StoredRequest>,
    ) -> Result<(), DbError> {
        let job = job_tx.job.id;
        let parents = StoredRequest::load_parents(tx, job, &batch)?;
        let mut parents: HashMap<_, _> = parents.into_iter().map(|parent| (parent.id, parent)).collect();
        let edit = match &self.stale {
            Stale::Links { old, new, failing_rules } => Some(SourceEdit::new(old, new, failing_rules)),
            Stale::Seeds { .. } | Stale::Children { .. } => None,
        };
        let mut to_delete = Vec::new();
        // A request comes after the one that led to it.
        for request in batch {
            let parent = request.parent.and_then(|parent| parents.get(&parent));
            let is_orphan = request.seeded_by.is_none() && request.parent.is_some() && parent.is_none();
            let is_stale = self.stale.has_seed(request.seeded_by)
                || parent.is_some_and(|parent| self.stale.has_child(&request, parent))
                || edit.as_ref().zip(parent).is_some_and(|(edit, parent)| is_dropped_by(edit, &request, parent));
            self.stale_count += u64::from(is_stale);
            if is_stale || is_orphan {
                parents.remove(&request.id);
                to_delete.push(request);
            }
        }
        self.has_deleted_any |= !to_delete.is_empty();
        let keys: HashSet<_> =
            to_delete.iter().flat_map(|request| [request.identity, request.page(), request.columns_hash()]).collect();
        let sql = "INSERT INTO removals (job_id, key) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.each(sql, keys.into_iter().map(|key| values![job, key]))?;
        delete(tx, job_tx, &to_delete)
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
fn restore_remaining(
    tx: &mut Tx<'_>,
    job_tx: &mut JobTransaction,
    requests: &[StoredRequest],
    has_lost_roots: bool,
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
    let keys = requests.iter().flat_map(|request| [request.page(), request.columns_hash()]).chain([without_data]);
    let removed = among_removals(tx, job, keys.collect())?;
    let mut to_read_again = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let shares_its_page = removed.contains(&request.page());
        let lacks_a_detail = awaited.get(index).is_some_and(|found| !found.rows.is_empty());
        let may_link_to_one = removed.contains(&request.columns_hash()) || removed.contains(&without_data);
        let rule = source.rule_of(request.last_url(), &request.data, request.meta.as_deref());
        let leads_on = request.has_links && source.leads_on_from(request.kind, rule);
        // Reading it again finds the scope that its redirect gave.
        let gave_scope = has_lost_roots && request.final_url.is_some() && source.scope.is_rooted_at(request.kind);
        if shares_its_page || lacks_a_detail || leads_on && may_link_to_one || gave_scope {
            to_read_again.push(request.identity);
        }
    }
    requeue::read_again(tx, job_tx, &to_read_again).map(drop)
}
