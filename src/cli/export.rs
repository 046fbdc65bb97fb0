//! `holdfast export`, and the output options that `crawl` shares with it.

use std::path::{Path, PathBuf};

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::parsers::one_of;
use crate::export::{Destination, Format, Selection, export};
use crate::model::failure::Reason;
use crate::model::job::JobStatus;
use crate::model::units::counted;
use crate::store::{JobView, OpenMode, Store};

/// Write a job's records, by default as JSON Lines on stdout. With -o, the exit code is the same as for `crawl`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast export -o pages.csv")]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
    #[command(flatten)]
    output: OutputArgs,
    /// Write every item that a monitor has ever seen, with when it was first and last seen
    #[arg(long, conflicts_with = "with_dead")]
    seen: bool,
    /// Write the events that a monitor has kept, or with a job's id those of that cycle
    #[arg(long, conflicts_with_all = ["seen", "with_dead"])]
    changes: bool,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Write the records to this file, or to stdout for -
    #[arg(id = "output", short = 'o', long = "output", value_name = "FILE")]
    path: Option<PathBuf>,
    /// The output format [default: by the file's extension; jsonl without one]
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// Write the output file even if the job is not verified, instead of NAME.partial.EXT
    #[arg(long, requires = "output")]
    partial: bool,
    /// Add a row for each list entry that is dead, with its kept columns and the reason in _error
    #[arg(long)]
    with_dead: bool,
}

pub struct ExportTarget {
    pub to: Destination,
    pub format: Format,
    pub even_if_partial: bool,
    pub selection: Selection<'static>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Read)?;
        let job = self.job.find(&mut store, global)?;
        let stdout = ExportTarget {
            to: Destination::Stdout,
            format: Format::Jsonl,
            even_if_partial: false,
            selection: self.output.selection(),
        };
        let output = self.output.resolve(global, &[])?.unwrap_or(stdout);
        if self.seen || self.changes {
            let (flag, selection) =
                if self.seen { ("--seen", Selection::Seen) } else { ("--changes", Selection::Changes(self.job.id())) };
            if store.monitors()?.iter().all(|monitor| monitor.source != job.source) {
                return Err(Error::Usage(format!("{flag} is for monitors, and {} has not been watched", job.source)));
            }
            // These selections are complete, whatever the last cycle's verdict.
            output.write_selection(&mut store, &job, selection)?;
            return Ok(Exit::Done);
        }
        if job.status != JobStatus::Verified {
            let show = global.suggest(format_args!("jobs show {}", job.id));
            tracing::warn!(
                "job {} is {}, not verified, so these records may be incomplete; see `{show}`",
                job.id,
                job.status
            );
        }
        if job.stats.skipped_as(Reason::Trap) > 0 {
            let list = global.suggest(format_args!("urls {} --reason trap", job.id));
            tracing::warn!("job {} was cut short at what looked like a trap; see `{list}`", job.id);
        }
        output.write_job(&mut store, &job).or_else(Error::unless_closed_pipe)?;
        // Without -o it only shows what the job has so far, as `urls` and `jobs show` do.
        Ok(if self.output.path.is_some() { Exit::for_job(job.status) } else { Exit::Done })
    }
}

/// The destination at `path`, which must not be the store itself.
pub fn destination(path: &Path, global: &Global) -> Result<Destination, Error> {
    let to = Destination::at(path);
    if global.location()?.file().is_some_and(|store| to.would_replace(store)) {
        return Err(Error::Usage(format!("writing {to} would replace the store; name another file")));
    }
    Ok(to)
}

impl OutputArgs {
    /// For a command that has only `-o` and `--format`.
    pub fn to(path: Option<PathBuf>, format: Option<Format>) -> Self {
        Self { path, format, partial: false, with_dead: false }
    }

    /// The output that the flags ask for, if any. It must be writable, and be neither the store nor one of `inputs`.
    pub fn resolve(&self, global: &Global, inputs: &[PathBuf]) -> Result<Option<ExportTarget>, Error> {
        let path = match (&self.path, self.format) {
            (Some(path), _) => path.as_path(),
            (None, Some(_)) => Path::new("-"),
            (None, None) => return Ok(None),
        };
        let to = Destination::at(path);
        let store = global.location()?;
        if let Some(input) =
            inputs.iter().map(PathBuf::as_path).chain(store.file()).find(|input| to.would_replace(input))
        {
            return Err(Error::Usage(format!(
                "-o would replace {}, which is in use; name another file",
                input.display()
            )));
        }
        let format = self.format_for(path)?;
        to.check()?;
        Ok(Some(ExportTarget { to, format, even_if_partial: self.partial, selection: self.selection() }))
    }

    fn selection(&self) -> Selection<'static> {
        if self.with_dead { Selection::RecordsAndDead } else { Selection::Records }
    }

    fn format_for(&self, path: &Path) -> Result<Format, Error> {
        let known = <Format as strum::VariantNames>::VARIANTS.join(", .");
        let refusal = format!("{} cannot be written in that format; end its name in one of .{known}", path.display());
        if Format::is_binary_name(path) {
            return Err(Error::Usage(format!("{refusal}, or pipe `-o -` into the program that makes such a file")));
        }
        self.format.or(Format::of_file(path)).ok_or_else(|| Error::Usage(format!("{refusal}, or give --format")))
    }
}

impl ExportTarget {
    /// Writes a job's records. Those of a job that is not verified go to a file of their own, so that good data is
    /// never replaced by partial data unasked. Writing the named file removes that other one.
    pub fn write_job(&self, store: &mut Store, job: &JobView) -> Result<(), Error> {
        let partial = Self { to: self.to.for_partial_data(), ..*self };
        if job.status == JobStatus::Verified || self.even_if_partial || partial.to == self.to {
            self.write_selection(store, job, self.selection)?;
            return Ok(partial.to.remove()?);
        }
        partial.write_selection(store, job, self.selection)?;
        tracing::warn!(
            "the job is not verified, so its records are in {}; --partial writes {} anyway",
            partial.to,
            self.to
        );
        Ok(())
    }

    pub fn write_selection(&self, store: &mut Store, job: &JobView, selection: Selection) -> Result<(), Error> {
        let written = export(store, job, selection, self.format, &self.to)?;
        if self.to != Destination::Stdout {
            tracing::info!("wrote {} to {}", counted(written, "record"), self.to);
        }
        Ok(())
    }
}
