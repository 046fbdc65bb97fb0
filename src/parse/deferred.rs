//! Content that a page sends in one form and shows in another. The tree is changed as a browser would change it.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::tree::{NodeId, NodeRef, Tree};

const MASKED_LINK: &str = "/cdn-cgi/l/email-protection#";
/// Matches the id of a streamed segment.
static SEGMENT_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"S:[0-9a-f]+["'\s>]"#).unwrap());
/// The other signs of deferred content. One regex for them all would search far more slowly.
const MARKERS: [&str; 3] = ["data-cfemail", "/email-protection#", "shadowroot"];
/// React's calls to put a segment in its place: `$RC("B:0","S:0")`, and `$RS("S:1","P:1")`.
static REACT_CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\$R([CRS])\(\s*["']([^"']+)["']\s*,\s*["']([^"']+)["']"#).unwrap());

/// Puts deferred content in its place. `html` is the text that `tree` was parsed from.
pub fn apply(tree: &mut Tree<'_>, html: &str) {
    let has = |marker: &&str| memchr::memmem::find(html.as_bytes(), marker.as_bytes()).is_some();
    if !SEGMENT_ID.is_match(html) && !MARKERS.iter().any(has) {
        return;
    }
    let elements = open_shadow_roots(tree);
    place_streamed_segments(tree, &elements, html);
    for element in elements {
        unmask_email(tree, element);
    }
}

/// Puts the content of each declarative shadow root in place of its template. Returns all elements, in order.
fn open_shadow_roots(tree: &mut Tree<'_>) -> Vec<NodeId> {
    let mut elements = Vec::new();
    let mut pending = vec![NodeId::ROOT];
    while let Some(id) = pending.pop() {
        let node = tree.node(id);
        let shadow =
            node.template_contents().filter(|_| node.has_attr("shadowrootmode") || node.has_attr("shadowroot"));
        pending.extend(shadow.unwrap_or(node).children_reversed().filter(NodeRef::is_element).map(|child| child.id));
        match shadow.map(|shadow| shadow.id) {
            Some(shadow) => replace_with_children(tree, id, shadow),
            None => elements.push(id),
        }
    }
    elements
}

/// Moves React's streamed segments over their placeholders, as its script would. They come in hidden elements with ids
/// such as `S:0`.
fn place_streamed_segments(tree: &mut Tree<'_>, elements: &[NodeId], html: &str) {
    let mut targets = HashMap::default();
    for call in REACT_CALL.captures_iter(html) {
        let (_, [kind, first, second]) = call.extract();
        let (segment, placeholder) = if kind == "S" { (first, second) } else { (second, first) };
        targets.insert(segment, placeholder);
    }
    let mut placeholders = HashMap::default();
    for &segment in elements {
        let element = tree.node(segment);
        let Some(id) = element.attr("id") else { continue };
        if element.has_name("template") {
            placeholders.insert(id.to_owned(), element.id);
            continue;
        }
        let Some((prefix, number)) = id.rsplit_once("S:") else { continue };
        if u32::from_str_radix(number, 16).is_err() {
            continue;
        }
        let Some(wrapper) = hidden_wrapper(&element).map(|wrapper| wrapper.id) else { continue };
        let named = targets.get(id).and_then(|name| placeholders.remove(*name));
        let numbered = || ["B", "P"].iter().find_map(|kind| placeholders.remove(&format!("{prefix}{kind}:{number}")));
        if let Some(placeholder) = named.or_else(numbered) {
            for node in fallback_of(&tree.node(placeholder)) {
                tree.detach(node);
            }
            replace_with_children(tree, placeholder, segment);
            tree.detach(wrapper);
        } else {
            tree.edit_attributes(wrapper, |attributes| attributes.retain(|attribute| attribute.name != "hidden"));
        }
    }
}

/// The element that hides a segment: itself, or the table that its rows or cells were sent in.
fn hidden_wrapper<'a>(segment: &NodeRef<'a>) -> Option<NodeRef<'a>> {
    if segment.has_attr("hidden") {
        return Some(*segment);
    }
    let is_table_part = ["tbody", "tr", "colgroup"].iter().any(|name| segment.has_name(name));
    segment.ancestors().take(2).find(|table| is_table_part && table.has_name("table") && table.has_attr("hidden"))
}

