//! Page rules: what a good page looks like, and what to take from it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::Action;
use super::field::Field;
use super::preset::Preset;
use super::selector::Selector;
use crate::model::request_data::Object;
use crate::model::scope::Pattern;
use crate::model::url::CanonicalUrl;
use crate::model::verdict::Allowance;

/// One `[[page]]`: which pages it applies to, the checks that they must pass, and what to extract from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub name: String,
    pub pattern: Option<Pattern>,
    /// Whether it applies only to the pages that another rule sends to it by name.
    pub is_named_only: bool,
    pub format: Format,
    pub browser: Option<bool>,
    pub wait_for: Option<Selector>,
    pub require: Vec<Selector>,
    pub forbid: Vec<Selector>,
    pub ignore: Vec<Selector>,
    pub items: Option<Selector>,
    /// Whether hidden items and values are read. `None` reads those that a reader can unfold, and reports the others.
    pub hidden: Option<bool>,
    pub min_items: Option<u64>,
    pub max_items: Option<u64>,
    pub max_invalid: Allowance,
    pub empty: Option<Selector>,
    pub next: Option<Next>,
    pub last: Option<Selector>,
    pub total: Option<Selector>,
    pub links: Vec<LinkRule>,
    /// The names of the fields that identify a record. It is empty for the default key.
    pub key: Vec<String>,
    pub detail: Option<DetailRule>,
    pub fields: Vec<Field>,
    pub handler: Option<HandlerRef>,
    /// What gives its records further fields, beside the declared ones.
    pub open_fields: Option<OpenFields>,
    /// The `while` of its `next`. The listing ends at a page where this does not hold.
    pub next_while: Option<Selector>,
    pub actions: Vec<Action>,
    /// The kind of page that it reads with no selectors. That one's fields are among `fields`.
    pub extract: Option<Preset>,
}

/// Fields that the page names, and not the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenFields {
    /// The rule's `items` are tables. Each row is a record, and each column a field.
    Columns,
    /// Each member of a JSON item is a field.
    Members,
}

/// How a rule parses its pages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Html,
    Json,
    /// JSON in these elements of a page.
    JsonIn(Selector),
    Feed,
}

/// How a listing's next page is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// The page links to it.
    Link(Selector),
    /// The page holds a cursor, which goes into the slot.
    Cursor { slot: Slot, from: Selector },
    /// The number in the slot goes up by `step`. A request with nothing in the slot counts as `first`.
    Counter { slot: Slot, first: i64, step: i64 },
    /// A response header holds a cursor, which goes into the slot. Without a slot, it holds the next page's URL.
    Header { name: String, slot: Option<Slot> },
    /// The browser clicks this.
    Click(Selector),
}

impl Next {
    pub fn slot(&self) -> Option<&Slot> {
        match self {
            Self::Cursor { slot, .. } | Self::Counter { slot, .. } => Some(slot),
            Self::Header { slot, .. } => slot.as_ref(),
            Self::Link(_) | Self::Click(_) => None,
        }
    }
}

/// Where a request carries its cursor or page number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    Param(String),
    /// A JSON pointer into the body.
    Body(String),
}

/// One entry of a rule's `links`: the links to follow, and the rule that is to read their pages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkRule {
    pub select: Selector,
    pub page: Option<String>,
    /// Fields that are read from each link, and go into every record that it leads to.
    #[serde(default)]
    pub carry: Vec<Field>,
}

/// A rule's `detail`: the page that completes each record, and the rule that reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DetailRule {
    /// The field that holds its URL.
    pub url: String,
    pub page: String,
}

/// The user's own extraction code, as a source names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandlerRef {
    /// One that a program has registered through the library.
    Named(String),
    /// `files` are those of the arguments that were files in `directory`, so that a worker can tell if it lacks them.
    Command {
        arguments: Vec<String>,
        directory: PathBuf,
        files: Vec<String>,
        #[serde(default)]
        code: CodeStamp,
    },
}

/// A hash of a handler's scripts, so that an edit of one counts as an edit of its rule.
///
/// A job of store format 1 has none, and is taken to be unchanged whatever its scripts now hold.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CodeStamp(pub Option<u64>);

impl PartialEq for CodeStamp {
    fn eq(&self, other: &Self) -> bool {
        self.0.zip(other.0).is_none_or(|(own, other)| own == other)
    }
}

impl HandlerRef {
    /// The handler's name or command line as the user wrote it, which stays the same when the source file is moved.
    pub fn words(&self) -> &[String] {
        match self {
            Self::Named(name) => std::slice::from_ref(name),
            Self::Command { arguments, .. } => arguments,
        }
    }
}

/// In a rule's `key`, the URL of the record's page.
pub const PAGE_URL: &str = "_url";

