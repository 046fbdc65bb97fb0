//! A rule's fields.

use serde::{Deserialize, Serialize};

use super::selector::Selector;
use crate::model::scope::Pattern;

/// One entry of `[page.fields]`: where a value is found, and how it is converted and checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub select: Selector,
    pub kind: FieldType,
    pub is_required: bool,
    /// Whether the value is a list of every match, and not the first match.
    pub is_list: bool,
    /// Whether the field is part of the default key, and a monitor reports a change in it.
    pub is_watched: bool,
    /// Overrides the rule's `hidden`. If it is true, hidden text inside a match is read too.
    #[serde(default)]
    pub hidden: Option<bool>,
    pub regex: Option<Pattern>,
    pub null_if: Option<Pattern>,
    /// The decimal mark. With `None`, it is inferred from the text and the page.
    pub decimal: Option<char>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub formats: Vec<String>,
    /// Where `select` is applied, if not to the item.
    #[serde(default)]
    pub within: Option<Within>,
    /// Set if each match of `select` is a row with fields of its own.
    #[serde(default)]
    pub each: Option<Each>,
}

/// The part of a page that a field is read from, in place of its item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Within {
    Page,
    /// The item's cell under this heading.
    Column(String),
    /// The JSON-LD node that has this `@type`, in the item or else anywhere on the page.
    JsonLd {
        kind: String,
        is_page_wide: bool,
    },
    /// What the rule's `extract` has read from the page, under the field's name.
    Preset,
}

/// What a field's rows give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Each {
    /// A list of records with these fields.
    Record(Vec<Field>),
    /// A map. The first field gives a key, and the second its value.
    Entry(Box<[Field; 2]>),
}

impl Each {
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Record(fields) => fields,
            Self::Entry(pair) => pair.as_slice(),
        }
    }

    pub fn fields_mut(&mut self) -> &mut [Field] {
        match self {
            Self::Record(fields) => fields,
            Self::Entry(pair) => pair.as_mut_slice(),
        }
    }
}

/// A field's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FieldType {
    Text,
    Integer,
    Number,
    Url,
    Date,
    Bool,
    Html,
    Markdown,
    /// A JSON value as it is.
    Json,
    /// A URL that is downloaded. A record is stored with the URL, and read with the file's path in its place.
    File,
}

impl FieldType {
    /// Whether a page gives its value as a URL.
    pub fn is_url(self) -> bool {
        matches!(self, Self::Url | Self::File)
    }
}

impl Field {
    pub fn text(name: &str, select: Selector) -> Self {
        Self {
            name: name.into(),
            select,
            kind: FieldType::Text,
            is_required: true,
            is_list: false,
            is_watched: true,
            hidden: None,
            regex: None,
            null_if: None,
            decimal: None,
            min: None,
            max: None,
            formats: Vec::new(),
            within: None,
            each: None,
        }
    }

    /// Whether its value is a list or a map.
    pub fn is_collection(&self) -> bool {
        self.is_list || self.each.is_some()
    }

    /// The field itself, and all the fields of its rows.
    pub fn with_nested(&self) -> Vec<&Self> {
        let nested = self.each.iter().flat_map(Each::fields).flat_map(Self::with_nested);
        std::iter::once(self).chain(nested).collect()
    }
}
