//! Converting one match of a field to its type. Text that does not convert is an error, and never a guess.

use jiff::civil::{Date, DateTime};
use jiff::fmt::{rfc2822, strtime};
use serde_json::Value;

use super::column::ColumnFacts;
use super::context::PageContext;
use super::number::{self, NumberContext};
use super::select::Node;
use crate::model::text::clip;
use crate::model::url::{fragment, route};
use crate::parse::markdown::{Style, Writer};
use crate::parse::tree::{NodeRef, inner_html};
use crate::parse::{address, dom, json};
use crate::source::{Field, FieldType, Take};

/// The zone names that are accepted in an e-mail date. RFC 5322 takes any other for UTC, which is wrong for `CEST`.
const ZONES: [&str; 12] = ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];
/// HTML's attributes that are true if they are there, whatever their value.
const BOOLEAN_ATTRIBUTES: &str = "allowfullscreen async autofocus autoplay checked controls default defer disabled \
                                  formnovalidate hidden inert ismap itemscope loop multiple muted nomodule novalidate open \
                                  playsinline readonly required reversed selected";

/// What one match of a field gives.
pub enum MatchValue {
    Value(Value),
    /// The match fits `null_if`. That is a valid value, even for a required field.
    Null,
    /// The match has no text.
    Blank,
}

impl MatchValue {
    pub fn value(&self) -> Option<&Value> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// Reads the matches of one field.
pub struct ValueReader<'a, 'c> {
    pub field: &'a Field,
    pub context: &'a PageContext<'a>,
    pub numbers: &'a NumberContext<'c>,
    pub column: &'a ColumnFacts<'c>,
}

impl ValueReader<'_, '_> {
    /// Reads an element that the field's selector has matched, or the attribute of it that the selector names.
    pub fn read_element(&self, element: &NodeRef<'_>, with_hidden_text: bool) -> Result<MatchValue, String> {
        let field = self.field;
        let Some(name) = field.select.attribute() else {
            let node = if field.select.take == Take::OwnText { Node::OwnText } else { Node::Element };
            return self.read(&node(*element), with_hidden_text);
        };
        let value = Node::attribute_of(element, name);
        let is_boolean = matches!(field.kind, FieldType::Bool | FieldType::Text)
            && field.regex.is_none()
            && BOOLEAN_ATTRIBUTES.split(' ').any(|boolean| boolean == name);
        match value {
            _ if is_boolean => Ok(MatchValue::Value(value.is_some().into())),
            Some(flag) if field.kind == FieldType::Bool && flag.text().is_none() && self.column.is_a_bare_flag() => {
                Ok(MatchValue::Value(true.into()))
            }
            Some(value) => self.read(&value, false),
            None => Ok(MatchValue::Blank),
        }
    }

    pub fn read(&self, node: &Node<'_>, with_hidden_text: bool) -> Result<MatchValue, String> {
        let field = self.field;
        let text = match (field.kind, node) {
            (_, Node::Json(Value::Null)) => None,
            (FieldType::Json, Node::Json(value)) => return Ok(MatchValue::Value((*value).clone())),
            (_, Node::Json(Value::Number(number)))
                if number.is_f64() && number.as_f64().is_some_and(|number| number.abs() >= 9e18) =>
            {
                return Err("it is a number with too many digits to be read exactly".into());
            }
            (_, Node::Json(Value::Array(_))) => return Err("it is a list; set `all = true`".into()),
            (_, Node::Json(Value::Object(_))) => {
                return Err("it is an object; select inside it, or set `type = \"json\"`".into());
            }
            (FieldType::Html, Node::Element(element)) if element.is_element() => {
                Some(inner_html(element).trim().to_owned()).filter(|html| !html.is_empty())
            }
            (FieldType::Html, Node::Json(Value::String(html))) => Some(html.clone()),
            (FieldType::Markdown, Node::Element(element)) if element.is_element() => self.markdown(*element),
            (FieldType::Markdown, Node::Json(Value::String(html)) | Node::Attribute(html)) => {
                let fragment = dom::parse_within(html, self.context.source.fetch.limits());
                self.markdown(fragment.map_err(|failure| failure.detail)?.root())
            }
            (FieldType::Url | FieldType::File, _) => {
                node.href().or_else(|| node.text().filter(|text| text.contains("://") || field.regex.is_some()))
            }
            (_, Node::Element(element)) if with_hidden_text => {
                Some(dom::text_with_hidden(element)).filter(|text| !text.is_empty())
            }
            _ => node.text(),
        };
        let Some(whole) = text else { return Ok(MatchValue::Blank) };
        if field.null_if.as_ref().is_some_and(|pattern| pattern.matches(&whole)) {
            return Ok(MatchValue::Null);
        }
        let captured = field.regex.as_ref().map_or(Some(&*whole), |regex| regex.capture(&whole));
        let Some(text) = captured.map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(MatchValue::Blank);
        };
        let value = match field.kind {
            FieldType::Text | FieldType::Html | FieldType::Markdown => Ok(text.into()),
            FieldType::Integer | FieldType::Number => number::read(field, node, text, self.numbers),
            FieldType::Url | FieldType::File => self.url(node, text),
            FieldType::Date => date(text, &field.formats),
            FieldType::Bool => boolean(text),
            FieldType::Json => self.json(text),
        };
        value.map(MatchValue::Value).map_err(|why| format!("cannot use \"{}\": {why}", clip(text, 60)))
    }

