//! The formats of an export. To add one, write an [`Exporter`] in a file here, and name it in [`Format`].

mod csv;
mod exporter;
mod json;
mod json_lines;

use std::io::Write;
use std::path::Path;

use strum::VariantArray;

use self::exporter::Exporter;
use super::columns::Column;

const BINARY_EXTENSIONS: &str = "7z br bz2 db gz lz4 ods parquet pdf sqlite tar tgz wacz warc xls xlsx xz zip zst";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::VariantArray, schemars::JsonSchema,
)]
#[schemars(rename = "ExportFormat", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Jsonl,
    Json,
    Csv,
}

impl Format {
    /// The file extensions that imply the format, with the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Jsonl => &["jsonl", "ndjson", "jsonlines", "jl", ""],
            Self::Json => &["json"],
            Self::Csv => &["csv"],
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/x-ndjson",
            Self::Json => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
        }
    }

    /// Makes the format's exporter. `columns` may scan the records, so only a format that needs them calls it.
    pub(super) fn exporter<'a, E>(
        self,
        out: impl Write + 'a,
        columns: impl FnOnce() -> Result<Vec<Column>, E>,
    ) -> Result<Box<dyn Exporter + 'a>, E> {
        Ok(match self {
            Self::Jsonl => Box::new(json_lines::JsonLinesExporter::new(out)),
            Self::Json => Box::new(json::JsonExporter::new(out)),
            Self::Csv => Box::new(csv::CsvExporter::new(out, columns()?)),
        })
    }

    /// The format that a file's extension implies. `None` if holdfast does not write that format.
    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = extension_of(path);
        Self::VARIANTS.iter().copied().find(|format| format.extensions().contains(&extension.as_str()))
    }

    /// Whether a file's extension implies a binary format, which no `--format` could match.
    pub fn is_binary_name(path: &Path) -> bool {
        Self::of_file(path).is_none() && BINARY_EXTENSIONS.split(' ').any(|known| known == extension_of(path))
    }
}

fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::time::Timestamp;
    use crate::store::StoredRecord;

    /// Exports records that have these fields. The only column is `a`, before `_url`.
    fn export(format: Format, records: &[Value]) -> String {
        let columns = ["a", "_url"].map(|name| Column { name: name.into(), kind: None });
        let mut out = Vec::new();
        let mut exporter = format.exporter(&mut out, || Ok::<_, ()>(columns.into())).unwrap();
        exporter.start().unwrap();
        for fields in records {
            let fields = fields.to_string();
            exporter
                .write(&StoredRecord { url: "u".into(), rule: None, fetched_at: Timestamp(0), fields, seen: None })
                .unwrap();
        }
        exporter.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn json_is_well_formed_with_any_number_of_records() {
        for records in [vec![], vec![json!({})], vec![json!({ "a": "\u{1b}\n" }), json!({ "a": [1] })]] {
            let array: Vec<Value> = serde_json::from_str(&export(Format::Json, &records)).unwrap();
            let lines = export(Format::Jsonl, &records);
            assert_eq!(
                lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect::<Vec<_>>(),
                array
            );
            assert_eq!(array.len(), records.len());
            for (exported, fields) in array.iter().zip(&records) {
                assert_eq!(exported["a"], fields["a"]);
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
            assert_eq!(export(Format::Csv, &[json!({ "a": value })]), format!("a,_url\n{row}\n"));
        }
        assert_eq!(export(Format::Csv, &[]), "a,_url\n");
    }

    #[test]
    fn a_name_gives_a_format_only_if_that_is_written() {
        for (name, format) in [
            ("a.CSV", Some(Format::Csv)),
            ("a.csv.json", Some(Format::Json)),
            ("a.ndjson", Some(Format::Jsonl)),
            ("v1.2/records", Some(Format::Jsonl)),
            ("-", Some(Format::Jsonl)),
            ("a.wacz", None),
            ("a.md", None),
            ("a.jsonl.zst", None),
            ("a.cvs", None),
        ] {
            assert_eq!(Format::of_file(name.as_ref()), format, "{name}");
        }
    }
}
