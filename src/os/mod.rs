//! Everything that differs between operating systems. No other module names one.
//!
//! `unix.rs` and `windows.rs` define the same items, and one of the two is compiled. Where Windows has no equivalent,
//! its function does nothing or returns `None`, so callers need no conditions of their own.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod types;

use std::path::{Path, PathBuf};

pub use system::*;
pub use types::{Process, ServiceStatus, Signal};

/// The program that a shell in `directory` would run for this name or path.
pub fn find_program(name: &Path, directory: &Path) -> Option<PathBuf> {
    let search_path =
        if name.components().count() > 1 { ".".into() } else { std::env::var_os("PATH").unwrap_or_default() };
    std::env::split_paths(&search_path)
        .find_map(|entry| as_program(directory.join(entry).join(name).components().collect()))
}
