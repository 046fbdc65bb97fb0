//! Measuring how much text, and of what kind, each element of a page holds.

use super::boilerplate::{self, Boilerplate, is_heading};
use crate::parse::dom;
use crate::parse::tree::NodeRef;
use crate::parse::visibility::is_outside_the_text;

/// The least text, outside links, that makes a block prose. It is about one short sentence.
const MIN_PROSE: i64 = 45;
/// The most text of a teaser, which is a linked heading with a few lines from the page that it links to.
const MAX_TEASER: i64 = 600;
const MIN_LINKED_TITLE: i64 = 20;

/// What one element holds. Lengths are in letters.
#[derive(Clone, Copy, Default)]
pub struct Measures {
    pub text: i64,
    pub link_text: i64,
    /// The text that is in sentences, code or tables.
    pub prose: i64,
    /// The part of `text` and of `link_text` that is in no block further in.
    pub own_text: i64,
    own_link_text: i64,
    pub boilerplate: Boilerplate,
    pub has_code: bool,
    /// It holds an `<h1>`, or what the page marks as its content.
    pub has_landmark: bool,
    has_linked_heading: bool,
}

/// The measures of all of a page's visible elements.
pub struct Page<'a> {
    /// In page order.
    pub elements: Vec<NodeRef<'a>>,
    measures: Vec<Measures>,
}

impl Measures {
    /// The prose that is in no block further in.
    pub fn own_prose(&self, name: &str) -> i64 {
        let text = self.own_text;
        let plain = text - self.own_link_text;
        match name {
            "pre" => text,
            "td" | "th" => plain,
            _ if !is_heading(name) && plain >= MIN_PROSE && plain * 3 >= text => plain,
            _ => 0,
        }
    }
}

impl<'a> Page<'a> {
    pub fn measure(root: NodeRef<'a>) -> Self {
        let mut page = Self { elements: Vec::new(), measures: vec![Measures::default(); root.tree.len()] };
        page.add_own_text(root);
        page.add_up();
        page.mark_teasers();
        page
    }

    pub fn of(&self, node: NodeRef<'_>) -> &Measures {
        &self.measures[node.id.index()]
    }

    pub fn of_mut(&mut self, node: NodeRef<'_>) -> &mut Measures {
        &mut self.measures[node.id.index()]
    }

    fn add_own_text(&mut self, root: NodeRef<'a>) {
        // Each node comes with its nearest block, whether it is in a link, and whether it is in code.
        let mut pending: Vec<_> = root.children_reversed().map(|child| (child, root, false, false)).collect();
        while let Some((node, block, is_in_link, is_in_code)) = pending.pop() {
            if let Some(text) = node.own_text() {
                let letters = letters(text);
                let link_letters = if is_in_link { letters } else { 0 };
                self.of_mut(block).own_text += letters;
                self.of_mut(block).own_link_text += link_letters;
                if let Some(parent) = node.parent() {
                    self.of_mut(parent).text += letters;
                    self.of_mut(parent).link_text += link_letters;
                }
                continue;
            }
            let Some(name) = node.name().filter(|_| !is_outside_the_text(&node)) else { continue };
            self.elements.push(node);
            let measures = self.of_mut(node);
            // A highlighter calls parts of code "comment" and "meta".
            if !is_in_code {
                measures.boilerplate = boilerplate::classify(node, name);
            }
            measures.has_code = name == "pre";
            measures.has_landmark = matches!(name, "h1" | "main") || node.attr("itemprop") == Some("articleBody");
            let is_link = name == "a"
                && node
                    .attr("href")
                    .is_some_and(|href| !href.starts_with('#') || !block.name().is_some_and(is_heading));
            let is_block =
                dom::is_block(name) && !is_in_code || name == "body" || measures.boilerplate != Boilerplate::No;
            let block = if is_block { node } else { block };
            let is_in_code = is_in_code || matches!(name, "pre" | "code");
            pending.extend(node.children_reversed().map(|child| (child, block, is_in_link || is_link, is_in_code)));
        }
    }

    fn add_up(&mut self) {
        for index in (0..self.elements.len()).rev() {
            let element = self.elements[index];
            let name = element.name().unwrap_or("");
            let measures = self.of_mut(element);
            measures.prose += measures.own_prose(name);
            measures.has_linked_heading |= is_heading(name) && measures.link_text * 2 > measures.text;
            let child = *measures;
            let Some(parent) = element.parent() else { continue };
            let parent = self.of_mut(parent);
            parent.text += child.text;
            parent.link_text += child.link_text;
            parent.prose += child.prose;
            parent.has_code |= child.has_code;
            parent.has_landmark |= child.has_landmark;
            parent.has_linked_heading |= child.has_linked_heading;
        }
    }

    /// Marks each run of three or more teasers as boilerplate.
    fn mark_teasers(&mut self) {
        for index in 0..self.elements.len() {
            let kind = |child: NodeRef<'a>| {
                let measures = self.of(child);
                let is_a_box = child.name().is_some_and(|name| !is_heading(name) && name != "p");
                if !is_a_box || measures.text > MAX_TEASER || measures.boilerplate != Boilerplate::No {
                    None
                } else if measures.has_linked_heading {
                    Some((child, Boilerplate::Certain))
                } else {
                    let is_an_excerpt =
                        measures.prose > 0 && measures.link_text >= MIN_LINKED_TITLE && starts_with_a_link(child);
                    is_an_excerpt.then_some((child, Boilerplate::Excerpt))
                }
            };
            let teasers: Vec<_> = self.elements[index].children().filter_map(kind).collect();
            if teasers.len() >= 3 {
                for (teaser, boilerplate) in teasers {
                    self.of_mut(teaser).boilerplate = boilerplate;
                }
            }
        }
    }
}

fn starts_with_a_link(element: NodeRef<'_>) -> bool {
    let is_a_start = |it: &NodeRef<'_>| it.has_name("a") || it.own_text().is_some_and(|text| !text.trim().is_empty());
    element.descendants().take(20).find(is_a_start).is_some_and(|first| first.has_name("a"))
}

/// How much a text says. A character of Chinese, Japanese or Korean counts as three letters.
fn letters(text: &str) -> i64 {
    let weight = |c: char| match c {
        _ if c.is_whitespace() => 0,
        '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => 3,
        _ => 1,
    };
    text.chars().map(weight).sum()
}
