//! One request, before its client has added headers and filled in variables.

use http::{HeaderMap, HeaderValue, Method};
use serde_json::Value;
use url::Url;

use crate::model::request_data::Payload;
use crate::source::Variables;

pub struct HttpRequest<'a> {
    pub method: Method,
    pub url: &'a Url,
    /// Headers that replace the client's own. Cookies are added to the jar's, and replace those of the same name.
    pub headers: HeaderMap,
    pub content: RequestBody<'a>,
    /// What to ask for, unless the user or `headers` give an `Accept` header.
    pub accept: Accept,
}

/// The kind of document that a request asks for, where a server has several at one URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accept {
    Html,
    Json,
    Feed,
    Sitemap,
}

impl Accept {
    /// Returns the `Accept` header. It ends in `*/*`, since many servers mislabel what they have and would answer 406.
    pub(super) fn header(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Html => "text/html,application/xhtml+xml,*/*;q=0.8",
            Self::Json => "application/json,*/*;q=0.5",
            Self::Feed => {
                "application/atom+xml,application/rss+xml,application/feed+json,application/xml;q=0.9,text/xml;q=0.9,\
                 */*;q=0.5"
            }
            Self::Sitemap => "application/xml,text/xml,*/*;q=0.5",
        })
    }
}

/// The body of a request.
pub enum RequestBody<'a> {
    None,
    Payload(&'a Payload),
    /// Raw bytes, with the content type to send if no header gives one.
    Bytes(Option<&'static str>, Vec<u8>),
}

impl<'a> HttpRequest<'a> {
    /// Makes a GET, or a POST if there is content.
    pub fn new(url: &'a Url, content: RequestBody<'a>) -> Self {
        let method = if matches!(content, RequestBody::None) { Method::GET } else { Method::POST };
        Self { method, url, headers: HeaderMap::new(), content, accept: Accept::Html }
    }

    pub fn get(url: &'a Url) -> Self {
        Self::new(url, RequestBody::None)
    }
}

impl RequestBody<'_> {
    /// Returns the content type and the bytes to send, with variables filled in.
    pub fn encode(&self, variables: &Variables) -> Option<(Option<&'static str>, Vec<u8>)> {
        match self {
            Self::None => None,
            Self::Payload(Payload::Json(value)) => {
                Some((Some("application/json"), variables.fill_json(value).to_string().into()))
            }
            Self::Payload(Payload::Form(fields)) => {
                Some((Some("application/x-www-form-urlencoded"), encode_form(&variables.fill_json(fields)).into()))
            }
            Self::Bytes(content_type, bytes) => Some((*content_type, bytes.clone())),
        }
    }
}

fn encode_form(fields: &Value) -> String {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for (name, values) in fields.as_object().into_iter().flatten() {
        for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            form.append_pair(name, &value.as_str().map_or_else(|| value.to_string(), String::from));
        }
    }
    form.finish()
}
