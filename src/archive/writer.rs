//! Appending records to the WARC files that one worker has open for one job.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};

use super::capture::{AppendedRecords, Capture, FileExtent};
use super::error::ArchiveError;
use super::folder::Folder;
use super::gzip::Compressors;
use super::record::{Record, RecordGroup};
use super::spool::SpoolPlace;

/// The most captures in one file. It is limited because a file's index is sorted in memory.
const MAX_CAPTURES_PER_FILE: usize = 50_000;
/// The size above which a record goes to a separate file, so that writing it holds up no page.
const LARGE_BYTES: u64 = 16 << 20;
/// How many bytes of a large record are written between syncs, so that the next commit does not wait for all of it.
const SYNC_EVERY: u64 = 32 << 20;
const TAIL_BYTES: usize = 8;
/// The largest record that is compressed in one call, for which it must all be in memory.
const ONE_CALL_BYTES: u64 = 1 << 20;

/// Appends one job's records to its WARC files, and starts a new file when one is full. All its methods block.
pub struct Writer {
    pub folder: Folder,
    rotate_at: u64,
    /// The fields for each file's `warcinfo` record.
    info_fields: Vec<(&'static str, String)>,
    small: Mutex<Option<OpenFile>>,
    large: Mutex<Option<OpenFile>>,
    state: Mutex<State>,
    compressors: Compressors,
}

#[derive(Default)]
struct State {
    /// What has been appended since the last sync, by file. Holding a file keeps it locked until the commit.
    unsynced: Vec<(Arc<File>, AppendedRecords)>,
    /// The first write error. Nothing can be appended after one, since the file may end in half a record.
    write_error: Option<String>,
    is_closed: bool,
}

/// A WARC file that is being appended to.
struct OpenFile {
    file: Arc<File>,
    extent: FileExtent,
    captures: usize,
}

/// Deposits that are ready to be committed. Their files stay locked for as long as this is kept.
pub struct SyncedRecords {
    pub appended: Vec<AppendedRecords>,
    _files: Vec<Arc<File>>,
}

impl Writer {
    pub fn new(folder: Folder, rotate_at: u64, info_fields: Vec<(&'static str, String)>) -> Self {
        Self {
            folder,
            rotate_at,
            info_fields,
            small: Mutex::default(),
            large: Mutex::default(),
            state: Mutex::default(),
            compressors: Compressors::default(),
        }
    }

    /// Appends a group of records. An error is also remembered, and fails the next [`Writer::sync`].
    pub fn append(&self, group: &RecordGroup<'_>) -> io::Result<()> {
        // Compress outside the lock, so that every core can do so at once.
        let mut members = Vec::new();
        if let Some(request) = &group.request {
            self.compress(request, &mut members).inspect_err(|error| self.fail(error))?;
        }
        if group.main.len() > LARGE_BYTES {
            return self.add(&self.large, group, |open_file| {
                open_file.append(&members)?;
                open_file.extend(|out| group.main.stream_to(out))
            });
        }
        let request_length = members.len() as u64;
        self.compress(&group.main, &mut members).inspect_err(|error| self.fail(error))?;
        self.add(&self.small, group, |open_file| {
            let both = open_file.append(&members)?;
            Ok(both.start + request_length..both.end)
        })
    }

    /// Whether a small record can be appended at once: a file is open, and nothing else is writing to it.
    pub fn is_ready(&self) -> bool {
        self.small.try_lock().is_some_and(|slot| slot.is_some())
    }

    /// Appends a record to `out`, as a gzip member.
    fn compress(&self, record: &Record<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        if record.len() > ONE_CALL_BYTES {
            return record.stream_to(out);
        }
        let mut whole = Vec::with_capacity(usize::try_from(record.len()).unwrap_or(0) + 4);
        record.write_to(&mut whole)?;
        self.compressors.compress(&whole, record.effort, out)
    }

    /// Writes a group to the file in `slot`, opening one if need be. `write` returns where the main record is.
    fn add(
        &self,
        slot: &Mutex<Option<OpenFile>>,
        group: &RecordGroup<'_>,
        write: impl FnOnce(&mut OpenFile) -> io::Result<Range<u64>>,
    ) -> io::Result<()> {
        let mut slot = slot.lock();
        self.usable_state().map(drop)?;
        let mut open_file = match slot.take() {
            Some(open_file) => open_file,
            None => self.open().inspect_err(|error| self.fail(error))?,
        };
        let range = write(&mut open_file).inspect_err(|error| self.fail(error))?;
        open_file.captures += 1;
        let is_full = open_file.extent.length >= self.rotate_at || open_file.captures >= MAX_CAPTURES_PER_FILE;
        let line = group.index.clone().at(&open_file.extent.name, &range).to_string();
        let capture =
            Capture { key: group.key, is_success: group.index.status.starts_with('2'), start: range.start, line };

        let mut state = self.usable_state()?;
        match state.unsynced.iter_mut().find(|(file, _)| Arc::ptr_eq(file, &open_file.file)) {
            Some((_, records)) => {
                records.extent = open_file.extent.clone();
                records.is_full = is_full;
                records.captures.push(capture);
            }
            None => state.unsynced.push((
                open_file.file.clone(),
                AppendedRecords { extent: open_file.extent.clone(), captures: vec![capture], is_full },
            )),
        }
        if !is_full {
            *slot = Some(open_file);
        }
        Ok(())
    }

    fn usable_state(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.is_closed || state.write_error.is_some() {
            return Err(io::Error::other("the archive has been closed"));
        }
        Ok(state)
    }

    fn open(&self) -> io::Result<OpenFile> {
        let now = SystemTime::now().into();
        let (name, file) = self.folder.add_file(now)?;
        let info = Record::warcinfo(&name, now, &self.info_fields)?;
        let mut open_file =
            OpenFile { file: Arc::new(file), extent: FileExtent { name, length: 0, tail: Vec::new() }, captures: 0 };
        open_file.extend(|out| info.stream_to(out))?;
        Ok(open_file)
    }

    /// Puts on disk all that has been appended so far.
    pub fn sync(&self) -> Result<SyncedRecords, ArchiveError> {
        let mut state = self.state.lock();
        let unsynced = std::mem::take(&mut state.unsynced);
        let write_error = state.write_error.clone();
        drop(state);
        if let Some(write_error) = write_error {
            return Err(ArchiveError::Io(self.folder.path.clone(), write_error));
        }
        for (file, records) in &unsynced {
            if let Err(error) = crate::durable::sync(file) {
                self.fail(&error);
                self.close();
                return Err(ArchiveError::at(&self.folder.path)(error));
            }
            // Check that the file is still there, since writes to a deleted file go on succeeding.
            if let Err(error) = self.folder.inspect(&records.extent) {
                self.close();
                return Err(error);
            }
        }
        let (files, appended) = unsynced.into_iter().unzip();
        Ok(SyncedRecords { appended, _files: files })
    }

    /// Releases the files and refuses further records.
    ///
    /// A large record that is being written keeps its file until it ends, and is then never committed.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.unsynced = Vec::new();
        drop(state);
        self.small.lock().take();
        if let Some(mut large) = self.large.try_lock() {
            *large = None;
        }
    }
}

impl SpoolPlace for Writer {
    fn directory(&self) -> &Path {
        &self.folder.path
    }

