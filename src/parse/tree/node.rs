//! Walking a tree, and reading its nodes.

use std::borrow::Cow;
use std::iter::successors;

use super::storage::{Attribute, Element, Node, NodeData, NodeId, Tree};

/// One node of a tree.
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    pub tree: &'a Tree<'a>,
    pub id: NodeId,
}

impl Tree<'_> {
    pub fn root(&self) -> NodeRef<'_> {
        self.node(NodeId::ROOT)
    }

    pub fn node(&self, id: NodeId) -> NodeRef<'_> {
        NodeRef { tree: self, id }
    }

    /// The elements that have this name, in page order.
    #[cfg(test)]
    pub fn named(&self, name: &str) -> Vec<NodeRef<'_>> {
        self.root().descendants().filter(|node| node.has_name(name)).collect()
    }
}

impl<'a> NodeRef<'a> {
    /// What the tree stores for this node. Its address identifies the node.
    pub fn stored(&self) -> &'a Node<'a> {
        self.tree.get(self.id)
    }

    fn other(&self, id: Option<NodeId>) -> Option<Self> {
        Some(Self { tree: self.tree, id: id? })
    }

    pub fn parent(&self) -> Option<Self> {
        self.other(self.stored().parent)
    }

    pub fn prev_sibling(&self) -> Option<Self> {
        self.other(self.stored().previous)
    }

    pub fn next_sibling(&self) -> Option<Self> {
        self.other(self.stored().next)
    }

    pub fn first_child(&self) -> Option<Self> {
        self.other(self.stored().first_child)
    }

    pub fn last_child(&self) -> Option<Self> {
        self.other(self.stored().last_child)
    }

    pub fn prev_element_sibling(&self) -> Option<Self> {
        successors(self.prev_sibling(), Self::prev_sibling).find(Self::is_element)
    }

    pub fn next_element_sibling(&self) -> Option<Self> {
        successors(self.next_sibling(), Self::next_sibling).find(Self::is_element)
    }

    pub fn first_element_child(&self) -> Option<Self> {
        self.children().find(Self::is_element)
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<'a> {
        successors(self.first_child(), Self::next_sibling)
    }

    pub fn children_reversed(&self) -> impl Iterator<Item = Self> + use<'a> {
        successors(self.last_child(), Self::prev_sibling)
    }

    /// The nodes around it, from its parent up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<'a> {
        successors(self.parent(), Self::parent)
    }

    /// The nodes inside it, in page order.
    pub fn descendants(&self) -> impl Iterator<Item = Self> + use<'a> {
        let top = self.id;
        successors(self.first_child(), move |node| {
            if let Some(child) = node.first_child() {
                return Some(child);
            }
            let mut node = *node;
            loop {
                if let Some(sibling) = node.next_sibling() {
                    return Some(sibling);
                }
                node = node.parent().filter(|parent| parent.id != top)?;
            }
        })
    }

    /// What a `<template>` holds, which is outside the page's tree.
    pub fn template_contents(&self) -> Option<Self> {
        self.other(self.element()?.template_contents)
    }

    fn element(&self) -> Option<&'a Element<'a>> {
        if let NodeData::Element(element) = &self.stored().data { Some(element) } else { None }
    }

    pub fn is_element(&self) -> bool {
        self.element().is_some()
    }

    /// Whether it is an element of HTML, and not of SVG or `MathML`.
    pub fn is_html(&self) -> bool {
        self.element().is_some_and(|element| element.is_html)
    }

    pub fn is_text(&self) -> bool {
        self.own_text().is_some()
    }

    /// An element's name.
    pub fn name(&self) -> Option<&'a str> {
        Some(&self.element()?.name)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.name() == Some(name)
    }

    pub fn attrs(&self) -> &'a [Attribute<'a>] {
        self.tree.attributes(self.id)
    }

    pub fn attr(&self, name: &str) -> Option<&'a str> {
        Some(&self.attrs().iter().find(|attribute| attribute.name == name)?.value)
    }

    pub fn has_attr(&self, name: &str) -> bool {
        self.attr(name).is_some()
    }

    pub fn has_class(&self, name: &str) -> bool {
        // Most lists of classes are too short, or are just the one.
        let has_it = |classes: &str| {
            classes == name || classes.len() > name.len() && classes.split_ascii_whitespace().any(|class| class == name)
        };
        self.attr("class").is_some_and(has_it)
    }

    /// A text node's text.
    pub fn own_text(&self) -> Option<&'a str> {
        if let NodeData::Text(text) = &self.stored().data { Some(text) } else { None }
    }

    /// All the text in a node, as it stands in the page. `dom::text` gives what a reader sees.
    pub fn text(&self) -> Cow<'a, str> {
        match self.own_text() {
            Some(text) => text.into(),
            None => self.descendants().filter_map(|node| node.own_text()).collect(),
        }
    }

    /// A comment's text.
    pub fn comment(&self) -> Option<&'a str> {
        if let NodeData::Comment(text) = &self.stored().data { Some(text) } else { None }
    }
}

impl std::fmt::Debug for NodeRef<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stored().fmt(f)
    }
}
