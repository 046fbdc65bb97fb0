//! Searching a page for the places that give a field's known values.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::extract::{Node, Probe, names_a_current_price, names_a_former_price};
use crate::parse::tree::{NOT_TEXT, NodeRef};
use crate::propose::selectors::{self, Candidate, Generated, cost};
use crate::propose::{json, names};
use crate::source::{Field, Take, Within, as_number};

const MAX_ELEMENTS: usize = 20_000;
const MAX_ATTRIBUTES: usize = 40;
/// An element with more nodes than this is read only in search of a long text.
const MAX_SHORT_NODES: usize = 40;
const MAX_LONG_NODES: usize = 2000;

/// Somewhere that gives a value, when it is read with a field's type.
pub struct Place<'a> {
    pub value: Value,
    /// It is `None` in JSON.
    pub element: Option<NodeRef<'a>>,
    /// What is taken from the element, such as `@href`. In JSON, the whole path.
    ending: String,
}

/// Every place in `scope` that gives a value that `is_wanted`.
pub fn find<'a>(
    probe: &Probe<'_>,
    field: &Field,
    scope: &Node<'a>,
    is_long: bool,
    is_wanted: impl Fn(&Value) -> bool,
) -> Vec<Place<'a>> {
    let read = |select: &str, nodes: &[Node<'_>]| {
        let Ok(select) = select.parse() else { return Vec::new() };
        let is_list = field.is_list && matches!(scope, Node::Json(_));
        probe.values(&Field { select, is_list, is_required: true, within: None, ..field.clone() }, nodes)
    };
    let mut places = Vec::new();
    match scope {
        Node::Json(value) => {
            for leaf in json::leaves(value, true) {
                let value = read(&leaf.path, std::slice::from_ref(scope)).into_iter().flatten().find(&is_wanted);
                // A path into JSON-LD goes through lists by itself, and then notices if their entries differ.
                let is_json_ld = matches!(field.within, Some(Within::JsonLd { .. }));
                let ending = if is_json_ld { leaf.path.replace("[0]", "") } else { leaf.path };
                places.extend(value.map(|value| Place { value, element: None, ending }));
            }
        }
        Node::Element(scope) => {
            let is_shown = |it: &NodeRef<'_>| it.name().is_some_and(|name| !NOT_TEXT.contains(&name));
            let all: Vec<_> =
                std::iter::once(*scope).chain(scope.descendants()).filter(is_shown).take(MAX_ELEMENTS).collect();
            let most_nodes = if is_long { MAX_LONG_NODES } else { MAX_SHORT_NODES };
            let attributes: BTreeSet<_> = all
                .iter()
                .flat_map(NodeRef::attrs)
                .map(|it| &*it.name)
                .filter(|name| holds_data(name, field))
                .collect();
            let endings = attributes.iter().take(MAX_ATTRIBUTES).map(|name| format!("@{name}"));
            for ending in [String::new(), "::text".into()].into_iter().chain(endings) {
                let applies = |it: &&NodeRef<'_>| match ending.strip_prefix('@') {
                    Some(name) => it.has_attr(name),
                    None if field.kind.is_url() => false,
                    None if ending.is_empty() => it.descendants().nth(most_nodes).is_none(),
                    None => it.first_element_child().is_some(),
                };
                let elements: Vec<_> = all.iter().filter(applies).copied().collect();
                let nodes: Vec<_> = elements.iter().copied().map(Node::Element).collect();
                let values = read(if ending.is_empty() { "." } else { &ending }, &nodes);
                for (element, value) in elements.into_iter().zip(values) {
                    let value = value.ok().filter(&is_wanted);
                    places.extend(value.map(|value| Place { value, element: Some(element), ending: ending.clone() }));
                }
            }
        }
        _ => {}
    }
    places
}

fn holds_data(attribute: &str, field: &Field) -> bool {
    field.select.attribute() == Some(attribute)
        || attribute.starts_with("data-")
        || ["href", "src", "content", "datetime", "title", "alt", "value", "aria-label"].contains(&attribute)
}

impl Place<'_> {
    /// The selectors that lead here from `scope`. One that takes what the field took before is cheaper.
    pub fn selectors(&self, scope: &Node<'_>, field: &Field) -> Vec<Candidate> {
        let (Some(element), Node::Element(scope)) = (self.element, scope) else {
            // A base price equals the final one until there is a sale.
            let may_be_a_base_price = as_number(&self.value).is_some()
                && !names_a_former_price(&field.name)
                && !names_a_current_price(&names::words(&self.ending).join(" "));
            let surcharge = if may_be_a_base_price { cost::POSITION } else { 0 };
            return vec![Candidate::new(&*self.ending, surcharge + u32::try_from(self.ending.len()).unwrap_or(0))];
        };
        let is_as_before = match &field.select.take {
            Take::Attribute(name) => self.ending.strip_prefix('@') == Some(name),
            Take::OwnText => self.ending == "::text",
            Take::Match => self.ending.is_empty(),
        };
        // A number among words, as in a title, may be the known one only by chance.
        let has_words = || self.ending.is_empty() && element.text().chars().filter(|c| c.is_alphabetic()).count() > 3;
        let is_doubtful = !is_as_before || self.value.is_number() && field.regex.is_none() && has_words();
        let surcharge = if is_doubtful { cost::POSITION } else { 0 };
        let with_ending = |it: Candidate| {
            let css = if it.css == "." && !self.ending.is_empty() { "" } else { &it.css };
            Candidate::new(format!("{css}{}", self.ending), it.cost + surcharge)
        };
        selectors::within(*scope, element, Generated::BeforePositions).into_iter().map(with_ending).collect()
    }
}
