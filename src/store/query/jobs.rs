//! Jobs, in the shape that users see.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::job_progress::job_progress;
use crate::model::JobId;
use crate::model::failure::Reason;
use crate::model::health::Health;
use crate::model::job::{Counts, JobStats, JobStatus};
use crate::model::mask::mask_keys;
use crate::model::omission::OmissionReason;
use crate::model::scope::{Pattern, Roots};
use crate::model::time::Timestamp;
use crate::model::verdict::{Example, Finding};
use crate::source::Source;
use crate::store::db::{BATCH_SIZE, DbError, PageRequest, Paged, Result, Store, Tx, values};
use crate::store::job::lookup::unmasked_name;
use crate::store::job::roots::all_roots;
use crate::store::job::row::Job;
use crate::store::results::omissions::{self, OmissionView};
use crate::store::verdict::findings::examples;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[expect(clippy::struct_excessive_bools, reason = "each is a member of the JSON output")]
pub struct JobView {
    pub id: JobId,
    pub source: String,
    pub status: JobStatus,
    pub health: Option<Health>,
    pub reasons: Vec<Finding>,
    pub records: u64,
    /// Records that are held back for want of their detail page.
    pub incomplete: u64,
    /// Records that were left out, within `max_invalid`.
    pub invalid: u64,
    /// Records whose key another record had.
    pub collisions: u64,
    /// Rendered pages that were taken without something that they asked for.
    pub doubtful: u64,
    /// All that its pages have offered and it has not delivered, by reason.
    pub omissions: Vec<OmissionView>,
    pub retries: u64,
    pub counts: Counts,
    pub started_at: Timestamp,
    pub last_progress_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// When it can next fetch, if that is yet to come.
    pub next_attempt_at: Option<Timestamp>,
    pub needs_attention: bool,
    /// It is unfinished, and no live process will run it.
    pub unattended: bool,
    /// Its lists have been read to their end.
    pub seeded: bool,
    pub dead_by_reason: BTreeMap<Reason, u64>,
    pub skipped_by_reason: BTreeMap<Reason, u64>,
    /// Why a worker has left it to others.
    pub refusal: Option<String>,
    pub acknowledged_at: Option<Timestamp>,
    /// Of its source in the registry, if it is running that.
    pub revision: Option<u32>,
    /// Requests done in a second, lately. `None` unless it is running.
    pub rate: Option<f64>,
    /// It is paused, and keeps its monitor or its recurring crawl from running.
    #[serde(skip)]
    pub holds_schedule: bool,
    /// A post to its source's queue has started it.
    #[serde(skip)]
    pub is_submitted: bool,
    #[serde(skip)]
    pub stats: JobStats,
    #[serde(skip)]
    pub settings: Arc<Source>,
    /// The time of this reading.
    #[serde(skip)]
    pub as_of: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    pub status: Option<JobStatus>,
    pub source: Option<String>,
    pub since: Option<Timestamp>,
    pub limit: Option<usize>,
    pub before: Option<JobId>,
    /// Show only each source's latest job with a verdict, the jobs after it, and a degraded job that only submitted
    /// URLs have followed.
    pub latest: bool,
}

impl Store {
    pub fn job(&mut self, job: JobId) -> Result<JobView> {
        self.read(|tx| job_view(tx, job))
    }

    /// The jobs that pass the filter, newest first.
    pub fn jobs(&mut self, filter: &JobFilter) -> Result<Vec<JobView>> {
        self.read(|tx| names(tx, filter)?.into_iter().map(|(job, _)| job_view(tx, job)).collect())
    }

    /// One page of the jobs that pass the filter. If there is a `pattern`, it must match the source's name as it is
    /// shown.
    pub fn find_jobs(
        &mut self,
        filter: &JobFilter,
        pattern: Option<&Pattern>,
        PageRequest { after, limit, .. }: PageRequest,
    ) -> Result<Paged<JobView>> {
        let mut before = after.map(|after| JobId(after.0));
        let size = if pattern.is_some() { BATCH_SIZE } else { limit + 1 };
        let mut jobs = Vec::new();
        while jobs.len() <= limit {
            let is_last = self.read(|tx| {
                let batch = names(tx, &JobFilter { before, limit: Some(size), ..filter.clone() })?;
                for (id, name) in &batch {
                    if jobs.len() <= limit && pattern.is_none_or(|pattern| pattern.matches(&mask_keys(name))) {
                        jobs.push(job_view(tx, *id)?);
                    }
                    before = Some(*id);
                }
                Ok(batch.len() < size)
            })?;
            if is_last {
                break;
            }
        }
        Ok(Paged::of(jobs, limit, |job| job.id.0))
    }

