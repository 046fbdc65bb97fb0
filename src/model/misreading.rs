//! The ways in which a value in a store of format 1 can differ from today's reading of the same page.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::request_data::Object;
use super::url::{Fingerprint, fragment};

/// An address, or the text that Cloudflare shows in its place.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[email\sprotected\]|[\w.+-]+@[\w-]+(\.[\w-]+)+").unwrap());
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^data:|placeholder|blank|spacer|pixel|loading|loader|lazy|transparent|1x1|\.(gif|svg)$").unwrap()
});
/// The least that a lost group of digits or a lost multiplier makes of an amount.
const LEAST_FACTOR: f64 = 99.0;
/// Above this, an integer was rounded.
const LARGEST_EXACT: f64 = 9e18;

/// Whether format 1 may have read as `old` what is now read as `new`.
pub fn explains(old: &Value, new: &Value) -> bool {
    match (old, new) {
        _ if old == new => true,
        (Value::Number(old), Value::Number(new)) => {
            old.as_f64().zip(new.as_f64()).is_some_and(|(old, new)| is_misread_amount(old, new))
        }
        (Value::Number(_) | Value::String(_), Value::String(exact)) if rounded(old).is_some() => {
            rounded(old) == rounded(&exact.as_str().into())
        }
        (Value::String(old), Value::String(new)) => {
            let has_gained_a_route = fragment(new).is_some_and(|route| *new == format!("{old}#{route}"));
            let is_unmasked = old.contains("[email") && ADDRESS.replace_all(old, "@") == ADDRESS.replace_all(new, "@");
            let is_real_picture = is_url(old) && is_url(new) && PLACEHOLDER.is_match(old) && !PLACEHOLDER.is_match(new);
            // Chromium turned the links of an `http://` page into `https://`.
            let is_as_written = old.strip_prefix("https:").is_some_and(|rest| new.strip_prefix("http:") == Some(rest));
            has_gained_a_route || is_as_written || is_unmasked || is_real_picture || htmlize::unescape(old) == **new
        }
        // An attribute such as `checked`.
        (Value::Null, Value::Bool(_)) => true,
        (Value::String(old), Value::Bool(true)) => old.chars().all(|c| c.is_ascii_alphabetic()),
        (Value::Array(old), Value::Array(new)) => {
            let kept: Vec<_> = new.iter().filter(|value| old.len() == new.len() || !value.is_null()).collect();
            old.len() == kept.len() && old.iter().zip(kept).all(|(old, new)| explains(old, new))
        }
        (Value::Object(old), Value::Object(new)) => {
            old.len() == new.len() && old.iter().all(|(name, old)| new.get(name).is_some_and(|new| explains(old, new)))
        }
        _ => false,
    }
}

/// Whether two amounts have the same digits, and differ by a decimal mark, a multiplier or a minus sign.
fn is_misread_amount(old: f64, new: f64) -> bool {
    let factor = (new / old).abs();
    digits(old) == digits(new) && (factor >= LEAST_FACTOR || factor <= 1.0 / LEAST_FACTOR || new < 0.0 && old > 0.0)
}

/// Whether format 1's feed reader explains a difference. It cut text at the first tag, and missed some dates and links.
pub fn explains_in_a_feed(field: &str, old: &Value, new: &Value) -> bool {
    ["id", "published"].contains(&field)
        || old.is_null()
        || old.as_str().zip(new.as_str()).is_some_and(|(old, new)| new.starts_with(old))
}

/// Whether format 1 read `old` from another `json_in` block. It took a block with only the required fields before one
/// that has them all.
pub fn is_of_another_block(old: &Object, new: &Object) -> bool {
    let is_gained =
        |(name, value): (&String, &Value)| value.is_null() && new.get(name).is_some_and(|new| !new.is_null());
    let is_kept = |(name, value): (&String, &Value)| !value.is_null() && new.get(name) == Some(value);
    old.iter().any(is_gained) && !old.iter().any(is_kept)
}

/// A loose hash of a key, which two keys share if one [`explains`] the other.
pub fn loose_hash(key: &Value) -> Fingerprint {
    fn write(value: &Value, text: &mut String) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => text.push_str(&digits(number.as_f64().unwrap_or(0.0))),
            Value::String(own) => {
                if let Some(digits) = rounded(value) {
                    text.push_str(&digits);
                    return;
                }
                let unescaped = htmlize::unescape(own.replace("https:", "http:"));
                let masked = ADDRESS.replace_all(&unescaped, "@");
                text.push_str(masked.split('#').next().unwrap_or(""));
            }
            Value::Array(values) => {
                for value in values {
                    write(value, text);
                }
            }
            Value::Object(members) => {
                for value in members.values() {
                    // Among a row's values, a URL may have been a picture's placeholder.
                    if !value.as_str().is_some_and(is_url) {
                        write(value, text);
                    }
                }
            }
        }
    }
    let mut text = String::new();
    write(key, &mut text);
    Fingerprint::of(text.as_bytes())
}

fn is_url(text: &str) -> bool {
    text.starts_with("http") || text.starts_with("data:")
}

/// A number's first significant digits, wherever its decimal point is.
fn digits(number: f64) -> String {
    format!("{:.13e}", number.abs()).split('e').take(1).collect()
}

/// The digits that were kept of an integer which was too large to keep whole.
fn rounded(value: &Value) -> Option<String> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number.is_finite() && number.abs() > LARGEST_EXACT).then(|| digits(number))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misreading_is_explained_and_a_change_is_not() {
        let misread = [
            (json!(1.249), json!(1249)),
            (json!(1250), json!(1.25)),
            (json!(5), json!(-5)),
            (json!(3.2), json!(3_200_000)),
            (json!(1e20), json!("100000000000000000007")),
            (json!("http://a.example/"), json!("http://a.example/#/item/7")),
            (json!("Write to [email protected]"), json!("Write to x@a.example")),
            (json!("https://a.example/7"), json!("http://a.example/7")),
            (json!("F&ecirc;te"), json!("Fête")),
            (json!([5, 6]), json!([null, 5, 6])),
            (json!({"a": null, "b": "http://a.example/blank.gif"}), json!({"a": true, "b": "http://a.example/7.jpg"})),
        ];
        for (old, new) in misread {
            assert!(explains(&old, &new), "{old} {new}");
            assert_eq!(loose_hash(&old), loose_hash(&new), "{old} {new}");
        }
        let changed = [
            (json!(1.249), json!(1199)),
            (json!(5), json!(50)),
            (json!(null), json!(5)),
            (json!("x@a.example"), json!("y@a.example")),
            (json!([5, 6]), json!([null, 5, 7])),
            (json!("http://a.example/7.jpg"), json!("http://a.example/8.jpg")),
        ];
        for (old, new) in changed {
            assert!(!explains(&old, &new), "{old} {new}");
        }
    }
}
