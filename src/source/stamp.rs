//! The stamp of some settings, which a setting that is left at its default does not change.

use serde_json::Value;

use crate::model::diff::Stamp;

pub(super) fn stamp(mut settings: Value) -> Stamp {
    leave_out_defaults(&mut settings);
    settings.sort_all_objects();
    Stamp::of(&settings)
}

/// Removes nulls, `false` and empty collections, and tells whether nothing is left.
fn leave_out_defaults(value: &mut Value) -> bool {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !leave_out_defaults(member));
            members.is_empty()
        }
        Value::Array(items) => {
            let are_empty: Vec<_> = items.iter_mut().map(leave_out_defaults).collect();
            items.truncate(are_empty.iter().rposition(|is_empty| !is_empty).map_or(0, |last| last + 1));
            items.is_empty()
        }
        scalar => matches!(scalar, Value::Null | Value::Bool(false)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_setting_changes_a_stamp_only_once_it_is_used() {
        let old = stamp(json!(["h2", { "a": 1, "b": [2] }]));
        assert_eq!(stamp(json!(["h2", { "b": [2], "new": false, "a": 1 }, null, []])), old);
        assert_ne!(stamp(json!(["h2", { "a": 1, "b": [2], "new": true }])), old);
        assert_ne!(stamp(json!([null, "h2", { "a": 1, "b": [2] }])), old);
    }
}
