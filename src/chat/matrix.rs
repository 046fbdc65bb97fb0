//! Matrix's client-server API.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use url::Url;

use super::service::{ChatRequest, ChatService, Refusal, escape_mention};

pub struct Matrix;

impl ChatService for Matrix {
    /// A whole event may have 65,536 bytes, and JSON can double a text.
    fn max_length(&self) -> usize {
        30_000
    }

    fn length(&self, text: &str) -> usize {
        text.len()
    }

    /// Older servers ignore `m.mentions`, and look for `@room` in the text.
    fn escape(&self, character: char) -> Option<String> {
        escape_mention(character)
    }

    fn link(&self, url: &str) -> String {
        url.into()
    }

    fn body(&self, text: &str, _title: &str) -> String {
        json!({ "msgtype": "m.text", "body": text, "m.mentions": {} }).to_string()
    }

    fn check_url(&self, url: &Url) -> Result<(), &'static str> {
        let example = "for Matrix, write https://SERVER/_matrix/client/v3/rooms/ROOM_ID/send/m.room.message";
        if url.path().trim_end_matches('/').ends_with("/send/m.room.message") { Ok(()) } else { Err(example) }
    }

    /// The server drops a message whose transaction id it has seen.
    fn prepare(&self, request: &mut ChatRequest, id: &str) {
        request.method = Method::PUT;
        if let Ok(mut path) = request.url.path_segments_mut() {
            path.pop_if_empty().push(id);
        }
    }

    fn refusal(&self, answer: &[u8]) -> Refusal {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        Refusal {
            status: None,
            why: answer["error"].as_str().or(answer["errcode"].as_str()).map(String::from),
            retry_after: answer["retry_after_ms"].as_u64().map(Duration::from_millis),
        }
    }
}
