//! The formats of an export. To add one, write an [`Exporter`] in a file here, and name it in [`Format`].

mod csv;
mod exporter;
mod json;
mod json_lines;
mod parquet;
mod xlsx;

use std::io::{self, Write};

pub use self::csv::CsvStyle;
use self::exporter::Exporter;
use super::columns::{Column, Need};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
    schemars::JsonSchema,
)]
#[schemars(rename = "ExportFormat", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Xlsx,
    Parquet,
    /// The job's web archive, in place of its records.
    Wacz,
}

impl Format {
    /// The file extensions that imply the format, with the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Jsonl => &["jsonl", "ndjson", "jsonlines", "jl", ""],
            Self::Json => &["json"],
            Self::Csv => &["csv"],
            Self::Tsv => &["tsv"],
            Self::Xlsx => &["xlsx"],
            Self::Parquet => &["parquet"],
            Self::Wacz => &["wacz"],
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/x-ndjson",
            Self::Json => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Tsv => "text/tab-separated-values; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Parquet => "application/vnd.apache.parquet",
            Self::Wacz => "application/wacz",
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Xlsx | Self::Parquet | Self::Wacz)
    }

    /// What it needs to know of the columns, if it has any.
    pub(super) fn need(self) -> Option<Need> {
        match self {
            Self::Jsonl | Self::Json | Self::Wacz => None,
            Self::Csv | Self::Tsv => Some(Need::Names),
            Self::Xlsx | Self::Parquet => Some(Need::Types),
        }
    }

    pub(super) fn exporter<'a>(
        self,
        out: impl Write + Send + 'a,
        columns: Vec<Column>,
        style: CsvStyle,
    ) -> io::Result<Box<dyn Exporter + 'a>> {
        Ok(match self {
            Self::Jsonl => Box::new(json_lines::JsonLinesExporter::new(out)),
            Self::Json => Box::new(json::JsonExporter::new(out)),
            Self::Csv => Box::new(csv::CsvExporter::new(out, columns, b',', style)),
            Self::Tsv => Box::new(csv::CsvExporter::new(out, columns, b'\t', style)),
            Self::Xlsx => Box::new(xlsx::XlsxExporter::new(out, columns)),
            Self::Parquet => Box::new(parquet::ParquetExporter::new(out, columns)?),
            Self::Wacz => return Err(io::Error::other("a WACZ package holds pages, and no records")),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::export::column_type::ColumnType;
    use crate::model::time::Timestamp;
    use crate::store::StoredRecord;

    /// The column `a`, fitted to these values.
    pub fn column_of(declared: ColumnType, values: &[Value]) -> Column {
        let mut column = Column { name: "a".into(), kind: declared, longest: 0 };
        for value in values {
            column.fit(value);
        }
        column
    }

    /// Exports a record for each of these values of `a`, and returns the remark.
    pub fn run(mut exporter: Box<dyn Exporter + '_>, values: &[Value]) -> Option<String> {
        exporter.start().unwrap();
        for value in values {
            let fields = if value.is_null() { json!({}) } else { json!({ "a": value }) }.to_string();
            let record = StoredRecord { url: "u".into(), rule: None, fetched_at: Timestamp(0), fields, seen: None };
            exporter.write(&record).unwrap();
        }
        let remark = exporter.remark();
        exporter.finish().unwrap();
        remark
    }

    /// The text of an export with the columns `a` and `_url`, and its remark.
    fn styled(format: Format, style: CsvStyle, values: &[Value]) -> (String, Option<String>) {
        let columns = ["a", "_url"].map(|name| Column { name: name.into(), ..Column::default() });
        let mut out = Vec::new();
        let remark = run(format.exporter(&mut out, columns.into(), style).unwrap(), values);
        (String::from_utf8(out).unwrap(), remark)
    }

    fn export(format: Format, values: &[Value]) -> String {
        styled(format, CsvStyle::Safe, values).0
    }

    #[test]
    fn json_is_well_formed_with_any_number_of_records() {
        for records in [vec![], vec![json!(null)], vec![json!("\u{1b}\n"), json!([1])]] {
            let array: Vec<Value> = serde_json::from_str(&export(Format::Json, &records)).unwrap();
            let lines = export(Format::Jsonl, &records);
            assert_eq!(
                lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect::<Vec<_>>(),
                array
            );
            assert_eq!(array.len(), records.len());
            for (exported, value) in array.iter().zip(&records) {
                assert_eq!(exported["a"], *value);
                assert_eq!(exported["_url"], "u");
            }
        }
    }

    #[test]
    fn a_value_stays_one_cell_of_text_in_any_spreadsheet() {
        for (value, row) in [
            (json!("plain é"), "plain é,u"),
            (json!(null), ",u"),
            (json!(-1.5), "-1.5,u"),
            (json!(true), "true,u"),
            (json!(["x", 2]), r#""[""x"",2]",u"#),
            (json!("x,y"), "\"x,y\",u"),
            (json!("x\ny"), "\"x\ny\",u"),
            (json!("x\ry"), "\"x\ry\",u"),
            (json!("x;=1"), "\"x;=1\",u"),
            (json!("x\t=1"), "\"x\t=1\",\"u\""),
            (json!("=1+1"), "'=1+1,u"),
            (json!(" @SUM(1)"), "' @SUM(1),u"),
            (json!("－1"), "'－1,u"),
            (json!("\u{1b}[2J"), "\\u{1b}[2J,u"),
        ] {
            assert_eq!(export(Format::Csv, &[value]), format!("a,_url\n{row}\n"));
        }
        assert_eq!(export(Format::Csv, &[]), "a,_url\n");
    }

    #[test]
    fn each_style_says_how_many_cells_it_has_changed() {
        let values = [json!("-A2"), json!(-2), json!("é,\u{1b}")];
        for (format, style, expected) in [
            (Format::Csv, CsvStyle::Raw, "a,_url\n-A2,u\n-2,u\n\"é,\u{1b}\",u\n"),
            (Format::Csv, CsvStyle::Excel, "\u{feff}a,_url\r\n'-A2,u\r\n-2,u\r\n\"é,\\u{1b}\",u\r\n"),
            (Format::Tsv, CsvStyle::Safe, "a\t_url\n'-A2\tu\n-2\tu\n\"é,\\u{1b}\"\t\"u\"\n"),
            (Format::Tsv, CsvStyle::Raw, "a\t_url\n-A2\tu\n-2\tu\né,\u{1b}\tu\n"),
        ] {
            let (text, remark) = styled(format, style, &values);
            assert_eq!(text, expected);
            assert_eq!(remark.is_some_and(|remark| remark.starts_with("changed 2 cells")), style != CsvStyle::Raw);
        }
    }
}
