//! `holdfast reextract`.

use std::path::PathBuf;

use super::crawl::{FileArgs, Plan, RuleArgs, RunArgs};
use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::signals::Signals;
use crate::crawl::{InputFiles, JobLaunch, SeedSources, check_setup, close_unused_files};
use crate::model::job::{JobCommand, JobKind};
use crate::source::{ArchiveOrigin, Definition, Inputs, Source, SourceFile};
use crate::store::{JobView, OpenMode, Store};

/// Extract records again from a job's WARC archive, with no network. The result is a new job
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast reextract offers --source offers.toml -o offers.csv")]
#[command(mut_arg("again", |arg| arg.hide(true)), mut_arg("retry_now", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Use the rules and checks of this source file. If it has seeds, use its seeds and scope too [default: the
    /// job's own]
    #[arg(long, value_name = "SOURCE.toml")]
    source: Option<PathBuf>,
    /// Where the job's archive is now, if it has been moved
    #[arg(long, value_name = "DIR")]
    warc: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    rule: RuleArgs,
    #[command(flatten)]
    files: FileArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Write)?;
        let named = self.job.find(&mut store, global)?;
        // A job that is itself a re-extraction stands for the job whose archive it read.
        let archived = match &named.settings.origin {
            Some(origin) => store.job(origin.job)?,
            None => named,
        };
        let origin = self.origin(&mut store, &archived)?;

        let file = self.source.as_deref().map(SourceFile::load).transpose().map_err(Error::Usage)?;
        let mut source = Source::clone(&archived.settings);
        let mut seed_sources = SeedSources::default();
        match file {
            Some(SourceFile { source: new, lists, .. }) if new.has_seeds() || !lists.is_empty() => {
                let definition =
                    Definition { name: String::new(), source: new, inputs: Inputs { lists, cookies: None } };
                seed_sources.lists = InputFiles::open(&definition).map_err(Error::Usage)?.lists;
                source = definition.source;
                for list in &seed_sources.lists {
                    source.keep(&list.kept);
                }
            }
            file => {
                seed_sources.listed_in = Some((global.open(OpenMode::Read)?, archived.id));
                if let Some(SourceFile { source: new, .. }) = file {
                    let browser = source.fetch.browser || new.fetch.browser;
                    source = Source {
                        start: source.start,
                        ranges: source.ranges,
                        sitemaps: source.sitemaps,
                        kept: source.kept,
                        scope: source.scope,
                        ..new
                    };
                    source.fetch.browser = browser;
                }
            }
        }
        self.rule.apply(&mut source)?;
        let is_folder_named = self.files.names_a_folder();
        self.files.apply(&mut source)?;
        if !is_folder_named {
            protect_newer_files(&mut store, &archived, &source)?;
        }
        let source = source.offline(origin);
        let environment = global.environment([]);
        check_setup(&source, &environment, false)?;
        let output = self.run.output.resolve(global, &Vec::from_iter(self.source))?;

        // The same settings resume the last re-extraction. Others cancel it and start over, which fetches nothing.
        if let Some(last) = store.latest_job(&archived.source, JobKind::Reextraction)?
            && *store.job(last)?.settings != source
        {
            store.control_job(last, JobCommand::Cancel)?;
        }
        store.close()?;
        tracing::info!("reading the archive of job {}", archived.id);
        let launch = JobLaunch { name: archived.source, source, seed_sources, cookies: None };
        Plan { launch, environment, output }.run(&self.run.afresh(), global, signals)
    }

    /// Finds the job's archive, and checks that it can be read.
    fn origin(&self, store: &mut Store, job: &JobView) -> Result<ArchiveOrigin, Error> {
        let Some((mut folder, extents)) = store.archive_of(job.id)? else {
            return Err(Error::Usage(format!(
                "job {} has no archive; crawl with --warc DIR, or with [archive] in the source",
                job.id
            )));
        };
        match &self.warc {
            Some(moved) => {
                folder.path = super::crawl::absolute_dir(moved, "--warc")?;
                for extent in &extents {
                    folder.inspect(extent).map_err(|error| Error::Broken(error.to_string()))?;
                }
            }
            None => close_unused_files(store, job.id)?,
        }
        if !job.status.is_finished() {
            tracing::warn!("job {} is {}, so the pages that it has not fetched will be missing", job.id, job.status);
        }
        Ok(ArchiveOrigin {
            job: job.id,
            dir: folder.path,
            strip_params: job.settings.scope.strip_params.clone(),
            max_pages: job.settings.scope.max_pages,
        })
    }
}

/// Fails if the files of an old archive would replace those that a later job has saved.
fn protect_newer_files(store: &mut Store, archived: &JobView, source: &Source) -> Result<(), Error> {
    let Some(files) = &source.files else { return Ok(()) };
    for kind in [JobKind::Crawl, JobKind::Cycle] {
        if let Some(later) = store.latest_job(&archived.source, kind)?.filter(|&latest| latest > archived.id)
            && store.job(later)?.settings.files.as_ref().is_some_and(|theirs| theirs.dir == files.dir)
        {
            return Err(Error::Usage(format!(
                "this would replace the newer files that job {later} has saved in {}; name a folder with --files",
                files.dir.display()
            )));
        }
    }
    Ok(())
}
