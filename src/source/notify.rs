//! Where a source's news goes, and which of it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::command::UserCommand;
use super::condition::{Condition, Trigger};
use super::secret::{Header, Secret, SecretError, is_variable};
use super::smtp::mailbox;
use crate::chat::HookFormat;
use crate::model::diff::{Change, Event};
use crate::model::mask::{MASK, mask_keys};
use crate::model::schedule::Cadence;

/// A part of a URL's path that is this long is taken for a token.
const SHORTEST_TOKEN: usize = 16;

/// One `[[notify]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notify {
    /// One for each recipient.
    pub routes: Vec<Route>,
    pub filter: Vec<Condition>,
    /// The alternatives, of which one must hold too.
    #[serde(default)]
    pub any: Vec<Vec<Condition>>,
    pub templates: Templates,
    /// When its news is sent, if not at once.
    #[serde(default)]
    pub digest: Option<Cadence>,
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
    Command(NotifyCommand),
    /// The file of a feed.
    Atom(PathBuf),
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
    /// The user's template. Like a mail's `token_command`, it is left out when unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

/// The user's mail templates. Their text is stored, so that any worker can end a cycle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Templates {
    pub subject: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
}

/// A program that takes messages. The password in a URL among its arguments is not stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotifyCommand {
    pub program: String,
    pub arguments: Vec<Secret>,
    pub directory: PathBuf,
}

impl From<UserCommand> for NotifyCommand {
    fn from(UserCommand { program, arguments, directory }: UserCommand) -> Self {
        Self { program, arguments: arguments.iter().map(|text| Secret::in_argument(text)).collect(), directory }
    }
}

impl NotifyCommand {
    /// The command as the user wrote it.
    pub fn as_given(&self) -> Result<UserCommand, SecretError> {
        let arguments = self.arguments.iter().map(|argument| argument.template().map(String::from));
        Ok(UserCommand {
            program: self.program.clone(),
            arguments: arguments.collect::<Result<_, _>>()?,
            directory: self.directory.clone(),
        })
    }
}

impl Notify {
    /// The ways in which an item can be wanted.
    pub fn triggers(&self) -> Vec<Trigger<'_>> {
        if self.any.is_empty() {
            return vec![Trigger::new(self.filter.iter().collect())];
        }
        self.any.iter().map(|alternative| Trigger::new(self.filter.iter().chain(alternative).collect())).collect()
    }

    /// The changes that it is to be told of. `is_announced` says whether `on` has an event.
    pub fn select<'c>(&self, changes: &'c [Change], is_announced: impl Fn(Event) -> bool) -> Vec<&'c Change> {
        let triggers = self.triggers();
        let is_wanted =
            |change: &&Change| triggers.iter().any(|trigger| trigger.holds(change, is_announced(change.event)));
        changes.iter().filter(is_wanted).collect()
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
    fn address(&self) -> String {
        match &self.medium {
            Channel::Mail(mail) => mail.to.clone(),
            Channel::Webhook(hook) => hook.url.clone(),
            Channel::Command(command) => format!("{} {:?}", command.program, command.arguments),
            Channel::Atom(file) => file.display().to_string(),
        }
    }

    /// The address in a normal form, which is the same for two routes that reach one inbox or one channel.
    pub fn recipient(&self) -> String {
        match &self.medium {
            Channel::Mail(mail) => mailbox(&mail.to).map_or(mail.to.clone(), |to| to.email.to_string().to_lowercase()),
            _ => self.address(),
        }
    }

    /// The recipient or the URL, without whatever in a URL may be a token. Two destinations may therefore look alike.
    pub fn destination(&self) -> String {
        match &self.medium {
            Channel::Mail(mail) => mail.to.clone(),
            Channel::Webhook(hook) => hook.masked_url(),
            Channel::Command(command) => format!("the command {}", command.program),
            Channel::Atom(_) => self.address(),
        }
    }

    /// The route in `new` that replaces this one from `old`, after an edit of the source.
    pub fn successor<'a>(&self, old: &[Notify], new: &'a [Notify]) -> Option<&'a Self> {
        let format = |route: &Self| {
            let of_hook = if let Channel::Webhook(hook) = &route.medium {
                Some((hook.format, hook.body.is_some()))
            } else {
                None
            };
            (std::mem::discriminant(&route.medium), of_hook)
        };
        let alike = |notify: &'a Notify| notify.routes.iter().filter(|route| format(route) == format(self));
        let same = || new.iter().flat_map(alike);
        if let Some(unchanged) = same().find(|route| *route == self) {
            return Some(unchanged);
        }
        if let Some(edited) = same().find(|route| route.address() == self.address()) {
            return Some(edited);
        }
        // The address itself may have been corrected. That is assumed if exactly one was added with the same filter.
        let filter = old.iter().find(|notify| notify.routes.contains(self)).map(|notify| (&notify.filter, &notify.any));
        let is_added =
            |route: &&Self| old.iter().flat_map(|notify| &notify.routes).all(|old| old.address() != route.address());
        let mut added =
            new.iter().filter(|notify| Some((&notify.filter, &notify.any)) == filter).flat_map(alike).filter(is_added);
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
            assert_eq!(
                Webhook { url: url.into(), format, secret: None, headers: Vec::new(), body: None }.masked_url(),
                shown
            );
        }
    }
}
