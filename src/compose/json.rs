//! Messages for webhooks that take JSON.

use serde_json::{Value, json};

use super::body::MessageBody;
use super::item::DigestItem;
use super::renderer::Renderer;
use crate::model::diff::Event;
use crate::model::message::MessageContent;
use crate::source::Templates;

/// The most bytes of items in one message. It is under the 100 kB that common web frameworks accept by default.
const MAX_SIZE: usize = 90_000;

pub struct JsonRenderer;

impl Renderer for JsonRenderer {
    fn max_size(&self) -> usize {
        MAX_SIZE
    }

    fn size(&self, item: &DigestItem<'_>) -> usize {
        to_json(item).to_string().len() + 1
    }

    fn splits_items(&self) -> bool {
        false
    }

    fn render(&self, body: &MessageBody<'_>, _: Option<&Templates>, content: &mut MessageContent) -> Option<String> {
        content.body = write(body, &content.id);
        None
    }
}

fn to_json(DigestItem { change, changes, source, .. }: &DigestItem<'_>) -> Value {
    let mut item = change.marked_fields();
    for (difference, shown) in change.differences.iter().zip(changes).filter(|(_, shown)| !shown.blocks.is_empty()) {
        item["_changes"][&difference.field]["diff"] = shown.blocks.iter().map(|block| block.text.as_str()).collect();
    }
    item.extend(source.map(|name| ("_source".into(), name.into())));
    item.insert("_url".into(), change.page.as_str().into());
    item.into()
}

fn write(body: &MessageBody<'_>, id: &str) -> String {
    let items = |event| body.items_with(event).map(to_json).collect::<Value>();
    json!({
        "id": id,
        "type": body.kind,
        "timestamp": body.context.now,
        "source": body.context.name,
        "job": body.context.job,
        "subject": body.subject(),
        "notes": body.all_notes(),
        "part": body.part.0,
        "parts": body.part.1,
        "new": items(Event::New),
        "returned": items(Event::Returned),
        "changed": items(Event::Changed),
        "removed": items(Event::Removed),
        "past_bound": items(Event::PastBound),
    })
    .to_string()
}
