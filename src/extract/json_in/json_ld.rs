//! A field's `json_ld`: finding the node of one type among all of a page's JSON-LD.

use std::cell::{Cell, OnceCell};
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use serde_json::{Value, json};

use super::choice::{are_different_variants, heading, is_about_page, is_like_heading, is_same_thing, words};
use super::lookup::{find, start_of};
use super::schema;
use crate::extract::context::PageContext;
use crate::model::failure::Failure;
use crate::parse::bounded::count_json_values;
use crate::parse::script;
use crate::parse::tree::{NodeId, NodeRef};
use crate::source::{Field, Rule, Within};

/// How many references in a row are followed, such as from a product to its offer and on to the seller.
const MAX_REFERENCES: usize = 3;
/// The members that hold other things than the one that a page is about.
const RELATIONS: [&str; 5] =
    ["isRelatedTo", "isSimilarTo", "isAccessoryOrSparePartFor", "isConsumableFor", "itemListElement"];

/// A step of a path that picks from a list.
static INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[\s*[-:\d]").unwrap());

/// The nodes of the types that a rule asks for, by the script that they are in.
#[derive(Default)]
pub struct JsonLd {
    nodes: HashMap<NodeId, Vec<TypedNode>>,
    /// The text of each block that cannot be read.
    broken: HashMap<NodeId, Vec<String>>,
    heading: Option<String>,
}

/// Where a node is in its block.
#[derive(Clone, Copy, Default)]
struct Nesting {
    /// How many other typed nodes it is inside.
    depth: usize,
    /// Whether it is under one of [`RELATIONS`].
    is_related: bool,
}

struct TypedNode {
    nesting: Nesting,
    /// With each `{"@id": …}` replaced by the node that it refers to.
    value: Value,
    /// The same, with each list of one object replaced by the object. In JSON-LD the two mean the same.
    unwrapped: Value,
    /// The same, with each list of objects replaced by its first. It is made when a field needs it.
    firsts: OnceCell<Value>,
}

impl JsonLd {
    pub fn read(rule: &Rule, page: NodeRef<'_>, context: &PageContext<'_>) -> Result<Self, Failure> {
        let kinds: Vec<_> = rule.all_fields().filter_map(kind_of).collect();
        let mut json_ld = Self::default();
        if kinds.is_empty() {
            return Ok(json_ld);
        }
        let limits = context.source.fetch.limits();
        let mut documents = Vec::new();
        let mut values = 0;
        for script in page.descendants().filter(schema::is_json_ld_script) {
            let text = script.text();
            values += count_json_values(text.as_bytes());
            limits.check_json_values(values)?;
            for block in script::blocks(&text) {
                match block.value {
                    Ok(mut document) => {
                        schema::decode_entities(&mut document);
                        documents.push((script.id, document));
                    }
                    Err(text) => json_ld.broken.entry(script.id).or_default().push(text),
                }
            }
        }

        let mut objects = Vec::new();
        for (script, document) in &documents {
            for_each_object(document, Nesting::default(), &mut |object, nesting| {
                objects.push((*script, object, nesting));
            });
        }
        let described = objects.iter().rev().filter(|(_, object, _)| !is_reference(object));
        let by_id = described.filter_map(|&(_, object, _)| Some((object.get("@id")?.as_str()?, object))).collect();
        let copier = Copier { by_id, size: Cell::new(0), max_size: limits.nodes() };
        for (script, object, nesting) in objects {
            if !is_reference(object) && kinds.iter().any(|kind| schema::has_type(object, kind)) {
                let [value, unwrapped] = [false, true].map(|unwraps| copier.copy(object, MAX_REFERENCES, unwraps));
                limits.check_json_values(copier.size.get())?;
                let node = TypedNode { nesting, value, unwrapped, firsts: OnceCell::new() };
                json_ld.nodes.entry(script).or_default().push(node);
            }
        }
        json_ld.heading = heading(page);
        Ok(json_ld)
    }

    /// The node in `scope` to read a field from, if there is one of this type. The error says why none can be chosen.
    pub fn find(
        &self,
        kind: &str,
        field: &Field,
        scope: NodeRef<'_>,
        context: &PageContext<'_>,
    ) -> Result<Option<&Value>, String> {
        let scripts: Vec<_> = scope.descendants().filter(schema::is_json_ld_script).map(|script| script.id).collect();
        let all = scripts.iter().filter_map(|script| self.nodes.get(script)).flatten();
        let mut nodes: Vec<_> = all.filter(|node| schema::has_type(&node.value, kind)).collect();

        let heading_words = words(self.heading.as_deref().unwrap_or(""));
        let is_subject = |node: &TypedNode| is_about_page(&node.unwrapped, self.heading.as_deref(), context);
        let rank =
            |node: &TypedNode| (!is_subject(node), !is_like_heading(&node.value, &heading_words), node.nesting.depth);
        let best = nodes.iter().copied().min_by_key(|node| rank(node));
        let mut broken = scripts.iter().filter_map(|script| self.broken.get(script)).flatten();
        if let Some(text) = broken.find(|text| text.contains(kind))
            && !best.is_some_and(|node| is_subject(node) && node.value_for(field).is_some())
        {
            return Err(format!("its {kind} may be in JSON-LD that cannot be read: {}", start_of(text)));
        }
        let Some(best) = best else { return Ok(None) };
        let is_tied_to_the_page = is_subject(best) || is_like_heading(&best.value, &heading_words);
        if scope.parent().is_none()
            && !is_tied_to_the_page
            && best.is_about_another_page(self.heading.as_deref(), context)
        {
            return Err(format!(
                "its {kind} in JSON-LD is about something else: {}",
                start_of(&best.value.to_string())
            ));
        }

        let is_a_rival = |node: &&&TypedNode| rank(node) == rank(best) && !is_same_thing(&best.value, &node.value);
        if let Some(rival) = nodes.iter().filter(is_a_rival).find(|it| it.value_for(field) != best.value_for(field)) {
            let [one, other] =
                [best, rival].map(|node| start_of(&node.value_for(field).unwrap_or(&Value::Null).to_string()));
            return Err(format!(
                "two nodes of type {kind} fit equally well, and give {one} and {other}; select from the node around \
                 them, or take each with `json_in` and `items`"
            ));
        }
        // A review widget often describes the same product, with what the shop's own block lacks.
        nodes.retain(|node| {
            is_same_thing(&best.value, &node.value) && !are_different_variants(&best.value, &node.value)
        });
        let mut spellings = std::iter::once(best).chain(nodes).flat_map(|node| [&node.value, &node.unwrapped]);
        match spellings.find(|value| find(field, value).is_some()) {
            Some(value) => Ok(Some(value)),
            None => best.through_lists(kind, field).map(Some),
        }
    }
}

impl TypedNode {
    /// Whether it is a named thing that the page only refers to. The caller has found that its name is not the page's.
    fn is_about_another_page(&self, heading: Option<&str>, context: &PageContext<'_>) -> bool {
        let url = self.value["url"].as_str().and_then(|url| context.resolve(url));
        let is_elsewhere = url.is_some_and(|url| url.path() != context.url.path());
        let has_other_name = heading.is_some_and(|heading| {
            self.value["name"].as_str().is_some_and(|name| words(&name.to_lowercase()).is_disjoint(&words(heading)))
        });
        self.nesting.is_related && self.value["name"].is_string()
            || is_elsewhere && has_other_name && schema::has_type(&self.value, "Product")
    }

    /// The node for a path that may lead through a list, as `$.offers.price` does if there are several offers. They
    /// must all give the same value.
    fn through_lists(&self, kind: &str, field: &Field) -> Result<&Value, String> {
        let path = field.select.as_str();
        let has_only_names = !path.contains(['*', '?']) && !path.contains("..") && !INDEX.is_match(path);
        let names = field.select.member_names();
        let values = if has_only_names { values_through_lists(&self.value, &names) } else { Vec::new() };
        let Some(first) = values.iter().find(|value| !value.is_null()) else { return Ok(&self.value) };
        let other = values.iter().find(|value| !is_same_value(value, first));
        if other.is_some() || field.is_collection() {
            let [first, other] =
                [Some(first), other.or(values.last())].map(|value| start_of(&json!(value).to_string()));
            return Err(format!(
                "its {kind} has several values for {}, such as {first} and {other}; to take each, write `[*]` after the \
                 name of the list, in a field with `all = true`",
                field.select
            ));
        }
        Ok(self.firsts.get_or_init(|| with_firsts_only(&self.value)))
    }

    fn value_for(&self, field: &Field) -> Option<&Value> {
        find(field, &self.value).or_else(|| find(field, &self.unwrapped))
    }
}

/// What these members lead to, with each list on the way entered. It is null where one is missing.
fn values_through_lists<'a>(value: &'a Value, names: &[&str]) -> Vec<&'a Value> {
    match (value, names) {
        (_, []) => vec![value],
        (Value::Array(values), _) => values.iter().flat_map(|value| values_through_lists(value, names)).collect(),
        (_, [name, rest @ ..]) => values_through_lists(&value[name], rest),
    }
}

