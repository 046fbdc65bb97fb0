//! The searches that the dashboard has made lately.
//!
//! Counting a search's matches takes a scan of the whole job, which may be too long for one request. So each request
//! takes the scan a step further, and its result is kept for the pages and the updates that follow.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use crate::model::JobId;
use crate::model::job::Counts;
use crate::model::time::Timestamp;
use crate::store::{Cursor, JobView, PageRequest, Paged, Result, Search, Store};

const MAX_SEARCHES: usize = 32;
/// How many matches a scan remembers. A page beyond them starts another scan.
const MAX_MATCHES: usize = 10_000;
/// A scan that takes less than this is repeated whenever its job has changed.
const CHEAP_SCAN: Duration = Duration::from_millis(200);
/// Any other is repeated only once it is this many times as old as it was long.
const AGE_PER_COST: u32 = 10;

#[derive(Default)]
pub struct Searches(Mutex<VecDeque<Entry>>);

/// How many matches a search has, as far as it has got.
#[derive(Serialize)]
pub struct MatchCount {
    matches: u64,
    /// How many come before this page.
    earlier: u64,
    /// How many rows have been searched, if some are left.
    searched: Option<u64>,
    /// When the search began, if the job has changed since.
    as_of: Option<Timestamp>,
}

#[derive(Clone)]
struct Entry {
    key: Key,
    /// The scan that pages are taken from.
    shown: Scan,
    /// A later scan, which takes its place once it has ended.
    renewal: Option<Scan>,
}

#[derive(Clone, PartialEq)]
struct Key {
    job: JobId,
    /// This tells the job from one with the same id in a store that has replaced this one.
    started_at: Timestamp,
    search: Search,
}

/// The totals that change when a job's rows do.
type JobVersion = (Counts, u64, u64);

fn version(job: &JobView) -> JobVersion {
    (job.counts, job.records, job.stats.pulse.attempts)
}

/// One pass over a job.
#[derive(Clone)]
struct Scan {
    version: JobVersion,
    started_at: Timestamp,
    cost: Duration,
    /// `None` once it has ended.
    next: Option<Cursor>,
    rows: u64,
    total: u64,
    /// The matches up to here are only counted, in `earlier`.
    from: Cursor,
    earlier: u64,
    matches: Vec<Cursor>,
}

impl Searches {
    /// Searches for as long as `paging` allows, and gives the ids on that page.
    pub fn page(
        &self,
        store: &mut Store,
        job: &JobView,
        search: Search,
        paging: PageRequest,
    ) -> Result<(Paged<Cursor>, MatchCount)> {
        let key = Key { job: job.id, started_at: job.started_at, search };
        let after = paging.after.unwrap_or_default();
        let known =
            self.0.lock().iter().find(|entry| entry.key == key && entry.shown.covers(after, paging.limit)).cloned();
        let mut entry = known.unwrap_or_else(|| Entry { key, shown: Scan::new(job, after), renewal: None });
        entry.advance(store, job, paging.patience)?;
        let page = entry.shown.page(job, after, paging.limit);

        let mut entries = self.0.lock();
        entries.retain(|other| other.key != entry.key || other.shown.from != entry.shown.from);
        entries.push_front(entry);
        entries.truncate(MAX_SEARCHES);
        Ok(page)
    }
}

impl Entry {
    fn advance(&mut self, store: &mut Store, job: &JobView, patience: Duration) -> Result<()> {
        if self.shown.next.is_some() {
            return self.shown.advance(store, job, &self.key.search, patience);
        }
        if self.renewal.is_none() && self.shown.is_due_again(job) {
            self.renewal = Some(Scan::new(job, self.shown.from));
        }
        if let Some(renewal) = &mut self.renewal {
            renewal.advance(store, job, &self.key.search, patience)?;
        }
        if let Some(ended) = self.renewal.take_if(|renewal| renewal.next.is_none()) {
            self.shown = ended;
        }
        Ok(())
    }
}

impl Scan {
    fn new(job: &JobView, from: Cursor) -> Self {
        Self {
            version: version(job),
            started_at: job.as_of,
            cost: Duration::ZERO,
            next: Some(Cursor::default()),
            rows: 0,
            total: 0,
            from,
            earlier: 0,
            matches: Vec::new(),
        }
    }

    fn advance(&mut self, store: &mut Store, job: &JobView, search: &Search, patience: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(after) = self.next {
            let batch = store.scan(job, search, after)?;
            self.next = batch.next;
            self.rows += batch.rows;
            for id in batch.matches {
                self.total += 1;
                if id <= self.from {
                    self.earlier += 1;
                } else if self.matches.len() < MAX_MATCHES {
                    self.matches.push(id);
                }
            }
            if started.elapsed() >= patience {
                break;
            }
        }
        self.cost += started.elapsed();
        Ok(())
    }

    fn is_due_again(&self, job: &JobView) -> bool {
        let is_affordable = self.cost < CHEAP_SCAN || job.as_of.since(self.started_at) > self.cost * AGE_PER_COST;
        self.version != version(job) && is_affordable
    }

    /// How many of the matches that it remembers come before the page that follows `after`.
    fn position(&self, after: Cursor) -> usize {
        self.matches.partition_point(|&id| id <= after)
    }

    fn covers(&self, after: Cursor, limit: usize) -> bool {
        // A scan that has not reached the page may run out of room before it does.
        let has_reached = after == self.from || self.next.is_none_or(|next| next >= after);
        after >= self.from && has_reached && self.position(after) + limit <= MAX_MATCHES
    }

    fn page(&self, job: &JobView, after: Cursor, limit: usize) -> (Paged<Cursor>, MatchCount) {
        let position = self.position(after);
        let items: Vec<_> = self.matches[position..].iter().copied().take(limit).collect();
        let earlier = self.earlier + position as u64;
        let has_more = earlier + (items.len() as u64) < self.total;
        let count = MatchCount {
            matches: self.total,
            earlier,
            searched: self.next.map(|_| self.rows),
            as_of: (self.version != version(job)).then_some(self.started_at),
        };
        (Paged { next: items.last().copied().filter(|_| has_more), items }, count)
    }
}
