//! A ZIP file that is written from start to end, for workbooks and web archive packages.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zip::result::ZipError;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, ZipWriter};

/// A ZIP writer that writes its directory only in [`Self::finish`]. `ZipWriter` also does so when it is dropped, and an
/// export that has failed would then look whole to whoever reads it from a pipe.
pub struct ZipStream<W: Write> {
    /// It comes first, so that it is dropped first.
    _guard: AbandonOnDrop,
    zip: ZipWriter<StreamWriter<UntilAbandoned<W>>>,
}

/// How a member is stored.
#[derive(Clone, Copy)]
pub enum Storage {
    /// Compressed. It must stay under 4 GiB, since Excel does not read all that it takes to say more.
    Deflated,
    /// As it is, so that a reader can seek in it. It may have any size.
    Plain,
}

struct AbandonOnDrop(Arc<AtomicBool>);

/// A writer that discards everything after its first error, or once its flag is set.
struct UntilAbandoned<W> {
    out: W,
    is_abandoned: Arc<AtomicBool>,
}

impl<W: Write> ZipStream<W> {
    pub fn new(out: W) -> Self {
        let is_abandoned = Arc::<AtomicBool>::default();
        let guard = AbandonOnDrop(is_abandoned.clone());
        Self { _guard: guard, zip: ZipWriter::new_stream(UntilAbandoned { out, is_abandoned }) }
    }

    /// Ends the current member and starts another, to which further writes go.
    pub fn start(&mut self, name: &str, storage: Storage) -> io::Result<()> {
        let options = SimpleFileOptions::default();
        let options = match storage {
            Storage::Deflated => options.compression_method(CompressionMethod::Deflated).compression_level(Some(3)),
            Storage::Plain => options.compression_method(CompressionMethod::Stored).large_file(true),
        };
        self.zip.start_file(name, options).map_err(as_io_error)
    }

    pub fn add(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.start(name, Storage::Deflated)?;
        self.write_all(text.as_bytes())
    }

    pub fn finish(self) -> io::Result<()> {
        self.zip.finish().map(drop).map_err(as_io_error)
    }
}

fn as_io_error(error: ZipError) -> io::Error {
    if let ZipError::Io(error) = error { error } else { error.into() }
}

impl<W: Write> Write for ZipStream<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.zip.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.zip.flush()
    }
}

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<W: Write> Write for UntilAbandoned<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_abandoned.load(Ordering::Relaxed) {
            self.out.write_all(bytes).inspect_err(|_| self.is_abandoned.store(true, Ordering::Relaxed))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
