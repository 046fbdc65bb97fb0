//! A web crawler for jobs that run unattended: nothing lost, nothing silent, nothing stuck.
//!
//! This crate is the `holdfast` command. Use it as a library to build that command with your own extraction code in
//! it, which then runs under the same checks and the same atomic commit as any page rule.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     holdfast::Program::new()
//!         // For rules that say `handler = "sizes"`.
//!         .handler("sizes", |page, output| {
//!             output.record(serde_json::json!({ "url": page.url, "bytes": page.body.len() }));
//!             Ok(())
//!         })
//!         .main()
//! }
//! ```

mod archive;
mod cli;
mod compose;
mod crawl;
mod demo;
mod export;
mod extract;
mod fetch;
mod model;
mod monitor;
mod os;
mod outbox;
mod parse;
mod source;
mod store;
mod supervise;
mod web;

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitCode;

pub use extract::handler::{Output, Page};

/// The `holdfast` command, with any handlers of your own.
///
/// Running it takes over the process's signals and logging, so do that once, from `main` and outside any async runtime.
#[derive(Default)]
#[must_use]
pub struct Program {
    handlers: extract::handler::Registry,
}

impl Program {
    /// The command as it is shipped.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers the code for rules that say `handler = "NAME"`.
    ///
    /// It is called for many pages at once, and may be called again for the same page. An error, a panic or a call
    /// that outlasts the source's `timeout` costs the page one attempt, as `handler_failed`.
    pub fn handler(
        mut self,
        name: impl Into<String>,
        handler: impl Fn(&Page, &mut Output) -> Result<(), Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        self.handlers.0.insert(name.into(), std::sync::Arc::new(handler));
        self
    }

    /// Runs the command line that this process was started with, and gives its exit code.
    #[must_use]
    pub fn main(self) -> ExitCode {
        self.run(std::env::args_os().skip(1))
    }

    /// Runs a command of your own making, such as `["crawl", "shop.toml"]`, and gives its exit code.
    #[must_use]
    pub fn run(self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        cli::main(["holdfast".into()].into_iter().chain(arguments.into_iter().map(Into::into)), self.handlers)
    }
}

/// Settings for a property test that is quick and tries the same inputs on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
