//! Chromium's profile: a temporary folder that holds a job's cookies, and so must not be left behind.
//!
//! It is removed when its browser ends. If everything was killed at once, the next browser to start removes it, since
//! its lock is then free.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "holdfast-browser-";

pub struct Profile {
    folder: TempDir,
    _lock: File,
}

impl Profile {
    pub fn create() -> io::Result<Self> {
        Self::create_in(&std::env::temp_dir())
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        for entry in fs::read_dir(parent)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && let Err(error) = remove_if_abandoned(&entry.path())
            {
                tracing::debug!("cannot remove {}: {error}", entry.path().display());
            }
        }
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    // An empty one may be about to be locked.
    if fs::read_dir(folder)?.next().is_some() && File::open(folder)?.try_lock().is_ok() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_profile_removes_abandoned_ones_and_nothing_else() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = Profile::create_in(parent.path()).unwrap();
        let folders = [in_use.path().into(), parent.path().join(format!("{PREFIX}old")), parent.path().join("other")];
        for folder in &folders {
            fs::create_dir_all(folder.join("Default")).unwrap();
        }
        Profile::create_in(parent.path()).unwrap();
        assert_eq!(folders.map(|folder| folder.exists()), [true, false, true]);
    }
}
