//! Reads `[[notify]]`.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use strum::VariantNames;

use super::keys::ValueType::{Map, OneOf, Text, TextOrInteger};
use super::keys::{Key, TEXTS, ValueType, key};
use super::reader::{Item, Result, Table, command, path};
use super::source_file::SourceFile;
use super::watch::{cron, web_address};
use super::{conditions, settings};
use crate::chat::HookFormat;
use crate::model::units::{above_zero, parse_duration};
use crate::parse::user_text;
use crate::source::notify::{Channel, Mail, Notify, Route, Templates, Webhook};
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
    key("body", Text, "A template for the JSON that is posted to the webhook."),
    key("command", TEXTS, "A program that gets each message on stdin, and its arguments."),
    key("atom", Text, "A file in which to keep an Atom feed of the news."),
    key("digest", Text, "When to send the news that has been gathered, as five cron fields. By default, at once."),
    key("timezone", Text, "The time zone for `digest`. By default, UTC."),
    key("where", conditions::WHERE, "What each of these fields must be for an item to be sent."),
    key("ca_file", Text, "A PEM file of further certificates to trust."),
    key("timeout", ValueType::Duration, "The time allowed for one attempt."),
    key("give_up_after", ValueType::Duration, "How long a message is retried."),
];

const CHANNELS: [&str; 4] = ["smtp", "webhook", "command", "atom"];
const MAX_TEMPLATE_BYTES: u64 = 256 << 10;

pub(super) fn read(top: Table<'_>, directory: &Path, file: &SourceFile) -> Result<Vec<Notify>> {
    top.list("notify", |item| {
        let table = item.table()?;
        let channels = channels(item, directory)?;
        let duration = |key| table.get(key, |item| item.read(|text| above_zero(parse_duration(text)?)));
        let timeout = duration("timeout")?.unwrap_or(Duration::from_secs(30));
        let give_up_after = duration("give_up_after")?.unwrap_or(Duration::from_hours(24));
        let certificates = table.get("ca_file", |item| settings::certificates(item, directory))?;
        let certificates = certificates.or(file.source.fetch.certificates.clone());
        let route = |medium| Route { medium, certificates: certificates.clone(), timeout, give_up_after };
        let (filter, any) = table.get("where", |item| conditions::read(item, file))?.unwrap_or_default();
        Ok(Notify {
            routes: channels.into_iter().map(route).collect(),
            filter,
            any,
            templates: templates(table, directory)?,
            digest: cron(table, "digest")?,
        })
    })
}

/// The channels of one `[[notify]]`. Mail has one for each recipient.
fn channels(item: Item<'_>, directory: &Path) -> Result<Vec<Channel>> {
    let table = item.table()?;
    let named: Vec<_> = CHANNELS.iter().filter_map(|name| table.item(name)).collect();
    let [main] = named[..] else {
        return Err(item.refuse("each `[[notify]]` needs one of `smtp`, `webhook`, `command` and `atom`"));
    };
    if main.key != "smtp" {
        table.forbid(&["token_command", "from", "to"], "is for mail")?;
    }
    if main.key != "webhook" {
        table.forbid(&["format", "body", "secret", "headers"], "is for a webhook")?;
    }
    if matches!(main.key, "webhook" | "atom") {
        table.forbid(&["subject", "template"], "is for mail, or a command")?;
    }
    match main.key {
        "smtp" => mails(main, table, directory),
        "webhook" => Ok(vec![Channel::Webhook(webhook(main, table)?)]),
        "command" => Ok(vec![Channel::Command(command(main, directory)?.into())]),
        _ => Ok(vec![Channel::Atom(directory.join(main.read(expand)?).components().collect())]),
    }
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

fn webhook(url: Item<'_>, table: Table<'_>) -> Result<Webhook> {
    let format = table.get("format", Item::one_of)?.unwrap_or(HookFormat::Json);
    let body = table.get("body", |item| item.read(expand).and(checked_template(item, item.string()?)))?;
    if body.is_some() {
        table.forbid(&["format"], "cannot be used with `body`, which is a format of your own")?;
    }
    url.read(|text| format.check_url(&web_address(text)?).map_err(String::from))?;
    Ok(Webhook {
        url: url.string()?,
        format,
        secret: table.get("secret", |item| item.read(|text| signing_keys(text).map(|_| Secret::whole(text))))?,
        headers: settings::headers(table)?,
        body,
    })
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

fn checked_template(item: Item<'_>, text: String) -> Result<String> {
    let error = minijinja::Environment::new().template_from_str(&text).err();
    error.map_or(Ok(text), |error| Err(item.refuse(format_args!("cannot use this `{}`: {error}", item.key))))
}

fn templates(table: Table<'_>, directory: &Path) -> Result<Templates> {
    let mut templates = Templates {
        subject: table.get("subject", |item| checked_template(item, item.string()?))?,
        ..Templates::default()
    };
    table.list("template", |item| {
        let path = path(item, directory)?;
        let text = user_text::read(&path, MAX_TEMPLATE_BYTES)
            .map_err(|error| item.refuse(format_args!("cannot read {}: {error}", path.display())))?;
        let is_html = path.file_name().is_some_and(|name| name.to_string_lossy().to_ascii_lowercase().contains(".htm"));
        let slot = if is_html { &mut templates.html } else { &mut templates.text };
        match slot.replace(checked_template(item, text)?) {
            Some(_) => Err(item.refuse("there may be one template for text, and one for HTML")),
            None => Ok(()),
        }
    })?;
    Ok(templates)
}
