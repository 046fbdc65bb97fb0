//! Where a record is, and how a record in another file says that.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordPlace {
    pub path: PathBuf,
    pub start: u64,
}

impl RecordPlace {
    /// The record at `start` of a file that was written in the folder `then`. A file of that name in the folder `now`
    /// is the same one, since names are unique, and means that it has been moved.
    pub fn find(name: &Path, start: u64, then: &Path, now: &Path) -> Self {
        let moved = now.join(name.file_name().unwrap_or_default());
        Self { path: if moved.exists() { moved } else { then.join(name) }, start }
    }

    /// How a record in `folder` refers to it. The path is relative, so that both can be moved together.
    pub(super) fn reference_from(&self, folder: &Path) -> io::Result<String> {
        let path = self.path.canonicalize()?;
        let relative = pathdiff::diff_paths(&path, folder.canonicalize()?).unwrap_or(path);
        Ok(format!("{} {}", self.start, utf8_percent_encode(&relative.to_string_lossy(), ESCAPED)))
    }

    /// Reads a reference that is in the file at `from`.
    pub(super) fn of_reference(text: &str, from: &Path) -> Option<Self> {
        let (start, path) = text.split_once(' ')?;
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let folder = from.parent()?;
        Some(Self::find(Path::new(&*path), start.parse().ok()?, folder, folder))
    }

    pub(super) fn open(&self) -> io::Result<BufReader<File>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok(BufReader::with_capacity(1 << 16, file))
    }
}
