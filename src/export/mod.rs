//! Writing a job's records out. An export is derived from the store, and can be redone at any time.
//!
//! [`export`] streams a [`Selection`] of records in a [`Format`] to a [`Destination`]. A file is first written under a
//! temporary name beside its target, and then renamed, so a reader sees the old file or the whole new one.

mod columns;
mod destination;
mod error;
mod format;
mod record;
mod selection;

use std::io::{self, BufWriter, Write};

pub use destination::Destination;
pub use error::ExportError;
pub use format::Format;
pub use record::as_object;
pub use selection::Selection;

use crate::model::job::JobStatus;
use crate::store::{JobView, Store};

/// Exports records, and returns how many. A file is replaced whole or not at all.
pub fn export(
    store: &mut Store,
    job: &JobView,
    selection: Selection,
    format: Format,
    to: &Destination,
) -> Result<u64, ExportError> {
    let mut draft = to.begin()?;
    let count = write_records(store, job, selection, format, &mut draft, |error| to.error(error))?;
    draft.publish().map_err(|error| to.error(error))?;
    Ok(count)
}

/// Writes records to `out`, and returns how many. `failed` turns a write error into one that names the destination.
pub fn write_records(
    store: &mut Store,
    job: &JobView,
    selection: Selection,
    format: Format,
    out: impl Write,
    failed: impl Fn(io::Error) -> ExportError + Copy,
) -> Result<u64, ExportError> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut exporter = format.exporter(&mut out, || columns::columns(store, job, selection))?;
    let mut count = 0;
    exporter.start().map_err(failed)?;
    for record in selection.read(store, job) {
        exporter.write(&record?).map_err(failed)?;
        count += 1;
    }
    // The records are read a batch at a time, so they are the verified ones only if the job has stayed as it was.
    if selection.is_of_job() && job.status == JobStatus::Verified {
        let now = store.job(job.id)?;
        if (now.status, now.finished_at) != (job.status, job.finished_at) {
            return Err(ExportError::Reopened(job.id));
        }
    }
    exporter.finish().map_err(failed)?;
    out.flush().map_err(failed)?;
    Ok(count)
}
