//! Making a repair's edits in the text of a source file, which keeps its comments and its layout.

use toml_edit::{DocumentMut, Item, TableLike, Value};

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
        Setting::Field(name) => {
            let field = rule.get_mut("fields")?.as_table_like_mut()?.get_mut(name)?;
            if field.is_table_like() {
                // A field of JSON may have had no `select`, since its name was enough.
                field.as_table_like_mut()?.entry("select").or_insert(toml_edit::value(new)).as_value_mut()?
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
