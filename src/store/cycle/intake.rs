//! What a commit does for a cycle's pages: it notes their items, and finds what need not be fetched.

use std::collections::{HashMap, HashSet};

use super::items::{self, Sighting, item_key};
use super::{Memory, snapshots};
use crate::model::RequestId;
use crate::model::brief::{Object, Place, Referral};
use crate::model::diff::with_detail;
use crate::model::request::{Demand, Page, Record, Request};
use crate::model::url::Fingerprint;
use crate::store::ledger::Job;
use crate::store::records::rank;
use crate::store::sql::{Bulk, Tx};
use crate::store::value::{Row, values};
use crate::store::{Cause, Result};

/// How far a window is read when nothing in it is known yet, unless `max_pages` says.
const FIRST_WINDOW_PAGES: u32 = 20;

/// It is empty for a job that is no cycle.
#[derive(Default)]
pub struct Intake {
    /// The pages at which a window ends.
    last_pages: HashSet<RequestId>,
    /// Records whose detail the baseline has, with that.
    completed: HashMap<(RequestId, Fingerprint), String>,
}

impl Intake {
    pub fn take<'a>(
        tx: &mut Tx<'_>,
        job: &Job,
        pages: impl Iterator<Item = (&'a Request, &'a Page)>,
    ) -> Result<Self, Cause> {
        let (mut intake, source) = (Self::default(), &*job.source);
        if !source.is_monitor() {
            return Ok(intake);
        }
        let pages: Vec<_> = pages.filter(|(request, _)| request.brief.detail.is_none()).collect();
        let (memory, mut rows) = (Memory::load(tx, &job.name)?, Vec::new());
        let newly_reached = newly_reached(tx, job, &memory, &pages)?;
        let key = |record: &Record| item_key(&job.name, record.key);
        let needs_item = |record: &&Record| source.is_window() || record.detail.is_some();
        let records = || pages.iter().flat_map(|(_, page)| &page.records).filter(needs_item);
        let known: HashMap<_, _> = records().map(key).zip(items::load(tx, records().map(key))?).collect();
        let item = |record: &Record| known.get(&key(record))?.as_ref();
        for &(request, page) in &pages {
            let (feed, terms) = (Place::start_of(request.place.as_deref()), source.terms(page.rule.as_deref(), true));
            for record in &page.records {
                let listed: Object = serde_json::from_str(&record.fields)?;
                let detail = record.detail.as_ref().and_then(|page| Some(page.brief.detail.as_ref()?.key));
                if let Some(had) = detail.and(item(record)).and_then(|item| item.detail_for(&listed, &terms)) {
                    let whole = serde_json::to_string(&with_detail(listed.clone(), had.clone()))?;
                    intake.completed.insert((request.id, record.key), whole);
                }
                let (rule, is_old) =
                    (page.rule.as_deref().map(String::from), newly_reached.contains(&request.identity()));
                let sighting = Sighting { page: page.url.to_string(), rule, listed, detail, is_old };
                rows.push(values![job.id, key(record), feed, rank(request), serde_json::to_string(&sighting)?]);
            }
            let has_no_news = !page.records.is_empty() && page.records.iter().all(|record| item(record).is_some());
            if source.is_window() && (has_no_news || ends_first_window(job, &memory, request)) {
                intake.last_pages.insert(request.id);
            }
        }
        tx.each(
            "INSERT INTO sightings (job_id, key, feed, rank, sighting) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (key, job_id, feed) DO UPDATE SET rank = $4, sighting = $5 WHERE sightings.rank > $4",
            rows,
        )?;
        snapshots::stage(tx, job, &pages)?;
        Ok(intake)
    }

    pub fn follows(&self, request: &Request, referral: &Referral) -> bool {
        !self.last_pages.contains(&request.id) || referral.place.as_ref().is_none_or(|place| place.trail.is_none())
    }

    pub fn completed(&self, request: &Request, record: &Record) -> Option<&str> {
        self.completed.get(&(request.id, record.key)).map(String::as_str)
    }
}

fn ends_first_window(Job { source, .. }: &Job, memory: &Memory, request: &Request) -> bool {
    let is_known = || {
        let feed = source.feeds().into_iter().find(|feed| feed.position == Place::start_of(request.place.as_deref()));
        feed.and_then(|feed| memory.feeds.get(&feed.id)).is_some_and(|known| known.keying == source.keying())
    };
    source.scope.max_pages.is_none() && request.depth.saturating_add(1) >= FIRST_WINDOW_PAGES && !is_known()
}

/// The requests that the baseline did not make, and that this cycle makes because a list or the scope has grown.
fn newly_reached(
    tx: &mut Tx<'_>,
    job: &Job,
    memory: &Memory,
    pages: &[(&Request, &Page)],
) -> Result<HashSet<Fingerprint>, Cause> {
    let Some(baseline) = memory.baseline else { return Ok(HashSet::new()) };
    let has_other_reach = memory.reach != job.source.reach();
    let suspects = pages.iter().filter(|(request, _)| has_other_reach || request.demand == Demand::Listed);
    let mut reached: HashSet<_> = suspects.map(|(request, _)| request.identity()).collect();
    let found = tx.bulk(Bulk::FindRequests, reached.iter().map(|&request| values![baseline, request]))?;
    let made = found.read(|row: &mut Row| {
        let (request, _id, _queue, status) = (row.take()?, row.take::<i64>()?, row.take::<i64>()?, row.take()?);
        Ok((request, status))
    })?;
    for (request, status) in made {
        if !(has_other_reach && crate::model::request::RequestStatus::Skipped == status) {
            reached.remove::<Fingerprint>(&request);
        }
    }
    Ok(reached)
}
