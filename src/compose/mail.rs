//! A mail's subject, text and HTML, from the user's templates or from the built-in ones.

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::body::{EDIT_NOTE, MessageBody};
use super::item::{DigestItem, one_line};
use super::renderer::Renderer;
use crate::model::diff::Event;
use crate::model::message::MessageContent;
use crate::model::text::steers_terminal;
use crate::source::{Mail, Templates};

/// The most bytes of items in one mail. Gmail hides what comes after about 100 kB of HTML.
const MAX_SIZE: usize = 80_000;
const MARKUP_PER_ITEM: usize = 400;
const MARKUP_PER_FACT: usize = 200;
/// The most steps that a template may take. It runs inside a transaction, so it must end.
const FUEL: u64 = 2_000_000;

const TEXT: &str = include_str!("digest.txt");
const HTML: &str = include_str!("digest.html");

pub struct MailRenderer<'a>(pub &'a Mail);

impl Renderer for MailRenderer<'_> {
    fn max_size(&self) -> usize {
        MAX_SIZE
    }

    /// Estimates the bytes that an item adds to a mail's HTML.
    fn size(&self, item: &DigestItem<'_>) -> usize {
        let facts: usize = item.facts().map(|fact| fact.len() + MARKUP_PER_FACT).sum();
        MARKUP_PER_ITEM + item.title.len() + item.link.len() + facts
    }

    fn render(
        &self,
        body: &MessageBody<'_>,
        templates: Option<&Templates>,
        content: &mut MessageContent,
    ) -> Option<String> {
        write(body, self.0, templates, content)
    }
}

/// Renders a mail into `content`. If the user's template fails, the built-in one is used so that no alert is lost, and
/// the error is returned and added to the notes.
fn write(
    body: &MessageBody<'_>,
    mail: &Mail,
    custom: Option<&Templates>,
    content: &mut MessageContent,
) -> Option<String> {
    let domain = mail.from.parse::<lettre::message::Mailbox>().map(|from| from.email.domain().to_owned());
    content.id = format!(
        "{}@{}",
        content.id,
        domain.ok().filter(|domain| domain.is_ascii()).unwrap_or("holdfast.invalid".into())
    );
    let built_in = Templates::default();
    let templates = custom.unwrap_or(&built_in);
    let has_custom_body = templates.text.is_some() || templates.html.is_some();
    let mut notes = if has_custom_body { body.all_notes() } else { body.notes.to_vec() };
    let fault = render_into(templates, &variables(body, &notes), content).err()?;
    let fault = format!("the source's own template failed: {fault}");
    notes.push(one_line(&fault, 500));
    if let Err(error) = render_into(&built_in, &variables(body, &notes), content) {
        content.body = format!("{error}\n\n{}", variables(body, &notes));
    }
    Some(fault)
}

/// Whether a mail from these templates has a place for notes.
pub fn shows_notes(templates: &Templates) -> bool {
    templates.text.iter().chain(&templates.html).all(|template| template.contains("notes"))
}

/// The items, grouped under their headings. Those that may be due to an edit come last.
fn sections(body: &MessageBody<'_>) -> Vec<Value> {
    let mut edit_note = Some(EDIT_NOTE);
    let runs =
        body.items.chunk_by(|one, next| (one.after_edit, one.change.event) == (next.after_edit, next.change.event));
    let section = |items: &[DigestItem<'_>]| {
        let DigestItem { after_edit, change, .. } = items[0];
        let heading =
            if after_edit { format!("{}, perhaps due to the edit", change.event) } else { change.event.to_string() };
        let note = edit_note.take_if(|_| after_edit);
        json!({ "heading": heading, "event": change.event, "note": note, "entries": items })
    };
    runs.map(section).collect()
}

fn variables(body: &MessageBody<'_>, notes: &[String]) -> Value {
    let items = |event| body.items_with(event).collect::<Vec<_>>();
    json!({
        "source": body.context.name,
        "job": body.context.job,
        "time": format!("{:.0}", body.context.now),
        "local_time": body.context.local_time(body.context.now),
        "subject": body.subject(),
        "headline": body.headline(),
        "sections": sections(body),
        "notes": notes,
        "part": body.part.0,
        "parts": body.part.1,
        "new": items(Event::New),
        "returned": items(Event::Returned),
        "changed": items(Event::Changed),
        "removed": items(Event::Removed),
    })
}

fn render_into(templates: &Templates, variables: &Value, content: &mut MessageContent) -> Result<(), minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    // The name's extension turns escaping on.
    let render = |name, template: &str| {
        let text = environment.render_named_str(name, template, Serde(variables))?;
        Ok::<_, minijinja::Error>(text.replace(|c| steers_terminal(c) && !matches!(c, '\n' | '\t'), ""))
    };
    let subject = templates.subject.as_deref().map(|subject| render("subject", subject)).transpose()?;
    let body = render("digest.txt", templates.text.as_deref().unwrap_or(TEXT))?;
    // With a custom text template, the built-in HTML is left out, since mail clients would show it instead.
    let html = templates.html.as_deref().or(templates.text.is_none().then_some(HTML));
    content.html = html.map(|html| render("digest.html", html)).transpose()?;
    content.body = body;
    if let Some(subject) = subject {
        content.subject = one_line(&subject, 250);
    }
    Ok(())
}
