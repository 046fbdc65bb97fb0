//! Proposing a rule for JSON, whether it is a whole response or is in a page's script.

use serde_json::Value;

use super::selectors::{self, Generated};
use super::{names, types};
use crate::extract::{Node, Position, Probe};
use crate::model::request_data::Object;
use crate::parse::script;
use crate::parse::tree::NodeRef;
use crate::source::{Field, FieldType, Next, Selector, Slot};

const MAX_ARRAYS: usize = 200;
const MAX_FIELDS: usize = 30;
const MAX_LEAVES: usize = 2000;
const MAX_PATH_BYTES: usize = 300;
const MAX_SCRIPTS: usize = 100;
const TOTALS: [&str; 9] = [
    "total",
    "totalcount",
    "totalresults",
    "totalelements",
    "totalitems",
    "totalrecords",
    "nbhits",
    "numfound",
    "count",
];
const PAGED: [&str; 8] =
    ["hasmore", "hasnext", "hasnextpage", "totalpages", "pagecount", "lastpage", "nbpages", "pages"];

/// A value that holds no objects, and the names of the members that lead to it.
pub struct Leaf<'a> {
    pub names: Vec<&'a str>,
    pub path: String,
    pub value: &'a Value,
}

fn step(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { format!(".{name}") } else { format!("[{}]", Value::from(name)) }
}

/// The first members of an object, without those whose path would be too long for a selector.
fn within_reach<'a>(
    path: &str,
    members: &'a Object,
) -> impl DoubleEndedIterator<Item = (&'a String, &'a Value)> + use<'a> {
    let room = MAX_PATH_BYTES.saturating_sub(path.len());
    members.iter().take(MAX_LEAVES).filter(move |(name, _)| name.len() < room)
}

/// The path of each array of objects, with its elements. The one that holds the most data is first.
pub fn arrays(documents: &[Value]) -> Vec<(String, &[Value])> {
    let mut found = Vec::new();
    let mut pending: Vec<_> = documents.iter().map(|document| ("$".to_owned(), document)).collect();
    while let Some((path, value)) = pending.pop().filter(|_| found.len() < MAX_ARRAYS) {
        match value {
            Value::Array(values) if values.first().is_some_and(Value::is_object) => {
                found.push((format!("{path}[*]"), &values[..]));
                pending.extend((values.len() == 1).then(|| (format!("{path}[0]"), &values[0])));
            }
            Value::Object(members) => {
                let inner = within_reach(&path, members).filter(|(_, member)| member.is_object() || member.is_array());
                pending.extend(inner.map(|(name, member)| (path.clone() + &step(name), member)));
            }
            _ => {}
        }
    }
    found.sort_by_cached_key(|(_, values)| std::cmp::Reverse(values.len() * leaves(&values[0], false).len().min(10)));
    found
}

/// The leaves of a value, in order. With `enters_lists`, those of the first object in each list are among them.
pub fn leaves(value: &Value, enters_lists: bool) -> Vec<Leaf<'_>> {
    let mut found = Vec::new();
    let mut pending = vec![Leaf { names: Vec::new(), path: "$".into(), value }];
    while let Some(Leaf { names, path, value }) = pending.pop().filter(|_| found.len() < MAX_LEAVES) {
        match value {
            Value::Object(members) => pending.extend(within_reach(&path, members).rev().map(|(name, value)| Leaf {
                names: [&names[..], &[name]].concat(),
                path: path.clone() + &step(name),
                value,
            })),
            Value::Array(values) if values.first().is_some_and(Value::is_object) => {
                pending.extend(enters_lists.then(|| Leaf { names, path: path + "[0]", value: &values[0] }));
            }
            _ => found.push(Leaf { names, path, value }),
        }
    }
    found
}

/// A typed field for each member that the items have.
pub fn fields(probe: &Probe<'_>, items: &[Node<'_>]) -> Vec<Field> {
    let objects =
        items.iter().take(100).filter_map(|item| if let Node::Json(value) = item { Some(*value) } else { None });
    let mut paths = Vec::new();
    let mut fields: Vec<Field> = Vec::new();
    for leaf in objects.flat_map(|object| leaves(object, false)) {
        let is_bookkeeping = leaf.names.iter().any(|name| name.starts_with('@') || name.starts_with("__"));
        if leaf.value.is_null() || is_bookkeeping || fields.len() == MAX_FIELDS || paths.contains(&leaf.path) {
            continue;
        }
        let inner = leaf
            .names
            .iter()
            .skip_while(|name| matches!(**name, "node" | "item" | "attributes" | "data" | "_source" | "offers"));
        let name = names::from_label(&inner.copied().collect::<Vec<_>>().join(" ")).unwrap_or("value".into());
        fields.extend(field(probe, &names::unused(&name, &fields), &leaf, items));
        paths.push(leaf.path);
    }
    fields
}

