//! Settings that may hold secrets. None of these types can print one.

use std::fmt;

use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::text::hide_credentials;

/// Why a setting that may hold a secret cannot be used. No message quotes the secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("the environment variable {0} is not set; set it where holdfast runs")]
    Unset(String),
    #[error("{0} holds the store's own password or token, which is never sent to a site")]
    StoresOwn(String),
    #[error("a header is written 'Name: value'")]
    NotAHeader,
    #[error("the value of the header {0} holds a line break or another control character")]
    HeaderValue(String),
    #[error("the header {0} is set by holdfast itself, and cannot be replaced")]
    Reserved(String),
    #[error("a proxy is written http://host:port, https://host:port or socks5://host:port")]
    NotAProxy,
    #[error("the proxy's password is not stored; give --proxy again, or write the password as ${{VARIABLE}}")]
    ProxyPassword,
    #[error("the login's password is not stored; run the source file itself, or write the password as ${{VARIABLE}}")]
    LoginPassword,
    #[error(
        "a mail server is written smtp://user:password@host:587, or with smtps:// for implicit TLS, or with ?tls=none"
    )]
    NotAMailServer,
    #[error("its user needs a password, as in smtp://user:password@host:587, or else a `token_command`")]
    NoPassword,
    #[error("with a `token_command` there is no password; write smtp://user@host:587")]
    PasswordAndToken,
    #[error(
        "its password or secret is written out in the source file, and so is not stored; run `holdfast watch` with \
             that file, or write the secret as ${{VARIABLE}}"
    )]
    NotStored,
}

/// Replaces each `${NAME}` with that environment variable.
pub fn expand(template: &str) -> Result<String, SecretError> {
    expand_with(template, |value| value)
}

/// Does the same, for variables inside the strings of JSON.
pub fn expand_in_json(template: &str) -> Result<String, SecretError> {
    expand_with(template, |value| {
        let quoted = serde_json::Value::from(value).to_string();
        quoted[1..quoted.len() - 1].into()
    })
}

fn expand_with(template: &str, escape: impl Fn(String) -> String) -> Result<String, SecretError> {
    let mut expanded = String::new();
    for (text, name) in pieces(template) {
        expanded.push_str(text);
        if let Some(name) = name {
            expanded.push_str(&escape(value_of(name)?));
        }
    }
    Ok(expanded)
}

pub(super) fn names_in(template: &str) -> impl Iterator<Item = String> {
    pieces(template).filter_map(|(_, name)| name.map(String::from))
}

/// Stretches of text, each with the variable that follows it.
fn pieces(template: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut rest = Some(template);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let variable = |(at, _): (usize, _)| {
            text[at + 2..].split_once('}').filter(|(name, _)| is_variable_name(name)).map(|found| (at, found))
        };
        let Some((at, (name, after))) = text.match_indices("${").find_map(variable) else { return Some((text, None)) };
        rest = Some(after);
        Some((&text[..at], Some(name)))
    })
}

pub(super) fn value_of(name: &str) -> Result<String, SecretError> {
    // Whoever can add a job chooses where its variables are sent, so the store's credentials are refused.
    if ["HOLDFAST_DB", "HOLDFAST_TOKEN", "PGPASSWORD"].contains(&name) {
        return Err(SecretError::StoresOwn(name.into()));
    }
    std::env::var(name).map_err(|_| SecretError::Unset(name.into()))
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// One of the user's request headers. Its value is stored as written, with variables unexpanded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    name: String,
    value: String,
}

