//! Gotify, a push server that people run themselves.

use serde_json::{Value, json};

use super::service::{ChatService, Refusal};

/// The Android app makes a sound from 4 up.
const PRIORITY: u8 = 5;

pub struct Gotify;

impl ChatService for Gotify {
    /// Gotify sets no limit, but its database may hold only 64 kB.
    fn max_length(&self) -> usize {
        16_000
    }

    fn body(&self, text: &str, title: &str) -> String {
        let extras = json!({ "client::display": { "contentType": "text/plain" } });
        json!({ "title": title, "message": text, "priority": PRIORITY, "extras": extras }).to_string()
    }

    fn has_title(&self) -> bool {
        true
    }

    fn refusal(&self, answer: &[u8]) -> Refusal {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        Refusal { why: answer["errorDescription"].as_str().map(String::from), ..Refusal::default() }
    }
}
