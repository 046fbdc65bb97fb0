//! The values of a record, an item or a message, each shown whole.

use serde_json::{Value, json};

/// The name and the text of each field. A value that is a web address is marked, so that it can be a link.
pub fn whole_fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Vec<Value> {
    let describe = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(format!("{other:#}")),
        };
        let is_json = value.is_array() || value.is_object();
        json!({ "name": name, "text": text, "is_json": is_json, "is_link": value.as_str().is_some_and(is_web_address) })
    };
    fields.into_iter().map(describe).collect()
}

fn is_web_address(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://")) && !text.contains(char::is_whitespace)
}
