//! Typed access to a TOML document that keeps positions, so that every error can point at its line.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{Key, ValueType};
use crate::source::command::UserCommand;
use crate::source::secret::expand;

/// An error in a source file, with the bytes that it is about.
pub struct Problem {
    pub span: Range<usize>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Problem>;

/// One value, with the key that it belongs to.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
    declared: ValueType,
}

/// A TOML table, with the item that holds it.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    item: Item<'a>,
    entries: &'a DeTable<'a>,
}

impl<'a> Item<'a> {
    pub fn root(value: &'a Spanned<DeValue<'a>>, keys: &'static [Key]) -> Self {
        Self { key: "the file", value, declared: ValueType::Table(keys) }
    }

    /// The same value under another declaration. A field can hold fields, which a constant cannot declare.
    pub fn declared_as(self, declared: ValueType) -> Self {
        Self { declared, ..self }
    }

    /// An error that points at this value.
    pub fn refuse(self, message: impl Display) -> Problem {
        Problem { span: self.value.span(), message: message.to_string() }
    }

    fn expected(self, what: &str) -> Problem {
        self.refuse(format_args!("`{}` must be {what}, not this {}", self.key, self.value.get_ref().type_str()))
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn text(self) -> Result<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn string(self) -> Result<String> {
        self.text().map(String::from)
    }

    pub fn flag(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// A whole number in the key's declared range.
    pub fn integer<T: TryFrom<i64>>(self) -> Result<T> {
        let number = self.json()?.as_i64().ok_or_else(|| self.expected("a whole number"))?;
        let ValueType::Integer(least, most) = self.declared else { unreachable!("`{}` has no range", self.key) };
        match T::try_from(number) {
            Ok(value) if (least..=most).contains(&number) => Ok(value),
            _ if most == i64::MAX => Err(self.refuse(format_args!("`{}` must be at least {least}", self.key))),
            _ => Err(self.refuse(format_args!("`{}` must be from {least} to {most}", self.key))),
        }
    }

    pub fn number(self) -> Result<f64> {
        self.json()?.as_f64().ok_or_else(|| self.expected("a number"))
    }

    /// Converts text or a number with `read`.
    pub fn read<T, E: Display>(self, read: impl FnOnce(&str) -> std::result::Result<T, E>) -> Result<T> {
        // A fraction is passed on only where it lacks its unit, so that `read` can say which units there are.
        let lacks_unit =
            self.value.get_ref().is_float() && matches!(self.declared, ValueType::Duration | ValueType::Share);
        let is_number = self.value.get_ref().is_integer() || lacks_unit;
        let text = if is_number { self.json()?.to_string() } else { self.string()? };
        read(&text).map_err(|error| self.refuse(format_args!("cannot use this `{}`: {error}", self.key)))
    }

    pub fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.read(str::parse)
    }

    pub fn one_of<T: FromStr + strum::VariantNames>(self) -> Result<T> {
        let name = self.text()?;
        name.parse().map_err(|_| self.refuse(unknown(self.key, name, T::VARIANTS)))
    }

    /// Reads each element of an array. A single value counts as a list of one.
    pub fn list<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let values = self.value.get_ref().as_array().map_or(std::slice::from_ref(self.value), |array| &array[..]);
        values.iter().map(|value| Self { value, declared: self.declared.element(), ..self }).map(read).collect()
    }

    /// A table, which may have only the keys that are declared for it.
    pub fn table(self) -> Result<Table<'a>> {
        let table = self.unchecked_table()?;
        let Some(name) = table.entries.keys().find(|name| self.declared.member(name.get_ref()).is_none()) else {
            return Ok(table);
        };
        let known: Vec<_> = self.declared.keys().unwrap_or_default().iter().map(|key| key.name).collect();
        Err(Problem { span: name.span(), message: unknown("key", name.get_ref(), &known) })
    }

    /// A table, whatever keys it has.
    pub fn unchecked_table(self) -> Result<Table<'a>> {
        let entries = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(Table { item: self, entries })
    }

    pub fn json(self) -> Result<Value> {
        let out_of_range = || self.refuse("this number is out of range");
        Ok(match self.value.get_ref() {
            DeValue::String(text) => text.as_ref().into(),
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?.into()
            }
            DeValue::Float(number) => {
                number.as_str().parse().ok().and_then(serde_json::Number::from_f64).ok_or_else(out_of_range)?.into()
            }
            DeValue::Boolean(flag) => (*flag).into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Array(_) => self.list(Self::json)?.into(),
            DeValue::Table(_) => {
                self.unchecked_table()?.items().map(|item| Ok((item.key, item.json()?))).collect::<Result<_>>()?
            }
        })
    }
}

