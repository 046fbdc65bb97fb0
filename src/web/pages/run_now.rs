//! Whether a page offers "Run now". It does only where a job would start.

use crate::model::job::JobKind;
use crate::store::{MonitorView, RegisteredSource, Result, Store};

/// What a page shows in the button's place.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunNow {
    Offered,
    /// A job is under way, or the source has nothing to start from. The page says so elsewhere.
    Needless,
    NeedsWorker,
    NeedsWatch,
}

impl RunNow {
    pub fn for_source(store: &mut Store, source: &RegisteredSource) -> Result<Self> {
        let definition = &source.definition;
        if source.open_job.is_some() || !definition.has_seeds() || source.refusal.is_some() {
            return Ok(Self::Needless);
        }
        let is_covered = store.is_schedule_covered(&definition.name, definition.source.job_kind(), true)?;
        Ok(if is_covered { Self::Offered } else { Self::NeedsWorker })
    }

    pub fn for_monitor(store: &mut Store, monitor: &MonitorView, has_open_cycle: bool) -> Result<Self> {
        if let Some(source) = store.registered(&monitor.source)? {
            return Self::for_source(store, &source);
        }
        if has_open_cycle {
            return Ok(Self::Needless);
        }
        let is_covered =
            monitor.next_cycle_at.is_some() && store.is_schedule_covered(&monitor.source, JobKind::Cycle, false)?;
        Ok(if is_covered { Self::Offered } else { Self::NeedsWatch })
    }
}
