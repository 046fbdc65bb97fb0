//! Finding the lists on a page: elements that repeat, ranked by how much they look like its records.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::selectors::{self, Candidate, Generated, cost};
use crate::extract::Probe;
use crate::parse::dom;
use crate::parse::tree::{NOT_TEXT, NodeId, NodeRef};
use crate::parse::visibility::{hides_itself, name_words};
use crate::source::Selector;

/// How many lists are looked at closely, and how many of each one's items.
const MAX_LISTS: usize = 60;
const MAX_SAMPLE: usize = 40;
const MAX_SELECTORS_TRIED: usize = 120;
/// An item with this many pieces of text is as rich as any.
const RICH: u32 = 7;
const SIDE_WORDS: [&str; 12] = [
    "nav",
    "navbar",
    "menu",
    "footer",
    "sidebar",
    "facet",
    "facets",
    "breadcrumb",
    "pagination",
    "dropdown",
    "related",
    "megamenu",
];

/// Elements that are alike and stand side by side, or in containers that are alike.
pub struct List<'a> {
    pub items: Vec<NodeRef<'a>>,
    pub score: f64,
}

/// What an element holds, and where it is.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// How many pieces of text.
    texts: u32,
    letters: u32,
    /// The letters of its longest piece, which is likely to be its title.
    longest: u32,
    link_letters: u32,
    links: u32,
    pictures: u32,
    headings: u32,
    /// It is in a menu, a footer or the like.
    is_aside: bool,
    is_in_link: bool,
    /// A hash of the tags and first classes above it.
    path: u64,
}

/// The lists on a page, best first.
pub fn find(root: NodeRef<'_>) -> Vec<List<'_>> {
    let (elements, facts) = survey(root);
    let mut lists: Vec<_> = groups(&elements, &facts)
        .into_iter()
        .map(|items| List { score: items.iter().map(|item| worth(*item, &facts[item.id.index()])).sum(), items })
        .collect();
    lists.sort_by(|a, b| b.score.total_cmp(&a.score));
    lists.truncate(MAX_LISTS);
    for list in &mut lists {
        let has_siblings = list.items.windows(2).any(|pair| parent_id(pair[0]) == parent_id(pair[1]));
        list.score *= likeness(&list.items).powi(3) * variety(&list.items) * if has_siblings { 1.0 } else { 0.9 };
    }
    lists.sort_by(|a, b| b.score.total_cmp(&a.score));
    lists
}

/// Every group of two or more like elements, unranked.
pub fn all(root: NodeRef<'_>) -> Vec<Vec<NodeRef<'_>>> {
    let (elements, facts) = survey(root);
    groups(&elements, &facts)
}

fn parent_id(element: NodeRef<'_>) -> Option<NodeId> {
    element.parent().map(|parent| parent.id)
}

/// The visible elements in page order, and the facts of each by its index.
fn survey(root: NodeRef<'_>) -> (Vec<NodeRef<'_>>, Vec<Facts>) {
    let mut elements = Vec::new();
    let mut facts = vec![Facts::default(); root.tree.len()];
    let mut pending: Vec<_> = root.children_reversed().collect();
    while let Some(node) = pending.pop() {
        let outer = &mut facts[node.parent().unwrap_or(root).id.index()];
        if let Some(text) = node.own_text().map(str::trim) {
            let letters = u32::try_from(text.chars().count()).unwrap_or(0);
            outer.texts += u32::from(text.contains(char::is_alphanumeric));
            outer.letters += letters;
            outer.longest = outer.longest.max(letters);
            outer.link_letters += if outer.is_in_link { letters } else { 0 };
        }
        let is_shown =
            |name: &&str| !NOT_TEXT.contains(name) && !matches!(*name, "head" | "select") && !hides_itself(&node);
        let Some(name) = node.name().filter(is_shown) else { continue };
        let is_link = name == "a" && node.has_attr("href");
        facts[node.id.index()] = Facts {
            links: is_link.into(),
            pictures: (name == "img").into(),
            headings: matches!(name, "h1" | "h2" | "h3" | "h4" | "h5" | "h6").into(),
            is_aside: name != "main" && outer.is_aside || is_a_side_part(node, name),
            is_in_link: outer.is_in_link || is_link,
            path: FixedState::default().hash_one((outer.path, name, selectors::meaningful_classes(node).next())),
            ..Facts::default()
        };
        elements.push(node);
        pending.extend(node.children_reversed());
    }
    for element in elements.iter().rev() {
        let inner = facts[element.id.index()];
        let outer = &mut facts[element.parent().unwrap_or(root).id.index()];
        outer.texts += inner.texts;
        outer.letters += inner.letters;
        outer.link_letters += inner.link_letters;
        outer.longest = outer.longest.max(inner.longest);
        outer.links += inner.links;
        outer.pictures += inner.pictures;
        outer.headings += inner.headings;
    }
    (elements, facts)
}

fn is_a_side_part(element: NodeRef<'_>, name: &str) -> bool {
    let words = name_words(&element);
    let is_a_layout = matches!(name, "html" | "body" | "main")
        || words.iter().any(|word| matches!(&**word, "has" | "with" | "no" | "layout" | "page"));
    matches!(name, "nav" | "header" | "footer" | "aside")
        || !is_a_layout && words.iter().any(|word| SIDE_WORDS.contains(&word.as_str()))
}

/// Groups elements by their tag, or by their tag and one class: in one parent, and in all parents with the same path.
fn groups<'a>(elements: &[NodeRef<'a>], facts: &[Facts]) -> Vec<Vec<NodeRef<'a>>> {
    let mut indexes = HashMap::default();
    let mut groups: Vec<Vec<NodeRef<'a>>> = Vec::new();
    for element in elements.iter().filter(|it| facts[it.id.index()].texts > 0) {
        let Some(parent) = element.parent() else { continue };
        let marks = ["itemtype", "data-testid"].into_iter().filter_map(|name| element.attr(name));
        for mark in [""].into_iter().chain(selectors::classes(*element)).chain(marks) {
            for place in [Some(parent.id), None] {
                let key = (place, facts[parent.id.index()].path, element.name(), mark);
                let index = *indexes.entry(key).or_insert(groups.len());
                if index == groups.len() {
                    groups.push(Vec::new());
                }
                groups[index].push(*element);
            }
        }
    }
    for group in &mut groups {
        group.dedup_by_key(|element| element.id);
        group.retain(|element| !is_a_heading_row(*element));
    }
    let mut seen = HashSet::default();
    groups.retain(|group| group.len() > 1 && seen.insert(group.iter().map(|it| it.id).collect::<Vec<_>>()));
    groups
}

