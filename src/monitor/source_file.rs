//! A running monitor's source file, which the user may edit at any time.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::source::{Definition, defaults_beside};

/// Reads a source file, and checks that this process can run it.
pub type Loader<'a> = &'a dyn Fn(&Path) -> Result<Definition, String>;

pub struct SourceFile<'a> {
    path: PathBuf,
    key: String,
    load: Loader<'a>,
    /// The modification times of the file and of its defaults, when it was last read.
    modified_at: [Option<SystemTime>; 2],
    is_usable: bool,
}

impl<'a> SourceFile<'a> {
    /// Tracks a file as it is now.
    pub fn new(path: &Path, load: Loader<'a>) -> Self {
        Self { path: path.into(), key: file_key(path), load, modified_at: modified_at(path), is_usable: true }
    }

    pub fn path(&self) -> &Path {
        &self.path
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

    /// Reads it, whatever its name.
    pub fn load(&mut self) -> Result<Definition, String> {
        self.modified_at = modified_at(&self.path);
        (self.load)(&self.path)
    }

    /// Reads it again. It must still be the source of this name.
    pub fn read(&mut self, name: &str) -> Result<Definition, String> {
        let result = self.load().and_then(|edited| {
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

fn modified_at(path: &Path) -> [Option<SystemTime>; 2] {
    [Some(path.into()), defaults_beside(path)].map(|path| path?.metadata().and_then(|file| file.modified()).ok())
}
