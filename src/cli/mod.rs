//! The command line. Each command has a file that parses its flags, calls the lower modules and prints the result.
//!
//! A command's `run` takes the [`Global`] options and returns an [`Exit`] or an [`Error`], which [`main`] turns into an
//! exit code. Data goes to stdout through `print`, and messages go to stderr through `tracing` and `log`. The doc
//! comments on clap's types are the text of `--help`.

mod check;
mod completions;
mod crawl;
mod db;
mod definitions;
mod demo;
mod exit;
mod export;
mod global;
mod init;
mod jobs;
mod log;
mod metrics;
mod outbox;
mod parsers;
mod print;
mod progress;
mod python;
mod recover;
mod reextract;
mod repair;
mod report;
mod rerun;
mod retry;
mod runtime;
mod schema;
#[cfg(feature = "web")]
mod serve;
mod signals;
mod sources;
mod status;
mod urls;
mod watch;
mod watchdog;
mod why;
mod worker;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::extract::handler::Registry;
use crate::model::mask::mask_keys;
use exit::{Error, Exit};
use global::Global;
use signals::Signals;

/// A web crawler, scraper and listing monitor for jobs that run unattended: nothing lost, nothing silent, nothing stuck.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

const EXAMPLES: &str = "\
Examples:
  holdfast demo
  holdfast crawl https://example.com/docs/ -o pages.jsonl

Terms:
  source    What to crawl and what to extract, given as flags or in a TOML file
  job       One run of a source. A monitor's job is called a cycle
  store     The database that holds jobs, requests and records
  dead      A request that has failed and will not be retried
  verified  A finished job that passed all its checks
  degraded  A finished job that did not, so its records may be incomplete

Exit codes:
  0         Success. For a crawl, the job is verified
  1         The store, the disk or the output failed
  2         The command line is wrong, or a list or a source file cannot be used
  3         The job is degraded
  4         The job is unfinished. Run the same command again
  130, 143  Stopped by a signal";

#[derive(Subcommand)]
enum Command {
    Crawl(Box<crawl::Args>),
    Watch(Box<watch::Args>),
    Check(Box<check::Args>),
    Init(Box<init::Args>),
    Repair(repair::Args),
    Reextract(Box<reextract::Args>),
    Export(export::Args),
    Urls(urls::Args),
    Why(why::Args),
    Retry(retry::Args),
    Status(status::Args),
    #[command(subcommand, after_help = "Example:\n  holdfast jobs list --status degraded")]
    Jobs(jobs::Command),
    #[command(subcommand, after_help = "Example:\n  holdfast outbox list --status failed")]
    Outbox(outbox::Command),
    Worker(worker::Args),
    #[command(subcommand, after_help = "Example:\n  holdfast sources sync sources/ --apply")]
    Sources(sources::Command),
    #[command(subcommand, after_help = "Example:\n  holdfast watchdog run --apply")]
    Watchdog(watchdog::Command),
    Report(report::Args),
    #[cfg(feature = "web")]
    Serve(serve::Args),
    Metrics(metrics::Args),
    #[command(subcommand, after_help = "Example:\n  holdfast db backup monday.db")]
    Db(db::Command),
    Demo(demo::Args),
    Completions(completions::Args),
    Schema(schema::Args),
}

/// Parses the arguments, runs the command and returns its exit code.
pub fn main(arguments: impl Iterator<Item = OsString>, handlers: Registry) -> ExitCode {
    let Cli { command, mut global } = Cli::try_parse_from(arguments).unwrap_or_else(|error| exit_with(&error));
    global.handlers = handlers;
    log::install(&global);
    let exit = command.run(global).unwrap_or_else(|error| {
        error.report();
        error.exit()
    });
    ExitCode::from(exit.code())
}

/// Prints clap's help or error and exits. An error may quote a URL, so its keys are masked.
fn exit_with(error: &clap::Error) -> ! {
    let text = error.render().to_string();
    let masked = mask_keys(&text);
    if error.use_stderr() && masked != text {
        clap::Error::raw(error.kind(), masked.trim_start_matches("error: ")).exit();
    }
    error.exit()
}

impl Command {
    fn run(self, mut global: Global) -> Result<Exit, Error> {
        let signals = Signals::install().map_err(|error| Error::Broken(format!("cannot handle signals: {error}")))?;
        if global.from_python {
            global.python_call = python::connect(&mut global.handlers, &signals)?.into();
        }
        let global = &global;
        match self {
            Self::Crawl(args) => args.run(global, &signals),
            Self::Watch(args) => args.run(global, &signals),
            Self::Outbox(command) => command.run(global),
            Self::Check(args) => args.run(global),
            Self::Init(args) => args.run(global),
            Self::Repair(args) => args.run(global),
            Self::Reextract(args) => args.run(global, &signals),
            Self::Export(args) => args.run(global),
            Self::Urls(args) => args.run(global),
            Self::Why(args) => args.run(global),
            Self::Retry(args) => args.run(global),
            Self::Status(args) => args.run(global),
            Self::Jobs(command) => command.run(global),
            Self::Worker(args) => args.run(global, &signals),
            Self::Sources(command) => command.run(global),
            Self::Watchdog(command) => command.run(global),
            Self::Report(args) => args.run(global),
            #[cfg(feature = "web")]
            Self::Serve(args) => args.run(global, &signals),
            Self::Metrics(args) => args.run(global),
            Self::Db(command) => command.run(global),
            Self::Completions(args) => args.run(global, Cli::command()),
            Self::Schema(_) => schema::Args::run(),
            Self::Demo(args) => args.run(global, &signals),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::Cli;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> =
                help.lines().filter_map(|line| line.find("holdfast ").map(|at| &line[at..])).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = example.split(' ').take_while(|word| ![">", "||"].contains(word));
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
