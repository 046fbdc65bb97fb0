//! An Excel workbook, with typed cells under a frozen header.
//!
//! Rows go straight into the ZIP file, and the parts that name the sheets come last. Nothing is cut to fit Excel's
//! limits: rows go on in another sheet, and a long text goes on in the next columns.

mod cell;
mod package;

use std::fmt::Write as _;
use std::io::{self, Write};

use self::cell::{MAX_UNITS, Row, Style};
use self::package::{DECLARATION, MAIN};
use super::exporter::{Exporter, records_changed};
use crate::export::column_type::ColumnType;
use crate::export::columns::Column;
use crate::export::record::as_object;
use crate::export::zip_stream::{Storage, ZipStream};
use crate::model::text::clip;
use crate::model::units::counted;
use crate::store::StoredRecord;

const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
/// A sheet is ended at this size, so that even the largest record leaves it under 4 GiB.
const MAX_SHEET_BYTES: usize = 2 << 30;
const FROZEN_HEADER: &str = r#"<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>"#;

pub struct XlsxExporter<W: Write> {
    zip: ZipStream<W>,
    columns: Vec<Column>,
    max_rows: u32,
    sheets: u32,
    /// The rows and the bytes of the current sheet.
    rows: u32,
    bytes: usize,
    continued_texts: u64,
}

impl<W: Write> XlsxExporter<W> {
    pub fn new(out: W, columns: Vec<Column>) -> Self {
        Self { zip: ZipStream::new(out), columns, max_rows: MAX_ROWS, sheets: 0, rows: 0, bytes: 0, continued_texts: 0 }
    }

    fn start_sheet(&mut self) -> io::Result<()> {
        let mut widths = String::new();
        let mut header = Row::new(1);
        let mut count = 0;
        for column in &self.columns {
            for part in 1..=cells_for(column) {
                let name = clip(&column.name, 1000);
                header.add_text(
                    count,
                    Style::Heading,
                    &if part == 1 { name } else { format!("{name} ({part})").into() },
                );
                count += 1;
                let width = width_of(column);
                let _infallible =
                    write!(widths, r#"<col min="{count}" max="{count}" width="{width}" customWidth="1"/>"#);
            }
        }
        if count > MAX_COLUMNS {
            let why =
                format!("the records need {count} columns, and a sheet has {MAX_COLUMNS}; use .parquet or .jsonl");
            return Err(io::Error::new(io::ErrorKind::InvalidData, why));
        }
        self.sheets += 1;
        self.rows = 1;
        self.bytes = 0;
        self.zip.start(&format!("xl/{}", package::sheet_path(self.sheets)), Storage::Deflated)?;
        let header = header.end();
        write!(
            self.zip,
            r#"{DECLARATION}<worksheet xmlns="{MAIN}">{FROZEN_HEADER}<cols>{widths}</cols><sheetData>{header}"#
        )
    }

    fn end_sheet(&mut self) -> io::Result<()> {
        self.zip.write_all(b"</sheetData></worksheet>")
    }
}

impl<W: Write> Exporter for XlsxExporter<W> {
    fn start(&mut self) -> io::Result<()> {
        self.start_sheet()
    }

    fn write(&mut self, record: &StoredRecord) -> io::Result<()> {
        if self.rows == self.max_rows || self.bytes >= MAX_SHEET_BYTES {
            self.end_sheet()?;
            self.start_sheet()?;
        }
        self.rows += 1;
        let object = as_object(record)?;
        let mut row = Row::new(self.rows);
        let mut position = 0;
        for column in &self.columns {
            let used = row.add(position, &column.kind, object.get(&column.name).unwrap_or_default());
            if used > cells_for(column) {
                return Err(records_changed());
            }
            self.continued_texts += u64::from(used > 1);
            position += cells_for(column);
        }
        let xml = row.end();
        self.bytes += xml.len();
        self.zip.write_all(xml.as_bytes())
    }

