//! Compressing whole records, each as one gzip member.

use std::io;

use libdeflater::{CompressionLvl, Compressor};
use parking_lot::Mutex;

/// How hard a record is compressed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// For a payload that is compressed already.
    None,
    Fast,
}

/// Compressors that are kept for reuse, since making one takes longer than compressing a page.
#[derive(Default)]
pub struct Compressors(Mutex<Vec<(Effort, Compressor)>>);

impl Compressors {
    /// Appends to `out` a gzip member that holds `record`.
    pub fn compress(&self, record: &[u8], effort: Effort, out: &mut Vec<u8>) -> io::Result<()> {
        let mut compressor = self.take(effort)?;
        let start = out.len();
        out.resize(start + compressor.gzip_compress_bound(record.len()), 0);
        let length = compressor.gzip_compress(record, &mut out[start..]).map_err(io::Error::other)?;
        out.truncate(start + length);
        self.0.lock().push((effort, compressor));
        Ok(())
    }

    fn take(&self, effort: Effort) -> io::Result<Compressor> {
        let mut idle = self.0.lock();
        if let Some(index) = idle.iter().rposition(|(own, _)| *own == effort) {
            return Ok(idle.remove(index).1);
        }
        let level = CompressionLvl::new(i32::from(effort == Effort::Fast));
        Ok(Compressor::new(level.map_err(|_| io::Error::other("no such level of compression"))?))
    }
}