impl<'a> Table<'a> {
    pub fn items(self) -> impl Iterator<Item = Item<'a>> {
        self.entries.iter().map(move |(key, value)| {
            let key = key.get_ref();
            Item { key, value, declared: self.item.declared.member(key).unwrap_or(ValueType::Any) }
        })
    }

    pub fn item(self, key: &str) -> Option<Item<'a>> {
        debug_assert!(self.item.declared.member(key).is_some(), "`{key}` is read, but not declared");
        self.items().find(|item| item.key == key)
    }

    /// Reads a key's value, if the key is there.
    pub fn get<T>(self, key: &str, read: impl FnOnce(Item<'a>) -> Result<T>) -> Result<Option<T>> {
        self.item(key).map(read).transpose()
    }

    /// The item of a key that must be there.
    pub fn need(self, key: &str) -> Result<Item<'a>> {
        self.item(key).ok_or_else(|| self.item.refuse(format_args!("`{}` needs `{key}`", self.item.key)))
    }

    pub fn list<T>(self, key: &str, read: impl FnMut(Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.get(key, |item| item.list(read))?.unwrap_or_default())
    }

    /// Overwrites `setting` if the key is there.
    pub fn set<T, U: Into<T>>(
        self,
        key: &str,
        setting: &mut T,
        read: impl FnOnce(Item<'a>) -> Result<U>,
    ) -> Result<()> {
        if let Some(value) = self.get(key, read)? {
            *setting = value.into();
        }
        Ok(())
    }

    /// Refuses the first of these keys that is there, since it would be ignored.
    pub fn forbid(self, keys: &[&str], why: &str) -> Result<()> {
        match keys.iter().find_map(|&key| self.items().find(|item| item.key == key)) {
            Some(item) => Err(item.refuse(format_args!("`{}` {why}", item.key))),
            None => Ok(()),
        }
    }
}

/// The message for an unknown name. It suggests the nearest known one, or else lists them.
pub fn unknown(kind: &str, name: &str, known: &[&str]) -> String {
    let distance = |known: &&&str| strsim::damerau_levenshtein(&name.to_lowercase(), known);
    match known.iter().min_by_key(distance).filter(|nearest| distance(nearest) <= 1 + name.len() / 4) {
        Some(nearest) => format!("unknown {kind} `{name}`; did you mean `{nearest}`?"),
        None if known.is_empty() => format!("unknown {kind} `{name}`; there are none"),
        None => format!("unknown {kind} `{name}`; use one of: {}", known.join(", ")),
    }
}

/// A file that must exist, relative to the source file.
pub fn path(item: Item<'_>, directory: &Path) -> Result<PathBuf> {
    let path = directory.join(item.read(expand)?);
    if path.exists() { Ok(path) } else { Err(item.refuse(format_args!("there is no file {}", path.display()))) }
}

/// A program and its arguments, to be run in the source file's directory.
pub fn command(item: Item<'_>, directory: &Path) -> Result<UserCommand> {
    let words = item.list(|word| word.read(expand).and(word.string()))?;
    let malformed = || {
        let key = item.key;
        item.refuse(format_args!("`{key}` is a list of a program and its arguments, such as [\"./token.sh\", \"me\"]"))
    };
    let (program, arguments) = words.split_first().ok_or_else(malformed)?;
    if program.is_empty() || program.contains(' ') && arguments.is_empty() && !directory.join(program).exists() {
        return Err(malformed());
    }
    Ok(UserCommand { program: program.clone(), arguments: arguments.into(), directory: directory.into() })
}
