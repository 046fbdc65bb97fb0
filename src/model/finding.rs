//! The reasons for which a job is degraded, and the names by which a source can tolerate them.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::failure::Reason;
use super::omission::OmissionReason;

/// A reason that `tolerate` can name: why a request is dead, or why something was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(untagged)]
pub enum Problem {
    #[strum(transparent)]
    Dead(Reason),
    #[strum(transparent)]
    Omitted(OmissionReason),
}

impl From<Reason> for Problem {
    fn from(reason: Reason) -> Self {
        Self::Dead(reason)
    }
}

impl From<OmissionReason> for Problem {
    fn from(loss: OmissionReason) -> Self {
        Self::Omitted(loss)
    }
}

impl FromStr for Problem {
    type Err = strum::ParseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        name.parse().map(Self::Dead).or_else(|_| name.parse().map(Self::Omitted))
    }
}

impl VariantNames for Problem {
    const VARIANTS: &'static [&'static str] = &{
        let mut names = [""; Reason::VARIANTS.len() + OmissionReason::VARIANTS.len()];
        let (reasons, losses) = names.split_at_mut(Reason::VARIANTS.len());
        reasons.copy_from_slice(Reason::VARIANTS);
        losses.copy_from_slice(OmissionReason::VARIANTS);
        names
    };
}

/// One reason why a job is degraded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub code: FindingCode,
    pub message: String,
}

impl Finding {
    pub fn is_about(&self, problem: impl Into<Problem>) -> bool {
        match problem.into() {
            Problem::Dead(reason) => self.code == FindingCode::Dead(reason),
            Problem::Omitted(loss) => self.code == FindingCode::Omitted(loss),
        }
    }
}

/// The kind of a [`Finding`], for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingCode {
    NothingSucceeded,
    LinksMissing,
    BadListLines,
    RuleUnmet,
    TooFewRecords,
    RecordsDropped,
    PagesDropped,
    FieldDropped,
    TextDropped,
    StoppedEarly,
    Deadline,
    /// It comes only beside others, and says how the source's selectors can be mended.
    RepairProposed,
    /// Too many requests are dead, and these died for this reason.
    #[serde(untagged)]
    #[strum(transparent)]
    Dead(Reason),
    /// Pages have left something out for this reason.
    #[serde(untagged)]
    #[strum(transparent)]
    Omitted(OmissionReason),
}
