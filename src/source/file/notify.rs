//! Reads `[[notify]]`.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;
use strum::VariantNames;

use super::keys::ValueType::{Any, Map, Number, OneOf, Text, TextOrInteger};
use super::keys::{Key, TEXTS, ValueType, key};
use super::reader::{Item, Result, Table, command, path, unknown};
use super::settings;
use super::source_file::SourceFile;
use super::watch::web_address;
use crate::chat::HookFormat;
use crate::model::units::{above_zero, parse_duration};
use crate::parse::user_text;
use crate::source::field::FieldType;
use crate::source::notify::{Channel, Condition, Mail, Notify, Route, Templates, Webhook};
use crate::source::secret::{Secret, expand};
use crate::source::smtp::{MailServer, mailbox};

pub(super) const NOTIFY: &[Key] = &[
    key("smtp", Text, "The URL of the mail server."),
    key("token_command", TEXTS, "A program that prints an OAuth token for the mail server, and its arguments."),
    key("from", Text, "The sender's address."),
    key("to", TEXTS, "The recipients' addresses."),
    key("subject", Text, "A template for the subject."),
    key("template", TEXTS, "Files with a template for the mail's text or its HTML."),
    key("webhook", Text, "The URL to post to."),
    key("format", OneOf(HookFormat::VARIANTS), "What the webhook expects. By default, holdfast's own JSON."),
    key("secret", Text, "The key that webhook requests are signed with."),
    key("headers", Map(&TextOrInteger), "Further headers for the webhook."),
    key("where", Map(&ValueType::Table(CONDITION)), "What each of these fields must be for an item to be sent."),
    key("ca_file", Text, "A PEM file of further certificates to trust."),
    key("timeout", ValueType::Duration, "The time allowed for one attempt."),
    key("give_up_after", ValueType::Duration, "How long a message is retried."),
];

const CONDITION: &[Key] = &[
    key("matches", Text, "A regex that the value must match."),
    key("not_matches", Text, "A regex that the value must not match."),
    key("equals", Any, "What the value must be."),
    key("min", Number, "The least that a number may be."),
    key("max", Number, "The most that a number may be."),
];

const FOR_MAIL: &[&str] = &["smtp", "token_command", "from", "to", "subject", "template"];
const FOR_WEBHOOKS: &[&str] = &["webhook", "format", "secret", "headers"];
const MAX_TEMPLATE_BYTES: u64 = 256 << 10;

pub(super) fn read(top: Table<'_>, directory: &Path, file: &SourceFile) -> Result<Vec<Notify>> {
    top.list("notify", |item| {
        let table = item.table()?;
        let media = match (table.item("smtp"), table.item("webhook")) {
            (Some(server), None) => {
                table.forbid(FOR_WEBHOOKS, "is for a webhook")?;
                mails(server, table, directory)?
            }
            (None, Some(url)) => {
                table.forbid(FOR_MAIL, "is for mail")?;
                webhook(url, table)?
            }
            _ => return Err(item.refuse("each `[[notify]]` needs one of `smtp` and `webhook`")),
        };
        let duration = |key| table.get(key, |item| item.read(|text| above_zero(parse_duration(text)?)));
        let timeout = duration("timeout")?.unwrap_or(Duration::from_secs(30));
        let give_up_after = duration("give_up_after")?.unwrap_or(Duration::from_hours(24));
        let certificates = table.get("ca_file", |item| settings::certificates(item, directory))?;
        let certificates = certificates.or(file.source.fetch.certificates.clone());
        let route = |medium| Route { medium, certificates: certificates.clone(), timeout, give_up_after };
        let conditions = table.get("where", Item::table)?.into_iter().flat_map(Table::items);
        Ok(Notify {
            routes: media.into_iter().map(route).collect(),
            filter: conditions.map(|item| condition(item, file)).collect::<Result<_>>()?,
            templates: templates(table, directory)?,
        })
    })
}

fn mails(server: Item<'_>, table: Table<'_>, directory: &Path) -> Result<Vec<Channel>> {
    let token_command = table.get("token_command", |item| command(item, directory))?;
    let has_token = token_command.is_some();
    server.read(|text| MailServer::parse(text, has_token))?;
    let server = if has_token { Secret::without_password(server.text()?) } else { Secret::in_url(server.text()?) };
    let address = |item: Item<'_>| item.read(mailbox).and(item.string());
    let from = address(table.need("from")?)?;
    let to = table.need("to")?;
    let mut mails = Vec::new();
    for to in to.list(address)? {
        let mail = Channel::Mail(Mail {
            server: server.clone(),
            from: from.clone(),
            to,
            token_command: token_command.clone(),
        });
        if !mails.contains(&mail) {
            mails.push(mail);
        }
    }
    if mails.is_empty() { Err(to.refuse("`to` needs an address")) } else { Ok(mails) }
}

