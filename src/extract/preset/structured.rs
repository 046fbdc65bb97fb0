//! What a page says of itself for programs: JSON-LD, microdata and `<meta>` elements.

use serde_json::Value;

use crate::extract::json_in::schema;
use crate::model::failure::Failure;
use crate::model::request_data::Object;
use crate::parse::bounded::{Limits, count_json_values};
use crate::parse::tree::NodeRef;
use crate::parse::{address, dom, script};

/// How deep one microdata item is read inside another.
const MAX_NESTING: usize = 4;
const MAX_PROPERTY_CHARS: usize = 300;
/// The members that hold the things that a page is about. Others, such as `itemListElement`, hold other things.
const CONTAINERS: [&str; 5] = ["@graph", "mainEntity", "mainEntityOfPage", "about", "object"];

pub struct Structured<'a> {
    /// The things that it describes, those in JSON-LD first. Microdata has the shape of JSON-LD.
    things: Vec<Value>,
    /// The name, in lower case, and the content of each `<meta>`.
    metas: Vec<(String, &'a str)>,
    pub title: Option<String>,
}

impl<'a> Structured<'a> {
    pub fn read(root: NodeRef<'a>, limits: Limits) -> Result<Self, Failure> {
        let mut data = Self { things: Vec::new(), metas: Vec::new(), title: None };
        let mut values = 0;
        for element in root.descendants() {
            match element.name() {
                Some("script") if schema::is_json_ld_script(&element) => {
                    let text = element.text();
                    values += count_json_values(text.as_bytes());
                    limits.check_json_values(values)?;
                    for mut document in script::blocks(&text).into_iter().flat_map(|block| block.value) {
                        schema::decode_entities(&mut document);
                        data.add(document);
                    }
                }
                Some("meta") => {
                    let name = ["property", "name", "itemprop"].iter().find_map(|name| element.attr(name));
                    data.metas.extend(name.map(str::to_ascii_lowercase).zip(element.attr("content")));
                }
                Some("title") if element.is_html() && data.title.is_none() => {
                    data.title = Some(dom::collapse_whitespace(&element.text())).filter(|title| !title.is_empty());
                }
                _ => {}
            }
        }
        let is_outermost = |it: &NodeRef<'_>| it.has_attr("itemtype") && !it.has_attr("itemprop");
        for scope in root.descendants().filter(is_outermost) {
            data.add(microdata(scope, 0));
        }
        Ok(data)
    }

    fn add(&mut self, value: Value) {
        match value {
            Value::Array(values) => {
                for value in values {
                    self.add(value);
                }
            }
            Value::Object(mut members) => {
                let inner: Vec<_> = CONTAINERS.iter().filter_map(|name| members.remove(*name)).collect();
                self.things.push(members.into());
                self.add(inner.into());
            }
            _ => {}
        }
    }

    /// The things whose type ends in one of these names.
    pub fn things(&self, types: &[&str]) -> Vec<&Value> {
        let is_wanted = |kind: &Value| kind.as_str().is_some_and(|kind| types.iter().any(|it| ends_in(kind, it)));
        self.things.iter().filter(|thing| all(&thing["@type"]).iter().any(is_wanted)).collect()
    }

    /// The thing that a value refers to by its `@id`, or else the value itself.
    pub fn resolve<'s>(&'s self, value: &'s Value) -> &'s Value {
        let is_a_reference =
            value["@id"].is_string() && value.as_object().is_some_and(|it| it.keys().all(|name| name.starts_with('@')));
        let is_it = |thing: &&Value| is_a_reference && thing["@id"] == value["@id"];
        self.things.iter().take(1000).find(is_it).unwrap_or(value)
    }

    /// The content of the first of these `<meta>` elements that the page has.
    pub fn meta(&self, names: &[&str]) -> Option<String> {
        let contents = names.iter().flat_map(|wanted| self.metas.iter().filter(move |(name, _)| name == wanted));
        contents.map(|(_, content)| dom::collapse_whitespace(content)).find(|content| !content.is_empty())
    }

    /// The name of a person or a brand, which may be text or a thing.
    pub fn name_of(&self, value: &Value) -> Option<String> {
        text(value).or_else(|| text(&self.resolve(value)["name"])).filter(|name| !name.contains("://"))
    }
}

fn ends_in(kind: &str, name: &str) -> bool {
    kind.trim_end_matches('/').to_ascii_lowercase().ends_with(&name.to_ascii_lowercase())
}

/// A member's values. In JSON-LD, one value and a list of one mean the same.
pub fn all(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// A member's first value, as text.
pub fn text(value: &Value) -> Option<String> {
    match all(value).first()? {
        Value::String(text) => Some(dom::collapse_whitespace(text)).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A microdata item as an object, in which each property has a list of values.
fn microdata(scope: NodeRef<'_>, nesting: usize) -> Value {
    let mut item = Object::new();
    item.insert("@type".into(), scope.attr("itemtype").unwrap_or("").trim().into());
    let mut pending: Vec<_> = scope.children_reversed().collect();
    while let Some(node) = pending.pop() {
        let is_a_scope = node.has_attr("itemscope") || node.has_attr("itemtype");
        if let Some(names) = node.attr("itemprop") {
            let value = match (is_a_scope, nesting < MAX_NESTING) {
                (true, true) => microdata(node, nesting + 1),
                (true, false) => Value::Null,
                (false, _) => property(node).into(),
            };
            let name = names.split_whitespace().next().unwrap_or("");
            if let Value::Array(values) = item.entry(name).or_insert(Value::Array(Vec::new())) {
                values.push(value);
            }
        }
        if !is_a_scope {
            pending.extend(node.children_reversed());
        }
    }
    item.into()
}

fn property(element: NodeRef<'_>) -> String {
    let link = || element.attr("href").filter(|_| element.has_name("link"));
    let stated = element.attr("content").or_else(|| element.attr("datetime")).or_else(link).map(String::from);
    stated.or_else(|| address::source(&element)).unwrap_or_else(|| dom::start_of_text(&element, 30, MAX_PROPERTY_CHARS))
}