/// The values that identify a record.
pub enum Key {
    /// The fields that the rule's `key` names.
    Named(Value),
    /// Its `url` field, or else the URL of the page that it is all of.
    Url(Value),
    /// Nothing but its watched values.
    Values(Value),
}

impl Key {
    pub fn value(&self) -> &Value {
        let (Self::Named(value) | Self::Url(value) | Self::Values(value)) = self;
        value
    }
}

impl Rule {
    /// Whether a URL is enough to make it apply.
    pub fn matches(&self, url: &CanonicalUrl) -> bool {
        !self.is_named_only && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(url.as_str()))
    }

    /// Every selector that it applies to a page.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let holder = if let Format::JsonIn(holder) = &self.format { Some(holder) } else { None };
        let next = match &self.next {
            Some(Next::Link(selector) | Next::Click(selector) | Next::Cursor { from: selector, .. }) => Some(selector),
            _ => None,
        };
        let singles = [&self.items, &self.empty, &self.last, &self.total, &self.next_while].into_iter().flatten();
        let lists = [&self.require, &self.forbid, &self.ignore].into_iter().flatten();
        let links = self.links.iter().map(|link| &link.select);
        singles.chain(lists).chain(holder).chain(next).chain(links).chain(self.all_fields().map(|field| &field.select))
    }

    /// The fields that its links carry.
    pub fn carried_fields(&self) -> impl Iterator<Item = &Field> {
        self.links.iter().flat_map(|link| &link.carry)
    }

    /// Every field that it reads, including those of nested records and of links.
    pub fn all_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().chain(self.carried_fields()).flat_map(Field::with_nested)
    }

    pub fn is_table(&self) -> bool {
        self.open_fields == Some(OpenFields::Columns)
    }

    /// Whether its records can have fields that it does not declare.
    pub fn has_open_fields(&self) -> bool {
        self.open_fields.is_some() || self.handler.is_some() && self.fields.is_empty()
    }

    /// Whether it reads the response's headers, which a cached page does not have.
    pub fn needs_headers(&self) -> bool {
        self.handler.is_some() || matches!(self.next, Some(Next::Header { .. }))
    }

    /// Whether its next page is an API's, so that a page may be empty and still lead on.
    pub fn is_api(&self) -> bool {
        self.format == Format::Json || matches!(self.next, Some(Next::Cursor { .. } | Next::Header { .. }))
    }

    pub fn gives_records(&self) -> bool {
        !self.fields.is_empty() || self.has_open_fields()
    }

    /// Whether its pages hold any number of records, and not just one.
    pub fn is_listing(&self) -> bool {
        self.items.is_some() || self.format == Format::Feed || self.handler.is_some()
    }

    /// A record's key, or `None` if the fields that `key` names have no value. `page` gives the value for `_url`.
    pub fn key_of(&self, fields: &Object, page: impl Fn() -> Value) -> Option<Key> {
        let value = |name: &str| match name {
            PAGE_URL => Some(page()),
            name => fields.get(name).filter(|value| !value.is_null()).cloned(),
        };
        match self.key.as_slice() {
            [] => Some(match value("url") {
                Some(url) => Key::Url(url),
                None if self.is_listing() => Key::Values(self.watched_values(fields)),
                None => Key::Url(page()),
            }),
            [only] => value(only).map(Key::Named),
            names if names.iter().all(|name| name == PAGE_URL || value(name).is_none()) => None,
            names => Some(Key::Named(names.iter().map(|name| value(name).unwrap_or(Value::Null)).collect())),
        }
    }

    /// An object of the watched fields, in the order of their names.
    pub fn watched_values(&self, fields: &Object) -> Value {
        let is_watched = |name: &String| self.fields.iter().all(|field| field.name != *name || field.is_watched);
        json!(fields.iter().filter(|(name, _)| is_watched(name)).collect::<BTreeMap<_, _>>())
    }

    pub fn is_in_key(&self, field: &Field) -> bool {
        match self.key.as_slice() {
            [] => field.name == "url" || self.is_keyed_by_content() && field.is_watched,
            names => names.contains(&field.name),
        }
    }

    /// Whether its records are identified by all their watched values, so that a change makes another record.
    pub fn is_keyed_by_content(&self) -> bool {
        let has_url = self.fields.is_empty() && !self.is_table() || self.fields.iter().any(|field| field.name == "url");
        self.key.is_empty() && self.is_listing() && !has_url
    }

    /// Its key and its field names, for comparison. Two versions of a rule that agree in this can share a job.
    pub fn shape(&self) -> impl PartialEq {
        let fields = self.fields.iter().chain(self.carried_fields());
        let mut names: Vec<_> = fields.map(|field| (&field.name, field.is_watched)).collect();
        names.sort();
        (names, &self.key, self.is_listing(), self.open_fields, self.detail.as_ref().map(|detail| &detail.page))
    }
}
