//! Choosing the way forward among all that a `next` selector matches.

use serde_json::Value;

use super::control::{Control, Direction, is_address};
use super::listing::{Listing, NextStep};
use super::position::{ListingUrl, Position};
use crate::extract::context::PageContext;
use crate::extract::select::{Node, TreeCache, flatten_arrays};
use crate::model::request_data::{NewRequest, PagePurpose, PaginationState, RequestDataFields};
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::dom;
use crate::source::{Next, Selector};

/// What a `next` selector has found on a page.
pub enum NextLink {
    /// The page offers this link.
    Offered(CanonicalUrl),
    /// It is hidden, or may lead round to the first page. Only fetching it tells whether it leads on.
    Doubtful(CanonicalUrl),
    /// It works only in a browser. This is what it says that it does.
    Script(String),
    /// It leads to a page that has been read.
    Repeated,
    /// It is there, and does nothing: the usual look of a last page.
    Disabled,
    Missing,
}

/// One match of a `next` selector.
struct Candidate<'a> {
    /// The element that matched. It is `None` in JSON.
    control: Option<Control<'a>>,
    href: String,
    url: Option<CanonicalUrl>,
    is_hidden: bool,
}

impl Candidate<'_> {
    /// Whether it leads on by script, given that it has no URL of an unread page.
    ///
    /// After a page whose `next` was a real link, one that leads nowhere is how the site says that this is the last.
    /// On the first page there is no such proof, so whatever can be pressed is taken to work.
    fn needs_a_script(&self, is_first_page: bool) -> bool {
        let Some(control) = self.control else { return self.url.is_none() && !self.href.is_empty() };
        if self.url.is_some() {
            is_first_page && control.actions().any(|action| action != "1")
        } else if is_first_page {
            control.runs_a_script() || control.can_be_pressed() && !control.has_only_page_one_beside_it()
        } else {
            control.runs_a_script() && !control.is_in_a_slide_show()
        }
    }

    fn describe(&self) -> String {
        match self.control {
            Some(control) if self.href.len() <= 1 || self.url.is_some() => control.label(),
            _ => self.href.clone(),
        }
    }

    fn direction(&self) -> Direction {
        self.control.map_or(Direction::Unknown, |control| control.direction())
    }
}