/// Whether two values are equal, or are one number that is written in two ways.
fn is_same_value(one: &Value, other: &Value) -> bool {
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    one == other || number(one).is_some_and(|one| Some(one) == number(other))
}

fn with_firsts_only(value: &Value) -> Value {
    match value {
        Value::Array(values) if values.first().is_some_and(Value::is_object) => with_firsts_only(&values[0]),
        Value::Object(members) => members.iter().map(|(name, value)| (name.clone(), with_firsts_only(value))).collect(),
        other => other.clone(),
    }
}

fn kind_of(field: &Field) -> Option<&str> {
    if let Some(Within::JsonLd { kind, .. }) = &field.within { Some(kind) } else { None }
}

/// Calls `visit` for each object in `value`, with where it is.
fn for_each_object<'a>(value: &'a Value, nesting: Nesting, visit: &mut impl FnMut(&'a Value, Nesting)) {
    match value {
        Value::Array(values) => {
            for value in values {
                for_each_object(value, nesting, visit);
            }
        }
        Value::Object(members) => {
            visit(value, nesting);
            let depth = nesting.depth + usize::from(members.contains_key("@type"));
            for (name, member) in members {
                let is_related = nesting.is_related || RELATIONS.contains(&name.as_str());
                for_each_object(member, Nesting { depth, is_related }, visit);
            }
        }
        _ => {}
    }
}

