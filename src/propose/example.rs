//! Proposing a rule from values that the user can see on the page.

use std::str::FromStr;

use super::parts::{Content, Part, Parts, with_ending};
use super::selectors::{self, Generated};
use super::{json, lists, types};
use crate::extract::{Node, Probe};
use crate::parse::tree::{NOT_TEXT, NodeRef};
use crate::parse::visibility::is_hidden;
use crate::parse::{dom, number};
use crate::source::{Field, FieldType, Rule};

/// One `--example`.
#[derive(Clone, Debug)]
pub struct Example {
    pub name: String,
    pub value: String,
}

/// An element that shows an example.
#[derive(Clone, Copy)]
struct Place<'a> {
    element: NodeRef<'a>,
    content: Content,
}

impl FromStr for Example {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').unwrap_or_default();
        let example = Self { name: name.trim().into(), value: dom::collapse_whitespace(value) };
        if example.name.is_empty() || example.name.starts_with('_') || example.value.is_empty() {
            return Err("write NAME=VALUE, such as 'title=Oak lamp'");
        }
        Ok(example)
    }
}

impl Example {
    /// Whether a text is the example, but for case and spaces, which styles often change.
    fn is(&self, text: &str) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(char::is_whitespace, "");
        letters(text) == letters(&self.value)
    }

    /// Whether a text is the example's number, written otherwise.
    fn is_amount(&self, text: &str) -> bool {
        let amount = |text: &str| number::read(text, &number::Hints::default()).ok()?.as_f64();
        let is_an_amount = number::currency_of(&self.value).is_some() || !self.value.contains(char::is_alphabetic);
        is_an_amount && text.chars().count() <= 30 && amount(text).is_some() && amount(text) == amount(&self.value)
    }

    /// The elements that show it: exactly if any does, and else as an amount or as a part of their text.
    fn places<'a>(&self, probe: &Probe<'_>, root: NodeRef<'a>) -> Vec<Place<'a>> {
        let is_text = |it: NodeRef<'_>| it.name().is_none_or(|name| !NOT_TEXT.contains(&name) && name != "head");
        let mut all = Vec::new();
        for element in root.descendants().filter(|it| it.is_element() && it.descendants().nth(30).is_none()) {
            if is_text(element) && element.ancestors().take(3).all(is_text) {
                all.push((Place { element, content: Content::Text }, dom::text(&element)));
                all.push((Place { element, content: Content::OwnText }, dom::own_text(&element)));
                for (name, content) in [("href", Content::Link), ("src", Content::Picture), ("datetime", Content::Time)]
                {
                    let Some(value) = element.attr(name) else { continue };
                    all.push((Place { element, content }, value.into()));
                    all.extend(probe.resolve(value).map(|url| (Place { element, content }, url.into())));
                }
            }
        }
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|text| self.is(text), &|text| self.is_amount(text), &|text| text.contains(&self.value)];
        for test in tests {
            let mut places: Vec<_> = all
                .iter()
                .filter(|(place, text)| test(text) && !is_hidden(&place.element))
                .map(|(place, _)| *place)
                .collect();
            places.dedup_by_key(|place| place.element.id);
            let outer: foldhash::HashSet<_> =
                places.iter().filter_map(|place| place.element.parent()).map(|it| it.id).collect();
            places.retain(|place| !outer.contains(&place.element.id) || place.element.has_name("h1"));
            if !places.is_empty() {
                return places;
            }
        }
        Vec::new()
    }
}

