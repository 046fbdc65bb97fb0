//! A page as a tree, for rules to select from, and its text as a reader sees it.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};

use super::bounded::{CpuBudget, Limits, too_complex};
use super::tree::{Builder, NOT_TEXT, NodeRef, TooManyAttributes, Tree, VOID};
use super::visibility::hides_itself;
use crate::model::failure::Failure;

/// How much is parsed between checks of the time. The parser is quadratic in nesting, so it has to be watched.
const PIECE_BYTES: usize = 8 << 10;
/// The CPU time allowed for each piece. Ordinary pages take a hundredth of this.
const TIME_PER_PIECE: Duration = Duration::from_millis(25);
const MAX_ATTRIBUTES: usize = 1000;
/// The limit on the sum of all elements' depths, which is what a selector such as `a b` may cost. It allows one chain
/// of about 30,000 unclosed tags.
const MAX_TOTAL_DEPTH: usize = 500_000_000;

#[rustfmt::skip]
const BLOCKS: [&str; 46] = [
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "dialog", "dir", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hgroup", "hr", "legend",
    "li", "main", "menu", "nav", "ol", "optgroup", "option", "p", "pre", "search", "section", "summary", "table", "td", "th", "tr",
    "ul",
];
static SELF_CLOSING_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"<([a-zA-Z][-:.a-zA-Z0-9]*)((?:\s(?:[^<>"']|"[^<"]*"|'[^<']*')*)?)/>"#).unwrap());

/// A run of text, or where an element with this name starts or ends.
pub enum TextPiece<'a> {
    Text(&'a str),
    Edge(&'a str),
}

/// Gives each self-closing tag an end tag. An HTML parser would leave `<script/>` or `<a/>` open, to swallow what
/// follows.
pub fn xhtml_as_html(xhtml: &str) -> Cow<'_, str> {
    let closed = |tag: &Captures<'_>| match &tag[1] {
        name if VOID.contains(&name) => tag[0].to_owned(),
        name => format!("<{name}{}></{name}>", &tag[2]),
    };
    SELF_CLOSING_TAG.replace_all(xhtml, closed)
}

/// Parses a page under the default limits.
#[cfg(any(test, fuzzing))]
pub fn parse(html: &str) -> Result<Tree<'_>, Failure> {
    parse_within(html, Limits::default())
}

/// Parses a page into a tree, with its deferred content in place. It fails if the page is past a limit.
pub fn parse_within(html: &str, limits: Limits) -> Result<Tree<'_>, Failure> {
    let max_attributes = limits.scale(MAX_ATTRIBUTES);
    let mut builder = Builder::new(html, max_attributes);
    let mut allowance = CpuBudget::new(limits);
    while builder.at < html.len() {
        let start = builder.at;
        while builder.at < html.len().min(start + PIECE_BYTES) {
            if let Err(TooManyAttributes) = builder.step() {
                return Err(too_complex(format_args!("one of its elements has over {max_attributes} attributes")));
            }
            // One tag can reopen every formatting element before it.
            if builder.node_count() > limits.nodes() {
                return Err(too_complex(format_args!("it has more than {} nodes", limits.nodes())));
            }
        }
        let earned = TIME_PER_PIECE * (builder.at.saturating_sub(start) / PIECE_BYTES).try_into().unwrap_or(1);
        if builder.at < html.len() && allowance.is_spent_despite(earned) {
            return Err(too_complex("its markup takes too long to parse, as if its elements were nested very deeply"));
        }
    }
    let mut document = builder.finish();
    if memchr::memmem::find(html.as_bytes(), b"<holdfast-").is_some() {
        restore_element_names(&mut document);
    }
    super::deferred::apply(&mut document, html);
    let nodes = document.len();
    let max_total_depth = limits.scale(MAX_TOTAL_DEPTH);
    if nodes.saturating_mul(nodes) / 2 > max_total_depth
        && depths(document.root()).fold(0, usize::saturating_add) > max_total_depth
    {
        return Err(too_complex("too many of its elements are nested very deeply"));
    }
    Ok(document)
}

/// Removes the prefix `holdfast-` from element names.
///
/// A rendered page has it on the elements that a script nested as no parser would, so that they stay where they were.
fn restore_element_names(tree: &mut Tree<'_>) {
    let original_name = |node: NodeRef<'_>| Some((node.id, node.name()?.strip_prefix("holdfast-")?.to_owned()));
    for (id, name) in tree.root().descendants().filter_map(original_name).collect::<Vec<_>>() {
        tree.rename(id, name);
    }
}

/// Iterates over the depth of each element below `root`.
pub fn depths(root: NodeRef<'_>) -> impl Iterator<Item = usize> {
    let mut pending = Vec::new();
    if let Some(first) = root.first_element_child() {
        pending.push((first, 1));
    }
    std::iter::from_fn(move || {
        let (element, depth) = pending.pop()?;
        if let Some(sibling) = element.next_element_sibling() {
            pending.push((sibling, depth));
        }
        if let Some(child) = element.first_element_child() {
            pending.push((child, depth + 1));
        }
        Some(depth)
    })
}

