//! Looking for a field in a JSON value, or in the text of one that cannot be parsed.

use serde_json::Value;

use crate::model::text::clip;
use crate::parse::dom;
use crate::source::{Field, Query, Selector};

/// A field's first match in a value that is not null.
pub fn find<'a>(field: &Field, value: &'a Value) -> Option<&'a Value> {
    let Query::Json(path) = &field.select.query else { return None };
    path.query(value).into_iter().find(|found| !found.is_null())
}

/// Whether broken JSON has a member for each name in a path.
pub fn mentions(text: &str, path: &Selector) -> bool {
    let is_member_at = |at: usize, name: &str| {
        let after = text[at + name.len()..].trim_start_matches(['\\', '"', '\'', '”', ' ']);
        !text[..at].ends_with(|c: char| c.is_alphanumeric() || "_$.-".contains(c))
            && (after.is_empty() || after.starts_with(':'))
    };
    path.member_names().iter().all(|name| text.match_indices(name).any(|(at, _)| is_member_at(at, name)))
}

/// The start of some JSON on one line, for a message.
pub fn start_of(text: &str) -> String {
    clip(&dom::collapse_whitespace(&clip(text, 300)), 80).into_owned()
}
