//! The kinds of page that holdfast can read with no selectors.

use serde::{Deserialize, Serialize};

use super::field::{Field, FieldType, Within};
use super::selector::Selector;

/// A rule's `extract`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Preset {
    Article,
    Product,
}

impl Preset {
    /// Its fields, with a rule's `own` in place of those of the same name, and then the rest of these.
    pub fn fields_with(self, mut own: Vec<Field>) -> Vec<Field> {
        use FieldType::{Bool, Date, Markdown, Number, Text, Url};
        let declared: &[_] = match self {
            Self::Article => &[
                ("title", Text),
                ("author", Text),
                ("published", Date),
                ("language", Text),
                ("text", Text),
                ("markdown", Markdown),
            ],
            Self::Product => &[
                ("name", Text),
                ("price", Number),
                ("currency", Text),
                ("in_stock", Bool),
                ("sku", Text),
                ("gtin", Text),
                ("brand", Text),
                ("image", Url),
            ],
        };
        let mut fields = Vec::new();
        for &(name, kind) in declared {
            fields.push(match own.iter().position(|field| field.name == name) {
                Some(index) => own.remove(index),
                None => Field {
                    kind,
                    is_required: false,
                    // Markdown would tell a change of the text twice, and shops vary their pictures' addresses.
                    is_watched: !matches!(kind, Markdown | Url),
                    within: Some(Within::Preset),
                    ..Field::text(name, Selector::itself())
                },
            });
        }
        fields.extend(own);
        fields
    }
}
