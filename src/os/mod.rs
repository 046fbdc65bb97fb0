//! What differs from one operating system to another. No other module names one.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::path::{Path, PathBuf};

pub use system::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
}

/// What a service manager is told.
#[derive(Clone, Copy, Debug)]
pub enum ServiceNews {
    Ready,
    Alive,
}

/// Another process, at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    /// As `ps` shows it.
    pub state: char,
    cpu_ticks: u64,
    /// With its number, this tells it from any other process.
    started: u64,
}

/// The program that a shell in `directory` would run for this name or path.
pub fn find_program(name: &Path, directory: &Path) -> Option<PathBuf> {
    let places = if name.components().count() > 1 { ".".into() } else { std::env::var_os("PATH").unwrap_or_default() };
    std::env::split_paths(&places).find_map(|place| as_program(directory.join(place).join(name).components().collect()))
}
