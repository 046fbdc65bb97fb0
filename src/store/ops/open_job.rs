//! Starting a crawl's job, or resuming it.

use super::finish::close_job;
use super::membership;
use super::revise::revise;
use crate::model::JobId;
use crate::source::Source;
use crate::store::db::{Result, Store};
use crate::store::job::lookup::{create, load_latest};
use crate::store::job::transaction::JobTransaction;

#[derive(Clone, Copy, Debug, Default)]
pub struct OpenOptions {
    /// Start a new job if the latest is over.
    pub again: bool,
    /// Accept far fewer records than the last job had.
    pub accept: bool,
}

/// The job that a crawl is to run.
#[derive(Debug)]
pub struct OpenedJob {
    pub job: JobId,
    /// `None` for a new job; else how its source has changed, which may be not at all.
    pub changes: Option<Vec<String>>,
    /// Its rules have changed while one was failing, so the pages that passed that one are not read again.
    pub is_mended: bool,
}

impl Store {
    /// Resumes the source's latest job with the source's current settings, or starts a new job.
    /// It takes several transactions if the settings of a large job have changed.
    pub fn open_job(&mut self, name: &str, source: &Source, options: OpenOptions) -> Result<OpenedJob> {
        self.write(membership::remove_dead_workers)?;
        let opened = self.write(|tx| {
            tx.database.lock_store()?;
            tx.database.notify_workers()?;
            let latest = load_latest(tx, name, source.job_kind())?;
            let resumed = latest.filter(|job| !(options.again && job.status.is_over())).map(|job| job.id);
            let job = match resumed {
                Some(job) => job,
                None => create(tx, name, source)?,
            };
            let mut job_tx = JobTransaction::open(tx, job)?;
            job_tx.lift_halt();
            job_tx.job.accepts_drop |= options.accept;
            let was_failing = job_tx.job.stats.failing_rules().next().is_some();
            let old = revise(tx, &mut job_tx, source)?;
            let source = job_tx.job.source.clone();
            close_job(tx, job_tx)?;
            Ok(OpenedJob {
                job,
                changes: resumed.map(|_| source.changes_from(&old)),
                is_mended: was_failing && old.rules != source.rules,
            })
        })?;
        self.finish_edits(opened.job)?;
        Ok(opened)
    }
}
