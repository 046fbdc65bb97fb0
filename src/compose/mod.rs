//! From news to messages, each fitted to its destination. Nothing here does I/O, so the transaction that ends a
//! cycle can do it.

mod chat;
mod entry;
mod json;
mod mail;

use crate::model::JobId;
use crate::model::cycle::Notice;
use crate::model::diff::{Change, Event};
use crate::model::message::{Content, MessageKind};
use crate::model::time::Timestamp;
use crate::model::units::counted;
use crate::model::url::Fingerprint;
use crate::source::{HookFormat, Medium, Notify, Route, Source};
pub use entry::Entry;

/// Who is writing, and when.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub name: &'a str,
    pub source: &'a Source,
    pub job: Option<JobId>,
    pub now: Timestamp,
}

pub struct Draft<'a> {
    pub route: &'a Route,
    pub kind: MessageKind,
    pub items: usize,
    pub content: Content,
    /// Why the user's template was not used.
    pub fault: Option<String>,
}

/// What one message has to say, in no format yet.
struct Letter<'a> {
    author: Author<'a>,
    kind: MessageKind,
    headline: String,
    paragraphs: &'a [String],
    entries: &'a [Entry<'a>],
    part: (usize, usize),
}

impl<'a> Author<'a> {
    /// Each destination gets the changes that it wants, and nothing if there are none.
    pub fn digests(self, changes: &[Change], notes: &[String]) -> Vec<Draft<'a>> {
        let wanted = |notify: &Notify| changes.iter().filter(|change| notify.wants(&change.fields)).collect();
        self.source
            .notify
            .iter()
            .flat_map(|notify| self.list(notify, MessageKind::Digest, wanted(notify), notes))
            .collect()
    }

    pub fn notices(self, notice: &Notice) -> Vec<Draft<'a>> {
        let (kind, headline, paragraphs) = wording(notice);
        let letter = Letter { author: self, kind, headline, paragraphs: &paragraphs, entries: &[], part: (1, 1) };
        self.source.notify.iter().flat_map(|notify| &notify.routes).map(|route| letter.draft(route, None)).collect()
    }

    /// A digest of one made-up item, for each destination.
    pub fn tests(self) -> Vec<Draft<'a>> {
        let (change, notes) =
            (entry::example(self.source), ["This is a test of holdfast's alerts. The item is made up.".into()]);
        self.source
            .notify
            .iter()
            .flat_map(|notify| self.list(notify, MessageKind::Test, vec![&change], &notes))
            .collect()
    }

    fn list(
        self,
        notify: &'a Notify,
        kind: MessageKind,
        changes: Vec<&Change>,
        paragraphs: &[String],
    ) -> Vec<Draft<'a>> {
        let mut entries: Vec<_> = changes.into_iter().map(|change| Entry::of(change, self.source)).collect();
        entries.sort_by_key(|entry| entry.change.event as u8);
        let mut drafts = Vec::new();
        for route in &notify.routes {
            let parts = match &route.medium {
                Medium::Mail(_) => split(&entries, mail::ROOM, mail::size),
                Medium::Webhook(hook) if hook.format == HookFormat::Json => split(&entries, json::ROOM, json::size),
                Medium::Webhook(hook) => {
                    split(&entries, chat::room(hook.format), |entry| chat::size(hook.format, entry))
                }
            };
            for (number, entries) in (1..).zip(&parts) {
                let headline = if kind == MessageKind::Test { "test".into() } else { headline(entries) };
                let letter = Letter { author: self, kind, headline, paragraphs, entries, part: (number, parts.len()) };
                drafts.push(letter.draft(route, Some(notify)));
            }
        }
        drafts
    }
}

