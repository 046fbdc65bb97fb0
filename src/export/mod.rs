//! Writing a job's records out. An export is derived from the store, and can be redone at any time.

mod destination;
mod format;

use std::io::{self, BufWriter, Write};

pub use destination::Destination;
pub use format::Format;

use crate::model::JobId;
use crate::store::{Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write {0}: {1}; check its directory, its permissions and the free space, then run this again")]
    Write(String, #[source] io::Error),
}

/// Gives the number of records written. A file is replaced whole or not at all.
pub fn export(store: &mut Store, job: JobId, format: Format, to: &Destination) -> Result<u64, ExportError> {
    let failed = |error| to.error(error);
    let mut draft = to.begin()?;
    let mut out = BufWriter::with_capacity(1 << 16, &mut draft);
    let mut count = 0;
    format.start(&mut out).map_err(failed)?;
    for record in store.records(job) {
        format.write(&record?, count, &mut out).map_err(failed)?;
        count += 1;
    }
    format.end(&mut out).and_then(|()| out.flush()).map_err(failed)?;
    drop(out);
    draft.publish().map_err(failed)?;
    Ok(count)
}
