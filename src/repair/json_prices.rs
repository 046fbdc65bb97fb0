//! Telling whether a place in a JSON item holds a price that no longer applies.

use serde_json::Value;

use crate::extract::{names_a_current_price, names_a_former_price};
use crate::model::request_data::Object;
use crate::propose::json::{self, Leaf};
use crate::propose::names;
use crate::source::as_number;

/// Whether the `amount` at `path` is marked as a former price, or has a lower one beside it that is named as the one
/// that applies. A lower one does not count if it is a value of the item's `known` record.
pub fn is_former(item: &Value, path: &str, amount: &Value, known: Option<&Object>) -> bool {
    let leaves = json::leaves(item, true);
    let without_index = |path: &str| path.replace("[0]", "");
    let type_path = path.rsplit_once('.').map(|(object, _)| without_index(object) + ".priceType");
    // These are schema.org's, such as `StrikethroughPrice` and `ListPrice`.
    let is_marked = |leaf: &Leaf<'_>| {
        Some(without_index(&leaf.path)) == type_path && leaf.value.as_str().is_some_and(names_a_former_price)
    };
    let is_known = |lower: f64| known.into_iter().flat_map(Object::values).any(|it| as_number(it) == Some(lower));
    let undercuts = |leaf: &Leaf<'_>| {
        let words = names::words(&leaf.names.join(" ")).join(" ");
        let is_lower = |lower: &f64| *lower > 0.0 && Some(*lower) < as_number(amount);
        (names_a_current_price(&words) || words.ends_with("low price"))
            && as_number(leaf.value).filter(is_lower).is_some_and(|lower| !is_known(lower))
    };
    names_a_former_price(path) || leaves.iter().any(|leaf| is_marked(leaf) || undercuts(leaf))
}
