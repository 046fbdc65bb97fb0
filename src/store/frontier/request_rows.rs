//! The requests that a transaction touches: read in bulk, changed in memory, written in bulk.
//!
//! The job's totals and its queues' due times follow from the difference, so no caller keeps them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::cost::Cost;
use crate::model::failure::Reason;
use crate::model::request::{RedirectChain, RequestKind, RequestState, RequestStatus, SeedStamp};
use crate::model::request_data::{NewRequest, RequestData, RequestMeta};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{JobId, QueueId, RequestId};
use crate::source::Source;
use crate::store::db::{Bulk, DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;
use crate::store::job::transaction::JobTransaction;

/// The part of a request that changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestRow {
    pub state: RequestState,
    pub final_url: Option<String>,
    pub kind: RequestKind,
    pub depth: u32,
    pub retries: u32,
    pub http_status: Option<u16>,
    pub detail: Option<String>,
    pub chain: RedirectChain,
    pub has_links: bool,
    pub crashes: CrashCounts,
    pub meta: Option<Arc<RequestMeta>>,
    pub fault: Option<String>,
    pub cost: Cost,
    /// Its page has been read, so the job may hold what that gave.
    pub was_read: bool,
    /// `None` unless it is a seed.
    pub seeded_by: Option<SeedStamp>,
}

/// The kind, depth and metadata that a request had when it was last read.
#[derive(Clone, Copy)]
pub struct ReadConditions {
    pub kind: RequestKind,
    pub depth: u32,
    pub had_meta: bool,
}

/// How often workers have died while holding a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CrashCounts {
    /// Deaths while it was claimed.
    pub deaths: u32,
    /// Deaths while it was marked.
    pub strikes: u32,
    /// It is being handled alone, so a death now is its own doing.
    pub marked: bool,
}

impl RequestRow {
    fn queued(kind: RequestKind, depth: u32) -> Self {
        Self {
            state: RequestState::Queued,
            final_url: None,
            kind,
            depth,
            retries: 0,
            http_status: None,
            detail: None,
            chain: RedirectChain::default(),
            has_links: false,
            crashes: CrashCounts::default(),
            meta: None,
            fault: None,
            cost: Cost::default(),
            was_read: false,
            seeded_by: None,
        }
    }

    fn read(row: &mut Row) -> Result<Self, DbError> {
        let status = row.take()?;
        let reason = row.take()?;
        let due_at = row.take()?;
        let final_url: Option<String> = row.take()?;
        let state = match (status, reason, due_at) {
            (RequestStatus::Queued, ..) => RequestState::Queued,
            (RequestStatus::Processing, ..) => RequestState::Processing,
            (RequestStatus::Succeeded, ..) if final_url.is_some() => RequestState::Redirected,
            (RequestStatus::Succeeded, ..) => RequestState::Fetched,
            (RequestStatus::Failed, Some(reason), Some(due)) => RequestState::Failed(reason, due),
            (RequestStatus::Dead, Some(reason), _) => RequestState::Dead(reason),
            (RequestStatus::Skipped, Some(reason), _) => RequestState::Skipped(reason),
            _ => return Err(DbError::Damaged(format!("a {status} request without its reason or time"))),
        };
        Ok(Self {
            state,
            final_url,
            kind: row.take()?,
            depth: row.take()?,
            retries: row.take()?,
            http_status: row.take()?,
            detail: row.take()?,
            chain: row.take()?,
            has_links: row.take()?,
            crashes: CrashCounts { deaths: row.take()?, strikes: row.take()?, marked: row.take()? },
            meta: row.take()?,
            fault: row.take()?,
            cost: Cost { time: row.take()?, bytes: row.take()?, class: row.take()? },
            was_read: row.take()?,
            seeded_by: row.take()?,
        })
    }

    /// Puts the request back in its queue, with fresh attempts. It keeps the redirects that led to it, which may name a
    /// file, unless they were a loop.
    pub fn requeue(&mut self) {
        let Self { cost, was_read, seeded_by, .. } = *self;
        let meta = self.meta.take();
        let is_loop = self.state == RequestState::Dead(Reason::RedirectLoop);
        let chain = if is_loop { RedirectChain::default() } else { self.chain.first_arrival() };
        *self = Self { chain, meta, cost, was_read, seeded_by, ..Self::queued(self.kind, self.depth) };
    }