/// The rule for an HTML page, with its items if it is a listing. The error is the example that it does not show.
pub fn in_html<'a, 'e>(probe: &'a Probe<'a>, examples: &'e [Example]) -> Result<(Rule, Vec<NodeRef<'a>>), &'e Example> {
    let root = probe.root().ok_or(&examples[0])?;
    let mut places = Vec::new();
    for example in examples {
        places.push(Some(example.places(probe, root)).filter(|places| !places.is_empty()).ok_or(example)?);
    }
    // A page's own heading means that the page is the record, though a list of related things may repeat it.
    let is_the_heading = |place: &Place<'_>| {
        place.element.has_name("h1") && root.descendants().filter(|it| it.has_name("h1")).count() == 1
    };
    if !places.iter().flatten().any(is_the_heading) {
        for list in lists::find(root).into_iter().take(20) {
            if let Some(rule) = for_list(probe, &list.items, examples, &places) {
                return Ok((rule, list.items));
            }
        }
    }
    let whole = [Node::Element(root)];
    let mut fields = Vec::new();
    for (example, places) in examples.iter().zip(&places) {
        let Place { element, content } = *places.iter().find(|place| is_the_heading(place)).unwrap_or(&places[0]);
        let is_first = |css: &&selectors::Candidate| {
            css.parse().is_some_and(|it| probe.visible(root, &it).first().is_some_and(|it| it.id == element.id))
        };
        let candidates = selectors::within(root, element, Generated::Never);
        let select =
            candidates.iter().find(is_first).and_then(|it| with_ending(&it.css, content.ending())).ok_or(example)?;
        fields.push(typed(probe, Field::text(&example.name, select), content, &whole));
    }
    Ok((Rule { fields, ..Rule::default() }, Vec::new()))
}

/// The rule for a list, if one of its items shows all the examples, and most have such values.
fn for_list(probe: &Probe<'_>, items: &[NodeRef<'_>], examples: &[Example], places: &[Vec<Place<'_>>]) -> Option<Rule> {
    let is_in = |place: &Place<'_>, item: &NodeRef<'_>| {
        place.element.id == item.id || place.element.ancestors().any(|it| it.id == item.id)
    };
    let item = items.iter().find(|item| places.iter().all(|places| places.iter().any(|place| is_in(place, item))))?;
    let parts = Parts::of(items);
    let nodes: Vec<_> = items.iter().copied().map(Node::Element).collect();
    let mut fields = Vec::new();
    for (example, places) in examples.iter().zip(places) {
        let place = places.iter().find(|place| is_in(place, item))?;
        let is_its_part = |part: &&Part<'_>| {
            part.content == place.content && part.elements.iter().flatten().any(|it| it.id == place.element.id)
        };
        let around = || {
            std::iter::once(place.element).chain(place.element.ancestors()).take(4).find_map(|it| parts.of_element(it))
        };
        let part = parts.all.iter().find(is_its_part).or_else(around)?;
        let field = Field { is_list: part.is_list, ..Field::text(&example.name, parts.selector(probe, part)?) };
        fields.push(typed(probe, field, part.content, &nodes));
    }
    let is_usual = |field: &Field| types::texts(probe, field, &nodes).len() * 3 >= items.len() * 2;
    let (selector, _) = lists::selector(probe, items, Generated::Never).filter(|_| fields.iter().any(is_usual))?;
    Some(Rule { items: Some(selector), fields, ..Rule::default() })
}

fn typed(probe: &Probe<'_>, field: Field, content: Content, items: &[Node<'_>]) -> Field {
    let field = types::infer_type(probe, field, items);
    if matches!(content, Content::Link | Content::Picture) { Field { kind: FieldType::Url, ..field } } else { field }
}

/// The `items` and fields for JSON in which one item, or else the document, has all the examples.
pub fn in_json(probe: &Probe<'_>, examples: &[Example]) -> Option<Rule> {
    let arrays = json::arrays(probe.documents()).into_iter().map(|(path, values)| (path.parse().ok(), values));
    for (items, values) in arrays.chain([(None, probe.documents())]) {
        let nodes: Vec<_> = values.iter().map(Node::Json).collect();
        for value in values {
            let leaves = json::leaves(value, true);
            let field = |example: &Example| {
                let shows_it = |leaf: &&json::Leaf<'_>| {
                    Node::Json(leaf.value).text().is_some_and(|text| example.is(&text) || example.is_amount(&text))
                };
                json::field(probe, &example.name, leaves.iter().find(shows_it)?, &nodes)
            };
            if let Some(fields) = examples.iter().map(field).collect() {
                return Some(Rule { items, fields, ..Rule::default() });
            }
        }
    }
    None
}
