//! Discord's webhooks.

use serde_json::json;

use super::service::{ChatRequest, ChatService};

const MARKUP: &str = "\\*_~`|<>[]#";

pub struct Discord;

impl ChatService for Discord {
    fn max_length(&self) -> usize {
        2000
    }

    fn escape(&self, character: char) -> Option<String> {
        MARKUP.contains(character).then(|| format!("\\{character}"))
    }

    /// The angle brackets turn off the preview.
    fn link(&self, url: &str) -> String {
        format!("<{url}>")
    }

    fn body(&self, text: &str, _title: &str) -> String {
        json!({ "content": text, "allowed_mentions": { "parse": [] } }).to_string()
    }

    /// Without `wait`, Discord answers before it knows whether it has kept the message.
    fn prepare(&self, ChatRequest { url, .. }: &mut ChatRequest, _id: &str) {
        if url.path().starts_with("/api/") && url.query_pairs().all(|(name, _)| name != "wait") {
            url.query_pairs_mut().append_pair("wait", "true");
        }
    }
}
