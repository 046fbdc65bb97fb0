//! What html5ever's tree builder needs in order to add to a [`Tree`].

use std::borrow::Cow;
use std::cell::{Cell, RefCell};

use html5ever::tendril::StrTendril;
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::{ExpandedName, QualName, local_name, ns};

use super::storage::{Attribute, NodeData, NodeId, Tree};

/// The most attributes that repeated `<html>` or `<body>` tags may gather. Each addition copies them all.
const MAX_MERGED_ATTRIBUTES: usize = 1000;

pub struct Sink<'a> {
    pub tree: RefCell<Tree<'a>>,
    /// An element that is in the tree already. html5ever is given it in place of the next one that it creates.
    pub reopened: Cell<Option<NodeId>>,
}

/// A node, with what html5ever asks about it.
#[derive(Clone)]
pub struct Handle {
    pub id: NodeId,
    pub name: QualName,
    /// Whether it is a `MathML` annotation that holds HTML.
    holds_html: bool,
}

impl From<NodeId> for Handle {
    fn from(id: NodeId) -> Self {
        Self { id, name: QualName::new(None, ns!(), local_name!("")), holds_html: false }
    }
}

impl Sink<'_> {
    fn insert(&self, parent: NodeId, child: NodeOrText<Handle>, before: Option<NodeId>) {
        let mut tree = self.tree.borrow_mut();
        match child {
            NodeOrText::AppendNode(node) => tree.insert(parent, node.id, before),
            NodeOrText::AppendText(text) => tree.insert_text(parent, owned(&text), before),
        }
    }

    fn parent_of(&self, node: &Handle) -> Option<NodeId> {
        self.tree.borrow().get(node.id).parent
    }
}

impl<'a> TreeSink for Sink<'a> {
    type Handle = Handle;
    type Output = Tree<'a>;
    type ElemName<'s>
        = ExpandedName<'s>
    where
        Self: 's;

    fn finish(self) -> Tree<'a> {
        self.tree.into_inner()
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn set_quirks_mode(&self, _: QuirksMode) {}

    fn get_document(&self) -> Handle {
        NodeId::ROOT.into()
    }

    fn elem_name<'s>(&'s self, element: &'s Handle) -> ExpandedName<'s> {
        element.name.expanded()
    }

    fn same_node(&self, one: &Handle, other: &Handle) -> bool {
        one.id == other.id
    }

    fn is_mathml_annotation_xml_integration_point(&self, element: &Handle) -> bool {
        element.holds_html
    }

    fn get_template_contents(&self, template: &Handle) -> Handle {
        self.tree.borrow().node(template.id).template_contents().map_or(template.id, |contents| contents.id).into()
    }

    fn create_element(&self, name: QualName, attributes: Vec<html5ever::Attribute>, flags: ElementFlags) -> Handle {
        let id = self.reopened.take().unwrap_or_else(|| {
            let attributes = attributes.iter().map(convert);
            self.tree.borrow_mut().create_element(owned(&name.local), name.ns == ns!(html), attributes)
        });
        Handle { id, name, holds_html: flags.mathml_annotation_xml_integration_point }
    }

    fn create_comment(&self, text: StrTendril) -> Handle {
        self.tree.borrow_mut().create(NodeData::Comment(owned(&text))).into()
    }

    /// Only XML has processing instructions. HTML reads one as a comment.
    fn create_pi(&self, _: StrTendril, data: StrTendril) -> Handle {
        self.create_comment(data)
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.insert(parent.id, child, None);
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        if let Some(parent) = self.parent_of(sibling) {
            self.insert(parent, child, Some(sibling.id));
        }
    }

    fn append_based_on_parent_node(&self, table: &Handle, otherwise: &Handle, child: NodeOrText<Handle>) {
        match self.parent_of(table) {
            Some(parent) => self.insert(parent, child, Some(table.id)),
            None => self.append(otherwise, child),
        }
    }

    fn append_doctype_to_document(&self, name: StrTendril, _: StrTendril, _: StrTendril) {
        let mut tree = self.tree.borrow_mut();
        let doctype = tree.create(NodeData::Doctype(name.into()));
        tree.insert(NodeId::ROOT, doctype, None);
    }

    fn add_attrs_if_missing(&self, element: &Handle, mut added: Vec<html5ever::Attribute>) {
        let mut tree = self.tree.borrow_mut();
        added.retain(|attribute| !tree.node(element.id).has_attr(&attribute.name.local));
        if !added.is_empty() && tree.attributes(element.id).len() < MAX_MERGED_ATTRIBUTES {
            tree.edit_attributes(element.id, |attributes| attributes.extend(added.iter().map(convert)));
        }
    }

    fn remove_from_parent(&self, node: &Handle) {
        self.tree.borrow_mut().detach(node.id);
    }

    fn reparent_children(&self, node: &Handle, new_parent: &Handle) {
        self.tree.borrow_mut().move_children(node.id, new_parent.id, None);
    }
}

fn owned<'a>(text: &str) -> Cow<'a, str> {
    Cow::Owned(text.into())
}

fn convert<'a>(attribute: &html5ever::Attribute) -> Attribute<'a> {
    let written = attribute.name.prefix.as_deref();
    let prefix = ["xlink", "xml", "xmlns"].into_iter().find(|prefix| written == Some(prefix));
    Attribute { prefix, name: owned(&attribute.name.local), value: owned(&attribute.value) }
}
