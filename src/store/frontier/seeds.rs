//! Adding the user's own URLs to a job.

use super::request_rows::{RequestReference, RequestRows, queues_for};
use crate::model::failure::Reason;
use crate::model::request::{RequestKind, RequestState, SeedStamp};
use crate::model::request_data::NewRequest;
use crate::model::scope::{Follow, Root, Roots};
use crate::model::url::CanonicalUrl;
use crate::model::{JobId, RequestId};
use crate::source::Source;
use crate::store::db::{DbError, PAGE_SIZE, Result, Row, Store, Tx, paged, values};
use crate::store::job::roots::add_roots;
use crate::store::job::transaction::JobTransaction;

/// Some of a job's seeds.
#[derive(Debug, Default)]
pub struct Seeds {
    pub urls: Vec<NewRequest>,
    /// One of these, or an earlier seed, is on a public host.
    pub any_public: bool,
    /// The user has not chosen their origins, which are therefore not sent the user's headers.
    pub is_unnamed: bool,
    /// Identifies the version of the source that they come from. Without a stamp, they are never removed.
    pub stamp: Option<SeedStamp>,
}

impl Store {
    /// The job's list entries, without those that are only where another has led.
    pub fn list_entries(&mut self, job: JobId) -> impl Iterator<Item = Result<NewRequest>> {
        let sql = "SELECT r.id, r.url, r.brief, r.demand = 'listed' AND (p.id IS NULL OR p.final_url IS NULL
                     OR p.demand <> 'listed' OR p.depth < r.depth)
                   FROM requests r LEFT JOIN requests p ON p.job_id = r.job_id AND p.id = r.parent_id
                   WHERE r.job_id = $1 AND r.id > $2 ORDER BY r.id LIMIT $3";
        let mut after = RequestId(0);
        let all = paged(move || {
            let parameters = values![job, after, PAGE_SIZE];
            let mut read = |row: &mut Row| {
                after = row.take()?;
                let url = row.take()?;
                let data = row.take()?;
                Ok(row.take::<bool>()?.then_some(NewRequest { data, ..NewRequest::plain(url, RequestKind::Listed) }))
            };
            self.read(|tx| tx.rows(sql, &parameters, &mut read))
        });
        all.filter_map(Result::transpose)
    }
}

/// Queues these seeds and adds their scope roots. Returns how many were new.
pub fn add(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, seeds: &Seeds) -> Result<u64, DbError> {
    let references: Vec<_> = seeds.urls.iter().map(|seed| RequestReference::to(seed, 0, None)).collect();
    let job = job_tx.job.id;
    let source = job_tx.job.source.clone();
    let mut requests = RequestRows::load(tx, job, references.iter().map(|reference| reference.identity))?;
    let mut added = 0;
    for &reference in &references {
        let (row, is_new) = requests.add_or_upgrade(reference, &source);
        added += u64::from(is_new);
        if row.seeded_by != Some(SeedStamp::PERMANENT) {
            row.seeded_by = Some(seeds.stamp.unwrap_or(SeedStamp::PERMANENT));
        }
        if row.state == RequestState::Queued
            && let Err(rejection) = source.scope.admits(&Roots::default(), reference.url, row.kind, 0)
        {
            row.skip(Reason::OutOfScope, rejection.to_string());
        }
    }
    requests.save(tx, job_tx)?;
    if seeds.stamp.is_none() {
        // Format 1 does not say which entries came from stdin, and this job has such a list.
        let sql = "UPDATE requests SET seeded_by = 0
                   WHERE job_id = $1 AND seeded_by > 0 AND seeded_by = 1 AND demand = 'listed'";
        tx.execute(sql, &values![job])?;
    }
    let queues = queues_for(tx, job, &source, seeds.urls.iter().map(|seed| &seed.url))?;
    tx.each(
        "UPDATE queues SET named = 1 WHERE id = $1 AND named = 0",
        queues.into_values().filter(|_| !seeds.is_unnamed).map(|queue| values![queue]),
    )?;
    let roots: Vec<_> = seeds.urls.iter().filter_map(|seed| root_of(&source, &seed.url, seed.kind)).collect();
    add_roots(tx, job, &roots)?;
    job_tx.job.seeds_private &= !seeds.any_public;
    job_tx.job.seeded &= added == 0;
    Ok(added)
}

/// The directory that a seed brings into scope, if any.
pub fn root_of(source: &Source, url: &CanonicalUrl, kind: RequestKind) -> Option<Root> {
    match kind {
        RequestKind::Sitemap => (source.scope.follow == Follow::AllSeeds).then(|| Root::of_host(url)),
        kind => source.scope.is_rooted_at(kind).then(|| Root::of(url)),
    }
}
