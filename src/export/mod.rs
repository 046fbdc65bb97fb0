//! Writing a job's records out. An export is derived from the store, and can be redone at any time.
//!
//! [`export`] streams a [`Selection`] of records as a [`FileType`] to a [`Destination`]. A file is first written under a
//! temporary name beside its target, and then renamed, so a reader sees the old file or the whole new one.

mod column_type;
mod columns;
mod compression;
mod destination;
mod file_type;
mod format;
mod outcome;
mod record;
mod selection;
mod wacz;
mod zip_stream;

use std::io::{self, BufWriter, Write};

use compression::Compressor;
pub use destination::Destination;
pub use file_type::FileType;
pub use format::{CsvStyle, Format};
pub use outcome::{ExportError, Exported};
pub use record::as_object;
pub use selection::Selection;

use crate::model::job::JobStatus;
use crate::model::units::counted;
use crate::store::{JobView, Store};

/// Exports to a destination. A file is replaced whole or not at all.
pub fn export(
    store: &mut Store,
    job: &JobView,
    selection: Selection,
    file_type: FileType,
    to: &Destination,
) -> Result<Exported, ExportError> {
    let mut draft = to.begin()?;
    let exported = export_to(store, job, selection, file_type, &mut draft, |error| to.error(error))?;
    draft.publish().map_err(|error| to.error(error))?;
    Ok(exported)
}

/// Exports to a writer. `failed` turns a write error into one that names the destination.
pub fn export_to(
    store: &mut Store,
    job: &JobView,
    selection: Selection,
    file_type: FileType,
    out: impl Write + Send,
    failed: impl Fn(io::Error) -> ExportError + Copy,
) -> Result<Exported, ExportError> {
    let mut out = BufWriter::with_capacity(1 << 16, Compressor::new(out, file_type.compression).map_err(failed)?);
    let exported = if file_type.format == Format::Wacz {
        wacz::write(store, job, &mut out, &failed)?
    } else {
        write_records(store, job, selection, file_type, &mut out, failed)?
    };
    out.into_inner().map_err(io::IntoInnerError::into_error).and_then(Compressor::finish).map_err(failed)?;
    Ok(exported)
}

fn write_records(
    store: &mut Store,
    job: &JobView,
    selection: Selection,
    FileType { format, csv, .. }: FileType,
    out: impl Write + Send,
    failed: impl Fn(io::Error) -> ExportError + Copy,
) -> Result<Exported, ExportError> {
    let columns = match format.need() {
        Some(need) => columns::columns(store, job, selection, need)?,
        None => Vec::new(),
    };
    let mut exporter = format.exporter(out, columns, csv).map_err(failed)?;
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
    let remark = exporter.remark();
    exporter.finish().map_err(failed)?;
    Ok(Exported { content: counted(count, "record"), remark })
}
