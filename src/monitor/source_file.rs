//! A running monitor's source file, which the user may edit at any time.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::source::Definition;

/// Reads a source file, and checks that this process can run it.
type Loader<'a> = &'a dyn Fn(&Path) -> Result<Definition, String>;

pub struct SourceFile<'a> {
    path: PathBuf,
    key: String,
    load: Loader<'a>,
    /// The file's modification time when it was last read.
    modified_at: Option<SystemTime>,
    is_usable: bool,
}

impl<'a> SourceFile<'a> {
    /// Tracks a file that has just been loaded.
    pub fn new(path: &Path, load: Loader<'a>) -> Self {
        Self { path: path.into(), key: file_key(path), load, modified_at: modified_at(path), is_usable: true }
    }

    /// See [`file_key`].
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Whether its last read succeeded.
    pub fn is_usable(&self) -> bool {
        self.is_usable
    }

    /// Whether it has been written since its last read.
    pub fn is_touched(&self) -> bool {
        modified_at(&self.path) != self.modified_at
    }

    /// Reads it again. It must still be the source of this name.
    pub fn read(&mut self, name: &str) -> Result<Definition, String> {
        self.modified_at = modified_at(&self.path);
        let result = (self.load)(&self.path).and_then(|edited| {
            if edited.name == name {
                Ok(edited)
            } else {
                Err(format!("its `name` has changed to {}; restart `holdfast watch` to use the new name", edited.name))
            }
        });
        self.is_usable = result.is_ok();
        result
    }
}

/// The key of a source file in the store. It is the absolute path, so the working directory does not matter.
pub fn file_key(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

fn modified_at(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}
