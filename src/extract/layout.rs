//! Where on its page a whole-page record was found, to tell a product's page from another with a heading and a price.

use foldhash::HashSet;

use super::context::PageContext;
use super::parsed_page::ParsedPage;
use super::select::{Node, TreeCache};
use crate::model::clue::Layout;
use crate::model::url::Fingerprint;
use crate::parse::tree::{NodeId, NodeRef};
use crate::source::Rule;

const MATCHES_COMPARED: usize = 50;

/// The layout of a page, or `None` unless the rule takes one record from an HTML page, or it is a detail page.
pub fn of(rule: &Rule, parsed: &ParsedPage<'_>, context: &PageContext<'_>) -> Option<Layout> {
    let depth = Some(context.url.path().split('/').filter(|segment| !segment.is_empty()).count());
    if rule.is_listing() {
        // The markup of a list of variants says nothing of whose they are.
        let is_a_detail_page = context.data.is_for_details() && context.meta.pagination.is_none();
        return is_a_detail_page.then_some(Layout { paths: 0, is_list: false, depth });
    }
    let page = Node::Element(parsed.root()?);
    let cache = TreeCache::default();
    let fields =
        rule.fields.iter().filter(|field| field.is_required && !field.is_collection() && field.select.is_html());
    let mut paths = String::new();
    let mut is_list = false;
    for field in fields {
        if field.select.as_css() == Some("") {
            continue;
        }
        let select = field.select.of_elements();
        let mut elements = page.select(&select, false, &cache).take(MATCHES_COMPARED).filter_map(|node| match node {
            Node::Element(element) => Some(element),
            _ => None,
        });
        let Some(first) = elements.next() else { continue };
        let path = path_to(first);
        // Looking along one path is far quicker than the search for further matches, which it mostly saves.
        let twins = twins(first, &path);
        is_list = is_list || !twins.is_empty() && elements.any(|other| twins.contains(&other.id));
        paths.extend(path.iter().flat_map(|name| [name, " "]));
    }
    if paths.is_empty() {
        return None;
    }
    Some(Layout { paths: Fingerprint::of(paths.as_bytes()).short(), is_list, depth })
}

/// The tags from an element up to the root, without their classes, which vary from product to product.
fn path_to(element: NodeRef<'_>) -> Vec<&str> {
    std::iter::once(element).chain(element.ancestors()).filter_map(|node| node.name()).collect()
}

/// The elements that have the same path and another parent, as in a list. A price beside its old price shares a parent.
fn twins(element: NodeRef<'_>, path: &[&str]) -> HashSet<NodeId> {
    let mut level = vec![element.tree.root()];
    for name in path.iter().rev() {
        level = level.iter().flat_map(NodeRef::children).filter(|child| child.has_name(name)).collect();
    }
    let parent = |node: &NodeRef<'_>| node.parent().map(|parent| parent.id);
    level.iter().filter(|other| parent(other) != parent(&element)).map(|other| other.id).collect()
}
