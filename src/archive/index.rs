//! Lines of CDXJ, under the keys that pywb looks them up by.

use std::ops::Range;

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use serde_json::{Value, json};
use url::Url;

use crate::model::time::Timestamp;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
const MAX_BODY_IN_KEY: usize = 4096;

/// A line, short of where its record will be.
pub(super) struct Draft {
    pub key: String,
    pub url: String,
    pub at: Timestamp,
    pub mime: Option<String>,
    pub status: u16,
    pub digest: String,
}

impl Draft {
    pub(super) fn line(&self, file: &str, place: &Range<u64>) -> String {
        let fields = json!({
            "url": self.url,
            "mime": self.mime.as_deref().unwrap_or("unk"),
            "status": self.status.to_string(),
            "digest": self.digest,
            "length": (place.end - place.start).to_string(),
            "offset": place.start.to_string(),
            "filename": file,
        });
        format!("{} {} {fields}", self.key, digits(self.at))
    }
}

/// `20260131080000`.
pub(super) fn digits(time: Timestamp) -> String {
    format!("{time:.0}").replace(|c: char| !c.is_ascii_digit(), "")
}

/// The URL in SURT form. What a POST sends counts as more of its query.
pub(super) fn key(url: &Url, method: &Method, content_type: Option<&str>, body: &[u8]) -> String {
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']).trim_end_matches('.');
    let is_www = |label: &str| label.strip_prefix("www").is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_digit()));
    let host = host.split_once('.').filter(|(first, _)| is_www(first)).map_or(host, |(_, rest)| rest);
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();

    let path = normal(url.path());
    let path = path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/");
    let sent = (method != Method::GET).then(|| format!("__wb_method={method}{}", body_as_query(content_type, body)));
    let query = normal(&url.query().into_iter().chain(sent.as_deref()).collect::<Vec<_>>().join("&"));
    let mut pairs: Vec<_> = query.split('&').collect();
    pairs.sort_by_key(|pair| pair.split_once('=').map_or((*pair, None), |(name, value)| (name, Some(value))));
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{}{port})/{path}{mark}{}", host.rsplit('.').collect::<Vec<_>>().join(","), pairs.join("&"))
}

fn normal(text: &str) -> String {
    // Each pass is shorter than the last, but a hostile URL could make them many.
    let decoded = (0..8).fold(text.as_bytes().to_vec(), |bytes, _| percent_decode(&bytes).collect());
    percent_encode(&decoded, ESCAPED).to_string().to_ascii_lowercase()
}

fn body_as_query(content_type: Option<&str>, body: &[u8]) -> String {
    fn flatten(name: &str, value: &Value, query: &mut url::form_urlencoded::Serializer<'_, String>) {
        match value {
            Value::Object(members) => members.iter().for_each(|(name, value)| flatten(name, value, query)),
            Value::Array(values) => values.iter().for_each(|value| flatten(name, value, query)),
            scalar => drop(query.append_pair(name, &scalar.as_str().map_or_else(|| scalar.to_string(), String::from))),
        }
    }
    let query = match content_type.filter(|_| body.len() <= MAX_BODY_IN_KEY) {
        Some("application/x-www-form-urlencoded") => String::from_utf8_lossy(body).replace('+', " "),
        Some("application/json" | "text/plain") => {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            serde_json::from_slice(body).iter().for_each(|value| flatten("", value, &mut query));
            query.finish()
        }
        _ => String::new(),
    };
    if query.is_empty() { query } else { format!("&{query}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_in_surt_form() {
        for (url, expected) in [
            ("https://www.Example.com/", "com,example)/"),
            ("http://www2.a.example.com:8080/Docs//A/?b=2&a=1&a", "com,example,a:8080)/docs/a?a&a=1&b=2"),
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
    }
}
