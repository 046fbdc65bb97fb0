//! The jobs that a worker has been given, and which of them it can work on.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::crawl::archiving::Writers;
use crate::crawl::context::{JobContext, WorkerEnvironment};
use crate::fetch::SetupError;
use crate::model::JobId;
use crate::store::JobSnapshot;

/// How many hosts to lease for each unit of concurrency. Most hosts are waiting out a delay at any moment.
const HOSTS_PER_SLOT: usize = 4;

#[derive(Default)]
pub struct ActiveJobs(BTreeMap<JobId, ActiveJob>);

#[derive(Default)]
struct ActiveJob {
    /// `None` while the job is not being worked on.
    context: Option<Arc<JobContext>>,
    roots_cursor: i64,
    incarnation: u32,
}

/// What a new snapshot has changed about a job.
pub enum Change {
    Started,
    /// The job has ended, been paused or recovered, or been given other settings.
    Stopped,
    /// This worker cannot run it, and has forgotten it.
    Refused(SetupError),
}

impl ActiveJobs {
    pub fn add(&mut self, job: JobId) {
        self.0.entry(job).or_default();
    }

    pub fn remove(&mut self, job: JobId) {
        self.0.remove(&job);
    }

    /// Forgets all that was learnt of the jobs, the links seen included.
    pub fn reset(&mut self) {
        for entry in self.0.values_mut() {
            *entry = ActiveJob::default();
        }
    }

    /// Gives the job a new fetcher and new handlers.
    pub fn restart(&mut self, job: JobId, local: &WorkerEnvironment) -> Result<(), SetupError> {
        let Some(context) = self.0.get_mut(&job).and_then(|entry| entry.context.as_mut()) else { return Ok(()) };
        *context = Arc::new(context.restarted(local)?);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn context(&self, job: JobId) -> Option<&Arc<JobContext>> {
        self.0.get(&job)?.context.as_ref()
    }

    pub fn cursors(&self) -> Vec<(JobId, i64)> {
        self.0.iter().map(|(&job, entry)| (job, entry.roots_cursor)).collect()
    }

    pub fn working(&self) -> Vec<JobId> {
        self.0.keys().copied().filter(|&job| self.context(job).is_some()).collect()
    }

    pub fn writers(&self) -> Writers {
        self.0.keys().filter_map(|&job| Some((job, self.context(job)?.archive.clone()?))).collect()
    }

    /// The jobs that cannot write their files, each with why.
    pub fn file_failures(&self) -> Vec<(JobId, SetupError)> {
        let failure = |job| Some(SetupError::Files(self.context(job)?.files.as_ref()?.failure()?.into()));
        self.0.keys().filter_map(|&job| Some((job, failure(job)?))).collect()
    }

    /// How many hosts the jobs can keep busy, with so many sockets.
    pub fn capacity(&self, sockets: usize) -> usize {
        let settings = || self.0.values().filter_map(|entry| entry.context.as_ref()).map(|job| &job.source.fetch);
        let slots: usize = settings().map(|fetch| fetch.concurrency).sum();
        let sockets_each = settings().map(|fetch| fetch.per_host.min(fetch.concurrency)).max().unwrap_or(1);
        // With many hosts, each keeps only one idle connection. See `Connections::client`.
        let hosts = (sockets / sockets_each).max(sockets.saturating_sub(slots));
        (HOSTS_PER_SLOT * slots).min(hosts.max(1))
    }

    /// Brings a job in line with its snapshot. Returns the change, if the engine has to act on one.
    pub fn update(&mut self, job_snapshot: &JobSnapshot, local: &WorkerEnvironment) -> Option<Change> {
        let entry = self.0.get_mut(&job_snapshot.job)?;
        let is_current = |context: &JobContext| {
            Arc::ptr_eq(&context.source, &job_snapshot.source) || context.source == job_snapshot.source
        };
        let is_outdated = entry
            .context
            .as_deref()
            .is_some_and(|context| !is_current(context) || entry.incarnation != job_snapshot.incarnation);
        if !job_snapshot.status.is_runnable() || is_outdated {
            let was_running = entry.context.is_some();
            *entry = ActiveJob::default();
            return was_running.then_some(Change::Stopped);
        }
        let is_new = entry.context.is_none();
        let context = match entry.context.take() {
            Some(context) => Ok(context),
            None => JobContext::of_job(job_snapshot, local).map(Arc::new),
        };
        match context {
            Ok(context) => {
                context.update(job_snapshot);
                *entry = ActiveJob {
                    context: Some(context),
                    roots_cursor: job_snapshot.roots_cursor,
                    incarnation: job_snapshot.incarnation,
                };
                is_new.then_some(Change::Started)
            }
            Err(error) => {
                self.remove(job_snapshot.job);
                Some(Change::Refused(error))
            }
        }
    }
}
