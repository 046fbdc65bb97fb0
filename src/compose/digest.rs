//! A cycle's news, shared out among the destinations that want it.

use std::collections::HashSet;

use super::body::{MessageBody, MessageContext};
use super::draft::Draft;
use super::item::DigestItem;
use super::notice;
use crate::chat::HookFormat;
use crate::model::cycle::Undelivered;
use crate::model::diff::Change;
use crate::model::message::MessageKind;
use crate::model::units::counted;
use crate::source::{Channel, Notify, Route};

/// How many changes are made into messages at a time.
const BATCH_SIZE: usize = 2000;
/// The most changes to show a person, among those that may be due to an edit. A JSON webhook gets them all.
const MAX_AFTER_EDIT: u64 = 50;

/// Collects a cycle's changes, and turns them into messages in batches.
pub struct Digest<'a> {
    context: MessageContext<'a>,
    changes: Vec<Change>,
    destinations: Vec<Destination<'a>>,
}

struct Destination<'a> {
    notify: &'a Notify,
    route: &'a Route,
    /// How many of the changes that it wants follow an edit, listed or not.
    after_edit: u64,
    /// An earlier message that failed, to be mentioned in the next one.
    undelivered: Option<Undelivered>,
}

impl<'a> Digest<'a> {
    pub fn new(context: MessageContext<'a>, undelivered: &[(&Route, Undelivered)]) -> Self {
        let mut destinations = Vec::new();
        for notify in &context.source.notify {
            for route in &notify.routes {
                let undelivered = undelivered.iter().find(|(own, _)| *own == route).map(|(_, failed)| failed.clone());
                destinations.push(Destination { notify, route, after_edit: 0, undelivered });
            }
        }
        Self { context, changes: Vec::new(), destinations }
    }

    pub fn push(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn is_full(&self) -> bool {
        self.changes.len() >= BATCH_SIZE
    }

    /// The messages for the changes so far. A destination that wants none of them gets nothing.
    pub fn take_drafts(&mut self) -> Vec<Draft<'a>> {
        self.compose(None)
    }

    /// The messages for the remaining changes. Each recipient also gets these notes once, with or without news.
    pub fn finish(&mut self, added: &[String], problems: &[String], remarks: &[String]) -> Vec<Draft<'a>> {
        let topic = match (added, problems) {
            (_, [_, ..]) => "something could not be read",
            ([_, ..], _) => "now watching more",
            _ => "about this check",
        };
        self.compose(Some((topic, &[added, problems, remarks].concat())))
    }

    fn compose(&mut self, ending: Option<(&str, &[String])>) -> Vec<Draft<'a>> {
        let context = self.context;
        let changes = std::mem::take(&mut self.changes);
        let mut selections = Vec::new();
        for destination in &mut self.destinations {
            selections.push((destination.select(&changes, context), destination));
        }
        // Destinations with items come first, so that a recipient's notes go with its news if it has any.
        selections.sort_by_key(|(items, _)| items.is_empty());
        let mut recipients = HashSet::new();
        let mut drafts = Vec::new();
        for (items, destination) in selections {
            let mut notes = Vec::new();
            if let Some((_, shared)) = ending {
                notes.extend(destination.describe_unlisted(context));
                if recipients.insert(destination.route.recipient()) {
                    notes.extend_from_slice(shared);
                }
            }
            if !items.is_empty() || !notes.is_empty() {
                notes.extend(destination.undelivered.take().map(|failed| notice::describe_undelivered(&failed)));
            }
            let topic = ending.map_or("about this check", |(topic, _)| topic);
            let body =
                MessageBody { context, kind: MessageKind::Digest, topic, items: &items, notes: &notes, part: (1, 1) };
            drafts.extend(body.drafts(destination.route, Some(&destination.notify.templates)));
        }
        drafts
    }
}

impl Destination<'_> {
    /// The items to show this destination, in the order of their sections.
    fn select<'c>(&mut self, changes: &'c [Change], context: MessageContext<'_>) -> Vec<DigestItem<'c>> {
        let is_json_hook = matches!(&self.route.medium, Channel::Webhook(hook) if hook.format == HookFormat::Json);
        let mut items = Vec::new();
        for change in changes.iter().filter(|change| self.notify.wants(&change.fields)) {
            self.after_edit += u64::from(change.follows_edit && !is_json_hook);
            if !change.follows_edit || self.after_edit <= MAX_AFTER_EDIT {
                items.push(DigestItem::of(change, context.source));
            }
        }
        items.sort_by_key(|item| (item.after_edit, item.change.event));
        items
    }

    fn describe_unlisted(&self, context: MessageContext<'_>) -> Option<String> {
        let unlisted = self.after_edit.checked_sub(MAX_AFTER_EDIT).filter(|&count| count > 0)?;
        Some(format!(
            "Of the {} that may be due to the edit, {unlisted} are not shown. `holdfast export {} --changes` lists them all.",
            counted(self.after_edit, "item"),
            context.name
        ))
    }
}
