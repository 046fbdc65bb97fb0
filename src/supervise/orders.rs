//! What an operator can ask for, by the command line or the dashboard, and why it may be refused.

use crate::model::job::{JobCommand, JobStatus};
use crate::store::{JobView, RequestFilter, Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    /// The order does not apply to the job in its present state.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T> = std::result::Result<T, OrderError>;

/// Pauses, resumes or cancels a job. Returns a message that says what has happened.
pub fn give(store: &mut Store, JobView { id, .. }: &JobView, order: JobCommand) -> Result<String> {
    let (before, after) = store.control_job(*id, order)?;
    if before != after {
        Ok(if order == JobCommand::Resume { format!("job {id} is resumed") } else { format!("job {id} is {after}") })
    } else if before.is_over() && (order, before) != (JobCommand::Cancel, JobStatus::Cancelled) {
        Err(OrderError::Refused(format!("job {id} has already ended as {before}; `crawl --again` starts a new one")))
    } else {
        Ok(format!("job {id} is {before} already"))
    }
}

pub fn acknowledge(store: &mut Store, JobView { id, status, .. }: &JobView) -> Result<String> {
    if !store.acknowledge(*id)? {
        return Err(OrderError::Refused(format!("job {id} is {status}, and only a degraded job can be acknowledged")));
    }
    Ok(format!("job {id} is acknowledged, and no longer needs attention"))
}

/// Why a job's dead requests cannot be queued again, if they cannot.
pub fn retry_refusal(
    store: &mut Store,
    JobView { id, source, status, settings, is_submitted, .. }: &JobView,
) -> std::result::Result<Option<String>, StoreError> {
    Ok(if settings.is_monitor() {
        Some(format!("job {id} is a monitor's cycle, which is never reopened; the next cycle tries everything again"))
    } else if store.latest_job(source, settings.job_kind())? != Some(*id) {
        let remedy = if *is_submitted { "post its dead URLs again" } else { "retry that job instead" };
        Some(format!("{source} has a later job than {id}, and only the latest job can be retried; {remedy}"))
    } else if *status == JobStatus::Cancelled {
        Some(format!("job {id} is cancelled; start a new one with `crawl --again`"))
    } else {
        None
    })
}

/// Whether the job is degraded in a way that a retry would work on.
pub fn can_retry(store: &mut Store, job: &JobView) -> std::result::Result<bool, StoreError> {
    let has_stopped_early = job.stats.left() > 0;
    let has_losses = job.counts.dead > 0 || job.omissions.iter().any(|omission| omission.degrades);
    Ok(job.status == JobStatus::Degraded && (has_stopped_early || has_losses) && retry_refusal(store, job)?.is_none())
}

/// Queues the dead requests that match `filter` again, and returns how many.
pub fn retry(store: &mut Store, job: &JobView, filter: &RequestFilter) -> Result<u64> {
    if let Some(why) = retry_refusal(store, job)? {
        return Err(OrderError::Refused(why));
    }
    Ok(store.retry(job.id, filter)?)
}
