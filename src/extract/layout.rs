//! Where on its page a whole-page record was found, to tell a product's page from another with a heading and a price.

use super::parsed_page::ParsedPage;
use super::select::Node;
use crate::model::clue::Layout;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::tree::NodeRef;
use crate::source::Rule;

/// How many like elements with different parents make a list. A price beside its old price shares a parent.
const LIST_LENGTH: usize = 2;
const MATCHES_COMPARED: usize = 50;

/// The layout of a page, or `None` unless the rule takes one record from an HTML page.
pub fn of(rule: &Rule, content: &ParsedPage<'_>, url: &CanonicalUrl) -> Option<Layout> {
    if rule.is_listing() {
        return None;
    }
    let fields =
        rule.fields.iter().filter(|field| field.is_required && !field.is_collection() && field.select.is_html());
    let mut paths = String::new();
    let mut is_list = false;
    for field in fields {
        if field.select.as_css() == Some("") {
            continue;
        }
        let found = content.visible(&field.select.of_elements());
        let mut elements = found.iter().take(MATCHES_COMPARED).filter_map(|node| match node {
            Node::Element(element) => Some(element),
            _ => None,
        });
        let Some(first) = elements.next() else { continue };
        let path = path_to(first);
        let parent = |element: &NodeRef<'_>| element.parent().map(|parent| parent.id);
        let alike = elements.filter(|other| parent(other) != parent(first) && path_to(other) == path);
        is_list |= 1 + alike.count() >= LIST_LENGTH;
        paths.push_str(&path);
    }
    if paths.is_empty() {
        return None;
    }
    let depth = url.path().split('/').filter(|segment| !segment.is_empty()).count();
    Some(Layout { paths: Fingerprint::of(paths.as_bytes()).short(), is_list, depth: Some(depth) })
}

/// The tags from an element up to the root, without their classes, which vary from product to product.
fn path_to(element: &NodeRef<'_>) -> String {
    let names = [*element].into_iter().chain(element.ancestors()).filter_map(|node| node.name());
    names.fold(String::new(), |path, name| path + name + " ")
}
