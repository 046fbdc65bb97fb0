//! A record as an export shows it: its fields, and then where and when it was read.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::{Map, Value};

use crate::store::StoredRecord;

pub const PROVENANCE: [&str; 3] = ["_url", "_rule", "_fetched_at"];
/// The field that says why a list entry is dead.
pub const ERROR: &str = "_error";
pub const SEEN: [&str; 2] = ["_first_seen", "_last_seen"];

/// A record's fields and its provenance, as a JSON object. The stored fields need no parsing, since none can have one
/// of the added names.
pub fn as_json(StoredRecord { url, rule, fetched_at, fields, seen }: &StoredRecord) -> String {
    let provenance = [url.as_str().into(), rule.as_deref().into(), Value::from(fetched_at.to_string())];
    let seen = seen.iter().flatten().map(|time| time.to_string().into());
    let mut json = String::from(fields.strip_suffix('}').unwrap_or(fields));
    for (name, value) in PROVENANCE.into_iter().zip(provenance).chain(SEEN.into_iter().zip(seen)) {
        let comma = if json == "{" { "" } else { "," };
        let _infallible = write!(json, "{comma}\"{name}\":{value}");
    }
    json + "}"
}

pub fn as_object(record: &StoredRecord) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(&as_json(record))
}

/// A value as the text of a cell: a string as it is, nothing for null, and any other as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}
