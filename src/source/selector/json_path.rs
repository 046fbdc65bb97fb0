//! JSONPath selectors, as RFC 9535 defines them.

use serde_json_path::JsonPath;

use super::brackets::outside_brackets;

pub(super) fn parse(text: &str) -> Result<JsonPath, String> {
    JsonPath::parse(text).map_err(|error| format!("not JSONPath: {error}"))
}

/// Adds the leading `$.` that a user may leave out.
pub(super) fn with_root(text: &str) -> String {
    match text.trim() {
        text if text.starts_with('$') => text.into(),
        text if text.starts_with("@.") => format!("${}", &text[1..]),
        text if text.starts_with(['[', '.']) => format!("${text}"),
        text => format!("$.{text}"),
    }
}

/// The names of the members that a path goes through, in order. Those inside filters are left out.
pub(super) fn member_names(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut rest = path.strip_prefix('$').unwrap_or("");
    while let Some(start) = rest.find(|c| !matches!(c, '.' | '*' | ' ')) {
        rest = &rest[start..];
        let length = if let Some(inside) = rest.strip_prefix('[') {
            let end = outside_brackets(rest, |c| c == ']').map_or(inside.len(), |end| end - 1);
            let quoted = inside[..end].trim().strip_prefix(['"', '\'']);
            names.extend(quoted.and_then(|quoted| quoted.split(['"', '\'']).next()));
            rest.len().min(end + 2)
        } else {
            let end = rest.find(['.', '[', ' ']).unwrap_or(rest.len());
            names.push(&rest[..end]);
            end
        };
        rest = &rest[length..];
    }
    names
}
