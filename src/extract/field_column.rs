//! One field, over all the items of a page. A field with `each` holds a column for each field of its rows.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashSet;
use serde_json::Value;

use super::column::ColumnFacts;
use super::context::PageContext;
use super::field::{self, is_read};
use super::number::NumberContext;
use super::parsed_page::ParsedPage;
use super::scopes::{self, Scope};
use super::select::{Node, TreeCache, elements, json_items};
use super::value::ValueReader;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::parse::tree::NodeRef;
use crate::source::{Each, Field, Rule, Within};

/// How many rows back a map's key is looked for.
const MAX_ROWSPAN: usize = 100;

/// All that reading a field needs to know of its page.
#[derive(Clone, Copy)]
pub struct PageParts<'a> {
    pub rule: &'a Rule,
    pub page: &'a ParsedPage<'a>,
    pub context: &'a PageContext<'a>,
    pub cache: &'a TreeCache,
}

/// Reads one field from each of some items.
pub struct FieldColumn<'a> {
    pub field: &'a Field,
    parts: PageParts<'a>,
    /// The scope of each item, or the one of a page-wide field.
    scopes: Vec<Scope<'a>>,
    page_wide_value: Option<Result<Value, String>>,
    /// Whether a match with no text is null, even if the field is required. That holds in the rows of `each`.
    allows_blank: bool,
    rows: Option<Rows<'a>>,
    numbers: NumberContext<'a>,
    facts: ColumnFacts<'a>,
    /// Hashes of the values that items have shown for it, if it is optional.
    shown: HashSet<u64>,
    /// The values that were passed over because they are hidden.
    hidden: Vec<Value>,
}

/// The rows of a field with `each`, over all items.
struct Rows<'a> {
    nodes: Vec<Node<'a>>,
    /// For each scope, the indexes of its rows, and whether each is read.
    by_scope: Vec<Vec<(usize, bool)>>,
    columns: Vec<FieldColumn<'a>>,
}

