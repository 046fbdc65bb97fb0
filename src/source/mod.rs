//! A source: the validated settings that say what to crawl and how.
//!
//! [`SourceFile::load`] reads and checks a TOML file, and gives a [`Source`]. That is stored as JSON with each job, so
//! a worker can run the job without the file, and its serde names must not change. A `${VARIABLE}` is stored by name
//! and expanded only when it is used. The types that may hold a secret cannot print it.

mod archive;
mod browser;
mod changes;
mod definition;
mod fetch;
mod file;
mod monitor;
mod notify;
mod reextraction;
mod rule;
mod secret;
mod selector;
mod smtp;
mod stamps;
mod variables;
mod watch;

pub use archive::{Archive, ArchiveOrigin};
pub use definition::{Definition, Inputs, Source};
pub use fetch::{Fetch, Retry};
pub use file::{
    MAX_NAME_CHARS, SourceFile, json_schema, parse_encoding, parse_name, read_certificates, signing_keys, unknown,
    web_address,
};
pub use notify::{Channel, Mail, Notify, Route, Templates, TokenCommand, Webhook};
pub use rule::{DetailRule, Field, FieldType, Format, HandlerRef, Key, LinkRule, Next, PAGE_URL, Rule, Slot};
pub use secret::{Header, Proxy, SecretError, expand};
pub use selector::{MatchCache, Query, Selector};
pub use smtp::{MailServer, Security, mailbox};
pub use stamps::WatchedByRule;
pub use variables::Variables;
pub use watch::Watch;
