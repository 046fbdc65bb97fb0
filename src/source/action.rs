//! A rule's `actions`: what the browser does on a page before it is read.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::secret::names_in;
use super::selector::Selector;

/// One entry of `actions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub step: Step,
    /// Whether the step is skipped if its element is not there.
    pub is_optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Click(Selector),
    /// Clicks until the element is gone, or nothing more comes.
    RepeatClick(Selector),
    /// Types this text, once its variables are expanded.
    Fill {
        target: Selector,
        text: String,
    },
    Press(KeyPress),
    WaitFor(Selector),
    ScrollToEnd,
}

/// A key that can be pressed, by its name in browsers.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(ascii_case_insensitive)]
pub enum KeyPress {
    Enter,
    Tab,
    Escape,
    Space,
    Backspace,
    Delete,
    ArrowUp,
    ArrowDown,
    ArrowLeft,
    ArrowRight,
    PageUp,
    PageDown,
    Home,
    End,
}

impl Action {
    pub fn required(step: Step) -> Self {
        Self { step, is_optional: false }
    }

    /// The variables in the text that it types.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        names_in(if let Step::Fill { text, .. } = &self.step { text } else { "" })
    }
}

/// Shows no typed text, which may be a secret.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Click(target) | Self::RepeatClick(target) => write!(f, "click {target}"),
            Self::Fill { target, .. } => write!(f, "fill {target}"),
            Self::Press(key) => write!(f, "press {key}"),
            Self::WaitFor(target) => write!(f, "wait_for {target}"),
            Self::ScrollToEnd => f.write_str("scroll"),
        }
    }
}
