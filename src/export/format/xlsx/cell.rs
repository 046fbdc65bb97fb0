//! The XML of a worksheet's cells.

use std::fmt::Write;

use jiff::civil::{DateTime, date};
use serde_json::Value;

use crate::export::column_type::{ColumnType, TimeKind, parse_time};
use crate::export::record::as_text;

/// The most UTF-16 units in a cell.
pub const MAX_UNITS: usize = 32_767;
/// Excel keeps 15 digits of a number.
const MAX_INTEGER: u64 = 999_999_999_999_999;
const SECONDS_PER_DAY: f64 = 86_400.0;

/// An index into `cellXfs` in `styles.xml`.
#[derive(Clone, Copy)]
pub enum Style {
    Plain = 0,
    Heading = 1,
    Date = 2,
    Time = 3,
    /// Text that stays text when the cell is edited, although it looks like a number or a formula.
    Quoted = 4,
    /// A number with all its digits, which Excel would otherwise show as `4.00638E+12`.
    Integer = 5,
}

/// The XML of one row.
pub struct Row {
    number: u32,
    xml: String,
}

impl Row {
    pub fn new(number: u32) -> Self {
        Self { number, xml: format!("<row r=\"{number}\">") }
    }

    pub fn end(self) -> String {
        self.xml + "</row>"
    }

    /// Adds a value, starting at this column. Returns how many cells it takes: several for a very long text.
    pub fn add(&mut self, column: usize, kind: &ColumnType, value: &Value) -> usize {
        match value {
            Value::Null => return 0,
            Value::Bool(flag) => self.add_value(column, Style::Plain, "b", u8::from(*flag)),
            Value::Number(number) if number.is_f64() => self.add_value(column, Style::Plain, "n", number),
            Value::Number(number) if number.as_i64().is_some_and(|integer| integer.unsigned_abs() <= MAX_INTEGER) => {
                self.add_value(column, Style::Integer, "n", number);
            }
            _ => {
                let text = as_text(value);
                let Some((style, days)) = as_date(kind, &text) else { return self.add_long_text(column, &text) };
                self.add_value(column, style, "n", days);
            }
        }
        1
    }

    fn add_long_text(&mut self, column: usize, mut text: &str) -> usize {
        let mut cells = 0;
        while !text.is_empty() {
            let (part, rest) = text.split_at(end_of_cell(text));
            let is_misread = part.trim_start().starts_with(|c: char| c.is_ascii_digit() || "=+-@.'".contains(c));
            self.add_text(column + cells, if is_misread { Style::Quoted } else { Style::Plain }, part);
            text = rest;
            cells += 1;
        }
        cells
    }

    pub fn add_text(&mut self, column: usize, style: Style, text: &str) {
        self.open_cell(column, style, "inlineStr");
        self.xml.push_str("<is><t xml:space=\"preserve\">");
        escape(text, &mut self.xml);
        self.xml.push_str("</t></is></c>");
    }

    fn add_value(&mut self, column: usize, style: Style, kind: &str, value: impl std::fmt::Display) {
        self.open_cell(column, style, kind);
        let _infallible = write!(self.xml, "<v>{value}</v></c>");
    }

    fn open_cell(&mut self, column: usize, style: Style, kind: &str) {
        let _infallible =
            write!(self.xml, r#"<c r="{}{}" s="{}" t="{kind}">"#, letters(column), self.number, style as u8);
    }
}

/// A column's name, such as `A` for 0 and `AA` for 26.
fn letters(column: usize) -> String {
    let last = ('A'..='Z').nth(column % 26).unwrap_or('A');
    let mut name = if column < 26 { String::new() } else { letters(column / 26 - 1) };
    name.push(last);
    name
}

/// Where the part of a text ends that fits in one cell.
fn end_of_cell(text: &str) -> usize {
    if text.len() <= MAX_UNITS {
        return text.len();
    }
    let mut units = 0;
    for (index, c) in text.char_indices() {
        units += c.len_utf16();
        if units > MAX_UNITS {
            return index;
        }
    }
    text.len()
}

/// A date's style and its serial number. Excel counts the days before March 1900 wrongly, and a time on its last day may
/// be rounded past its end, so those stay text.
fn as_date(kind: &ColumnType, text: &str) -> Option<(Style, f64)> {
    let ColumnType::Time(_) = kind else { return None };
    let (kind, time) =
        parse_time(text).filter(|(_, time)| (date(1900, 3, 1)..date(9999, 12, 31)).contains(&time.date()))?;
    let days = time.duration_since(DateTime::from(date(1899, 12, 30))).as_secs_f64() / SECONDS_PER_DAY;
    Some((if kind == TimeKind::Date { Style::Date } else { Style::Time }, days))
}

/// Escapes text for XML. What XML cannot hold is written as `_x001B_`, and so text of that form is escaped too.
fn escape(text: &str, xml: &mut String) {
    for (index, c) in text.char_indices() {
        match c {
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            '\r' => xml.push_str("&#13;"),
            '\t' | '\n' => xml.push(c),
            '_' if !starts_with_escape(&text.as_bytes()[index..]) => xml.push(c),
            '_' | '\0'..' ' | '\u{fffe}' | '\u{ffff}' => {
                let _infallible = write!(xml, "_x{:04X}_", u32::from(c));
            }
            _ => xml.push(c),
        }
    }
}

fn starts_with_escape(text: &[u8]) -> bool {
    matches!(text.first_chunk::<7>(), Some([b'_', b'x', digits @ .., b'_']) if digits.iter().all(u8::is_ascii_hexdigit))
}