    fn fail(&self, error: &io::Error) {
        self.state.lock().write_error.get_or_insert_with(|| error.to_string());
    }
}

impl OpenFile {
    /// Appends these bytes, and returns the range that they take up in the file.
    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let start = self.extent.length;
        Appender { open_file: self, synced_at: start }.write_all(bytes)?;
        Ok(start..self.extent.length)
    }

    /// Appends what `write` writes, and returns the range that it takes up in the file.
    fn extend(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Range<u64>> {
        let start = self.extent.length;
        let mut out = BufWriter::with_capacity(1 << 16, Appender { open_file: self, synced_at: start });
        write(&mut out)?;
        out.flush()?;
        drop(out);
        Ok(start..self.extent.length)
    }
}

/// Writes to a file, keeps its extent up to date, and syncs it now and then.
struct Appender<'a> {
    open_file: &'a mut OpenFile,
    synced_at: u64,
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let OpenFile { file, extent, .. } = &mut *self.open_file;
        let written = &bytes[..file.as_ref().write(bytes)?];
        extent.length += written.len() as u64;
        extent.tail.extend(&written[written.len().saturating_sub(TAIL_BYTES)..]);
        extent.tail.drain(..extent.tail.len().saturating_sub(TAIL_BYTES));
        if extent.length - self.synced_at >= SYNC_EVERY {
            crate::durable::sync(file)?;
            self.synced_at = extent.length;
        }
        Ok(written.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
