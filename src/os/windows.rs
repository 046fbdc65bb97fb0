//! Windows. Each item is documented in `unix.rs`, and only the differences are noted here.

#![expect(clippy::unnecessary_wraps, reason = "the signatures are those of the Unix twins")]

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

use super::types::{Process, ServiceStatus, Signal};

const FILE_SHARE_READ: u32 = 0x1;
const FILE_SHARE_DELETE: u32 = 0x4;
const ERROR_SHARING_VIOLATION: i32 = 32;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// An identity that is the same for all files. On Windows, a file that SQLite has open cannot be deleted or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileIdentity;

impl FileIdentity {
    pub fn of(path: &Path) -> io::Result<Self> {
        path.metadata().map(|_| Self)
    }
}

pub fn open_directory(_: &Path) -> io::Result<Option<File>> {
    Ok(None)
}

/// Uses a share mode, since a lock would keep readers out too.
pub fn open_as_only_writer(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
    match options.write(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

/// Does nothing, since a file takes its directory's permissions.
pub fn for_owner_only(options: &mut OpenOptions) -> &mut OpenOptions {
    options
}

pub fn with_usual_permissions(_: &mut tempfile::Builder<'_, '_>) {}

pub fn holder_of_byte(_: &File, _: u64) -> io::Result<Option<u32>> {
    Ok(None)
}

pub fn holder_of_any_lock(_: &File) -> io::Result<Option<u32>> {
    Ok(None)
}

pub fn copy_access(_: &std::fs::Metadata, _: &File) -> io::Result<()> {
    Ok(())
}

pub fn free_space(path: &Path) -> io::Result<u64> {
    fs4::available_space(path)
}

#[expect(clippy::needless_pass_by_value, reason = "the Unix twin gives it back")]
pub(super) fn as_program(path: PathBuf) -> Option<PathBuf> {
    let named = path.extension().map(|_| path.clone());
    named
        .into_iter()
        .chain(["exe", "cmd", "bat"].map(|ending| path.with_added_extension(ending)))
        .find(|path| path.is_file())
}

pub fn is_root() -> bool {
    false
}

pub fn posix_shell() -> io::Result<Command> {
    Err(io::Error::other("this needs a Unix system"))
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

pub fn kill_group(leader: u32) -> io::Result<()> {
    let output = Command::new("taskkill").args(["/F", "/T", "/PID", &leader.to_string()]).output()?;
    output.status.success().then_some(()).ok_or_else(|| io::Error::other(String::from_utf8_lossy(&output.stderr)))
}

pub fn bytes_in_pipe(_: &io::PipeReader) -> io::Result<Option<u64>> {
    Ok(None)
}

pub fn wait_for_input(_: &io::PipeReader) -> io::Result<()> {
    Ok(())
}

pub fn kill(number: u32) -> io::Result<()> {
    kill_group(number)
}

pub fn inspect_process(_: u32) -> Option<Process> {
    None
}

pub fn runs_our_program(_: u32) -> bool {
    false
}

/// Returns the elapsed wall-clock time, in place of CPU time.
pub fn thread_time() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub fn watchdog_timeout() -> Option<Duration> {
    None
}

pub fn tell_service_manager(_: ServiceStatus) -> io::Result<()> {
    Ok(())
}

pub struct StopSignals(CtrlC, CtrlBreak);

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.0.recv() => Signal::Interrupt,
            _ = self.1.recv() => Signal::Terminate,
        }
    }
}
