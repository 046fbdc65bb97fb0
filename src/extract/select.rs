//! Applying a selector, in any of its languages, to a node.

use std::cell::RefCell;

use serde_json::Value;
use xpath_eval::{Node as _, Value as XPathValue};

use crate::model::failure::{Failure, Reason};
use crate::parse::bounded::Limits;
use crate::parse::tree::{NodeRef, Tree, XPathNode};
use crate::parse::visibility::{Visibility, VisibilityCache};
use crate::parse::{address, dom};
use crate::source::{MatchCache, Query, Selector, Take};

/// The deepest page on which `:has()` is allowed. It takes some stack for each level below the element that it tests.
const MAX_DEPTH_FOR_RECURSION: usize = 2500;

/// What has been worked out about a tree, such as each element's place among its siblings. The tree must not change.
#[derive(Default)]
pub struct TreeCache {
    selectors: MatchCache,
    visibility: RefCell<VisibilityCache>,
}

impl TreeCache {
    pub fn is_hidden_within(&self, scope: &NodeRef<'_>, element: &NodeRef<'_>) -> bool {
        self.visibility.borrow_mut().is_hidden_within(scope, element)
    }

    pub fn is_only_in_a_closed_tab(&self, element: &NodeRef<'_>) -> bool {
        self.visibility.borrow_mut().is_only_in_a_closed_tab(element)
    }

    pub fn classify(&self, scope: &NodeRef<'_>, matches: &[NodeRef<'_>]) -> Vec<Visibility> {
        self.visibility.borrow_mut().classify(scope, matches)
    }
}

/// An item, or something found in one.
#[derive(Clone)]
pub enum Node<'a> {
    /// An element, or a text node or a comment that XPath has selected.
    Element(NodeRef<'a>),
    /// The text that is directly in this element.
    OwnText(NodeRef<'a>),
    /// An attribute's value, or text that XPath has made.
    Attribute(String),
    Json(&'a Value),
}

/// Parses a page for these selectors.
pub fn parse_page<'a, 'h>(
    html: &'h str,
    mut selectors: impl Iterator<Item = &'a Selector>,
    limits: Limits,
) -> Result<Tree<'h>, Failure> {
    let page = dom::parse_within(html, limits)?;
    if let Some(selector) = selectors.find(|selector| selector.is_recursive())
        && dom::depths(page.root()).any(|depth| depth > MAX_DEPTH_FOR_RECURSION)
    {
        let why =
            format!("its elements are nested over {MAX_DEPTH_FOR_RECURSION} deep; write {selector} without :has()");
        return Err(Failure::new(Reason::TooComplex, why));
    }
    Ok(page)
}

/// The items of one JSON document. A selector for an array stands for its elements.
pub fn json_items<'a>(items: &Selector, root: &'a Value) -> Vec<Node<'a>> {
    let matches = Node::Json(root).select(items, true, &TreeCache::default()).collect();
    if items.array().is_some() { matches } else { flatten_arrays(matches) }
}

/// The elements below `item` that a selector matches, hidden or not.
pub fn elements<'a: 's, 's>(
    item: NodeRef<'a>,
    selector: &'s Selector,
    cache: &'s TreeCache,
) -> Box<dyn Iterator<Item = NodeRef<'a>> + 's> {
    match &selector.query {
        Query::Css(css, _) => css.elements(item, &cache.selectors),
        Query::XPath(xpath) => match xpath.evaluate(item) {
            XPathValue::NodeSet(nodes) => {
                Box::new(nodes.into_iter().filter_map(XPathNode::as_node).filter(has_content))
            }
            _ => Box::new(std::iter::empty()),
        },
        Query::Json(_) => Box::new(std::iter::empty()),
    }
}

/// Whether a node is more than the white space between two tags.
fn has_content(node: &NodeRef<'_>) -> bool {
    node.own_text().is_none_or(|text| !text.trim().is_empty())
}