/// Whether an object only names a node that is described elsewhere.
fn is_reference(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|members| members.contains_key("@id") && members.keys().all(|name| name.starts_with('@')))
}

/// Copies nodes with their references resolved. References can multiply a node, so it stops at `max_size`.
struct Copier<'a> {
    by_id: HashMap<&'a str, &'a Value>,
    /// The values copied so far. Long text counts as several.
    size: Cell<usize>,
    max_size: usize,
}

impl Copier<'_> {
    fn copy(&self, value: &Value, references: usize, unwraps: bool) -> Value {
        let names = value.as_object().into_iter().flat_map(|members| members.keys()).map(String::len);
        let bytes = names.sum::<usize>() + value.as_str().map_or(0, str::len);
        self.size.set(self.size.get() + 1 + bytes / 100);
        let referred = value.get("@id").and_then(Value::as_str).and_then(|id| self.by_id.get(id));
        match (value, referred) {
            _ if self.size.get() > self.max_size => Value::Null,
            (_, Some(node)) if references > 0 && is_reference(value) => self.copy(node, references - 1, unwraps),
            (Value::Array(values), _) => match values.as_slice() {
                [only @ Value::Object(_)] if unwraps => self.copy(only, references, unwraps),
                values => values.iter().map(|value| self.copy(value, references, unwraps)).collect(),
            },
            (Value::Object(members), _) => {
                members.iter().map(|(name, value)| (name.clone(), self.copy(value, references, unwraps))).collect()
            }
            (scalar, _) => scalar.clone(),
        }
    }
}
