//! `holdfast crawl`.

mod plan;
mod settings;
mod summary;
mod targets;

use std::ffi::OsString;

pub use plan::{Plan, RunArgs};

use super::{Error, Exit, Global, Signals};
use crate::crawl::Local;
use crate::fetch::Fetcher;
use crate::source::Proxy;
use settings::SettingArgs;
use targets::Targets;

/// Run a job to its end. The same command resumes it, however it was stopped
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast crawl https://example.com/docs/ -o pages.jsonl
  holdfast crawl urls.txt --per-host 4 --tolerate not_found -o pages.csv")]
pub struct Args {
    /// A URL, whose directory is crawled; a file of URLs, one to a line; or - for such a list on stdin
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<OsString>,
    /// The source's name, by which its job is resumed [default: made from the targets]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Only seed the job, and leave it to `holdfast worker`
    #[arg(long, conflicts_with_all = ["output", "format", "partial"])]
    detach: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    settings: SettingArgs,
}

impl Args {
    /// Whatever can be refused is refused before a store is made.
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let targets = Targets::sort(&self.targets, self.settings.strip_params())?;
        let source = self.settings.into_source(targets.urls())?;
        Fetcher::new(&source.fetch, None)?;
        if self.detach && source.fetch.proxy.as_ref().is_some_and(Proxy::has_unstored_password) {
            let remedy = "a proxy's password is not stored, so workers would lack it; write it as '${VARIABLE}'";
            return Err(Error::Usage(remedy.into()));
        }
        let output = self.run.output.resolve(global, &targets.files())?;
        let location = global.location()?;
        let name = self.name.unwrap_or_else(|| targets.name(location.file()));
        let lists = targets.open_lists(&source.scope.strip_params)?;
        let local = Local { proxy: source.fetch.proxy.clone(), pinned: None };
        let plan = Plan { name, source, lists, local, output };
        if self.detach { plan.detach(&self.run, global) } else { plan.run(&self.run, global, signals) }
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() || text.contains(char::is_control) || text.chars().count() > targets::MAX_NAME_CHARS {
        Err("a name must be visible text, of at most 200 characters")
    } else if text.parse::<i64>().is_ok() {
        Err("a number would be taken for a job's id; add a letter")
    } else {
        Ok(text.into())
    }
}
