//! Mending a rule's `next`, `total`, `last` and `require`.

use super::edit::Setting;
use super::items::PageItems;
use crate::extract::Node;
use crate::parse::tree::NodeRef;
use crate::propose::selectors::{self, Generated, cost};
use crate::propose::{checks, json, names, pager};
use crate::source::{Next, Rule, Selector, Source};

/// One rule's pages as they are now, and what was known of them.
pub struct Checks<'a> {
    pub source: &'a Source,
    pub pages: &'a [PageItems<'a>],
    /// The URL of each known record's page, in order.
    pub known_pages: Vec<&'a str>,
}

fn elements<'a>(page: &PageItems<'a>) -> Vec<NodeRef<'a>> {
    page.nodes.iter().filter_map(|node| if let Node::Element(element) = node { Some(*element) } else { None }).collect()
}

impl Checks<'_> {
    /// Mends the checks of a rule whose items and fields work. The error says which cannot be.
    pub fn mend(&self, rule: &mut Rule, edit: &mut impl FnMut(Setting, &mut Selector, Selector)) -> Result<(), String> {
        if let Some(new) = self.next(rule)? {
            match &mut rule.next {
                Some(Next::Link(old)) => edit(Setting::Key("next"), old, new),
                Some(Next::Click(old)) => edit(Setting::Next("click"), old, new),
                Some(Next::Cursor { from, .. }) => edit(Setting::Next("from"), from, new),
                _ => {}
            }
        }
        if let Some(old) =
            rule.total.as_mut().filter(|old| self.pages.iter().all(|page| page.probe.total(old).is_none()))
        {
            let new =
                self.total(old).ok_or(format!("`total` {old} finds no number, and no other total is on the page"))?;
            edit(Setting::Key("total"), old, new);
        }
        let (last, others): (Vec<_>, Vec<_>) = self.pages.iter().partition(|page| !self.has_next_page(page, rule));
        if let Some(old) = rule.last.as_mut().filter(|old| last.iter().any(|page| !page.probe.has(old))) {
            let is_right = |it: &Selector| {
                !others.is_empty()
                    && last.iter().all(|page| page.probe.has(it))
                    && others.iter().all(|page| !page.probe.has(it))
            };
            let new = renamed(old, last[0], is_right)
                .ok_or(format!("`last` {old} is not on the last page, and nothing like it is"))?;
            edit(Setting::Key("last"), old, new);
        }
        let is_everywhere = |selector: &Selector| self.pages.iter().all(|page| page.probe.has(selector));
        // A page's own items, or else a field, prove at least that it is the right page.
        let stand_in =
            rule.items.clone().or(rule.fields.iter().find(|field| field.is_required).map(|it| it.select.of_elements()));
        for (index, old) in rule.require.iter_mut().enumerate().filter(|(_, old)| !is_everywhere(old)) {
            let landmark = || checks::landmark(self.pages[0].probe).filter(is_everywhere);
            let new = renamed(old, &self.pages[0], is_everywhere)
                .or_else(landmark)
                .or(stand_in.clone().filter(is_everywhere));
            let new = new.ok_or(format!("`require` {old} is missing, and nothing can take its place"))?;
            edit(Setting::Require(index), old, new);
        }
        Ok(())
    }

    fn has_next_page(&self, page: &PageItems<'_>, rule: &Rule) -> bool {
        page.probe.page.try_rule(self.source, &Rule { total: None, last: None, ..rule.clone() }).next.is_some()
    }

    /// A new selector for `next`, if the old one finds nothing on a page that had a next one.
    fn next(&self, rule: &Rule) -> Result<Option<Selector>, String> {
        let Some(Next::Link(old) | Next::Click(old) | Next::Cursor { from: old, .. }) = &rule.next else {
            return Ok(None);
        };
        // In JSON, a member that is there and null is how the last page says so.
        let still_works =
            |page: &PageItems<'_>| self.has_next_page(page, rule) || old.is_json() && !page.probe.items(old).is_empty();
        if self.pages.iter().any(still_works) {
            return Ok(None);
        }
        let mut failure = None;
        for page in self.pages {
            let had_a_next_page = self.had_a_next_page(page);
            let found = if old.is_json() {
                json::next(page.probe, page.nodes.len()).map(|next| (next, None))
            } else {
                pager::find(page.probe, &elements(page), self.source, Generated::BeforePositions)
            };
            let new = match (found, &rule.next) {
                (Some((Next::Link(new), _)), Some(Next::Link(_)))
                | (Some((Next::Click(new) | Next::Link(new), _)), Some(Next::Click(_))) => Some(new),
                // A link shows where it leads, and a cursor has only its name to go by.
                (Some((Next::Cursor { from, .. }, _)), Some(Next::Cursor { .. })) if had_a_next_page => Some(from),
                _ => None,
            };
            if new.is_some() {
                return Ok(new);
            }
            let here = &page.probe.page.url;
            if had_a_next_page && self.source.start.len() == 1 && self.source.rules.iter().all(|it| it.links.is_empty())
            {
                failure = Some(format!(
                    "`next` {old} finds nothing on {here}, which had a next page, and no other way on is there"
                ));
            }
        }
        failure.map_or(Ok(None), Err)
    }

    /// Whether known records came after those of a page. The pages of a POST request all have one URL.
    fn had_a_next_page(&self, page: &PageItems<'_>) -> bool {
        let here = page.probe.page.url.as_str();
        let from_here: Vec<_> = self.known_pages.iter().skip_while(|url| **url != here).collect();
        from_here.iter().any(|url| **url != here) || from_here.len() >= 2 * page.nodes.len().max(1)
    }

    /// The page's own statement of its total. A wrong one would fail the next job, and lose nothing.
    fn total(&self, old: &Selector) -> Option<Selector> {
        self.pages.iter().find_map(|page| {
            let (selector, _) = if old.is_json() {
                json::total(page.probe.documents(), page.nodes.len())?
            } else {
                checks::total(page.probe, &elements(page), Generated::BeforePositions)?
            };
            Some(selector)
        })
    }
}

/// A selector that passes a test and shares the most words with the old one, as `.site-footer` does with `#footer`.
fn renamed(old: &Selector, page: &PageItems<'_>, is_right: impl Fn(&Selector) -> bool) -> Option<Selector> {
    let is_telling = |word: &String| word.len() > 2 && !["div", "span", "class", "data"].contains(&word.as_str());
    let old_words: Vec<_> = names::words(old.as_str()).into_iter().filter(is_telling).collect();
    let mut candidates = Vec::new();
    if let Some(root) = page.probe.root().filter(|_| old.is_html()) {
        let elements = root.descendants().filter(NodeRef::is_element).take(20_000);
        candidates.extend(elements.flat_map(|it| selectors::simple(it, Generated::Never)));
    } else {
        let leaves = page.probe.documents().iter().flat_map(|document| json::leaves(document, false));
        candidates.extend(leaves.map(|leaf| selectors::Candidate::new(leaf.path, cost::CLASS)));
    }
    let shared = |css: &str| names::words(css).iter().filter(|word| old_words.contains(word)).count();
    let mut candidates = selectors::ranked(candidates);
    candidates.retain(|candidate| shared(&candidate.css) > 0);
    candidates.sort_by_cached_key(|candidate| std::cmp::Reverse(shared(&candidate.css)));
    candidates.iter().take(50).filter_map(selectors::Candidate::parse).find(is_right)
}
