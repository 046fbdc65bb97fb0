//! Reads `[login]`.

use std::path::Path;

use super::keys::ValueType::{Any, Flag, Map, Text};
use super::keys::{Key, TEXTS, key};
use super::reader::{Item, Result, Table, command};
use super::seeds;
use crate::model::url::CanonicalUrl;
use crate::source::definition::Source;
use crate::source::login::{FormField, Login, LoginMethod};
use crate::source::secret::expand;

pub(super) const LOGIN: &[Key] = &[
    key("url", Text, "The page that has the sign-in form."),
    key("form", Map(&Any), "What to fill in, by the names of the form's fields."),
    key("command", TEXTS, "A program that signs in and prints cookies or headers, and its arguments."),
    key("browser", Flag, "Whether to fill in the form in Chromium. By default, as [fetch] says."),
];

pub(super) fn read(item: Item<'_>, directory: &Path, source: &mut Source) -> Result<Login> {
    let table = item.table()?;
    let method = match (table.item("form"), table.item("command")) {
        (Some(form), None) => {
            let browser = table.get("browser", Item::flag)?.unwrap_or(source.fetch.browser);
            LoginMethod::Form { fields: fields(form)?, browser }
        }
        (None, Some(words)) => {
            table.forbid(&["browser"], "is for `form`")?;
            LoginMethod::Command(command(words, directory)?)
        }
        _ => return Err(item.refuse("[login] needs one of `form` and `command`")),
    };
    Ok(Login { url: url(table, &method, source)?, method })
}

fn fields(form: Item<'_>) -> Result<Vec<FormField>> {
    let mut pairs = Vec::new();
    for item in form.table()?.items() {
        let text = match item.flag() {
            Ok(is_checked) => is_checked.to_string(),
            Err(_) => item.read(|text| expand(text).map(|_| text.to_owned()))?,
        };
        pairs.push((item.key, text));
    }
    if pairs.is_empty() {
        return Err(form.refuse("`form` needs the fields to fill in, such as `username` and `password`"));
    }
    Ok(FormField::all(pairs))
}

/// The login's URL. A command's is the first start URL, unless it has its own.
fn url(table: Table<'_>, method: &LoginMethod, source: &mut Source) -> Result<CanonicalUrl> {
    if let LoginMethod::Command(_) = method
        && table.item("url").is_none()
        && let Some(first) = source.seed_urls().next()
    {
        return Ok(first.clone());
    }
    let item = table.need("url")?;
    let text = seeds::url_text(item, source)?;
    item.read(|_| match method {
        LoginMethod::Form { browser: true, .. } => CanonicalUrl::typed(&text, &[]).map(|url| url.with_route_in(&text)),
        _ => CanonicalUrl::seed(&text, &[]),
    })
}
