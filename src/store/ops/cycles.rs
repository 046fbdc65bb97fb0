//! Opening a monitor's next cycle, and replacing one whose source has been edited.

use super::finish::close_job;
use super::{control, membership};
use crate::model::JobId;
use crate::model::job::{JobCommand, JobKind, JobStatus};
use crate::model::time::Timestamp;
use crate::source::Source;
use crate::store::db::{DbError, Result, Store, Tx, values};
use crate::store::job::lookup;
use crate::store::job::transaction::JobTransaction;
use crate::store::monitor::cached_pages;
use crate::store::monitor::conclude::conclude_early;
use crate::store::monitor::schedule::schedule;
use crate::store::monitor::state::MonitorState;
use crate::store::monitor::upgrade::load_state;
use crate::store::verdict::redirects;

/// The options for opening a cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct CycleOptions {
    /// Start now whatever the schedule says, replacing an unfinished cycle that has other settings.
    pub is_forced: bool,
    /// Accept far fewer items than the baseline has.
    pub accept: bool,
}

/// The cycle to run now, or the time at which the next one is due.
#[derive(Clone, Copy, Debug)]
pub enum NextCycle {
    Open { job: JobId, is_resumed: bool },
    NotBefore(Timestamp),
}

impl Store {
    /// Resumes the source's unfinished cycle, or starts one if that is due.
    pub fn open_cycle(&mut self, name: &str, source: &Source, start: CycleOptions) -> Result<NextCycle> {
        self.write(membership::remove_dead_workers)?;
        self.write(|tx| {
            tx.database.lock_store()?;
            if let Some(latest) = lookup::latest(tx, name, JobKind::Cycle)? {
                let mut job_tx = JobTransaction::open(tx, latest)?;
                let is_edited = *job_tx.job.source != *source;
                // Two processes with two versions of a source must not keep cancelling each other's cycles.
                if !job_tx.job.status.is_over()
                    && (!is_edited || !start.is_forced || job_tx.job.status == JobStatus::Paused)
                {
                    job_tx.job.accepts_drop |= start.accept;
                    close_job(tx, job_tx)?;
                    return Ok(NextCycle::Open { job: latest, is_resumed: true });
                }
                if !job_tx.job.status.is_over() {
                    replace(tx, job_tx, source)?;
                }
            }
            let due_at: Option<Option<Timestamp>> =
                tx.value("SELECT due_at FROM monitors WHERE source = $1", &values![name])?;
            let is_asked =
                tx.row("SELECT 1 FROM sources WHERE name = $1 AND asked_at IS NOT NULL", &values![name])?.is_some();
            if let Some(due_at) = due_at.flatten()
                && due_at > tx.now
                && !is_asked
                && !start.is_forced
            {
                return Ok(NextCycle::NotBefore(due_at));
            }
            Ok(NextCycle::Open { job: begin(tx, name, source, start)?, is_resumed: false })
        })
    }

    /// Whether the source's latest cycle had other settings.
    pub fn is_edited(&mut self, name: &str, source: &Source) -> Result<bool> {
        self.read(|tx| {
            let latest = lookup::load_latest(tx, name, JobKind::Cycle)?;
            Ok(latest.is_some_and(|job| *job.source != *source))
        })
    }
}

fn begin(tx: &mut Tx<'_>, name: &str, source: &Source, start: CycleOptions) -> Result<JobId, DbError> {
    let job = lookup::create(tx, name, source)?;
    let mut job_tx = JobTransaction::open(tx, job)?;
    job_tx.job.accepts_drop = start.accept;
    let state = serde_json::to_string(&MonitorState::default())?;
    tx.execute("INSERT INTO monitors (source, memory) VALUES ($1, $2) ON CONFLICT DO NOTHING", &values![name, state])?;
    // Schedule the next cycle already, in case this one is cancelled.
    schedule(tx, &job_tx.job, 0)?;
    cached_pages::discard(tx, name)?;
    tx.database.notify_workers()?;
    close_job(tx, job_tx)?;
    Ok(job)
}

/// Cancels an unfinished cycle, because its source has been edited. The news that it has read is still announced.
pub fn replace(tx: &mut Tx<'_>, mut job_tx: JobTransaction, edited: &Source) -> Result<(), DbError> {
    let mut state = load_state(tx, &job_tx.job.name)?;
    if state.has_baseline && edited.is_monitor() {
        redirects::review_redirects(tx, &mut job_tx)?;
        conclude_early(tx, &mut job_tx.job, edited, &mut state)?;
    }
    control::apply_order(tx, job_tx, JobCommand::Cancel).map(drop)
}
