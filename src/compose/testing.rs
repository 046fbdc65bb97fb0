//! Sources and changes to write messages about, for tests.

use std::path::Path;

use serde_json::Value;

use super::body::{MessageBody, MessageContext};
use super::item::DigestItem;
use crate::model::JobId;
use crate::model::diff::{Change, Event};
use crate::model::message::MessageKind;
use crate::model::time::Timestamp;
use crate::source::{Source, SourceFile};

pub const PAGE: &str = "https://shop.example/list";
/// 31 January 2026 at 08:00 UTC.
pub const NOW: Timestamp = Timestamp(1_769_846_400_000);

/// A source whose items have a `title`, a `price` and a URL named `product`, with `rest` after its rule.
pub fn source(rest: &str) -> Source {
    let text = format!(
        "start = ['{PAGE}']\n[[page]]\nitems = 'li'\nfields.title = 'a'\n\
         fields.price = {{ select = 'b', type = 'number' }}\nfields.product = {{ select = 'a@href', type = 'url' }}\n{rest}"
    );
    SourceFile::of_text(&text, Path::new("/"), "s.toml").unwrap().source
}

/// A `[[notify]]` that mails one address.
pub fn mail_to(address: &str) -> String {
    format!("[[notify]]\nsmtp = 'smtp://mail.example'\nfrom = 'bot@sender.example'\nto = ['{address}']\n")
}

pub fn context(source: &Source) -> MessageContext<'_> {
    MessageContext { name: "shop", source, job: Some(JobId(7)), now: NOW }
}

pub fn change(event: Event, fields: Value) -> Change {
    Change::new(event, PAGE.into(), serde_json::from_value(fields).unwrap())
}

/// A change to an item that has only a title.
pub fn titled(event: Event, title: &str) -> Change {
    change(event, serde_json::json!({ "title": title }))
}

pub fn after_edit(change: Change) -> Change {
    Change { follows_edit: true, ..change }
}

pub fn items<'a>(changes: &'a [Change], source: &Source) -> Vec<DigestItem<'a>> {
    changes.iter().map(|change| DigestItem::of(change, source)).collect()
}

/// A digest in one part, with no notes.
pub fn digest<'a>(source: &'a Source, items: &'a [DigestItem<'a>]) -> MessageBody<'a> {
    MessageBody { context: context(source), kind: MessageKind::Digest, topic: "topic", items, notes: &[], part: (1, 1) }
}