pub fn field(probe: &Probe<'_>, name: &str, leaf: &Leaf<'_>, items: &[Node<'_>]) -> Option<Field> {
    let text = Field { is_list: leaf.value.is_array(), ..Field::text(name, leaf.path.parse().ok()?) };
    let is_an_address =
        |text: &str| text.starts_with("http://") || text.starts_with("https://") || text.starts_with('/');
    let may_have_fractions = ["price", "amount", "cost", "rating", "score"].iter().any(|word| name.contains(word));
    let kinds: &[_] = match leaf.value {
        Value::Bool(_) => &[FieldType::Bool],
        Value::Number(number) if number.is_f64() || may_have_fractions => &[FieldType::Number],
        Value::Number(_) => &[FieldType::Integer, FieldType::Number],
        Value::String(text) if is_an_address(text) => &[FieldType::Url],
        _ => &[],
    };
    let mut candidates: Vec<_> = kinds.iter().map(|&kind| Field { kind, ..text.clone() }).collect();
    candidates.extend(leaf.value.is_string().then(|| types::infer_type(probe, text.clone(), items)));
    candidates.extend([text.clone(), Field { kind: FieldType::Json, is_list: false, ..text }]);
    let mut variants = candidates.into_iter().flat_map(|field| [field.clone(), Field { is_required: false, ..field }]);
    variants.find(|field| probe.values(field, items).iter().all(Result::is_ok))
}

fn plain_name(leaf: &Leaf<'_>) -> String {
    names::words(leaf.names.last().unwrap_or(&"")).concat()
}

/// The selector of the listing's total, and that number.
pub fn total(documents: &[Value], count: usize) -> Option<(Selector, u64)> {
    let leaves: Vec<_> = documents.iter().flat_map(|document| leaves(document, false)).collect();
    TOTALS.iter().find_map(|name| {
        let leaf = leaves.iter().find(|leaf| plain_name(leaf) == *name)?;
        // A `count` that is no larger than the page may count only the page.
        let total = leaf.value.as_u64().filter(|&total| total >= count as u64 + u64::from(*name == "count"))?;
        Some((leaf.path.parse().ok()?, total))
    })
}

/// The way to the next page. The name of a cursor's or a counter's parameter is only the usual one for it.
pub fn next(probe: &Probe<'_>, count: usize) -> Option<Next> {
    let leaves: Vec<_> = probe.documents().iter().flat_map(|document| leaves(document, false)).collect();
    let is_set = |value: &Value| {
        value.as_str().is_some_and(|text| !text.is_empty()) || value.as_u64().is_some_and(|number| number > 0)
    };
    let leads_on = |leaf: &&Leaf<'_>| {
        let is_named = leaf.names.iter().any(|name| name.to_lowercase().contains("next"))
            || ["endcursor", "after", "cursor"].contains(&&*plain_name(leaf));
        is_named && is_set(leaf.value)
    };
    let is_a_link =
        |leaf: &&Leaf<'_>| leaf.value.as_str().is_some_and(|text| text.starts_with(['/', '?']) || text.contains("://"));
    if let Some(link) = leaves.iter().filter(leads_on).find(is_a_link) {
        return Some(Next::Link(link.path.parse().ok()?));
    }
    if let Some(cursor) = leaves.iter().find(leads_on) {
        let name = *cursor.names.last()?;
        let parameter = match (&*plain_name(cursor), name.strip_prefix("next")) {
            ("endcursor", _) => "after".into(),
            ("next", _) => if cursor.value.is_number() { "page" } else { "cursor" }.into(),
            (_, Some(rest)) => {
                let mut letters = rest.trim_start_matches(['_', '-']).chars();
                letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
            }
            _ => name.to_owned(),
        };
        return Some(Next::Cursor { slot: Slot::Param(parameter), from: cursor.path.parse().ok()? });
    }
    let position = Position::of(probe.page.url.as_url()).filter(|it| !it.is_offset);
    let mut parameters = probe.page.url.as_url().query_pairs().map(|(name, _)| name);
    if let Some((name, position)) = parameters.find(|name| Position::is_page_parameter(name)).zip(position) {
        return Some(Next::Counter { slot: Slot::Param(name.into()), first: position.number.min(1), step: 1 });
    }
    let says_more = |leaf: &Leaf<'_>| {
        PAGED.contains(&&*plain_name(leaf))
            && (*leaf.value == true || leaf.value.as_u64().is_some_and(|pages| pages > 1))
    };
    let has_more =
        leaves.iter().any(says_more) || total(probe.documents(), count).is_some_and(|(_, total)| total > count as u64);
    let in_url: Vec<_> = probe.page.url.as_url().query_pairs().map(|(name, _)| name.into_owned()).collect();
    let is_used =
        |name: &&str| in_url.iter().any(|it| it == name) || leaves.iter().any(|leaf| plain_name(leaf) == *name);
    let page = leaves.iter().find(|leaf| plain_name(leaf) == "page").and_then(|leaf| leaf.value.as_i64());
    let has_more = has_more || Position::of(probe.page.url.as_url()).is_some();
    has_more.then(|| match ["offset", "skip", "start"].into_iter().find(is_used).filter(|_| page.is_none()) {
        Some(name) => Next::Counter { slot: Slot::Param(name.into()), first: 0, step: count.try_into().unwrap_or(1) },
        None => Next::Counter { slot: Slot::Param("page".into()), first: page.unwrap_or(1).clamp(0, 1), step: 1 },
    })
}

/// A selector for each script that holds JSON.
pub fn scripts(root: NodeRef<'_>) -> Vec<Selector> {
    let mut found = Vec::new();
    for element in root.descendants().filter(|it| it.has_name("script")).take(MAX_SCRIPTS) {
        let blocks = script::blocks(&element.text());
        let Some(block) = blocks
            .iter()
            .filter(|block| block.value.is_ok())
            .max_by_key(|it| it.value.as_ref().map_or(0, |value| value.to_string().len()))
        else {
            continue;
        };
        let by_id = selectors::simple(element, Generated::Never)
            .into_iter()
            .find(|it| it.css.starts_with('#'))
            .map(|it| it.css);
        let by_type = || {
            Some(format!("[type={}]", selectors::string(element.attr("type").filter(|kind| kind.contains("json"))?)))
        };
        let by_variable = || Some(format!(":contains({})", selectors::string(block.variable.as_ref()?)));
        let selector = by_id.or_else(by_type).or_else(by_variable).and_then(|css| format!("script{css}").parse().ok());
        found.extend(selector.filter(|selector| !found.contains(selector)));
    }
    found
}
