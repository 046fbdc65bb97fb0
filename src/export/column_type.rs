//! The type of a column, for the formats that have types.
//!
//! It starts as what the rules declare, and is widened until every value fits. Any value fits [`ColumnType::Text`].

use jiff::civil::{Date, DateTime};
use serde_json::{Map, Value};

use crate::source::{Each, Field, FieldType};

/// The largest integer that a floating-point number holds exactly.
const MAX_EXACT: u64 = 1 << 53;
/// An object with more names than this is a map from ids to values, and no record.
const MAX_MEMBERS: usize = 200;
const MAX_LEAVES: usize = 1000;
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ColumnType {
    /// It has had no value yet. It is written as text.
    #[default]
    Unknown,
    /// It is declared as a date, and has had no value to show which kind. It is written as a date.
    UnknownTime,
    Time(TimeKind),
    Bool,
    Integer,
    /// Integers of which some are too large for [`Self::Number`].
    LargeInteger,
    Number,
    /// Strings as they are, and any other value as JSON.
    Text,
    List(Box<Self>),
    /// From text to values of this type.
    Map(Box<Self>),
    Record(Vec<(String, Self)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeKind {
    Date,
    /// A date and a time of day in no known zone.
    Local,
    Utc,
}

/// Reads the value of a `date` field. A time in UTC is given as its clock shows it.
pub fn parse_time(text: &str) -> Option<(TimeKind, DateTime)> {
    if let Ok(date) = text.parse::<Date>()
        && date.to_string() == text
    {
        return Some((TimeKind::Date, date.into()));
    }
    let (kind, clock) = text.strip_suffix('Z').map_or((TimeKind::Local, text), |clock| (TimeKind::Utc, clock));
    // The parser would pass over an offset or a zone.
    if !clock.split_once('T')?.1.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)) {
        return None;
    }
    let time: DateTime = clock.parse().ok()?;
    // No format keeps less than a microsecond.
    (time.subsec_nanosecond() % 1000 == 0).then_some((kind, time))
}

impl ColumnType {
    pub fn of_field(field: &Field) -> Self {
        let one = match (&field.each, field.kind) {
            (Some(Each::Entry(pair)), _) => return Self::Map(Self::of_field(&pair[1]).into()),
            (Some(Each::Record(fields)), _) => {
                let members = fields.iter().map(|field| (field.name.clone(), Self::of_field(field)));
                return Self::List(Self::Record(members.collect()).into());
            }
            (None, FieldType::Integer) => Self::Integer,
            (None, FieldType::Number) => Self::Number,
            (None, FieldType::Bool) => Self::Bool,
            (None, FieldType::Date) => Self::UnknownTime,
            // Even a text field gives booleans, if it reads an attribute such as `disabled`.
            (None, _) => Self::Unknown,
        };
        if field.is_list { Self::List(one.into()) } else { one }
    }

    /// How many primitive fields it has. A record without members counts as text.
    pub fn leaf_count(&self) -> usize {
        match self {
            Self::List(element) => element.leaf_count(),
            Self::Map(element) => 1 + element.leaf_count(),
            Self::Record(members) => members.iter().map(|(_, kind)| kind.leaf_count()).sum::<usize>().max(1),
            _ => 1,
        }
    }

    /// Makes it text if it has too many fields in all. Each would be written for every row.
    pub fn limit_size(&mut self) {
        if self.leaf_count() > MAX_LEAVES {
            *self = Self::Text;
        }
    }

    /// Changes the type as little as it can, so that this value fits too.
    pub fn widen(&mut self, value: &Value) {
        self.widen_at(0, value);
    }

