//! Which records an export holds.

use crate::model::JobId;
use crate::store::{JobView, Store, StoreError, StoredRecord};

/// Which records to export.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    Records,
    /// Every item that the job's monitor has met.
    Seen,
    /// The events of the job's monitor: those of one cycle, or all that are kept.
    Changes(Option<JobId>),
}

impl Selection {
    pub(super) fn read<'a>(
        self,
        store: &'a mut Store,
        job: &'a JobView,
    ) -> Box<dyn Iterator<Item = Result<StoredRecord, StoreError>> + 'a> {
        match self {
            Self::Records => Box::new(store.records(job.id)),
            Self::Seen => Box::new(store.items(&job.source)),
            Self::Changes(cycle) => Box::new(store.change_records(&job.source, cycle)),
        }
    }
}
