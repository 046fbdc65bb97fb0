//! What a repair changes, and why it can be trusted.

use std::fmt;

use crate::source::Selector;

/// A setting of a rule that holds a selector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// One with this key, such as `items`.
    Key(&'static str),
    /// One with this key in the table of `next`.
    Next(&'static str),
    Require(usize),
    Field(String),
}

#[derive(Clone, Debug)]
pub struct Edit {
    /// The rule's position in its source.
    pub rule: usize,
    pub setting: Setting,
    pub old: Selector,
    pub new: Selector,
}

#[derive(Debug, Default)]
pub struct Repair {
    pub edits: Vec<Edit>,
    /// For each rule that it edits, how well that reproduces the known records.
    pub proofs: Vec<String>,
    /// What could not be checked.
    pub unchecked: Vec<String>,
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.setting {
            Setting::Key(key) => write!(f, "{key}")?,
            Setting::Next(_) => write!(f, "next")?,
            Setting::Require(_) => write!(f, "require")?,
            Setting::Field(name) => write!(f, "field {name}")?,
        }
        write!(f, " from {} to {}", self.old, self.new)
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
