//! The nodes of a tree, and changes to it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::num::NonZeroU32;
use std::ops::Range;

/// A node's position in its tree's storage, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(NonZeroU32);

/// All the nodes of a page. One that has been detached stays stored.
#[derive(Debug)]
pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    /// The attributes of all elements, with those of each side by side.
    attributes: Vec<Attribute<'a>>,
    /// Each node's position in page order. It is worked out when it is first needed, so nothing may move after that.
    positions: OnceCell<Vec<u32>>,
    /// How many nodes XPath has visited.
    pub(super) visits: Cell<usize>,
}

#[derive(Debug)]
pub struct Node<'a> {
    pub parent: Option<NodeId>,
    pub previous: Option<NodeId>,
    pub next: Option<NodeId>,
    pub first_child: Option<NodeId>,
    pub last_child: Option<NodeId>,
    pub data: NodeData<'a>,
}

#[derive(Debug)]
pub enum NodeData<'a> {
    Document,
    /// What a `<template>` holds, which is outside the page's tree.
    Fragment,
    Doctype(String),
    Comment(Cow<'a, str>),
    Text(Cow<'a, str>),
    Element(Element<'a>),
}

#[derive(Debug)]
pub struct Element<'a> {
    pub name: Cow<'a, str>,
    /// False inside SVG and `MathML`.
    pub is_html: bool,
    pub template_contents: Option<NodeId>,
    attributes: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct Attribute<'a> {
    /// Set for the few attributes of SVG that have a namespace, such as `xlink:href`.
    pub prefix: Option<&'static str>,
    pub name: Cow<'a, str>,
    pub value: Cow<'a, str>,
}

impl NodeId {
    pub const ROOT: Self = Self(NonZeroU32::MIN);

    fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(as_u32(index)))
    }

    /// Its position in a list that has an entry for each of the tree's nodes.
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl<'a> Tree<'a> {
    /// A tree with only its root, and with room for a usual page of this length.
    pub fn for_page(length: usize) -> Self {
        let nodes = length.min(1 << 20) / 24;
        let mut tree = Self {
            nodes: Vec::with_capacity(nodes),
            attributes: Vec::with_capacity(nodes / 2),
            positions: OnceCell::new(),
            visits: Cell::new(0),
        };
        tree.create(NodeData::Document);
        tree
    }

    /// How many nodes it stores.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// A node's position in page order. The contents of templates come after the page.
    pub(super) fn position(&self, id: NodeId) -> u32 {
        self.positions.get_or_init(|| self.number_in_page_order())[id.index()]
    }

    fn number_in_page_order(&self) -> Vec<u32> {
        let mut positions = vec![0; self.nodes.len()];
        let ids = (0..self.nodes.len()).rev().map(NodeId::at);
        let mut pending: Vec<_> = ids.filter(|&id| self.get(id).parent.is_none()).collect();
        let mut position = 0;
        while let Some(id) = pending.pop() {
            positions[id.index()] = position;
            position += 1;
            pending.extend(self.get(id).next);
            pending.extend(self.get(id).first_child);
        }
        positions
    }

    pub(super) fn get(&self, id: NodeId) -> &Node<'a> {
        &self.nodes[id.index()]
    }

    fn get_mut(&mut self, id: NodeId) -> &mut Node<'a> {
        &mut self.nodes[id.index()]
    }

    fn element_mut(&mut self, id: NodeId) -> Option<&mut Element<'a>> {
        if let NodeData::Element(element) = &mut self.get_mut(id).data { Some(element) } else { None }
    }

    /// A node's attributes. Only an element has any.
    pub(super) fn attributes(&self, id: NodeId) -> &[Attribute<'a>] {
        let NodeData::Element(Element { attributes, .. }) = &self.get(id).data else { return &[] };
        &self.attributes[attributes.start as usize..attributes.end as usize]
    }

    /// Adds a node that has no parent yet.
    pub(super) fn create(&mut self, data: NodeData<'a>) -> NodeId {
        let id = NodeId::at(self.nodes.len());
        self.nodes.push(Node { parent: None, previous: None, next: None, first_child: None, last_child: None, data });
        id
    }

    pub(super) fn create_element(
        &mut self,
        name: Cow<'a, str>,
        is_html: bool,
        attributes: impl Iterator<Item = Attribute<'a>>,
    ) -> NodeId {
        let template_contents = (is_html && name == "template").then(|| self.create(NodeData::Fragment));
        let attributes = self.store(attributes);
        self.create(NodeData::Element(Element { name, is_html, template_contents, attributes }))
    }

    fn store(&mut self, attributes: impl Iterator<Item = Attribute<'a>>) -> Range<u32> {
        let start = as_u32(self.attributes.len());
        self.attributes.extend(attributes);
        start..as_u32(self.attributes.len())
    }

    /// Moves `child` into `parent`, before the node `before` or else at the end.
    pub fn insert(&mut self, parent: NodeId, child: NodeId, before: Option<NodeId>) {
        self.detach(child);
        let previous = self.node_before(parent, before);
        match previous {
            Some(previous) => self.get_mut(previous).next = Some(child),
            None => self.get_mut(parent).first_child = Some(child),
        }
        match before {
            Some(next) => self.get_mut(next).previous = Some(child),
            None => self.get_mut(parent).last_child = Some(child),
        }
        let node = self.get_mut(child);
        node.parent = Some(parent);
        node.previous = previous;
        node.next = before;
    }

    /// Like [`Self::insert`], for text. It joins the text that is just before it, if there is any.
    pub(super) fn insert_text(&mut self, parent: NodeId, text: Cow<'a, str>, before: Option<NodeId>) {
        if let Some(previous) = self.node_before(parent, before)
            && let NodeData::Text(earlier) = &mut self.get_mut(previous).data
        {
            earlier.to_mut().push_str(&text);
            return;
        }
        let node = self.create(NodeData::Text(text));
        self.insert(parent, node, before);
    }

    fn node_before(&self, parent: NodeId, before: Option<NodeId>) -> Option<NodeId> {
        match before {
            Some(next) => self.get(next).previous,
            None => self.get(parent).last_child,
        }
    }

    /// Takes a node, with all that is in it, out of its parent.
    pub fn detach(&mut self, id: NodeId) {
        let node = self.get_mut(id);
        let Some(parent) = node.parent.take() else { return };
        let previous = node.previous.take();
        let next = node.next.take();
        match previous {
            Some(previous) => self.get_mut(previous).next = next,
            None => self.get_mut(parent).first_child = next,
        }
        match next {
            Some(next) => self.get_mut(next).previous = previous,
            None => self.get_mut(parent).last_child = previous,
        }
    }

    /// Moves all the children of `from` into `parent`, as [`Self::insert`] does.
    pub fn move_children(&mut self, from: NodeId, parent: NodeId, before: Option<NodeId>) {
        while let Some(child) = self.get(from).first_child {
            self.insert(parent, child, before);
        }
    }

    /// Replaces all that is in an element with a text.
    pub fn set_text(&mut self, id: NodeId, text: String) {
        while let Some(child) = self.get(id).first_child {
            self.detach(child);
        }
        self.insert_text(id, text.into(), None);
    }

    pub fn rename(&mut self, id: NodeId, name: String) {
        if let Some(element) = self.element_mut(id) {
            element.name = name.into();
        }
    }

    /// Changes an element's attributes. The old ones stay stored, so it is for rare use.
    pub fn edit_attributes(&mut self, id: NodeId, edit: impl FnOnce(&mut Vec<Attribute<'a>>)) {
        let mut attributes = self.attributes(id).to_vec();
        edit(&mut attributes);
        let range = self.store(attributes.into_iter());
        if let Some(element) = self.element_mut(id) {
            element.attributes = range;
        }
    }
}

/// The limit on a page's nodes keeps its counts far below this type's end.
fn as_u32(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
