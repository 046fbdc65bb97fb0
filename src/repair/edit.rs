//! What a repair changes, and why it can be trusted.

use std::fmt;

use crate::source::{Each, Field, Within};

/// A setting of a rule that holds a selector or a heading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// One with this key, such as `items`.
    Key(&'static str),
    /// One with this key in the table of `next`.
    Next(&'static str),
    Require(usize),
    /// One with this key in a field. `path` has the keys that lead to the field from the rule's `fields`.
    Field {
        path: Vec<String>,
        key: &'static str,
    },
}

#[derive(Clone, Debug)]
pub struct Edit {
    /// The rule's position in its source.
    pub rule: usize,
    pub setting: Setting,
    pub old: String,
    pub new: String,
}

#[derive(Debug, Default)]
pub struct Repair {
    pub edits: Vec<Edit>,
    /// For each rule that it edits, how well that reproduces the known records.
    pub proofs: Vec<String>,
    /// What could not be checked.
    pub unchecked: Vec<String>,
}

impl Edit {
    /// The edit of one setting, unless it stays the same.
    pub fn of(rule: usize, setting: Setting, old: &str, new: &str) -> Option<Self> {
        (old != new).then(|| Self { rule, setting, old: old.into(), new: new.into() })
    }

    /// The edits that turn a field into its mended form. `outer` has the keys that lead to the table that holds it.
    pub fn of_field(rule: usize, outer: &[String], old: &Field, new: &Field) -> Vec<Self> {
        let mut path = outer.to_vec();
        path.push(old.name.clone());
        let setting = |key| Setting::Field { path: path.clone(), key };
        let key = if old.each.is_some() { "each" } else { "select" };
        let mut edits = Vec::new();
        if let (Some(Within::Column(old)), Some(Within::Column(new))) = (&old.within, &new.within) {
            edits.extend(Self::of(rule, setting("column"), old, new));
        }
        edits.extend(Self::of(rule, setting(key), old.select.as_str(), new.select.as_str()));
        if let (Some(old), Some(new)) = (&old.each, &new.each) {
            if matches!(old, Each::Record(_)) {
                path.push("fields".into());
            }
            for (old, new) in old.fields().iter().zip(new.fields()) {
                edits.extend(Self::of_field(rule, &path, old, new));
            }
        }
        edits
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.setting {
            Setting::Key(key) => write!(f, "{key}")?,
            Setting::Next(_) => write!(f, "next")?,
            Setting::Require(_) => write!(f, "require")?,
            Setting::Field { path, key: "select" } => write!(f, "field {}", path.join("."))?,
            Setting::Field { path, key } => write!(f, "field {}.{key}", path.join("."))?,
        }
        write!(f, " from `{}` to `{}`", self.old, self.new)
    }
}

impl Repair {
    /// The repair in a few sentences, for a job's summary and for a notice.
    pub fn describe(&self) -> String {
        let edits: Vec<_> = self.edits.iter().map(ToString::to_string).collect();
        format!(
            "a repair is ready, which changes {}. Its proof: {}. `holdfast repair` with the source file shows it, and \
             --apply makes it",
            edits.join(", "),
            self.proofs.join("; ")
        )
    }
}