impl<'a> FieldColumn<'a> {
    pub fn new(field: &'a Field, items: &[Node<'a>], parts: PageParts<'a>) -> Self {
        let PageParts { page, context, cache, .. } = parts;
        let scopes = scopes::of(field, items, page, context, cache);
        let found = scopes.iter().filter_map(|scope| if let Scope::In(node) = scope { Some(node) } else { None });
        let nodes: Rc<[_]> = found.cloned().collect();
        Self {
            field,
            parts,
            page_wide_value: None,
            allows_blank: false,
            rows: field.each.as_ref().map(|each| Rows::find(field, each, &scopes, parts)),
            scopes,
            facts: ColumnFacts::new(field, nodes.clone(), context, cache),
            numbers: NumberContext::new(page.language(), move || field::texts(field, &nodes, cache)),
            shown: HashSet::default(),
            hidden: Vec::new(),
        }
    }

    /// The value for the item at this index. The error says what is wrong.
    pub fn read(&mut self, index: usize) -> Result<Value, String> {
        if self.field.within == Some(Within::Preset) {
            return Ok(self.parts.page.preset_value(&self.field.name));
        }
        if !scopes::is_page_wide(self.field) {
            return self.read_scope(index);
        }
        let value = self.page_wide_value.take().unwrap_or_else(|| self.read_scope(0));
        self.page_wide_value.insert(value).clone()
    }

    fn read_scope(&mut self, index: usize) -> Result<Value, String> {
        let field = self.field;
        match (self.scopes[index].clone(), &field.each) {
            (Scope::Missing(_), _) if !field.is_required => Ok(Value::Null),
            (Scope::Missing(why) | Scope::Unclear(why), _) => Err(why),
            (Scope::In(_), Some(each)) => self.read_rows(index, each),
            (Scope::In(node), None) => self.read_value(&node),
        }
    }

    fn read_value(&mut self, scope: &Node<'a>) -> Result<Value, String> {
        let field = self.field;
        let PageParts { rule, context, cache, .. } = self.parts;
        let reader = ValueReader { field, context, numbers: &self.numbers, column: &self.facts };
        let mut matches = field::read(&reader, scope, field.hidden.or(rule.hidden), cache)?;
        if self.allows_blank && field.is_required && matches.is_blank() && self.has_only_empty_matches(scope) {
            return Ok(Value::Null);
        }
        let hidden_values = std::mem::take(&mut matches.hidden_values);
        let value = matches.into_value(field)?;
        self.hidden.extend(hidden_values);
        if !field.is_required && !field.is_list {
            self.shown.insert(self.shown.hasher().hash_one(&value));
        }
        Ok(value)
    }

    fn read_match(&self, element: &NodeRef<'_>) -> Result<Value, String> {
        let field = self.field;
        let reader = ValueReader { field, context: self.parts.context, numbers: &self.numbers, column: &self.facts };
        let read = field::read_match(&reader, element, field.hidden.or(self.parts.rule.hidden));
        let value =
            read.and_then(|matches| if matches.is_blank() { Ok(Value::Null) } else { matches.into_value(field) });
        value.map_err(|why| format!("`{}`: {why}", field.name))
    }

    fn has_only_empty_matches(&self, scope: &Node<'a>) -> bool {
        let mut matches = scope.select(&self.field.select, true, self.parts.cache).peekable();
        matches.peek().is_some() && matches.all(|node| node.text().is_none())
    }

    /// The list or the map that the rows in one scope give.
    fn read_rows(&mut self, scope: usize, each: &Each) -> Result<Value, String> {
        let Some(rows) = &mut self.rows else { return Ok(Value::Null) };
        let mut shown = Vec::new();
        let mut hidden = Vec::new();
        for (number, (index, counts)) in (1..).zip(rows.by_scope[scope].clone()) {
            let row = rows.read(index, each, self.parts.cache);
            if counts {
                shown.extend(row.map_err(|why| format!("row {number}, {why}"))?);
            } else if let Ok(row) = row {
                hidden.extend(row);
            }
        }
        if !hidden.is_empty() {
            let shown: HashSet<_> = shown.iter().collect();
            let is_real = |value: &Value| !value.is_null() && !field::has_placeholder(value);
            hidden.retain(|row: &Object| row.values().any(is_real) && !shown.contains(row));
        }
        if shown.is_empty() && self.field.is_required {
            let select = &self.field.select;
            return Err(if hidden.is_empty() {
                format!("{select} matches no row with a value")
            } else {
                format!("{select} matches only what is hidden; to read that, set `hidden = true`")
            });
        }
        self.hidden.extend(hidden.into_iter().map(Value::Object));
        Ok(match each {
            Each::Record(_) => shown.into_iter().map(Value::Object).collect(),
            Each::Entry(_) => as_map(shown),
        })
    }

    pub fn has_kept_fragments(&self) -> bool {
        self.facts.has_kept_fragments()
    }

    /// The omissions for hidden values that were not read.
    pub fn omissions(&self) -> Vec<Omission> {
        let field = self.field;
        let is_decided = field.hidden.or(self.parts.rule.hidden).is_some();
        let (switched_off, lost): (Vec<_>, Vec<_>) =
            self.hidden.iter().partition(|value| is_decided || self.is_switched_off(value));
        let found =
            |value: &Value| format!("field `{}` has the hidden value {}", field.name, clip(&value.to_string(), 60));
        let remedy = "give the field `hidden = true` to read it, or `hidden = false` to leave it out";
        let mut omissions = Vec::new();
        omissions.extend(Omission::of_all(OmissionReason::SwitchedOffValue, &switched_off, |value| found(value)));
        omissions.extend(Omission::of_all(OmissionReason::HiddenValue, &lost, |it| format!("{}; {remedy}", found(it))));
        omissions.extend(self.rows.iter().flat_map(|rows| &rows.columns).flat_map(Self::omissions));
        omissions
    }

    /// Whether a hidden value is one that every item has in its markup: a badge that others show, or a zero.
    fn is_switched_off(&self, value: &Value) -> bool {
        let is_zero = |text: &str| text.contains('0') && !text.contains(|c: char| c.is_numeric() && c != '0');
        let is_zero =
            value.as_f64() == Some(0.0) || value.as_str().is_some_and(|text| text.len() <= 12 && is_zero(text));
        is_zero || self.shown.contains(&self.shown.hasher().hash_one(value))
    }
}

