//! Which pages are rendered in a browser.

use super::definition::Source;
use super::login::Login;
use super::rule::{Format, Rule};
use super::selector::Selector;
use crate::model::url::{BadUrl, CanonicalUrl, route};

impl Source {
    pub fn renders(&self, rule: Option<&Rule>) -> bool {
        let is_html = rule.is_none_or(|rule| matches!(rule.format, Format::Html | Format::JsonIn(_)));
        is_html && rule.and_then(|rule| rule.browser).unwrap_or(self.fetch.browser)
    }

    pub fn needs_browser(&self) -> bool {
        self.fetch.browser
            || self.login.as_ref().is_some_and(Login::uses_browser)
            || self.rules.iter().any(|rule| rule.browser == Some(true))
    }

    /// Gives `url` the route in `href` if the page is rendered, and none otherwise. Only a browser can show a route.
    ///
    /// `rule` is the one that is to read the page, if not the first that matches.
    pub fn with_route_if_rendered(&self, url: CanonicalUrl, href: &str, rule: Option<&Rule>) -> CanonicalUrl {
        if route(href).is_none() {
            return url;
        }
        let routed = url.with_route_in(href);
        if self.renders(rule.or_else(|| self.rule_for(&routed))) { routed } else { routed.without_route() }
    }

    /// Reads a URL that the user wants crawled. It may have a route only if its page is rendered.
    pub fn read_seed(&self, text: &str) -> Result<CanonicalUrl, BadUrl> {
        let url = self.with_route_if_rendered(CanonicalUrl::typed(text, &self.scope.strip_params)?, text, None);
        if route(text).is_some() && !url.has_route() { Err(BadUrl::Route) } else { Ok(url) }
    }

    /// The selectors that a rendered page is waited for: `wait_for`, and then the rule's `empty`. Either is enough.
    pub fn awaited<'a>(&'a self, rule: Option<&'a Rule>) -> Vec<&'a Selector> {
        let Some(wanted) = rule.and_then(|rule| rule.wait_for.as_ref()).or(self.fetch.wait_for.as_ref()) else {
            return Vec::new();
        };
        match rule.and_then(|rule| rule.empty.as_ref()) {
            Some(empty) if empty.is_html() => vec![wanted, empty],
            _ => vec![wanted],
        }
    }
}