    fn markdown(&self, element: NodeRef<'_>) -> Option<String> {
        let resolve = |href: &str| self.context.absolute(href);
        let writer = Writer { style: Style::Markdown, resolve: &resolve, is_left_out: &|_| false };
        Some(writer.write(element)).filter(|text| !text.is_empty())
    }

    fn url(&self, node: &Node<'_>, href: &str) -> Result<Value, String> {
        match (node, self.field.select.attribute()) {
            _ if self.field.regex.is_some() => address::check_one_url(href, false)?,
            (_, Some(name)) => address::check_attribute(name, href)?,
            (Node::Element(_), None) => address::check_one_url(href, node.href().is_some())?,
            (_, None) => address::check_one_url(href, false)?,
        }
        let url = match self.context.resolve(href) {
            Some(url) if !matches!(href, "#" | "#!") => url.without_route(),
            _ => return Err("it is not an http or https URL".into()),
        };
        let kept = match (route(href), fragment(href)) {
            (Some(route), _) => route,
            (None, Some(fragment)) if self.column.keeps_fragments() => fragment,
            _ => return Ok(String::from(url).into()),
        };
        // A server may echo a secret in a route too. As a path, it is concealed like any other.
        let as_path = self.context.resolve(&format!("{}/{kept}", url.origin()));
        match as_path.filter(|as_path| as_path.as_str().contains("$%7B") || as_path.query().contains("${")) {
            Some(concealed) => Ok(format!("{url}#{}", &concealed.as_str()[url.origin().len() + 1..]).into()),
            None => Ok(url.with_route_of(href).into()),
        }
    }

    fn json(&self, text: &str) -> Result<Value, String> {
        self.context.source.fetch.limits().check_json(text.as_bytes()).map_err(|failure| failure.detail)?;
        json::whole(text).map_err(|error| format!("it is not JSON: {}", json::describe_error(&error)))
    }
}

/// Reads a date, and writes it as `2026-01-31`. A time is written in UTC if its zone is known, and as it stands if not.
pub fn date(text: &str, formats: &[String]) -> Result<Value, String> {
    let found = formats
        .iter()
        .find_map(|format| date_by_format(text, format))
        .or_else(|| date_with_zone(text))
        .or_else(|| date_without_zone(text));
    match found {
        Some(date) => Ok(date.into()),
        None if formats.is_empty() => {
            Err("it is not an ISO date, nor an e-mail date in a known zone; give the field `formats`".into())
        }
        None => Err("it fits none of the `formats`".into()),
    }
}

fn date_by_format(text: &str, format: &str) -> Option<String> {
    let parts = strtime::parse(format, text).ok()?;
    // `%Y` reads "25" as the year 25.
    if parts.year().is_some_and(|year| year < 100) {
        return None;
    }
    if let Ok(time) = parts.to_timestamp() {
        return Some(time.to_string());
    }
    if parts.hour().is_some()
        && let Ok(time) = parts.to_datetime()
    {
        return Some(time.to_string());
    }
    Some(parts.to_date().ok()?.to_string())
}

/// Reads an ISO time with an offset, or an e-mail date in a known zone.
fn date_with_zone(text: &str) -> Option<String> {
    if let Ok(time) = text.parse::<jiff::Timestamp>() {
        return Some(time.to_string());
    }
    let zone = text.split('(').next().and_then(|date| date.split_whitespace().next_back()).unwrap_or("");
    let has_known_zone = zone.starts_with(['+', '-']) || ZONES.iter().any(|known| known.eq_ignore_ascii_case(zone));
    if !has_known_zone {
        return None;
    }
    Some(rfc2822::parse(text).ok()?.timestamp().to_string())
}

/// Reads an ISO date, with or without a time.
fn date_without_zone(text: &str) -> Option<String> {
    if text.contains(':')
        && let Ok(time) = text.parse::<DateTime>()
    {
        return Some(time.to_string());
    }
    if text.contains('-')
        && let Ok(date) = text.parse::<Date>()
    {
        return Some(date.to_string());
    }
    None
}

fn boolean(text: &str) -> Result<Value, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true.into()),
        "false" | "no" | "off" | "0" => Ok(false.into()),
        _ => Err("it is none of true, false, yes, no, on, off, 1 and 0".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_zone_nor_a_century_is_guessed() {
        let mailed = |zone: &str| date(&format!("Tue, 1 Jul 2025 10:00:00 {zone}"), &[]).ok();
        let [utc, east] = ["2025-07-01T10:00:00Z", "2025-07-01T08:00:00Z"].map(|time| Some(Value::from(time)));
        assert_eq!(["GMT", "+0200 (CEST)", "CEST"].map(mailed), [utc, east, None]);
        assert!(date("03/04/25", &["%d/%m/%Y".into()]).is_err());
        assert_eq!(date("03/04/25", &["%d/%m/%Y".into(), "%d/%m/%y".into()]).unwrap(), "2025-04-03");
    }
}