impl<'a> Rows<'a> {
    fn find(field: &'a Field, each: &'a Each, scopes: &[Scope<'a>], parts: PageParts<'a>) -> Self {
        let PageParts { rule, cache, .. } = parts;
        let mut nodes = Vec::new();
        let mut by_scope = Vec::new();
        for scope in scopes {
            let found: Vec<_> = match scope {
                Scope::In(Node::Element(item)) => {
                    let rows: Vec<_> = elements(*item, &field.select, cache).collect();
                    let are_read =
                        cache.classify(item, &rows).into_iter().map(|it| is_read(it, field.hidden.or(rule.hidden)));
                    rows.into_iter().map(Node::Element).zip(are_read).collect()
                }
                Scope::In(Node::Json(item)) => {
                    json_items(&field.select, item).into_iter().map(|row| (row, true)).collect()
                }
                _ => Vec::new(),
            };
            by_scope.push((nodes.len()..).zip(found.iter().map(|(_, counts)| *counts)).collect());
            nodes.extend(found.into_iter().map(|(row, _)| row));
        }
        let column = |field| FieldColumn { allows_blank: true, ..FieldColumn::new(field, &nodes, parts) };
        Self { columns: each.fields().iter().map(column).collect(), nodes, by_scope }
    }

    /// Reads a row as a record, or as maps of one entry each.
    fn read(&mut self, index: usize, each: &Each, cache: &TreeCache) -> Result<Vec<Object>, String> {
        let Each::Entry(pair) = each else { return Ok(vec![self.read_columns(index)?]) };
        // A row that has no place for a value is a heading.
        if self.nodes[index].select(&pair[1].select.of_elements(), true, cache).next().is_none() {
            return Ok(Vec::new());
        }
        let mut entries = Vec::new();
        if let Some(pairs) = self.pairs_of_elements(index, pair, cache) {
            for (key, value) in pairs {
                entries.extend(entry(self.columns[0].read_match(&key)?, self.columns[1].read_match(&value)?)?);
            }
        } else {
            let mut row = self.read_columns(index)?;
            let [key, value] = pair.each_ref().map(|field| row.remove(&field.name).unwrap_or_default());
            entries.extend(entry(key, value)?);
        }
        Ok(entries)
    }

    fn read_columns(&mut self, index: usize) -> Result<Object, String> {
        let mut row = Object::new();
        for column in &mut self.columns {
            let name = &column.field.name;
            row.insert(name.clone(), column.read(index).map_err(|why| format!("`{name}`: {why}"))?);
        }
        Ok(row)
    }

    /// Each value of a row with its key, if it has several of both, or if its key reaches down from an earlier row.
    fn pairs_of_elements(
        &self,
        index: usize,
        [key, value]: &[Field; 2],
        cache: &TreeCache,
    ) -> Option<Vec<(NodeRef<'a>, NodeRef<'a>)>> {
        let shown = |row: &Node<'a>, field: &Field| -> Vec<NodeRef<'a>> {
            let Node::Element(row) = row else { return Vec::new() };
            elements(*row, &field.select, cache).filter(|it| !cache.is_hidden_within(row, it)).collect()
        };
        let keys = shown(&self.nodes[index], key);
        let values = shown(&self.nodes[index], value);
        if keys.is_empty() {
            let rows_above = self.nodes[..index].iter().rev().take(MAX_ROWSPAN);
            let (distance, above) =
                (1..).zip(rows_above).find_map(|(rows, row)| Some((rows, shown(row, key).pop()?)))?;
            let spans = above.attr("rowspan")?.trim().parse::<usize>().ok()?;
            return (spans > distance).then_some(vec![(above, *values.first()?)]);
        }
        if keys.len() == 1 || values.len() <= 1 {
            return None;
        }
        if keys.len() == values.len() {
            return Some(keys.into_iter().zip(values).collect());
        }
        let with_key =
            |value: NodeRef<'a>| Some((keys[keys.partition_point(|key| key.id < value.id).checked_sub(1)?], value));
        values.into_iter().map(with_key).collect()
    }
}

/// A map of one entry, or `None` if both its parts are empty.
fn entry(key: Value, value: Value) -> Result<Option<Object>, String> {
    match key {
        Value::Null if value.is_null() => Ok(None),
        Value::Null => Err(format!("which has the value {}, has no key; narrow `each`", clip(&value.to_string(), 60))),
        Value::String(key) => Ok(Some(Object::from_iter([(key, value)]))),
        key => Ok(Some(Object::from_iter([(key.to_string(), value)]))),
    }
}

/// Joins entries into one map. A key that comes with several different values gets a list of them.
fn as_map(entries: Vec<Object>) -> Value {
    let mut map = Object::new();
    let mut seen = HashSet::default();
    for (key, value) in entries.into_iter().flatten().filter(|entry| seen.insert(entry.clone())) {
        if let Value::Array(values) = map.entry(key).or_insert(Value::Array(Vec::new())) {
            values.push(value);
        }
    }
    for values in map.values_mut().filter(|values| values.get(1).is_none()) {
        *values = values[0].take();
    }
    map.into()
}
