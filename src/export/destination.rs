//! Where an export goes, and replacing a file without ever showing half of it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{fmt, path};

use tempfile::NamedTempFile;

use super::file_type::partial_name;
use super::outcome::ExportError;
use crate::draft;
use crate::durable::{self, IfTaken};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    /// A pipe or a device, which can only be written to.
    Stream(PathBuf),
    File(PathBuf),
}

/// An export in progress. A stream is written directly, and a file under a temporary name beside its target.
pub(super) enum Draft {
    Direct(Box<dyn Write + Send>),
    Beside { draft: NamedTempFile, target: PathBuf },
}

impl Destination {
    pub fn at(path: &Path) -> Self {
        match path.metadata() {
            _ if path == "-" || path == "/dev/stdout" => Self::Stdout,
            Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => Self::Stream(path.into()),
            _ => Self::File(path.into()),
        }
    }

    /// Where the records of an unverified job go: `out.partial.csv` for `out.csv`.
    pub fn for_partial_data(&self) -> Self {
        let Self::File(path) = self else { return self.clone() };
        Self::File(partial_name(path))
    }

    /// Whether writing it would replace this file.
    pub fn would_replace(&self, other: &Path) -> bool {
        matches!(self, Self::File(path) if real_path(path) == real_path(other))
    }

    /// Fails now if writing is bound to fail later.
    pub fn check(&self) -> Result<(), ExportError> {
        if matches!(self, Self::File(_)) { self.begin().map(drop) } else { Ok(()) }
    }

    pub fn write_all(&self, bytes: &[u8]) -> Result<(), ExportError> {
        let mut draft = self.begin()?;
        draft
            .write_all(bytes)
            .and_then(|()| draft.flush())
            .and_then(|()| draft.publish())
            .map_err(|error| self.error(error))
    }

    pub fn remove(&self) -> Result<(), ExportError> {
        let Self::File(path) = self else { return Ok(()) };
        match fs::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.error(error)),
            _ => Ok(()),
        }
    }

    pub(super) fn error(&self, error: io::Error) -> ExportError {
        let kind = if error.kind() == ErrorKind::InvalidData { ExportError::Unfit } else { ExportError::Write };
        kind(self.to_string(), error)
    }

    pub(super) fn begin(&self) -> Result<Draft, ExportError> {
        match self {
            Self::Stdout => Ok(Draft::Direct(Box::new(io::stdout()))),
            Self::Stream(path) => File::options().write(true).open(path).map(|file| Draft::Direct(Box::new(file))),
            Self::File(path) if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                Err(ErrorKind::IsADirectory.into())
            }
            Self::File(path) => draft_beside(real_path(path)),
        }
        .map_err(|error| self.error(error))
    }
}

/// Resolves the symbolic links in a path. If the file does not exist, it resolves those of its directory.
fn real_path(path: &Path) -> PathBuf {
    let in_real_directory = || {
        let path = path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_real_directory).unwrap_or_else(|| path.into())
}

fn draft_beside(target: PathBuf) -> io::Result<Draft> {
    let directory = target.parent().ok_or(ErrorKind::InvalidFilename)?;
    draft::remove_abandoned(directory)?;
    let existing = target.metadata();
    let draft = draft::create(directory)?;
    if let Ok(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(Draft::Beside { draft, target })
}

impl Draft {
    pub(super) fn publish(self) -> io::Result<()> {
        let Self::Beside { draft, target } = self else { return Ok(()) };
        durable::publish(draft.into_parts(), &target, IfTaken::Replace)
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Direct(writer) => writer,
            Self::Beside { draft, .. } => draft.as_file_mut(),
        }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::Stream(path) | Self::File(path) => path.display().fmt(f),
        }
    }
}
