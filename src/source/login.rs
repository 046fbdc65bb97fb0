//! The settings of `[login]`.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::command::UserCommand;
use super::secret::{Secret, SecretError, expand};
use crate::model::url::{CanonicalUrl, Fingerprint};

/// The name of a field that takes a password, in lower case and with `_` between its words.
static PASSWORD_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"pass(w|phrase|code|key|[^a-z]|$)|pwd|secret|token|kennwort|(^|[^a-z])(pin|pw|key|code|clave)([^a-z]|$)",
    )
    .unwrap()
});
static WORD_START: LazyLock<Regex> = LazyLock::new(|| Regex::new("([a-z])([A-Z])").unwrap());
const USER_WORDS: [&str; 5] = ["user", "mail", "login", "name", "account"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// The page with the form, or the address that a command's cookies are for.
    pub url: CanonicalUrl,
    pub method: LoginMethod,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginMethod {
    Form { fields: Vec<FormField>, browser: bool },
    Command(UserCommand),
}

/// One entry of `form`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormField {
    pub name: String,
    pub value: Secret,
    pub is_password: bool,
}

impl FormField {
    /// Makes fields of names and values. If no name is a password's, then any but the user's name may be one.
    pub(super) fn all(pairs: Vec<(&str, String)>) -> Vec<Self> {
        let is_for_a_password =
            |name: &str| PASSWORD_NAME.is_match(&WORD_START.replace_all(name, "${1}_$2").to_lowercase());
        let is_for_the_user = |name: &str| USER_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        let names_a_password = pairs.iter().any(|(name, _)| is_for_a_password(name));
        let field = |(name, value): (&str, String)| {
            let is_password = if names_a_password { is_for_a_password(name) } else { !is_for_the_user(name) };
            let value = if is_password { Secret::whole(&value) } else { Secret::without_password(&value) };
            Self { name: name.into(), value, is_password }
        };
        pairs.into_iter().map(field).collect()
    }

    /// Its value as the user wrote it, with its variables unexpanded.
    pub fn template(&self) -> Result<&str, SecretError> {
        self.value.template().map_err(|_| SecretError::LoginPassword)
    }

    pub fn resolve(&self) -> Result<String, SecretError> {
        expand(self.template()?)
    }
}

impl Login {
    pub fn uses_browser(&self) -> bool {
        matches!(self.method, LoginMethod::Form { browser: true, .. })
    }

    /// Whether `url` is that of the form, with whatever query. A form on a site's home page has no address of its own.
    pub fn is_at(&self, url: &url::Url) -> bool {
        let own = self.url.as_url();
        let has_own_path =
            own.path() != "/" && own.query().is_none() && matches!(self.method, LoginMethod::Form { .. });
        has_own_path && url.origin() == own.origin() && url.path() == own.path() && url.fragment() == own.fragment()
    }

    pub fn fields(&self) -> &[FormField] {
        if let LoginMethod::Form { fields, .. } = &self.method { fields } else { &[] }
    }

    pub fn has_unstored_password(&self) -> bool {
        self.fields().iter().any(|field| field.value.is_unstored())
    }

    pub fn passwords(&self) -> Result<Vec<String>, SecretError> {
        self.fields().iter().filter(|field| field.is_password).map(FormField::resolve).collect()
    }

    /// A number that changes when the login is corrected.
    ///
    /// It is stored, so the values that are not stored give it only 8 bits, which is too few to test a guess against.
    pub fn version(&self) -> Result<u64, SecretError> {
        let values: Vec<_> = self.fields().iter().map(FormField::resolve).collect::<Result<_, _>>()?;
        let hash = |value: serde_json::Value| Fingerprint::of(value.to_string().as_bytes()).short();
        Ok(hash(json!(self)) ^ (hash(json!(values)) & 0xff))
    }
}

#[test]
fn only_passwords_are_kept_out_of_the_store() {
    for (names, stored) in [
        (["username", "password", "tenant"], ["x", "***", "x"]),
        (["user[email]", "user[passwd]", "remember"], ["x", "***", "x"]),
        (["passenger_id", "loginPin", "account_key"], ["x", "***", "***"]),
        (["login", "senha", "lösen"], ["x", "***", "***"]),
    ] {
        let fields = FormField::all(names.map(|name| (name, "x".into())).into());
        assert_eq!(fields.iter().map(|field| format!("{:?}", field.value)).collect::<Vec<_>>(), stored);
    }
}
