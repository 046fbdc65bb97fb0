//! Finding a rule's items on changed pages, and which known record each of them is.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::places;
use crate::extract::{Node, Probe};
use crate::model::request_data::Object;
use crate::parse::tree::NodeId;
use crate::propose::selectors::Generated;
use crate::propose::{json, lists};
use crate::source::{Field, FieldType, Rule, Selector, Within};

/// The fewest known records that a repair must find again.
pub const MIN_KNOWN: usize = 3;
const MAX_SAMPLE: usize = 200;
const MAX_CANDIDATES: usize = 10;

/// The items of one page, each with its known record if it has one.
pub struct PageItems<'a> {
    pub probe: &'a Probe<'a>,
    pub nodes: Vec<Node<'a>>,
    pub known: Vec<Option<&'a Object>>,
}

/// A selector for `items`, and what it gives on each page.
pub struct Listing<'a> {
    pub selector: Selector,
    pub pages: Vec<PageItems<'a>>,
}

/// The known records by the field that identifies them.
pub struct Identities<'a> {
    pub field: &'a Field,
    pub records: HashMap<&'a Value, &'a Object>,
}

/// For each node of a page, the values inside it that identify a record.
type Marks = HashMap<NodeId, Vec<Value>>;

impl<'a> PageItems<'a> {
    /// The rows of a page's tables. Each is known by a cell that has the text which tells the records apart.
    pub fn of_table(probe: &'a Probe<'a>, rule: &Rule, known: &[&'a Object]) -> Self {
        let mut nodes = probe.table_rows();
        nodes.truncate(MAX_SAMPLE);
        let texts_of = |row| probe.cells(row).into_iter().map(|(_, text)| Value::from(text)).collect::<Vec<_>>();
        let texts: Vec<_> = nodes.iter().map(texts_of).collect();
        let names = rule.key.iter().chain(known.first().into_iter().flat_map(|record| record.keys()));
        for records in names.filter_map(|name| by_value(name, known)) {
            let known: Vec<_> =
                texts.iter().map(|row| row.iter().find_map(|text| records.get(text).copied())).collect();
            if count_known(known.iter().copied()) >= MIN_KNOWN {
                return Self { probe, nodes, known };
            }
        }
        Self { probe, nodes: Vec::new(), known: Vec::new() }
    }

    /// What a field's selector is applied to in each item. An item may lack the field's cell or its JSON-LD.
    pub fn scopes(&self, field: &Field) -> Vec<Option<Node<'a>>> {
        match field.within {
            None | Some(Within::Preset) => self.nodes.iter().cloned().map(Some).collect(),
            Some(Within::Column(_) | Within::JsonLd { .. }) => self.probe.scopes(field, &self.nodes),
            Some(Within::Page) => {
                let tree = self.probe.root().filter(|_| field.select.is_html()).map(Node::Element);
                vec![tree.or(self.probe.documents().first().map(Node::Json)); self.nodes.len()]
            }
        }
    }
}

/// The records by their value of one field, if that tells most of them apart.
fn by_value<'a>(name: &str, known: &[&'a Object]) -> Option<HashMap<&'a Value, &'a Object>> {
    let mut records = HashMap::default();
    let mut shared = HashSet::default();
    for record in known {
        let Some(value) = record.get(name).filter(|value| !value.is_null()) else { continue };
        if records.insert(value, *record).is_some_and(|other| other != *record) {
            shared.insert(value);
        }
    }
    records.retain(|value, _| !shared.contains(value));
    (records.len() * 2 > known.len()).then_some(records)
}

impl<'a> Identities<'a> {
    /// One for each field whose known values tell the records apart, those of the key first.
    pub fn all(rule: &'a Rule, known: &[&'a Object]) -> Vec<Self> {
        let is_plain = |field: &&Field| !field.is_collection() && field.within.is_none();
        let is_a_name =
            |field: &&Field| matches!(field.kind, FieldType::Text | FieldType::Url) || rule.key.contains(&field.name);
        let mut all = Vec::new();
        for field in rule.fields.iter().filter(is_plain).filter(is_a_name) {
            if let Some(records) = by_value(&field.name, known) {
                all.push(Self { field, records });
            }
        }
        all.sort_by_key(|it| !rule.key.contains(&it.field.name) && it.field.name != "url");
        all
    }

    fn marks(&self, probe: &Probe<'_>) -> Marks {
        let mut marks = Marks::default();
        let Some(root) = probe.root().filter(|_| probe.documents().is_empty()) else { return marks };
        for place in
            places::find(probe, self.field, &Node::Element(root), false, |value| self.records.contains_key(value))
        {
            for node in place.element.into_iter().flat_map(|it| std::iter::once(it).chain(it.ancestors())) {
                let values = marks.entry(node.id).or_default();
                if values.len() == 2 || values.contains(&place.value) {
                    break;
                }
                values.push(place.value.clone());
            }
        }
        marks
    }

    /// The known record that an item is. It is none if the item shows several.
    fn identify(&self, probe: &Probe<'_>, marks: &Marks, item: &Node<'_>) -> Option<&'a Object> {
        let values: HashSet<_> = match item {
            Node::Element(element) => marks.get(&element.id)?.iter().cloned().collect(),
            _ => places::find(probe, self.field, item, false, |it| self.records.contains_key(it))
                .into_iter()
                .map(|it| it.value)
                .collect(),
        };
        values.iter().next().filter(|_| values.len() == 1).map(|value| self.records[value])
    }
}

