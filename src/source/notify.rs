//! Where a source's news goes, and which of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::command::UserCommand;
use super::secret::{Header, Secret, is_variable};
use super::smtp::mailbox;
use crate::chat::HookFormat;
use crate::model::mask::{MASK, mask_keys};
use crate::model::request_data::Object;
use crate::model::scope::Pattern;

/// A part of a URL's path that is this long is taken for a token.
const SHORTEST_TOKEN: usize = 16;

/// One `[[notify]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notify {
    /// One for each recipient.
    pub routes: Vec<Route>,
    pub filter: Vec<Condition>,
    pub templates: Templates,
}

/// How to reach one destination. Its variables are expanded only when a message is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub medium: Channel,
    pub certificates: Option<String>,
    pub timeout: Duration,
    pub give_up_after: Duration,
}

/// The channel that a message is sent over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Mail(Mail),
    Webhook(Webhook),
}

/// The settings for mail to one recipient.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub server: Secret,
    pub from: String,
    pub to: String,
    /// The command that gives an OAuth token. It is left out when unset, because this struct's JSON is hashed into
    /// stored messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_command: Option<UserCommand>,
}

/// The settings for one webhook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    pub format: HookFormat,
    pub secret: Option<Secret>,
    pub headers: Vec<Header>,
}

/// The user's mail templates. Their text is stored, so that any worker can end a cycle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Templates {
    pub subject: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
}

/// One entry of `where`: what a field must be for its item to be announced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub field: String,
    pub matches: Option<Pattern>,
    pub not_matches: Option<Pattern>,
    pub equals: Option<Value>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Notify {
    pub fn wants(&self, fields: &Object) -> bool {
        self.filter.iter().all(|condition| condition.passes(fields.get(&condition.field).unwrap_or(&Value::Null)))
    }
}

impl Condition {
    /// Whether a value meets the condition. A missing value does, since an alert too many is better than one too few.
    fn passes(&self, value: &Value) -> bool {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_wanted = |value: &Value| {
            let is_equal =
                |other: &Value| other == value || other.as_f64().is_some_and(|other| value.as_f64() == Some(other));
            self.matches.as_ref().is_none_or(|pattern| pattern.matches(&text(value)))
                && self.equals.as_ref().is_none_or(is_equal)
                && self.min.zip(value.as_f64()).is_none_or(|(min, number)| number >= min)
                && self.max.zip(value.as_f64()).is_none_or(|(max, number)| number <= max)
        };
        let is_barred = |value: &Value| self.not_matches.as_ref().is_some_and(|pattern| pattern.matches(&text(value)));
        value.is_null() || values.is_empty() || values.iter().any(is_wanted) && !values.iter().any(is_barred)
    }
}

impl Webhook {
    fn masked_url(&self) -> String {
        let url = self.url.split(['?', '#']).next().unwrap_or("");
        // A variable may stand for the scheme and the host together.
        let host_start = url.find("://").map_or(0, |at| at + 3);
        let Some((host, path)) = url[host_start..].split_once('/') else { return url.into() };
        let shortest_secret = if self.format.has_secret_path(host) { 1 } else { SHORTEST_TOKEN };
        let is_secret = |segment: &str| segment.len() >= shortest_secret && !is_variable(segment);
        let segments: Vec<_> = path.split('/').map(|segment| if is_secret(segment) { MASK } else { segment }).collect();
        mask_keys(&format!("{}{host}/{}", &url[..host_start], segments.join("/"))).into_owned()
    }
}

impl Route {
    /// The recipient or the URL, as written.
    pub fn address(&self) -> &str {
        match &self.medium {
            Channel::Mail(mail) => &mail.to,
            Channel::Webhook(hook) => &hook.url,
        }
    }

    /// The address in a normal form, which is the same for two routes that reach one inbox or one channel.
    pub fn recipient(&self) -> String {
        match &self.medium {
            Channel::Mail(mail) => mailbox(&mail.to).map_or(mail.to.clone(), |to| to.email.to_string().to_lowercase()),
            Channel::Webhook(hook) => hook.url.clone(),
        }
    }

    /// The recipient or the URL, without whatever in a URL may be a token. Two destinations may therefore look alike.
    pub fn destination(&self) -> String {
        match &self.medium {
            Channel::Mail(mail) => mail.to.clone(),
            Channel::Webhook(hook) => hook.masked_url(),
        }
    }

    /// The route in `new` that replaces this one from `old`, after an edit of the source.
    pub fn successor<'a>(&self, old: &[Notify], new: &'a [Notify]) -> Option<&'a Self> {
        let format = |route: &Self| if let Channel::Webhook(hook) = &route.medium { Some(hook.format) } else { None };
        let alike = |notify: &'a Notify| notify.routes.iter().filter(|route| format(route) == format(self));
        let same = || new.iter().flat_map(alike);
        if let Some(unchanged) = same().find(|route| *route == self) {
            return Some(unchanged);
        }
        if let Some(edited) = same().find(|route| route.address() == self.address()) {
            return Some(edited);
        }
        // The address itself may have been corrected. That is assumed if exactly one was added with the same filter.
        let filter = old.iter().find(|notify| notify.routes.contains(self)).map(|notify| &notify.filter);
        let is_added =
            |route: &&Self| old.iter().flat_map(|notify| &notify.routes).all(|old| old.address() != route.address());
        let mut added = new.iter().filter(|notify| Some(&notify.filter) == filter).flat_map(alike).filter(is_added);
        let replacement = added.next()?;
        if added.next().is_none() { Some(replacement) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_is_shown_without_its_token_or_topic() {
        for (format, url, shown) in [
            (HookFormat::Json, "https://h.example/hook?x=1", "https://h.example/hook"),
            (HookFormat::Slack, "https://h.example/T1/0123456789abcdef", "https://h.example/T1/***"),
            (HookFormat::Slack, "${BASE}/0123456789abcdef", "${BASE}/***"),
            (HookFormat::Ntfy, "https://push.example/jobs/", "https://push.example/***/"),
            (HookFormat::Ntfy, "${SERVER}/jobs", "${SERVER}/***"),
            (HookFormat::Ntfy, "https://ntfy.sh/${TOPIC}", "https://ntfy.sh/${TOPIC}"),
            (HookFormat::Json, "https://ntfy.sh/jobs", "https://ntfy.sh/***"),
        ] {
            assert_eq!(Webhook { url: url.into(), format, secret: None, headers: Vec::new() }.masked_url(), shown);
        }
    }
}
