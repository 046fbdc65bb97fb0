//! Adding seeds to a job, and marking it as fully seeded.

use super::finish::close_job;
use super::pending_edits::{self, PendingEdit};
use super::removal::{Removal, Stale};
use crate::model::JobId;
use crate::model::request::SeedStamp;
use crate::model::verdict::BadLines;
use crate::store::db::{Result, Store, values};
use crate::store::frontier::seeds::{Seeds, add};
use crate::store::job::transaction::JobTransaction;

impl Store {
    /// Adds seeds to a job, and returns how many were new. Known URLs keep their outcomes, and a finished job is
    /// reopened only for new ones.
    pub fn seed(&mut self, job: JobId, seeds: &Seeds) -> Result<u64> {
        self.write(|tx| {
            let mut job_tx = JobTransaction::open(tx, job)?;
            if job_tx.job.is_sealed() {
                return Ok(0);
            }
            let added = add(tx, &mut job_tx, seeds)?;
            if !close_job(tx, job_tx)?.is_empty() {
                tx.database.notify_workers()?;
            }
            Ok(added)
        })
    }

    /// Says that the job has all its seeds, so that it ends when its queues do.
    /// With a `stamp`, the seeds that an earlier version of its source gave and this one did not are taken out, which
    /// takes several transactions if the job is large.
    pub fn finish_seeding(&mut self, job: JobId, bad_lines: &BadLines, stamp: Option<SeedStamp>) -> Result<()> {
        self.write(|tx| {
            let mut job_tx = JobTransaction::open(tx, job)?;
            // A cycle's next job reads its lists afresh.
            if let Some(stamp) = stamp
                && !job_tx.job.is_sealed()
                && !job_tx.job.source.is_monitor()
            {
                let removal = Removal::of(Stale::Seeds { current: stamp });
                pending_edits::begin(tx, &mut job_tx, PendingEdit::Removal(removal))?;
            }
            job_tx.job.seeded = true;
            job_tx.job.bad_lines.clone_from(bad_lines);
            let sql = "UPDATE sources SET asked_at = NULL WHERE name = $1 AND series = $2 AND asked_at IS NOT NULL";
            tx.execute(sql, &values![job_tx.job.name.as_str(), job_tx.job.source.job_kind()])?;
            close_job(tx, job_tx).map(drop)
        })?;
        self.finish_edits(job)
    }
}
