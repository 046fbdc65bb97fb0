//! Reading settings that are stored as JSON: a job's, a registered source's, or a message's destination.
//!
//! A newer holdfast may have stored a setting that this one does not know. It is ignored while it is unset, and refused
//! once it is set. So a new optional setting needs no migration, and no worker runs a job with a setting left out.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::DbError;

pub fn parse_settings<T: DeserializeOwned + Serialize>(json: &str) -> Result<T, DbError> {
    let stored: Value = serde_json::from_str(json)?;
    // The JSON is whole, so what cannot be read is a value that a newer holdfast has added.
    let settings = T::deserialize(&stored).map_err(|error| DbError::UnknownSetting(error.to_string()))?;
    match first_lost(&stored, &serde_json::to_value(&settings)?) {
        Some(name) => Err(DbError::UnknownSetting(format!("`{name}`"))),
        None => Ok(settings),
    }
}

/// The name of a member that is set in `stored`, and missing from `understood`.
fn first_lost<'a>(stored: &'a Value, understood: &Value) -> Option<&'a str> {
    match (stored, understood) {
        (Value::Object(stored), Value::Object(understood)) => {
            stored.iter().find_map(|(name, value)| match understood.get(name) {
                Some(kept) => first_lost(value, kept),
                None => is_set(value).then_some(name.as_str()),
            })
        }
        (Value::Array(stored), Value::Array(understood)) => {
            stored.iter().zip(understood).find_map(|(value, kept)| first_lost(value, kept))
        }
        _ => None,
    }
}

/// `false` counts as set, since it may turn off what is on by default.
fn is_set(value: &Value) -> bool {
    !value.is_null() && value.as_array().is_none_or(|values| !values.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::source::Source;

    #[test]
    fn an_unknown_setting_is_refused_once_it_is_set() {
        for (stored, refused) in [
            (json!({ "quota": null, "rules": [{ "steps": [] }] }), None),
            (json!({ "quota": { "url": "u" } }), Some("`quota`")),
            (json!({ "rules": [{}, { "frames": false }] }), Some("`frames`")),
            (json!({ "rules": [{ "format": "yaml" }] }), Some("`yaml`")),
        ] {
            match (parse_settings::<Source>(&stored.to_string()), refused) {
                (Ok(_), None) => {}
                (Err(DbError::UnknownSetting(which)), Some(name)) => assert!(which.contains(name), "{which}"),
                (result, _) => panic!("{stored} gave {result:?}"),
            }
        }
    }
}
