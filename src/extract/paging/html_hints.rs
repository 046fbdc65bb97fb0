//! What an HTML page's links, buttons and text say of further pages.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::control::{self, Control, Direction, is_address};
use super::hints::Hints;
use super::listing::Listing;
use super::position::{ListingUrl, Position};
use crate::extract::select::Node;
use crate::model::request_data::{MorePages, PaginationState};
use crate::model::url::CanonicalUrl;
use crate::parse::tree::{NOT_TEXT, NodeId, NodeRef};
use crate::parse::{dom, visibility};

const OF: &str = r"\s*(?:of|von|de|sur|di|van|z|av|af|из|/)\s*";
static PAGE_OF_PAGES: LazyLock<Regex> = LazyLock::new(|| {
    let page = "page|seite|página|pagina|strona|sida|side|страница";
    Regex::new(&format!(r"(?i)\b(?:{page})\s*([0-9]+){OF}([0-9][0-9,.]*)")).unwrap()
});
static RANGE_OF_TOTAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i)\b([0-9][0-9,.]*)\s*(?:[-–—]|to|bis)\s*([0-9][0-9,.]*){OF}([0-9][0-9,.]*)")).unwrap()
});
static SHOWN_OF_TOTAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i)\b(?:showing|viewing|viewed|displaying)\s*([0-9][0-9,.]*){OF}([0-9][0-9,.]*)")).unwrap()
});
/// Parts of a page that may have pages of their own, by a word of their class or id.
const SIDE_PARTS: [&str; 4] = ["sidebar", "review", "comment", "calendar"];

/// Where on its page an element is.
#[derive(Clone, Copy, Default)]
struct Region {
    is_hidden: bool,
    /// It is in an item, a slide show or a side part, so what it says may be about something else.
    is_aside: bool,
}

/// What is known while one page's controls are looked at.
struct Pager<'a> {
    listing: &'a Listing<'a>,
    pagination: &'a PaginationState,
    listing_url: ListingUrl,
    here: Option<Position>,
    /// Some items are hidden, so "Load more" may only unfold those.
    has_hidden_items: bool,
}

impl Listing<'_> {
    pub(super) fn add_html_hints(&self, root: NodeRef<'_>, pagination: &PaginationState, hints: &mut Hints) {
        let (items, ancestors) = self.items_and_their_ancestors();
        let mut text = String::new();
        let mut controls = Vec::new();
        let mut has_hidden_items = false;
        let mut pending = vec![(root, Region::default())];
        while let Some((node, mut region)) = pending.pop() {
            if node.is_text() && !region.is_hidden && !region.is_aside {
                // The space keeps "of 3" apart from a link to page "2" that follows it.
                text.push(' ');
                text.push_str(&node.text());
            } else if node.is_element() {
                if NOT_TEXT.iter().any(|name| node.has_name(name)) {
                    continue;
                }
                region.is_hidden |= visibility::hides_itself(&node);
                let is_item = items.contains(&node.id);
                has_hidden_items |= is_item && region.is_hidden;
                // Without items, a wrapper such as `<body class=has-sidebar>` cannot be told from the side part itself.
                let is_beside_items =
                    if items.is_empty() { node.has_name("aside") } else { !ancestors.contains(&node.id) };
                region.is_aside = region.is_aside || is_item || is_beside_items && self.is_side_part(&node);
                if node.has_name("link") || control::is_control(&node) && !region.is_hidden {
                    controls.push((Control::of(node), region));
                }
            }
            pending.extend(node.children_reversed().map(|child| (child, region)));
        }

        let url = self.context.url.as_url();
        let pager = Pager {
            listing: self,
            pagination,
            listing_url: ListingUrl::of(url),
            here: Position::of(url),
            has_hidden_items,
        };
        for (control, region) in controls.iter().filter(|(control, _)| !control.is_disabled()) {
            pager.add_control(control, *region, hints);
        }
        self.add_counts(&dom::collapse_whitespace(&text), pagination, hints);
    }

    fn items_and_their_ancestors(&self) -> (HashSet<NodeId>, HashSet<NodeId>) {
        let mut items = HashSet::default();
        let mut ancestors = HashSet::default();
        let selector = self.rule.items.as_ref().filter(|items| items.is_html());
        for node in selector.map(|selector| self.content.select(selector)).unwrap_or_default() {
            let Node::Element(item) = node else { continue };
            items.insert(item.id);
            for ancestor in item.ancestors() {
                if !ancestors.insert(ancestor.id) {
                    break;
                }
            }
        }
        (items, ancestors)
    }

    fn is_side_part(&self, element: &NodeRef<'_>) -> bool {
        if control::is_slide_show(element) {
            return true;
        }
        if !element.has_attr("class") && !element.has_attr("id") {
            return element.has_name("aside");
        }
        // On a listing of reviews, the reviews' pager is the one that counts.
        let is_listed = |word: &str| {
            self.context.url.path().contains(word)
                || self.rule.items.as_ref().is_some_and(|it| it.as_str().contains(word))
        };
        let words = visibility::name_words(element);
        let is_named = |part: &&str| words.iter().any(|word| word.trim_end_matches('s') == *part) && !is_listed(part);
        let is_named = SIDE_PARTS.iter().any(is_named);
        is_named || element.has_name("aside") && !control::is_pager(element)
    }

    /// Adds text such as `Page 2 of 5` or `21–40 of 93`, if it fits the pages and items so far.
    fn add_counts(&self, text: &str, pagination: &PaginationState, hints: &mut Hints) {
        let number = |digits: &str| digits.replace([',', '.'], "").parse::<u64>().unwrap_or(0);
        let own = pagination.page_number().map(u64::from);
        for (whole, [page, pages]) in PAGE_OF_PAGES.captures_iter(text).map(|found| found.extract()) {
            let page = number(page);
            let pages = number(pages);
            if Some(page) == own {
                hints.add_page_count(pages, pagination, || format!("\"{whole}\""));
            } else if own.is_some_and(|own| own < page) && pagination.stated_pages == Some(pages) {
                hints.later_number = Some(page);
            }
        }
        let mut add_total = |whole: &str, total: u64| {
            hints.add_statement(pagination.distinct < total, || format!("\"{whole}\""));
            hints.items = Some(total);
        };
        for (whole, [from, to, total]) in RANGE_OF_TOTAL.captures_iter(text).map(|found| found.extract()) {
            if number(to) == pagination.distinct && number(to).saturating_sub(number(from)) + 1 == self.count {
                add_total(whole, number(total));
            }
        }
        for (whole, [shown, total]) in SHOWN_OF_TOTAL.captures_iter(text).map(|found| found.extract()) {
            if number(shown) == pagination.distinct {
                add_total(whole, number(total));
            }
        }
    }
}

