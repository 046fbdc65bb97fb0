//! Finding a job by its id or its source, and creating one.

use super::row::Job;
use super::settings;
use crate::model::JobId;
use crate::model::job::{JobKind, JobStats, JobStatus};
use crate::model::mask::{MASK, is_shown_as};
use crate::model::verdict::BadLines;
use crate::source::Source;
use crate::store::db::{DbError, Result, Row, Store, Tx, values};

/// How a user names a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum JobRef {
    Id(JobId),
    /// The latest job of this source.
    Source(String),
    #[default]
    Latest,
}

impl Store {
    pub fn find_job(&mut self, wanted: &JobRef) -> Result<Option<JobId>> {
        self.read(|tx| find(tx, wanted))
    }

    /// The name of the source that is shown as `name`, which may have masked keys.
    pub fn source_name(&mut self, name: &str) -> Result<String> {
        // PostgreSQL refuses a NUL in text.
        self.read(|tx| unmasked_name(tx, &name.replace('\0', "\u{fffd}")))
    }

    pub fn latest_job(&mut self, name: &str, job_kind: JobKind) -> Result<Option<JobId>> {
        self.read(|tx| latest(tx, name, job_kind))
    }
}

fn find(tx: &mut Tx<'_>, wanted: &JobRef) -> Result<Option<JobId>, DbError> {
    match wanted {
        JobRef::Id(id) => tx.value("SELECT id FROM jobs WHERE id = $1", &values![*id]),
        JobRef::Source(name) => {
            let name = unmasked_name(tx, name)?;
            tx.value("SELECT id FROM jobs WHERE source = $1 ORDER BY id DESC LIMIT 1", &values![name.as_str()])
        }
        JobRef::Latest => tx.value("SELECT id FROM jobs ORDER BY id DESC LIMIT 1", &[]),
    }
}

/// Finds the real name of the latest source that is shown as `name`. A source that is named after its URL is shown with
/// its keys masked.
pub fn unmasked_name(tx: &mut Tx<'_>, name: &str) -> Result<String, DbError> {
    if !name.contains(MASK) {
        return Ok(name.into());
    }
    let sql = "SELECT source FROM jobs GROUP BY source ORDER BY max(id) DESC";
    let names = tx.rows(sql, &[], Row::take::<String>)?;
    Ok(names.into_iter().find(|real| is_shown_as(real, name)).unwrap_or_else(|| name.into()))
}

pub fn latest(tx: &mut Tx<'_>, name: &str, job_kind: JobKind) -> Result<Option<JobId>, DbError> {
    tx.value("SELECT id FROM jobs WHERE source = $1 AND series = $2 ORDER BY id DESC LIMIT 1", &values![name, job_kind])
}

/// Reads the source's latest job in a series, without locking it.
pub fn load_latest(tx: &mut Tx<'_>, name: &str, job_kind: JobKind) -> Result<Option<Job>, DbError> {
    let Some(id) = latest(tx, name, job_kind)? else { return Ok(None) };
    Job::load(tx, id).map(Some)
}

pub fn create(tx: &mut Tx<'_>, name: &str, source: &Source) -> Result<JobId, DbError> {
    let is_followed = tx.row("SELECT 1 FROM sources WHERE name = $1", &values![name])?.is_some()
        && source.job_kind() == JobKind::Crawl;
    let stats = JobStats { positions: is_followed.then_some(0), ..JobStats::default() };
    let bad_lines = serde_json::to_string(&BadLines::default())?;
    let stats = serde_json::to_string(&stats)?;
    let sql = "INSERT INTO jobs (source, status, bad_lines, tally, findings, started_at, resumed_at, series)
               VALUES ($1, $2, $3, $4, '[]', $5, $5, $6) RETURNING id";
    let job = tx.one(sql, &values![name, JobStatus::Queued, bad_lines, stats, tx.now, source.job_kind()])?.take()?;
    settings::save(tx, job, source)?;
    Ok(job)
}