fn is_a_heading_row(element: NodeRef<'_>) -> bool {
    element.has_name("tr") && !element.children().any(|cell| cell.has_name("td"))
}

/// How much one element looks like a record.
fn worth(element: NodeRef<'_>, facts: &Facts) -> f64 {
    let is_a_part =
        matches!(element.name(), Some("td" | "th" | "p" | "span" | "dt" | "dd" | "label" | "button" | "pre"));
    let has = |count: u32| if count > 0 { 0.4 } else { 0.0 };
    let pieces = f64::from(facts.texts.min(RICH)).powf(1.3);
    let length = (f64::from(facts.letters.min(100)) / 100.0).sqrt();
    let is_a_menu = facts.link_letters * 10 > facts.letters * 9 && facts.links == facts.texts && facts.pictures == 0;
    let penalty = |applies: bool, factor: f64| if applies { factor } else { 1.0 };
    pieces
        * length
        * if facts.headings + facts.pictures > 0 { 1.0 } else { f64::from(facts.longest.clamp(10, 30)) / 30.0 }
        * (1.0 + has(facts.links) + has(facts.pictures) + has(facts.headings))
        * penalty(facts.is_aside, 0.1)
        * penalty(is_a_menu, 0.4)
        * penalty(is_a_part, 0.3)
        * penalty(facts.headings > 3, 0.5)
}

fn sample<'l, 'a>(items: &'l [NodeRef<'a>]) -> impl Iterator<Item = &'l NodeRef<'a>> {
    items.iter().step_by(items.len().div_ceil(MAX_SAMPLE).max(1))
}

fn share(part: usize, whole: usize) -> f64 {
    let as_float = |count: usize| f64::from(u32::try_from(count).unwrap_or(u32::MAX));
    as_float(part) / as_float(whole.max(1))
}