    /// Ends it without an attempt.
    pub fn skip(&mut self, reason: Reason, why: String) {
        self.state = RequestState::Skipped(reason);
        self.detail = Some(why);
    }

    /// Requeues the request if its kind, depth or metadata has changed in a way that could change its outcome.
    pub fn reconsider(&mut self, old: ReadConditions, source: &Source) {
        let stronger = self.kind > old.kind;
        let shallower = source.scope.max_depth.is_some() && self.depth < old.depth;
        let is_read_otherwise = !old.had_meta && self.meta.as_ref().is_some_and(|meta| meta.is_decisive)
            || stronger
                && (self.kind == RequestKind::Sitemap || self.kind == RequestKind::Listed && !source.rules.is_empty());
        let could_differ = match self.state {
            RequestState::Skipped(Reason::OutOfScope) | RequestState::Redirected => {
                stronger || shallower || is_read_otherwise
            }
            RequestState::Skipped(Reason::PageLimit) if source.is_monitor() => false,
            RequestState::Skipped(_) | RequestState::Dead(Reason::OutOfScope) => stronger,
            RequestState::Fetched => shallower && self.has_links || is_read_otherwise,
            RequestState::Dead(reason) => reason.is_rule_failure() && is_read_otherwise,
            _ => false,
        };
        if could_differ {
            self.requeue();
        }
    }
}

struct StoredRow {
    id: RequestId,
    queue: QueueId,
    as_read: RequestRow,
    current: RequestRow,
}

struct NewRow {
    fingerprint: Fingerprint,
    url: CanonicalUrl,
    data: RequestData,
    parent: Option<RequestId>,
    current: RequestRow,
}

/// A reference to a request: from a seed, a link, a redirect or a record.
#[derive(Clone, Copy, Debug)]
pub struct RequestReference<'a> {
    pub url: &'a CanonicalUrl,
    pub data: &'a RequestData,
    pub identity: Fingerprint,
    pub kind: RequestKind,
    pub meta: Option<&'a Arc<RequestMeta>>,
    pub depth: u32,
    pub parent: Option<RequestId>,
}

impl<'a> RequestReference<'a> {
    pub fn to(new_request: &'a NewRequest, depth: u32, parent: Option<RequestId>) -> Self {
        let NewRequest { url, kind, data, meta } = new_request;
        Self { url, data, identity: new_request.identity(), kind: *kind, meta: meta.as_ref(), depth, parent }
    }
}

/// Some of a job's requests, by fingerprint, to be changed in memory and then saved.
#[derive(Default)]
pub struct RequestRows {
    stored: HashMap<Fingerprint, StoredRow>,
    /// The requests to insert. Their order becomes the order of their ids, and so of the crawl.
    new: Vec<NewRow>,
    new_index: HashMap<Fingerprint, usize>,
}

impl RequestRows {
    /// Reads those of these requests that exist. Any other is afterwards taken to be new.
    pub fn load(tx: &mut Tx<'_>, job: JobId, wanted: impl IntoIterator<Item = Fingerprint>) -> Result<Self, DbError> {
        Self::load_claimed(tx, job, [], wanted)
    }

