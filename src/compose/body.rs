//! The content of a message, before it is rendered in any format.

use jiff::tz::TimeZone;

use super::item::{DigestItem, one_line};
use crate::model::JobId;
use crate::model::diff::Event;
use crate::model::mask::mask_keys;
use crate::model::message::MessageKind;
use crate::model::schedule::Cadence;
use crate::model::time::Timestamp;
use crate::source::Source;

pub const EDIT_NOTE: &str = "The source has been edited since the last check, so some of this may be due to the edit.";

/// The source and the job that a message is about, and when it is written.
#[derive(Clone, Copy)]
pub struct MessageContext<'a> {
    pub name: &'a str,
    pub source: &'a Source,
    pub job: Option<JobId>,
    pub now: Timestamp,
}

/// What one message has to say, in no format yet.
#[derive(Clone, Copy)]
pub struct MessageBody<'a> {
    pub context: MessageContext<'a>,
    pub kind: MessageKind,
    /// The headline of a message that has no items.
    pub topic: &'a str,
    pub items: &'a [DigestItem<'a>],
    pub notes: &'a [String],
    /// The number of this part, counted from 1, and how many parts there are.
    pub part: (usize, usize),
}

impl MessageContext<'_> {
    /// Formats a time such as `31 January 2026 at 09:00 CET`, in the schedule's time zone or else in this machine's.
    pub(super) fn local_time(self, time: Timestamp) -> String {
        let zone = match &self.source.schedule.cadence {
            Some(Cadence::Cron { zone, .. }) if zone != "UTC" => TimeZone::get(zone),
            _ => TimeZone::try_system(),
        };
        let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or_default();
        time.to_zoned_datetime(zone.unwrap_or(TimeZone::UTC)).strftime("%-d %B %Y at %H:%M %Z").to_string()
    }
}

impl MessageBody<'_> {
    /// A summary such as `2 new, 1 changed`.
    pub(super) fn headline(&self) -> String {
        if self.items.is_empty() || self.kind == MessageKind::Test {
            return self.topic.into();
        }
        let mut counts = Vec::new();
        for event in [Event::New, Event::Returned, Event::Changed, Event::Removed, Event::PastBound] {
            let count = self.items_with(event).count();
            if count > 0 {
                counts.push(format!("{count} {event}"));
            }
        }
        let edit = if self.follows_edit() { " after an edit" } else { "" };
        let title = if let [only] = self.items { format!(" ({})", one_line(&only.title, 60)) } else { String::new() };
        format!("{}{edit}{title}", counts.join(", "))
    }

    pub(super) fn subject(&self) -> String {
        let part = if self.part.1 > 1 { format!(" (part {} of {})", self.part.0, self.part.1) } else { String::new() };
        one_line(&format!("{}: {}{part}", mask_keys(self.context.name), self.headline()), usize::MAX)
    }

    /// Its items and notes as plain text, or else its subject.
    pub(super) fn as_text(&self) -> String {
        let paragraphs: Vec<_> = self.items.iter().map(DigestItem::as_text).chain(self.all_notes()).collect();
        if paragraphs.is_empty() { self.subject() } else { paragraphs.join("\n\n") }
    }

    pub(super) fn items_with(&self, event: Event) -> impl Iterator<Item = &DigestItem<'_>> {
        self.items.iter().filter(move |item| item.change.event == event)
    }

    pub(super) fn follows_edit(&self) -> bool {
        self.items.iter().any(|item| item.after_edit)
    }

    /// The notes, led by [`EDIT_NOTE`] if that applies. This is for a format that has no other place for it.
    pub(super) fn all_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.follows_edit() {
            notes.push(EDIT_NOTE.into());
        }
        notes.extend_from_slice(self.notes);
        notes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compose::testing::{NOW, after_edit, context, digest, items, source, titled};

    #[test]
    fn the_headline_counts_each_event_and_names_a_lone_item() {
        use Event::{Changed, New, Removed, Returned};
        let source = source("");
        for (events, headline) in [
            (&[][..], "topic"),
            (&[New], "1 new (Lamp)"),
            (&[New, New], "2 new"),
            (&[Removed, Changed, New, Returned, New], "2 new, 1 returned, 1 changed, 1 removed"),
        ] {
            let changes: Vec<_> = events.iter().map(|&event| titled(event, "Lamp")).collect();
            assert_eq!(digest(&source, &items(&changes, &source)).headline(), headline);
        }
    }

    #[test]
    fn a_test_message_does_not_pass_for_news() {
        let source = source("");
        let changes = [titled(Event::New, "Lamp")];
        let items = items(&changes, &source);
        assert_eq!(MessageBody { kind: MessageKind::Test, ..digest(&source, &items) }.headline(), "topic");
    }

    #[test]
    fn the_subject_numbers_the_parts_only_if_there_are_several() {
        let source = source("");
        for (part, subject) in [((1, 1), "shop: topic"), ((2, 3), "shop: topic (part 2 of 3)")] {
            assert_eq!(MessageBody { part, ..digest(&source, &[]) }.subject(), subject);
        }
    }

    #[test]
    fn the_note_about_an_edit_comes_first_if_any_item_follows_one() {
        let source = source("");
        let lamp = titled(Event::New, "Lamp");
        let notes = &["note".into()];
        for (second, expected) in [(lamp.clone(), &["note"][..]), (after_edit(lamp.clone()), &[EDIT_NOTE, "note"])] {
            let changes = [lamp.clone(), second];
            let items = items(&changes, &source);
            assert_eq!(MessageBody { notes, ..digest(&source, &items) }.all_notes(), expected);
        }
    }

    #[test]
    fn times_are_in_the_schedules_zone() {
        for (zone, expected) in
            [("Europe/Berlin", "31 January 2026 at 09:00 CET"), ("Pacific/Honolulu", "30 January 2026 at 22:00 HST")]
        {
            let source = source(&format!("[schedule]\ncron = '0 9 * * *'\ntimezone = '{zone}'"));
            assert_eq!(context(&source).local_time(NOW), expected);
        }
    }
}
