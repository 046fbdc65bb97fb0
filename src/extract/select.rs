//! Applying CSS and JSONPath selectors to a node.

use std::cell::RefCell;

use serde_json::Value;

use crate::model::failure::{Failure, Reason};
use crate::parse::bounded::Limits;
use crate::parse::tree::{NodeRef, Tree};
use crate::parse::visibility::{Visibility, VisibilityCache};
use crate::parse::{address, dom};
use crate::source::{MatchCache, Query, Selector};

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
    Element(NodeRef<'a>),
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
        Query::Css(css) => css.elements(item, &cache.selectors),
        Query::Json(_) => Box::new(std::iter::empty()),
    }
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
            (&Self::Element(item), Query::Css(css)) => {
                let found = elements(item, selector, cache);
                let found = found.filter(move |element| with_hidden || !cache.is_hidden_within(&item, element));
                Box::new(found.filter_map(move |element| match &css.attribute {
                    Some(name) => Self::attribute_of(&element, name),
                    None => Some(Self::Element(element)),
                }))
            }
            (Self::Json(_) | Self::Attribute(_), Query::Css(_)) | (_, Query::Json(_)) => Box::new(std::iter::empty()),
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
            Self::Attribute(text) | Self::Json(Value::String(text)) => dom::collapse_whitespace(text),
            Self::Json(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
            Self::Json(_) => return None,
        };
        Some(text).filter(|text| !text.is_empty())
    }

    /// The address that an element points to, or the text of an attribute or a JSON string.
    pub fn href(&self) -> Option<String> {
        let href = match self {
            Self::Element(element) => address::of_element(element)?,
            Self::Attribute(href) | Self::Json(Value::String(href)) => href.clone(),
            Self::Json(_) => return None,
        };
        Some(href.trim().to_owned()).filter(|href| !href.is_empty())
    }
}
