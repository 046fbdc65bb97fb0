//! Reads a destination's `where`.

use serde_json::Value;

use super::keys::ValueType::{self, Any, Flag, List, Map, Number, Text};
use super::keys::{Key, key};
use super::reader::{Item, Result, Table, unknown};
use super::source_file::SourceFile;
use crate::model::diff::Event;
use crate::source::condition::{Bound, Condition, Step};
use crate::source::field::{Field, FieldType};
use crate::source::rule::Rule;

const CONDITION: &[Key] = &[
    key("matches", Text, "A regex that the value must match."),
    key("not_matches", Text, "A regex that the value must not match."),
    key("equals", Any, "What the value must be."),
    key("min", Number, "The least that a number may be."),
    key("max", Number, "The most that a number may be."),
    key("drops", Any, "The amount, or a share such as 10%, by which a number must have fallen."),
    key("rises", Any, "The amount, or a share such as 10%, by which a number must have risen."),
    key("lowest", Flag, "Whether a number must be lower than it has ever been."),
    key("falls_below", Any, "The number, field or kept column that a number must have just fallen below."),
    key("rises_above", Any, "The number, field or kept column that a number must have just risen above."),
    key("becomes", Any, "The value, field or kept column that the value must have just become."),
];
const BY_FIELD: ValueType = Map(&ValueType::Table(CONDITION));
pub(super) const WHERE: ValueType = ValueType::MapWith(
    &ValueType::Table(CONDITION),
    &key("any", List(&BY_FIELD), "Alternatives, of which one must hold."),
);

const FOR_NUMBERS: [&str; 7] = ["min", "max", "drops", "rises", "lowest", "falls_below", "rises_above"];
const MOVES: [&str; 3] = ["drops", "rises", "lowest"];

/// Gives the conditions that must all hold, and the alternatives of `any`.
pub(super) fn read(item: Item<'_>, file: &SourceFile) -> Result<(Vec<Condition>, Vec<Vec<Condition>>)> {
    let all_in = |item: Item<'_>| item.table()?.items().map(|item| condition(item, file)).collect::<Result<Vec<_>>>();
    let mut all = Vec::new();
    let mut alternatives = Vec::new();
    for item in item.table()?.items() {
        if item.key != "any" || known_names(file).contains(&"any") && item.is_table() {
            all.push(condition(item.declared_as(ValueType::Table(CONDITION)), file)?);
            continue;
        }
        alternatives = if item.is_table() {
            all_in(item.declared_as(BY_FIELD))?.into_iter().map(|condition| vec![condition]).collect()
        } else {
            item.list(all_in)?
        };
        if alternatives.is_empty() || alternatives.iter().any(Vec::is_empty) {
            return Err(item.refuse("`any` needs conditions, such as [{ price = { drops = \"10%\" } }]"));
        }
    }
    Ok((all, alternatives))
}

fn known_names(file: &SourceFile) -> Vec<&str> {
    let kept = file.lists.iter().flat_map(|(_, options)| &options.keep);
    file.source.declared_fields().map(|field| &field.name).chain(kept).map(String::as_str).collect()
}

/// Refuses the name of a field that no record can have.
fn check_name(item: Item<'_>, name: &str, file: &SourceFile) -> Result<()> {
    let rules = &file.source.rules;
    let known = known_names(file);
    let are_all_known = !rules.is_empty() && !rules.iter().any(Rule::has_open_fields);
    if are_all_known && !known.contains(&name) { Err(item.refuse(unknown("field", name, &known))) } else { Ok(()) }
}

