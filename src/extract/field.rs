//! One field of one item. A value that does not read as its type is an error, and never a guess.

use jiff::civil::{Date, DateTime};
use jiff::fmt::{rfc2822, strtime};
use serde_json::{Number, Value};

use super::Subject;
use super::select::{Counts, Node, spread};
use crate::model::text::clip;
use crate::parse::{dom, number};
use crate::source::{Field, Kind};

enum Reading {
    Value(Value),
    /// `null_if` has said that it has no value, which even a required field may say.
    Waived,
    Blank,
}

/// The error says what is wrong.
pub fn read(field: &Field, item: &Node<'_>, subject: &Subject<'_>, counts: &Counts) -> Result<Value, String> {
    let mut nodes = item.select(&field.select, false, counts).peekable();
    if nodes.peek().is_none() && field.select.has_attribute() {
        // Data is often kept in the attributes of hidden elements.
        nodes = item.select(&field.select, true, counts).peekable();
    }
    let (is_found, mut values, mut is_waived) = (nodes.peek().is_some(), Vec::new(), false);
    let spread = if field.is_list { spread(nodes.by_ref().collect()) } else { Vec::new() };
    for node in spread.into_iter().chain(nodes) {
        match reading(field, &node, subject)? {
            Reading::Value(value) if !field.is_list => return Ok(value),
            Reading::Waived if !field.is_list => return Ok(Value::Null),
            Reading::Value(value) => values.push(value),
            Reading::Waived => is_waived = true,
            Reading::Blank => {}
        }
    }
    match &field.regex {
        _ if !field.is_required || is_waived || !values.is_empty() => {
            Ok(if field.is_list { values.into() } else { Value::Null })
        }
        _ if !is_found => Err(format!("nothing matches {}", field.select)),
        Some(regex) => Err(format!("{} has no text that matches `{regex}`", field.select)),
        None => Err(format!("{} is empty", field.select)),
    }
}

fn reading(field: &Field, node: &Node<'_>, subject: &Subject<'_>) -> Result<Reading, String> {
    let text = match (field.kind, node) {
        (_, Node::Json(Value::Null)) => None,
        (Kind::Json, Node::Json(value)) => return Ok(Reading::Value((*value).clone())),
        (_, Node::Json(Value::Number(number)))
            if number.is_f64() && number.as_f64().is_some_and(|number| number.abs() >= 9e18) =>
        {
            return Err("it is a number with too many digits to be read exactly".into());
        }
        (_, Node::Json(Value::Array(_))) => return Err("it is a list; set `all = true`".into()),
        (_, Node::Json(Value::Object(_))) => {
            return Err("it is an object; select inside it, or set `type = \"json\"`".into());
        }
        (Kind::Html, Node::Element(element)) => {
            dom::inner_html(element).map(|html| html.trim().to_owned()).filter(|html| !html.is_empty())
        }
        (Kind::Html, Node::Json(Value::String(html))) => Some(html.clone()),
        (Kind::Url, _) => {
            node.href().or_else(|| node.text().filter(|text| text.contains("://") || field.regex.is_some()))
        }
        _ => node.text(),
    };
    let Some(whole) = text else { return Ok(Reading::Blank) };
    if field.null_if.as_ref().is_some_and(|pattern| pattern.matches(&whole)) {
        return Ok(Reading::Waived);
    }
    let Some(text) = field
        .regex
        .as_ref()
        .map_or(Some(&*whole), |regex| regex.capture(&whole))
        .map(str::trim)
        .filter(|text| !text.is_empty())
    else {
        return Ok(Reading::Blank);
    };
    let value = match (field.kind, node) {
        (Kind::Text | Kind::Html, _) => Ok(text.into()),
        (Kind::Integer | Kind::Number, Node::Json(Value::Number(number))) if field.regex.is_none() => {
            bounded(field, number.clone())
        }
        (Kind::Integer | Kind::Number, Node::Element(element)) if has_raised_digits(element, text, field.decimal) => {
            Err("some of its digits are raised, and may be cents; select the parts, or an attribute that has it whole"
                .into())
        }
        (Kind::Integer | Kind::Number, _) => {
            number::read(text, field.decimal).map_err(String::from).and_then(|number| bounded(field, number))
        }
        (Kind::Url, _) => url(text, subject),
        (Kind::Date, _) => date(text, &field.formats),
        (Kind::Bool, _) => boolean(text),
        (Kind::Json, _) => json(text),
    };
    value.map(Reading::Value).map_err(|why| format!("cannot use \"{}\": {why}", clip(text, 60)))
}

