//! What a page offered and the job did not deliver.
//!
//! Every such loss is an [`Omission`]: it is committed with its page and counted by its [`OmissionReason`]. Each reason
//! either degrades the job, or is harmless, as its comment explains.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::clip;
use super::units::counted;
use super::url::Fingerprint;

/// Why something was left out.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OmissionReason {
    /// A listing has a further page, and paging did not get there.
    NextPage,
    /// A page of a listing repeats an earlier one, so its own items were not seen.
    RepeatedPage,
    /// A link that a rule asks for works only by script.
    ScriptLink,
    /// Two records with different values have one default key, and only one can be kept.
    MergedRecord,
    /// An API gave its items together with errors, so some of them may be missing.
    ReportedError,
    /// An entry of a sitemap, or a link that a rule asks for, is not a URL.
    UnusableEntry,
    /// A hidden item is a valid record, and may be a real one or a stale copy.
    HiddenItem,
    /// A field's only value is hidden, or some of a list's values are. They may be real or switched off.
    HiddenValue,
    /// A block of JSON cannot be parsed, and may hold what the rule wants.
    UnreadableJson,
    /// An item of a monitor's page is invalid, and the page's other items were kept.
    UnreadableItem,
    /// The browser was still getting more by clicking or scrolling when it reached its limit.
    ActionLimit,

    /// Harmless: the job has this record. Its values are the same, or the user's own `key` says that it is the same.
    Duplicate,
    /// Harmless: the rule's `max_invalid` allows it.
    InvalidItem,
    /// Harmless: the user's `exclude` names it.
    Excluded,
    /// Harmless: the link leaves the hosts that the user has named.
    OtherHost,
    /// Harmless: the user's `max_depth` ends the crawl here, and the rule does not ask for the whole listing.
    DepthLimit,
    /// Harmless: a rule's `links` lead to the page, and the user's `match` patterns all pass it by.
    UnmatchedPage,
    /// Harmless: a rendered page lacked something that it asked for, and passed all its checks without it.
    DoubtfulRender,
    /// Harmless: a hidden item is no valid record, or is the twin of a visible one, or the rule says `hidden = false`.
    HiddenCopy,
    /// Harmless: the value is zero or other items of the page show it, so hiding it is how the site says that an item
    /// has none. Or the rule says `hidden = false`.
    SwitchedOffValue,
    /// Harmless: a block of JSON cannot be parsed, and has none of the names that the rule asks for.
    UnrelatedJson,
    /// Harmless: a `Link` header names a next page, and the rule asks for no paging.
    UnaskedPage,
    /// Harmless: a table's row is its footer, repeats its headings, or is one cell across all its columns.
    TableNote,
    /// Harmless: links have led to the page, and it is not the article or the product that `extract` asks for.
    OtherKind,
}

impl OmissionReason {
    pub fn degrades(self) -> bool {
        match self {
            Self::NextPage
            | Self::RepeatedPage
            | Self::ScriptLink
            | Self::MergedRecord
            | Self::ReportedError
            | Self::UnusableEntry
            | Self::HiddenItem
            | Self::HiddenValue
            | Self::UnreadableJson
            | Self::UnreadableItem
            | Self::ActionLimit => true,
            Self::Duplicate
            | Self::InvalidItem
            | Self::Excluded
            | Self::OtherHost
            | Self::DepthLimit
            | Self::UnmatchedPage
            | Self::DoubtfulRender
            | Self::HiddenCopy
            | Self::SwitchedOffValue
            | Self::UnrelatedJson
            | Self::UnaskedPage
            | Self::TableNote
            | Self::OtherKind => false,
        }
    }

    /// Such as `3 items left out as hidden_item`.
    pub fn describe(self, count: u64) -> String {
        let unit = match self {
            Self::NextPage | Self::RepeatedPage | Self::UnmatchedPage | Self::UnaskedPage | Self::OtherKind => "page",
            Self::ScriptLink | Self::Excluded | Self::OtherHost | Self::DepthLimit => "link",
            Self::MergedRecord | Self::Duplicate => "record",
            Self::HiddenItem | Self::HiddenCopy | Self::InvalidItem | Self::UnreadableItem => "item",
            Self::UnreadableJson | Self::UnrelatedJson => "block",
            Self::HiddenValue | Self::SwitchedOffValue => "value",
            Self::UnusableEntry => "entry",
            Self::TableNote => "row",
            Self::ReportedError | Self::DoubtfulRender | Self::ActionLimit => "part",
        };
        format!("{} left out as {self}", counted(count, unit))
    }
}

/// Items, links or values that one page left out for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Omission {
    #[serde(rename = "reason")]
    pub loss: OmissionReason,
    pub count: u64,
    /// What the first of them was, and the remedy if there is one.
    pub detail: String,
    /// What is missing: the key of a record, the identity of a request, or the key of a clue.
    /// If the job gets that from elsewhere, nothing was lost.
    #[serde(skip)]
    pub unless_found: Option<Fingerprint>,
}

impl Omission {
    pub fn new(loss: OmissionReason, count: u64, detail: impl AsRef<str>) -> Self {
        // The detail may quote a server, which may send anything.
        let detail = clip(detail.as_ref(), 500).replace('\0', "\u{fffd}");
        Self { loss, count, detail, unless_found: None }
    }

    /// One omission for all of these things, if there are any. `describe` is given the first.
    pub fn of_all<T>(loss: OmissionReason, things: &[T], describe: impl FnOnce(&T) -> String) -> Option<Self> {
        Some(Self::new(loss, things.len() as u64, describe(things.first()?)))
    }

    /// Marks the omission as void if the job gets `key` from elsewhere.
    pub fn unless_found(self, key: Fingerprint) -> Self {
        Self { unless_found: Some(key), ..self }
    }
}