    fn remark(&self) -> Option<String> {
        let mut remarks = Vec::new();
        if self.sheets > 1 {
            remarks.push(format!("the records fill {} sheets, since one cannot hold them all", self.sheets));
        }
        if self.continued_texts > 0 {
            let texts = counted(self.continued_texts, "text");
            remarks.push(format!("continued {texts} in the next columns, since a cell holds only 32,767 characters"));
        }
        (!remarks.is_empty()).then(|| remarks.join("; "))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.end_sheet()?;
        package::write(&mut self.zip, self.sheets)?;
        self.zip.finish()
    }
}

/// How many cells its longest value takes. A cell may be one unit short, so that no character is split.
fn cells_for(column: &Column) -> usize {
    if column.longest <= MAX_UNITS { 1 } else { column.longest.div_ceil(MAX_UNITS - 1) }
}

/// A width in characters. A date in too narrow a column would show as `###`.
fn width_of(column: &Column) -> usize {
    let content = match column.kind {
        ColumnType::Time(_) if column.longest == 0 => 20,
        _ if column.name == "_url" => 40,
        _ => column.longest,
    };
    content.max(column.name.chars().count()).clamp(6, 50) + 2
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use calamine::{Data, Reader, Xlsx};
    use serde_json::{Value, json};

    use super::*;
    use crate::export::format::tests::{column_of, run};

    /// The rows of each sheet, and the exporter's remark.
    fn sheets(declared: ColumnType, values: &[Value], max_rows: u32) -> (Vec<Vec<Vec<Data>>>, Option<String>) {
        let mut out = Vec::new();
        let exporter = XlsxExporter { max_rows, ..XlsxExporter::new(&mut out, vec![column_of(declared, values)]) };
        let remark = run(Box::new(exporter), values);
        let sheets = Xlsx::new(Cursor::new(out)).unwrap().worksheets();
        (sheets.iter().map(|(_, cells)| cells.rows().map(Vec::from).collect()).collect(), remark)
    }

    fn text(text: &str) -> Data {
        Data::String(text.into())
    }

    #[test]
    fn a_value_keeps_its_type() {
        let texts = ["007", "=x", "-A2", " é <&> ", "a\r\nb", "2026-01-31", "\u{1b}", "_x0041_"];
        let others = [
            (json!(1.5), Data::Float(1.5)),
            (json!(-7), Data::Float(-7.0)),
            (json!(true), Data::Bool(true)),
            (json!(1_234_567_890_123_456_u64), text("1234567890123456")),
            (json!([1, "x"]), text(r#"[1,"x"]"#)),
        ];
        for (value, cell) in texts.map(|it| (json!(it), text(it))).into_iter().chain(others) {
            assert_eq!(
                sheets(ColumnType::Unknown, &[value], MAX_ROWS),
                (vec![vec![vec![text("a")], vec![cell]]], None)
            );
        }
    }

    #[test]
    fn a_date_is_a_number_of_days_if_excel_can_count_them() {
        let dates = ["2026-01-31T12:00:00Z", "1900-03-01T00:00:00Z", "1850-01-01T00:00:00Z"].map(Value::from);
        let rows = sheets(ColumnType::UnknownTime, &dates, MAX_ROWS).0.remove(0);
        let days = |row: &[Data]| {
            if let Data::DateTime(time) = &row[0] { time.as_f64().to_string() } else { row[0].to_string() }
        };
        assert_eq!(
            rows[1..].iter().map(|row| days(row)).collect::<Vec<_>>(),
            ["46053.5", "61", "1850-01-01T00:00:00Z"]
        );
    }

    #[test]
    fn rows_go_on_in_another_sheet_with_its_own_header() {
        let (sheets, remark) = sheets(ColumnType::Unknown, &["1", "2", "3", "4"].map(Value::from), 3);
        let sheet = |cells: [&str; 3]| cells.map(|cell| vec![text(cell)]).to_vec();
        assert_eq!(sheets, [sheet(["a", "1", "2"]), sheet(["a", "3", "4"])]);
        assert!(remark.unwrap().contains("2 sheets"));
    }

    #[test]
    fn a_long_text_goes_on_in_the_next_columns() {
        let long = "🙂".repeat(MAX_UNITS);
        let (sheets, remark) = sheets(ColumnType::Unknown, &[json!(long)], MAX_ROWS);
        assert_eq!(sheets[0][0], ["a", "a (2)", "a (3)"].map(text));
        assert_eq!(sheets[0][1].iter().map(Data::to_string).collect::<String>(), long);
        assert!(remark.unwrap().contains("continued 1 text"));
    }
}
