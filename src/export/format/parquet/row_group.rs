//! Splitting nested values into flat columns, with Parquet's definition and repetition levels.

use std::io;

use jiff::civil::{DateTime, date};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use serde_json::Value;

use crate::export::column_type::{ColumnType, TimeKind, parse_time};
use crate::export::columns::Column;
use crate::export::format::exporter::records_changed;
use crate::export::record::as_text;
use crate::model::request_data::Object;

/// About what a value takes in memory, beside its text.
const BYTES_PER_VALUE: usize = 64;

/// The rows that have yet to be written, as one leaf for each primitive field of the schema.
pub struct RowGroup {
    pub leaves: Vec<Leaf>,
    /// About how much memory they take.
    pub bytes: usize,
}

/// The values of one primitive field. Only the list for its type is used.
#[derive(Clone, Default)]
pub struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    flags: Vec<bool>,
    days: Vec<i32>,
    integers: Vec<i64>,
    numbers: Vec<f64>,
    texts: Vec<ByteArray>,
}

/// Where a value is in its row.
#[derive(Clone, Copy, Default)]
struct Levels {
    /// How many of the optional and repeated fields above it are there.
    definition: i16,
    /// The depth of the list in which it starts a new element, or 0 if it starts the row.
    repetition: i16,
    /// How many lists it is in.
    depth: i16,
}

impl Levels {
    fn defined(self) -> Self {
        Self { definition: self.definition + 1, ..self }
    }

    /// The levels of a list's element.
    fn of_element(self, index: usize) -> Self {
        let depth = self.depth + 1;
        Self { definition: self.definition + 2, repetition: if index == 0 { self.repetition } else { depth }, depth }
    }
}

impl RowGroup {
    pub fn new(columns: &[Column]) -> Self {
        let count = columns.iter().map(|column| column.kind.leaf_count()).sum();
        Self { leaves: vec![Leaf::default(); count], bytes: 0 }
    }

    pub fn add_row(&mut self, columns: &[Column], row: &Object) -> io::Result<()> {
        let members = columns.iter().map(|column| (&column.name, &column.kind));
        self.add_members(0, members, row, Levels::default())
    }

    fn add_members<'a>(
        &mut self,
        mut leaf: usize,
        members: impl Iterator<Item = (&'a String, &'a ColumnType)>,
        object: &Object,
        levels: Levels,
    ) -> io::Result<()> {
        for (name, kind) in members {
            self.add(leaf, kind, object.get(name).unwrap_or_default(), levels)?;
            leaf += kind.leaf_count();
        }
        Ok(())
    }

    /// Adds a value to the leaves of its type, of which `leaf` is the first.
    fn add(&mut self, leaf: usize, kind: &ColumnType, value: &Value, levels: Levels) -> io::Result<()> {
        match (kind, value) {
            (_, Value::Null) => self.add_absence(leaf, kind, levels),
            (ColumnType::List(_), Value::Array(values)) if values.is_empty() => {
                self.add_absence(leaf, kind, levels.defined());
            }
            (ColumnType::Map(_), Value::Object(entries)) if entries.is_empty() => {
                self.add_absence(leaf, kind, levels.defined());
            }
            (ColumnType::List(element), Value::Array(values)) => {
                for (index, value) in values.iter().enumerate() {
                    self.add(leaf, element, value, levels.of_element(index))?;
                }
            }
            (ColumnType::Map(element), Value::Object(entries)) => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    self.add_primitive(leaf, &ColumnType::Text, &key.as_str().into(), levels.of_element(index))?;
                    self.add(leaf + 1, element, value, levels.of_element(index))?;
                }
            }
            (ColumnType::Record(members), Value::Object(object)) if !members.is_empty() => {
                self.add_members(leaf, members.iter().map(|(name, kind)| (name, kind)), object, levels.defined())?;
            }
            _ => self.add_primitive(leaf, kind, value, levels.defined())?,
        }
        Ok(())
    }

    fn add_absence(&mut self, first: usize, kind: &ColumnType, levels: Levels) {
        for leaf in &mut self.leaves[first..][..kind.leaf_count()] {
            leaf.add_levels(levels);
            self.bytes += size_of::<[i16; 2]>();
        }
    }

    fn add_primitive(&mut self, leaf: usize, kind: &ColumnType, value: &Value, levels: Levels) -> io::Result<()> {
        let leaf = &mut self.leaves[leaf];
        leaf.add_levels(levels);
        self.bytes += BYTES_PER_VALUE + leaf.add_value(kind, value).ok_or_else(records_changed)?;
        Ok(())
    }
}

impl Leaf {
    fn add_levels(&mut self, levels: Levels) {
        self.definitions.push(levels.definition);
        self.repetitions.push(levels.repetition);
    }

    /// Returns the length of the value's text, or `None` if it is not of this type.
    fn add_value(&mut self, kind: &ColumnType, value: &Value) -> Option<usize> {
        match kind {
            ColumnType::Bool => self.flags.push(value.as_bool()?),
            ColumnType::Integer | ColumnType::LargeInteger => self.integers.push(value.as_i64()?),
            ColumnType::Number => self.numbers.push(value.as_f64()?),
            ColumnType::Time(kind) => {
                let (_, time) = parse_time(value.as_str()?).filter(|(found, _)| found == kind)?;
                let since_epoch = time.duration_since(DateTime::from(date(1970, 1, 1)));
                if *kind == TimeKind::Date {
                    self.days.push((since_epoch.as_hours() / 24).try_into().ok()?);
                } else {
                    self.integers.push(since_epoch.as_micros().try_into().ok()?);
                }
            }
            ColumnType::UnknownTime | ColumnType::List(_) | ColumnType::Map(_) => return None,
            ColumnType::Record(members) if !members.is_empty() => return None,
            ColumnType::Unknown | ColumnType::Text | ColumnType::Record(_) => {
                let text = as_text(value);
                self.texts.push(text.as_ref().into());
                return Some(text.len());
            }
        }
        Some(0)
    }

    pub fn write_to(self, column: &mut ColumnWriter<'_>) -> parquet::errors::Result<usize> {
        let definitions = Some(&self.definitions[..]);
        let repetitions = Some(&self.repetitions[..]);
        match column {
            ColumnWriter::BoolColumnWriter(out) => out.write_batch(&self.flags, definitions, repetitions),
            ColumnWriter::Int32ColumnWriter(out) => out.write_batch(&self.days, definitions, repetitions),
            ColumnWriter::Int64ColumnWriter(out) => out.write_batch(&self.integers, definitions, repetitions),
            ColumnWriter::DoubleColumnWriter(out) => out.write_batch(&self.numbers, definitions, repetitions),
            ColumnWriter::ByteArrayColumnWriter(out) => out.write_batch(&self.texts, definitions, repetitions),
            _ => Err(io::Error::other("a bug in holdfast has given a column an unknown type").into()),
        }
    }
}
