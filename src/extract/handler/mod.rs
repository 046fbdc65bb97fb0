//! Running the user's own extraction code: a Rust function, or a program that speaks JSON Lines.
//!
//! A [`Runner`] gives the handler one [`Page`], and blocks until it answers or the timeout passes. `protocol` defines
//! both sides of that exchange. A function runs in a pool of threads (`function`), a program in a pool of processes
//! (`command`), and Python's `parse=` in the `parent` process. An error, a panic or a timeout costs the page one
//! attempt, as `handler_failed`.

mod command;
mod function;
mod parent;
mod pipes;
mod protocol;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::source::HandlerRef;
use command::Command;
use function::{Function, FunctionPool};
use protocol::{ALLOWED_REASONS, Rejection, allowed_reasons, handler_failed};

pub use parent::{Parent, Reply};
pub(super) use protocol::Answer;
pub use protocol::{Output, Page};

/// The handlers that rules can name, by their names.
#[derive(Clone, Default)]
pub struct Registry(pub HashMap<String, Handler>);

#[derive(Clone)]
pub enum Handler {
    Function(Arc<Function>),
    Parent(Arc<Parent>),
}

/// One rule's handler, ready to run. It blocks.
pub struct Runner {
    code: HandlerCode,
    timeout: Duration,
}

enum HandlerCode {
    Function(FunctionPool),
    Command(Command),
    Parent(Arc<Parent>),
}

impl Runner {
    /// Prepares a handler. The error says what this machine lacks to run it.
    pub fn new(handler: &HandlerRef, registry: &Registry, timeout: Duration) -> Result<Self, String> {
        let code = match handler {
            HandlerRef::Named(name) => match registry.0.get(name) {
                Some(Handler::Function(function)) => HandlerCode::Function(FunctionPool::new(function.clone())),
                Some(Handler::Parent(parent)) => HandlerCode::Parent(parent.clone()),
                None => {
                    return Err(format!(
                        "this program has no handler named `{name}`; run the job with the program that registers it"
                    ));
                }
            },
            HandlerRef::Command { arguments, directory, files, .. } => {
                HandlerCode::Command(Command::new(arguments, directory, files)?)
            }
        };
        Ok(Self { code, timeout })
    }

    pub(super) fn run(&self, page: Page) -> Result<Answer, Failure> {
        let result = match &self.code {
            HandlerCode::Function(pool) => pool.ask(page, self.timeout),
            HandlerCode::Parent(parent) => parent.ask(&page, self.timeout),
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
