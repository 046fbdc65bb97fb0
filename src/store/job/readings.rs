//! The readings that a job's charts are drawn from.

use super::row::Job;
use crate::model::JobId;
use crate::model::chart::{AttemptCounts, Reading, interval};
use crate::store::db::{DbError, Result, Store, Tx, values};

/// The most readings that are shown, which is about two weeks of them.
const MAX_READINGS: usize = 5000;

impl Store {
    /// A job's readings in order of time, from its start or as far back as is shown, up to now or to its end.
    pub fn readings(&mut self, job: JobId) -> Result<Vec<Reading>> {
        self.read(|tx| {
            let Job { stats, started_at, last_progress_at, finished_at, .. } = Job::load(tx, job)?;
            let sql = "SELECT at, attempts, failures FROM readings WHERE job_id = $1 ORDER BY at DESC LIMIT $2";
            let mut all = tx.rows(sql, &values![job, MAX_READINGS], |row| {
                Ok((row.take()?, AttemptCounts { attempts: row.take()?, failures: row.take()? }))
            })?;
            if all.len() < MAX_READINGS {
                all.push((started_at, AttemptCounts::default()));
            }
            all.reverse();
            if let Some(at) = last_progress_at {
                all.push((at, stats.pulse));
            }
            all.push((finished_at.unwrap_or(tx.now), stats.pulse));
            all.sort_by_key(|&(at, _)| at);
            Ok(all)
        })
    }
}

/// Stores a reading, if one is due. Call it before a commit's outcomes are added to the job's totals.
pub fn note(tx: &mut Tx<'_>, job: &mut Job) -> Result<(), DbError> {
    let now = tx.now;
    let AttemptCounts { attempts, failures } = job.stats.pulse;
    let interval = interval(now.since(job.started_at));
    let last = job.last_progress_at.unwrap_or(job.started_at);
    if now.since(job.stats.read_at.unwrap_or(job.started_at)) < interval {
        return Ok(());
    }
    job.stats.read_at = Some(now);
    // A second reading marks the end of a pause, so that no work is spread over it.
    let mut times = vec![last];
    if now.since(last) > interval {
        times.push(crate::model::time::Timestamp(now.0 - 1));
    }
    let sql = "INSERT INTO readings (job_id, at, attempts, failures) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    tx.send(sql, times.into_iter().map(|at| values![job.id, at, attempts, failures]))
}
