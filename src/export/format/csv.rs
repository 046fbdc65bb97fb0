//! CSV with a header row, in which a page's text stays text whichever spreadsheet opens it.

use std::io::{self, Write};

use csv::{QuoteStyle, WriterBuilder};
use serde_json::Value;

use super::exporter::Exporter;
use crate::export::columns::Column;
use crate::export::record::as_object;
use crate::store::StoredRecord;

const ROW_BUFFER_BYTES: usize = 512;

pub struct CsvExporter<W> {
    out: W,
    columns: Vec<Column>,
}

impl<W: Write> CsvExporter<W> {
    pub fn new(out: W, columns: Vec<Column>) -> Self {
        Self { out, columns }
    }

    /// Some spreadsheets split cells at semicolons and tabs too, so those must be inside quotes. `csv` quotes its
    /// comment character, which covers one of the two. A row with the other is quoted throughout.
    fn write_row(&mut self, cells: &[String]) -> io::Result<()> {
        let has_tab = cells.iter().any(|cell| cell.contains('\t'));
        let mut row = WriterBuilder::new()
            .comment(Some(b';'))
            .quote_style(if has_tab { QuoteStyle::Always } else { QuoteStyle::Necessary })
            .buffer_capacity(ROW_BUFFER_BYTES)
            .from_writer(Vec::new());
        row.write_record(cells)?;
        row.flush()?;
        self.out.write_all(row.get_ref())
    }
}

impl<W: Write> Exporter for CsvExporter<W> {
    fn start(&mut self) -> io::Result<()> {
        let headings: Vec<_> = self.columns.iter().map(|column| cell(&column.name.as_str().into())).collect();
        self.write_row(&headings)
    }

    fn write(&mut self, record: &StoredRecord) -> io::Result<()> {
        let object = as_object(record)?;
        let values = self.columns.iter().map(|column| object.get(&column.name).unwrap_or(&Value::Null));
        self.write_row(&values.map(cell).collect::<Vec<_>>())
    }
}

/// A value as the text of a CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::String(text) => text,
        Value::Null => return String::new(),
        other => return other.to_string(),
    };
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let mut cell = String::from(if is_formula { "'" } else { "" });
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\t' | '\r' | '\n') { cell.extend(c.escape_default()) } else { cell.push(c) }
    }
    cell
}