/// As in `$19<sup>99</sup>`, where no mark parts them from the rest.
fn has_raised_digits(element: &dom_query::NodeRef<'_>, text: &str, decimal: char) -> bool {
    element.descendants_it().filter(|inner| inner.has_name("sup")).any(|raised| {
        let digits = raised.text();
        let before =
            text.rsplit_once(digits.trim()).map(|(before, _)| before).filter(|_| digits.trim().parse::<u32>().is_ok());
        before.is_some_and(|before| before.ends_with(|c: char| c.is_ascii_digit()) && !before.contains(decimal))
    })
}

fn bounded(field: &Field, number: Number) -> Result<Value, String> {
    let value = number.as_f64().unwrap_or(f64::NAN);
    // `3.0` and `3` must be one value, or a change between them would be news.
    let whole = Some(&number)
        .filter(|number| !number.is_f64())
        .cloned()
        .or_else(|| value.to_string().parse::<i64>().ok().map(Number::from));
    match (field.min, field.max) {
        _ if field.kind == Kind::Integer && whole.is_none() => Err("it is not a whole number".into()),
        (Some(min), _) if value < min => Err(format!("it is below the minimum of {min}")),
        (_, Some(max)) if value > max => Err(format!("it is above the maximum of {max}")),
        _ => Ok(whole.unwrap_or(number).into()),
    }
}

fn url(href: &str, subject: &Subject<'_>) -> Result<Value, String> {
    let url = subject.resolve(href).filter(|_| href != "#").ok_or("it is not an http or https URL")?;
    Ok(String::from(url).into())
}

/// As `2026-01-31`; with a time, in UTC if its zone is known and as it stands if not.
fn date(text: &str, formats: &[String]) -> Result<Value, String> {
    let by_format = |format: &String| {
        let parts = strtime::parse(format, text).ok()?;
        let with_time = || parts.hour().and_then(|_| parts.to_datetime().ok()).map(|time| time.to_string());
        parts
            .to_timestamp()
            .ok()
            .map(|time| time.to_string())
            .or_else(with_time)
            .or_else(|| Some(parts.to_date().ok()?.to_string()))
    };
    let instant = || {
        text.parse::<jiff::Timestamp>()
            .ok()
            .or_else(|| Some(rfc2822::parse(text).ok()?.timestamp()))
            .map(|time| time.to_string())
    };
    let civil = || {
        let time = text.parse::<DateTime>().ok().filter(|_| text.contains(':')).map(|time| time.to_string());
        time.or_else(|| text.parse::<Date>().ok().filter(|_| text.contains('-')).map(|date| date.to_string()))
    };
    let found = formats.iter().find_map(by_format).or_else(instant).or_else(civil);
    let remedy = if formats.is_empty() {
        "it is not an ISO or e-mail date; give the field `formats`"
    } else {
        "it fits none of the `formats`"
    };
    found.map(Value::from).ok_or_else(|| remedy.into())
}

fn json(text: &str) -> Result<Value, String> {
    crate::parse::bounded::check_json(text.as_bytes()).map_err(|failure| failure.detail)?;
    serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
}

fn boolean(text: &str) -> Result<Value, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true.into()),
        "false" | "no" | "off" | "0" => Ok(false.into()),
        _ => Err("it is none of true, false, yes, no, on, off, 1 and 0".into()),
    }
}
