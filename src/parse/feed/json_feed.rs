//! The entries of a JSON Feed.

use serde_json::Value;
use url::Url;

use super::entry::Entry;
use super::text;
use crate::parse::bounded::Limits;
use crate::parse::json;

pub fn entries(text: &str, limits: Limits) -> Result<Vec<Entry>, String> {
    let feed = json::whole(text).map_err(|error| json::describe_error(&error))?;
    let is_feed = feed["version"].as_str().is_some_and(|version| version.contains("jsonfeed.org/version/1"));
    match feed["items"].as_array() {
        Some(items) if is_feed => items.iter().map(|item| entry(item, limits)).collect(),
        _ => Err("it lacks the `version` or `items` of a JSON Feed; for other JSON set `format = \"json\"`".into()),
    }
}

fn entry(item: &Value, limits: Limits) -> Result<Entry, String> {
    if !item.is_object() {
        return Err("one of its items is not an object".into());
    }
    let member = |name: &str| scalar(&item[name]).map_err(|why| format!("an item's `{name}` {why}"));
    let mut summary = member("summary")?;
    if summary.is_none() {
        summary = member("content_text")?;
    }
    if summary.is_none()
        && let Some(html) = member("content_html")?
    {
        summary = Some(text::of_html(&html, limits)?);
    }
    let links = [&item["url"], &item["external_url"], &item["attachments"][0]["url"]];
    let link = links.into_iter().filter_map(Value::as_str).map(str::trim).find(|link| !link.is_empty());
    Ok(Entry {
        id: member("id")?,
        link: link.map(|link| Url::parse(link).map_or_else(|_| link.into(), String::from)),
        other_link: None,
        title: member("title")?,
        summary,
        dates: [member("date_published")?, member("date_modified")?].into_iter().flatten().collect(),
    })
}

/// Reads a member as text. Generators write numbers where strings belong, and `false` for nothing.
fn scalar(value: &Value) -> Result<Option<String>, &'static str> {
    match value {
        Value::Null | Value::Bool(false) => Ok(None),
        Value::String(text) => Ok(Some(text.clone())),
        // Only a number that was rounded is printed with an exponent.
        Value::Number(number) if !number.to_string().contains('e') => Ok(Some(number.to_string())),
        _ => Err("is not text; read the feed with `format = \"json\"`"),
    }
}