impl Header {
    pub fn parse(line: &str) -> Result<Self, SecretError> {
        let (name, value) = line.split_once(':').ok_or(SecretError::NotAHeader)?;
        let header = Self { name: name.trim().into(), value: value.trim().into() };
        match header.resolve()?.0.as_str() {
            "content-length" | "transfer-encoding" | "upgrade" => Err(SecretError::Reserved(header.name)),
            _ => Ok(header),
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = String> {
        names_in(&self.value)
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        self.name.eq_ignore_ascii_case(&other.name)
    }

    /// The parts of its value that are secret, if it is a credential that is written out.
    pub(super) fn literal_credentials(&self) -> impl Iterator<Item = &str> {
        let parts = self.value.split(';').filter_map(|part| part.trim().splitn(2, [' ', '=']).last());
        parts.filter(|part| self.is_credential() && !part.contains("${"))
    }

    pub(super) fn is_credential(&self) -> bool {
        ["auth", "cookie", "key", "token", "session"].iter().any(|word| self.name.to_ascii_lowercase().contains(word))
    }

    pub fn resolve(&self) -> Result<(HeaderName, HeaderValue), SecretError> {
        let name = HeaderName::try_from(&self.name).map_err(|_| SecretError::NotAHeader)?;
        let mut value = HeaderValue::from_bytes(expand(&self.value)?.as_bytes())
            .map_err(|_| SecretError::HeaderValue(self.name.clone()))?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ***", self.name)
    }
}

/// A setting with a password in it. One that is written out lives only in the process that was given it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    stored: String,
    #[serde(skip)]
    given: Option<String>,
}

const HIDDEN: &str = "***";

impl Secret {
    /// A URL, which may have a `user:password`.
    pub fn in_url(text: &str) -> Self {
        let credentials = text.rsplit_once('@').map(|(credentials, _)| credentials);
        let last = credentials.and_then(|credentials| credentials.rsplit([':', '/']).next());
        let stored = if last.is_none_or(is_variable) { text.into() } else { hide_credentials(text).into_owned() };
        Self { stored, given: Some(text.into()) }
    }

    /// Any text. If it is a URL with a password, its user is still stored, since that tells it from others.
    pub fn in_argument(text: &str) -> Self {
        let password = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
        match password.filter(|(_, password)| !is_variable(password)) {
            Some((_, password)) => {
                Self { stored: text.replacen(&format!(":{password}@"), ":***@", 1), given: Some(text.into()) }
            }
            None => Self::without_password(text),
        }
    }

    /// A text that is known to hold no password, and so is stored as it is.
    pub fn without_password(text: &str) -> Self {
        Self { stored: text.into(), given: None }
    }

    /// A text that is secret as a whole, unless it is only a `${VARIABLE}`.
    pub fn whole(text: &str) -> Self {
        Self { stored: if is_variable(text) { text } else { HIDDEN }.into(), given: Some(text.into()) }
    }

    pub fn is_unstored(&self) -> bool {
        self.stored == HIDDEN || self.stored.contains("***@")
    }

    /// As the user wrote it, with its variables unexpanded.
    pub fn template(&self) -> Result<&str, SecretError> {
        match &self.given {
            Some(given) => Ok(given),
            None if self.is_unstored() => Err(SecretError::NotStored),
            None => Ok(&self.stored),
        }
    }
}

pub(super) fn is_variable(text: &str) -> bool {
    text.strip_prefix("${").and_then(|text| text.strip_suffix('}')).is_some_and(is_variable_name)
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.stored == other.stored
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.stored)
    }
}

/// A proxy's URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proxy(Secret);

impl Proxy {
    pub fn parse(text: &str) -> Result<Self, SecretError> {
        let proxy = Self(Secret::in_url(text));
        proxy.resolve()?;
        Ok(proxy)
    }

    pub fn has_unstored_password(&self) -> bool {
        self.0.is_unstored()
    }

    pub fn resolve(&self) -> Result<Url, SecretError> {
        let text = expand(self.0.template().map_err(|_| SecretError::ProxyPassword)?)?;
        let text = if text.contains("://") { text } else { format!("http://{text}") };
        Url::parse(&text)
            .ok()
            .filter(|url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"))
            .ok_or(SecretError::NotAProxy)
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_expanded_on_use_and_not_stored() {
        let header = Header::parse("X-Token: a ${CARGO_PKG_NAME} $b ${}").unwrap();
        assert_eq!(header.resolve().unwrap().1, "a holdfast $b ${}");
        assert!(!serde_json::to_string(&header).unwrap().contains("holdfast"));
        assert_eq!(Header::parse("A: ${NO_SUCH_VARIABLE}"), Err(SecretError::Unset("NO_SUCH_VARIABLE".into())));
    }

    #[test]
    fn a_header_cannot_smuggle_another() {
        assert_eq!(Header::parse("A: b\r\nC: d"), Err(SecretError::HeaderValue("A".into())));
        assert_eq!(Header::parse("no colon"), Err(SecretError::NotAHeader));
    }

    #[test]
    fn a_proxy_password_does_not_survive_storage() {
        let given = Proxy::parse("http://me:secret@proxy.example:3128").unwrap();
        let json = serde_json::to_string(&given).unwrap();
        assert!(!json.contains("secret"));
        let stored: Proxy = serde_json::from_str(&json).unwrap();
        assert_eq!(stored.resolve(), Err(SecretError::ProxyPassword));
        assert_eq!(stored, given);
        assert_eq!(given.resolve().unwrap().password(), Some("secret"));
    }
}
