//! The CSS that holdfast reads, as the `selectors` crate needs it described.

use std::cell::RefCell;
use std::fmt;

use cssparser::{CowRcStr, ParseError, ToCss};
use precomputed_hash::PrecomputedHash;
use selectors::SelectorList;
use selectors::parser::{self, ParseRelative, SelectorParseErrorKind};

use super::siblings::AFTER;
use crate::parse::tree::NodeId;

pub type Selectors = SelectorList<Dialect>;

/// For each [`PseudoClass::After`] and each element that it has been tried on, whether it matched.
pub type SiblingCache = RefCell<foldhash::HashMap<(u64, NodeId), bool>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect;

/// Any name or value in a selector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PseudoClass {
    Link,
    Checked,
    Enabled,
    Disabled,
    /// A state that only a visitor brings about, such as `:hover`. It never matches.
    Interactive,
    OnlyText,
    HasText(String),
    Contains(String),
    /// An element with an earlier sibling that these selectors match. The number identifies it in the cache.
    After(Selectors, u64),
}

/// There are no pseudo-elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PseudoElement {}

pub fn parse(css: &str) -> Option<Selectors> {
    Selectors::parse(&Dialect, &mut cssparser::Parser::new(css), ParseRelative::No).ok()
}

impl parser::SelectorImpl for Dialect {
    type ExtraMatchingData<'a> = Option<&'a SiblingCache>;
    type AttrValue = Word;
    type Identifier = Word;
    type LocalName = Word;
    type NamespaceUrl = Word;
    type NamespacePrefix = Word;
    type BorrowedLocalName = Word;
    type BorrowedNamespaceUrl = Word;
    type NonTSPseudoClass = PseudoClass;
    type PseudoElement = PseudoElement;
}

impl<'i> parser::Parser<'i> for Dialect {
    type Impl = Self;
    type Error = SelectorParseErrorKind;

    fn parse_is_and_where(&self) -> bool {
        true
    }

    fn parse_has(&self) -> bool {
        true
    }

    fn parse_non_ts_pseudo_class(&self, name: CowRcStr<'i>) -> Result<PseudoClass, ParseError<Self::Error>> {
        match name.to_ascii_lowercase().as_str() {
            "link" | "any-link" => Ok(PseudoClass::Link),
            "checked" => Ok(PseudoClass::Checked),
            "enabled" => Ok(PseudoClass::Enabled),
            "disabled" => Ok(PseudoClass::Disabled),
            "active" | "focus" | "hover" | "indeterminate" | "visited" => Ok(PseudoClass::Interactive),
            "only-text" => Ok(PseudoClass::OnlyText),
            _ => Err(ParseError::custom(SelectorParseErrorKind::UnsupportedPseudoClassOrElement)),
        }
    }

    fn parse_non_ts_functional_pseudo_class(
        &self,
        name: CowRcStr<'i>,
        argument: &mut cssparser::Parser<'i>,
        _after_part: bool,
    ) -> Result<PseudoClass, ParseError<Self::Error>> {
        match name.to_ascii_lowercase().as_str() {
            "has-text" => Ok(PseudoClass::HasText(text_argument(argument))),
            "contains" => Ok(PseudoClass::Contains(text_argument(argument))),
            AFTER => Ok(PseudoClass::After(Selectors::parse(self, argument, ParseRelative::No)?, fastrand::u64(..))),
            _ => Err(ParseError::custom(SelectorParseErrorKind::UnsupportedPseudoClassOrElement)),
        }
    }
}

/// Reads an argument that is text, with or without quotes.
fn text_argument(argument: &mut cssparser::Parser<'_>) -> String {
    if let Ok(quoted) = argument.try_parse(cssparser::Parser::expect_string_cloned) {
        return quoted.to_string();
    }
    let start = argument.position();
    while argument.next().is_ok() {}
    argument.slice_from(start).trim().into()
}

impl parser::NonTSPseudoClass for PseudoClass {
    fn is_active_or_hover(&self) -> bool {
        false
    }

    fn is_user_action_state(&self) -> bool {
        false
    }
}

impl parser::PseudoElement for PseudoElement {}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl AsRef<str> for Word {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

// The crate requires the rest for Bloom filters and for printing selectors. holdfast uses neither.

impl PrecomputedHash for Word {
    fn precomputed_hash(&self) -> u32 {
        0
    }
}

impl ToCss for Word {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl ToCss for PseudoClass {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        write!(out, ":{self:?}")
    }
}

impl ToCss for PseudoElement {
    fn to_css<W: fmt::Write>(&self, _: &mut W) -> fmt::Result {
        match *self {}
    }
}
