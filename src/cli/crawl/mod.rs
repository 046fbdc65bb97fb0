//! `holdfast crawl`: running one job in the foreground.
//!
//! `targets` sorts the arguments into URLs, lists and a source file, and `settings` lays the flags over that source.
//! The result is a [`Plan`], which opens or resumes the job, runs it and writes its output. `reextract` and `demo` make
//! plans too.

mod plan;
mod settings;
mod summary;
mod targets;

use std::ffi::OsString;

pub use plan::{Plan, RunArgs};
pub use settings::{FetchArgs, FileArgs, RuleArgs, absolute_dir};

use super::exit::{Error, Exit};
use super::global::Global;
use super::signals::Signals;
use crate::crawl::{JobLaunch, SeedSources, check_setup, open_list_text};
use crate::fetch::{CookieFile, zone_of};
use crate::parse::list::ListOptions;
use crate::source::{Rule, Source, parse_name};
use settings::SettingArgs;
use targets::Targets;

/// Crawl URLs, a list or a source file. If it is interrupted, the same command resumes it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast crawl https://example.com/docs/ -o pages.jsonl
  holdfast crawl products.xlsx --keep sku --field price:number=.price -o prices.csv
  holdfast crawl offers.toml -o offers.csv")]
pub struct Args {
    /// What to crawl: a URL (and the pages under its directory), a list of URLs (text, CSV, JSON or xlsx; - for stdin),
    /// or a source file (.toml)
    #[arg(required_unless_present_any = ["sitemap", "no_targets"], value_name = "TARGET")]
    targets: Vec<OsString>,
    /// Crawl the pages in this sitemap. For a robots.txt, use the sitemaps that it names
    #[arg(long, value_name = "URL")]
    sitemap: Vec<String>,
    /// The name or number of the column that holds a list's URLs
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Copy this column of a list into the records
    #[arg(long, value_name = "NAME")]
    keep: Vec<String>,
    /// The sheet of a workbook that holds the list
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The encoding of a list that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = crate::source::parse_encoding)]
    list_encoding: Option<String>,
    /// A name for this crawl. The same name resumes the same job [default: made from the targets]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// The Python package gives the source or the list
    #[arg(long, hide = true)]
    no_targets: bool,
    /// Queue the start URLs and exit, so that `holdfast worker` runs the job
    #[arg(long, conflicts_with_all = ["output", "format", "csv", "partial", "with_dead"])]
    detach: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    settings: SettingArgs,
}

impl Args {
    /// Checks all the inputs before it opens the store, so that a mistake leaves no empty store behind.
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let location = global.location()?;
        let python = &global.python_call;
        let (targets, mut file) = Targets::parse(&self.targets, &self.sitemap, &self.settings, python.source_file()?)?;
        let name = match self.name {
            Some(name) => name,
            None => python.name(file.name.take().unwrap_or_else(|| targets.name(location.file()))),
        };
        python.attach_handler(&mut file.source)?;
        targets.add_to(&mut file);
        self.settings.apply(&mut file.source, targets.has_url())?;
        let mut lists = targets.open_lists(
            &mut file,
            &ListOptions { column: self.column, keep: self.keep, sheet: self.sheet, encoding: self.list_encoding },
        )?;
        if let Some(list) = &python.list {
            lists.push(open_list_text("the list of URLs", list.clone(), &file.source).map_err(Error::Usage)?);
        }
        // A crawl of a monitor's source is no cycle, and leaves its baseline alone.
        let mut source = Source { watch: None, ..file.source };
        if !source.has_seeds() && lists.is_empty() {
            return Err(Error::Usage("the source has nothing to fetch; give it `start`, `lists` or `sitemaps`".into()));
        }
        if self.detach && source.has_unstored_fetch_secret() {
            return Err(Error::Usage(
                "a password that is written out is not stored, so workers could not use it; write it as '${VARIABLE}'"
                    .into(),
            ));
        }
        if !source.rules.is_empty() && !source.rules.iter().any(Rule::gives_records) {
            tracing::warn!("no rule has `fields`, so this job will give no records");
        }
        source.trust_private_hosts(None, zone_of);
        let environment = global.environment([&source]);
        check_setup(&source, &environment, self.detach)?;
        let cookies = file.cookies.as_deref().map(CookieFile::read).transpose().map_err(Error::Usage)?;
        let inputs = file.lists.into_iter().map(|(path, _)| path).chain(file.cookies).chain(targets.source_file());
        let output = self.run.output.resolve(global, &inputs.collect::<Vec<_>>())?;
        if let Some(output) = &output {
            output.check_against(&source)?;
        }
        let plan = Plan {
            launch: JobLaunch { name, source, seed_sources: SeedSources { lists, listed_in: None }, cookies },
            environment,
            output,
        };
        if self.detach { plan.detach(&self.run, global) } else { plan.run(&self.run, global, signals) }
    }
}
