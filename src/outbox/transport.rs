//! Delivering one message by mail or by webhook, within its route's timeout.

use super::{smtp, webhook};
use crate::model::message::{DeliveryError, ErrorScope, MessageContent};
use crate::model::units::duration;
use crate::source::{Channel, Route};

/// A route that is ready to send on, with its secrets resolved.
pub struct Transport {
    client: Client,
    timeout: std::time::Duration,
}

enum Client {
    Mail(Box<smtp::Mailer>),
    Webhook(Box<webhook::WebhookClient>),
}

impl Transport {
    /// Prepares a route. The error says what this process lacks, such as an environment variable.
    pub fn new(route: &Route) -> Result<Self, String> {
        let client = match &route.medium {
            Channel::Mail(mail) => Client::Mail(smtp::Mailer::new(mail, route)?.into()),
            Channel::Webhook(hook) => Client::Webhook(webhook::WebhookClient::new(hook, route)?.into()),
        };
        Ok(Self { client, timeout: route.timeout })
    }

    /// Makes one attempt to deliver a message. It succeeds only if the other side confirms that it has the message.
    pub async fn deliver(&self, content: &MessageContent) -> Result<(), DeliveryError> {
        let _points = crate::crash::around("send");
        match &self.client {
            Client::Mail(mailer) => {
                // A token command has a deadline of its own.
                let login = mailer.login().await?;
                self.with_timeout(mailer.send(login.as_ref(), content)).await
            }
            Client::Webhook(webhook) => self.with_timeout(webhook.send(content)).await,
        }
    }

    async fn with_timeout(
        &self,
        attempt: impl Future<Output = Result<(), DeliveryError>>,
    ) -> Result<(), DeliveryError> {
        match tokio::time::timeout(self.timeout, attempt).await {
            Ok(result) => result,
            Err(_) => {
                Err(DeliveryError::new(ErrorScope::Destination, format!("no answer within {}", duration(self.timeout))))
            }
        }
    }
}