    /// One request for each reason that has left some of the job's dead or skipped.
    pub fn examples(&mut self, job: JobId) -> Result<BTreeMap<Reason, Example>> {
        self.read(|tx| Job::load(tx, job).and_then(|job| examples(tx, &job)))
    }

    pub fn roots(&mut self, job: JobId) -> Result<Roots> {
        self.read(|tx| all_roots(tx, job))
    }
}

/// The id and the source of each job that passes the filter, newest first.
fn names(tx: &mut Tx<'_>, filter: &JobFilter) -> Result<Vec<(JobId, String)>, DbError> {
    let source = match &filter.source {
        Some(name) => Some(unmasked_name(tx, name)?),
        None => None,
    };
    tx.rows(
        "SELECT id, source FROM jobs j WHERE status = coalesce($1, status) AND source = coalesce($2, source)
           AND started_at >= $3 AND id < $6
           AND NOT EXISTS (SELECT 1 FROM jobs later WHERE later.source = j.source AND later.id > j.id
             AND later.id > $4
                             AND (later.status = 'degraded'
                                  OR later.status = 'verified' AND (later.is_submitted = 0
                                    OR j.status <> 'degraded')))
         ORDER BY id DESC LIMIT $5",
        &values![
            filter.status,
            source.as_deref(),
            filter.since.unwrap_or_default(),
            if filter.latest { 0 } else { i64::MAX },
            filter.limit.unwrap_or(usize::MAX),
            filter.before.unwrap_or(JobId(i64::MAX)),
        ],
        |row| Ok((row.take()?, row.take()?)),
    )
}

pub fn job_view(tx: &mut Tx<'_>, id: JobId) -> Result<JobView, DbError> {
    let job = Job::load(tx, id)?;
    let job_progress = job_progress(tx, &job)?;
    let omissions = omissions::summarize(tx, &job)?;
    let sql = "SELECT id FROM jobs WHERE source = $1 AND id > $2 AND status = 'verified' AND is_submitted = 0
               AND (series = 'cycle') = (CAST($3 AS text) = 'cycle') LIMIT 1";
    let acknowledged_at = job.acknowledged_at.filter(|&at| job.finished_at.is_some_and(|finished| finished <= at));
    let needs_attention = job_progress.needs_attention(tx.now)
        && acknowledged_at.is_none()
        && tx.row(sql, &values![job.name.as_str(), id, job.source.job_kind()])?.is_none();
    Ok(JobView {
        id,
        source: job.name,
        status: job.status,
        health: job_progress.health(tx.now),
        reasons: job.findings,
        records: job.stats.records,
        incomplete: job.stats.partial,
        invalid: job.stats.omitted_as(OmissionReason::InvalidItem),
        collisions: job.stats.omitted_as(OmissionReason::Duplicate)
            + job.stats.omitted_as(OmissionReason::MergedRecord),
        doubtful: job.stats.omitted_as(OmissionReason::DoubtfulRender),
        omissions,
        retries: job.stats.retries,
        counts: job.stats.counts(),
        started_at: job.started_at,
        last_progress_at: job.last_progress_at,
        finished_at: job.finished_at,
        next_attempt_at: job_progress.due_at.filter(|&due| due > tx.now && job.status.is_runnable()),
        needs_attention,
        unattended: job_progress.is_unattended,
        holds_schedule: job_progress.pause_overdue_at.is_some(),
        seeded: job.seeded,
        dead_by_reason: job.stats.dead.clone(),
        skipped_by_reason: job.stats.skipped.clone(),
        refusal: job.refusal.filter(|_| job.status.is_runnable()),
        acknowledged_at,
        revision: job.revision,
        rate: (job.status == JobStatus::Running)
            .then(|| (job.stats.rate(job.resumed_at, tx.now) * 100.0).round() / 100.0),
        is_submitted: job.is_submitted,
        stats: job.stats,
        settings: job.source,
        as_of: tx.now,
    })
}
