//! The source file's JSON Schema, with which editors complete and check its keys.

use serde_json::{Map, Value, json};

use super::keys::{Key, ValueType};

/// The schema of a file with these keys. It is in draft 7, which the editors for TOML support.
pub fn document(keys: &[Key]) -> Value {
    let mut schema = table(keys);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "holdfast source file".into();
    schema
}

fn table(keys: &[Key]) -> Value {
    let mut properties = Map::new();
    for key in keys {
        let mut schema = of(key.value);
        schema["description"] = key.help.into();
        properties.insert(key.name.into(), schema);
    }
    let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn of(value: ValueType) -> Value {
    match value {
        ValueType::Text => json!({ "type": "string" }),
        ValueType::TextOrInteger => json!({ "type": ["string", "integer"] }),
        ValueType::Duration => json!({ "anyOf": [{ "type": "string" }, { "const": 0 }] }),
        ValueType::Share => json!({ "type": ["string", "integer"], "minimum": 0 }),
        ValueType::Flag => json!({ "type": "boolean" }),
        ValueType::Integer(least, i64::MAX) => json!({ "type": "integer", "minimum": least }),
        ValueType::Integer(least, most) => json!({ "type": "integer", "minimum": least, "maximum": most }),
        ValueType::Number => json!({ "type": "number" }),
        ValueType::OneOf(names) => json!({ "type": "string", "enum": names }),
        ValueType::Any => json!({}),
        ValueType::List(element) => json!({ "anyOf": [{ "type": "array", "items": of(*element) }, of(*element)] }),
        ValueType::Table(keys) => table(keys),
        ValueType::TextOrTable(keys) => json!({ "anyOf": [table(keys), of(ValueType::Text)] }),
        ValueType::Map(value) => json!({ "type": "object", "additionalProperties": of(*value) }),
        ValueType::MapWith(value, key) => {
            let mut schema = table(std::slice::from_ref(key));
            schema["additionalProperties"] = of(*value);
            schema
        }
        ValueType::MapOrStar(value) => json!({ "anyOf": [of(ValueType::Map(value)), { "const": "*" }] }),
    }
}
