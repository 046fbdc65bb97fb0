//! Proposing the fields of a list's items.

use foldhash::HashSet;
use serde_json::Value;

use super::parts::{Content, NOT_STRUCK_OUT, Part, Parts, is_a_heading};
use super::{lists, names, types};
use crate::extract::{Node, Probe, is_former_price, is_labelled_as_former};
use crate::parse::tree::NodeRef;
use crate::source::{Field, FieldType};

const MAX_FIELDS: usize = 14;
/// The names that come first, in this order.
const MAIN_FIELDS: [&str; 5] = ["title", "url", "price", "date", "image"];

/// A field that has yet to be named.
struct Column<'a> {
    field: Field,
    part: &'a Part<'a>,
    /// The part's element in the first item that has it, and that item.
    element: NodeRef<'a>,
    item: NodeRef<'a>,
    texts: Vec<String>,
    distinct: usize,
}

pub fn propose(probe: &Probe<'_>, items: &[NodeRef<'_>]) -> Vec<Field> {
    let nodes: Vec<_> = items.iter().copied().map(Node::Element).collect();
    let parts = Parts::of(items);
    let is_common = |part: &&Part<'_>| part.count() >= 2 || part.first().is_some_and(is_former_price);
    let columns: Vec<_> =
        parts.all.iter().filter(is_common).filter_map(|part| column(probe, &parts, part, items, &nodes)).collect();
    let title = title(&columns, items.len());
    let link = link(&columns, title);

    let mut fields: Vec<Field> = Vec::new();
    let mut seen = HashSet::default();
    let is = |column: &Column<'_>, other: Option<&Column<'_>>| other.is_some_and(|other| std::ptr::eq(column, other));
    let others = columns.iter().filter(|column| !is(column, title) && column.part.content != Content::Link);
    for column in title.into_iter().chain(link).chain(others) {
        let name = match column.part.content {
            Content::Link => "url".into(),
            Content::Picture if fields.iter().any(|field| field.name == "image") || column.distinct == 1 => continue,
            Content::Picture => "image".into(),
            _ if is(column, title) => "title".into(),
            _ if is_a_label(column, items.len()) => continue,
            _ => name(column),
        };
        let mut field = Field { name, ..column.field.clone() };
        if !field.is_list && field.kind == FieldType::Text && field.name != "title" {
            field = types::infer_type(probe, field, &nodes);
        }
        if field.name == "price" {
            guard_against_sales(&mut field, column);
        }
        if field.kind == FieldType::Date && fields.iter().all(|other| other.name != "date") {
            field.name = "date".into();
        }
        let values = probe.values(&field, &nodes);
        field.is_required = values.iter().all(Result::is_ok) && field.is_required;
        let values: Result<Vec<Value>, _> = probe.values(&field, &nodes).into_iter().collect();
        if values.is_ok_and(|values| values.iter().any(|value| !value.is_null()) && seen.insert(values)) {
            fields.push(Field { name: names::unused(&field.name, &fields), ..field });
        }
    }
    fields.sort_by_key(|field| MAIN_FIELDS.iter().position(|name| *name == field.name).unwrap_or(MAIN_FIELDS.len()));
    fields.truncate(MAX_FIELDS);
    fields
}

fn column<'a>(
    probe: &Probe<'_>,
    parts: &Parts<'_>,
    part: &'a Part<'a>,
    items: &[NodeRef<'a>],
    nodes: &[Node<'_>],
) -> Option<Column<'a>> {
    let (item, element) = items.iter().zip(&part.elements).find_map(|(item, element)| Some((*item, (*element)?)))?;
    let mut field = Field::text("", parts.selector(probe, part)?);
    let texts = types::texts(probe, &field, nodes);
    let is_an_address = matches!(part.content, Content::Link | Content::Picture);
    field.kind = if is_an_address { FieldType::Url } else { FieldType::Text };
    field.is_list = part.is_list && !is_an_address;
    field.is_required = !field.is_list;
    let distinct = texts.iter().collect::<HashSet<_>>().len();
    Some(Column { field, part, element, item, texts, distinct })
}

