//! JSON: one array of objects.

use std::io::{self, Write};

use super::exporter::Exporter;
use crate::export::record::as_json;
use crate::model::text::plain_json;
use crate::store::StoredRecord;

pub struct JsonExporter<W> {
    out: W,
    /// What comes before the next record.
    separator: &'static str,
}

impl<W: Write> JsonExporter<W> {
    pub fn new(out: W) -> Self {
        Self { out, separator: "\n" }
    }
}

impl<W: Write> Exporter for JsonExporter<W> {
    fn start(&mut self) -> io::Result<()> {
        self.out.write_all(b"[")
    }

    fn write(&mut self, record: &StoredRecord) -> io::Result<()> {
        write!(self.out, "{}{}", self.separator, plain_json(&as_json(record)))?;
        self.separator = ",\n";
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.out.write_all(b"\n]\n")
    }
}
