//! A page parsed for its rule, whether it is HTML, JSON, JSON inside HTML, or a feed.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;

use serde_json::Value;

use super::checklist::Checklist;
use super::context::PageContext;
use super::json_in::{self, EmbeddedJson, JsonLd};
use super::preset::{self, Reading};
use super::select::{Node, TreeCache, elements, flatten_arrays, json_items, parse_page};
use super::table::Tables;
use crate::model::failure::{Failure, Reason};
use crate::model::omission::Omission;
use crate::model::text::clip;
use crate::parse::media::Media;
use crate::parse::tree::{NodeRef, Tree};
use crate::parse::{dom, feed, json, number};
use crate::source::{Format, Next, Query, Rule, Selector};

/// A parsed page: its HTML tree, its JSON documents, or both.
#[derive(Default)]
pub struct ParsedPage<'h> {
    dom: Option<Tree<'h>>,
    /// The page's JSON documents. With `json_in` there may be several.
    json: Vec<Value>,
    /// What a `json_in` rule takes from those.
    embedded: EmbeddedJson,
    pub json_ld: JsonLd,
    pub tables: Tables,
    /// What the rule's `extract` has read.
    pub preset: Option<Reading>,
    language: OnceCell<Option<String>>,
}

impl<'h> ParsedPage<'h> {
    /// Parses a page in its rule's format, and removes what the rule ignores. `html` is from [`as_html`].
    pub fn read(
        rule: &Rule,
        html: &'h str,
        context: &PageContext<'_>,
        checks: &mut Checklist<'_>,
    ) -> Result<Self, Failure> {
        let mut wrong_format = |reason, detail: String| checks.name_failure(Failure::new(reason, detail), "format");
        let start = || clip(&dom::collapse_whitespace(&clip(context.text, 200)), 60).into_owned();
        let mut parsed = Self::default();
        let limits = context.source.fetch.limits();
        match rule.format {
            Format::Json => limits.check_json(context.text.as_bytes())?,
            Format::Html | Format::JsonIn(_) => {}
            Format::Feed => feed::check_size(context.text, limits)?,
        }
        match &rule.format {
            Format::Html if rule.handler.is_some() && !has_selectors(rule) => {}
            Format::Html | Format::JsonIn(_) => parsed.dom = Some(parse_page(html, rule.selectors(), limits)?),
            Format::Json => match json::whole(context.text) {
                Ok(document) => parsed.json.push(document),
                Err(error) => {
                    let is_cut_off = error.is_eof() && !context.text.trim().is_empty();
                    let reason = if is_cut_off { Reason::Truncated } else { Reason::CheckFailed };
                    return Err(wrong_format(
                        reason,
                        format!("it is not JSON ({}); it starts with \"{}\"", json::describe_error(&error), start()),
                    ));
                }
            },
            Format::Feed => match feed::entries(context.text, context.base, limits) {
                Ok(entries) => parsed.json.push(entries.into()),
                Err(error) => {
                    let detail = format!("it is not a feed ({error}); it starts with \"{}\"", start());
                    return Err(wrong_format(Reason::CheckFailed, detail));
                }
            },
        }
        if let Some(tree) = &mut parsed.dom {
            for ignored in &rule.ignore {
                let found: Vec<_> = elements(tree.root(), ignored, &TreeCache::default()).map(|it| it.id).collect();
                for element in found {
                    tree.detach(element);
                }
            }
        }
        if let Some(tree) = &parsed.dom {
            parsed.json_ld = JsonLd::read(rule, tree.root(), context)?;
            if let Some(tables) = rule.items.as_ref().filter(|_| rule.is_table()) {
                parsed.tables = Tables::read(elements(tree.root(), tables, &TreeCache::default()), limits)?;
            }
        }
        if let Some((preset, root)) = rule.extract.zip(parsed.root()) {
            parsed.preset = Some(preset::read(preset, root, parsed.language().as_deref(), context)?);
        }
        if let Format::JsonIn(holder) = &rule.format {
            let read = json_in::read(rule, &parsed.select(holder), parsed.root(), context);
            (parsed.json, parsed.embedded) =
                read.map_err(|failure| checks.name_failure(failure, &format!("json_in {holder}")))?;
        }
        Ok(parsed)
    }

    /// The blocks of JSON and the rows of tables that were passed over.
    pub fn omissions(&self) -> impl Iterator<Item = &Omission> {
        self.embedded.omissions.iter().chain(&self.tables.omissions)
    }

