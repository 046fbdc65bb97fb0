//! The chat services that a webhook can post to.
//!
//! All that is particular to a service is in its file, behind [`ChatService`]. `compose` fits messages to it, and
//! `outbox` posts them. To add a service, write its file and name it in [`HookFormat`].

mod discord;
mod gotify;
mod matrix;
mod ntfy;
mod pushover;
mod service;
mod slack;
mod teams;
mod telegram;

use serde::{Deserialize, Serialize};
use url::Url;

pub use service::{ChatRequest, ChatService, Refusal};

/// A webhook's `format`: holdfast's own JSON, or what a chat service expects.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookFormat {
    Json,
    Slack,
    Discord,
    Ntfy,
    Telegram,
    Teams,
    Matrix,
    Pushover,
    Gotify,
}

impl HookFormat {
    pub fn chat_service(self) -> Option<&'static dyn ChatService> {
        match self {
            Self::Json => None,
            Self::Slack => Some(&slack::Slack),
            Self::Discord => Some(&discord::Discord),
            Self::Ntfy => Some(&ntfy::Ntfy),
            Self::Telegram => Some(&telegram::Telegram),
            Self::Teams => Some(&teams::Teams),
            Self::Matrix => Some(&matrix::Matrix),
            Self::Pushover => Some(&pushover::Pushover),
            Self::Gotify => Some(&gotify::Gotify),
        }
    }

    /// The format that a URL's host or path calls for.
    pub fn for_url(url: &Url) -> Self {
        let host = url.host_str().unwrap_or("");
        let is_on = |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        match host {
            _ if is_on("slack.com") => Self::Slack,
            _ if is_on("discord.com") => Self::Discord,
            _ if is_on("telegram.org") || url.path().ends_with("/sendMessage") => Self::Telegram,
            _ if is_on("pushover.net") || url.path().ends_with("/1/messages.json") => Self::Pushover,
            _ if ["logic.azure.com", "powerplatform.com", "webhook.office.com"].into_iter().any(is_on) => Self::Teams,
            _ if url.path().contains("/_matrix/") => Self::Matrix,
            _ if host.starts_with("gotify.") => Self::Gotify,
            _ if ntfy::is_server(host) => Self::Ntfy,
            _ => Self::Json,
        }
    }

    pub fn check_url(self, url: &Url) -> Result<(), &'static str> {
        self.chat_service().map_or(Ok(()), |service| service.check_url(url))
    }

    /// Whether all of a webhook's path is secret, by its format or by its host.
    pub fn has_secret_path(self, host: &str) -> bool {
        self.chat_service().is_some_and(ChatService::has_secret_path) || ntfy::is_server(host)
    }
}
