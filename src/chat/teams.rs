//! Microsoft Teams, by a workflow that posts an Adaptive Card.

use serde_json::{Value, json};

use super::service::{ChatService, Refusal};

/// The length of the JSON around each line.
const MARKUP_PER_LINE: usize = 100;

pub struct Teams;

impl ChatService for Teams {
    /// Teams takes about 28 kB, whether it counts them in UTF-8 or in UTF-16.
    fn max_length(&self) -> usize {
        12_000
    }

    /// The bytes of JSON that a text becomes. A link is in it twice.
    fn length(&self, text: &str) -> usize {
        let links: usize = text.lines().filter(|line| is_link(line)).map(str::len).sum();
        json!(text).to_string().len() - 2 + links + MARKUP_PER_LINE * text.matches('\n').count()
    }

    /// A `TextRun` has no Markdown, unlike a `TextBlock`. It does expand `{{DATE(…)}}`.
    fn body(&self, text: &str, _title: &str) -> String {
        let text = text.replace("{{", "{\u{2060}{");
        let mut blocks = Vec::new();
        for paragraph in text.split("\n\n") {
            blocks.extend(paragraph.lines().enumerate().map(|(index, line)| block(line, index == 0)));
        }
        let card = json!({
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": blocks,
        });
        let attachment =
            json!({ "contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card });
        json!({ "type": "message", "attachments": [attachment] }).to_string()
    }

    /// A connector reports the status of its own request in the body of a 200.
    fn refusal(&self, answer: &[u8]) -> Refusal {
        let answer = String::from_utf8_lossy(answer);
        let status = answer.split_once("HTTP error ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        let has_failed = answer.starts_with("Webhook message delivery failed");
        Refusal { status: status.or(has_failed.then_some(502)), ..Refusal::default() }
    }
}

fn is_link(line: &str) -> bool {
    (line.starts_with("http://") || line.starts_with("https://")) && !line.contains(' ')
}

fn block(line: &str, opens_a_paragraph: bool) -> Value {
    let mut run = json!({ "type": "TextRun", "text": line });
    if is_link(line) {
        run["selectAction"] = json!({ "type": "Action.OpenUrl", "url": line });
    }
    json!({ "type": "RichTextBlock", "spacing": if opens_a_paragraph { "medium" } else { "none" }, "inlines": [run] })
}
