//! `holdfast db`.

use std::path::{Path, PathBuf};

use serde_json::json;
use tracing::{info, warn};

use super::exit::{Error, Exit};
use super::global::Global;
use super::parsers::at_least;
use super::print::print;
use crate::crawl::{ArchiveAudit, audit_archives};
use crate::durable::{self, IfTaken};
use crate::export::Destination;
use crate::model::mask::mask_keys;
use crate::model::units::{count, counted, size};
use crate::store::{Backup, DbError, Location, OpenMode, Prunable, Store, StoreError};

/// Check, back up, restore or prune the store
#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the whole store. The exit code is 1 if anything in it is damaged or inconsistent
    #[command(after_help = "Example:\n  holdfast db check --archives")]
    Check {
        /// Also read every WARC file of its jobs, and check each record against its digests
        #[arg(long)]
        archives: bool,
    },
    /// Copy the store, as it is at one moment, to a new SQLite file that `--db` can open
    #[command(after_help = "Example:\n  holdfast db backup monday.db")]
    Backup {
        /// The file to write. It must not exist yet
        file: PathBuf,
    },
    /// Check a backup, and restore the store from it. An existing SQLite store is kept under another name. A PostgreSQL
    /// store must be empty
    #[command(after_help = "Example:\n  holdfast db restore monday.db")]
    Restore {
        /// A file that `db backup` has written
        file: PathBuf,
    },
    /// Delete old jobs. Unfinished jobs and each source's last verified job are kept. Without --apply, this is a dry
    /// run
    #[command(after_help = "Example:\n  holdfast db prune --keep 5 --apply")]
    Prune {
        /// How many of each source's latest jobs to keep
        #[arg(long, value_name = "N", value_parser = at_least(1_u32))]
        keep: u32,
        /// Make the changes
        #[arg(long)]
        apply: bool,
    },
}

impl Command {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Check { archives } => check(archives, global)?,
            Self::Backup { file } => back_up(&file, global)?,
            Self::Restore { file } => restore(&file, global)?,
            Self::Prune { keep, apply } => prune(keep, apply, global)?,
        }
        Ok(Exit::Done)
    }
}

fn check(with_archives: bool, global: &Global) -> Result<(), Error> {
    let mut store = global.open(OpenMode::Read)?;
    let mut faults = store.check()?;
    let is_store_sound = faults.is_empty();
    let mut audit = ArchiveAudit::default();
    if with_archives && is_store_sound {
        audit = audit_archives(&mut store)?;
        faults.extend(audit.faults.iter().map(|fault| mask_keys(fault).into_owned()));
    }
    let location = global.location()?;
    print(|out| {
        if global.json {
            return out.json(&json!({ "ok": faults.is_empty(), "faults": faults }));
        }
        for fault in &faults {
            out.line(fault)?;
        }
        Ok(())
    })
    .or_else(Error::unless_closed_pipe)?;
    if !is_store_sound {
        return Err(Error::Broken(format!(
            "the store {location} is damaged; export what can be read, and put a backup in its place with `{}`",
            global.suggest("db restore FILE")
        )));
    }
    info!("the store {location} is sound");
    let files = counted(audit.files, "WARC file");
    if !faults.is_empty() {
        let remedy = "restore them from a copy, or crawl again with --again";
        return Err(Error::Broken(format!("{} of its {files} did not pass; {remedy}", faults.len())));
    }
    if with_archives {
        info!("its archives are sound: {} in {files}", counted(audit.records, "record"));
    }
    Ok(())
}

