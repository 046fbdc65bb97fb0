//! A pool of the user's processes. Each is given a page on one line and answers on one line.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex};

use super::pipes::{Pipes, lines};
use super::protocol::{Answer, Page, timeout_message};
use crate::model::text::clip;
use crate::source::expand;

const MAX_ANSWER_BYTES: u64 = 64 << 20;
const MAX_STDERR_LINE_BYTES: u64 = 4096;
/// How long a process that has closed its output is given to finish saying why.
const STDERR_WAIT: Duration = Duration::from_millis(500);
/// The first and the longest wait between polls of a process that has answered, and is not yet reading again.
const MIN_POLL_PAUSE: Duration = Duration::from_micros(50);
const MAX_POLL_PAUSE: Duration = Duration::from_millis(5);
/// The line by which a process says that whatever it prints besides answers is to be ignored.
const READY: &[u8] = br#"{"ready":true}"#;
const SEVERAL_ANSWERS: &str = "it printed several answers for one page; print one, with all the page's `records` in it";

/// A handler that is a program, with its pool of processes.
pub struct Command {
    program: PathBuf,
    arguments: Vec<String>,
    directory: PathBuf,
    /// The free slots of the pool. Each holds an idle process, or `None` if one has yet to be started.
    slots: Mutex<Vec<Option<Process>>>,
    freed: Condvar,
    /// A second answer has come after its page was taken. The program has lost records, so no page may pass any more.
    has_answered_late: AtomicBool,
}

/// A running handler. It is killed when dropped, with all that it has started. If holdfast is killed, it sees its input
/// end.
struct Process {
    child: Child,
    pipes: Pipes,
    /// Gives the last line of its stderr, when that ends.
    last_stderr_line: Receiver<String>,
    /// Whether it has printed [`READY`].
    is_ready: bool,
}

impl Command {
    pub fn new(arguments: &[String], directory: &Path, files: &[String]) -> Result<Self, String> {
        let mut arguments = arguments.iter().map(|argument| expand(argument).map_err(|error| error.to_string()));
        let name = arguments.next().unwrap_or(Ok(String::new()))?;
        if let Some(missing) =
            files.iter().map(|file| directory.join(file)).chain([directory.into()]).find(|path| !path.exists())
        {
            return Err(format!("its command needs {}, which is not on this machine", missing.display()));
        }
        let program = crate::os::find_program(name.as_ref(), directory);
        let program = program.ok_or_else(|| {
            format!("its command `{name}` is not a program on this machine; install it, or give its path")
        })?;
        let count = thread::available_parallelism().map_or(1, NonZero::get).max(2);
        let slots = Mutex::new((0..count).map(|_| None).collect());
        Ok(Self {
            program,
            arguments: arguments.collect::<Result<_, _>>()?,
            directory: directory.into(),
            slots,
            freed: Condvar::new(),
            has_answered_late: AtomicBool::new(false),
        })
    }

    /// Sends a page to a free process and waits for its answer. The wait for a slot is bounded by the timeouts of the
    /// calls that hold one.
    pub fn ask(&self, page: &Page, timeout: Duration) -> Result<Answer, String> {
        let idle = self.take_slot().filter(|process| self.is_reusable(process));
        let (answer, process) = match self.exchange(idle, page, timeout) {
            Ok((answer, process)) => (Ok(answer), Some(process)),
            Err(why) => (Err(why), None),
        };
        self.slots.lock().push(process);
        self.freed.notify_one();
        if self.has_answered_late.load(Ordering::Relaxed) {
            return Err(SEVERAL_ANSWERS.into());
        }
        answer
    }

    /// Waits for a free slot, and gives its idle process if it has one.
    fn take_slot(&self) -> Option<Process> {
        let mut slots = self.slots.lock();
        self.freed.wait_while(&mut slots, |slots| slots.is_empty());
        slots.pop().flatten()
    }

    /// Whether an idle process has neither ended nor printed anything. If it has, it is replaced at no cost to the
    /// page.
    fn is_reusable(&self, process: &Process) -> bool {
        let unasked = process.pipes.output.try_recv();
        if unasked.as_deref().is_ok_and(is_an_answer) {
            self.has_answered_late.store(true, Ordering::Relaxed);
        }
        unasked == Err(TryRecvError::Empty)
    }

    /// Asks the idle process, or else a new one. A process that fails is dropped, which kills it.
    fn exchange(&self, idle: Option<Process>, page: &Page, timeout: Duration) -> Result<(Answer, Process), String> {
        let mut process = match idle {
            Some(process) => process,
            None => self.start().map_err(|error| format!("it could not be started: {error}"))?,
        };
        let answer = process.ask(page, timeout)?;
        Ok((answer, process))
    }

