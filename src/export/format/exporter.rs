//! What every format implements.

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

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