    pub fn preset_value(&self, name: &str) -> Value {
        self.preset.iter().flatten().find_map(|values| values.get(name).cloned()).unwrap_or_default()
    }

    /// The page's tree, if it is HTML.
    pub fn root(&self) -> Option<NodeRef<'_>> {
        self.dom.as_ref().map(Tree::root)
    }

    pub fn documents(&self) -> &[Value] {
        &self.json
    }

    /// The language that the page declares.
    pub fn language(&self) -> Option<String> {
        self.language.get_or_init(|| self.find_language()).clone()
    }

    fn find_language(&self) -> Option<String> {
        let html = self.root()?.first_element_child()?;
        let names_language = |it: &NodeRef<'_>| {
            it.has_name("meta")
                && it.attr("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("content-language"))
        };
        let in_meta = || html.descendants().find(names_language)?.attr("content");
        html.attr("lang").or_else(|| html.attr("xml:lang")).or_else(in_meta).map(String::from)
    }

    /// The page's JSON documents, or else the top of its tree.
    pub fn roots(&self, json: bool) -> Vec<Node<'_>> {
        if json {
            self.json.iter().map(Node::Json).collect()
        } else {
            self.dom.iter().map(|dom| Node::Element(dom.root())).collect()
        }
    }

    fn find(&self, selector: &Selector, with_hidden: bool) -> Vec<Node<'_>> {
        let cache = TreeCache::default();
        self.roots(selector.is_json()).iter().flat_map(|root| root.select(selector, with_hidden, &cache)).collect()
    }

    /// Whether any match passes a test. It searches no further than the first that does.
    fn any(&self, selector: &Selector, with_hidden: bool, test: impl Fn(Node<'_>) -> bool) -> bool {
        let cache = TreeCache::default();
        self.roots(selector.is_json()).iter().any(|root| root.select(selector, with_hidden, &cache).any(&test))
    }

    /// Every match, hidden or not.
    pub fn select(&self, selector: &Selector) -> Vec<Node<'_>> {
        self.find(selector, true)
    }

    pub fn visible(&self, selector: &Selector) -> Vec<Node<'_>> {
        self.find(selector, false)
    }

    pub fn has(&self, selector: &Selector) -> bool {
        // In JSON, `false` is a value that is there. From XPath, it says that something is not.
        let is_there = |node: Node<'_>| match node {
            Node::Json(Value::Bool(false)) => selector.is_json(),
            node => !matches!(node, Node::Json(Value::Null)),
        };
        self.any(selector, true, is_there)
    }

    /// Whether a selector has a visible match that is neither null nor `false`. Only that counts as proof, as for
    /// `empty`.
    pub fn shows(&self, selector: &Selector) -> bool {
        self.any(selector, false, |node| !matches!(node, Node::Json(Value::Null | Value::Bool(false))))
    }

    /// The items of a rule that has no CSS selector for them.
    pub fn items(&self, rule: &Rule) -> Vec<Node<'_>> {
        let roots = self.roots(rule.format != Format::Html);
        match (&rule.items, &self.embedded.record) {
            (Some(items), _) if matches!(rule.format, Format::JsonIn(_)) => json_in::items(rule, items, &self.json),
            (Some(items), _) => self.json.iter().flat_map(|root| json_items(items, root)).collect(),
            (None, _) if rule.format == Format::Feed => flatten_arrays(roots),
            (None, Some(record)) => vec![Node::Json(record)],
            (None, None) => roots.into_iter().take(1).collect(),
        }
    }

    /// Whether a page without items only means that its listing has ended. That holds after the first page, if the
    /// array of items is there and empty, or if the page was asked for only to make sure.
    pub fn is_past_the_end(&self, rule: &Rule, context: &PageContext<'_>) -> bool {
        let Some(pagination) = &context.meta.pagination else { return false };
        let is_counter = matches!(rule.next, Some(Next::Counter { .. }));
        if pagination.may_find_nothing(is_counter) || rule.format == Format::Feed {
            return true;
        }
        let Some(items) = rule.items.as_ref().filter(|items| items.is_json()) else { return false };
        let array = items.array().unwrap_or_else(|| items.clone());
        self.select(&array).iter().any(|node| matches!(node, Node::Json(Value::Array(values)) if values.is_empty()))
    }

    /// The visible matches. In JSON they are only those nearest to the rule's items, and not in them. Each item may
    /// hold a listing with its own `pageInfo`, and so may another part of the reply.
    pub fn outermost(&self, selector: &Selector, rule: &Rule) -> Vec<Node<'_>> {
        let Query::Json(path) = &selector.query else { return self.visible(selector) };
        let found: Vec<_> = self.json.iter().flat_map(|document| path.query_located(document)).collect();
        let items_at = if found.len() > 1 { self.pointer_to_items(rule) } else { String::new() };
        let distance = |pointer: String| {
            let shared = pointer.split('/').zip(items_at.split('/')).take_while(|(one, other)| one == other).count();
            (pointer.starts_with(&format!("{items_at}/")), Reverse(shared), pointer.matches('/').count())
        };
        let distances: Vec<_> = found.iter().map(|node| distance(node.location().to_json_pointer())).collect();
        let least = distances.iter().min();
        let nearest = found.iter().zip(&distances).filter(|(_, distance)| Some(*distance) == least);
        nearest.map(|(node, _)| Node::Json(node.node())).collect()
    }

    /// The JSON pointer to the array of a rule's items. It is empty if there is none.
    fn pointer_to_items(&self, rule: &Rule) -> String {
        let Some(items) = &rule.items else { return String::new() };
        let Query::Json(path) = items.array().unwrap_or_else(|| items.clone()).query else { return String::new() };
        let found = self.json.iter().find_map(|document| path.query_located(document).into_iter().next());
        let pointer = found.map(|node| node.location().to_json_pointer()).unwrap_or_default();
        let steps = pointer.split('/').take_while(|step| step.parse::<usize>().is_err());
        steps.collect::<Vec<_>>().join("/")
    }

    /// The cursor for the next page. It may be any JSON, such as the last item's sort values, unless that is empty or
    /// false.
    pub fn cursor(&self, selector: &Selector, rule: &Rule) -> Option<Value> {
        self.outermost(selector, rule).iter().find_map(|node| match node {
            Node::Json(Value::Bool(false)) => None,
            Node::Json(cursor @ Value::Array(values)) => (!values.is_empty()).then(|| (*cursor).clone()),
            Node::Json(cursor @ Value::Object(members)) => (!members.is_empty()).then(|| (*cursor).clone()),
            Node::Json(cursor) => node.text().map(|_| (*cursor).clone()),
            _ => node.text().map(Value::from),
        })
    }

    /// The listing's total, and whether it is only rough, as in "about 50".
    pub fn total(&self, selector: &Selector) -> Option<(u64, bool)> {
        let mut texts = self.visible(selector).into_iter().filter_map(|node| node.text());
        texts.find_map(|text| Some((number::largest(&text)?, number::is_rough(&text))))
    }

    /// The address of each match, with the element or the JSON object that it is in. Hidden ones count, since a menu is
    /// often hidden until it is opened.
    pub fn links(&self, selector: &Selector) -> Vec<(String, Node<'_>)> {
        let Query::Json(path) = &selector.query else {
            let href = |node: &Node<'_>| match node {
                Node::Element(element) => Node::taken_from(*element, &selector.take)?.href(),
                node => node.href(),
            };
            let found = self.select(&selector.of_elements());
            return found.into_iter().filter_map(|node| Some((href(&node)?, node))).collect();
        };
        let mut links = Vec::new();
        for document in &self.json {
            for found in path.query_located(document) {
                let owner = Node::Json(object_around(document, &found.location().to_json_pointer()));
                let hrefs = flatten_arrays(vec![Node::Json(found.node())]);
                links.extend(hrefs.iter().filter_map(Node::href).map(|href| (href, owner.clone())));
            }
        }
        links
    }
}

/// The nearest object around the value at a JSON pointer.
fn object_around<'a>(document: &'a Value, pointer: &str) -> &'a Value {
    let mut outwards = pointer.rmatch_indices('/').filter_map(|(at, _)| document.pointer(&pointer[..at]));
    outwards.find(|value| value.is_object()).unwrap_or(document)
}

/// The page's text in a form that an HTML parser reads rightly, which XHTML is not.
pub fn as_html<'a>(rule: &Rule, context: &PageContext<'a>) -> Cow<'a, str> {
    let is_markup = matches!(rule.format, Format::Html | Format::JsonIn(_));
    if is_markup && Media::of(context.content_type) == Media::Xhtml {
        dom::xhtml_as_html(context.text)
    } else {
        context.text.into()
    }
}

fn has_selectors(rule: &Rule) -> bool {
    !rule.require.is_empty()
        || !rule.forbid.is_empty()
        || !rule.links.is_empty()
        || rule.next.is_some()
        || rule.empty.is_some()
        || rule.last.is_some()
        || rule.total.is_some()
}
