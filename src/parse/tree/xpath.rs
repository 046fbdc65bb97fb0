//! A tree as XPath sees it, in which attributes are nodes too.

use std::cmp::Ordering;
use std::iter::successors;

use xpath_eval::{ExpandedName, NodeKind};

use super::node::NodeRef;
use super::storage::{Attribute, NodeData, Tree};

/// How many nodes XPath may visit on one page: this many, and some more for each node. That takes a few seconds.
const MAX_VISITS: usize = 200_000_000;
const MAX_VISITS_PER_NODE: usize = 200;

/// A node, or one of its attributes.
#[derive(Clone, Copy)]
pub struct XPathNode<'a> {
    node: NodeRef<'a>,
    /// The attribute's index among those of `node`.
    attribute: Option<usize>,
}

impl Tree<'_> {
    /// Whether XPath has run out of visits here. Its results are then incomplete, and must not be used.
    pub fn has_exhausted_xpath(&self) -> bool {
        self.visits.get() > MAX_VISITS + MAX_VISITS_PER_NODE * self.len()
    }

    /// Counts a visit, and tells whether it is allowed.
    fn visit(&self) -> bool {
        self.visits.set(self.visits.get() + 1);
        !self.has_exhausted_xpath()
    }
}

impl<'a> XPathNode<'a> {
    /// The node, unless this is an attribute.
    pub fn as_node(self) -> Option<NodeRef<'a>> {
        self.attribute.is_none().then_some(self.node)
    }

    fn as_attribute(self) -> Option<&'a Attribute<'a>> {
        self.node.attrs().get(self.attribute?)
    }

    /// Its prefix and its local name. HTML has no namespaces, so a prefix stands for itself.
    fn name(self) -> Option<(Option<&'a str>, &'a str)> {
        let name = match self.as_attribute() {
            Some(Attribute { prefix: Some(prefix), name, .. }) => return Some((Some(prefix), name)),
            Some(attribute) => &attribute.name,
            None => self.node.name()?,
        };
        Some(name.split_once(':').map_or((None, name), |(prefix, local)| (Some(prefix), local)))
    }
}

impl<'a> From<NodeRef<'a>> for XPathNode<'a> {
    fn from(node: NodeRef<'a>) -> Self {
        Self { node, attribute: None }
    }
}

impl PartialEq for XPathNode<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node.id == other.node.id && self.attribute == other.attribute
    }
}

impl Eq for XPathNode<'_> {}

impl<'a> xpath_eval::Node<'a> for XPathNode<'a> {
    fn kind(self) -> NodeKind {
        match self.node.stored().data {
            _ if self.attribute.is_some() => NodeKind::Attribute,
            NodeData::Document | NodeData::Fragment => NodeKind::Root,
            NodeData::Element(_) => NodeKind::Element,
            NodeData::Text(_) => NodeKind::Text,
            NodeData::Comment(_) | NodeData::Doctype(_) => NodeKind::Comment,
        }
    }

    fn parent(self) -> Option<Self> {
        let parent = if self.attribute.is_some() { self.node } else { self.node.parent()? };
        self.node.tree.visit().then(|| parent.into())
    }

    fn children(self) -> impl Iterator<Item = Self> + 'a {
        let all = successors(self.as_node().and_then(|node| node.first_child()), NodeRef::next_sibling);
        let allowed = all.take_while(|child| child.tree.visit());
        allowed.filter(|child| !matches!(child.stored().data, NodeData::Doctype(_))).map(Self::from)
    }

    fn attributes(self) -> impl Iterator<Item = Self> + 'a {
        let count = self.as_node().map_or(0, |node| node.attrs().len());
        (0..count).map(move |index| Self { attribute: Some(index), ..self })
    }

    fn namespaces(self) -> impl Iterator<Item = Self> + 'a {
        std::iter::empty()
    }

    fn expanded_name(self) -> Option<ExpandedName> {
        let (prefix, local) = self.name()?;
        Some(ExpandedName { namespace_uri: prefix.map(String::from), local_name: local.into() })
    }

    fn has_expanded_name(self, prefix: Option<&str>, local: &str) -> bool {
        self.name() == Some((prefix, local))
    }

    fn string_value(self) -> String {
        let own = self.as_attribute().map(|attribute| &*attribute.value);
        if let Some(text) = own.or(self.node.own_text()).or(self.node.comment()) {
            return text.into();
        }
        let inside = self.node.descendants().take_while(|node| node.tree.visit());
        inside.filter_map(|node| node.own_text()).collect()
    }

    fn document_order(self, other: Self) -> Ordering {
        let place = |it: Self| (it.node.tree.position(it.node.id), it.attribute);
        place(self).cmp(&place(other))
    }

    fn is_id_attribute(self) -> bool {
        self.name() == Some((None, "id"))
    }
}
