//! JSON arrays and JSON Lines, of URLs or of objects that hold one.

use std::fmt::Display;
use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::entry::{Bytes, Entries, Entry, ListOptions, SAMPLE_ROWS, invalid_list};
use super::lines::{self, Lines, MAX_LINE_BYTES};
use super::table::{self, Row};
use crate::parse::bounded;
use crate::parse::json::{describe_error, quote_big_integers};

/// The limit on a file that is one object with the array inside it. Such a file is read whole.
const MAX_WRAPPED_BYTES: u64 = 64 << 20;
const LIST_NAMES: [&str; 7] = ["urls", "links", "pages", "items", "results", "data", "entries"];

/// An element's number, and its value or what is wrong with it. One line of JSON Lines can be bad by itself.
type Element = (u64, Result<Value, String>);

pub fn read_array(bytes: Bytes, options: &ListOptions) -> io::Result<Entries> {
    let mut array = ArrayReader { bytes, number: 0, has_ended: false };
    read(std::iter::from_fn(move || array.next_element().transpose()), options)
}

/// Reads a JSON array one element at a time, so that it may be any size.
struct ArrayReader {
    bytes: Bytes,
    /// The number of the last element, counted from 1.
    number: u64,
    has_ended: bool,
}

impl ArrayReader {
    fn next_element(&mut self) -> io::Result<Option<Element>> {
        if self.has_ended {
            return Ok(None);
        }
        let mark = peek(&mut self.bytes)?;
        if mark.is_some() {
            self.bytes.consume(1);
        }
        let first_byte = peek(&mut self.bytes)?;
        // The array can go on only after a whole element.
        self.has_ended = true;
        match (mark, first_byte) {
            (Some(b']'), None) | (Some(b'[' | b','), Some(b']')) => return Ok(None),
            (Some(b'[' | b','), Some(b'"' | b'{' | b'[' | b'n')) => self.number += 1,
            _ => {
                let number = self.number;
                let why = format!("its array breaks off, or is not one of URLs or objects, after element {number}");
                return Err(invalid_list(why));
            }
        }
        let value = self.read_value()?;
        self.has_ended = false;
        Ok(Some((self.number, Ok(value))))
    }

    /// Reads one value in two passes: the first finds its end, and the second keeps the digits of its big integers.
    fn read_value(&mut self) -> io::Result<Value> {
        let number = self.number;
        let mut element = Recorder { input: self.bytes.by_ref().take(MAX_LINE_BYTES as u64), bytes: Vec::new() };
        let skipped = IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut element));
        let value = skipped.and_then(|_| serde_json::from_slice(&quote_big_integers(&element.bytes)));
        value.map_err(|error| match element.input.limit() {
            0 => invalid_list(format!("element {number} is over 1 MiB")),
            _ => invalid_list(format!("element {number} is not JSON: {}", describe_error(&error))),
        })
    }
}

/// A reader that keeps a copy of what it has read.
struct Recorder<R> {
    input: R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.bytes.extend(&buffer[..length]);
        Ok(length)
    }
}

/// The next byte that is not white space.
fn peek(bytes: &mut Bytes) -> io::Result<Option<u8>> {
    loop {
        match bytes.fill_buf()?.first() {
            Some(byte) if byte.is_ascii_whitespace() => bytes.consume(1),
            byte => return Ok(byte.copied()),
        }
    }
}

