//! Delivering one message over its channel, within its route's timeout.

use super::{smtp, webhook};
use crate::export::Destination;
use crate::model::message::{DeliveryError, ErrorScope, MessageContent};
use crate::model::units::duration;
use crate::source::{Channel, Route};
use crate::subprocess::Subprocess;

/// A route that is ready to send on, with its secrets resolved.
pub struct Transport {
    client: Client,
    timeout: std::time::Duration,
}

enum Client {
    Mail(Box<smtp::Mailer>),
    Webhook(Box<webhook::WebhookClient>),
    Command(Box<Subprocess>),
    /// Its message's body must be the whole feed.
    Feed(Destination),
}

impl Transport {
    /// Prepares a route. The error says what this process lacks, such as an environment variable.
    pub fn new(route: &Route) -> Result<Self, String> {
        let client = match &route.medium {
            Channel::Mail(mail) => Client::Mail(smtp::Mailer::new(mail, route)?.into()),
            Channel::Webhook(hook) => Client::Webhook(webhook::WebhookClient::new(hook, route)?.into()),
            Channel::Command(command) => {
                let command = command.as_given().map_err(|error| error.to_string())?;
                Client::Command(Subprocess::new("command", &command, route.timeout)?.into())
            }
            Channel::Atom(file) => Client::Feed(Destination::at(file)),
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
            Client::Command(command) => {
                let variables = [("HOLDFAST_SUBJECT", &*content.subject), ("HOLDFAST_MESSAGE_ID", &content.id)];
                let ran = command.run(content.body.as_bytes(), &variables).await;
                ran.map(drop).map_err(|why| DeliveryError::new(ErrorScope::Message, why))
            }
            Client::Feed(file) => {
                let file = file.clone();
                let feed = content.body.clone();
                let write = tokio::task::spawn_blocking(move || file.write_all(feed.as_bytes()));
                self.with_timeout(async { write.await.map_err(file_error)?.map_err(file_error) }).await
            }
        }
    }

    /// Delivers a test message. A feed is only checked, since the test would replace its news.
    pub async fn test(&self, content: &MessageContent) -> Result<(), DeliveryError> {
        match &self.client {
            Client::Feed(file) => file.check().map_err(file_error),
            _ => self.deliver(content).await,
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

fn file_error(error: impl std::fmt::Display) -> DeliveryError {
    DeliveryError::new(ErrorScope::Destination, format!("{error}"))
}
