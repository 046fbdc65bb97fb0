//! The Parquet schema of some columns. Every value may be null.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use crate::export::column_type::{ColumnType, TimeKind};
use crate::export::columns::Column;

pub fn of_columns(columns: &[Column]) -> Result<TypePtr> {
    let fields = columns.iter().map(|column| field(&column.name, &column.kind)).collect::<Result<_>>()?;
    Type::group_type_builder("record").with_fields(fields).build().map(Arc::new)
}

fn field(name: &str, kind: &ColumnType) -> Result<TypePtr> {
    let optional = |physical, logical| primitive(name, Repetition::OPTIONAL, physical, logical);
    match kind {
        ColumnType::Bool => optional(Physical::BOOLEAN, None),
        ColumnType::Integer | ColumnType::LargeInteger => optional(Physical::INT64, None),
        ColumnType::Number => optional(Physical::DOUBLE, None),
        ColumnType::UnknownTime | ColumnType::Time(TimeKind::Date) => {
            optional(Physical::INT32, Some(LogicalType::Date))
        }
        ColumnType::Time(kind) => {
            optional(Physical::INT64, Some(LogicalType::timestamp(*kind == TimeKind::Utc, TimeUnit::MICROS)))
        }
        ColumnType::List(element) => {
            let rows = group("list", Repetition::REPEATED, None, vec![field("element", element)?])?;
            group(name, Repetition::OPTIONAL, Some(LogicalType::List), vec![rows])
        }
        ColumnType::Map(element) => {
            let key = primitive("key", Repetition::REQUIRED, Physical::BYTE_ARRAY, Some(LogicalType::String))?;
            let rows = group("key_value", Repetition::REPEATED, None, vec![key, field("value", element)?])?;
            group(name, Repetition::OPTIONAL, Some(LogicalType::Map), vec![rows])
        }
        ColumnType::Record(members) if !members.is_empty() => {
            let fields = members.iter().map(|(name, kind)| field(name, kind)).collect::<Result<_>>()?;
            group(name, Repetition::OPTIONAL, None, fields)
        }
        // Parquet has no group without fields.
        ColumnType::Unknown | ColumnType::Text | ColumnType::Record(_) => {
            optional(Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
    }
}

fn primitive(name: &str, repetition: Repetition, physical: Physical, logical: Option<LogicalType>) -> Result<TypePtr> {
    let builder = Type::primitive_type_builder(name, physical);
    builder.with_repetition(repetition).with_logical_type(logical).build().map(Arc::new)
}

fn group(name: &str, repetition: Repetition, logical: Option<LogicalType>, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let builder = Type::group_type_builder(name).with_fields(fields);
    builder.with_repetition(repetition).with_logical_type(logical).build().map(Arc::new)
}
