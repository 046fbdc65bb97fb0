//! `${VARIABLE}` in a request's URL or body. The store holds the name, and only the wire sees the value.

use std::borrow::Cow;
use std::sync::OnceLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::bytes::{NoExpand, Regex};
use serde_json::Value;
use url::{Position, Url};

use super::action::Action;
use super::definition::Source;
use super::rule::HandlerRef;
use super::secret::{Header, SecretError, names_in, value_of};
use crate::model::redact::spellings_of;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The shortest value that is concealed. A shorter one would be found everywhere by chance.
const SHORTEST_SECRET: usize = 6;

/// Pairs of a `${NAME}` placeholder and its value. It holds only the variables that the source itself names, so that no
/// page can ask for another.
#[derive(Clone, Default)]
pub struct Variables {
    pairs: Vec<(String, String)>,
    /// A pattern for each of [`Self::secrets`].
    patterns: OnceLock<Vec<Option<Regex>>>,
}

impl Variables {
    pub fn read(names: impl IntoIterator<Item = String>) -> Result<Self, SecretError> {
        let mut pairs = Vec::new();
        for name in names {
            pairs.push((format!("${{{name}}}"), value_of(&name)?));
        }
        Ok(Self { pairs, patterns: OnceLock::new() })
    }

    /// Every secret of a source, including those in its headers and commands. Use these to conceal, and never to fill
    /// in.
    pub fn secrets_of(source: &Source) -> Result<Self, SecretError> {
        let fetch = &source.fetch;
        let mut names: Vec<String> = fetch.variables.iter().cloned().collect();
        names.extend(fetch.headers.iter().flat_map(Header::variables));
        for rule in &source.rules {
            names.extend(rule.actions.iter().flat_map(Action::variables));
            if let Some(HandlerRef::Command { arguments, .. }) = &rule.handler {
                names.extend(arguments.iter().flat_map(|argument| names_in(argument)));
            }
        }
        names.extend(names_in(fetch.user_agent()));

        let mut secrets = Self::read(names)?;
        for value in fetch.headers.iter().flat_map(Header::literal_credentials) {
            secrets.add_secret(value.into());
        }
        Ok(secrets)
    }

    /// Adds a secret that has no variable's name to stand for it.
    pub fn add_secret(&mut self, value: String) {
        self.pairs.push(("***".into(), value));
        self.patterns.take();
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn fill_url<'a>(&self, url: &'a Url) -> Cow<'a, Url> {
        if self.pairs.is_empty() {
            return Cow::Borrowed(url);
        }
        let mut tail = url[Position::BeforePath..].to_owned();
        for (placeholder, value) in &self.pairs {
            let value = utf8_percent_encode(value, RESERVED).to_string();
            let escaped_placeholder = placeholder.replace('{', "%7B").replace('}', "%7D");
            tail = tail.replace(placeholder, &value).replace(&escaped_placeholder, &value);
        }
        format!("{}{tail}", &url[..Position::BeforePath]).parse().map_or(Cow::Borrowed(url), Cow::Owned)
    }

    pub fn fill_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self
                .pairs
                .iter()
                .fold(text.clone(), |text, (placeholder, value)| text.replace(placeholder, value))
                .into(),
            Value::Array(values) => values.iter().map(|value| self.fill_json(value)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, value)| (name.clone(), self.fill_json(value))).collect()
            }
            other => other.clone(),
        }
    }

    /// Puts the names back where a server has echoed the values, as parameters or segments of a URL on `home`'s origin.
    pub fn conceal_url(&self, url: Url, home: &Url) -> Url {
        if self.pairs.is_empty() || url.origin() != home.origin() {
            return url;
        }
        let conceal = |piece: &str| {
            let part = piece.strip_suffix(['/', '?', '&', '=']).unwrap_or(piece);
            let found = self.secrets().find(|(_, value)| percent_decode_str(part).decode_utf8_lossy() == *value);
            format!("{}{}", found.map_or(part, |(placeholder, _)| placeholder), &piece[part.len()..])
        };
        let tail: String = url[Position::BeforePath..].split_inclusive(['/', '?', '&', '=']).map(conceal).collect();
        format!("{}{tail}", &url[..Position::BeforePath]).parse().unwrap_or(url)
    }

    /// Puts the names back wherever the values are.
    pub fn conceal(&self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        let patterns = self.patterns.get_or_init(|| self.secrets().map(|(_, value)| spellings_of(value)).collect());
        for ((placeholder, _), pattern) in self.secrets().zip(patterns) {
            bytes = match pattern {
                Some(pattern) => pattern.replace_all(&bytes, NoExpand(placeholder.as_bytes())).into(),
                // Dropping the text is safer than leaving the secret in it.
                None => Vec::new(),
            };
        }
        bytes
    }

    /// Conceals the values in a message, including one that a quotation has cut short.
    pub fn conceal_message(&self, message: &str) -> String {
        let mut message = String::from_utf8_lossy(&self.conceal(message.as_bytes())).into_owned();
        for (placeholder, value) in self.secrets() {
            let starts = value.char_indices().skip(SHORTEST_SECRET / 2).map(|(end, _)| format!("{}…", &value[..end]));
            if let Some(longest) = starts.filter(|start| message.contains(start)).last() {
                message = message.replace(&longest, &format!("{placeholder}…"));
            }
        }
        message
    }

    fn secrets(&self) -> impl Iterator<Item = &(String, String)> {
        self.pairs.iter().filter(|(_, value)| value.len() >= SHORTEST_SECRET)
    }
}
