//! The text that a monitor without rules compares.

use foldhash::HashSet;

use super::select::{TreeCache, check_xpath_limit, elements, parse_page};
use crate::model::failure::{Failure, Reason};
use crate::parse::bounded::Limits;
use crate::parse::main_content::MainContent;
use crate::parse::readable;
use crate::parse::tree::{NodeId, NodeRef};
use crate::source::Watch;

/// The least prose that makes a page an article, whose menus are then not compared.
const MIN_ARTICLE_LETTERS: i64 = 400;

/// The text of an HTML page, as `select` and `ignore` narrow it.
pub fn page_text(html: &str, watch: &Watch, limits: Limits) -> Result<String, Failure> {
    let mut page = parse_page(html, watch.select.iter().chain(&watch.ignore), limits)?;
    for selector in &watch.ignore {
        let ignored: Vec<_> = elements(page.root(), selector, &TreeCache::default()).map(|it| it.id).collect();
        for element in ignored {
            page.detach(element);
        }
    }
    let cache = TreeCache::default();
    let mut chosen = HashSet::default();
    for selector in &watch.select {
        let found: Vec<_> = elements(page.root(), selector, &cache).map(|it| it.id).collect();
        check_xpath_limit(page.root())?;
        if found.is_empty() {
            return Err(Failure::new(
                Reason::CheckFailed,
                format!("nothing matches `select` {selector}; if that comes and goes, select an element around it"),
            ));
        }
        chosen.extend(found);
    }
    check_xpath_limit(page.root())?;
    if chosen.is_empty() {
        chosen.extend(main_part(page.root()));
    }
    // An element inside another that is chosen is read with that.
    let mut outermost = Vec::new();
    let mut pending = vec![page.root()];
    while let Some(node) = pending.pop() {
        if chosen.is_empty() || chosen.contains(&node.id) {
            outermost.push(node);
        } else {
            pending.extend(node.children_reversed());
        }
    }
    Ok(readable::of_elements(page.root(), &outermost))
}

/// The element that a page marks as its content, if an article is found in it, and the page's headings and alerts.
fn main_part(root: NodeRef<'_>) -> Vec<NodeId> {
    let article = MainContent::find(root).filter(|content| content.prose >= MIN_ARTICLE_LETTERS);
    let Some(marked) = article.and_then(|content| content.as_marked()) else { return Vec::new() };
    let is_prominent = |it: &NodeRef<'_>| it.has_name("h1") || it.attr("role") == Some("alert");
    root.descendants().filter(is_prominent).chain([marked]).map(|it| it.id).collect()
}
