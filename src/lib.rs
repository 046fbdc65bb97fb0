//! A web crawler for jobs that run unattended: nothing lost, nothing silent, nothing stuck.
//!
//! This crate is the `holdfast` command. The README shows how to use it, and `ARCHITECTURE.md` how it is built.

mod cli;
mod crawl;
mod demo;
mod export;
mod extract;
mod fetch;
mod model;
mod parse;
mod source;
mod store;
mod supervise;

/// Runs the command line that this process was started with, and gives its exit code.
///
/// It takes over the process's signals and logging, so call it once, from `main`.
#[must_use]
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// Settings for a property test that is quick and tries the same inputs on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