impl Letter<'_> {
    fn subject(&self) -> String {
        let part = if self.part.1 > 1 { format!(" (part {} of {})", self.part.0, self.part.1) } else { String::new() };
        entry::line(&format!("{}: {}{part}", self.author.name, self.headline), usize::MAX)
    }

    fn entries(&self, event: Event) -> impl Iterator<Item = &Entry<'_>> {
        self.entries.iter().filter(move |entry| entry.change.event == event)
    }

    fn draft<'r>(&self, route: &'r Route, notify: Option<&Notify>) -> Draft<'r> {
        let Author { name, job, now, .. } = self.author;
        let unique = Fingerprint::of(format!("{name} {job:?} {now} {}", fastrand::u128(..)).as_bytes());
        let id = format!("{:032x}", u128::from_be_bytes(unique.0));
        let mut content = Content { id, written_at: now, subject: self.subject(), body: String::new(), html: None };
        let mut fault = None;
        match &route.medium {
            Medium::Mail(mail) => fault = mail::write(self, mail, notify.map(|notify| &notify.templates), &mut content),
            Medium::Webhook(hook) if hook.format == HookFormat::Json => content.body = json::write(self, &content.id),
            Medium::Webhook(hook) => content.body = chat::write(self, hook.format),
        }
        Draft { route, kind: self.kind, items: self.entries.len(), content, fault }
    }
}

/// Into runs that each fit the room. An entry that does not is sent alone.
fn split<'e, 'c>(entries: &'e [Entry<'c>], room: usize, size: impl Fn(&Entry<'c>) -> usize) -> Vec<&'e [Entry<'c>]> {
    let (mut parts, mut start, mut used) = (Vec::new(), 0, 0);
    for (index, size) in entries.iter().map(size).enumerate() {
        if used + size > room && index > start {
            parts.push(&entries[start..index]);
            (start, used) = (index, 0);
        }
        used += size;
    }
    parts.extend(entries.get(start..).filter(|rest| !rest.is_empty()));
    parts
}

fn headline(entries: &[Entry<'_>]) -> String {
    let runs = entries.chunk_by(|one, next| one.change.event == next.change.event);
    let counts = runs.map(|run| format!("{} {}", run.len(), run[0].change.event)).collect::<Vec<_>>().join(", ");
    if let [only] = entries { format!("{counts} ({})", entry::line(&only.title, 60)) } else { counts }
}

fn wording(notice: &Notice) -> (MessageKind, String, Vec<String>) {
    match notice {
        Notice::Degraded { cycles, since, reasons, is_reminder } => {
            let (kind, still) =
                if *is_reminder { (MessageKind::Reminder, "still ") } else { (MessageKind::Degraded, "") };
            let opening = format!(
                "The listing could not be verified in {} since {since:.0}. Until it is, no news is sent; whatever \
                 is new by then is announced afterwards.",
                counted((*cycles).into(), "cycle")
            );
            let reasons = reasons.iter().take(5).map(|finding| finding.message.clone());
            (kind, format!("the monitor is {still}degraded"), [opening].into_iter().chain(reasons).collect())
        }
        Notice::Recovered { cycles, since } => {
            let text = format!(
                "The listing is verified again, after {} since {since:.0}.",
                counted((*cycles).into(), "degraded cycle")
            );
            (MessageKind::Recovered, "the monitor has recovered".into(), vec![text])
        }
        Notice::Stalled { job, why } => (
            MessageKind::Stalled,
            format!("job {job} is stalled"),
            vec![format!("Job {job} needs attention: {why}."), format!("`holdfast status {job}` shows more.")],
        ),
        Notice::Restarted { job, why } => {
            let text = format!("Job {job} has been taken from its workers, and can be resumed with nothing lost.");
            (MessageKind::JobRecovered, format!("job {job} was recovered"), vec![text, format!("The reason: {why}.")])
        }
        Notice::Gap { feed } => {
            let text = format!(
                "The feed `{feed}` was not read back to items that had been seen before, so there may be a gap: \
                 some may have gone unseen. Check more often, or raise max_pages."
            );
            (MessageKind::Gap, "a possible gap in the news".into(), vec![text])
        }
    }
}
