//! Slack's incoming webhooks.

use serde_json::json;

use super::service::ChatService;

pub struct Slack;

impl ChatService for Slack {
    /// Slack takes more, but advises this.
    fn max_length(&self) -> usize {
        4000
    }

    fn escape(&self, character: char) -> Option<String> {
        match character {
            '&' => Some("&amp;".into()),
            '<' => Some("&lt;".into()),
            '>' => Some("&gt;".into()),
            _ => None,
        }
    }

    fn body(&self, text: &str, _title: &str) -> String {
        json!({ "text": text, "mrkdwn": false, "unfurl_links": false }).to_string()
    }
}