    fn start(&self) -> io::Result<Process> {
        let mut command = process::Command::new(&self.program);
        crate::os::in_own_group(&mut command)
            .args(&self.arguments)
            .current_dir(&self.directory)
            .env("HOLDFAST_HANDLER", "1")
            .env("PYTHONUNBUFFERED", "1")
            .env("PYTHONUTF8", "1");
        let (pipes, stdin, stdout) = Pipes::open(MAX_ANSWER_BYTES)?;
        let mut child = command.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).spawn()?;
        let stderr = child.stderr.take();
        let (stderr_sender, last_stderr_line) = mpsc::channel();
        let process = Process { child, pipes, last_stderr_line, is_ready: false };
        let stderr = stderr.ok_or(io::ErrorKind::BrokenPipe)?;
        thread::Builder::new().spawn(move || {
            let mut last = None;
            for line in lines(stderr, MAX_STDERR_LINE_BYTES) {
                let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
                tracing::debug!("handler: {line}");
                last = Some(line);
            }
            if let Some(last) = last {
                // Sending fails only if the process has been dropped.
                let _ = stderr_sender.send(last);
            }
        })?;
        Ok(process)
    }
}

fn is_an_answer(line: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Map<_, _>>(line).is_ok_and(|members| members.contains_key("url"))
}

fn log_stray_line(line: &[u8]) {
    tracing::debug!("handler, on stdout: {}", clip(String::from_utf8_lossy(line).trim_end(), 200));
}

impl Process {
    fn ask(&mut self, page: &Page, timeout: Duration) -> Result<Answer, String> {
        let mut line = serde_json::to_vec(page).map_err(|error| error.to_string())?;
        line.push(b'\n');
        let deadline = Instant::now() + timeout;
        self.pipes.send(line);
        loop {
            let line = match self.pipes.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) if Instant::now() < deadline => line,
                Ok(_) | Err(RecvTimeoutError::Timeout) => return Err(timeout_message(timeout)),
                Err(RecvTimeoutError::Disconnected) => return Err(self.exit_message()),
            };
            if line.len() as u64 == MAX_ANSWER_BYTES {
                return Err("its answer for one page is over 64 MiB".into());
            }
            match Answer::parse(&line, &page.url) {
                Ok(answer) => return self.wait_until_done(deadline).map(|()| answer),
                Err(_) if line.trim_ascii() == READY => self.is_ready = true,
                Err(_) if self.is_ready && !is_an_answer(&line) => log_stray_line(&line),
                Err(_) if !self.is_ready && self.becomes_ready(deadline) => log_stray_line(&line),
                Err(why) => return Err(why),
            }
        }
    }

    /// Whether a process that has printed something else prints [`READY`] before it reads its page.
    fn becomes_ready(&mut self, deadline: Instant) -> bool {
        while let Ok(Some(line)) = self.line_before_next_read(deadline) {
            if line.trim_ascii() == READY {
                self.is_ready = true;
                break;
            }
            log_stray_line(&line);
        }
        self.is_ready
    }

    /// Makes sure that an answer is the only one. A process is done with a page once it reads on, so it is sent a
    /// space, which is harmless before the JSON of the next page.
    fn wait_until_done(&self, deadline: Instant) -> Result<(), String> {
        self.pipes.send(b" ".into());
        while let Some(line) = self.line_before_next_read(deadline)? {
            if is_an_answer(&line) {
                return Err(SEVERAL_ANSWERS.into());
            }
            log_stray_line(&line);
        }
        Ok(())
    }

    /// The next line that it prints, or `None` once it has read all its input or has ended.
    fn line_before_next_read(&self, deadline: Instant) -> Result<Option<Vec<u8>>, String> {
        let mut pause = MIN_POLL_PAUSE;
        loop {
            let is_quiet = self.pipes.is_quiet().map_err(|error| format!("its pipes cannot be read: {error}"))?;
            let line = match self.pipes.output.recv_timeout(if is_quiet { Duration::ZERO } else { pause }) {
                Ok(line) => Some(line),
                Err(RecvTimeoutError::Timeout) if !is_quiet => None,
                Err(_) => return Ok(None),
            };
            if Instant::now() >= deadline {
                return Err("it answered, but then did not read the next page or exit within the timeout".into());
            }
            if line.is_some() {
                return Ok(line);
            }
            pause = MAX_POLL_PAUSE.min(pause * 2);
        }
    }

    /// The error for a process that has closed its output: its exit status, and its last line on stderr.
    fn exit_message(&mut self) -> String {
        let stderr = match self.last_stderr_line.recv_timeout(STDERR_WAIT) {
            Ok(line) => format!(": {line}"),
            Err(_) => String::new(),
        };
        let status = match self.end() {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        format!("it ended without an answer ({status}){stderr}")
    }

    fn end(&mut self) -> io::Result<process::ExitStatus> {
        // Once it has been waited for, its process id may be reused, and must not be killed.
        if let Some(status) = self.child.try_wait()? {
            return Ok(status);
        }
        crate::os::kill_group(self.child.id())?;
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::debug!("cannot end a handler's process: {error}");
        }
    }
}
