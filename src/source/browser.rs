//! Which pages are rendered in a browser.

use super::{Format, Rule, Selector, Source};

impl Source {
    pub fn renders(&self, rule: Option<&Rule>) -> bool {
        let is_html = rule.is_none_or(|rule| matches!(rule.format, Format::Html | Format::JsonIn(_)));
        is_html && rule.and_then(|rule| rule.browser).unwrap_or(self.fetch.browser)
    }

    pub fn needs_browser(&self) -> bool {
        self.fetch.browser || self.rules.iter().any(|rule| rule.browser == Some(true))
    }

    /// What a rendered page must come to hold, and then whatever else will do.
    pub fn awaited<'a>(&'a self, rule: Option<&'a Rule>) -> Vec<&'a Selector> {
        let wanted = rule.and_then(|rule| rule.wait_for.as_ref()).or(self.fetch.wait_for.as_ref());
        let empty = rule.and_then(|rule| rule.empty.as_ref()).filter(|empty| wanted.is_some() && !empty.is_json());
        wanted.into_iter().chain(empty).collect()
    }
}
