//! The types that are the same on every operating system.

/// A signal that asks the process to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
}

/// What a service manager is told.
#[derive(Clone, Copy, Debug)]
pub enum ServiceStatus {
    Ready,
    Alive,
}

/// A snapshot of another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    /// Its state, as the letter that `ps` shows.
    pub state: char,
    pub(super) cpu_ticks: u64,
    /// When it started. Together with its id, this tells it from any other process.
    pub(super) started: u64,
}
