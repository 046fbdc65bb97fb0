//! How the keys of a source file are declared.
//!
//! Each section declares its keys beside the code that reads them. The reader takes the known names and the ranges of
//! numbers from these declarations, and `schema` describes the same ones to editors.

/// One key of a table.
pub struct Key {
    pub name: &'static str,
    pub value: ValueType,
    /// One sentence, which an editor shows.
    pub help: &'static str,
    pub is_required: bool,
}

/// What a key's value may be.
#[derive(Clone, Copy)]
pub enum ValueType {
    Text,
    /// Text, or a whole number that stands for its digits, as in a size or a header.
    TextOrInteger,
    /// Text such as `90s`, or 0.
    Duration,
    /// A count, or text such as `5%`.
    Share,
    Flag,
    /// A whole number from the first to the second.
    Integer(i64, i64),
    Number,
    OneOf(&'static [&'static str]),
    Any,
    /// A list, or one value that counts as a list of one.
    List(&'static Self),
    Table(&'static [Key]),
    /// A table, or text that stands for its main key.
    TextOrTable(&'static [Key]),
    /// A table whose keys are the user's to choose.
    Map(&'static Self),
    /// Such a table, in which one key has a meaning of its own.
    MapWith(&'static Self, &'static Key),
    /// Such a table, or `"*"`.
    MapOrStar(&'static Self),
}

pub const TEXTS: ValueType = ValueType::List(&ValueType::Text);
pub const FROM_ZERO: ValueType = ValueType::Integer(0, i64::MAX);
pub const FROM_ONE: ValueType = ValueType::Integer(1, i64::MAX);
pub const MAX_U32: i64 = u32::MAX as i64;

pub const fn key(name: &'static str, value: ValueType, help: &'static str) -> Key {
    Key { name, value, help, is_required: false }
}

pub const fn required(name: &'static str, value: ValueType, help: &'static str) -> Key {
    Key { name, value, help, is_required: true }
}

impl ValueType {
    /// The declared keys, if it is a table that has any.
    pub fn keys(self) -> Option<&'static [Key]> {
        if let Self::Table(keys) | Self::TextOrTable(keys) = self { Some(keys) } else { None }
    }

    /// The type of a table's member, or `None` if the table cannot have it.
    pub fn member(self, name: &str) -> Option<Self> {
        match self {
            Self::Table(keys) | Self::TextOrTable(keys) => {
                keys.iter().find(|key| key.name == name).map(|key| key.value)
            }
            Self::MapWith(_, key) if key.name == name => Some(key.value),
            Self::Map(value) | Self::MapWith(value, _) | Self::MapOrStar(value) => Some(*value),
            _ => Some(Self::Any),
        }
    }

    /// The type of a list's elements.
    pub fn element(self) -> Self {
        if let Self::List(element) = self { *element } else { self }
    }
}
