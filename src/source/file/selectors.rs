//! Reads a selector for the place where it stands.

use super::reader::{Item, Result};
use crate::source::rule::Format;
use crate::source::selector::Selector;

/// A selector for a check or a link, on a page in this format.
pub(super) fn on_page(item: Item<'_>, format: &Format) -> Result<Selector> {
    match format {
        Format::Html => html(item),
        Format::JsonIn(_) => item.read(Selector::css_or_json),
        Format::Json | Format::Feed => item.read(Selector::json),
    }
}

/// CSS or XPath.
pub(super) fn html(item: Item<'_>) -> Result<Selector> {
    let selector: Selector = item.parse()?;
    if selector.is_json() {
        return Err(item.refuse("this is JSONPath, which needs `format = \"json\"`, `json_in` or `json_ld`"));
    }
    Ok(selector)
}

/// CSS or XPath that takes whole elements.
pub(super) fn elements(item: Item<'_>) -> Result<Selector> {
    let selector = html(item)?;
    if !selector.takes_elements() {
        return Err(item.refuse(format_args!("`{}` selects elements, not attributes or text", item.key)));
    }
    Ok(selector)
}
