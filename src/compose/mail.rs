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
const MARKUP_PER_SPAN: usize = 50;
/// The most steps that a template may take. It runs inside a transaction, so it must end.
const FUEL: u64 = 2_000_000;

const TEXT: &str = include_str!("digest.txt");
const HTML: &str = include_str!("digest.html");

/// Without a mail's settings, it writes the text for a command.
pub struct MailRenderer<'a>(pub Option<&'a Mail>);

impl Renderer for MailRenderer<'_> {
    fn max_size(&self) -> usize {
        MAX_SIZE
    }

    /// Estimates the bytes that an item adds to a mail's HTML.
    fn size(&self, item: &DigestItem<'_>) -> usize {
        let facts: usize = item.facts().map(|fact| fact.len() + MARKUP_PER_FACT).sum();
        let spans: usize = item.changes.iter().flat_map(|change| &change.blocks).map(|block| block.spans.len()).sum();
        MARKUP_PER_ITEM + item.title.len() + item.link.len() + facts + spans * MARKUP_PER_SPAN
    }

    fn render(
        &self,
        body: &MessageBody<'_>,
        templates: Option<&Templates>,
        content: &mut MessageContent,
    ) -> Option<String> {
        let fault = write(body, templates, content);
        match self.0 {
            Some(mail) => content.id = format!("{}@{}", content.id, domain_of(mail)),
            None => content.html = None,
        }
        fault
    }
}

fn domain_of(mail: &Mail) -> String {
    let domain = mail.from.parse::<lettre::message::Mailbox>().map(|from| from.email.domain().to_owned());
    domain.ok().filter(|domain| domain.is_ascii()).unwrap_or("holdfast.invalid".into())
}

/// Renders a mail into `content`. If the user's template fails, the built-in one is used so that no alert is lost, and
/// the error is returned and added to the notes.
fn write(body: &MessageBody<'_>, custom: Option<&Templates>, content: &mut MessageContent) -> Option<String> {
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

pub(super) fn variables(body: &MessageBody<'_>, notes: &[String]) -> Value {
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
        "past_bound": items(Event::PastBound),
    })
}

pub(super) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment
}

fn render_into(templates: &Templates, variables: &Value, content: &mut MessageContent) -> Result<(), minijinja::Error> {
    let environment = environment();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compose::testing::{NOW, after_edit, digest, items, mail_to, source, titled};
    use crate::source::Channel;

    fn templates(subject: Option<&str>, text: Option<&str>, html: Option<&str>) -> Templates {
        Templates { subject: subject.map(Into::into), text: text.map(Into::into), html: html.map(Into::into) }
    }

    /// Writes a mail about one new item. Returns it, and the templates' fault if they have one.
    fn write_about(title: &str, templates: &Templates) -> (MessageContent, Option<String>) {
        let source = source(&mail_to("a@example.org"));
        let Channel::Mail(mail) = &source.notify[0].routes[0].medium else { panic!("it is not a mail") };
        let changes = [titled(Event::New, title)];
        let mut content = MessageContent {
            id: "id".into(),
            written_at: NOW,
            subject: "ours".into(),
            body: String::new(),
            html: None,
        };
        let fault =
            MailRenderer(Some(mail)).render(&digest(&source, &items(&changes, &source)), Some(templates), &mut content);
        (content, fault)
    }

    #[test]
    fn the_message_id_ends_in_the_senders_domain() {
        assert_eq!(write_about("Lamp", &Templates::default()).0.id, "id@sender.example");
    }

    #[test]
    fn a_template_replaces_its_own_part_and_a_text_one_drops_the_built_in_html() {
        let own = Some("{{ source }}\n{{ new[0].title }}");
        let (built_in, _) = write_about("Lamp", &Templates::default());
        let rendered = || "shop\nLamp".to_owned();
        for (templates, expected) in [
            (templates(own, None, None), MessageContent { subject: "shop Lamp".into(), ..built_in.clone() }),
            (templates(None, own, None), MessageContent { body: rendered(), html: None, ..built_in.clone() }),
            (templates(None, None, own), MessageContent { html: Some(rendered()), ..built_in.clone() }),
            (
                templates(None, own, own),
                MessageContent { body: rendered(), html: Some(rendered()), ..built_in.clone() },
            ),
        ] {
            assert_eq!(write_about("Lamp", &templates), (expected, None), "{templates:?}");
        }
    }

    #[test]
    fn markup_is_escaped_in_html_and_kept_in_text() {
        let own = Some("{{ new[0].title }}");
        for templates in [Templates::default(), templates(None, own, own)] {
            let (content, _) = write_about("<blink>", &templates);
            assert!(content.body.contains("<blink>"), "{templates:?}");
            assert!(content.html.unwrap().contains("&lt;blink&gt;"), "{templates:?}");
        }
    }

    #[test]
    fn a_template_that_fails_gives_way_to_the_built_in_one() {
        let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        for templates in [
            templates(Some("{{ unknown }}"), None, None),
            templates(Some("theirs"), Some("{% if"), None),
            templates(None, Some("theirs"), Some(endless)),
        ] {
            let (content, fault) = write_about("Lamp", &templates);
            assert_eq!(content.subject, "ours");
            assert!(content.body.contains(&one_line(&fault.unwrap(), 500)), "{templates:?}");
            assert!(content.body.contains("Lamp"), "{templates:?}");
            assert!(content.html.unwrap().contains("Lamp"), "{templates:?}");
        }
    }

    #[test]
    fn notes_are_shown_only_if_every_body_has_a_place_for_them() {
        let with_notes = Some("{{ notes }}");
        for (templates, expected) in [
            (Templates::default(), true),
            (templates(Some("news"), None, None), true),
            (templates(None, with_notes, with_notes), true),
            (templates(None, Some("news"), None), false),
            (templates(None, with_notes, Some("news")), false),
        ] {
            assert_eq!(shows_notes(&templates), expected, "{templates:?}");
        }
    }

    #[test]
    fn each_event_has_a_section_and_the_first_after_an_edit_has_the_note() {
        let source = source("");
        let new = || titled(Event::New, "Lamp");
        let changes = [new(), new(), after_edit(new()), after_edit(titled(Event::Removed, "Lamp"))];
        let summarize =
            |section: &Value| json!([section["event"], section["entries"].as_array().unwrap().len(), section["note"]]);
        let found: Value = sections(&digest(&source, &items(&changes, &source))).iter().map(summarize).collect();
        assert_eq!(found, json!([["new", 2, null], ["new", 1, EDIT_NOTE], ["removed", 1, null]]));
    }
}
