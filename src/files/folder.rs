//! Writing files into a job's folder, each whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::archive::SpoolPlace;
use crate::draft;
use crate::durable::{self, IfTaken};

/// One job's folder for files, on one worker. All its methods block.
pub struct Folder {
    path: PathBuf,
    /// The first write error, with its remedy. It stops the job, and costs no request an attempt.
    failure: OnceLock<String>,
}

#[derive(Debug)]
pub enum SaveError {
    /// The content could not be read.
    Content(io::Error),
    TooLarge,
    /// The file could not be written. See [`Folder::failure`].
    Folder,
}

impl Folder {
    /// Creates the folder if need be, and removes what a kill has left half-written in it.
    pub fn open(path: &Path) -> Result<Self, String> {
        let open = || {
            create_directory(path)?;
            draft::remove_abandoned(path)?;
            draft::create(path).map(drop)
        };
        open().map_err(|error| explain(path, &error))?;
        Ok(Self { path: path.into(), failure: OnceLock::new() })
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// Saves a file of at most `limit` bytes, in place of any of that name. Returns its size.
    pub fn save(&self, name: &str, mut content: impl Read, limit: u64) -> Result<u64, SaveError> {
        let target = self.path.join(name);
        let failed = |error| {
            self.failure.get_or_init(|| explain(&target, &error));
            SaveError::Folder
        };
        // Drafts are all at the top, so that those of a killed run are found without a search.
        let mut draft = draft::create(&self.path).map_err(failed)?;
        let mut buffer = vec![0; 64 << 10];
        let mut size = 0;
        while let length @ 1.. = content.read(&mut buffer).map_err(SaveError::Content)? {
            size += length as u64;
            if size > limit {
                return Err(SaveError::TooLarge);
            }
            draft.as_file_mut().write_all(&buffer[..length]).map_err(failed)?;
        }
        create_directory(target.parent().unwrap_or(&self.path)).map_err(failed)?;
        durable::publish(draft.into_parts(), &target, IfTaken::Replace).map_err(failed)?;
        Ok(size)
    }
}

impl SpoolPlace for Folder {
    fn directory(&self) -> &Path {
        &self.path
    }

    fn fail(&self, error: &io::Error) {
        self.failure.get_or_init(|| explain(&self.path, error));
    }
}

/// Creates a directory and those above it, so that they survive a power cut.
fn create_directory(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_directory(parent)?;
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_dir() => {
            Err(ErrorKind::NotADirectory.into())
        }
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => durable::sync_directory(parent),
    }
}

fn explain(path: &Path, error: &io::Error) -> String {
    let path = path.display();
    format!("cannot write {path}: {error}; check its permissions and the free space, then run this again to carry on")
}