impl Listing<'_> {
    pub(super) fn next_link(&self, selector: &Selector, pagination: &PaginationState) -> NextLink {
        let all = self.candidates(selector);
        let (disabled, enabled): (Vec<_>, Vec<_>) =
            all.iter().partition(|candidate| candidate.control.is_some_and(|control| control.is_disabled()));
        let (hidden, visible): (Vec<_>, Vec<_>) = enabled.into_iter().partition(|candidate| candidate.is_hidden);
        // A selector that fits a whole pager fits its way back too.
        let is_lone = all.iter().all(|candidate| candidate.href == all[0].href);
        let is_forward = |candidate: &&&Candidate<'_>| {
            let is_earlier = candidate
                .control
                .and_then(|control| control.number())
                .is_some_and(|number| number <= pagination.number);
            is_lone || candidate.direction() != Direction::Back && !is_earlier
        };
        let mut forward = visible.iter().filter(is_forward);
        let is_first_page = self.context.meta.pagination.is_none() && !pagination.is_partial && !self.is_empty;

        if let Some(url) = self.best_forward_link(&visible, is_lone, pagination) {
            let is_first = Position::of(url.as_url()).is_some_and(|position| position.is_first());
            match Position::of(self.context.url.as_url()) {
                Some(here) if is_first && here.number == 2 => NextLink::Doubtful(url),
                Some(here) if is_first && here.number > 2 => NextLink::Repeated,
                _ => NextLink::Offered(url),
            }
        } else if let Some(url) = self.best_forward_link(&hidden, is_lone, pagination) {
            NextLink::Doubtful(url)
        } else if let Some(script) = forward.clone().find(|candidate| candidate.needs_a_script(is_first_page)) {
            NextLink::Script(clip(&script.describe(), 100).into())
        } else if forward.any(|candidate| candidate.url.is_none())
            || disabled.iter().any(|candidate| is_forward(&candidate))
        {
            NextLink::Disabled
        } else if visible.is_empty() || !is_lone {
            NextLink::Missing
        } else {
            NextLink::Repeated
        }
    }

    /// The step for a `next` that is clicked. The browser clicks the first match that is shown and not disabled.
    pub(super) fn next_click(&self, selector: &Selector) -> NextStep {
        let candidates = self.candidates(selector);
        let works = |it: &Candidate<'_>| !it.is_hidden && it.control.is_some_and(|control| !control.is_disabled());
        if !candidates.iter().any(works) {
            return if candidates.is_empty() { NextStep::Missing } else { NextStep::End };
        }
        let PageContext { url, data, .. } = self.context;
        let clicks = Some(data.clicks.unwrap_or(0).saturating_add(1));
        let data = RequestDataFields { clicks, ..(***data).clone() }.into();
        NextStep::Request(
            NewRequest { data, ..self.context.new_request((*url).clone(), Some(&self.rule.name)) },
            PagePurpose::Page,
        )
    }

    fn candidates(&self, selector: &Selector) -> Vec<Candidate<'_>> {
        let attribute = selector.attribute();
        let nodes = flatten_arrays(self.content.select(&selector.of_elements()));
        let mut candidates = Vec::new();
        let cache = TreeCache::default();
        for node in nodes {
            let href = match (&node, attribute) {
                (Node::Element(element), Some(name)) => dom::attribute(element, name),
                // A page's number is a next page too, though no link.
                (Node::Json(Value::Number(number)), _) if number.as_i64().is_some_and(|number| number > 0) => {
                    candidates.push(Candidate { control: None, href: number.to_string(), url: None, is_hidden: false });
                    continue;
                }
                _ => node.href(),
            };
            let href = href.unwrap_or_default().trim().to_owned();
            let url = self
                .context
                .resolve_for(&href, Some(&self.rule.name))
                .filter(|url| is_address(&href) || url.has_route());
            let control = if let Node::Element(element) = node { Some(Control::of(element)) } else { None };
            let is_hidden =
                control.zip(self.content.root()).is_some_and(|(it, root)| cache.is_hidden_within(&root, &it.element()));
            candidates.push(Candidate { control, href, url, is_hidden });
        }
        candidates
    }

    /// The link that says that it is next, or else the one that goes the shortest way on.
    fn best_forward_link(
        &self,
        candidates: &[&Candidate<'_>],
        is_lone: bool,
        pagination: &PaginationState,
    ) -> Option<CanonicalUrl> {
        let here = Position::of(self.context.url.as_url()).map(|position| position.number);
        let mut ranked = Vec::new();
        for candidate in candidates {
            let Some(url) = candidate.url.as_ref().filter(|url| !self.has_read(url, pagination)) else { continue };
            let position = Position::of(url.as_url());
            let label = candidate.control.and_then(|control| control.number());
            let rank = match (candidate.direction(), position, label) {
                _ if is_lone => (0, 0),
                (Direction::Next, position, _) => (0, position.map_or(0, |position| position.number)),
                (Direction::Back, ..) => continue,
                (_, Some(position), _) if here.is_some_and(|here| position.number <= here) => continue,
                (_, Some(position), _) if position.is_first() && label != Some(2) => continue,
                (_, Some(position), _) => (1, position.number),
                (_, None, Some(label)) if label <= pagination.number => continue,
                (_, None, Some(label)) => (2, label.into()),
                (_, None, None) => (3, 0),
            };
            ranked.push((rank, url));
        }
        ranked.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, url)| url.clone())
    }

    /// Whether the rule's `next` fits a link to the page after `here`.
    pub(super) fn links_to_the_page_after(&self, here: &Position) -> bool {
        let Some(Next::Link(selector)) = &self.rule.next else { return false };
        let listing_url = ListingUrl::of(self.context.url.as_url());
        let urls = self.candidates(selector).into_iter().filter_map(|candidate| candidate.url);
        let mut positions =
            urls.filter(|url| listing_url.covers(url.as_url())).filter_map(|url| Position::of(url.as_url()));
        positions.any(|there| there.number == here.number + 1)
    }

    pub(super) fn has_read(&self, url: &CanonicalUrl, pagination: &PaginationState) -> bool {
        pagination.pages.contains(&self.context.data.with_payload(None).identify(url).short())
    }
}
