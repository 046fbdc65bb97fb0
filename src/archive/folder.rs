//! One job's files in an archive's folder: their names, their locks, and putting them right after a kill.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{ArchiveError, Extent, index};
use crate::durable::{self, IfTaken};
use crate::model::JobId;
use crate::model::time::Timestamp;
use crate::os;

const SUFFIX: &str = ".warc.gz";

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// What the job's files start with. The jobs of other stores may share the folder.
    stem: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Closed,
    /// It is being written, or its writer has died.
    Open,
}

/// A file that no writer has, or can have again.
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

    /// Makes a file that was not there, and holds its lock.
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
                return durable::sync_directory(&self.path).map(|()| (name, file));
            }
        }
    }

    /// The names of the job's files that have no index.
    pub fn unindexed(&self) -> Result<Vec<String>, ArchiveError> {
        let list = || fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>();
        let names =
            list().map_err(ArchiveError::at(&self.path))?.into_iter().filter_map(|name| name.into_string().ok());
        Ok(names
            .filter(|name| {
                name.starts_with(&self.stem) && name.ends_with(SUFFIX) && !index_of(&self.path.join(name)).exists()
            })
            .collect())
    }

    /// Fails unless the file holds all that the store says it does.
    pub fn inspect(&self, Extent { name, length, tail }: &Extent) -> Result<Condition, ArchiveError> {
        let path = self.path.join(name);
        let look = || {
            let (mut file, mut found) = (File::open(&path)?, vec![0; tail.len()]);
            file.seek(SeekFrom::Start(length.saturating_sub(tail.len() as u64)))?;
            file.read_exact(&mut found)?;
            Ok::<_, io::Error>((found, file.metadata()?.len()))
        };
        match look() {
            Ok((found, _)) if found != *tail => Err(ArchiveError::Lost(path, "is not the one that was written")),
            Ok((_, size)) if size == *length && index_of(&path).exists() => Ok(Condition::Closed),
            Ok(_) => Ok(Condition::Open),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Err(ArchiveError::Lost(path, "is missing"))
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Err(ArchiveError::Lost(path, "is shorter than it was"))
            }
            Err(error) => Err(ArchiveError::at(&path)(error)),
        }
    }

    /// `None` if its writer lives, though it may be frozen, or if it is gone.
    pub fn lock(&self, name: &str) -> Result<Option<Locked>, ArchiveError> {
        let path = self.path.join(name);
        match os::open_as_only_writer(&mut File::options(), &path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => Ok(file.map_err(ArchiveError::at(&path))?.map(|file| Locked { file, path })),
        }
    }
}

impl Locked {
    /// Cuts it back to `length`, and writes its index.
    pub fn close(self, length: u64, mut lines: Vec<String>) -> Result<(), ArchiveError> {
        let (index, draft) = (index_of(&self.path), self.path.with_extension("draft"));
        lines.sort_unstable();
        let close = || {
            // First, since an index is the sign that all the rest has been done.
            remove(&index)?;
            if self.file.metadata()?.len() > length {
                self.file.set_len(length)?;
            }
            // Even if it is short enough, since whoever cut it may have died before syncing.
            durable::sync(&self.file)?;
            let mut out = BufWriter::new(File::create(&draft)?);
            lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
            durable::publish((out.into_inner()?, TempPath::try_from_path(&draft)?), &index, IfTaken::Replace)
        };
        close().map_err(ArchiveError::at(&self.path))
    }

    /// For a file of which nothing was committed.
    pub fn remove(self) -> Result<(), ArchiveError> {
        remove(&self.path).map_err(ArchiveError::at(&self.path))
    }
}

fn index_of(file: &Path) -> PathBuf {
    file.with_extension("").with_extension("cdxj")
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
