//! A failed attempt's response, as a person reads it.

use crate::model::failure::Evidence;
use crate::model::mask::mask_keys;
use crate::parse::charset::{self, Hints};
use crate::parse::{dom, readable};
use crate::source::Source;

/// A kept response as text, with the keys in URLs masked.
pub struct EvidenceText {
    /// The body as it was sent.
    pub source: String,
    /// The words that a browser would show, if the body is markup.
    pub words: Option<String>,
}

impl EvidenceText {
    pub fn of(evidence: &Evidence, settings: &Source) -> Self {
        let decoded = charset::decode(&evidence.body, Hints::default()).0;
        let own_keys = settings.own_keys();
        let mask = |text: &str| mask_keys(&own_keys.mask_echoes(text)).into_owned();
        let mut words = None;
        // A page that is too complex to parse is still shown, as source.
        if decoded.trim_start().starts_with('<')
            && let Ok(page) = dom::parse_within(&decoded, settings.fetch.limits())
        {
            words = Some(mask(&readable::of_elements(page.root(), &[page.root()]))).filter(|words| !words.is_empty());
        }
        Self { source: mask(&decoded), words }
    }

    /// The start of what it says, on one line.
    pub fn summary(&self) -> String {
        let words: Vec<_> = self.words.as_ref().unwrap_or(&self.source).split_whitespace().take(100).collect();
        crate::model::text::clip(&words.join(" "), 300).into()
    }
}
