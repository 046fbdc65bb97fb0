//! Which records an export holds.

use super::record::ERROR;
use crate::model::JobId;
use crate::model::scope::Pattern;
use crate::store::{JobView, Store, StoreError, StoredRecord};

/// Which records to export.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection<'a> {
    Records,
    /// The job's records that a search matches.
    Matching(&'a Pattern),
    /// The job's records, and then a row for each list entry that is dead.
    RecordsAndDead,
    /// Every item that the job's monitor has met.
    Seen,
    /// The events of the job's monitor: those of one cycle, or all that are kept.
    Changes(Option<JobId>),
    /// The events of the job's monitor after the one with this id.
    ChangesAfter(i64),
}

impl<'a> Selection<'a> {
    /// Whether it is a job's own result, and not a monitor's history.
    pub(super) fn is_of_job(self) -> bool {
        matches!(self, Self::Records | Self::Matching(_) | Self::RecordsAndDead)
    }

    pub(super) fn read(
        self,
        store: &'a mut Store,
        job: &'a JobView,
    ) -> Box<dyn Iterator<Item = Result<StoredRecord, StoreError>> + 'a> {
        match self {
            Self::Records => Box::new(store.records(job.id)),
            Self::Matching(pattern) => Box::new(store.matching_records(job, pattern)),
            Self::RecordsAndDead => Box::new(store.records_and_dead_entries(job.id, ERROR)),
            Self::Seen => Box::new(store.items(&job.source)),
            Self::Changes(cycle) => Box::new(store.change_records(&job.source, cycle, 0)),
            Self::ChangesAfter(id) => Box::new(store.change_records(&job.source, None, id)),
        }
    }
}