/// Keeps a price that is inside a box of its own from matching the former one, which a sale puts in that box.
fn guard_against_sales(field: &mut Field, column: &Column<'_>) {
    let is_its_box =
        |parent: NodeRef<'_>| parent.id != column.item.id && parent.text().trim() == column.element.text().trim();
    let css = field.select.as_str();
    if column.element.parent().is_some_and(is_its_box)
        && !css.contains(NOT_STRUCK_OUT)
        && let Ok(guarded) = format!("{css}{NOT_STRUCK_OUT}").parse()
    {
        field.select = guarded;
    }
}

/// The text that names the items: by preference a heading or a link, and different in each.
fn title<'c, 'a>(columns: &'c [Column<'a>], items: usize) -> Option<&'c Column<'a>> {
    let rank = |column: &&Column<'_>| {
        let around = || {
            std::iter::once(column.element).chain(column.element.ancestors().take_while(|it| it.id != column.item.id))
        };
        let name = names::from_markup(column.element, column.item).unwrap_or_default();
        let letters =
            column.texts.iter().map(|text| text.chars().filter(|c| c.is_alphabetic()).count()).sum::<usize>() / items;
        let signs = 3 * usize::from(around().any(is_a_heading))
            + 3 * usize::from(matches!(&*name, "title" | "name" | "headline"))
            + usize::from(name.contains("title") || name.contains("name"))
            + 2 * usize::from(around().any(|it| it.has_name("a")))
            + 2 * usize::from((4..=150).contains(&letters));
        100 * signs + 500 * column.distinct / items + 300 * column.texts.len() / items
    };
    let is_words = |column: &&Column<'_>| {
        matches!(column.part.content, Content::Text | Content::OwnText)
            && !column.field.is_list
            && column.distinct > 1
            && column.texts.len() * 2 > items
            && !types::is_money(&column.texts)
            && column.texts.iter().any(|text| text.contains(char::is_alphabetic))
    };
    columns.iter().rev().filter(is_words).max_by_key(rank)
}

/// The link to each item's own page: that of its title, or else the first that differs most from item to item.
fn link<'c, 'a>(columns: &'c [Column<'a>], title: Option<&Column<'_>>) -> Option<&'c Column<'a>> {
    let is_at_title = |column: &Column<'_>| {
        let pairs = title.iter().flat_map(|title| title.part.elements.iter().zip(&column.part.elements));
        pairs.filter_map(|(one, other)| one.zip(*other)).any(|(one, other)| lists::overlap(one, other))
    };
    let links = columns.iter().rev().filter(|column| column.part.content == Content::Link && column.distinct > 1);
    links.max_by_key(|column| (is_at_title(column), column.distinct))
}

/// Whether a column has the same words in every item, as a caption or a button does.
fn is_a_label(column: &Column<'_>, items: usize) -> bool {
    let name = name(column);
    let may_be_constant = ["price", "stock", "availab", "status"].iter().any(|word| name.contains(word));
    let is_a_caption =
        column.texts.iter().all(|text| text.ends_with(':')) || matches!(column.element.name(), Some("dt" | "th"));
    let is_a_badge = column.texts.len() < items && !name.starts_with("text") && !column.element.has_name("a");
    is_a_caption || column.distinct <= 1 && !may_be_constant && !is_a_badge && !column.field.is_list
}

fn name(column: &Column<'_>) -> String {
    let around =
        || std::iter::once(column.element).chain(column.element.ancestors().take_while(|it| it.id != column.item.id));
    let stated = types::common_label(&column.texts).and_then(names::from_label);
    let stated = stated.or_else(|| names::from_markup(column.element, column.item));
    let is_another_amount = |name: &String| {
        ["ship", "deliver", "sav", "salary", "fee", "unit", "tax", "rent"].iter().any(|word| name.contains(word))
    };
    match stated {
        Some(name) if is_another_amount(&name) || !types::is_money(&column.texts) => name,
        _ if !types::is_money(&column.texts) => "text".into(),
        _ if around().any(is_former_price) || is_labelled_as_former(column.element) => "old_price".into(),
        _ => "price".into(),
    }
}