/// The result of XPath that may be anything. Empty text and `NaN` are how it says that it has found nothing.
fn xpath_results(value: XPathValue<XPathNode<'_>>) -> Vec<Node<'_>> {
    static FLAGS: [Value; 2] = [Value::Bool(false), Value::Bool(true)];
    match value {
        XPathValue::NodeSet(nodes) => {
            let nodes = nodes.into_iter().filter(|node| node.as_node().as_ref().is_none_or(has_content));
            nodes.map(|it| it.as_node().map_or_else(|| Node::Attribute(it.string_value()), Node::Element)).collect()
        }
        XPathValue::Boolean(flag) => vec![Node::Json(&FLAGS[usize::from(flag)])],
        XPathValue::Number(number) if number.is_nan() => Vec::new(),
        XPathValue::String(text) if text.is_empty() => Vec::new(),
        scalar => vec![Node::Attribute(scalar.to_xpath_string())],
    }
}

/// Fails if XPath has taken too long on a page, and so has missed some of it.
pub fn check_xpath_limit(page: NodeRef<'_>) -> Result<(), Failure> {
    if page.tree.has_exhausted_xpath() {
        let why = "XPath takes too long on it; avoid `//` and `following::` inside a predicate or a field, or use CSS";
        return Err(Failure::new(Reason::TooComplex, why));
    }
    Ok(())
}

/// Replaces each JSON array among the nodes with its elements.
pub fn flatten_arrays(nodes: Vec<Node<'_>>) -> Vec<Node<'_>> {
    let mut flat = Vec::new();
    for node in nodes {
        match node {
            Node::Json(Value::Array(values)) => flat.extend(values.iter().map(Node::Json)),
            node => flat.push(node),
        }
    }
    flat
}

impl<'a> Node<'a> {
    /// What a selector finds below it.
    pub fn select<'s>(
        &self,
        selector: &'s Selector,
        with_hidden: bool,
        cache: &'s TreeCache,
    ) -> Box<dyn Iterator<Item = Self> + 's>
    where
        'a: 's,
    {
        match (self, &selector.query) {
            (Self::Json(value), Query::Json(path)) => Box::new(path.query(value).into_iter().map(Self::Json)),
            (&Self::Element(item), Query::XPath(xpath)) if !selector.finds_nodes() => {
                Box::new(xpath_results(xpath.evaluate(item)).into_iter())
            }
            (&Self::Element(item), Query::Css(..) | Query::XPath(_)) => {
                let found = elements(item, selector, cache);
                let found = found.filter(move |element| with_hidden || !cache.is_hidden_within(&item, element));
                Box::new(found.filter_map(|element| Self::taken_from(element, &selector.take)))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    /// What a selector takes from an element that it has matched.
    pub fn taken_from(element: NodeRef<'a>, take: &Take) -> Option<Self> {
        match take {
            Take::Match => Some(Self::Element(element)),
            Take::Attribute(name) => Self::attribute_of(&element, name),
            Take::OwnText => Some(Self::OwnText(element)),
        }
    }

    /// An element's attribute. A `src` that is a lazy loader's placeholder gives the picture that replaces it.
    pub fn attribute_of(element: &NodeRef<'_>, name: &str) -> Option<Self> {
        let picture = if name == "src" { address::source(element) } else { None };
        picture.or_else(|| dom::attribute(element, name)).map(Self::Attribute)
    }

    /// The node's text with its whitespace folded, or `None` if it is blank or not a scalar.
    pub fn text(&self) -> Option<String> {
        let text = match self {
            Self::Element(element) => dom::text(element),
            Self::OwnText(element) => dom::own_text(element),
            Self::Attribute(text) | Self::Json(Value::String(text)) => dom::collapse_whitespace(text),
            Self::Json(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
            Self::Json(_) => return None,
        };
        Some(text).filter(|text| !text.is_empty())
    }

    /// The address that an element points to, or the text of an attribute or a JSON string.
    pub fn href(&self) -> Option<String> {
        let href = match self {
            Self::Element(element) if element.is_element() => address::of_element(element)?,
            Self::Element(_) | Self::OwnText(_) => self.text()?,
            Self::Attribute(href) | Self::Json(Value::String(href)) => href.clone(),
            Self::Json(_) => return None,
        };
        Some(href.trim().to_owned()).filter(|href| !href.is_empty())
    }
}
