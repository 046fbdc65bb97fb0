//! Lines of CDXJ, under the keys that pywb looks them up by.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use regex::Regex;
use serde_json::Value;
use url::Url;

use crate::model::time::Timestamp;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
const MAX_BODY_IN_KEY: usize = 4096;
/// The session ids that a SURT key leaves out.
static SESSION_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(jsessionid|phpsessid|sid)=[0-9a-z]{32}(&|$)").expect("it is a valid regex"));

/// The `mime` of a revisit record.
pub const REVISIT_TYPE: &str = "warc/revisit";

/// One line of an index. All its members are text, as other tools write them.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct IndexLine {
    #[serde(skip)]
    pub key: String,
    /// Its time, as [`digits`] gives that.
    #[serde(skip)]
    pub time: String,
    pub url: String,
    pub mime: String,
    pub status: String,
    pub digest: String,
    pub length: String,
    pub offset: String,
    pub filename: String,
}

impl IndexLine {
    pub fn parse(line: &str) -> Option<Self> {
        let (key, rest) = line.split_once(' ')?;
        let (time, members) = rest.split_once(' ')?;
        Some(Self { key: key.into(), time: time.into(), ..serde_json::from_str(members).ok()? })
    }

    /// The same line for a record that takes up `range` of this file.
    pub fn at(self, file: &str, range: &Range<u64>) -> Self {
        let length = (range.end - range.start).to_string();
        Self { length, offset: range.start.to_string(), filename: file.into(), ..self }
    }
}

impl fmt::Display for IndexLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.key, self.time, serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Formats a time as CDXJ does, such as `20260131080000`.
pub fn digits(time: Timestamp) -> String {
    format!("{time:.0}").replace(|c: char| !c.is_ascii_digit(), "")
}

/// Returns a request's index key, which is its URL in SURT form. The body of a POST counts as more of the query.
pub(super) fn key(url: &Url, method: &Method, content_type: Option<&str>, body: &[u8]) -> String {
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']).trim_end_matches('.');
    let is_www = |label: &str| label.strip_prefix("www").is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_digit()));
    let host = match host.split_once('.') {
        Some((first, rest)) if is_www(first) => rest,
        _ => host,
    };
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();

    let path = normalize(url.path());
    let path = path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/");
    let mut query_parts = Vec::new();
    if let Some(query) = url.query() {
        query_parts.push(query.to_owned());
    }
    if method != Method::GET {
        query_parts.push(format!("__wb_method={method}{}", body_as_query(content_type, body)));
    }
    let query = normalize(&query_parts.join("&"));
    let query = SESSION_ID.replace(&query, "");
    let mut pairs: Vec<_> = query.split('&').collect();
    pairs.sort_by_key(|pair| pair.split_once('=').map_or((*pair, None), |(name, value)| (name, Some(value))));
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{}{port})/{path}{mark}{}", host.rsplit('.').collect::<Vec<_>>().join(","), pairs.join("&"))
}

/// Gives a part of a URL one spelling: fully decoded, encoded once, and in lower case.
fn normalize(text: &str) -> String {
    // The passes are limited, since a hostile URL could be encoded very many times over.
    let mut decoded = text.as_bytes().to_vec();
    for _ in 0..8 {
        let Cow::Owned(once_more) = percent_decode(&decoded).into() else { break };
        decoded = once_more;
    }
    percent_encode(&decoded, ESCAPED).to_string().to_ascii_lowercase()
}

fn body_as_query(content_type: Option<&str>, body: &[u8]) -> String {
    let as_json = || {
        let mut pairs = Vec::new();
        flatten("", &serde_json::from_slice(body).ok()?, &mut HashMap::new(), &mut pairs);
        Some(url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
    };
    let as_bytes = || format!("__wb_post_data={}", BASE64_STANDARD.encode(body));
    let mut query = match content_type.unwrap_or("") {
        "application/x-www-form-urlencoded" => String::from_utf8_lossy(body).replace('+', " "),
        "application/json" => as_json().unwrap_or_default(),
        "text/plain" => as_json().unwrap_or_else(as_bytes),
        kind if kind.starts_with("multipart/") || body.is_empty() => String::new(),
        _ => as_bytes(),
    };
    query.truncate(query.floor_char_boundary(MAX_BODY_IN_KEY));
    if query.is_empty() { query } else { format!("&{query}") }
}

/// Adds each scalar in a JSON value to `pairs`, under its member's name. A name is numbered from its second use.
fn flatten(name: &str, value: &Value, uses: &mut HashMap<String, u32>, pairs: &mut Vec<(String, String)>) {
    let text = match value {
        Value::Object(members) => {
            for (name, value) in members {
                flatten(name, value, uses, pairs);
            }
            return;
        }
        Value::Array(values) => {
            for value in values {
                flatten(name, value, uses, pairs);
            }
            return;
        }
        _ if name.is_empty() => return,
        Value::Null => "None".into(),
        Value::String(text) => text.clone(),
        scalar => scalar.to_string(),
    };
    let count = *uses.entry(name.into()).and_modify(|count| *count += 1).or_insert(1);
    pairs.push((if count == 1 { name.into() } else { format!("{name}.{count}_") }, text));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_in_surt_form() {
        for (url, expected) in [
            ("https://www.Example.com/", "com,example)/"),
            ("http://www2.a.example.com:8080/Docs//A/?b=2&a=1&a", "com,example,a:8080)/docs/a?a&a=1&b=2"),
            ("http://a.example/t?t=1&sid=0123456789abcdef0123456789abcdef", "example,a)/t?&t=1"),
            ("http://127.0.0.1:81/a%20b/%7Ec/é?q=%2541", "1,0,0,127:81)/a%20b/~c/%c3%a9?q=a"),
        ] {
            assert_eq!(key(&url.parse().unwrap(), &Method::GET, None, b""), expected);
        }
    }

    #[test]
    fn a_posts_body_is_part_of_its_key() {
        let key = |kind, body: &str| {
            key(&"http://a.example/s?x=1".parse().unwrap(), &Method::POST, Some(kind), body.as_bytes())
        };
        assert_eq!(key("application/x-www-form-urlencoded", "q=a+b"), "example,a)/s?__wb_method=post&q=a%20b&x=1");
        assert_eq!(key("application/json", r#"{"page":{"n":2}}"#), "example,a)/s?__wb_method=post&n=2&x=1");
        assert_eq!(key("application/json", r#"{"i":[1,null]}"#), "example,a)/s?__wb_method=post&i=1&i.2_=none&x=1");
    }
}
