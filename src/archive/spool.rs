//! A buffer for a body, which is in memory while it is small and on disk once it is large.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::Path;

/// The folder that a body is bound for, and that takes its spool meanwhile.
pub trait SpoolPlace: Send + Sync {
    fn directory(&self) -> &Path;

    /// Remembers a write error, which stops the job.
    fn fail(&self, error: &io::Error);
}

#[derive(Debug, Default)]
pub struct Spool {
    /// The start of the body, if it has been spilled. The file has no name, so a kill leaves nothing behind.
    file: Option<File>,
    on_disk: u64,
    /// The bytes that follow those in the file.
    memory: Vec<u8>,
}

/// All that a spool holds, to be read once.
pub enum SpooledBody {
    InMemory(Vec<u8>),
    OnDisk(Box<dyn Read + Send + Sync>),
}

impl Spool {
    const MEMORY_BYTES: usize = 512 << 10;

    /// An empty spool, with room for a body of this declared length.
    pub fn expecting(length: u64) -> Self {
        Vec::with_capacity(usize::try_from(length).unwrap_or(usize::MAX).min(Self::MEMORY_BYTES)).into()
    }

    pub fn len(&self) -> u64 {
        self.on_disk + self.memory.len() as u64
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.memory.extend_from_slice(bytes);
    }

    /// Returns the bytes that are in memory. That is the whole body, unless some has been spilled.
    pub fn in_memory(&self) -> &[u8] {
        &self.memory
    }

    pub fn should_spill(&self) -> bool {
        self.memory.len() >= Self::MEMORY_BYTES
    }

    /// Moves the bytes that are in memory to a temporary file in `directory`.
    pub fn spill(&mut self, directory: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(directory)?),
        };
        file.write_all(&self.memory)?;
        self.on_disk = self.len();
        self.memory.clear();
        Ok(())
    }

    pub fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        if let Some(mut file) = self.file.as_ref() {
            file.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(1 << 18, file), out)?;
        }
        out.write_all(&self.memory)
    }

    /// Reads it from its start.
    pub fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        let Some(mut file) = self.file.as_ref() else { return Ok(Box::new(&self.memory[..])) };
        file.rewind()?;
        Ok(Box::new(file.chain(&self.memory[..])))
    }

    pub fn into_body(self) -> io::Result<SpooledBody> {
        let Some(mut file) = self.file else { return Ok(SpooledBody::InMemory(self.memory)) };
        file.rewind()?;
        Ok(SpooledBody::OnDisk(Box::new(file.chain(Cursor::new(self.memory)))))
    }
}

impl From<Vec<u8>> for Spool {
    fn from(memory: Vec<u8>) -> Self {
        Self { memory, ..Self::default() }
    }
}