/// What is shown while a segment loads, which lies between the comments `$?` and `/$`.
fn fallback_of(placeholder: &NodeRef<'_>) -> Vec<NodeId> {
    let mut before = std::iter::successors(placeholder.prev_sibling(), NodeRef::prev_sibling).take(2);
    if before.find(|node| !node.is_text()).and_then(|opener| opener.comment()) != Some("$?") {
        return Vec::new();
    }
    let mut fallback = Vec::new();
    let mut depth = 0_usize;
    for node in std::iter::successors(placeholder.next_sibling(), NodeRef::next_sibling) {
        match node.comment() {
            Some("/$") if depth == 0 => break,
            Some("/$") => depth -= 1,
            Some("$" | "$?" | "$!" | "$~") => depth += 1,
            _ => {}
        }
        fallback.push(node.id);
    }
    fallback
}

fn replace_with_children(tree: &mut Tree<'_>, placeholder: NodeId, holder: NodeId) {
    // An element cannot be moved into itself.
    let is_inside = |node: &NodeRef<'_>| node.id == holder || node.ancestors().any(|ancestor| ancestor.id == holder);
    if let Some(parent) = tree.node(placeholder).parent().filter(|parent| !is_inside(parent)) {
        tree.move_children(holder, parent.id, Some(placeholder));
    }
    tree.detach(placeholder);
}

/// Undoes Cloudflare's email obfuscation, which replaces an address with a placeholder and a `mailto:` link with its
/// own.
fn unmask_email(tree: &mut Tree<'_>, element: NodeId) {
    if let Some(masked) = tree.node(element).attr("data-cfemail") {
        // The mask is not the page's text, even where nothing can be made of the code.
        tree.set_text(element, decode_email(masked).unwrap_or_default());
    }
    let masked = tree.node(element).attr("href").and_then(|href| href.split_once(MASKED_LINK));
    let Some(address) = masked.and_then(|(_, masked)| decode_email(masked)) else { return };
    tree.edit_attributes(element, |attributes| {
        for href in attributes.iter_mut().filter(|attribute| attribute.name == "href") {
            href.value = format!("mailto:{address}").into();
        }
    });
}

/// Decodes an obfuscated address. The code is hexadecimal, and its first byte is the XOR key for the others.
fn decode_email(code: &str) -> Option<String> {
    let bytes = data_encoding::HEXLOWER_PERMISSIVE.decode(code.trim().as_bytes()).ok()?;
    let (key, masked) = bytes.split_first()?;
    let address = String::from_utf8(masked.iter().map(|byte| byte ^ key).collect()).ok()?;
    Some(htmlize::unescape_attribute(address).into_owned())
}

#[cfg(test)]
mod tests {
    use crate::parse::dom;

    fn main_of(html: &str) -> String {
        let page = dom::parse(html).unwrap();
        dom::text(&page.named("main")[0])
    }

    #[test]
    fn streamed_content_takes_the_place_of_its_fallback() {
        let boundary = "<!--$?--><template id='B:0'></template>Loading<!--$--><p>…</p><!--/$-->more<!--/$-->";
        let cases = [
            format!("<main>a {boundary} c</main><div hidden id='S:0'>b</div>"),
            format!("<main>a {boundary} c</main><div hidden id='S:7'>b</div><script>$RC(\"B:0\",\"S:7\")</script>"),
            format!(
                "<main>{boundary} c</main><div hidden id='S:0'>a <template id='P:a'></template></div>\
                 <div hidden id='S:a'>b</div><script>$RS(\"S:a\",\"P:a\")</script>"
            ),
            "<main>a<table><tbody><template id='xP:1'></template></table>c</main>\
             <table hidden><tbody id='xS:1'><tr><td>b</table>"
                .into(),
            "<main>a <div hidden id='S:0'>b</div> c</main>".into(),
            "<main>a <div hidden id='S:0'>b<template id='B:0'></template></div> c</main>".into(),
            "<main>a <x-y><template shadowrootmode=open>b</template></x-y> c<template>d</template></main>".into(),
            "<main>a b c<div hidden id='OS:windows'>d</div><div hidden id=x>S:0 </div></main>".into(),
        ];
        for html in cases {
            assert_eq!(main_of(&html), "a b c", "{html}");
        }
    }

    #[test]
    fn a_masked_address_is_decoded() {
        let masked = |code| format!("<main>Mail <span data-cfemail='{code}'>[email&#160;protected]</span></main>");
        assert_eq!(main_of(&masked("107150723e7375")), "Mail a@b.ce");
        assert_eq!(main_of(&masked("10d3B95072")), "Mail é@b");
        assert_eq!(main_of(&masked("xyz")), "Mail");
        let page = dom::parse("<a href='/cdn-cgi/l/email-protection#107150723e7375'>Write</a>").unwrap();
        assert_eq!(page.named("a")[0].attr("href").unwrap(), "mailto:a@b.ce");
    }
}
