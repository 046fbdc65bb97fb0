//! Linux, macOS and the BSDs.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::{self, Flock, FlockType, Pid};
use sd_notify::NotifyState;
use tokio::signal::unix::{self as signals, SignalKind};

use super::types::{Process, ServiceStatus, Signal};

/// A file's device and inode, which tell it from another file that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileIdentity(u64, u64);

impl FileIdentity {
    pub fn of(path: &Path) -> io::Result<Self> {
        path.metadata().map(|metadata| Self(metadata.dev(), metadata.ino()))
    }
}

/// Opens a directory so that it can be synced. Returns `None` if it may not be read, and so cannot be synced.
pub fn open_directory(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        opened => opened.map(Some),
    }
}

/// Opens a file for writing, with a lock that keeps out other writers but not readers. Returns `None` if it is locked.
pub fn open_as_only_writer(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
    let file = options.write(true).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn for_owner_only(options: &mut OpenOptions) -> &mut OpenOptions {
    options.mode(0o600)
}

/// Gives a temporary file the permissions of an ordinary one. By default it is for its owner only.
pub fn with_usual_permissions(builder: &mut tempfile::Builder<'_, '_>) {
    builder.permissions(Permissions::from_mode(0o666));
}

/// Returns the id of the process that has locked this byte for writing. It is 0 for one in another PID namespace.
pub fn holder_of_byte(file: &File, start: u64) -> io::Result<Option<u32>> {
    conflicting_lock_holder(file, &Flock { start, length: 1, ..FlockType::ReadLock.into() })
}

/// Returns the id of another process that has any lock on any part of the file.
pub fn holder_of_any_lock(file: &File) -> io::Result<Option<u32>> {
    conflicting_lock_holder(file, &FlockType::WriteLock.into())
}

fn conflicting_lock_holder(file: &File, wanted: &Flock) -> io::Result<Option<u32>> {
    let holder = process::fcntl_getlk(file, wanted)?;
    Ok(holder.map(|lock| lock.pid.map_or(0, |pid| pid.as_raw_nonzero().get().unsigned_abs())))
}

/// Gives a file the owner and the permissions of the one that it is to replace. Only root can give a file away.
pub fn copy_access(old: &fs::Metadata, new: &File) -> io::Result<()> {
    if is_root() {
        std::os::unix::fs::fchown(new, Some(old.uid()), Some(old.gid()))?;
    }
    new.set_permissions(old.permissions())
}

/// The bytes that an ordinary user can still write to the disk that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let system = rustix::fs::statvfs(path)?;
    Ok(system.f_bavail.saturating_mul(system.f_frsize))
}

pub(super) fn as_program(path: PathBuf) -> Option<PathBuf> {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0).then_some(path)
}

pub fn is_root() -> bool {
    process::geteuid().is_root()
}

pub fn posix_shell() -> io::Result<Command> {
    as_program("/bin/sh".into()).map(Command::new).ok_or_else(|| io::Error::other("there is no /bin/sh"))
}

/// Starts a child in its own process group, so that it does not get the Ctrl-C that asks holdfast to finish its work.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Kills a child that leads a group of its own, with all that it has started. It must not have been waited for.
pub fn kill_group(leader: u32) -> io::Result<()> {
    Ok(process::kill_process_group(pid(leader)?, process::Signal::KILL)?)
}

pub fn kill(number: u32) -> io::Result<()> {
    Ok(process::kill_process(pid(number)?, process::Signal::KILL)?)
}

/// How many bytes a pipe holds. `None` on a system that cannot tell.
pub fn bytes_in_pipe(pipe: &io::PipeReader) -> io::Result<Option<u64>> {
    Ok(Some(rustix::io::ioctl_fionread(pipe)?))
}

/// Blocks until a read of the pipe would not.
pub fn wait_for_input(pipe: &io::PipeReader) -> io::Result<()> {
    let mut pipes = [rustix::event::PollFd::new(pipe, rustix::event::PollFlags::IN)];
    Ok(rustix::event::poll(&mut pipes, None).map(drop)?)
}

fn pid(number: u32) -> io::Result<Pid> {
    Ok(number.try_into().ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?)
}

/// Takes a snapshot of a process. Returns `None` if it is gone, or if there is no `/proc`.
pub fn inspect_process(pid: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The fields are counted from the last `)`, since the program's name before that may hold anything.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    Some(Process { state: fields.first()?.chars().next()?, cpu_ticks: number(11)? + number(12)?, started: number(19)? })
}

/// Whether a process runs the same executable as this one, even if an upgrade has replaced the file since.
pub fn runs_our_program(pid: u32) -> bool {
    let program = |process: &str| {
        let path = fs::read_link(Path::new("/proc").join(process).join("exe")).ok()?;
        Some(path.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
    };
    program(&pid.to_string()).is_some_and(|theirs| Some(theirs) == program("self"))
}

/// Returns this thread's CPU time. Unlike wall-clock time, it stops while the machine is busy or the process is frozen.
pub fn thread_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// How long systemd waits to hear that the process is alive, if it does.
pub fn watchdog_timeout() -> Option<Duration> {
    sd_notify::watchdog_enabled()
}

pub fn tell_service_manager(news: ServiceStatus) -> io::Result<()> {
    let state = match news {
        ServiceStatus::Ready => NotifyState::Ready,
        ServiceStatus::Alive => NotifyState::Watchdog,
    };
    sd_notify::notify(&[state])
}

/// Receives the signals that ask the process to stop.
pub struct StopSignals {
    interrupt: signals::Signal,
    terminate: signals::Signal,
}

impl StopSignals {
    /// Installs the signal handlers. It must be called inside a Tokio runtime.
    pub fn catch() -> io::Result<Self> {
        // Once this is handled, a file-size limit is an error from `write` rather than a silent death.
        drop(signals::signal(SignalKind::from_raw(process::Signal::XFSZ.as_raw()))?);
        let interrupt = signals::signal(SignalKind::interrupt())?;
        let terminate = signals::signal(SignalKind::terminate())?;
        Ok(Self { interrupt, terminate })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
        }
    }
}
