//! Reads a rule's `next`.

use http::HeaderName;

use super::keys::ValueType::Text;
use super::keys::{FROM_ONE, FROM_ZERO, Key, key};
use super::reader::{Item, Result, Table};
use super::selectors;
use crate::source::rule::{Format, Next, Rule, Slot};

pub(super) const NEXT: &[Key] = &[
    key("param", Text, "The query parameter that holds the page number or the cursor."),
    key("body", Text, "A JSON pointer to the page number or the cursor in the request's body."),
    key("from", Text, "A selector for the next cursor. Without it, `next` counts."),
    key("start", FROM_ZERO, "The counter's value on a page whose request lacks it."),
    key("step", FROM_ONE, "How much the counter grows for each page."),
    key("header", Text, "The response header that holds the next page's URL, such as link, or its cursor."),
    key("click", Text, "A selector for what the browser clicks to get the next page."),
    key("while", Text, "A selector for the sign that there are more pages."),
];

pub(super) fn read(item: Item<'_>, rule: &mut Rule) -> Result<()> {
    if !item.is_table() {
        rule.next = Some(Next::Link(selectors::on_page(item, &rule.format)?));
        return Ok(());
    }
    let table = item.table()?;
    rule.next = Some(next(item, table, &rule.format)?);
    rule.next_while = table.get("while", |item| selectors::on_page(item, &rule.format))?;
    Ok(())
}

fn next(item: Item<'_>, table: Table<'_>, format: &Format) -> Result<Next> {
    if let Some(target) = table.get("click", selectors::elements)? {
        table.forbid(&["param", "body", "from", "start", "step", "header"], "cannot be used with `click`")?;
        return Ok(Next::Click(target));
    }
    let slot = slot(table)?;
    if let Some(name) = table.get("header", Item::parse::<HeaderName>)? {
        table.forbid(&["from", "start", "step"], "cannot be used with `header`")?;
        if name == http::header::LINK {
            table.forbid(&["param", "body"], "is for a cursor, and the Link header gives a whole URL")?;
        }
        return Ok(Next::Header { name: name.to_string(), slot });
    }
    let slot = slot.ok_or_else(|| item.refuse("`next` needs one of `param`, `body`, `header` and `click`"))?;
    if let Some(from) = table.get("from", |item| selectors::on_page(item, format))? {
        table.forbid(&["start", "step"], "applies to a page counter, and cannot be used with `from`")?;
        return Ok(Next::Cursor { slot, from });
    }
    let step = table.get("step", Item::integer)?.unwrap_or(1);
    // Page numbers count from 1, and offsets from 0.
    let default_first = i64::from(step == 1);
    let first = table.get("start", Item::integer)?.unwrap_or(default_first);
    Ok(Next::Counter { slot, first, step })
}

fn slot(table: Table<'_>) -> Result<Option<Slot>> {
    match (table.item("param"), table.item("body")) {
        (None, None) => Ok(None),
        (Some(param), None) => Ok(Some(Slot::Param(param.string()?))),
        (None, Some(body)) if body.text()?.starts_with('/') => Ok(Some(Slot::Body(body.string()?))),
        (None, Some(body)) => Err(body.refuse("`body` is a JSON pointer, such as \"/cursor\"")),
        (Some(_), Some(body)) => Err(body.refuse("`next` needs one of `param` and `body`, and not both")),
    }
}
