//! What a handler is given, and what it answers.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::extract::context::PageContext;
use crate::extract::extraction::Extraction;
use crate::extract::links::{self, WantedPage};
use crate::model::failure::{Failure, Reason};
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::model::units::duration;
use crate::parse::json;
use crate::source::unknown;

/// The failure reasons that a handler may give: those that a page's content can show, and its own failure.
pub(super) const ALLOWED_REASONS: [Reason; 10] = [
    Reason::CheckFailed,
    Reason::InvalidRecord,
    Reason::Truncated,
    Reason::Challenge,
    Reason::LoginRequired,
    Reason::Forbidden,
    Reason::NotFound,
    Reason::RateLimited,
    Reason::ServerError,
    Reason::HandlerFailed,
];

/// A page that has passed its rule's `require` and `forbid`. To test a handler, fill in a default one.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// Its canonical URL, after redirects.
    pub url: String,
    /// Its HTTP status, which is one of success.
    pub status: u16,
    /// Its `Content-Type` header, or nothing.
    pub content_type: String,
    /// The name of the rule that applies.
    pub rule: String,
    /// Its response headers, by their names in lower case. The values of a repeated one are joined with commas.
    pub headers: BTreeMap<String, String>,
    /// The columns that were kept from its list, and the fields that links have carried to it.
    pub data: Object,
    /// Its body, decoded as text.
    pub body: String,
    /// Its body as the server gave it, after decompression. A program gets it as `body_base64`.
    #[serde(rename = "body_base64", serialize_with = "as_base64")]
    pub bytes: Vec<u8>,
}

fn as_base64<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

/// What a handler has found on a page. It is checked by the page's rule, and committed whole or not at all.
///
/// A test can compare it with the one that it expects:
///
/// ```
/// use holdfast::{Output, Page};
///
/// fn follow_lines(page: &Page, output: &mut Output) {
///     for line in page.body.lines() {
///         output.link(line);
///     }
/// }
///
/// let mut page = Page::default();
/// let mut output = Output::default();
/// page.body = "/a\n/b".into();
/// follow_lines(&page, &mut output);
/// assert_eq!(&output, Output::default().link("/a").link("/b"));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output(pub(super) Answer);