impl Pager<'_> {
    fn add_control(&self, control: &Control<'_>, region: Region, hints: &mut Hints) {
        let href = control.href().filter(|href| is_address(href));
        match href.map(|href| self.listing.context.resolve(&href)) {
            Some(Some(url)) => self.add_link(control, url, region, hints),
            None if !region.is_aside => self.add_button(control, hints),
            _ => {}
        }
    }

    fn add_link(&self, control: &Control<'_>, url: CanonicalUrl, region: Region, hints: &mut Hints) {
        let there = Position::of(url.as_url()).filter(|_| self.listing_url.covers(url.as_url()));
        let own = self.here.as_ref().map(|here| here.number);
        let is_ahead = there.as_ref().is_some_and(|there| there.number > own.unwrap_or(0));
        if let Some(there) = &there
            && let Some(label) = control.number()
            && let Some(page) = self.pagination.page_number()
        {
            // The URL agrees with the label, counting from 1 or from 0.
            if !there.is_offset && (0..=1).contains(&(i64::from(label) - there.number)) {
                hints.pages = hints.pages.max(Some(label.max(page).into()));
            }
        }
        let is_first = Position::of(url.as_url()).is_some_and(|there| there.is_first());
        if self.listing.has_read(&url, self.pagination) || is_first && own.is_some() && !is_ahead {
            return;
        }

        let (is_numbered, is_next) = if let Some(there) = there {
            let follows = !there.is_offset && there.number == own.unwrap_or(1) + 1;
            let is_successor = follows && (!there.is_ambiguous || control.is_in_a_pager());
            let is_named = control.is_rel_next() || is_ahead && control.direction() == Direction::Next;
            (is_ahead && self.has_next_number(control), is_successor || is_named)
        } else if region.is_aside
            || !(self.has_next_number(control) || control.says_next_page() || control.is_rel_next())
        {
            return;
        } else {
            // Where pages have numbers in their URLs, a link to another path is to another listing.
            let has_same_path = self.listing_url.has_path_of(url.as_url());
            let may_be_a_page = has_same_path || self.here.is_none();
            let is_placed = control.is_in_a_pager() && may_be_a_page;
            let has_its_number = || has_same_path && ListingUrl::number_in_path(url.as_url()) == control.number();
            let is_named = control.says_next_page() && (has_same_path || is_placed);
            let is_numbered = self.has_next_number(control) && (control.is_in_a_pager() || has_its_number());
            (is_numbered, is_named || control.is_rel_next() && may_be_a_page)
        };
        if is_numbered || is_next {
            hints.add_link(if is_numbered { MorePages::More } else { MorePages::Link }, url);
        }
    }

    /// Adds a control that has no URL. A bare "Next" may belong to anything, so it counts only in a pager.
    fn add_button(&self, control: &Control<'_>, hints: &mut Hints) {
        let what = || format!("a control labelled \"{}\"", control.label());
        if self.has_next_number(control) && (control.is_in_a_pager() || control.is_a_page_option()) {
            hints.add(MorePages::More, what);
        } else if control.runs_a_script() {
            let is_next = control.says_next_page() && (control.is_in_a_pager() || control.label().contains(' '));
            if is_next && !(self.has_hidden_items && control.label().to_lowercase().contains("more")) {
                hints.add(MorePages::Link, what);
            }
        }
    }

    fn has_next_number(&self, control: &Control<'_>) -> bool {
        self.pagination.page_number().is_some_and(|own| control.number() == own.checked_add(1))
    }
}
