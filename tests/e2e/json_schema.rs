//! Checking JSON against the schemas that holdfast publishes. It knows only the keywords that those use.

use serde_json::{Map, Value};

/// Whether a value matches a schema, whose references point into `document`.
///
/// It is stricter than the standard in one way: an object may have an undeclared member only if the schema says so.
pub fn conforms(value: &Value, schema: &Value, document: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return conforms(value, document.pointer(&reference[1..]).unwrap(), document);
    }
    if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return choices.iter().any(|choice| conforms(value, &merged(schema, choice), document));
    }
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let fits_parts = match value {
        Value::Object(members) => has_its_members(members, schema, document),
        Value::Array(items) => items.iter().all(|item| conforms(item, &schema["items"], document)),
        _ => true,
    };
    fits_parts
        && types.iter().any(|name| name.as_str().is_none_or(|name| has_type(value, name)))
        && schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value))
        && schema.get("const").is_none_or(|constant| constant == value)
        && schema["minimum"].as_f64().zip(value.as_f64()).is_none_or(|(least, number)| number >= least)
        && schema["maximum"].as_f64().zip(value.as_f64()).is_none_or(|(most, number)| number <= most)
        && *schema != false
}

/// One of a schema's choices, with the members that the schema declares for all of them.
fn merged(schema: &Value, choice: &Value) -> Value {
    let mut choice = choice.clone();
    for (name, member) in schema["properties"].as_object().into_iter().flatten() {
        choice["properties"][name] = member.clone();
    }
    choice
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || name == "integer" && !number.is_f64(),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn has_its_members(members: &Map<String, Value>, schema: &Value, document: &Value) -> bool {
    let mut required = schema["required"].as_array().into_iter().flatten();
    let is_allowed = |(name, value): (&String, &Value)| match schema["properties"]
        .get(name)
        .or(schema.get("additionalProperties"))
    {
        Some(member) => conforms(value, member, document),
        None => schema["properties"].is_null(),
    };
    required.all(|name| members.contains_key(name.as_str().unwrap())) && members.iter().all(is_allowed)
}
