//! Parquet, with typed and nested columns, compressed by zstd.
//!
//! Rows are gathered in a [`RowGroup`] of bounded size, which is then written column by column.

mod row_group;
mod schema;

use std::io::{self, Write};

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use self::row_group::RowGroup;
use super::exporter::Exporter;
use crate::export::columns::Column;
use crate::export::record::as_object;
use crate::store::StoredRecord;

const ROW_GROUP_BYTES: usize = 24 << 20;

pub struct ParquetExporter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    columns: Vec<Column>,
    rows: RowGroup,
}

impl<W: Write + Send> ParquetExporter<W> {
    pub fn new(out: W, columns: Vec<Column>) -> io::Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
        let file =
            schema::of_columns(&columns).and_then(|schema| SerializedFileWriter::new(out, schema, properties.into()));
        Ok(Self { file: file.map_err(as_io_error)?, rows: RowGroup::new(&columns), columns })
    }

    fn write_rows(&mut self) -> Result<()> {
        let rows = std::mem::replace(&mut self.rows, RowGroup::new(&self.columns));
        let mut group = self.file.next_row_group()?;
        for leaf in rows.leaves {
            let Some(mut column) = group.next_column()? else { break };
            leaf.write_to(column.untyped())?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

impl<W: Write + Send> Exporter for ParquetExporter<W> {
    fn write(&mut self, record: &StoredRecord) -> io::Result<()> {
        self.rows.add_row(&self.columns, &as_object(record)?)?;
        if self.rows.bytes >= ROW_GROUP_BYTES {
            self.write_rows().map_err(as_io_error)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.rows.bytes > 0 {
            self.write_rows().map_err(as_io_error)?;
        }
        self.file.close().map(drop).map_err(as_io_error)
    }
}

/// Keeps the kind of an I/O error, by which a closed pipe is told.
fn as_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |error| *error),
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use serde_json::{Value, json};

    use super::*;
    use crate::export::column_type::ColumnType;
    use crate::export::format::tests::{column_of, run};

    #[test]
    fn nested_values_are_read_back_as_they_were() {
        let map = ColumnType::Map(Box::default());
        for (declared, values, expected) in [
            (ColumnType::Number, json!([1, null, 2.5]), "1.0 | null | 2.5"),
            (ColumnType::Unknown, json!([1, "é", [2]]), r#""1" | "é" | "[2]""#),
            (ColumnType::Unknown, json!([{}, null]), r#""{}" | null"#),
            (ColumnType::UnknownTime, json!(["1969-12-31", "2026-01-31"]), "1969-12-31 | 2026-01-31"),
            (
                ColumnType::Unknown,
                json!([[[1, null], [], null, [2]], [], null]),
                "[[1, null], [], null, [2]] | [] | null",
            ),
            (map, json!([{ "k": true, "l": null }, {}]), r#"{"k" -> true, "l" -> null} | {}"#),
            (
                ColumnType::Unknown,
                json!([[{ "b": ["x", "y"], "c": 1 }, null, { "c": 2 }]]),
                r#"[{b: ["x", "y"], c: 1}, null, {b: null, c: 2}]"#,
            ),
        ] {
            let values: &[Value] = values.as_array().unwrap();
            let mut out = Vec::new();
            run(Box::new(ParquetExporter::new(&mut out, vec![column_of(declared, values)]).unwrap()), values);
            let file = SerializedFileReader::new(bytes::Bytes::from(out)).unwrap();
            let rows = file.get_row_iter(None).unwrap();
            let found: Vec<_> = rows.map(|row| row.unwrap().into_columns()[0].1.to_string()).collect();
            assert_eq!(found.join(" | "), expected);
        }
    }
}
