//! Writing a proposed rule as a commented `[[page]]`.

use serde_json::json;

use super::proposal::Proposal;
use crate::model::text::plain;
use crate::source::{Field, FieldType, Format, Next, Rule, Selector, Slot, Within};

/// The column at which comments start, where the line leaves room.
const COMMENT_COLUMN: usize = 40;

/// Text as a TOML string, in the quotes that need the fewest escapes.
pub fn quoted(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

fn selector(selector: &Selector) -> String {
    quoted(selector.as_str())
}

fn commented(setting: &str, comment: &str) -> String {
    format!("{setting:width$} # {}", plain(comment).replace('\n', " "), width = COMMENT_COLUMN - 1)
}

pub fn rule_as_toml(rule: &Rule, proposal: &Proposal) -> String {
    let mut lines = vec!["[[page]]".into(), format!("name = {}", quoted(&rule.name))];
    let mut add = |key: &str, value: Option<String>, comment: &str| {
        lines.extend(value.map(|value| commented(&format!("{key} = {value}"), comment)));
    };
    match &rule.format {
        Format::Html => {}
        Format::Json => add("format", Some(quoted("json")), "selectors are JSONPath"),
        Format::Feed => add("format", Some(quoted("feed")), "gives id, url, title, published and summary"),
        Format::JsonIn(holder) => add("json_in", Some(selector(holder)), "the script that holds the data"),
    }
    add("browser", rule.browser.map(|it| it.to_string()), "render the pages in Chromium");
    add("extract", rule.extract.map(|preset| quoted(&preset.to_string())), "needs no selectors");
    add("require", rule.require.first().map(|it| format!("[{}]", selector(it))), "a page without this fails");
    let items = if rule.is_table() { "table" } else { "items" };
    add(
        items,
        rule.items.as_ref().map(selector),
        if rule.is_table() { "each row is a record" } else { "each match is a record" },
    );
    for (other, description) in &proposal.runners_up {
        add("# items", Some(quoted(other)), &format!("another list: {description}"));
    }
    add("hidden", rule.hidden.map(|it| it.to_string()), "leave out what the page hides");
    add("next", rule.next.as_ref().and_then(next), "the way to the next page");
    add("total", rule.total.as_ref().map(selector), "the job fails if it finds fewer items than this says");
    if rule.format != Format::Feed && rule.extract.is_none() {
        let names: Vec<_> = rule.key.iter().map(|name| quoted(name)).collect();
        add(
            "key",
            if names.len() > 1 { Some(format!("[{}]", names.join(", "))) } else { names.first().cloned() },
            "tells the records apart",
        );
        lines.extend([String::new(), "[page.fields]".into()]);
        lines.extend(rule.fields.iter().map(|it| format!("{} = {}", toml_edit::Key::new(&it.name), field(it))));
    }
    lines.join("\n") + "\n"
}

fn next(next: &Next) -> Option<String> {
    Some(match next {
        Next::Link(link) => selector(link),
        Next::Click(control) => format!("{{ click = {} }}", selector(control)),
        Next::Cursor { slot: Slot::Param(name), from } => {
            format!("{{ param = {}, from = {} }}", quoted(name), selector(from))
        }
        Next::Counter { slot: Slot::Param(name), first: 1, step: 1 } => format!("{{ param = {} }}", quoted(name)),
        Next::Counter { slot: Slot::Param(name), first, step } => {
            format!("{{ param = {}, start = {first}, step = {step} }}", quoted(name))
        }
        Next::Header { name, slot: None } => format!("{{ header = {} }}", quoted(name)),
        _ => return None,
    })
}

fn field(field: &Field) -> String {
    let mut settings = Vec::new();
    if let Some(Within::Column(heading)) = &field.within {
        settings.push(("column", quoted(heading)));
    }
    if settings.is_empty() || field.select.as_str() != "." {
        settings.push(("select", selector(&field.select)));
    }
    settings.extend((field.kind != FieldType::Text).then(|| ("type", json!(field.kind).to_string())));
    settings.extend((!field.formats.is_empty()).then(|| ("formats", json!(field.formats).to_string())));
    settings.extend(field.regex.as_ref().map(|regex| ("regex", quoted(&regex.to_string()))));
    settings.extend(field.null_if.as_ref().map(|regex| ("null_if", quoted(&regex.to_string()))));
    settings.extend(field.is_list.then(|| ("all", "true".into())));
    settings.extend((!field.is_required).then(|| ("required", "false".into())));
    match &settings[..] {
        [(_, only)] => only.clone(),
        _ => format!(
            "{{ {} }}",
            settings.iter().map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
        ),
    }
}
