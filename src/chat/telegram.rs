//! Telegram's Bot API.

use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use super::service::{ChatRequest, ChatService, Refusal, escape_mention, has_parameter};

pub struct Telegram;

impl ChatService for Telegram {
    fn max_length(&self) -> usize {
        4096
    }

    /// Without a `parse_mode` there is no markup, but Telegram still finds mentions.
    fn escape(&self, character: char) -> Option<String> {
        escape_mention(character)
    }

    fn link(&self, url: &str) -> String {
        url.into()
    }

    fn body(&self, text: &str, _title: &str) -> String {
        json!({ "text": text, "link_preview_options": { "is_disabled": true } }).to_string()
    }

    fn check_url(&self, url: &Url) -> Result<(), &'static str> {
        let example = "for Telegram, write https://api.telegram.org/bot${TOKEN}/sendMessage?chat_id=CHAT";
        if has_parameter(url, "chat_id") { Ok(()) } else { Err(example) }
    }

    fn prepare(&self, request: &mut ChatRequest, _id: &str) {
        request.copy_query_to_body();
    }

    fn refusal(&self, answer: &[u8]) -> Refusal {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        let code = answer["error_code"].as_u64().and_then(|code| code.try_into().ok());
        Refusal {
            status: (answer["ok"] == false).then_some(code.unwrap_or(400)),
            why: answer["description"].as_str().map(String::from),
            retry_after: answer["parameters"]["retry_after"].as_u64().map(Duration::from_secs),
        }
    }
}