/// Returns an attribute's value. Its name may be in any case, since SVG has names such as `viewBox`.
pub fn attribute(element: &NodeRef<'_>, name: &str) -> Option<String> {
    let (prefix, local) = name.split_once(':').unzip();
    let mut attributes = element.attrs().iter();
    let found =
        attributes.find(|it| it.name.eq_ignore_ascii_case(name) || it.prefix == prefix && Some(&*it.name) == local)?;
    Some(found.value.to_string())
}

/// Returns the text that a reader sees in a node. Blocks are kept apart by a space, and hidden parts are left out.
pub fn text(node: &NodeRef<'_>) -> String {
    joined_text(node, false)
}

/// Like [`text`], but includes the hidden parts.
pub fn text_with_hidden(node: &NodeRef<'_>) -> String {
    joined_text(node, true)
}

/// The start of [`text`], as far as `max_nodes` nodes and `max_chars` characters go. Its cost does not grow with the
/// node.
pub fn start_of_text(node: &NodeRef<'_>, max_nodes: usize, max_chars: usize) -> String {
    let mut text = String::new();
    let mut pending: Vec<_> = node.first_child().into_iter().collect();
    for _ in 0..max_nodes {
        let Some(node) = pending.pop() else { break };
        pending.extend(node.next_sibling());
        if node.is_text() {
            text.extend(node.text().trim_start().chars().take(max_chars));
            text.push(' ');
        } else if !NOT_TEXT.iter().any(|name| node.has_name(name)) && !hides_itself(&node) {
            pending.extend(node.first_child());
        }
    }
    collapse_whitespace(&text).chars().take(max_chars).collect()
}

/// The text that is directly in an element, without that of its children. A child leaves a space.
pub fn own_text(element: &NodeRef<'_>) -> String {
    let pieces = element.children().filter_map(|child| if child.is_element() { Some(" ") } else { child.own_text() });
    collapse_whitespace(&pieces.collect::<String>())
}

fn joined_text(node: &NodeRef<'_>, with_hidden: bool) -> String {
    // XPath can select a text node or a comment itself.
    if let Some(text) = node.own_text().or(node.comment()) {
        return collapse_whitespace(text);
    }
    let mut text = String::new();
    visit_pieces(node, with_hidden, |piece| match piece {
        TextPiece::Text(more) => text.push_str(more),
        TextPiece::Edge(name) if is_block(name) => text.push(' '),
        TextPiece::Edge(_) => {}
    });
    collapse_whitespace(&text)
}

pub fn is_block(name: &str) -> bool {
    BLOCKS.contains(&name)
}

/// Calls `visit` for each run of visible text inside a node, and for each start and end of an element.
pub fn for_pieces(node: &NodeRef<'_>, visit: impl FnMut(TextPiece<'_>)) {
    visit_pieces(node, false, visit);
}

fn visit_pieces(node: &NodeRef<'_>, with_hidden: bool, mut visit: impl FnMut(TextPiece<'_>)) {
    let mut stack: Vec<_> = node.children_reversed().map(|child| (child, false)).collect();
    while let Some((node, is_end)) = stack.pop() {
        if node.is_text() {
            visit(TextPiece::Text(&node.text()));
        } else if let Some(name) = node.name()
            && (is_end || !NOT_TEXT.contains(&name) && (with_hidden || !hides_itself(&node)))
        {
            visit(TextPiece::Edge(name));
            if !is_end {
                stack.push((node, true));
                stack.extend(node.children_reversed().map(|child| (child, false)));
            }
        }
    }
}

/// Collapses each run of white space to one space, and removes soft hyphens and zero-width spaces.
pub fn collapse_whitespace(text: &str) -> String {
    let text = text.replace(['\u{ad}', '\u{200b}', '\u{feff}'], "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn xhtml_closes_its_empty_elements() {
    let xhtml = "<script src='/a/'/><p><a id=\"x\" />a<br/>b</p><svg><use xlink:href='#c'/></svg>";
    let html = xhtml_as_html(xhtml);
    let page = parse(&html).unwrap();
    let [paragraph, link, icon] = ["p", "a", "use"].map(|name| page.named(name)[0]);
    assert_eq!([text(&paragraph), text(&link), attribute(&icon, "xlink:href").unwrap()], ["a b", "", "#c"]);
}

#[test]
fn unclosed_tags_are_read_until_their_nesting_would_cost_too_much() {
    let unclosed = |count| "<font size=2>line<br>".repeat(count) + "<h1>End</h1>";
    let html = unclosed(5000);
    let page = parse(&html).unwrap();
    assert_eq!((depths(page.root()).max(), &*page.named("h1")[0].text()), (Some(5003), "End"));

    let refusal = |html: &str| parse_within(html, Limits::divided_by(1000)).err().map(|failure| failure.detail);
    assert_eq!(refusal(&"<b>".repeat(900)), None);
    assert!(refusal(&"<b>".repeat(1100)).unwrap().contains("nested very deeply; a larger --max-body"));
    assert!(refusal(&"<b>".repeat(1100).replacen("<b>", "<table>", 1)).is_some());
}
