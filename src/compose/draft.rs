//! Splitting a message into parts that fit its destination, and rendering each in that destination's format.

use std::collections::HashSet;
use std::ops::Range;

use super::atom::AtomRenderer;
use super::body::{MessageBody, MessageContext};
use super::chat::ChatRenderer;
use super::custom_body::CustomBodyRenderer;
use super::item::{self, DigestItem, one_line};
use super::json::JsonRenderer;
use super::mail::{self, MailRenderer};
use super::renderer::Renderer;
use super::{long_item, notice};
use crate::model::cycle::Notice;
use crate::model::mask::mask_keys;
use crate::model::message::{MessageContent, MessageKind};
use crate::model::url::Fingerprint;
use crate::source::{Channel, Route, Templates, Webhook};

const NOTE_CHARS: usize = 1200;

/// A rendered message for one destination, ready for the outbox.
pub struct Draft<'a> {
    pub route: &'a Route,
    pub kind: MessageKind,
    pub items: usize,
    pub content: MessageContent,
    /// Why the user's template was not used.
    pub fault: Option<String>,
}

impl<'a> MessageContext<'a> {
    /// The messages for a notice. Each recipient gets one, however many `[[notify]]` blocks name it.
    pub fn notices(self, notice: &Notice) -> Vec<Draft<'a>> {
        let (kind, topic, notes) = notice::wording(notice, self);
        let body = MessageBody { context: self, kind, topic, items: &[], notes: &notes, part: (1, 1) };
        let mut recipients = HashSet::new();
        let routes = self.source.routes().filter(|route| recipients.insert(route.recipient()));
        routes.flat_map(|route| body.drafts(route, None)).collect()
    }

    /// A digest of one made-up item, for each destination.
    pub fn tests(self) -> Vec<Draft<'a>> {
        let change = item::example(self.source);
        let items = &[DigestItem::of(&change, self.source)];
        let notes = &["This is a test of holdfast's alerts. The item is made up.".into()];
        let body = MessageBody { context: self, kind: MessageKind::Test, topic: "test", items, notes, part: (1, 1) };
        let mut drafts = Vec::new();
        for notify in &self.source.notify {
            drafts.extend(notify.routes.iter().map(|route| body.draft(route, Some(&notify.templates))));
        }
        drafts
    }
}

impl<'a> MessageBody<'a> {
    /// Renders the body as however many messages it takes to fit the destination.
    pub(super) fn drafts<'r>(&self, route: &'r Route, templates: Option<&Templates>) -> Vec<Draft<'r>> {
        let notes: Vec<_> = self.notes.iter().map(|note| one_line(&mask_keys(note), NOTE_CHARS)).collect();
        let renderer = renderer_for(&route.medium);
        let fits = |item: &DigestItem<'_>| !renderer.splits_items() || renderer.size(item) <= renderer.max_size();
        let in_parts = |item: &DigestItem<'a>| long_item::split(item, item.source.unwrap_or(self.context.name), fits);
        let all_items: Vec<_> = self.items.iter().flat_map(in_parts).collect();
        let mut sizes: Vec<_> = all_items.iter().map(|item| renderer.size(item)).collect();
        // Escapes may lengthen a note.
        sizes.extend(notes.iter().map(|note| note.len() * 5 / 4 + 2));
        let count = all_items.len();
        let is_shown_apart = templates.is_some_and(|templates| !mail::shows_notes(templates));
        let parts = split(&sizes, renderer.max_size(), is_shown_apart.then_some(count));
        // The ranges index `sizes`, which has the items first and then the notes.
        let mut drafts = Vec::new();
        for (index, &Range { start, end }) in parts.iter().enumerate() {
            let items = &all_items[start.min(count)..end.min(count)];
            let notes = &notes[start.saturating_sub(count)..end.saturating_sub(count)];
            let body = MessageBody { items, notes, part: (index + 1, parts.len()), ..*self };
            drafts.push(body.draft(route, templates.filter(|_| start < count)));
        }
        drafts
    }

    fn draft<'r>(&self, route: &'r Route, templates: Option<&Templates>) -> Draft<'r> {
        let MessageContext { name, job, now, .. } = self.context;
        let unique = Fingerprint::of(format!("{name} {job:?} {now} {}", fastrand::u128(..)).as_bytes());
        let id = format!("{:032x}", u128::from_be_bytes(unique.0));
        let mut content =
            MessageContent { id, written_at: now, subject: self.subject(), body: String::new(), html: None };
        let fault = renderer_for(&route.medium).render(self, templates, &mut content);
        Draft {
            route,
            kind: self.kind,
            items: self.items.iter().filter(|item| !item.is_continued).count(),
            content,
            fault,
        }
    }
}

fn renderer_for(medium: &Channel) -> Box<dyn Renderer + '_> {
    match medium {
        Channel::Mail(mail) => Box::new(MailRenderer(Some(mail))),
        Channel::Command(_) => Box::new(MailRenderer(None)),
        Channel::Atom(_) => Box::new(AtomRenderer),
        Channel::Webhook(Webhook { body: Some(template), .. }) => Box::new(CustomBodyRenderer(template)),
        Channel::Webhook(hook) => match hook.format.chat_service() {
            Some(service) => Box::new(ChatRenderer(service)),
            None => Box::new(JsonRenderer),
        },
    }
}

/// Splits `sizes` into consecutive ranges that each total at most `max_size`. A range also starts at `forced_break`,
/// and an element that is too large gets a range of its own.
fn split(sizes: &[usize], max_size: usize, forced_break: Option<usize>) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut used = 0;
    for (index, size) in sizes.iter().enumerate() {
        if index > start && (used + size > max_size || forced_break == Some(index)) {
            parts.push(start..index);
            start = index;
            used = 0;
        }
        used += size;
    }
    if start < sizes.len() {
        parts.push(start..sizes.len());
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_as_full_as_they_may_be_and_leave_nothing_out() {
        let lengths = |sizes: &[usize], at| split(sizes, 10, at).iter().map(Range::len).collect::<Vec<_>>();
        assert_eq!(lengths(&[], None), [0; 0]);
        assert_eq!(lengths(&[5, 5, 1], None), [2, 1]);
        assert_eq!(lengths(&[1, 99, 1], None), [1, 1, 1]);
        assert_eq!(lengths(&[1, 1, 1], Some(1)), [1, 2]);
        assert_eq!(lengths(&[1, 1], Some(0)), [2]);
    }
}
