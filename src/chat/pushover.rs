//! Pushover, which pushes short texts to phones.

use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use super::service::{ChatRequest, ChatService, Refusal, has_parameter};
use crate::model::text::clip;

const MAX_TITLE_CHARS: usize = 250;
/// The least time that Pushover asks for before a retry.
const LEAST_WAIT: Duration = Duration::from_secs(5);

pub struct Pushover;

impl ChatService for Pushover {
    fn max_length(&self) -> usize {
        1024
    }

    fn length(&self, text: &str) -> usize {
        text.chars().count()
    }

    fn body(&self, text: &str, title: &str) -> String {
        json!({ "title": clip(title, MAX_TITLE_CHARS - 1), "message": text }).to_string()
    }

    fn has_title(&self) -> bool {
        true
    }

    fn check_url(&self, url: &Url) -> Result<(), &'static str> {
        let example = "for Pushover, write https://api.pushover.net/1/messages.json?token=${TOKEN}&user=${USER_KEY}";
        if has_parameter(url, "token") && has_parameter(url, "user") { Ok(()) } else { Err(example) }
    }

    fn prepare(&self, request: &mut ChatRequest, _id: &str) {
        request.copy_query_to_body();
    }

    fn refusal(&self, answer: &[u8]) -> Refusal {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        Refusal {
            status: (answer["status"] == 0).then_some(400),
            why: answer["errors"][0].as_str().map(String::from),
            retry_after: Some(LEAST_WAIT),
        }
    }
}
