//! Data on stdout.

use std::io::{self, BufWriter, ErrorKind, Stdout, Write};

use serde::Serialize;

use super::exit::Error;
use crate::model::mask::mask_keys;
use crate::model::text::{plain, plain_json};
use crate::model::time::Timestamp;
use crate::model::units::relative;

/// Buffered standard output. It escapes terminal control characters, and masks the keys in URLs.
pub struct Out(BufWriter<Stdout>);

/// Runs `write` on standard output, and then flushes it.
pub fn print(write: impl FnOnce(&mut Out) -> Result<(), Error>) -> Result<(), Error> {
    let mut out = Out(BufWriter::new(io::stdout()));
    write(&mut out)?;
    out.0.flush().map_err(|error| write_error(&error))
}

/// Prints the text of a file unchanged, or as `{"text": …}` if `as_json`.
pub fn print_file(text: &str, as_json: bool) -> Result<(), Error> {
    print(|Out(out)| {
        let written = if as_json {
            writeln!(out, "{}", serde_json::json!({ "text": text }))
        } else {
            out.write_all(text.as_bytes())
        };
        written.map_err(|error| write_error(&error))
    })
}

impl Out {
    pub fn line(&mut self, text: impl AsRef<str>) -> Result<(), Error> {
        self.unmasked_line(mask_keys(text.as_ref()))
    }

    pub fn json(&mut self, value: &impl Serialize) -> Result<(), Error> {
        let json = serde_json::to_string(value).map_err(|error| write_error(&error.into()))?;
        self.unmasked_line(plain_json(&mask_keys(&json)))
    }

    /// Prints each value as one line of JSON.
    pub fn json_lines(&mut self, values: impl IntoIterator<Item = impl Serialize>) -> Result<(), Error> {
        for value in values {
            self.json(&value)?;
        }
        Ok(())
    }

    /// Prints a record or a link that would be useless with its keys masked.
    pub fn unmasked_line(&mut self, text: impl AsRef<str>) -> Result<(), Error> {
        writeln!(self.0, "{}", plain(text.as_ref()).trim_end()).map_err(|error| write_error(&error))
    }

    /// As [`Self::unmasked_line`], for JSON.
    pub fn unmasked_json(&mut self, value: &serde_json::Value) -> Result<(), Error> {
        self.unmasked_line(plain_json(&value.to_string()))
    }

    /// Prints rows in columns as wide as their widest cell.
    pub fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> Result<(), Error> {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&mask_keys(&cell)).into_owned())).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(|column| if column + 1 == N { 0 } else { width(column) });
        for row in &rows {
            let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            self.line(cells.join("  "))?;
        }
        Ok(())
    }
}

fn write_error(error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::BrokenPipe => Error::ClosedPipe,
        _ => Error::Broken(format!("cannot write to standard output: {error}")),
    }
}

/// Formats a time as `2026-01-31T08:00:00Z (5m ago)`.
pub fn time_and_age(time: Timestamp, now: Timestamp) -> String {
    format!("{time:.0} ({})", relative(time, now))
}
