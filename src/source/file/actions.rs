//! Reads a rule's `actions`.

use strum::VariantNames;

use super::keys::ValueType::{Flag, OneOf, Text, TextOrInteger};
use super::keys::{Key, key};
use super::reader::{Item, Result};
use super::selectors;
use crate::source::action::{Action, KeyPress, Step};
use crate::source::secret::expand;

pub(super) const ACTION: &[Key] = &[
    key("click", Text, "A selector for the element to click."),
    key("repeat", Flag, "Whether to click until the element is gone, or nothing more comes."),
    key("fill", Text, "A selector for the field to type into."),
    key("text", TextOrInteger, "What to type, or the option to choose."),
    key("press", OneOf(KeyPress::VARIANTS), "The key to press."),
    key("wait_for", Text, "A selector for an element to wait for."),
    key("scroll", OneOf(&["end"]), "Scrolls until nothing more comes."),
    key("optional", Flag, "Whether to skip the step if its element is not there."),
];

const STEPS: [&str; 5] = ["click", "fill", "press", "wait_for", "scroll"];

pub(super) fn read(item: Item<'_>) -> Result<Action> {
    let table = item.table()?;
    let named: Vec<_> = STEPS.iter().filter_map(|name| table.item(name)).collect();
    let [main] = named[..] else {
        return Err(item.refuse("each action is a table with one of `click`, `fill`, `press`, `wait_for` and `scroll`"));
    };
    if main.key != "click" {
        table.forbid(&["repeat"], "needs `click`")?;
    }
    if main.key != "fill" {
        table.forbid(&["text"], "needs `fill`")?;
    }
    let step = match main.key {
        "click" if table.get("repeat", Item::flag)? == Some(true) => Step::RepeatClick(selectors::elements(main)?),
        "click" => Step::Click(selectors::elements(main)?),
        "fill" => {
            let text = table.need("text")?.read(|text| expand(text).map(|_| text.to_owned()))?;
            Step::Fill { target: selectors::elements(main)?, text }
        }
        "press" => Step::Press(main.one_of()?),
        "wait_for" => Step::WaitFor(selectors::elements(main)?),
        _ if main.text()? == "end" => Step::ScrollToEnd,
        _ => return Err(main.refuse("`scroll` must be \"end\"")),
    };
    if matches!(step, Step::Press(_) | Step::ScrollToEnd) {
        table.forbid(&["optional"], "is for a step that needs an element")?;
    }
    Ok(Action { step, is_optional: table.get("optional", Item::flag)? == Some(true) })
}