fn condition(item: Item<'_>, file: &SourceFile) -> Result<Condition> {
    if item.key == "any" && !item.is_table() {
        return Err(item.refuse("`any` cannot be inside `any`; add its alternatives to the outer one"));
    }
    let table = item.table()?;
    check_name(item, item.key, file)?;
    let fields: Vec<_> = file.source.declared_fields().filter(|field| field.name == item.key).collect();
    check_fit(table, &fields, file)?;
    let condition = Condition {
        field: item.key.into(),
        matches: table.get("matches", Item::parse)?,
        not_matches: table.get("not_matches", Item::parse)?,
        equals: table.get("equals", |item| value(item, &fields))?,
        min: table.get("min", Item::number)?,
        max: table.get("max", Item::number)?,
        drops: table.get("drops", step)?,
        rises: table.get("rises", step)?,
        lowest: table.get("lowest", Item::flag)?.unwrap_or(false),
        falls_below: table.get("falls_below", |item| number_bound(item, file))?,
        rises_above: table.get("rises_above", |item| number_bound(item, file))?,
        becomes: table.get("becomes", |item| match item.text() {
            Ok(name) if known_names(file).contains(&name) => Ok(Bound::Field(name.into())),
            _ => value(item, &fields).map(Bound::Value),
        })?,
    };
    if condition.min.zip(condition.max).is_some_and(|(min, max)| min > max) {
        table.forbid(&["min"], "is more than `max`, so no item would pass")?;
    }
    if condition.rises.is_some() {
        table.forbid(&["drops", "lowest"], "and `rises` cannot both hold; put each in an alternative of `any`")?;
    }
    if let (Some(Bound::Value(below)), Some(Bound::Value(above))) = (&condition.falls_below, &condition.rises_above)
        && below.as_f64() <= above.as_f64()
    {
        table.forbid(&["falls_below"], "and `rises_above` cannot both hold; put each in an alternative of `any`")?;
    }
    Ok(condition)
}

/// Refuses what could never hold for these fields.
fn check_fit(table: Table<'_>, fields: &[&Field], file: &SourceFile) -> Result<()> {
    if fields.iter().any(|field| !matches!(field.kind, FieldType::Integer | FieldType::Number | FieldType::Json)) {
        table.forbid(&FOR_NUMBERS, "needs a field with `type = \"number\"` or \"integer\"")?;
    }
    if fields.iter().any(|field| field.is_collection()) {
        table.forbid(&FOR_NUMBERS[2..], "needs a field with one number, and not a list")?;
    }
    if fields.iter().any(|field| !field.is_watched) {
        table.forbid(&MOVES, "needs a field that is watched; remove its `watch = false`")?;
    }
    if file.source.is_monitor() && !file.source.announces(Event::Changed) {
        table.forbid(&MOVES, "needs \"changed\" in `on`")?;
    }
    Ok(())
}

/// A value that one of these fields could have.
fn value(item: Item<'_>, fields: &[&Field]) -> Result<Value> {
    let value = item.json()?;
    let fits = |field: &&Field| match field.kind {
        FieldType::Json => true,
        FieldType::Integer | FieldType::Number => value.is_number(),
        FieldType::Bool => value.is_boolean(),
        FieldType::Text
        | FieldType::Html
        | FieldType::Markdown
        | FieldType::Url
        | FieldType::File
        | FieldType::Date => value.is_string(),
    };
    let key = item.key;
    if value.is_array() {
        return Err(item
            .refuse(format_args!("`{key}` takes one value; for any of several, use `matches = '^(a|b)$'` or `any`")));
    }
    if !fields.is_empty() && !fields.iter().any(fits) {
        return Err(item.refuse(format_args!("`{key}` is not of this field's `type`, so no item would pass")));
    }
    Ok(value)
}

fn step(item: Item<'_>) -> Result<Step> {
    let size = |text: &str| text.trim().parse().ok().filter(|size: &f64| size.is_finite() && *size >= 0.0);
    let step = match item.json()? {
        Value::Bool(true) => Some(Step::Amount(0.0)),
        Value::Number(amount) => size(&amount.to_string()).map(Step::Amount),
        Value::String(text) => match text.strip_suffix('%') {
            Some(percent) => size(percent).map(Step::Percent),
            None => size(&text).map(Step::Amount),
        },
        _ => None,
    };
    step.ok_or_else(|| item.refuse(format_args!("`{}` is an amount such as 5, or a share such as \"10%\"", item.key)))
}

fn number_bound(item: Item<'_>, file: &SourceFile) -> Result<Bound> {
    let Ok(name) = item.text() else { return Ok(Bound::Value(item.number()?.into())) };
    if let Ok(number) = name.parse::<serde_json::Number>() {
        return Ok(Bound::Value(number.into()));
    }
    check_name(item, name, file)?;
    Ok(Bound::Field(name.into()))
}
