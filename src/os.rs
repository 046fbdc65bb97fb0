//! What differs from one operating system to another.

use std::io;
use std::path::{Path, PathBuf};

/// Makes the names in a directory durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    std::fs::File::open(path)?.sync_all()
}

/// The bytes that an ordinary user can still write to the disk that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let system = rustix::fs::statvfs(path)?;
    Ok(system.f_bavail.saturating_mul(system.f_frsize))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The program that a shell in `directory` would run for this name or path.
pub fn find_program(name: &Path, directory: &Path) -> Option<PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let places = if name.components().count() > 1 { ".".into() } else { std::env::var_os("PATH").unwrap_or_default() };
    std::env::split_paths(&places).map(|place| directory.join(place).join(name).components().collect()).find(is_program)
}

/// Kills a child that leads a group of its own, with all that it has started. It must not have been waited for.
pub fn kill_group(leader: u32) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process_group};
    let leader = leader.try_into().ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(kill_process_group(leader, Signal::KILL)?)
}

/// What tells a file from another that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileIdentity(u64, u64);

impl FileIdentity {
    pub fn of(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        path.metadata().map(|metadata| Self(metadata.dev(), metadata.ino()))
    }
}
