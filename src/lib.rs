//! A web crawler for jobs that run unattended: nothing lost, nothing silent, nothing stuck.
//!
//! This crate is the `holdfast` command. As a library it adds your own extraction code, which then runs under the same
//! checks and the same atomic commit as any page rule. [`Program::main`] gives you the whole command with that code in
//! it, and [`Program::crawl`] runs one crawl:
//!
//! ```no_run
//! # fn main() -> Result<(), holdfast::Error> {
//! // For rules that say `handler = "sizes"`.
//! let program = holdfast::Program::new().handler("sizes", |page, output| {
//!     output.record(serde_json::json!({ "url": page.url, "bytes": page.body.len() }));
//!     Ok(())
//! });
//! let mut job = program.crawl("shop.toml", "shop.db")?;
//! assert!(job.is_verified());
//! for record in job.records() {
//!     println!("{}", record?["bytes"]);
//! }
//! # Ok(()) }
//! ```
//!
//! | feature, each on by default | what it adds |
//! | --- | --- |
//! | `cli` | [`Program::main`] and [`Program::run`] |
//! | `web` | The `serve` command |
//! | `browser` | Rendering pages in Chromium |

// A smaller build leaves parts of the lower modules unused. The full one is what finds dead code.
#![cfg_attr(not(all(feature = "web", feature = "browser")), allow(dead_code, unused_imports))]

mod archive;
mod chat;
#[cfg(feature = "cli")]
mod cli;
mod compose;
mod crash;
mod crawl;
#[cfg(feature = "cli")]
mod demo;
mod diff;
mod draft;
mod durable;
mod export;
mod extract;
mod fetch;
mod files;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod library;
mod model;
mod monitor;
mod os;
mod outbox;
mod parse;
mod propose;
mod protocol;
mod repair;
mod source;
mod store;
mod subprocess;
mod supervise;
#[cfg(feature = "web")]
mod web;

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

pub use extract::handler::{Output, Page};
pub use library::{CancelToken, Crawl, Error, Finding, Job, Progress};

/// holdfast, with any handlers of your own. Its methods block, so call them outside any async runtime.
#[derive(Default)]
#[must_use]
pub struct Program {
    handlers: extract::handler::Registry,
}

impl Program {
    /// One with no handlers.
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
        handler: impl Fn(&Page, &mut Output) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        self.handlers.0.insert(name.into(), extract::handler::Handler::Function(std::sync::Arc::new(handler)));
        self
    }

    /// Runs a source's job to its end, as `holdfast crawl SOURCE --again --db STORE` does: it resumes one that is
    /// unfinished, and otherwise starts another. `store` is a SQLite file or a `postgres://` URL. Messages go to
    /// `tracing`.
    ///
    /// `source` is the path of a source file, or a [`Crawl`], which can take the source as text, report progress and be
    /// cancelled.
    ///
    /// It blocks, so call it outside any async runtime. It raises the process's limit on open files as far as is
    /// allowed.
    ///
    /// # Errors
    ///
    /// If the source cannot be used or the store cannot be written. Pages that fail are no error: they degrade the job.
    pub fn crawl<'a>(&self, source: impl Into<Crawl<'a>>, store: impl AsRef<OsStr>) -> Result<Job, Error> {
        library::crawl(&self.handlers, source.into(), store.as_ref())
    }

    /// Runs the command line that this process was started with, and gives its exit code. It takes over the process's
    /// signals and logging, so call it once.
    #[cfg(feature = "cli")]
    #[must_use]
    pub fn main(self) -> ExitCode {
        self.run(std::env::args_os().skip(1))
    }

    /// Runs a command of your own making, such as `["crawl", "shop.toml"]`, in the same way.
    #[cfg(feature = "cli")]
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
