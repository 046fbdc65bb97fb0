//! The node that a field's selector is applied to: the item, the page, a table's cell or a JSON-LD node.

use super::context::PageContext;
use super::parsed_page::ParsedPage;
use super::select::{Node, TreeCache, elements};
use crate::source::{Field, Within};

/// Where one item's value for a field is to be found.
#[derive(Clone)]
pub enum Scope<'a> {
    In(Node<'a>),
    /// There is no such place, for this reason. An optional field is null.
    Missing(String),
    /// The place cannot be told, for this reason. Even an optional field is invalid.
    Unclear(String),
}

/// Whether a field has one value for all the items of a page.
pub fn is_page_wide(field: &Field) -> bool {
    match field.within {
        Some(Within::Page | Within::Preset) => true,
        Some(Within::JsonLd { is_page_wide, .. }) => is_page_wide,
        Some(Within::Column(_)) | None => field.select.is_absolute(),
    }
}

/// A field's scope for each of these items, or the only one if the field is page-wide.
pub fn of<'a>(
    field: &Field,
    items: &[Node<'a>],
    page: &'a ParsedPage<'a>,
    context: &PageContext<'_>,
    cache: &TreeCache,
) -> Vec<Scope<'a>> {
    if !is_page_wide(field) {
        return items.iter().map(|item| in_item(field, item, page, context)).collect();
    }
    if field.within != Some(Within::Page) && is_meant_for_the_item(field, items, cache) {
        let select = &field.select;
        return vec![Scope::Unclear(format!(
            "{select} starts at the top of the page, so every item would get the same value; start it with `.//`, or \
             give the field `scope = \"page\"`"
        ))];
    }
    let roots = page.roots(field.select.is_json() && field.within == Some(Within::Page));
    // With `json_in`, a page can have several documents.
    let with_a_match =
        roots.iter().find(|root| roots.len() == 1 || root.select(&field.select, true, cache).next().is_some());
    vec![match with_a_match {
        Some(root) => in_item(field, root, page, context),
        None => Scope::Missing(format!("nothing matches {}", field.select)),
    }]
}

fn in_item<'a>(field: &Field, item: &Node<'a>, page: &'a ParsedPage<'a>, context: &PageContext<'_>) -> Scope<'a> {
    match (&field.within, item) {
        (Some(Within::Column(heading)), Node::Element(row)) => match page.tables.cell(*row, heading) {
            Ok(cell) => Scope::In(Node::Element(cell)),
            Err(why) => Scope::Missing(why),
        },
        (Some(Within::JsonLd { kind, .. }), Node::Element(item)) => {
            match page.json_ld.find(kind, field, *item, context) {
                Ok(Some(node)) => Scope::In(Node::Json(node)),
                Ok(None) if item.parent().is_some() => Scope::Missing(format!(
                    "the item has no JSON-LD of type {kind}; to read the page's, give the field `scope = \"page\"`"
                )),
                Ok(None) => Scope::Missing(format!("the page has no JSON-LD of type {kind}")),
                Err(why) => Scope::Unclear(why),
            }
        }
        _ => Scope::In(item.clone()),
    }
}

/// Whether absolute XPath finds something inside the items, as `//h2` does where `.//h2` was meant.
fn is_meant_for_the_item(field: &Field, items: &[Node<'_>], cache: &TreeCache) -> bool {
    let elements_of_items = items.iter().filter_map(|item| if let Node::Element(it) = item { Some(*it) } else { None });
    let items: Vec<_> = elements_of_items.filter(|item| item.parent().is_some()).collect();
    let Some(first) = items.first().filter(|_| field.select.is_absolute()) else { return false };
    if !field.select.finds_nodes() {
        // What a function has read cannot be traced to a place.
        return true;
    }
    let ids: foldhash::HashSet<_> = items.iter().map(|item| item.id).collect();
    let found = elements(*first, &field.select, cache).next();
    found.is_some_and(|node| std::iter::once(node).chain(node.ancestors()).any(|around| ids.contains(&around.id)))
}
