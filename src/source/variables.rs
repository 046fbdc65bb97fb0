//! `${VARIABLE}` in a request's URL or body. The store holds the name, and only the wire sees the value.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::{Position, Url};

use super::secret::{Header, SecretError, names_in, value_of};
use super::{HandlerRef, Source};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A shorter value would be found everywhere by chance.
const SHORTEST_SECRET: usize = 6;

/// Only the variables that the source itself names, so that no page can ask for another.
#[derive(Clone, Default)]
pub struct Variables(Vec<(String, String)>);

impl Variables {
    pub fn read(names: impl IntoIterator<Item = String>) -> Result<Self, SecretError> {
        names.into_iter().map(|name| Ok((format!("${{{name}}}"), value_of(&name)?))).collect::<Result<_, _>>().map(Self)
    }

    /// All that is to be concealed, and none of it to be filled in.
    pub fn secrets_of(source: &Source) -> Result<Self, SecretError> {
        let arguments = source.rules.iter().flat_map(|rule| match &rule.handler {
            Some(HandlerRef::Command { arguments, .. }) => &arguments[..],
            _ => &[],
        });
        let (headers, in_commands) = (&source.fetch.headers, arguments.flat_map(|argument| names_in(argument)));
        let mut secrets = Self::read(
            source
                .fetch
                .variables
                .iter()
                .cloned()
                .chain(headers.iter().flat_map(Header::variables))
                .chain(in_commands)
                .chain(names_in(source.fetch.user_agent())),
        )?;
        secrets
            .0
            .extend(headers.iter().flat_map(Header::literal_credentials).map(|value| ("***".into(), value.into())));
        Ok(secrets)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fill_url<'a>(&self, url: &'a Url) -> Cow<'a, Url> {
        if self.0.is_empty() {
            return Cow::Borrowed(url);
        }
        let fill = |tail: String, (mark, value): &(String, String)| {
            let value = utf8_percent_encode(value, RESERVED).to_string();
            tail.replace(mark, &value).replace(&mark.replace('{', "%7B").replace('}', "%7D"), &value)
        };
        let tail = self.0.iter().fold(url[Position::BeforePath..].to_owned(), fill);
        format!("{}{tail}", &url[..Position::BeforePath]).parse().map_or(Cow::Borrowed(url), Cow::Owned)
    }

    pub fn fill_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => {
                self.0.iter().fold(text.clone(), |text, (mark, value)| text.replace(mark, value)).into()
            }
            Value::Array(values) => values.iter().map(|value| self.fill_json(value)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, value)| (name.clone(), self.fill_json(value))).collect()
            }
            other => other.clone(),
        }
    }

    /// Puts the names back where a server has echoed the values, as parameters or segments of a URL on `home`'s origin.
    pub fn conceal_url(&self, url: Url, home: &Url) -> Url {
        if self.0.is_empty() || url.origin() != home.origin() {
            return url;
        }
        let conceal = |piece: &str| {
            let part = piece.strip_suffix(['/', '?', '&', '=']).unwrap_or(piece);
            let found = self.secrets().find(|(_, value)| percent_decode_str(part).decode_utf8_lossy() == *value);
            format!("{}{}", found.map_or(part, |(mark, _)| mark), &piece[part.len()..])
        };
        let tail: String = url[Position::BeforePath..].split_inclusive(['/', '?', '&', '=']).map(conceal).collect();
        format!("{}{tail}", &url[..Position::BeforePath]).parse().unwrap_or(url)
    }

    /// Puts the names back wherever the values are.
    pub fn conceal(&self, bytes: &[u8]) -> Vec<u8> {
        self.secrets().fold(bytes.to_vec(), |bytes, (mark, value)| {
            let spellings =
                [value.clone(), utf8_percent_encode(value, RESERVED).to_string(), value.replace('/', "\\/")]
                    .map(|text| regex::escape(&text));
            let pattern = regex::bytes::Regex::new(&spellings.join("|"));
            pattern.map_or_else(
                |_| Vec::new(),
                |pattern| pattern.replace_all(&bytes, regex::bytes::NoExpand(mark.as_bytes())).into(),
            )
        })
    }

    /// The same in a message, which may quote a text up to the middle of a value.
    pub fn conceal_message(&self, message: &str) -> String {
        let cut = |message: String, (mark, value): &(String, String)| {
            let starts = value.char_indices().skip(SHORTEST_SECRET / 2).map(|(end, _)| format!("{}…", &value[..end]));
            starts
                .filter(|start| message.contains(start))
                .last()
                .map_or(message.clone(), |start| message.replace(&start, &format!("{mark}…")))
        };
        self.secrets().fold(String::from_utf8_lossy(&self.conceal(message.as_bytes())).into(), cut)
    }

    fn secrets(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(|(_, value)| value.len() >= SHORTEST_SECRET)
    }
}
