//! A cycle's news, shared out among the destinations that want it.

use std::collections::HashSet;

use super::body::{MessageBody, MessageContext};
use super::draft::Draft;
use super::held::HeldNews;
use super::item::{DigestItem, noise_tip};
use super::notice;
use crate::chat::HookFormat;
use crate::model::cycle::Undelivered;
use crate::model::diff::Change;
use crate::model::message::MessageKind;
use crate::model::schedule::Cadence;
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
    held: Vec<(&'a Route, &'a Cadence, HeldNews)>,
}

/// What a cycle's last messages say, beside its changes.
#[derive(Clone, Copy)]
struct Ending<'a> {
    topic: &'a str,
    problems: &'a [String],
    others: &'a [String],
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
        Self { context, changes: Vec::new(), destinations, held: Vec::new() }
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

    /// The news that has been left out of the drafts so far, each with the schedule that it waits for.
    pub fn take_held(&mut self) -> Vec<(&'a Route, &'a Cadence, HeldNews)> {
        std::mem::take(&mut self.held)
    }

    /// The messages for the remaining changes. Each recipient also gets these notes once, with or without news.
    pub fn finish(&mut self, added: &[String], problems: &[String], remarks: &[String]) -> Vec<Draft<'a>> {
        let topic = match (added, problems) {
            (_, [_, ..]) => "something could not be read",
            ([_, ..], _) => "now watching more",
            _ => "about this check",
        };
        self.compose(Some(Ending { topic, problems, others: &[added, remarks].concat() }))
    }

    fn compose(&mut self, ending: Option<Ending<'_>>) -> Vec<Draft<'a>> {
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
        for (mut items, destination) in selections {
            let shared = ending.filter(|_| recipients.insert(destination.route.recipient()));
            let mut notes = Vec::new();
            notes.extend(ending.and_then(|_| destination.describe_unlisted(context)));
            notes.extend_from_slice(shared.map_or(&[], |ending| ending.others));
            notes.extend(noise_tip(items.iter().map(|item| item.change), context.source));
            if let Some(schedule) = &destination.notify.digest
                && (!items.is_empty() || !notes.is_empty())
            {
                notes.extend(destination.undelivered.take().map(|failed| notice::describe_undelivered(&failed)));
                let changes = items.drain(..).map(|item| item.change.clone()).collect();
                let templates = destination.notify.templates.clone();
                self.held.push((
                    destination.route,
                    schedule,
                    HeldNews { changes, notes: std::mem::take(&mut notes), templates },
                ));
            }
            // Trouble is never held back.
            notes.extend_from_slice(shared.map_or(&[], |ending| ending.problems));
            if !items.is_empty() || !notes.is_empty() {
                notes.extend(destination.undelivered.take().map(|failed| notice::describe_undelivered(&failed)));
            }
            let topic = ending.map_or("about this check", |ending| ending.topic);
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
        let is_json_hook = matches!(&self.route.medium, Channel::Webhook(hook) if hook.format == HookFormat::Json && hook.body.is_none());
        let mut items = Vec::new();
        let is_announced = |event| !context.source.is_monitor() || context.source.announces(event);
        for change in self.notify.select(changes, is_announced) {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::compose::testing::{after_edit, change, context, mail_to, source, titled};
    use crate::model::diff::Event;

    const CHEAP: &str = "where.price.max = 10\n";
    const DEAR: &str = "where.price.min = 100\n";

    fn priced(price: u32) -> Change {
        change(Event::New, json!({ "title": "Lamp", "price": price }))
    }

    /// For each message, how many items it has and whether it mentions `text`.
    fn summarize(drafts: &[Draft<'_>], text: &str) -> Vec<(usize, bool)> {
        drafts.iter().map(|draft| (draft.items, draft.content.body.contains(text))).collect()
    }

    #[test]
    fn a_destination_gets_only_the_changes_that_it_wants() {
        let source = source(&[&mail_to("a@example.org"), CHEAP, &mail_to("b@example.org"), DEAR].concat());
        let routes: Vec<_> = source.routes().collect();
        for (prices, expected) in [
            (&[][..], &[][..]),
            (&[50], &[]),
            (&[500], &[(routes[1], 1)]),
            (&[1, 500, 2], &[(routes[0], 2), (routes[1], 1)]),
        ] {
            let mut digest = Digest::new(context(&source), &[]);
            for &price in prices {
                digest.push(priced(price));
            }
            let drafts = digest.finish(&[], &[], &[]);
            let sent: Vec<_> = drafts.iter().map(|draft| (draft.route, draft.items)).collect();
            assert_eq!(sent, expected, "{prices:?}");
        }
    }

    #[test]
    fn a_recipient_gets_the_notes_once_and_with_its_news_if_it_has_any() {
        let mail = mail_to("a@example.org");
        let source = source(&[&mail, CHEAP, &mail, DEAR].concat());
        for (prices, expected) in
            [(&[][..], &[(0, true)][..]), (&[500], &[(1, true)]), (&[1, 500], &[(1, true), (1, false)])]
        {
            let mut digest = Digest::new(context(&source), &[]);
            for &price in prices {
                digest.push(priced(price));
            }
            let drafts = digest.finish(&[], &["PROBLEM".into()], &[]);
            assert_eq!(summarize(&drafts, "PROBLEM"), expected, "{prices:?}");
        }
    }

    #[test]
    fn items_are_in_the_order_of_their_events_and_those_after_an_edit_come_last() {
        let source = source(&mail_to("a@example.org"));
        let mut digest = Digest::new(context(&source), &[]);
        digest.push(after_edit(titled(Event::New, "FOURTH")));
        digest.push(titled(Event::Removed, "THIRD"));
        digest.push(titled(Event::New, "FIRST"));
        digest.push(titled(Event::New, "SECOND"));
        let body = digest.take_drafts().remove(0).content.body;
        let positions = ["FIRST", "SECOND", "THIRD", "FOURTH"].map(|title| body.find(title).unwrap());
        assert!(positions.is_sorted(), "{body}");
    }

    #[test]
    fn changes_after_an_edit_are_capped_over_all_batches_but_not_for_a_json_webhook() {
        let cap = usize::try_from(MAX_AFTER_EDIT).unwrap();
        for (notify, expected) in [
            (mail_to("a@example.org"), [(cap - 1, false), (1, true)]),
            ("[[notify]]\nwebhook = 'https://hook.example/'".into(), [(cap - 1, false), (cap - 1, false)]),
        ] {
            let source = source(&notify);
            let mut digest = Digest::new(context(&source), &[]);
            let batch = vec![after_edit(priced(1)); cap - 1];
            digest.changes.clone_from(&batch);
            let mut drafts = digest.take_drafts();
            digest.changes = batch;
            drafts.extend(digest.finish(&[], &[], &[]));
            assert_eq!(summarize(&drafts, "holdfast export shop --changes"), expected, "{notify}");
        }
    }

    #[test]
    fn a_failed_message_is_mentioned_once_in_the_next_that_has_something_to_say() {
        let source = source(&mail_to("a@example.org"));
        let failed = Undelivered { count: 1, destination: "a".into(), subject: "LOST".into(), error: "550".into() };
        let mut digest = Digest::new(context(&source), &[(&source.notify[0].routes[0], failed)]);
        assert!(digest.take_drafts().is_empty());
        for is_mentioned in [true, false] {
            digest.push(priced(1));
            assert_eq!(summarize(&digest.take_drafts(), "LOST"), [(1, is_mentioned)]);
        }
    }
}
