//! What a chat service must say about itself.

use std::time::Duration;

use http::Method;
use serde_json::Value;
use url::Url;

/// The request that posts one message.
pub struct ChatRequest {
    pub method: Method,
    pub url: Url,
    pub body: String,
}

/// What the body of a service's answer adds to its status.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Refusal {
    /// The status that it stands for, if it has come with 200.
    pub status: Option<u16>,
    pub why: Option<String>,
    pub retry_after: Option<Duration>,
}

impl ChatRequest {
    /// Copies the URL's parameters into the JSON body, where the service expects them.
    pub(super) fn copy_query_to_body(&mut self) {
        let Ok(Value::Object(mut members)) = serde_json::from_str(&self.body) else { return };
        members.extend(self.url.query_pairs().map(|(name, value)| (name.into(), value.into())));
        self.body = Value::Object(members).to_string();
    }
}

pub(super) fn has_parameter(url: &Url, wanted: &str) -> bool {
    url.query_pairs().any(|(name, value)| name == wanted && !value.is_empty())
}

/// An `@` with an invisible word joiner after it, so that it mentions nobody.
pub(super) fn escape_mention(character: char) -> Option<String> {
    (character == '@').then(|| "@\u{2060}".into())
}

/// A service that takes short text messages by webhook. The defaults suit one that takes JSON.
pub trait ChatService: Sync {
    /// The longest message, as [`Self::length`] counts.
    fn max_length(&self) -> usize;

    fn length(&self, text: &str) -> usize {
        text.encode_utf16().count()
    }

    /// What to write for a character that the service would take for markup. A page's text must neither mention
    /// anyone nor format anything.
    fn escape(&self, _character: char) -> Option<String> {
        None
    }

    /// A URL as it is written in a message.
    fn link(&self, url: &str) -> String {
        url.chars().map(|character| self.escape(character).unwrap_or_else(|| character.into())).collect()
    }

    /// The request body that posts an escaped text. `title` is the subject, for a service that [`Self::has_title`].
    fn body(&self, text: &str, title: &str) -> String;

    /// Whether the subject is sent apart from the text. Otherwise it opens the text.
    fn has_title(&self) -> bool {
        self.subject_header().is_some()
    }

    fn content_type(&self) -> &'static str {
        "application/json"
    }

    /// The header that takes a message's subject, in lower case.
    fn subject_header(&self) -> Option<&'static str> {
        None
    }

    /// Refuses a URL that lacks what the service needs. The error shows how to write one.
    fn check_url(&self, _url: &Url) -> Result<(), &'static str> {
        Ok(())
    }

    /// Adjusts a POST to the user's URL. `id` is the same in each attempt at one message.
    fn prepare(&self, _request: &mut ChatRequest, _id: &str) {}

    /// Reads the body of an answer, whatever its status.
    fn refusal(&self, _answer: &[u8]) -> Refusal {
        Refusal::default()
    }

    /// Whether even the short parts of a webhook's path must not be shown.
    fn has_secret_path(&self) -> bool {
        false
    }
}