    fn widen_at(&mut self, depth: usize, value: &Value) {
        if *self == Self::Unknown {
            *self = Self::outline_of(value);
        }
        match (&mut *self, value) {
            (_, Value::Null) | (Self::Text, _) | (Self::Bool, Value::Bool(_)) => {}
            _ if depth >= MAX_DEPTH => *self = Self::Text,
            (Self::Integer | Self::LargeInteger | Self::Number, Value::Number(number)) => {
                *self = self.with_number(number);
            }
            (Self::UnknownTime | Self::Time(_), Value::String(text)) => *self = self.with_time(text),
            (Self::List(element), Value::Array(values)) => {
                for value in values {
                    element.widen_at(depth + 1, value);
                }
            }
            (Self::Map(element), Value::Object(entries)) => {
                for value in entries.values() {
                    element.widen_at(depth + 1, value);
                }
            }
            (Self::Record(members), Value::Object(object)) => {
                if !widen_members(members, depth + 1, object) {
                    *self = Self::Text;
                }
            }
            _ => *self = Self::Text,
        }
    }

    /// The narrowest type of a value's kind.
    fn outline_of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::Text,
            Value::Array(_) => Self::List(Box::default()),
            Value::Object(_) => Self::Record(Vec::new()),
        }
    }

    fn with_number(&self, number: &serde_json::Number) -> Self {
        match (self, number.as_i64()) {
            (_, Some(integer)) if integer.unsigned_abs() <= MAX_EXACT => self.clone(),
            (Self::Integer | Self::LargeInteger, Some(_)) => Self::LargeInteger,
            (Self::Integer | Self::Number, None) if number.is_f64() => Self::Number,
            _ => Self::Text,
        }
    }

    fn with_time(&self, text: &str) -> Self {
        match parse_time(text) {
            Some((kind, _)) if *self == Self::UnknownTime || *self == Self::Time(kind) => Self::Time(kind),
            _ => Self::Text,
        }
    }
}

/// Returns `false` if there are too many members for a record.
fn widen_members(members: &mut Vec<(String, ColumnType)>, depth: usize, object: &Map<String, Value>) -> bool {
    for (name, value) in object {
        let index = members.iter().position(|(known, _)| known == name).unwrap_or(members.len());
        if index == MAX_MEMBERS {
            return false;
        }
        if index == members.len() {
            members.push((name.clone(), ColumnType::Unknown));
        }
        members[index].1.widen_at(depth, value);
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ColumnType::{Bool, Integer, LargeInteger, List, Number, Record, Text, Time, Unknown, UnknownTime};
    use super::*;

    #[test]
    fn a_type_is_the_narrowest_that_loses_nothing() {
        let large = 1_u64 << 60;
        let record = Record(vec![("a".into(), Number), ("b".into(), List(Text.into()))]);
        for (declared, values, expected) in [
            (Unknown, json!([null]), Unknown),
            (Unknown, json!([null, true]), Bool),
            (Unknown, json!([1, 2]), Integer),
            (Number, json!([1, 2]), Number),
            (Unknown, json!([1, 2.5]), Number),
            (Unknown, json!([1, large]), LargeInteger),
            (Unknown, json!([large, 2.5]), Text),
            (Unknown, json!([2.5, large]), Text),
            (Unknown, json!([u64::MAX]), Text),
            (Unknown, json!([1, "1"]), Text),
            (Unknown, json!(["2026-01-31"]), Text),
            (UnknownTime, json!(["2026-01-31"]), Time(TimeKind::Date)),
            (UnknownTime, json!(["2026-01-31T08:00:00"]), Time(TimeKind::Local)),
            (UnknownTime, json!(["2026-01-31T08:00:00.5Z"]), Time(TimeKind::Utc)),
            (UnknownTime, json!(["2026-01-31", "2026-01-31T08:00:00Z"]), Text),
            (UnknownTime, json!(["2026-01-31 10:00"]), Text),
            (UnknownTime, json!(["2026-01-31T10:00:00+02:00"]), Text),
            (Unknown, json!([{ "a": 1 }, { "a": 0.5, "b": ["x"] }]), record),
            (Unknown, json!([[1], { "a": 1 }]), Text),
        ] {
            let mut found = declared;
            for value in values.as_array().unwrap() {
                found.widen(value);
            }
            assert_eq!(found, expected, "{values}");
        }
    }
}
