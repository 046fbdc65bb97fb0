//! The parts that a list's items have in common, such as a heading, a link or a price, and a selector for each.

use foldhash::HashMap;

use super::selectors::{self, Candidate, Generated, cost};
use crate::extract::{Probe, is_former_price};
use crate::parse::tree::{NOT_TEXT, NodeId, NodeRef};
use crate::parse::visibility::hides_itself;
use crate::parse::{dom, number};
use crate::source::Selector;

/// Ends a selector that must not match inside a former price.
pub const NOT_STRUCK_OUT: &str = ":not(del *, s *)";
const MAX_PARTS: usize = 60;
const MAX_NODES_PER_ITEM: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    Text,
    /// The text around other parts.
    OwnText,
    Link,
    Picture,
    Time,
}

/// The elements that play one role, one in each item that has it.
pub struct Part<'a> {
    pub content: Content,
    pub elements: Vec<Option<NodeRef<'a>>>,
    /// Some item has several side by side, as it may have tags.
    pub is_list: bool,
}

pub struct Parts<'a> {
    items: &'a [NodeRef<'a>],
    pub all: Vec<Part<'a>>,
    by_element: HashMap<(NodeId, Content), usize>,
}

impl Content {
    /// What follows a selector to take this from its elements.
    pub fn ending(self) -> &'static str {
        match self {
            Self::Text => "",
            Self::OwnText => "::text",
            Self::Link => "@href",
            Self::Picture => "@src",
            Self::Time => "@datetime",
        }
    }
}

impl<'a> Part<'a> {
    pub fn first(&self) -> Option<NodeRef<'a>> {
        self.elements.iter().flatten().next().copied()
    }

    pub fn count(&self) -> usize {
        self.elements.iter().flatten().count()
    }
}

impl<'a> Parts<'a> {
    pub fn of(items: &'a [NodeRef<'a>]) -> Self {
        let mut parts = Self { items, all: Vec::new(), by_element: HashMap::default() };
        let mut indexes = HashMap::default();
        for (row, item) in items.iter().enumerate() {
            let mut occurrences: HashMap<_, usize> = HashMap::default();
            for (element, content, path) in contents(*item) {
                let occurrence = occurrences.entry((path.clone(), content)).or_default();
                let is_repeated = *occurrence > 0 && is_one_of_a_row(element);
                let key = (path, content, if is_repeated { *occurrence - 1 } else { *occurrence });
                *occurrence += usize::from(!is_repeated);
                if parts.all.len() == MAX_PARTS && !indexes.contains_key(&key) {
                    continue;
                }
                let index = *indexes.entry(key).or_insert(parts.all.len());
                if index == parts.all.len() {
                    parts.all.push(Part { content, elements: vec![None; items.len()], is_list: false });
                }
                parts.all[index].is_list |= is_repeated;
                parts.all[index].elements[row].get_or_insert(element);
                parts.by_element.insert((element.id, content), index);
            }
        }
        parts
    }

    pub fn of_element(&self, element: NodeRef<'_>) -> Option<&Part<'a>> {
        let index = [Content::Text, Content::OwnText]
            .iter()
            .find_map(|content| self.by_element.get(&(element.id, *content)))?;
        Some(&self.all[*index])
    }

    /// The cheapest selector that finds a part in each item that has it, and no other part in its place.
    pub fn selector(&self, probe: &Probe<'_>, part: &Part<'_>) -> Option<Selector> {
        let samples = self.items.iter().zip(&part.elements).filter_map(|(item, element)| Some((*item, (*element)?)));
        let candidates = samples.take(3).flat_map(|(item, element)| selectors::within(item, element, Generated::Never));
        let not_struck = |it: &Candidate| Candidate::new(format!("{}{NOT_STRUCK_OUT}", it.css), it.cost + cost::CLASS);
        let candidates = candidates.flat_map(|it| [not_struck(&it), it]);
        selectors::ranked(candidates.collect()).iter().find_map(|candidate| {
            let elements = candidate.parse()?;
            let is_right = |(item, wanted): (&NodeRef<'_>, &Option<NodeRef<'_>>)| {
                let found = probe.visible(*item, &elements);
                let is_alike = |it: &NodeRef<'_>| self.stands_in_for(*it, part);
                match wanted {
                    Some(wanted) => {
                        found.first().is_some_and(|it| it.id == wanted.id)
                            && (!part.is_list || found.iter().all(is_alike))
                    }
                    None => found.iter().all(is_alike),
                }
            };
            self.items
                .iter()
                .zip(&part.elements)
                .all(is_right)
                .then(|| with_ending(&candidate.css, part.content.ending()))?
        })
    }

    /// Whether an element plays a part's role: it belongs to it, or to one that no item has together with it.
    fn stands_in_for(&self, element: NodeRef<'_>, part: &Part<'_>) -> bool {
        self.by_element.get(&(element.id, part.content)).map(|index| &self.all[*index]).is_some_and(|other| {
            let is_apart = other.elements.iter().zip(&part.elements).all(|(one, two)| one.is_none() || two.is_none());
            let is_former = |part: &Part<'_>| {
                part.first().is_some_and(|it| std::iter::once(it).chain(it.ancestors().take(3)).any(is_former_price))
            };
            is_apart && is_former(other) == is_former(part)
                || other.first().map(|it| it.id) == part.first().map(|it| it.id)
        })
    }
}

