//! The chat services that a webhook can post to.
//!
//! All that is particular to a service is in its file, behind [`ChatService`]. `compose` fits messages to it, and
//! `outbox` posts them. To add a service, write its file and name it in [`HookFormat`].

mod discord;
mod ntfy;
mod service;
mod slack;

use serde::{Deserialize, Serialize};

pub use service::ChatService;

/// A webhook's `format`: holdfast's own JSON, or what a chat service expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookFormat {
    Json,
    Slack,
    Discord,
    Ntfy,
}

impl HookFormat {
    pub fn chat_service(self) -> Option<&'static dyn ChatService> {
        match self {
            Self::Json => None,
            Self::Slack => Some(&slack::Slack),
            Self::Discord => Some(&discord::Discord),
            Self::Ntfy => Some(&ntfy::Ntfy),
        }
    }

    /// Whether all of a webhook's path is secret, by its format or by its host.
    pub fn has_secret_path(self, host: &str) -> bool {
        self.chat_service().is_some_and(ChatService::has_secret_path) || ntfy::is_server(host)
    }
}
