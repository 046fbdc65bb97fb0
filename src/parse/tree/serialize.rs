//! Writing a tree out as HTML, by the WHATWG's rules.

use super::node::NodeRef;
use super::storage::NodeData;

/// The elements that have neither content nor an end tag.
#[rustfmt::skip]
pub const VOID: [&str; 18] = [
    "area", "base", "basefont", "bgsound", "br", "col", "embed", "frame", "hr", "img", "input", "keygen", "link", "meta",
    "param", "source", "track", "wbr",
];
/// The elements whose text is written without escapes.
const RAW_TEXT: [&str; 7] = ["iframe", "noembed", "noframes", "plaintext", "script", "style", "xmp"];

enum Step<'a> {
    Write(NodeRef<'a>),
    Close(&'a str),
}

/// The markup of what is inside a node. Its own text is always escaped, even if it is a script.
pub fn inner_html(top: &NodeRef<'_>) -> String {
    let mut html = String::new();
    let mut pending: Vec<_> = top.children_reversed().map(Step::Write).collect();
    while let Some(step) = pending.pop() {
        let node = match step {
            Step::Write(node) => node,
            Step::Close(name) => {
                html.extend(["</", name, ">"]);
                continue;
            }
        };
        match &node.stored().data {
            NodeData::Element(element) => {
                write_start_tag(&node, &element.name, &mut html);
                if !is_among(&node, &VOID) {
                    pending.push(Step::Close(&element.name));
                    pending.extend(node.template_contents().unwrap_or(node).children_reversed().map(Step::Write));
                }
            }
            NodeData::Text(text) => match node.parent() {
                Some(parent) if parent.id != top.id && is_among(&parent, &RAW_TEXT) => html.push_str(text),
                _ => html.push_str(&htmlize::escape_text(&**text).replace('\u{a0}', "&nbsp;")),
            },
            NodeData::Comment(text) => html.extend(["<!--", text, "-->"]),
            NodeData::Doctype(name) => html.extend(["<!DOCTYPE ", name, ">"]),
            NodeData::Document | NodeData::Fragment => {}
        }
    }
    html
}

fn write_start_tag(element: &NodeRef<'_>, name: &str, html: &mut String) {
    html.extend(["<", name]);
    for attribute in element.attrs() {
        html.push(' ');
        if let Some(prefix) = attribute.prefix {
            html.extend([prefix, ":"]);
        }
        let value = htmlize::escape_attribute(&*attribute.value).replace('\u{a0}', "&nbsp;");
        html.extend([&*attribute.name, "=\"", &value, "\""]);
    }
    html.push('>');
}

fn is_among(element: &NodeRef<'_>, names: &[&str]) -> bool {
    element.is_html() && names.iter().any(|name| element.has_name(name))
}