impl<'a> Listing<'a> {
    /// How many nodes its first item has.
    pub fn item_size(&self) -> usize {
        match self.pages.iter().find_map(|page| page.nodes.first()) {
            Some(Node::Element(item)) => item.descendants().count(),
            _ => 0,
        }
    }

    /// The first items of each page that has any. They are enough to find selectors, which are then tried on all.
    pub fn into_sample(mut self) -> Vec<PageItems<'a>> {
        self.pages.retain(|page| !page.nodes.is_empty());
        for page in &mut self.pages {
            page.nodes.truncate(MAX_SAMPLE);
            page.known.truncate(MAX_SAMPLE);
        }
        self.pages
    }

    pub fn found(&self) -> usize {
        count_known(self.pages.iter().flat_map(|page| page.known.iter().copied()))
    }

    /// Whether the two select the same things, if perhaps by elements further in or further out.
    fn is_same_list(&self, other: &Self) -> bool {
        let pairs = self.pages.iter().zip(&other.pages);
        pairs.flat_map(|(one, two)| one.nodes.iter().flat_map(|a| two.nodes.iter().take(5).map(move |b| (a, b)))).any(
            |pair| match pair {
                (Node::Element(one), Node::Element(two)) => lists::overlap(*one, *two),
                (Node::Json(one), Node::Json(two)) => std::ptr::eq(*one, *two),
                _ => false,
            },
        )
    }
}

fn count_known<'a>(known: impl Iterator<Item = Option<&'a Object>>) -> usize {
    known.flatten().map(std::ptr::from_ref).collect::<HashSet<_>>().len()
}

/// The selectors that find the most known records, best first. They are grouped by the list that they find.
pub fn candidates<'a>(probes: &'a [Probe<'a>], old: &Selector, identities: &Identities<'a>) -> Vec<Vec<Listing<'a>>> {
    let marks: Vec<_> = probes.iter().map(|probe| identities.marks(probe)).collect();
    let mut selectors = vec![(old.clone(), 0)];
    for (probe, marks) in probes.iter().zip(&marks) {
        selectors.extend(json::arrays(probe.documents()).iter().filter_map(|(path, _)| Some((path.parse().ok()?, 1))));
        let Some(root) = probe.root().filter(|_| old.is_html()) else { continue };
        let found =
            |group: &[_]| count_known(group.iter().map(|it| identities.identify(probe, marks, &Node::Element(*it))));
        let mut groups: Vec<_> = lists::all(root).into_iter().map(|group| (found(&group), group)).collect();
        let most = groups.iter().map(|(found, _)| *found).max().unwrap_or(0);
        groups.retain(|(found, _)| *found == most && most > 0);
        selectors.extend(
            groups
                .iter()
                .take(2 * MAX_CANDIDATES)
                .filter_map(|(_, group)| lists::selector(probe, group, Generated::BeforePositions)),
        );
    }
    selectors.sort_by_key(|(_, cost)| *cost);

    let mut listings: Vec<Listing<'a>> = Vec::new();
    for (selector, _) in selectors {
        if listings.iter().any(|listing| listing.selector == selector) {
            continue;
        }
        let page_items = |(probe, marks): (&'a Probe<'a>, &Marks)| {
            let nodes = probe.items(&selector);
            PageItems {
                probe,
                known: nodes.iter().map(|node| identities.identify(probe, marks, node)).collect(),
                nodes,
            }
        };
        listings.push(Listing { pages: probes.iter().zip(&marks).map(page_items).collect(), selector });
    }
    let most = listings.iter().map(Listing::found).max().unwrap_or(0);
    listings.retain(|listing| listing.found() == most && most >= MIN_KNOWN);
    // A selector that finds more items beside the known ones loses no new item. One that reaches further finds decoys.
    listings.sort_by_cached_key(|listing| {
        let items: usize = listing.pages.iter().map(|page| page.nodes.len()).sum();
        (listing.pages.iter().any(has_decoys), std::cmp::Reverse(items))
    });
    let mut by_list: Vec<Vec<Listing<'a>>> = Vec::new();
    for listing in listings {
        match by_list.iter_mut().find(|alike| alike.iter().any(|other| other.is_same_list(&listing))) {
            Some(alike) => alike.push(listing),
            None => by_list.push(vec![listing]),
        }
    }
    by_list
}

/// Whether some items lie apart from the known ones, or show one of those again.
fn has_decoys(page: &PageItems<'_>) -> bool {
    let element = |node: &Node<'_>| if let Node::Element(element) = node { Some(element.id) } else { None };
    let Some(root) = page.probe.root() else { return false };
    let known: Vec<_> = page
        .nodes
        .iter()
        .zip(&page.known)
        .filter(|(_, known)| known.is_some())
        .filter_map(|(node, _)| element(node))
        .map(|id| root.tree.node(id))
        .collect();
    let Some(container) = lists::container(&known) else { return false };
    let is_outside = |id| !root.tree.node(id).ancestors().any(|it| it.id == container.id);
    known.len() > count_known(page.known.iter().copied()) || page.nodes.iter().filter_map(element).any(is_outside)
}
