//! `holdfast export`, and the output options that `crawl` shares with it.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::parsers::one_of;
use crate::export::{CsvStyle, Destination, Exported, FileType, Format, Selection, export};
use crate::model::failure::Reason;
use crate::model::job::JobStatus;
use crate::source::Source;
use crate::store::{JobView, OpenMode, Store};

/// Write a job's records, by default as JSON Lines on stdout. With -o, the exit code is the same as for `crawl`
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  holdfast export -o pages.xlsx\n  holdfast export -o pages.csv.gz --csv raw\n  holdfast export -o site.wacz"
)]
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
    /// Write the records to this file, or to stdout for -. A name that ends in .gz or .zst is compressed
    #[arg(id = "output", short = 'o', long = "output", value_name = "FILE")]
    path: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
    /// Write the output file even if the job is not verified, instead of NAME.partial.EXT
    #[arg(long, requires = "output")]
    partial: bool,
    /// Add a row for each list entry that is dead, with its kept columns and the reason in _error
    #[arg(long)]
    with_dead: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct FormatArgs {
    /// The output format [default: by the file's extension; jsonl without one]
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// How CSV and TSV are written. safe puts an apostrophe before text that a spreadsheet would run, raw changes
    /// nothing, and excel is safe with a byte-order mark [default: safe]
    #[arg(long, value_name = "STYLE", value_parser = one_of::<CsvStyle>())]
    csv: Option<CsvStyle>,
}

pub struct ExportTarget {
    pub to: Destination,
    pub file_type: FileType,
    pub even_if_partial: bool,
    pub selection: Selection<'static>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Read)?;
        let job = self.job.find(&mut store, global)?;
        let stdout = ExportTarget {
            to: Destination::Stdout,
            file_type: Format::Jsonl.into(),
            even_if_partial: false,
            selection: self.output.selection(),
        };
        let output = self.output.resolve(global, &[])?.unwrap_or(stdout);
        if self.seen || self.changes {
            output.require_records()?;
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
    /// For a command that has only `-o` and a format.
    pub fn to(path: Option<PathBuf>, format: FormatArgs) -> Self {
        Self { path, format, partial: false, with_dead: false }
    }

    /// The output that the flags ask for, if any. It must be writable, and be neither the store nor one of `inputs`.
    pub fn resolve(&self, global: &Global, inputs: &[PathBuf]) -> Result<Option<ExportTarget>, Error> {
        let path = match &self.path {
            Some(path) => path.as_path(),
            None if self.format.format.is_some() || self.format.csv.is_some() => Path::new("-"),
            None => return Ok(None),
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
        let file_type = self.format.file_type(path, &to).map_err(Error::Usage)?;
        to.check()?;
        Ok(Some(ExportTarget { to, file_type, even_if_partial: self.partial, selection: self.selection() }))
    }

    fn selection(&self) -> Selection<'static> {
        if self.with_dead { Selection::RecordsAndDead } else { Selection::Records }
    }
}

impl FormatArgs {
    fn file_type(self, path: &Path, to: &Destination) -> Result<FileType, String> {
        let implied_by_style = self.csv.filter(|_| path.extension().is_none()).map(|_| Format::Csv);
        let file_type = FileType::of_file(path, self.format.or(implied_by_style))?.with_csv_style(self.csv)?;
        let is_for_terminal = *to == Destination::Stdout && std::io::stdout().is_terminal();
        if is_for_terminal && (file_type.format.is_binary() || file_type.csv == CsvStyle::Raw) {
            return Err("that output could garble the terminal; name a file with -o, or pipe it into a program".into());
        }
        Ok(file_type)
    }
}

impl ExportTarget {
    /// Fails if it asks for a package of an archive that a job of this source will not have.
    pub fn check_against(&self, source: &Source) -> Result<(), Error> {
        if self.file_type.format == Format::Wacz && !source.has_archive() {
            return Err(Error::Usage("a WACZ package is made from an archive; add --warc DIR".into()));
        }
        Ok(())
    }

    /// Fails unless its format holds records, as a monitor's items and events need.
    pub fn require_records(&self) -> Result<(), Error> {
        if self.file_type.format == Format::Wacz {
            return Err(Error::Usage("a WACZ package holds pages, and no items or events; use another format".into()));
        }
        Ok(())
    }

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
        let Exported { content, remark } = export(store, job, selection, self.file_type, &self.to)?;
        if self.to != Destination::Stdout {
            tracing::info!("wrote {content} to {}", self.to);
        }
        if let Some(remark) = remark {
            tracing::warn!("{remark}");
        }
        Ok(())
    }
}