/// JSON Lines, or one object with the array inside it.
pub fn read_objects(bytes: Bytes, sample: &[u8], options: &ListOptions) -> io::Result<Entries> {
    let mut lines = Lines::new(sample).flatten().filter(|line| !line.trim_ascii().is_empty());
    let first = lines.next().and_then(|line| serde_json::from_slice::<Value>(&line).ok());
    if first.is_some_and(|first| lines.next().is_some() || arrays_of_entries(&first).is_empty()) {
        return read((1..).zip(Lines::new(bytes)).filter_map(|(number, line)| parse_line(number, line)), options);
    }
    let too_much = |why: &dyn Display| invalid_list(format!("{why}; an array or JSON Lines may be any size"));
    let whole = bounded::read_whole(bytes, MAX_WRAPPED_BYTES)
        .map_err(|error| if error.kind() == io::ErrorKind::FileTooLarge { too_much(&error) } else { error })?;
    bounded::check_json(&whole).map_err(|failure| too_much(&failure.detail))?;
    let whole: Value = serde_json::from_slice(&quote_big_integers(&whole))
        .map_err(|error| invalid_list(format!("it is not JSON: {}", describe_error(&error))))?;
    match arrays_of_entries(&whole).as_slice() {
        [(name, _), ..] if has_own_url(&whole) => Err(invalid_list(format!(
            "it has a URL of its own, and more in `{name}`; save just that array, or put the whole in [ ] as one entry"
        ))),
        [] => read([Ok((1, Ok(whole.clone())))].into_iter(), options),
        [(_, only)] => read((1..).zip(Vec::from(*only).into_iter().map(Ok)).map(Ok), options),
        several => {
            let names: Vec<_> = several.iter().map(|(name, _)| format!("`{name}`")).collect();
            Err(invalid_list(format!("{} each hold URLs; save just one of those arrays", names.join(" and "))))
        }
    }
}

/// Parses one line of JSON Lines. Returns `None` for a blank one.
fn parse_line(number: u64, line: io::Result<Vec<u8>>) -> Option<io::Result<Element>> {
    let line = match line {
        Ok(line) => line,
        Err(error) => return Some(Err(error)),
    };
    if line.trim_ascii().is_empty() {
        return None;
    }
    let value = if line.len() > MAX_LINE_BYTES {
        Err("it is over 1 MiB".into())
    } else {
        serde_json::from_slice(&quote_big_integers(&line))
            .map_err(|error| format!("not JSON: {}", describe_error(&error)))
    };
    Some(Ok((number, value)))
}

fn is_url(value: &Value) -> bool {
    value.as_str().is_some_and(lines::is_url)
}

fn has_own_url(object: &Value) -> bool {
    object.as_object().into_iter().flatten().any(|(name, value)| table::is_url_heading(name) && is_url(value))
}

fn arrays_of_entries(object: &Value) -> Vec<(&String, &[Value])> {
    let holds_url = |value: &Value| value.as_object().is_some_and(|members| members.values().any(is_url));
    // An entry may have plain lists of its own, such as its images.
    let is_entry = has_own_url(object);
    let are_entries = |name: &str, array: &[Value]| {
        array.iter().any(holds_url) || array.iter().any(is_url) && (!is_entry || LIST_NAMES.contains(&name))
    };
    let arrays =
        object.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, &value.as_array()?[..])));
    arrays.filter(|(name, array)| are_entries(name, array)).collect()
}

fn read(
    mut elements: impl Iterator<Item = io::Result<Element>> + Send + 'static,
    options: &ListOptions,
) -> io::Result<Entries> {
    let sample = elements.by_ref().take(SAMPLE_ROWS).collect::<io::Result<Vec<_>>>()?;
    let objects = || sample.iter().filter_map(|(_, value)| value.as_ref().ok()?.as_object());
    let mut names: Vec<String> = Vec::new();
    for name in objects().flat_map(|object| object.keys()).take(10_000) {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    let cells = |object: &serde_json::Map<_, Value>| {
        names.iter().map(|name| object.get(name).and_then(Value::as_str).unwrap_or("").into()).collect()
    };
    let rows: Vec<_> = objects().map(|object| Row { cells: cells(object), ..Row::default() }).collect();
    let name_of = |column: usize| names.get(column).cloned().unwrap_or_default();
    let column = if rows.is_empty() { String::new() } else { name_of(table::url_column(&names, &rows, options)?) };
    let kept = options
        .keep
        .iter()
        .map(|name| Ok((name.clone(), name_of(table::column_named(&names, name)?))))
        .collect::<io::Result<Vec<_>>>()?;

    let entry = move |(number, value): Element| {
        let data = kept
            .iter()
            .map(|(name, member)| (name.clone(), value.as_ref().map_or(Value::Null, |value| value[member].clone())))
            .collect();
        let text = |value: Value| match value.as_str().or(value[&column].as_str()) {
            Some(text) => Ok(lines::bare(text).into()),
            None => Err("it has no URL".into()),
        };
        Entry { number, text: value.and_then(text), data }
    };
    Ok(Box::new(sample.into_iter().map(Ok).chain(elements).map(move |element| element.map(&entry))))
}