/// How alike the items' insides are, from 0 to 1.
fn likeness(items: &[NodeRef<'_>]) -> f64 {
    let shapes: Vec<HashSet<_>> = sample(items)
        .map(|item| {
            let inner = item.descendants().filter(NodeRef::is_element).take(40);
            // An item's own class often names only its variant, such as a table's odd rows.
            let parts = inner.map(|it| (it.name(), selectors::meaningful_classes(it).next()));
            parts.chain([(item.name(), None)]).collect()
        })
        .collect();
    let mut counts: HashMap<_, usize> = HashMap::default();
    for part in shapes.iter().flatten() {
        *counts.entry(part).or_default() += 1;
    }
    let is_usual = |count: usize| count * 2 > shapes.len();
    let usual = counts.values().filter(|count| is_usual(**count)).count();
    let of_one = |shape: &HashSet<_>| {
        let shared = shape.iter().filter(|part| is_usual(counts[part])).count();
        share(shared, shape.len() + usual - shared)
    };
    shapes.iter().map(of_one).sum::<f64>() * share(1, shapes.len())
}

/// How many of the items say something of their own, from 0 to 1.
fn variety(items: &[NodeRef<'_>]) -> f64 {
    let texts: HashSet<_> = sample(items).map(|item| dom::start_of_text(item, 200, 300)).collect();
    share(texts.len(), sample(items).count()).sqrt()
}

/// The cheapest selector whose visible matches are just these items, with its cost.
pub fn selector(probe: &Probe<'_>, items: &[NodeRef<'_>], generated: Generated) -> Option<(Selector, u32)> {
    let first = *items.first()?;
    let root = first.tree.root();
    let mut own = shared(items.iter().copied(), generated);
    if first.has_name("tr") {
        own.push(Candidate::new("tr:has(> td)", cost::TAG + 5));
    }
    let parents = shared(items.iter().filter_map(NodeRef::parent), generated);
    let container = container(items)?;
    // A bare tag may be exact on this page only by chance.
    let is_a_name = |it: &&Candidate| it.cost < cost::TAG || (cost::GENERATED..cost::POSITION).contains(&it.cost);
    let mut candidates: Vec<_> = own.iter().filter(is_a_name).cloned().collect();
    for inner in own.iter().take(6) {
        let children: Vec<_> = parents.iter().take(4).map(|parent| parent.then(" > ", inner)).collect();
        for (level, ancestor) in (1..).zip(std::iter::once(container).chain(container.ancestors()).take(8)) {
            let outers = selectors::simple(ancestor, generated).into_iter().filter(|_| ancestor.is_element());
            for mut outer in outers.take(2) {
                outer.cost += level;
                // Any `div` in a container is too many, even where the items have none inside them.
                candidates.extend((inner.cost != cost::ANY_BOX).then(|| outer.then(" ", inner)));
                candidates.extend(children.iter().take(2).map(|child| outer.then(" ", child)));
            }
        }
        candidates.extend(children);
    }
    let mut candidates = selectors::ranked(candidates);
    candidates.truncate(MAX_SELECTORS_TRIED);
    if let Some(path) = selectors::path(root, container) {
        let between = first.ancestors().take_while(|it| it.id != container.id).count();
        let steps = format!("{} > ", " > *".repeat(between));
        candidates.extend(own.iter().map(|inner| path.then(&steps, inner)));
    }
    let is_exact =
        |selector: &Selector| probe.visible(root, selector).iter().map(|it| it.id).eq(items.iter().map(|it| it.id));
    candidates.iter().find_map(|candidate| Some((candidate.parse().filter(is_exact)?, candidate.cost)))
}

/// The selectors that describe every one of these elements.
fn shared<'a>(mut elements: impl Iterator<Item = NodeRef<'a>>, generated: Generated) -> Vec<Candidate> {
    let mut shared = elements.next().map(|first| selectors::simple(first, generated)).unwrap_or_default();
    let mut last = None;
    for element in elements.filter(|it| last.replace(it.id) != Some(it.id)).take(500) {
        let own = selectors::simple(element, generated);
        shared.retain(|candidate| own.iter().any(|it| it.css == candidate.css));
    }
    shared
}

/// The nearest element that holds all the items.
pub fn container<'a>(items: &[NodeRef<'a>]) -> Option<NodeRef<'a>> {
    let around_last: HashSet<_> = items.last()?.ancestors().map(|it| it.id).collect();
    items.first()?.ancestors().find(|it| around_last.contains(&it.id))
}

/// Whether one of two elements is the other, or inside it.
pub fn overlap(one: NodeRef<'_>, other: NodeRef<'_>) -> bool {
    one.id == other.id || one.ancestors().any(|it| it.id == other.id) || other.ancestors().any(|it| it.id == one.id)
}
