//! Asking for a page again with another counter or cursor, in its query or in its body.

use serde_json::Value;

use crate::extract::context::PageContext;
use crate::model::request_data::{NewRequest, Payload};
use crate::source::Slot;

const NO_BODY: &str = "`body` needs a start URL with `json` or `form`";

/// What the request has in the slot.
fn value_in(context: &PageContext<'_>, slot: &Slot) -> Result<Option<Value>, String> {
    match (slot, &context.data.payload) {
        (Slot::Param(name), _) => {
            let pair = context.url.as_url().query_pairs().find(|(key, _)| key == name);
            Ok(pair.map(|(_, value)| value.as_ref().into()))
        }
        (Slot::Body(pointer), Some(Payload::Json(body) | Payload::Form(body))) => Ok(body.pointer(pointer).cloned()),
        (Slot::Body(_), None) => Err(NO_BODY.into()),
    }
}

/// Whether the request has nothing in the slot.
pub fn is_empty(context: &PageContext<'_>, slot: &Slot) -> bool {
    matches!(value_in(context, slot), Ok(None | Some(Value::Null)))
}

/// The request's counter. An empty slot stands for `first`.
pub fn counter(context: &PageContext<'_>, slot: &Slot, first: i64) -> Result<i64, String> {
    let number = match value_in(context, slot)? {
        None | Some(Value::Null) => Some(first),
        Some(value) => value.as_i64().or_else(|| value.as_str()?.parse().ok()),
    };
    number.ok_or_else(|| "the request's counter is not a number".into())
}

/// The request with this counter, written as text if its own is.
pub fn with_counter(context: &PageContext<'_>, rule: &str, slot: &Slot, number: i64) -> Result<NewRequest, String> {
    let is_text = value_in(context, slot)?.is_some_and(|value| value.is_string());
    with_value(context, rule, slot, &if is_text { number.to_string().into() } else { number.into() })
}

/// The request with a header's cursor in the slot. It goes in as a number if the slot has one now.
pub fn with_text(context: &PageContext<'_>, rule: &str, slot: &Slot, text: String) -> Result<NewRequest, String> {
    let is_number = value_in(context, slot)?.is_some_and(|value| value.is_number());
    match text.parse::<i64>() {
        Ok(number) if is_number => with_value(context, rule, slot, &number.into()),
        _ => with_value(context, rule, slot, &text.into()),
    }
}

/// The request with this counter or cursor in the slot.
pub fn with_value(context: &PageContext<'_>, rule: &str, slot: &Slot, value: &Value) -> Result<NewRequest, String> {
    let mut url = context.url.clone();
    let mut payload = context.data.payload.clone();
    match (slot, &mut payload) {
        (Slot::Param(name), _) => {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            let changed = with_parameter(url.as_url(), name, &text);
            url = context.resolve_for(changed.as_str(), Some(rule)).ok_or("the result is not a valid URL")?;
        }
        (Slot::Body(pointer), Some(Payload::Json(body) | Payload::Form(body))) => put(body, pointer, value.clone())?,
        (Slot::Body(_), None) => return Err(NO_BODY.into()),
    }
    Ok(NewRequest { data: context.data.with_payload(payload), ..context.new_request(url, Some(rule)) })
}

/// Sets one query parameter. The others keep their order and their spelling.
fn with_parameter(url: &url::Url, name: &str, value: &str) -> url::Url {
    let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let is_it = |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key == name);
    let mut pairs: Vec<_> = url.query().unwrap_or("").split('&').filter(|pair| !pair.is_empty()).collect();
    let at = pairs.iter().position(is_it);
    let spelling = match at {
        Some(at) => pairs[at].split('=').next().unwrap_or("").into(),
        None => encode(name),
    };
    let pair = format!("{spelling}={}", encode(value));
    match at {
        Some(at) => pairs[at] = &pair,
        None => pairs.push(&pair),
    }
    let mut url = url.clone();
    url.set_query(Some(&pairs.join("&")));
    url
}

/// Sets the value at a JSON pointer, and creates any objects that are missing on the way.
fn put(body: &mut Value, pointer: &str, value: Value) -> Result<(), String> {
    let slot = pointer.split('/').skip(1).try_fold(body, |parent, name| match parent {
        Value::Array(values) => values.get_mut(name.parse::<usize>().ok()?),
        Value::Object(_) | Value::Null => Some(&mut parent[name.replace("~1", "/").replace("~0", "~")]),
        _ => None,
    });
    *slot.ok_or_else(|| format!("{pointer} cannot be set in the request's body"))? = value;
    Ok(())
}
