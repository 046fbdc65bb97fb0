//! Making a repair's edits in the text of a source file, which keeps its comments and its layout.

use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value};

use super::edit::{Edit, Repair, Setting};

/// The file's text with the repair made. The error says what is not in it.
pub fn edited(text: &str, repair: &Repair) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
    for edit in &repair.edits {
        make(&mut document, edit).ok_or(format!("it does not hold the rule that is to have its {edit}"))?;
    }
    let edited = document.to_string();
    Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

fn make(document: &mut DocumentMut, edit: &Edit) -> Option<()> {
    let rules = document.as_table_mut().get_mut("page")?;
    let rule = if rules.is_table_like() { rules } else { return make_in(nth_table(rules, edit.rule)?, edit) };
    make_in(rule.as_table_like_mut()?, edit)
}

fn nth_table(rules: &mut Item, index: usize) -> Option<&mut dyn TableLike> {
    match rules {
        Item::ArrayOfTables(tables) => Some(tables.get_mut(index)?),
        Item::Value(Value::Array(values)) => Some(values.get_mut(index)?.as_inline_table_mut()?),
        _ => None,
    }
}

fn make_in(rule: &mut dyn TableLike, edit: &Edit) -> Option<()> {
    let new = edit.new.as_str();
    let value = match &edit.setting {
        Setting::Key(key) => rule.get_mut(key)?.as_value_mut()?,
        Setting::Next(key) => rule.get_mut("next")?.as_table_like_mut()?.get_mut(key)?.as_value_mut()?,
        Setting::Require(index) => match rule.get_mut("require")?.as_value_mut()? {
            Value::Array(selectors) => selectors.get_mut(*index)?,
            only => only,
        },
        Setting::Field { path, key } => {
            let mut field = rule.get_mut("fields")?;
            for name in path {
                field = field.as_table_like_mut()?.get_mut(name)?;
            }
            if let Some(table) = field.as_inline_table_mut().filter(|table| !table.contains_key(key)) {
                drop_last_space(table);
            }
            if field.is_table_like() {
                // A field may have had no `select` or `column`, since its name was enough.
                field.as_table_like_mut()?.entry(key).or_insert(toml_edit::value(new)).as_value_mut()?
            } else {
                field.as_value_mut()?
            }
        }
    };
    let decor = value.decor().clone();
    *value = new.into();
    *value.decor_mut() = decor;
    Some(())
}

/// Removes the space before a table's closing brace, which would otherwise come before the comma of a new key.
fn drop_last_space(table: &mut InlineTable) {
    if let Some((_, last)) = table.iter_mut().last()
        && last.decor().suffix().and_then(|suffix| suffix.as_str()) == Some(" ")
    {
        last.decor_mut().set_suffix("");
    }
}
