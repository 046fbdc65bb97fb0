//! A message for a program.

use serde_json::{Value, json};

use super::{Entry, Letter};
use crate::model::diff::Event;

/// Under the 100 kB that common web frameworks accept by default.
pub const ROOM: usize = 90_000;

pub fn size(entry: &Entry<'_>) -> usize {
    item(entry).to_string().len() + 1
}

fn item(Entry { change, .. }: &Entry<'_>) -> Value {
    let mut item = change.fields.clone();
    item.insert("_url".into(), change.page.as_str().into());
    if change.event == Event::Changed {
        let changes =
            change.differences.iter().map(|one| (one.field.clone(), json!({ "old": one.old, "new": one.new })));
        item.insert("_changes".into(), changes.collect());
    }
    item.into()
}

pub fn write(letter: &Letter<'_>, id: &str) -> String {
    let items = |event| letter.entries(event).map(item).collect::<Value>();
    json!({
        "id": id,
        "type": letter.kind,
        "timestamp": letter.author.now,
        "source": letter.author.name,
        "job": letter.author.job,
        "subject": letter.subject(),
        "notes": letter.paragraphs,
        "part": letter.part.0,
        "parts": letter.part.1,
        "new": items(Event::New),
        "changed": items(Event::Changed),
        "removed": items(Event::Removed),
    })
    .to_string()
}
