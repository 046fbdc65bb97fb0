//! Detecting a page that was truncated before it was served. Its length is correct, so only its markup can show the
//! cut.

use foldhash::HashSet;

use super::select::{Node, TreeCache, elements};
use crate::model::failure::{Failure, Reason};
use crate::parse::tree::NodeRef;
use crate::source::Rule;

/// Elements that HTML lets an author leave open.
const OPTIONAL_END: &str = "html body p li dt dd td th tr tbody thead tfoot option caption";
/// How much of each end of a page is searched for its `<html>` tags.
const EDGE_BYTES: usize = 1024;
/// How many elements are checked for being left open. Each costs one pass over the page.
const MAX_CANDIDATES: usize = 4;

/// Fails a page that stops inside its last item or inside what a field reads, although it closes other such elements.
pub fn check(rule: &Rule, items: &[Node<'_>], html: &str) -> Result<(), Failure> {
    let Some(Node::Element(item)) = items.last() else { return Ok(()) };
    // A page that ends in a line break or `</html>` is whole, even if it leaves elements open.
    if html.ends_with('\n') || contains_tag(&html.as_bytes()[html.len().saturating_sub(EDGE_BYTES)..], b"</html") {
        return Ok(());
    }
    let last_path: Vec<_> = std::iter::successors(Some(item.tree.root()), NodeRef::last_child).collect();
    let last_ids: HashSet<_> = last_path.iter().map(|node| node.id).collect();
    if !last_ids.contains(&item.id) {
        return Ok(());
    }
    let cache = TreeCache::default();
    let fields = rule.fields.iter().filter(|field| !field.select.has_attribute());
    let read = fields.flat_map(|field| elements(*item, &field.select, &cache));
    for element in read.chain([*item]).filter(|element| last_ids.contains(&element.id)).take(MAX_CANDIDATES) {
        if let Some(name) = element.name().filter(|name| is_left_open(&element, name, &last_path, html)) {
            let why =
                format!("the page stops inside a <{name}> that its rule reads; it seems truncated, so try again later");
            return Err(Failure::new(Reason::Truncated, why));
        }
    }
    Ok(())
}

/// Whether the page never closes this element, while it closes all others of that name which are not around it.
fn is_left_open(element: &NodeRef<'_>, name: &str, last_path: &[NodeRef<'_>], html: &str) -> bool {
    // The end tag of an element around it closes it too.
    let last_tag = html.rsplit('<').next().and_then(|tag| tag.strip_prefix('/')?.strip_suffix('>'));
    if last_tag.is_some_and(|closed| element.ancestors().any(|node| node.has_name(closed))) {
        return false;
    }
    let starts = count_tags(html, "<", name);
    let ends = count_tags(html, "</", name);
    let around = 1 + element.ancestors().filter(|node| node.has_name(name)).count();
    let at_the_end = last_path.iter().filter(|node| node.has_name(name)).count();
    let is_a_document = contains_tag(&html.as_bytes()[..html.len().min(EDGE_BYTES)], b"<html");
    let may_be_left_open = OPTIONAL_END.split(' ').any(|optional| optional == name);
    let closes_others = ends > 0;
    let is_careful = if may_be_left_open { is_a_document && closes_others } else { is_a_document || closes_others };
    is_careful && (around..=at_the_end).contains(&starts.saturating_sub(ends))
}

fn count_tags(html: &str, opener: &str, name: &str) -> usize {
    let is_named = |tag: &&str| {
        let Some((start, rest)) = tag.split_at_checked(name.len()) else { return false };
        start.eq_ignore_ascii_case(name) && rest.starts_with(|c: char| c == '>' || c.is_ascii_whitespace())
    };
    html.split(opener).skip(1).filter(is_named).count()
}

fn contains_tag(bytes: &[u8], tag: &[u8]) -> bool {
    bytes.windows(tag.len()).rev().any(|window| window.eq_ignore_ascii_case(tag))
}

#[test]
fn a_page_is_cut_if_it_leaves_open_only_the_element_that_is_read() {
    const LISTING: &str = "items = 'li'\nfields.price = 'b'";
    for (keys, html, is_cut) in [
        (LISTING, "<li><b>1299</b></li><li><b>12", true),
        (LISTING, "<li><b>1299</b></li><li><b><i>$</i>12", true),
        (LISTING, "<html><li><b>1299</b></li><li><b>1299</b><a hre", true),
        ("fields.price = 'b'", "<html><h1>Lamp</h1><b>12", true),
        (LISTING, "<li><b>1299</b></li><li><b>1299</b></li>", false),
        (LISTING, "<html><ul><li><b>1299</b></li><li><b>1299</b></ul>", false),
        (LISTING, "<html><li><b>1299</b><li><b>1299</b>", false),
        (LISTING, "<li><b>1299</b></li><li><b>1299</body></html>", false),
        ("fields.price = 'b'", "<html><b>1299</b><p>Thank yo", false),
        ("fields.price = 'p'", "<html><h1>Lamp</h1><p>1299", false),
        ("fields.price = '.b'", "<p>Lamp</p><p class=b>1299", false),
        ("fields.price = '.b'", "<html><div><div class=b>1299</div>", false),
        ("fields.price = 'b'", "<html><b>1299\n", false),
    ] {
        let failure = super::testing::read(keys, html).failure;
        assert_eq!(failure.map(|why| why.contains("stops inside")), is_cut.then_some(true), "{html}");
    }
}