/// A handler's output for one page, as a program prints it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Answer {
    pub(crate) records: Vec<Value>,
    pub(crate) links: Vec<Link>,
    pub(crate) next: Option<String>,
    pub(crate) is_empty: bool,
    pub(super) failure: Option<Rejection>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(crate) enum Link {
    Plain(String),
    Full { url: String, page: Option<String>, carry: Option<Object> },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum Rejection {
    Plain(String),
    WithReason { message: String, reason: Option<Reason> },
}

impl Output {
    /// Adds a record, which must be a JSON object.
    pub fn record(&mut self, record: Value) -> &mut Self {
        self.0.records.push(record);
        self
    }

    /// Asks for another page, to be read by the first rule that matches it. The URL may be relative.
    pub fn link(&mut self, url: impl Into<String>) -> &mut Self {
        self.0.links.push(Link::Plain(url.into()));
        self
    }

    /// Asks for another page, to be read by the rule of this name.
    pub fn link_for(&mut self, url: impl Into<String>, rule: impl Into<String>) -> &mut Self {
        self.0.links.push(Link::Full { url: url.into(), page: Some(rule.into()), carry: None });
        self
    }

    /// Asks for another page, and has these fields put into every record that it leads to. Without a `rule`, the first
    /// that matches reads it.
    pub fn link_carrying(&mut self, url: impl Into<String>, rule: Option<&str>, fields: Object) -> &mut Self {
        self.0.links.push(Link::Full { url: url.into(), page: rule.map(String::from), carry: Some(fields) });
        self
    }

    /// Names the next page of this listing.
    pub fn next_page(&mut self, url: impl Into<String>) -> &mut Self {
        self.0.next = Some(url.into());
        self
    }

    /// Says that the page has shown that there is nothing to find. Without this, finding nothing is a failure.
    pub fn empty(&mut self) -> &mut Self {
        self.0.is_empty = true;
        self
    }

    /// Says that the page is not what it should be. It is tried once more, and is then dead as `check_failed`.
    pub fn reject(&mut self, why: impl Into<String>) -> &mut Self {
        self.0.failure = Some(Rejection::Plain(why.into()));
        self
    }
}

impl Answer {
    /// Reads the line that a program has printed for the page at `url`. The error names the member that is wrong.
    pub(super) fn parse(line: &[u8], url: &str) -> Result<Self, String> {
        let not_an_answer = |why: &str| {
            let line = String::from_utf8_lossy(line);
            format!("it printed \"{}\", which is not an answer: {why}", clip(line.trim(), 80))
        };
        let Ok(mut members) = serde_json::from_slice::<Object>(&json::quote_big_integers(line)) else {
            return Err(not_an_answer("print one JSON object on one line, and send anything else to stderr"));
        };
        // The echo is what keeps a stray line from pinning one page's records on the next.
        if members.remove("url").is_none_or(|echo| echo != url) {
            return Err(not_an_answer("it must repeat the page's `url`"));
        }
        let mut answer = Self::default();
        for (name, value) in members {
            answer.set_member(&name, value).map_err(|why| format!("its answer is not valid: {why}"))?;
        }
        Ok(answer)
    }

    fn set_member(&mut self, name: &str, value: Value) -> Result<(), String> {
        match (name, value) {
            (_, Value::Null) => {}
            ("records", Value::Array(records)) => self.records = records,
            ("records", other) => return Err(wrong_shape(name, &other, "a list of objects")),
            ("links", Value::Array(links)) => {
                for (index, link) in links.iter().enumerate() {
                    let shapes = r#"a URL as a string, or {"url": "…", "page": "RULE", "carry": {…}}"#;
                    let wrong = |_| wrong_shape(&format!("links[{index}]"), link, shapes);
                    self.links.push(Link::deserialize(link).map_err(wrong)?);
                }
            }
            ("links", other) => return Err(wrong_shape(name, &other, "a list of URLs")),
            ("next", Value::String(url)) => self.next = Some(url),
            ("next", other) => return Err(wrong_shape(name, &other, "a URL as a string")),
            ("empty", Value::Bool(is_empty)) => self.is_empty = is_empty,
            ("empty", other) => return Err(wrong_shape(name, &other, "true or false")),
            ("failure", failure) => {
                let Ok(rejection) = Rejection::deserialize(&failure) else {
                    let shapes = r#"a string, or {"message": "…", "reason": "…"}"#;
                    let why = wrong_shape(name, &failure, shapes);
                    return Err(format!("{why}; the reason is one of {}", allowed_reasons()));
                };
                self.failure = Some(rejection);
            }
            _ => return Err(unknown("member", name, &["url", "records", "links", "next", "empty", "failure"])),
        }
        Ok(())
    }

    pub(crate) fn request_links(&self, context: &PageContext<'_>, extraction: &mut Extraction) -> Result<(), Failure> {
        let mut urls = Vec::new();
        for link in &self.links {
            let (href, rule, carry) = match link {
                Link::Plain(url) => (url, None, Object::new()),
                Link::Full { url, page, carry } => (url, page.as_deref(), carry.clone().unwrap_or_default()),
            };
            if let Some(name) = carry.keys().find(|name| name.starts_with('_')) {
                return Err(handler_failed(format!(
                    "a link carries `{name}`, but names that start with `_` are holdfast's"
                )));
            }
            if let Some(name) = rule.filter(|rule| context.source.rule(rule).is_none()) {
                return Err(handler_failed(format!("it gave a link for the rule `{name}`, but there is no such rule")));
            }
            if let Some(url) = context.resolve_for(href, rule) {
                urls.push(WantedPage { url, rule, carry });
            }
        }
        links::request_in_scope(urls, context, extraction);
        let gave_nothing = extraction.new_requests.is_empty() && self.records.is_empty() && self.next.is_none();
        if gave_nothing && !self.links.is_empty() && !self.is_empty {
            return Err(Failure::new(Reason::CheckFailed, "it gave nothing but links that are out of scope"));
        }
        Ok(())
    }
}

impl Page {
    pub(crate) fn of(context: &PageContext<'_>, rule: &str) -> Self {
        Self {
            url: context.url.to_string(),
            status: context.http_status,
            content_type: context.content_type.into(),
            rule: rule.into(),
            headers: context.headers.map(headers_as_text).unwrap_or_default(),
            data: context.data.columns.clone().into_iter().chain(context.data.carried.clone()).collect(),
            body: context.text.into(),
            bytes: context.bytes.into(),
        }
    }
}

fn headers_as_text(headers: &http::HeaderMap) -> BTreeMap<String, String> {
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    headers.keys().map(|name| (name.to_string(), joined(name))).collect()
}

fn wrong_shape(member: &str, value: &Value, shapes: &str) -> String {
    format!("`{member}` is {}, but must be {shapes}", clip(&value.to_string(), 80))
}

pub(super) fn allowed_reasons() -> String {
    ALLOWED_REASONS.map(|reason| reason.to_string()).join(", ")
}

pub(super) fn handler_failed(why: String) -> Failure {
    Failure::new(Reason::HandlerFailed, why)
}

pub(super) fn timeout_message(timeout: Duration) -> String {
    format!("it gave no answer within {}", duration(timeout))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(members: &str) -> Result<Answer, String> {
        Answer::parse(format!(r#"{{"url": "u", {members}}}"#).as_bytes(), "u")
    }

    #[test]
    fn an_answer_is_read_like_the_output_of_a_function() {
        let members = r#""links": ["/a", {"url": "/b", "page": "r"}], "next": "/2", "empty": true, "records": null"#;
        let expected = Output::default().link("/a").link_for("/b", "r").next_page("/2").empty().clone();
        assert_eq!(parse(members), Ok(expected.0));
    }

    #[test]
    fn a_bad_answer_names_the_wrong_member_and_its_shapes() {
        let cases = [
            (r#""links": ["/a", {"href": "/b"}]"#, r#"`links[1]` is {"href":"/b"}, but must be a URL as a string, or"#),
            (r#""links": "/a""#, r#"`links` is "/a", but must be a list of URLs"#),
            (r#""records": {}"#, "`records` is {}, but must be a list of objects"),
            (r#""next": 2"#, "`next` is 2, but must be a URL"),
            (r#""empty": "yes""#, "must be true or false"),
            (r#""failure": {"message": "m", "reason": "x"}"#, "the reason is one of check_failed, invalid_record"),
            (r#""record": []"#, "unknown member `record`; did you mean `records`?"),
            ("oops", "print one JSON object on one line"),
        ];
        for (members, expected) in cases {
            let error = parse(members).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
