//! A source: the validated settings that say what to crawl and how.
//!
//! [`SourceFile::load`] reads and checks a TOML file, and gives a [`Source`]. That is stored as JSON with each job, so
//! a worker can run the job without the file, and its serde names must not change. A `${VARIABLE}` is stored by name
//! and expanded only when it is used. The types that may hold a secret cannot print it.

mod action;
mod archive;
mod browser;
mod changes;
mod command;
mod condition;
mod definition;
mod edit_stamps;
mod fetch;
mod field;
mod file;
mod file_fields;
mod inheritance;
mod login;
mod monitor;
mod notify;
mod preset;
mod range;
mod reextraction;
mod rule;
mod saved_files;
mod secret;
mod selector;
mod smtp;
mod stamp;
mod variables;
mod watch;

pub use action::{Action, KeyPress, Step};
pub use archive::{ArchiveOrigin, DownloadLimits};
pub use command::UserCommand;
pub use condition::{Trigger, as_number};
pub use definition::{Definition, Inputs, Source};
pub use edit_stamps::WatchedByRule;
pub use fetch::{Fetch, Retry};
pub use field::{Each, Field, FieldType, Within};
pub use file::{
    MAX_NAME_CHARS, SourceFile, defaults_beside, feed_fields, json_schema, parse_encoding, parse_name,
    read_certificates, signing_keys, source_files_in, unknown, web_address,
};
pub use login::{Login, LoginMethod};
pub use notify::{Channel, Mail, Notify, Route, Templates, Webhook};
pub use preset::Preset;
pub use range::UrlRange;
pub use rule::{DetailRule, Format, HandlerRef, Key, LinkRule, Next, OpenFields, PAGE_URL, Rule, Slot};
pub use saved_files::Files;
pub use secret::{Header, Proxy, SecretError, expand, expand_in_json};
pub use selector::{MatchCache, Query, Selector, Take};
pub use smtp::{MailServer, Security, mailbox};
pub use variables::Variables;
pub use watch::Watch;