    /// Like [`Self::load`], and also reads the requests with these ids.
    pub fn load_claimed(
        tx: &mut Tx<'_>,
        job: JobId,
        ids: impl IntoIterator<Item = RequestId>,
        wanted: impl IntoIterator<Item = Fingerprint>,
    ) -> Result<Self, DbError> {
        let mut requests = Self::default();
        requests.add_stored(tx.bulk(Bulk::FindRequestsById, ids.into_iter().map(|id| values![job, id]))?.rows)?;
        let mut wanted: Vec<_> =
            wanted.into_iter().filter(|fingerprint| !requests.stored.contains_key(fingerprint)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        requests.add_stored(
            tx.bulk(Bulk::FindRequests, wanted.iter().map(|fingerprint| values![job, fingerprint]))?.rows,
        )?;
        Ok(requests)
    }

    fn add_stored(&mut self, rows: Vec<Row>) -> Result<(), DbError> {
        self.stored.reserve(rows.len());
        for mut row in rows {
            let fingerprint = row.take()?;
            let id = row.take()?;
            let queue = row.take()?;
            let current = RequestRow::read(&mut row)?;
            self.stored.insert(fingerprint, StoredRow { id, queue, as_read: current.clone(), current });
        }
        Ok(())
    }

    pub fn get(&mut self, fingerprint: Fingerprint) -> Option<&mut RequestRow> {
        match self.stored.get_mut(&fingerprint) {
            Some(stored) => Some(&mut stored.current),
            None => self.new_index.get(&fingerprint).map(|&index| &mut self.new[index].current),
        }
    }

    /// The id of a request that was loaded. One that has yet to be saved has none.
    pub fn id_of(&self, fingerprint: Fingerprint) -> Option<RequestId> {
        self.stored.get(&fingerprint).map(|stored| stored.id)
    }

    /// Queues a request if it is new, or else upgrades it to the stronger kind and the lesser depth. Returns its row,
    /// and whether it is new.
    pub fn add_or_upgrade(&mut self, reference: RequestReference<'_>, source: &Source) -> (&mut RequestRow, bool) {
        let mut is_new = false;
        let current = if let Some(stored) = self.stored.get_mut(&reference.identity) {
            &mut stored.current
        } else {
            let index = *self.new_index.entry(reference.identity).or_insert_with(|| {
                is_new = true;
                let url = reference.url.clone();
                let data = reference.data.clone();
                let current = RequestRow::queued(reference.kind, reference.depth);
                self.new.push(NewRow { fingerprint: reference.identity, url, data, parent: reference.parent, current });
                self.new.len() - 1
            });
            &mut self.new[index].current
        };
        let old = ReadConditions { kind: current.kind, depth: current.depth, had_meta: current.meta.is_some() };
        current.kind = old.kind.max(reference.kind);
        current.depth = old.depth.min(reference.depth);
        current.meta = current.meta.take().or_else(|| reference.meta.cloned());
        current.reconsider(old, source);
        (current, is_new)
    }

    /// Holds a cycle's new requests to `max_pages`.
    fn admit(&mut self, Job { source, stats, .. }: &mut Job) {
        if !source.is_monitor() {
            return;
        }
        let Some(max) = source.scope.max_pages else { return };
        let is_page = |new: &&mut NewRow| {
            new.current.state == RequestState::Queued && new.current.kind.is_page() && new.data.detail.is_none()
        };
        for NewRow { current, .. } in self.new.iter_mut().filter(is_page) {
            stats.admitted += 1;
            if stats.admitted > max {
                current.skip(Reason::PageLimit, format!("the cycle reached max_pages of {max}"));
            }
        }
    }

    /// Deletes every request that was loaded, with its attempts.
    pub fn delete(self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
        for StoredRow { as_read, .. } in self.stored.values() {
            job_tx.job.stats.remove(as_read.state, as_read.kind);
        }
        let ids = || self.stored.values().map(|stored| stored.id);
        tx.each("DELETE FROM attempts WHERE request_id = $1", ids().map(|id| values![id]))?;
        let sql = "DELETE FROM requests WHERE job_id = $1 AND id = $2";
        tx.each(sql, ids().map(|id| values![job_tx.job.id, id])).map(drop)
    }

    /// Writes the changed and new requests, and updates the job's totals and its queues' due times.
    pub fn save(mut self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
        self.admit(&mut job_tx.job);
        let job = job_tx.job.id;
        let now = tx.now;
        let source = job_tx.job.source.clone();
        let mut account = |queue, current: &RequestRow, replacing: Option<&RequestRow>| {
            job_tx.job.stats.add(current.state, current.kind);
            if let Some(old) = replacing {
                job_tx.job.stats.remove(old.state, old.kind);
            }
            if let Some(due) = current.state.due_at(current.kind) {
                job_tx.wake(queue, due);
            }
        };

        let mut changed: Vec<_> = self.stored.values().filter(|stored| stored.current != stored.as_read).collect();
        changed.sort_unstable_by_key(|stored| stored.id);
        let updates = changed.into_iter().map(|StoredRow { id, queue, as_read, current }| {
            account(*queue, current, Some(as_read));
            let RequestRow { state, crashes, .. } = current;
            values![
                job,
                *id,
                now,
                state.status(),
                state.reason(),
                state.due_at(current.kind),
                current.final_url.as_deref(),
                current.kind,
                current.depth,
                current.retries,
                current.http_status,
                current.detail.as_deref(),
                &current.chain,
                current.has_links,
                crashes.deaths,
                crashes.strikes,
                crashes.marked,
                current.meta.as_deref(),
                current.fault.as_deref(),
                current.cost.time,
                current.cost.bytes,
                current.cost.class,
                current.was_read,
                current.seeded_by,
            ]
        });
        tx.send_bulk(Bulk::UpdateRequests, updates)?;

        let queues = queues_for(tx, job, &source, self.new.iter().map(|new| &new.url))?;
        let inserts = self.new.iter().map(|NewRow { fingerprint, url, data, parent, current }| {
            let queue = queues[url.origin()];
            let state = current.state;
            account(queue, current, None);
            values![
                job,
                queue,
                fingerprint,
                url.as_str(),
                *parent,
                now,
                state.status(),
                state.reason(),
                state.due_at(current.kind),
                current.kind,
                current.depth,
                current.http_status,
                current.detail.as_deref(),
                &current.chain,
                current.has_links,
                data,
                (!data.is_plain()).then(|| url.fingerprint()),
                current.meta.as_deref(),
                current.was_read,
                current.seeded_by,
            ]
        });
        tx.send_bulk(Bulk::InsertRequests, inserts)
    }
}

/// The job's queue for each origin among these URLs. Those that it lacks are made.
pub fn queues_for<'a>(
    tx: &mut Tx<'_>,
    job: JobId,
    source: &Source,
    urls: impl Iterator<Item = &'a CanonicalUrl>,
) -> Result<HashMap<&'a str, QueueId>, DbError> {
    let mut queues = HashMap::default();
    let mut lacking = Vec::new();
    let mut distinct = HashSet::default();
    let urls: Vec<_> = urls.filter(|url| distinct.insert(url.origin())).collect();
    let found = tx.each(
        "SELECT id FROM queues WHERE job_id = $1 AND origin = $2",
        urls.iter().map(|url| values![job, url.origin()]),
    )?;
    for (url, found) in urls.into_iter().zip(found) {
        match found.value()? {
            Some(queue) => {
                queues.insert(url.origin(), queue);
            }
            None => lacking.push(url),
        }
    }
    if !lacking.is_empty() {
        // A host that has no queue yet could be pruned between the two statements below.
        tx.database.pin_hosts()?;
    }
    // A re-extraction sends a site no requests, so it gets hosts of its own and takes no turns from other jobs.
    let host =
        |url: &CanonicalUrl| format!("{}{}", url.host(), if source.origin.is_some() { " (archived)" } else { "" });
    // In order, so that two jobs which meet the same hosts cannot deadlock.
    let hosts: BTreeSet<_> = lacking.iter().map(|url| host(url)).collect();
    tx.send(
        "INSERT INTO hosts (name) SELECT $1 WHERE NOT EXISTS (SELECT 1 FROM hosts WHERE name = $1)
         ON CONFLICT DO NOTHING",
        hosts.into_iter().map(|host| values![host]),
    )?;
    let made = tx.each(
        "INSERT INTO queues (job_id, host_id, origin) VALUES ($1, (SELECT id FROM hosts WHERE name = $2), $3)
         RETURNING id",
        lacking.iter().map(|url| values![job, host(url), url.origin()]),
    )?;
    for (url, made) in lacking.into_iter().zip(made) {
        queues.insert(url.origin(), made.one()?.take()?);
    }
    Ok(queues)
}