/// A selector that takes an attribute or the own text from the elements that `css` finds.
pub fn with_ending(css: &str, ending: &str) -> Option<Selector> {
    format!("{}{ending}", if css == "." && !ending.is_empty() { "" } else { css }).parse().ok()
}

/// Whether an element repeats the one before it, as tags do, and is not merely another cell or line.
fn is_one_of_a_row(element: NodeRef<'_>) -> bool {
    let is_named = |it: NodeRef<'_>| selectors::meaningful_classes(it).next().is_some();
    let repeats = |it: NodeRef<'_>| {
        let is_twin = it
            .prev_element_sibling()
            .is_some_and(|before| before.name() == it.name() && before.attr("class") == it.attr("class"));
        is_twin && (it.has_name("li") || it.has_name("a") || it.has_name("span") && is_named(it))
    };
    repeats(element) || element.parent().is_some_and(|parent| parent.has_name("li") && repeats(parent))
}

/// What an item holds, in page order, each with a path that is the same in other items.
fn contents(item: NodeRef<'_>) -> Vec<(NodeRef<'_>, Content, String)> {
    let mut found = Vec::new();
    let mut pending = vec![(item, String::new(), false)];
    for _ in 0..MAX_NODES_PER_ITEM {
        let Some((element, mut path, is_taken)) = pending.pop() else { break };
        let text = (!is_taken).then(|| text_content(element)).flatten();
        if text.is_some() {
            let own_label = || {
                selectors::label_inside(&dom::start_of_text(&element, 5, 60))
                    .filter(|_| !is_a_heading(element) && !element.has_name("a"))
                    .map(String::from)
            };
            path.extend(selectors::label_before(element).map(|(_, label)| label).or_else(own_label));
        }
        let by_markup = match element.name() {
            Some("a") if element.has_attr("href") => Some(Content::Link),
            Some("img") => Some(Content::Picture),
            Some("time") if element.has_attr("datetime") => Some(Content::Time),
            _ => None,
        };
        let text = text.filter(|_| by_markup != Some(Content::Time));
        found.extend(text.into_iter().chain(by_markup).map(|content| (element, content, path.clone())));
        for child in element.children_reversed().filter(|it| is_shown(*it)) {
            let class = child.attr("itemprop").or_else(|| selectors::meaningful_classes(child).next());
            let column = if child.has_name("td") {
                element.children().take_while(|it| it.id != child.id).filter(NodeRef::is_element).count()
            } else {
                0
            };
            let former = if is_former_price(child) { "~" } else { "" };
            let name = child.name().unwrap_or("");
            // A reduced price is the same part as a price, though `<ins>` is around it.
            let step = if name == "ins" && child.first_element_child().is_some() {
                path.clone()
            } else {
                format!("{path}/{name}.{}{column}{former}", class.unwrap_or(""))
            };
            pending.push((child, step, is_taken || text == Some(Content::Text)));
        }
    }
    found
}

fn is_shown(node: NodeRef<'_>) -> bool {
    let not_for_reading = ["material-icons", "material-symbols", "screen-reader", "sr-only", "visually-hidden"];
    let is_unread = node.attr("class").is_some_and(|class| not_for_reading.iter().any(|name| class.contains(name)));
    node.name().is_some_and(|name| !NOT_TEXT.contains(&name) && !matches!(name, "button" | "select"))
        && !is_unread
        && !hides_itself(&node)
}

pub fn is_a_heading(element: NodeRef<'_>) -> bool {
    matches!(element.name(), Some("h1" | "h2" | "h3" | "h4" | "h5" | "h6"))
}

/// How an element's text is one value, if it is.
fn text_content(element: NodeRef<'_>) -> Option<Content> {
    let has_own_text = dom::own_text(&element).contains(char::is_alphanumeric);
    let is_another_value = |child: NodeRef<'_>| {
        let is_apart = child
            .name()
            .is_some_and(|name| dom::is_block(name) && name != "br" || matches!(name, "s" | "del" | "time"));
        (is_apart || child.has_attr("class")) && dom::start_of_text(&child, 20, 20).contains(char::is_alphanumeric)
    };
    let has_other_values = element.children().any(is_another_value);
    let is_one_amount = || {
        let text = dom::start_of_text(&element, 12, 30);
        text.chars().count() <= 14
            && text.chars().filter(|c| c.is_alphabetic()).count() <= 3
            && element.descendants().nth(12).is_none()
            && number::currency_of(&text).is_some()
    };
    let is_split = element.children().filter(NodeRef::is_element).nth(1).is_some() || has_own_text;
    if is_a_heading(element) && !(is_split && has_other_values) || is_split && is_one_amount() {
        Some(Content::Text)
    } else if has_own_text {
        Some(if has_other_values { Content::OwnText } else { Content::Text })
    } else {
        None
    }
}
