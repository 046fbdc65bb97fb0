//! JSON Lines: one object on each line.

use std::io::{self, Write};

use super::exporter::Exporter;
use crate::export::record::as_json;
use crate::model::text::plain_json;
use crate::store::StoredRecord;

pub struct JsonLinesExporter<W> {
    out: W,
}

impl<W: Write> JsonLinesExporter<W> {
    pub fn new(out: W) -> Self {
        Self { out }
    }
}

impl<W: Write> Exporter for JsonLinesExporter<W> {
    fn write(&mut self, record: &StoredRecord) -> io::Result<()> {
        writeln!(self.out, "{}", plain_json(&as_json(record)))
    }
}
