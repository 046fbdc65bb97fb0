//! CSV and TSV with a header row. By default a page's text stays text, whichever spreadsheet opens it.

use std::borrow::Cow;
use std::io::{self, Write};

use csv::{QuoteStyle, Terminator, WriterBuilder};
use serde_json::Value;

use super::exporter::Exporter;
use crate::export::columns::Column;
use crate::export::record::{as_object, as_text};
use crate::model::units::counted;
use crate::store::StoredRecord;

const ROW_BUFFER_BYTES: usize = 512;

/// Who is to read a CSV or TSV file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames, schemars::JsonSchema)]
#[schemars(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CsvStyle {
    /// Anyone. Text that a spreadsheet would run as a formula gets an apostrophe, and control characters are escaped.
    #[default]
    Safe,
    /// A program. Every value is as it was found.
    Raw,
    /// Excel. It is `safe` with a byte-order mark, without which Excel does not read UTF-8.
    Excel,
}

pub struct CsvExporter<W> {
    out: W,
    columns: Vec<Column>,
    delimiter: u8,
    style: CsvStyle,
    changed_cells: u64,
    /// The first of those, as it was written.
    example: String,
}

impl<W: Write> CsvExporter<W> {
    pub fn new(out: W, columns: Vec<Column>, delimiter: u8, style: CsvStyle) -> Self {
        Self { out, columns, delimiter, style, changed_cells: 0, example: String::new() }
    }

    /// Some spreadsheets split cells at commas, semicolons and tabs alike, so all three must be inside quotes. `csv`
    /// quotes its delimiter and its comment character, which covers two. A row with the third is quoted throughout.
    fn write_row<'a>(&mut self, values: impl Iterator<Item = &'a Value>) -> io::Result<()> {
        let cells: Vec<_> = values.map(|value| self.cell(value)).collect();
        let third = if self.delimiter == b',' { '\t' } else { ',' };
        let is_quoted = self.style != CsvStyle::Raw && cells.iter().any(|cell| cell.contains(third));
        let mut row = WriterBuilder::new()
            .delimiter(self.delimiter)
            .comment(Some(b';'))
            .quote_style(if is_quoted { QuoteStyle::Always } else { QuoteStyle::Necessary })
            .terminator(if self.style == CsvStyle::Excel { Terminator::CRLF } else { Terminator::Any(b'\n') })
            .buffer_capacity(ROW_BUFFER_BYTES)
            .from_writer(Vec::new());
        row.write_record(cells.iter().map(|cell| cell.as_bytes()))?;
        row.flush()?;
        self.out.write_all(row.get_ref())
    }

    fn cell<'a>(&mut self, value: &'a Value) -> Cow<'a, str> {
        let text = as_text(value);
        if self.style == CsvStyle::Raw || !value.is_string() {
            return text;
        }
        let Some(safe) = made_safe(&text) else { return text };
        if self.changed_cells == 0 {
            self.example = crate::model::text::clip(&safe, 40).into();
        }
        self.changed_cells += 1;
        safe.into()
    }
}

impl<W: Write> Exporter for CsvExporter<W> {
    fn start(&mut self) -> io::Result<()> {
        if self.style == CsvStyle::Excel {
            self.out.write_all("\u{feff}".as_bytes())?;
        }
        let headings: Vec<Value> = self.columns.iter().map(|column| column.name.as_str().into()).collect();
        self.write_row(headings.iter())
    }

    fn write(&mut self, record: &StoredRecord) -> io::Result<()> {
        let object = as_object(record)?;
        let values: Vec<_> = self.columns.iter().map(|column| object.get(&column.name).unwrap_or_default()).collect();
        self.write_row(values.into_iter())
    }

    fn remark(&self) -> Option<String> {
        (self.changed_cells > 0).then(|| {
            format!(
                "changed {} so that no spreadsheet runs or garbles them, such as \"{}\"; `--csv raw` and .xlsx keep \
                 them as they are",
                counted(self.changed_cells, "cell"),
                self.example
            )
        })
    }
}

/// Puts an apostrophe before a formula, and escapes control characters. Returns `None` if the text has neither.
fn made_safe(text: &str) -> Option<String> {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_escaped = |c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n');
    if !is_formula && !text.contains(is_escaped) {
        return None;
    }
    let mut cell = String::from(if is_formula { "'" } else { "" });
    for c in text.chars() {
        if is_escaped(c) { cell.extend(c.escape_default()) } else { cell.push(c) }
    }
    Some(cell)
}
