//! Running the user's own extraction code: a Rust function, or a program that speaks JSON Lines.
//!
//! A [`Runner`] gives the handler one [`Page`], and blocks until it answers or the timeout passes. `protocol` defines
//! both sides of that exchange. A function runs on a thread of its own, and a program in a pool of processes
//! (`command`). An error, a panic or a timeout costs the page one attempt, as `handler_failed`.

mod command;
mod pipes;
mod protocol;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::source::HandlerRef;
use command::Command;
use protocol::{ALLOWED_REASONS, Rejection, allowed_reasons, handler_failed, timeout_message};

pub(super) use protocol::Answer;
pub use protocol::{Output, Page};

/// The most handler calls that may run at once. A thread cannot be stopped, so those that hang are left behind.
const MAX_THREADS: usize = 256;

pub type Function = dyn Fn(&Page, &mut Output) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Send + Sync;

/// The functions that a program has registered, by name.
#[derive(Clone, Default)]
pub struct Registry(pub HashMap<String, Arc<Function>>);

/// One rule's handler, ready to run. It blocks.
pub struct Runner {
    code: HandlerCode,
    timeout: Duration,
}

enum HandlerCode {
    Function(Arc<Function>),
    Command(Command),
}

impl Runner {
    /// Prepares a handler. The error says what this machine lacks to run it.
    pub fn new(handler: &HandlerRef, registry: &Registry, timeout: Duration) -> Result<Self, String> {
        let code = match handler {
            HandlerRef::Named(name) => HandlerCode::Function(registry.0.get(name).cloned().ok_or_else(|| {
                format!("this program has no handler named `{name}`; run the job with the program that registers it")
            })?),
            HandlerRef::Command { arguments, directory, files } => {
                HandlerCode::Command(Command::new(arguments, directory, files)?)
            }
        };
        Ok(Self { code, timeout })
    }

    pub(super) fn run(&self, page: Page) -> Result<Answer, Failure> {
        let result = match &self.code {
            HandlerCode::Function(function) => call(function.clone(), page, self.timeout),
            HandlerCode::Command(command) => command.ask(&page, self.timeout),
        };
        let mut output = result.map_err(handler_failed)?;
        match output.failure.take() {
            None => Ok(output),
            Some(Rejection::Plain(message)) => Err(Failure::new(Reason::CheckFailed, message)),
            Some(Rejection::WithReason { message, reason }) => match reason.unwrap_or(Reason::CheckFailed) {
                reason if ALLOWED_REASONS.contains(&reason) => Err(Failure::new(reason, message)),
                reason => Err(handler_failed(format!(
                    "it failed the page as `{reason}` ({}), but a handler's `reason` must be one of {}",
                    clip(&message, 200),
                    allowed_reasons()
                ))),
            },
        }
    }
}

/// Calls a Rust handler on a thread of its own, so that a hang or a panic costs only this page.
fn call(function: Arc<Function>, page: Page, timeout: Duration) -> Result<Answer, String> {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    if RUNNING.load(Ordering::Relaxed) >= MAX_THREADS {
        return Err(format!("{MAX_THREADS} earlier calls have never returned"));
    }
    let (sender, answer) = mpsc::channel();
    let work = move || {
        RUNNING.fetch_add(1, Ordering::Relaxed);
        let mut output = Output::default();
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| function(&page, &mut output)));
        RUNNING.fetch_sub(1, Ordering::Relaxed);
        let answer = match result {
            Ok(Ok(())) => Ok(output.0),
            Ok(Err(error)) => Err(error.to_string()),
            Err(panic) => {
                let literal = panic.downcast_ref::<&str>().copied();
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                Err(format!("it panicked: {}", literal.or(formatted).unwrap_or("with no message")))
            }
        };
        // Sending fails only if the answer has come too late.
        let _ = sender.send(answer);
    };
    std::thread::Builder::new()
        .name("handler".into())
        .spawn(work)
        .map_err(|error| format!("no thread could be started for it: {error}"))?;
    answer.recv_timeout(timeout).unwrap_or_else(|_| Err(timeout_message(timeout)))
}
