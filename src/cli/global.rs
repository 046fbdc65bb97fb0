//! The options that every command takes, and finding the store and the job that they name.

use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

use super::exit::Error;
use super::python::Call;
use crate::crawl::WorkerEnvironment;
use crate::extract::handler::Registry;
use crate::model::JobId;
use crate::model::text::shell_word;
use crate::source::Source;
use crate::store::{JobRef, JobView, Location, OpenMode, Store};

pub const DEFAULT_STORE: &str = "holdfast.db";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The store: a SQLite file, or a postgres:// URL [default: holdfast.db]
    #[arg(long, global = true, env = "HOLDFAST_DB", hide_env_values = true, value_name = "PATH|URL")]
    db: Option<std::ffi::OsString>,
    /// Print data as JSON, one object to a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only what needs attention
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub quiet: bool,
    /// Print every request and every failure
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// The form of messages on stderr
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// Take a call from the Python package on stdin
    #[arg(long, hide = true)]
    pub from_python: bool,
    /// What the Python package has passed. It is empty without `from_python`.
    #[arg(skip)]
    pub python_call: Arc<Call>,
    #[arg(skip)]
    pub handlers: Registry,
}

impl Global {
    pub fn location(&self) -> Result<Location, Error> {
        let text = self.db.as_deref().filter(|db| !db.is_empty()).unwrap_or(DEFAULT_STORE.as_ref());
        Location::parse(text).map_err(|error| Error::Usage(format!("cannot use --db: {error}")))
    }

    /// The same options, for another store.
    pub fn with_store(&self, file: &std::path::Path) -> Self {
        Self { db: Some(file.into()), ..self.clone() }
    }

    pub fn open(&self, mode: OpenMode) -> Result<Store, Error> {
        Ok(Store::open(&self.location()?, mode)?)
    }

    /// What this process offers to the jobs that it runs: its handlers, its store and the passwords of `sources`.
    pub fn environment<'a>(&self, sources: impl IntoIterator<Item = &'a Source>) -> WorkerEnvironment {
        WorkerEnvironment::new(sources, self.handlers.clone(), self.location().ok())
    }

    /// A `holdfast` command line to suggest to the user, with `--db` if this one had that flag.
    pub fn suggest(&self, arguments: impl std::fmt::Display) -> String {
        let is_from_flag = self.db.is_some() && self.db != std::env::var_os("HOLDFAST_DB");
        match self.location().ok().filter(|_| is_from_flag) {
            Some(location) => format!("holdfast {arguments} --db {}", shell_word(&location.to_string())),
            None => format!("holdfast {arguments}"),
        }
    }
}

#[derive(clap::Args)]
pub struct JobArg {
    /// A job's id, or a source's name for its latest job [default: the latest job]
    #[arg(value_name = "JOB")]
    job: Option<JobRef>,
}

impl JobArg {
    pub fn is_given(&self) -> bool {
        self.job.is_some()
    }

    /// The id, if the job was named by that.
    pub fn id(&self) -> Option<JobId> {
        if let Some(JobRef::Id(id)) = self.job { Some(id) } else { None }
    }

    pub fn find(&self, store: &mut Store, global: &Global) -> Result<JobView, Error> {
        let wanted = self.job.clone().unwrap_or_default();
        if let Some(job) = store.find_job(&wanted)? {
            return Ok(store.job(job)?);
        }
        let list = global.suggest("jobs list");
        Err(Error::Usage(match wanted {
            JobRef::Id(id) => format!("there is no job {id}; `{list}` shows the jobs"),
            JobRef::Source(name) => format!("there is no source named {name}; `{list}` shows each job's source"),
            JobRef::Latest => "the store has no jobs yet; start one with `holdfast crawl`".into(),
        }))
    }
}

impl FromStr for JobRef {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::Source(text.into()), |id| Self::Id(JobId(id))))
    }
}
