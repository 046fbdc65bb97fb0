//! Running a crawl from a program of one's own, with no command line.

mod crawl;

use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::crawl::{
    Engine, InputFiles, JobLaunch, SeedSources, WaitPolicy, WorkerConfig, WorkerEnvironment, check_setup,
    close_unused_files, definition_of, run_to_end,
};
use crate::extract::handler::Registry;
use crate::model::job::JobStatus;
use crate::model::mask::mask_keys;
use crate::model::role::Role;
use crate::source::{Definition, Source, SourceFile, parse_name};
use crate::store::{Durability, JobView, Location, OpenMode, OpenOptions, ReconnectPolicy, Store};
use crawl::SourceInput;

pub use crawl::{CancelToken, Crawl, Progress};

/// The defaults of the command's `--lease` and `--min-free`.
const LEASE: Duration = Duration::from_secs(20);
const MIN_FREE: u64 = 128 << 20;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a crawl could not be run or read. Its message names the cause and the remedy, and nothing is lost by it.
pub struct Error(Cause);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&mask_keys(&self.0.to_string()))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.to_string()).finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

/// One reason why a job is degraded, as in the `reasons` of `holdfast jobs show --json`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// A word for programs, such as `not_found` or `records_dropped`.
    pub code: String,
    /// A sentence for people. Its wording may change.
    pub message: String,
}

/// A job that has ended, or whose crawl was cancelled or paused.
#[must_use = "a job that has ended may be degraded"]
pub struct Job {
    store: Store,
    view: JobView,
}

impl Job {
    /// Its id in the store.
    #[must_use]
    pub fn id(&self) -> i64 {
        self.view.id.0
    }

    /// Whether it has finished and passed every check. If not, its records may not be all that there are.
    #[must_use]
    pub fn is_verified(&self) -> bool {
        self.view.status == JobStatus::Verified
    }

    /// Whether it has a verdict. It has none if the crawl was cancelled, or an operator has stopped the job.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.view.status.is_finished()
    }

    /// Why it is degraded, if it is.
    pub fn reasons(&self) -> impl Iterator<Item = Finding> {
        self.view
            .reasons
            .iter()
            .map(|found| Finding { code: found.code.to_string(), message: mask_keys(&found.message).into() })
    }

    /// Its records, as `holdfast export` gives them. They are read from the store as they are asked for.
    pub fn records(&mut self) -> impl Iterator<Item = Result<Map<String, Value>, Error>> {
        let object = |record| Ok(crate::export::as_object(&record?)?);
        self.store.records(self.view.id).map(object).map(|object| object.map_err(Error))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("id", &self.id()).field("status", &self.view.status).finish_non_exhaustive()
    }
}

pub(crate) fn crawl(handlers: &Registry, crawl: Crawl<'_>, store: &OsStr) -> Result<Job, Error> {
    run(handlers, crawl, store).map_err(Error)
}

fn load(source: &SourceInput) -> Result<Definition, Cause> {
    let file = match source {
        SourceInput::File(path) => SourceFile::load(path)?,
        SourceInput::Text { name, toml } => {
            let name = parse_name(name).map_err(|why| format!("cannot call a source {name:?}: {why}"))?;
            let mut file = SourceFile::of_text(toml, &std::env::current_dir()?, &name)?;
            file.name.get_or_insert(name);
            file
        }
    };
    let definition = definition_of(file)?;
    if !definition.has_seeds() {
        return Err(format!("{source} has nothing to fetch; give it `start`, `lists` or `sitemaps`").into());
    }
    Ok(definition)
}

fn run(handlers: &Registry, mut crawl: Crawl<'_>, store: &OsStr) -> Result<Job, Cause> {
    let location = Location::parse(store)?;
    let definition = load(&crawl.source)?;
    let InputFiles { lists, cookies } = InputFiles::open(&definition)?;
    let Definition { name, source, .. } = definition;
    let source = Source { watch: None, ..source };
    let local = WorkerEnvironment::new([&source], handlers.clone(), Some(location.clone()));
    check_setup(&source, &local, false)?;

    let open = || Store::open(&location, OpenMode::Create(Durability::Normal));
    let mut store = open()?;
    let seed_sources = SeedSources { lists, listed_in: None };
    let role = Role::for_job(&name, source.job_kind());
    store.announce(&role, None)?;
    let options = OpenOptions { again: true, accept: false };
    let (opening, seeder) = JobLaunch { name, source, seed_sources, cookies }.begin(&mut store, open()?, options)?;
    let sockets = WorkerConfig::sockets_allowed();
    let engine = Engine::new(
        open()?,
        WorkerConfig {
            lease: LEASE,
            min_free: MIN_FREE,
            sockets,
            environment: local,
            reconnect_policy: ReconnectPolicy::Command,
            role,
        },
    )?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let waits = WaitPolicy { max_wait: None, through_pause: false };
    let (reporter, mut progress) = watch::channel(Progress::default());
    let stop = crawl.token.cancelled();
    let work = runtime.spawn(run_to_end::<(), Cause>(engine, opening.job, seeder, waits, stop, move |job, _, _| {
        let latest = Progress::of(job);
        reporter.send_if_modified(|last| std::mem::replace(last, latest) != latest);
    }));
    // The channel closes when the work ends.
    while runtime.block_on(progress.changed()).is_ok() {
        let latest = *progress.borrow_and_update();
        (crawl.on_progress)(latest);
    }
    let ending = runtime.block_on(work);
    // A name lookup that hangs is not waited for.
    runtime.shutdown_background();
    ending??;
    let view = store.with_reconnect(ReconnectPolicy::Command, |store, _| {
        close_unused_files(store, opening.job).and_then(|()| store.job(opening.job))
    })?;
    Ok(Job { store, view })
}
