//! One message of the outbox, with what it says.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::problem::{Problem, Result};
use crate::model::MessageId;
use crate::model::mask::MASK;
use crate::source::{Channel, Webhook};
use crate::store::{MessageView, Store, WholeMessage};

/// A message, with its content.
#[derive(Serialize, JsonSchema)]
pub struct MessageDetail {
    #[serde(flatten)]
    pub message: MessageView,
    pub subject: String,
    /// What is sent: a mail's plain text, a webhook's body or a feed's entries. The fixed strings of a source's own
    /// `body` template are masked, since one may be a key. It is null if they cannot be told from the rest.
    pub body: Option<String>,
}

/// Finds a message by the id in a URL's path, or fails with a 404.
pub fn find_message(store: &mut Store, id: &str) -> Result<MessageDetail> {
    let missing = || Problem::missing(format!("there is no message {id}; it may have been dropped or pruned"));
    let number = id.parse().map_err(|_| missing())?;
    let WholeMessage { view, route, content } = store.message(MessageId(number))?.ok_or_else(missing)?;
    let body = match &route.medium {
        Channel::Webhook(Webhook { body: Some(template), .. }) => mask_template(&content.body, template),
        _ => Some(content.body),
    };
    Ok(MessageDetail { message: view, subject: content.subject, body })
}

/// Masks each string in a JSON body that stands in its template as it is.
fn mask_template(body: &str, template: &str) -> Option<String> {
    let mut json: Value = serde_json::from_str(body).ok()?;
    let mut pending = vec![&mut json];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) if !text.is_empty() && template.contains(text.as_str()) => *text = MASK.into(),
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.values_mut()),
            _ => {}
        }
    }
    Some(json.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_that_is_written_in_a_template_is_masked_and_the_news_is_not() {
        let template = r#"{"to": [{"key": "s3cr3t"}], "text": "{{ subject }}"}"#;
        let body = template.replace("{{ subject }}", "1 new item");
        assert_eq!(super::mask_template(&body, template).unwrap(), r#"{"to":[{"key":"***"}],"text":"1 new item"}"#);
        assert_eq!(super::mask_template(r#"{"key": "s3cr3t", "chat": ${CHAT}}"#, template), None);
    }
}