fn back_up(file: &Path, global: &Global) -> Result<(), Error> {
    let mut store = global.open(OpenMode::Read)?;
    let shown = file.display();
    // SQLite would apply the write-ahead log of an older store of that name to the backup.
    if ["", "-wal"].iter().any(|suffix| Path::new(&format!("{shown}{suffix}")).exists()) {
        return Err(Error::Usage(format!(
            "{shown} or its -wal file exists, and a backup never overwrites a file; name a new one"
        )));
    }
    let failed = |error: &dyn std::fmt::Display| {
        Error::Broken(format!("cannot write {shown}: {error}; check its directory and the free space"))
    };
    let directory = std::path::absolute(file).map_err(|error| failed(&error))?.with_file_name("");
    let temp_dir = tempfile::Builder::new()
        .prefix(".holdfast-backup")
        .tempdir_in(&directory)
        .map_err(|error| failed(&error.kind()))?;
    let draft = tempfile::NamedTempFile::new_in(&temp_dir).map_err(|error| failed(&error))?;
    store.back_up(draft.path()).map_err(|error| {
        if error.cause.is_transient() { error.into() } else { failed(&format_args!("the copy {}", error.cause)) }
    })?;
    if let Some(fault) = Store::open(&Location::Sqlite(draft.path().into()), OpenMode::Read)?.check()?.first() {
        return Err(Error::Broken(format!(
            "the copy is not sound, and is not kept: {fault}; run `{}`",
            global.suggest("db check")
        )));
    }
    let publish =
        || durable::publish(draft.into_parts(), file, IfTaken::Fail).and_then(|()| Ok(file.metadata()?.len()));
    let bytes = publish().map_err(|error| failed(&error))?;
    info!("wrote {} to {shown}, and checked it", size(bytes));
    if global.json { print(|out| out.json(&json!({ "file": file.to_string_lossy(), "bytes": bytes }))) } else { Ok(()) }
}

fn restore(file: &Path, global: &Global) -> Result<(), Error> {
    let location = global.location()?;
    let shown = file.display();
    if !file.is_file() {
        return Err(Error::Usage(format!("{shown} is not a file; name one that `holdfast db backup` has written")));
    }
    if location.file().is_some_and(|store| Destination::at(file).would_replace(store)) {
        return Err(Error::Usage(format!("{shown} is the store itself; name a backup, or another store with --db")));
    }
    let unusable = |error: StoreError| match error.cause {
        DbError::Damaged(how) => {
            Error::Usage(format!("{shown} is damaged ({how}); nothing was changed, so try an older backup"))
        }
        DbError::Foreign => Error::Usage(format!("{shown} is not a backup of a holdfast store; nothing was changed")),
        _ => error.into(),
    };
    let kept = Backup::open(file, &location).map_err(unusable)?.restore()?;
    info!("checked {shown}, and restored the store {location} from it");
    if let Some(kept) = &kept {
        info!("the store that was there is kept as {}; delete it when you no longer need it", kept.display());
    }
    if global.json {
        let kept = kept.as_deref().map(Path::to_string_lossy);
        print(|out| out.json(&json!({ "file": file.to_string_lossy(), "kept": kept })))?;
    }
    Ok(())
}

fn prune(keep: u32, apply: bool, global: &Global) -> Result<(), Error> {
    let mut store = global.open(if apply { OpenMode::Write } else { OpenMode::Read })?;
    let mut jobs = Vec::new();
    for old in store.prunable(None, keep)? {
        if !apply || store.drop_job(old.job)? {
            jobs.push(old);
        } else {
            warn!("job {} has been reopened or pruned meanwhile", old.job);
        }
    }
    if apply {
        store.sweep(None)?;
    }
    store.close()?;
    let row = |Prunable { job, source, status, records }: &Prunable| {
        [format!("job {job}"), status.to_string(), format!("{} records", count(*records)), source.clone()]
    };
    print(|out| if global.json { out.json_lines(&jobs) } else { out.table(jobs.iter().map(row)) })?;
    let number = counted(jobs.len() as u64, "job");
    if jobs.is_empty() {
        info!("there is nothing to prune");
    } else if apply {
        info!("deleted {number}; the store will reuse the space");
    } else {
        info!("this was a dry run; --apply deletes {number}");
    }
    Ok(())
}
