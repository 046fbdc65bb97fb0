//! A page as a tree, for rules to select from, and its text as a reader sees it.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use dom_query::{Document, NodeRef, SerializableNodeRef};
use html5ever::QualName;
use html5ever::serialize::{AttrRef, HtmlSerializer, Serialize, SerializeOpts, Serializer, TraversalScope};
use regex::{Captures, Regex};

use super::bounded::{Allowance, MAX_NODES};
use super::tree::{Builder, TooManyAttributes};
use crate::model::failure::{Failure, Reason};

/// The parser is quadratic in nesting, so it is fed in pieces and watched.
const PIECE_BYTES: usize = 8 << 10;
const MAX_DEPTH: usize = 1000;
/// For nesting that the depth check cannot see, such as inside a template. Ordinary pages take a hundredth of this.
const TIME_PER_PIECE: Duration = Duration::from_millis(25);

const NOT_TEXT: [&str; 5] = ["script", "style", "template", "noscript", "svg"];
#[rustfmt::skip]
const BLOCKS: [&str; 46] = [
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "dialog", "dir", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hgroup", "hr", "legend",
    "li", "main", "menu", "nav", "ol", "optgroup", "option", "p", "pre", "search", "section", "summary", "table", "td", "th", "tr",
    "ul",
];
const VOID: [&str; 13] =
    ["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"];
static ONLY_IN_XML: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"<([a-zA-Z][-:.a-zA-Z0-9]*)((?:\s(?:[^<>"']|"[^<"]*"|'[^<']*')*)?)/>"#).ok());

/// A run of text, or where an element with this name starts or ends.
pub enum Piece<'a> {
    Text(&'a str),
    Edge(&'a str),
}

/// To HTML, `<script/>` and `<a/>` stay open, and swallow what follows.
pub fn xhtml_as_html(xhtml: &str) -> Cow<'_, str> {
    let closed = |tag: &Captures<'_>| match &tag[1] {
        name if VOID.contains(&name) => tag[0].to_owned(),
        name => format!("<{name}{}></{name}>", &tag[2]),
    };
    ONLY_IN_XML.as_ref().map_or(xhtml.into(), |pattern| pattern.replace_all(xhtml, closed))
}

pub fn parse(html: &str) -> Result<Document, Failure> {
    let (mut builder, mut allowance) = (Builder::new(html), Allowance::default());
    while builder.at < html.len() {
        let start = builder.at;
        while builder.at < html.len().min(start + PIECE_BYTES) {
            builder.step().map_err(|TooManyAttributes| {
                Failure::new(Reason::TooComplex, "one of its elements has over 1000 attributes")
            })?;
        }
        let document = builder.document();
        document.errors.borrow_mut().clear();
        let earned = TIME_PER_PIECE * ((builder.at - start) / PIECE_BYTES).try_into().unwrap_or(1);
        let refusal = if std::iter::successors(Some(document.root()), NodeRef::last_child).nth(MAX_DEPTH).is_some() {
            format!("its elements are nested more than {MAX_DEPTH} deep")
        } else if document.tree.len() > MAX_NODES {
            format!("it has more than {MAX_NODES} nodes")
        } else if builder.at < html.len() && allowance.is_spent_despite(earned) {
            "its markup takes too long to parse".into()
        } else {
            continue;
        };
        return Err(Failure::new(Reason::TooComplex, refusal));
    }
    let (document, has_disguises) = (builder.finish(), memchr::memmem::find(html.as_bytes(), b"<holdfast-").is_some());
    // The browser has renamed the elements that a script nested as no parser would.
    for node in document.root().descendants_it().take_while(|_| has_disguises).collect::<Vec<_>>() {
        node.node_name().iter().filter_map(|name| name.strip_prefix("holdfast-")).for_each(|name| node.rename(name));
    }
    Ok(document)
}

/// In any case, since SVG has such names as `viewBox`.
pub fn attribute(element: &NodeRef<'_>, name: &str) -> Option<String> {
    let find = |node: &dom_query::TreeNode| {
        let (prefix, local) = name.split_once(':').unzip();
        let is_it = |found: &QualName| {
            (*found.local).eq_ignore_ascii_case(name)
                || found.prefix.as_deref() == prefix && Some(&*found.local) == local
        };
        let found = node.as_element()?.attrs.iter().find(|attribute| is_it(&attribute.name))?;
        Some(found.value.to_string())
    };
    element.query(find)?
}

/// Whether the markup itself hides this element. Style sheets are not consulted.
fn hides_itself(node: &NodeRef<'_>) -> bool {
    let by_style = |style: &str| {
        let style = style.to_ascii_lowercase().replace(char::is_whitespace, "").replace("!important", "");
        style.split(';').any(|rule| rule == "display:none" || rule == "visibility:hidden")
    };
    node.is_element()
        && (node.attr("hidden").is_some_and(|value| !value.eq_ignore_ascii_case("until-found"))
            || node.attr("style").is_some_and(|style| by_style(&style))
            || node.has_name("dialog") && !node.has_attr("open"))
}