fn webhook(url: Item<'_>, table: Table<'_>) -> Result<Vec<Channel>> {
    Ok(vec![Channel::Webhook(Webhook {
        url: url.read(web_address).and(url.string())?,
        format: table.get("format", Item::one_of)?.unwrap_or(HookFormat::Json),
        secret: table.get("secret", |item| item.read(|text| signing_keys(text).map(|_| Secret::whole(text))))?,
        headers: settings::headers(table)?,
    })])
}

/// The keys that a webhook's `secret` may stand for. Standard Webhooks writes a key as `whsec_` and base64. Without the
/// prefix, some receivers decode it and some do not, so both forms are given.
pub fn signing_keys(template: &str) -> std::result::Result<Vec<Vec<u8>>, String> {
    let secret = expand(template).map_err(|error| error.to_string())?;
    if secret.is_empty() {
        return Err("it is empty".into());
    }
    if let Some(encoded) = secret.strip_prefix("whsec_") {
        let key = BASE64_STANDARD_NO_PAD.decode(encoded.trim_end().trim_end_matches('='));
        return Ok(vec![key.map_err(|_| "what follows whsec_ must be base64")?]);
    }
    let mut keys = vec![secret.clone().into_bytes()];
    if let Ok(decoded) = BASE64_STANDARD.decode(secret) {
        keys.push(decoded);
    }
    Ok(keys)
}

fn condition(item: Item<'_>, file: &SourceFile) -> Result<Condition> {
    let table = item.table()?;
    let rules = &file.source.rules;
    let fields = || file.source.declared_fields();
    let kept = file.lists.iter().flat_map(|(_, options)| &options.keep);
    let known: Vec<_> = fields().map(|field| &field.name).chain(kept).map(String::as_str).collect();
    let are_all_known = !rules.is_empty() && !rules.iter().any(crate::source::rule::Rule::has_open_fields);
    if are_all_known && !known.contains(&item.key) {
        return Err(item.refuse(unknown("field", item.key, &known)));
    }
    if fields().any(|field| {
        field.name == item.key && !matches!(field.kind, FieldType::Integer | FieldType::Number | FieldType::Json)
    }) {
        table.forbid(&["min", "max"], "needs a field with `type = \"number\"` or \"integer\"")?;
    }
    let can_equal = |value: &Value, kind: FieldType| match kind {
        FieldType::Json => true,
        FieldType::Integer | FieldType::Number => value.is_number(),
        FieldType::Bool => value.is_boolean(),
        FieldType::Text | FieldType::Html | FieldType::Url | FieldType::Date => value.is_string(),
    };
    let kinds = || fields().filter(|field| field.name == item.key).map(|field| field.kind);
    match table.get("equals", Item::json)? {
        Some(Value::Array(_)) => {
            table.forbid(&["equals"], "takes one value; for any of several, use `matches = '^(a|b)$'`")?;
        }
        Some(value) if kinds().next().is_some() && !kinds().any(|kind| can_equal(&value, kind)) => {
            table.forbid(&["equals"], "is not of this field's `type`, so no item would pass")?;
        }
        _ => {}
    }
    let min = table.get("min", Item::number)?;
    let max = table.get("max", Item::number)?;
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        table.forbid(&["min"], "is more than `max`, so no item would pass")?;
    }
    Ok(Condition {
        field: item.key.into(),
        matches: table.get("matches", Item::parse)?,
        not_matches: table.get("not_matches", Item::parse)?,
        equals: table.get("equals", Item::json)?,
        min,
        max,
    })
}

fn templates(table: Table<'_>, directory: &Path) -> Result<Templates> {
    let checked = |item: Item<'_>, text: String| match minijinja::Environment::new().template_from_str(&text) {
        Ok(_) => Ok(text.clone()),
        Err(error) => Err(item.refuse(format_args!("cannot use this `{}`: {error}", item.key))),
    };
    let mut templates =
        Templates { subject: table.get("subject", |item| checked(item, item.string()?))?, ..Templates::default() };
    table.list("template", |item| {
        let path = path(item, directory)?;
        let text = user_text::read(&path, MAX_TEMPLATE_BYTES)
            .map_err(|error| item.refuse(format_args!("cannot read {}: {error}", path.display())))?;
        let is_html = path.file_name().is_some_and(|name| name.to_string_lossy().to_ascii_lowercase().contains(".htm"));
        let slot = if is_html { &mut templates.html } else { &mut templates.text };
        match slot.replace(checked(item, text)?) {
            Some(_) => Err(item.refuse("there may be one template for text, and one for HTML")),
            None => Ok(()),
        }
    })?;
    Ok(templates)
}
