//! Which pages are rendered in a browser.

use super::definition::Source;
use super::rule::{Format, Rule};
use super::selector::Selector;

impl Source {
    pub fn renders(&self, rule: Option<&Rule>) -> bool {
        let is_html = rule.is_none_or(|rule| matches!(rule.format, Format::Html | Format::JsonIn(_)));
        is_html && rule.and_then(|rule| rule.browser).unwrap_or(self.fetch.browser)
    }

    pub fn needs_browser(&self) -> bool {
        self.fetch.browser || self.rules.iter().any(|rule| rule.browser == Some(true))
    }

    /// The selectors that a rendered page is waited for: `wait_for`, and then the rule's `empty`. Either is enough.
    pub fn awaited<'a>(&'a self, rule: Option<&'a Rule>) -> Vec<&'a Selector> {
        let Some(wanted) = rule.and_then(|rule| rule.wait_for.as_ref()).or(self.fetch.wait_for.as_ref()) else {
            return Vec::new();
        };
        match rule.and_then(|rule| rule.empty.as_ref()) {
            Some(empty) if empty.is_css() => vec![wanted, empty],
            _ => vec![wanted],
        }
    }
}
