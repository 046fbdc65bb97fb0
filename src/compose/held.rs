//! News that waits for its destination's `digest`, and the message that gathers it from all its sources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::body::{MessageBody, MessageContext};
use super::draft::Draft;
use super::item::DigestItem;
use crate::model::diff::Change;
use crate::model::message::MessageKind;
use crate::model::units::counted;
use crate::source::{Route, Source, Templates};

/// What one cycle has for one destination.
#[derive(Serialize, Deserialize)]
pub struct HeldNews {
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
    pub templates: Templates,
}

/// The message for this news, which comes oldest first and with the names of its sources.
pub fn gather<'r>(
    news: &[(String, HeldNews)],
    sources: &BTreeMap<String, std::sync::Arc<Source>>,
    route: &'r Route,
    context: MessageContext<'_>,
) -> Vec<Draft<'r>> {
    let has_several = sources.len() > 1;
    let mut items = Vec::new();
    let mut notes = Vec::new();
    for (name, HeldNews { changes, notes: own, .. }) in news {
        let source = sources.get(name).map_or(context.source, |source| source);
        let label = has_several.then_some(name.as_str());
        items.extend(changes.iter().map(|change| DigestItem { source: label, ..DigestItem::of(change, source) }));
        for note in own.iter().map(|note| if has_several { format!("{name}: {note}") } else { note.clone() }) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    items.sort_by_key(|item| (item.after_edit, item.change.event, item.source));
    let name = match news.first() {
        Some((name, _)) if !has_several => name.clone(),
        _ => counted(sources.len() as u64, "source"),
    };
    let context = MessageContext { name: &name, ..context };
    let body = MessageBody {
        context,
        kind: MessageKind::Digest,
        topic: "about the checks",
        items: &items,
        notes: &notes,
        part: (1, 1),
    };
    body.drafts(route, news.last().map(|(_, latest)| &latest.templates))
}
