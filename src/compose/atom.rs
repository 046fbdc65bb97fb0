//! Messages as the entries of an Atom feed (RFC 4287).

use std::path::Path;

use quick_xml::escape::escape;

use super::body::MessageBody;
use super::item::DigestItem;
use super::renderer::Renderer;
use crate::model::message::MessageContent;
use crate::model::text_diff::{Span, SpanKind};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::source::Templates;

/// The most bytes of entries in one message.
const MAX_SIZE: usize = 500_000;

/// Gives each item an entry, and the notes one between them.
pub struct AtomRenderer;

impl Renderer for AtomRenderer {
    fn max_size(&self) -> usize {
        MAX_SIZE
    }

    fn size(&self, item: &DigestItem<'_>) -> usize {
        as_html(item).len() + item.title.len() + item.link.len()
    }

    fn render(&self, body: &MessageBody<'_>, _: Option<&Templates>, content: &mut MessageContent) -> Option<String> {
        let mut entries = Vec::new();
        for item in body.items {
            entries.push((item.heading(), format!("<link href=\"{}\"/>", escape(&item.link)), as_html(item)));
        }
        if !body.notes.is_empty() {
            let paragraphs: Vec<_> = body.notes.iter().map(|note| format!("<p>{}</p>", escape(note))).collect();
            entries.push((body.subject(), String::new(), paragraphs.concat()));
        }
        for (index, (title, link, html)) in entries.iter().enumerate() {
            let entry = format!(
                "<entry><id>{}</id><title>{}</title>{link}<updated>{}</updated><author><name>{}</name></author>\
                 <content type=\"html\">{}</content></entry>\n",
                urn(&format!("{} {index}", content.id)),
                escape(title),
                content.written_at,
                escape(body.context.name),
                escape(html)
            );
            // XML has no way to write these two.
            content.body += &entry.replace(['\u{fffe}', '\u{ffff}'], "");
        }
        None
    }
}

/// The feed in `file`, from the messages to it, newest first.
pub fn atom_feed(file: &Path, messages: &[MessageContent], now: Timestamp) -> String {
    let title = file.file_stem().unwrap_or_default().to_string_lossy();
    let entries: String = messages.iter().map(|message| message.body.as_str()).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<feed xmlns=\"http://www.w3.org/2005/Atom\">\n<id>{}</id>\
         <title>{}</title><updated>{}</updated><author><name>holdfast</name></author>\n{entries}</feed>\n",
        urn(&file.to_string_lossy()),
        escape(title),
        messages.first().map_or(now, |latest| latest.written_at)
    )
}

fn urn(identity: &str) -> String {
    uuid::Builder::from_custom_bytes(Fingerprint::of(identity.as_bytes()).0).into_uuid().urn().to_string()
}

fn as_html(item: &DigestItem<'_>) -> String {
    let marked = |Span { kind, text }: &Span| match kind {
        SpanKind::Same => escape(text).into_owned(),
        SpanKind::Removed => format!("<del>{}</del>", escape(text)),
        SpanKind::Added => format!("<ins>{}</ins>", escape(text)),
    };
    let mut paragraphs = Vec::new();
    for change in &item.changes {
        if change.blocks.is_empty() {
            paragraphs.push(escape(format!("{}: {} → {}", change.name, change.old, change.new)).into_owned());
        }
        paragraphs.extend(change.blocks.iter().map(|block| block.spans.iter().map(marked).collect::<String>()));
    }
    paragraphs.extend(item.details.iter().map(|it| escape(format!("{}: {}", it.name, it.value)).into_owned()));
    format!("<p>{}</p>", paragraphs.join("</p><p>"))
}
