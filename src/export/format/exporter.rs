//! What every format of records implements.

use std::io;

use crate::store::StoredRecord;

/// Writes one export: `start`, then `write` for each record, then `finish`.
///
/// An export that fails is dropped without `finish`.
pub trait Exporter {
    fn start(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn write(&mut self, record: &StoredRecord) -> io::Result<()>;

    /// What the user should know about how the records so far were written.
    fn remark(&self) -> Option<String> {
        None
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// The error for a value that does not fit the columns, which were worked out just before.
pub fn records_changed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the job has gained records of other types meanwhile; run this again")
}
