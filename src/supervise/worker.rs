//! The worker service: an engine that is given whichever jobs need it most.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::crawl::{Engine, EngineError, Progress};
use crate::fetch::SetupError;
use crate::model::JobId;
use crate::model::time::Timestamp;
use crate::source::Retry;
use crate::store::{JobSnapshot, RunnableJob};

/// How long a job may give this worker no host before it yields its place to one that would.
const YIELD_AFTER: Duration = Duration::from_millis(750);
/// How long a job whose list is still being read may give no work before it counts as idle.
const SEED_WAIT: Duration = Duration::from_secs(5);
/// A job that was refused is looked at again after this long, since its settings may have changed.
const REFUSAL_EXPIRY: Duration = Duration::from_mins(1);

pub struct Worker {
    engine: Engine,
    max_jobs: usize,
    /// The jobs that it has taken, each with the last time that it held a host for that job.
    jobs: BTreeMap<JobId, Timestamp>,
    refused: BTreeMap<JobId, Timestamp>,
}

/// What a worker reports about its jobs, for the caller to show.
#[derive(Clone, Copy)]
pub enum WorkerEvent<'a> {
    Progress { job_snapshot: &'a JobSnapshot, now: Timestamp, engine: &'a Engine },
    Left(&'a JobSnapshot),
    Refused(JobId, &'a SetupError),
}

pub enum WorkerExit<S> {
    Idle { unfinished: u64 },
    Stopped(S),
}

impl Worker {
    pub fn new(engine: Engine, max_jobs: usize) -> Self {
        Self { engine, max_jobs, jobs: BTreeMap::new(), refused: BTreeMap::new() }
    }

    /// Takes and runs jobs until `stop` completes, or with `until_idle` until none has work due soon.
    pub async fn run<S>(
        mut self,
        until_idle: bool,
        stop: impl Future<Output = S>,
        mut on_event: impl FnMut(WorkerEvent<'_>),
    ) -> Result<WorkerExit<S>, EngineError> {
        let mut stop = std::pin::pin!(stop);
        let ending = loop {
            let progress = tokio::select! {
                biased;
                signal = &mut stop => break WorkerExit::Stopped(signal),
                progress = self.engine.advance() => progress?,
            };
            self.release_stopped_jobs(&progress, &mut on_event);
            let Some(all) = &progress.offers else { continue };
            let offers: Vec<_> = all.iter().filter(|offer| !self.refused.contains_key(&offer.job)).collect();
            self.take_jobs(&offers, &progress, &mut on_event);
            if until_idle && offers.iter().all(|offer| self.is_idle(offer, &progress)) {
                break WorkerExit::Idle { unfinished: all.len() as u64 };
            }
        };
        self.engine.stop().await?;
        Ok(ending)
    }

    /// Lets go of the jobs that have stopped, or that cannot be run here.
    fn release_stopped_jobs(
        &mut self,
        Progress { job_snapshots, refused, now, .. }: &Progress,
        on_event: &mut impl FnMut(WorkerEvent<'_>),
    ) {
        self.refused.retain(|_, at| now.since(*at) < REFUSAL_EXPIRY);
        for (job, error) in refused {
            self.jobs.remove(job);
            self.refused.insert(*job, *now);
            on_event(WorkerEvent::Refused(*job, error));
        }
        for job_snapshot in job_snapshots {
            let Some(used_at) = self.jobs.get_mut(&job_snapshot.job) else { continue };
            if self.engine.holds_hosts_for(job_snapshot.job) {
                *used_at = *now;
            }
            if job_snapshot.status.is_runnable() {
                on_event(WorkerEvent::Progress { job_snapshot, now: *now, engine: &self.engine });
            } else {
                self.leave(job_snapshot, on_event);
            }
        }
    }

    fn leave(&mut self, job_snapshot: &JobSnapshot, on_event: &mut impl FnMut(WorkerEvent<'_>)) {
        self.jobs.remove(&job_snapshot.job);
        self.engine.remove_job(job_snapshot.job);
        on_event(WorkerEvent::Left(job_snapshot));
    }

    /// Takes on jobs while there is room: first those with a host to give, and of them those with fewest workers.
    fn take_jobs(
        &mut self,
        offers: &[&RunnableJob],
        Progress { job_snapshots, now, .. }: &Progress,
        on_event: &mut impl FnMut(WorkerEvent<'_>),
    ) {
        let mut offers: Vec<_> = offers.iter().filter(|offer| !self.jobs.contains_key(&offer.job)).collect();
        offers.sort_by_key(|offer| (!offer.has_free_host, !offer.is_due_by(*now), offer.workers));
        for offer in offers {
            if self.jobs.len() >= self.max_jobs && !(offer.is_urgent && offer.workers == 0) {
                let is_unused = |job_snapshot: &&JobSnapshot| {
                    self.jobs.get(&job_snapshot.job).is_some_and(|&at| now.since(at) >= YIELD_AFTER)
                };
                let is_needier = offer.has_free_host || offer.workers == 0 && offer.is_due_by(*now);
                let Some(unused) = job_snapshots.iter().find(is_unused).filter(|_| is_needier) else { continue };
                self.leave(unused, on_event);
            }
            self.jobs.insert(offer.job, *now);
            self.engine.add_job(offer.job);
        }
    }

    fn is_idle(&self, offer: &RunnableJob, Progress { job_snapshots, now, .. }: &Progress) -> bool {
        match job_snapshots.iter().find(|job_snapshot| job_snapshot.job == offer.job) {
            Some(job_snapshot)
                if !job_snapshot.seeded && self.jobs.get(&offer.job).is_some_and(|&at| now.since(at) < SEED_WAIT) =>
            {
                false
            }
            Some(job_snapshot) => job_snapshot.is_idle(*now, Some(job_snapshot.source.retry.max_wait)),
            // A job that has just been taken has no snapshot yet, and is not idle.
            None => !self.jobs.contains_key(&offer.job) && !offer.is_due_by(*now + Retry::default().max_wait),
        }
    }
}
