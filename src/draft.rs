//! Temporary files that become a user's file when they are whole, and that a later run removes after a kill.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

use tempfile::NamedTempFile;

const DRAFT_SUFFIX: &str = ".holdfast-draft";
const DRAFT_ATTEMPTS: usize = 20;

/// Creates a temporary file and locks it. Until it is locked, another process may delete it as abandoned, so this may
/// take several attempts.
pub fn create(directory: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    crate::os::with_usual_permissions(builder.prefix(".").suffix(DRAFT_SUFFIX));
    for _ in 0..DRAFT_ATTEMPTS {
        let draft = builder.tempfile_in(directory).map_err(|error| error.kind())?;
        // Other lock errors are fine: where locks do not work, `remove_abandoned` deletes nothing.
        if !matches!(draft.as_file().try_lock(), Err(TryLockError::WouldBlock)) && draft.path().exists() {
            return Ok(draft);
        }
    }
    Err(io::Error::other("another process keeps removing its temporary file"))
}

/// Deletes the drafts that killed processes have left, which are those that nobody has locked. Each is locked while it
/// is deleted.
pub fn remove_abandoned(directory: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(()),
        entries => entries?,
    };
    for path in entries.flatten().map(|entry| entry.path()) {
        if path.as_os_str().as_encoded_bytes().ends_with(DRAFT_SUFFIX.as_bytes())
            && path.metadata().is_ok_and(|metadata| metadata.is_file())
            && let Ok(file) = File::open(&path)
            && file.try_lock().is_ok()
            && let Err(error) = fs::remove_file(&path)
        {
            tracing::debug!("cannot remove {}: {error}", path.display());
        }
    }
    Ok(())
}
