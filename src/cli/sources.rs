//! `holdfast sources`.

use std::path::{Path, PathBuf};

use tracing::info;

use super::definitions::load_all;
use super::exit::{Error, Exit};
use super::global::Global;
use super::print::{Out, print};
use crate::model::units::{counted, relative};
use crate::source::{Definition, source_files_in};
use crate::store::{DbError, Durability, OpenMode, RegisteredSource, Store, StoreError};
use crate::supervise::sync::{self, Action, Step};

/// Register source files, for workers to run on their schedules
#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how the registered sources differ from these files. With --apply, update them to match
    #[command(after_help = "Example:\n  holdfast sources sync sources/ --apply")]
    Sync {
        /// A source file, or a directory of them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Make the changes
        #[arg(long)]
        apply: bool,
        /// Also remove the sources that are in none of the files. Their jobs and baselines stay
        #[arg(long)]
        prune: bool,
    },
    /// List the registered sources
    #[command(after_help = "Example:\n  holdfast sources list")]
    List,
}

impl Command {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Sync { paths, apply, prune } => sync(&paths, apply, prune, global)?,
            Self::List => list(global)?,
        }
        Ok(Exit::Done)
    }
}

/// The source files in a directory, sorted, or else the path itself.
fn files_in(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    source_files_in(path).map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))
}

fn sync(paths: &[PathBuf], apply: bool, prune: bool, global: &Global) -> Result<(), Error> {
    let files = paths.iter().map(|path| files_in(path)).collect::<Result<Vec<_>, _>>()?.concat();
    if files.is_empty() && !prune {
        return Err(Error::Usage(
            "there are no .toml files there; name some, or add --prune to empty the registry".into(),
        ));
    }
    let definitions = load_all(&files, |Definition { source, .. }| {
        let why = "has a password or a secret written out, which is not stored, so workers could not use it; write it \
                   as ${VARIABLE}";
        if source.has_unstored_secret() { Err(why.into()) } else { Ok(()) }
    })?;
    let mut store =
        match Store::open(&global.location()?, if apply { OpenMode::Create(Durability::Full) } else { OpenMode::Read })
        {
            Err(StoreError { cause: DbError::Missing, .. }) if !apply => None,
            store => Some(store?),
        };
    let mut steps = sync::plan(store.as_mut(), &definitions, prune)?;
    if let Some(mut store) = store.filter(|_| apply) {
        sync::apply(&mut store, &mut steps)?;
        if let Some(step) =
            sync::plan(Some(&mut store), &definitions, prune)?.iter().find(|step| step.changes_anything())
        {
            return Err(Error::Broken(format!(
                "{} still differs from its file; is another sync running?",
                step.source
            )));
        }
        store.close()?;
    }
    print(|out| if global.json { out.json_lines(&steps) } else { show(out, &steps) })?;
    match steps.iter().filter(|step| step.changes_anything()).count() as u64 {
        0 => info!("the registry agrees with these files"),
        changes if apply => {
            info!("made {}; a worker runs each source that has a [schedule]", counted(changes, "change"));
        }
        changes => info!("this was a dry run; --apply makes {}", counted(changes, "change")),
    }
    Ok(())
}

fn show(out: &mut Out, steps: &[Step<'_>]) -> Result<(), Error> {
    for Step { source, action, revision, changes, note, .. } in steps {
        let remark = match action {
            Action::Change => format!(", to revision {revision}"),
            Action::Extra => ", which is in none of the files; --prune removes it".into(),
            Action::Add | Action::Remove | Action::Unchanged => String::new(),
        };
        out.line(format!("{action:9}  {source}{remark}"))?;
        for line in changes.iter().chain(note) {
            out.line(format!("{:11}  {line}", ""))?;
        }
    }
    Ok(())
}

fn list(global: &Global) -> Result<(), Error> {
    let mut store = global.open(OpenMode::Read)?;
    let registry: Vec<_> = store.registry()?.iter().map(RegisteredSource::view).collect();
    let now = store.now()?;
    if registry.is_empty() {
        info!("no source is registered; `{}` adds some", global.suggest("sources sync PATH --apply"));
        return Ok(());
    }
    if global.json {
        return print(|out| out.json_lines(&registry));
    }
    let heading = ["SOURCE", "KIND", "REVISION", "SCHEDULE", "NEXT", ""].map(String::from);
    let rows = registry.into_iter().map(|source| {
        let next =
            source.open_job.map(|job| format!("after job {job}")).or(source.next_run_at.map(|due| relative(due, now)));
        let pause = source
            .open_job
            .filter(|_| source.paused)
            .map(|job| format!("paused; resume it with `{}`", global.suggest(format_args!("jobs resume {job}"))));
        let refusal = source.refusal.map(|why| format!("left to other workers: {why}"));
        [
            source.name,
            source.kind.into(),
            source.revision.to_string(),
            source.schedule.unwrap_or("none".into()),
            next.unwrap_or_default(),
            pause.or(refusal).unwrap_or_default(),
        ]
    });
    print(|out| out.table([heading].into_iter().chain(rows)))
}