pub fn is_hidden(node: &NodeRef<'_>) -> bool {
    // Pages hide their whole body until a script has run, to keep it from flickering.
    let mut ancestors = node.ancestors_it(None).filter(|node| !node.has_name("body") && !node.has_name("html"));
    hides_itself(node) || ancestors.any(|ancestor| hides_itself(&ancestor))
}

/// Split nodes are joined, blocks are kept apart, and what is hidden inside is left out.
pub fn text(node: &NodeRef<'_>) -> String {
    let mut text = String::new();
    for_pieces(node, |piece| match piece {
        Piece::Text(more) => text.push_str(more),
        Piece::Edge(name) if is_block(name) => text.push(' '),
        Piece::Edge(_) => {}
    });
    fold(&text)
}

pub fn is_block(name: &str) -> bool {
    BLOCKS.contains(&name)
}

/// Goes through what a reader sees inside it.
pub fn for_pieces(node: &NodeRef<'_>, mut visit: impl FnMut(Piece<'_>)) {
    let mut stack: Vec<_> = node.children_it(true).map(|child| (child, false)).collect();
    while let Some((node, is_end)) = stack.pop() {
        if node.is_text() {
            visit(Piece::Text(&node.text()));
        } else if let Some(name) = node.node_name()
            && (is_end || !NOT_TEXT.contains(&&*name) && !hides_itself(&node))
        {
            visit(Piece::Edge(&name));
            if !is_end {
                stack.push((node, true));
                stack.extend(node.children_it(true).map(|child| (child, false)));
            }
        }
    }
}

/// With each run of white space as one space, and without the invisible hints for breaking lines.
pub fn fold(text: &str) -> String {
    let text = text.replace(['\u{ad}', '\u{200b}', '\u{feff}'], "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn inner_html(node: &NodeRef<'_>) -> Option<String> {
    let mut writer = InPieces(HtmlSerializer::new(
        Vec::new(),
        SerializeOpts { scripting_enabled: false, ..SerializeOpts::default() },
    ));
    SerializableNodeRef::from(*node).serialize(&mut writer, TraversalScope::ChildrenOnly(None)).ok()?;
    String::from_utf8(writer.0.writer).ok()
}

/// html5ever looks through the rest of a text or an attribute again after each `&`, so it is given no long ones.
struct InPieces(HtmlSerializer<Vec<u8>>);

impl Serializer for InPieces {
    fn write_text(&mut self, mut text: &str) -> io::Result<()> {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.ceil_char_boundary(PIECE_BYTES));
            self.0.write_text(piece)?;
            text = rest;
        }
        Ok(())
    }

    fn start_elem<'a, I: Iterator<Item = AttrRef<'a>>>(&mut self, name: QualName, attributes: I) -> io::Result<()> {
        let before = self.0.writer.len();
        self.0.start_elem(name, std::iter::empty())?;
        // Inside a void element nothing is written.
        if self.0.writer.len() > before {
            let tag = &mut self.0.writer;
            tag.pop();
            for (name, value) in attributes {
                let prefix = name.prefix.as_deref().unwrap_or("");
                let colon = if prefix.is_empty() { "" } else { ":" };
                let value = htmlize::escape_attribute(value).replace('\u{a0}', "&nbsp;");
                write!(tag, " {prefix}{colon}{}=\"{value}\"", name.local)?;
            }
            tag.push(b'>');
        }
        Ok(())
    }

    fn end_elem(&mut self, name: QualName) -> io::Result<()> {
        self.0.end_elem(name)
    }

    fn write_comment(&mut self, text: &str) -> io::Result<()> {
        self.0.write_comment(text)
    }

    fn write_doctype(&mut self, name: &str) -> io::Result<()> {
        self.0.write_doctype(name)
    }

    fn write_processing_instruction(&mut self, target: &str, data: &str) -> io::Result<()> {
        self.0.write_processing_instruction(target, data)
    }
}

#[test]
fn inner_html_is_what_html5ever_writes() {
    let page = parse(
        "<p><a href='?a&b' title='\"<\u{a0}\u{a9}>' hidden>x&amp;y</a><br class=''>\
         <svg xmlns='s' xmlns:xlink='l' viewbox='0'><use xlink:href='#a' xml:lang='en'/></svg>",
    );
    let page = page.unwrap();
    let paragraph = page.select("p").nodes()[0];
    assert_eq!(inner_html(&paragraph).unwrap(), *paragraph.inner_html());
}

#[test]
fn xhtml_closes_its_empty_elements() {
    let xhtml = "<script src='/a/'/><p><a id=\"x\" />a<br/>b</p><svg><use xlink:href='#c'/></svg>";
    let page = parse(&xhtml_as_html(xhtml)).unwrap();
    let [paragraph, link, icon] = ["p", "a", "use"].map(|name| page.select(name).nodes()[0]);
    assert_eq!([text(&paragraph), text(&link), attribute(&icon, "xlink:href").unwrap()], ["a b", "", "#c"]);
}
