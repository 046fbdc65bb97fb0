//! Messages for chat services, cut to the length that each takes.

use super::body::MessageBody;
use super::item::DigestItem;
use super::renderer::Renderer;
use crate::chat::ChatService;
use crate::model::message::MessageContent;
use crate::source::Templates;

/// How much of a message is reserved for its subject.
const SUBJECT_SIZE: usize = 300;
const MAX_LINK_BYTES: usize = 1000;

pub struct ChatRenderer(pub &'static dyn ChatService);

impl Renderer for ChatRenderer {
    fn max_size(&self) -> usize {
        self.0.max_length() - if self.0.has_title() { 0 } else { SUBJECT_SIZE }
    }

    fn size(&self, item: &DigestItem<'_>) -> usize {
        // Changed blocks are not cut, but go on in another message.
        self.0.length(&self.render_item(item, if item.has_blocks() { usize::MAX } else { self.max_size() / 2 }))
    }

    fn render(&self, body: &MessageBody<'_>, _: Option<&Templates>, content: &mut MessageContent) -> Option<String> {
        let mut text =
            if self.0.has_title() { String::new() } else { self.escape_and_clip(&body.subject(), SUBJECT_SIZE) };
        for item in body.items {
            let room = self.max_size() - self.0.length(&self.render_link(item)) + self.0.length("…");
            text += &self.render_item(item, if item.has_blocks() { room } else { self.max_size() / 2 });
        }
        let notes: String = body.notes.iter().flat_map(|note| ["\n\n", note]).collect();
        text += &self.escape_and_clip(&notes, self.0.max_length().saturating_sub(self.0.length(&text)));
        content.body = self.0.body(text.trim_start(), &body.subject());
        None
    }
}

impl ChatRenderer {
    /// An item whose text, apart from its link, is cut to `limit`.
    fn render_item(&self, item: &DigestItem<'_>, limit: usize) -> String {
        let lines: Vec<_> = [item.heading()].into_iter().chain(item.facts()).collect();
        format!("\n\n{}{}", self.escape_and_clip(&lines.join("\n"), limit), self.render_link(item))
    }

    /// The line with an item's link. It is empty if that would crowd out the rest.
    fn render_link(&self, item: &DigestItem<'_>) -> String {
        let link = format!("\n{}", self.0.link(&item.link));
        let fits = item.link.len() <= MAX_LINK_BYTES && self.0.length(&link) + 2 <= self.max_size() / 2;
        if fits { link } else { String::new() }
    }

    /// Escapes the service's markup in `text`, and cuts the result to `limit`.
    fn escape_and_clip(&self, text: &str, limit: usize) -> String {
        let mut fitted = String::new();
        let mut used = self.0.length("…");
        for character in text.chars() {
            let escaped = self.0.escape(character).unwrap_or_else(|| character.into());
            used += self.0.length(&escaped);
            if used > limit {
                return fitted + "…";
            }
            fitted.push_str(&escaped);
        }
        fitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::HookFormat::{Discord, Ntfy, Slack};

    #[test]
    fn text_is_escaped_and_cut_between_escapes_as_each_service_counts() {
        for (format, text, limit, fitted) in [
            (Slack, "<!channel> & *b*", 100, "&lt;!channel&gt; &amp; *b*"),
            (Slack, "a&b", 6, "a…"),
            (Discord, "[a](b) _c_", 100, r"\[a\](b) \_c\_"),
            (Discord, "😀😀😀", 5, "😀😀…"),
            (Ntfy, "<b> & *b*", 100, "<b> & *b*"),
            (Ntfy, "😀😀😀", 8, "😀…"),
        ] {
            assert_eq!(ChatRenderer(format.chat_service().unwrap()).escape_and_clip(text, limit), fitted);
        }
    }
}
