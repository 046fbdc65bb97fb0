//! One job's files in an archive's folder: their names, their locks, and their repair after a kill.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::capture::FileExtent;
use super::error::ArchiveError;
use super::index;
use crate::durable::{self, IfTaken};
use crate::model::JobId;
use crate::model::time::Timestamp;
use crate::os;

const SUFFIX: &str = ".warc.gz";

/// An archive's folder, as one job sees it.
#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// The prefix of the job's file names. It is unique, since the jobs of other stores may share the folder.
    stem: String,
}

/// Whether a file has been finished and indexed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileState {
    Closed,
    /// It is being written, or its writer has died.
    Open,
}

/// A file whose lock is held here. No writer has it, and none can get it again.
pub struct Locked {
    file: File,
    path: PathBuf,
}

impl Folder {
    pub fn new(path: &Path, source: &str, job: JobId, started_at: Timestamp) -> Self {
        let name = source.split_once("://").map_or(source, |(_, rest)| rest);
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let slug: String = words.join("-").chars().take(40).collect();
        Self { path: path.into(), stem: format!("{slug}-{job}-{:x}-", started_at.0).trim_start_matches('-').into() }
    }

    pub fn create(&self) -> Result<(), ArchiveError> {
        fs::create_dir_all(&self.path).map_err(ArchiveError::at(&self.path))
    }

    /// Creates and locks a new file, and returns it with its name.
    pub(super) fn add_file(&self, now: Timestamp) -> io::Result<(String, File)> {
        loop {
            let name = format!(
                "{}{}{:03}-{:06x}{SUFFIX}",
                self.stem,
                index::digits(now),
                now.0 % 1000,
                fastrand::u32(..1 << 24)
            );
            let path = self.path.join(&name);
            // Until it is locked, another worker may take it for a leftover and remove it.
            if let Some(file) = os::open_as_only_writer(File::options().create_new(true), &path)?
                && path.try_exists()?
            {
                durable::sync_directory(&self.path)?;
                return Ok((name, file));
            }
        }
    }

    /// The names of the job's files that have no index.
    pub fn unindexed(&self) -> Result<Vec<String>, ArchiveError> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(ArchiveError::at(&self.path))? {
            let entry = entry.map_err(ArchiveError::at(&self.path))?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let belongs_to_job = name.starts_with(&self.stem) && name.ends_with(SUFFIX);
            if belongs_to_job && !index_of(&self.path.join(&name)).exists() {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// Checks that a file holds all that the store says it does, and tells whether it is closed.
    pub fn inspect(&self, FileExtent { name, length, tail }: &FileExtent) -> Result<FileState, ArchiveError> {
        let path = self.path.join(name);
        let read_tail_and_size = || {
            let mut file = File::open(&path)?;
            let mut found = vec![0; tail.len()];
            file.seek(SeekFrom::Start(length.saturating_sub(tail.len() as u64)))?;
            file.read_exact(&mut found)?;
            Ok::<_, io::Error>((found, file.metadata()?.len()))
        };
        match read_tail_and_size() {
            Ok((found, _)) if found != *tail => Err(ArchiveError::Lost(path, "is not the one that was written")),
            Ok((_, size)) if size == *length && index_of(&path).exists() => Ok(FileState::Closed),
            Ok(_) => Ok(FileState::Open),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Err(ArchiveError::Lost(path, "is missing"))
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Err(ArchiveError::Lost(path, "is shorter than it was"))
            }
            Err(error) => Err(ArchiveError::at(&path)(error)),
        }
    }

    /// Locks a file for repair. Returns `None` if the file is gone, or if its writer is alive, even if frozen.
    pub fn lock(&self, name: &str) -> Result<Option<Locked>, ArchiveError> {
        let path = self.path.join(name);
        match os::open_as_only_writer(&mut File::options(), &path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => Ok(file.map_err(ArchiveError::at(&path))?.map(|file| Locked { file, path })),
        }
    }
}

impl Locked {
    /// Truncates the file to `length`, and writes `lines` as its index.
    pub fn close(self, length: u64, mut lines: Vec<String>) -> Result<(), ArchiveError> {
        let index = index_of(&self.path);
        let draft = self.path.with_extension("draft");
        lines.sort_unstable();
        let close = || {
            // The old index goes first, since an index is the sign that all the other steps are done.
            remove_if_present(&index)?;
            if self.file.metadata()?.len() > length {
                self.file.set_len(length)?;
            }
            // Sync even if nothing was cut, since whoever cut it earlier may have died before syncing.
            durable::sync(&self.file)?;
            let mut out = BufWriter::new(File::create(&draft)?);
            for line in &lines {
                writeln!(out, "{line}")?;
            }
            durable::publish((out.into_inner()?, TempPath::try_from_path(&draft)?), &index, IfTaken::Replace)
        };
        close().map_err(ArchiveError::at(&self.path))
    }

    /// Deletes the file. This is for one of which nothing was committed.
    pub fn remove(self) -> Result<(), ArchiveError> {
        remove_if_present(&self.path).map_err(ArchiveError::at(&self.path))
    }
}

/// The files in a folder that have been closed, whichever job has written them.
pub fn closed_files(folder: &Path) -> Result<Vec<PathBuf>, ArchiveError> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(ArchiveError::at(folder))? {
        let path = entry.map_err(ArchiveError::at(folder))?.path();
        if path.to_string_lossy().ends_with(SUFFIX) && index_of(&path).exists() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

pub fn index_of(file: &Path) -> PathBuf {
    file.with_extension("").with_extension("cdxj")
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
