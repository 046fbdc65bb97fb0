//! The text of a PDF, in the order in which it is drawn.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use lopdf::content::{Content, Operation};
use lopdf::{Dictionary, Document, Encoding, LoadOptions, Object};
use regex::Regex;

use super::bounded::{Limits, too_complex};
use super::readable::tidy;
use crate::model::failure::{Failure, Reason};

/// The most bytes that a PDF's content may inflate to, under the default `max_body`.
const MAX_CONTENT_BYTES: usize = 128 << 20;
/// The same for one page or form. Each of its operators takes some 50 times its length in memory.
const MAX_STREAM_BYTES: usize = 8 << 20;
/// A line that is this long has probably been wrapped.
const FULL_LINE_CHARS: usize = 50;
const LIGATURES: [(char, &str); 5] = [('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];
/// How deep forms may be drawn inside each other.
const MAX_DEPTH: usize = 8;
/// The least gap between two glyphs that is a space, in thousandths of the font's size.
const SPACE_WIDTH: f32 = 180.0;

pub fn is_pdf(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"%PDF-")
}

/// Gives a line for each sentence or short row. It is empty if the PDF has only pictures.
pub fn text(bytes: &[u8], limits: Limits) -> Result<String, Failure> {
    let max_bytes = limits.scale(MAX_CONTENT_BYTES);
    let options = LoadOptions { max_decompressed_size: Some(max_bytes), ..LoadOptions::default() };
    let document = Document::load_mem_with_options(bytes, options).map_err(unreadable)?;
    if document.is_encrypted() {
        return Err(Failure::new(Reason::CheckFailed, "the PDF needs a password"));
    }
    let mut reader = Reader {
        document: &document,
        max_stream_bytes: limits.scale(MAX_STREAM_BYTES),
        bytes_left: max_bytes,
        text: String::new(),
    };
    for page in document.page_iter() {
        let (own, inherited) = document.get_page_resources(page).map_err(unreadable)?;
        let inherited = inherited.into_iter().filter_map(|id| document.get_dictionary(id).ok());
        let content = document.get_page_content_with_limit(page, reader.max_stream_bytes).map_err(unreadable)?;
        reader.read(&content, &own.into_iter().chain(inherited).collect::<Vec<_>>(), 0)?;
    }
    let text = LIGATURES.iter().fold(reader.text, |text, (ligature, letters)| text.replace(*ligature, letters));
    Ok(by_sentence(&tidy(&text)))
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn unreadable(error: lopdf::Error) -> Failure {
    Failure::new(Reason::CheckFailed, format!("the PDF cannot be read: {error}"))
}

struct Reader<'a> {
    document: &'a Document,
    max_stream_bytes: usize,
    bytes_left: usize,
    text: String,
}

/// Where text is being drawn. Glyphs' widths are only estimated, which is enough to tell a gap between columns.
#[derive(Default)]
struct Pen {
    /// The start of the current line.
    x: f32,
    y: f32,
    scale: f32,
    font_size: f32,
    /// Where the last text has ended.
    last: Option<(f32, f32)>,
    /// The estimated width of that text. The longer it is, the further off the estimate may be.
    last_width: f32,
    has_moved: bool,
}

impl<'a> Reader<'a> {
    /// Reads the content of a page, or of a form that is drawn on one.
    fn read(&mut self, content: &[u8], resources: &[&'a Dictionary], depth: usize) -> Result<(), Failure> {
        let too_much = || too_complex("the PDF draws too much");
        self.bytes_left =
            self.bytes_left.checked_sub(content.len().max(1000)).filter(|_| depth <= MAX_DEPTH).ok_or_else(too_much)?;
        let mut encodings = BTreeMap::new();
        let mut font = Vec::new();
        let mut pen = Pen::default();
        for Operation { operator, operands } in Content::decode(content).map_err(unreadable)?.operations {
            match (operator.as_str(), operands.as_slice()) {
                ("Tf", [Object::Name(name), size]) => {
                    font.clone_from(name);
                    pen.font_size = size.as_float().unwrap_or(0.0);
                    encodings.entry(name.clone()).or_insert_with(|| self.encoding(resources, name));
                }
                ("Tj" | "TJ" | "'" | "\"", [.., shown]) => {
                    if !operator.starts_with('T') {
                        pen.last = None;
                    }
                    let text = decode(shown, encodings.get(&font).and_then(Option::as_ref));
                    self.text.extend([pen.draw(&text), &text]);
                }
                ("Do", [Object::Name(name)]) => self.read_form(resources, name, depth)?,
                _ => pen.follow(&operator, &operands),
            }
        }
        Ok(())
    }

    fn resource(&self, resources: &[&'a Dictionary], kind: &[u8], name: &[u8]) -> Option<&'a Object> {
        let document = self.document;
        resources
            .iter()
            .find_map(|all| all.get_deref(kind, document).ok()?.as_dict().ok()?.get_deref(name, document).ok())
    }

    fn encoding(&self, resources: &[&'a Dictionary], name: &[u8]) -> Option<Encoding<'a>> {
        let font = self.resource(resources, b"Font", name)?.as_dict().ok()?;
        font.get_font_encoding_with_limit(self.document, self.max_stream_bytes).ok()
    }

    fn read_form(&mut self, resources: &[&'a Dictionary], name: &[u8], depth: usize) -> Result<(), Failure> {
        let Some(Object::Stream(form)) = self.resource(resources, b"XObject", name) else { return Ok(()) };
        if form.dict.get(b"Subtype").and_then(Object::as_name).ok() != Some(b"Form") {
            return Ok(());
        }
        let own = form.dict.get_deref(b"Resources", self.document).and_then(Object::as_dict).ok();
        let content = form.get_plain_content_with_limit(self.max_stream_bytes).map_err(unreadable)?;
        self.read(&content, &own.into_iter().chain(resources.iter().copied()).collect::<Vec<_>>(), depth + 1)
    }
}

/// The text of a string, or of an array of strings and gaps. Where the font does not say what its codes mean, they are
/// taken for Latin-1, so that a change is still seen.
fn decode(shown: &Object, encoding: Option<&Encoding<'_>>) -> String {
    match shown {
        Object::String(bytes, _) => encoding
            .and_then(|encoding| encoding.bytes_to_string(bytes).ok())
            .unwrap_or_else(|| bytes.iter().copied().map(char::from).collect()),
        Object::Array(parts) => parts.iter().map(|part| decode(part, encoding)).collect(),
        gap if gap.as_float().is_ok_and(|gap| gap < -SPACE_WIDTH) => " ".into(),
        _ => String::new(),
    }
}

impl Pen {
    fn follow(&mut self, operator: &str, operands: &[Object]) {
        let numbers: Vec<_> = operands.iter().filter_map(|operand| operand.as_float().ok()).collect();
        match (operator, numbers.as_slice()) {
            ("BT", _) => self.move_to(0.0, 0.0, 1.0),
            ("Tm", &[scale, _, _, _, x, y]) => self.move_to(x, y, scale),
            ("Td" | "TD", &[x, y]) => self.move_to(self.x + x * self.scale, self.y + y * self.scale, self.scale),
            ("T*" | "cm", _) => self.last = None,
            _ => {}
        }
    }

    fn move_to(&mut self, x: f32, y: f32, scale: f32) {
        *self = Self { x, y, scale, has_moved: true, ..*self };
    }

    /// Notes that this text is drawn, and gives what separates it from the text before.
    fn draw(&mut self, text: &str) -> &'static str {
        let size = (self.font_size * self.scale).abs();
        let width: f32 = text.chars().map(|_| size / 2.0).sum();
        let (start, separator) = match self.last {
            Some((end, _)) if !self.has_moved => (end, ""),
            Some((end, y)) if (y - self.y).abs() <= size / 2.0 => {
                (self.x, if self.x > end + 0.6 * size + 0.4 * self.last_width { " " } else { "" })
            }
            _ => (self.x, "\n"),
        };
        self.last = Some((start + width, self.y));
        self.last_width = start + width - self.x;
        self.has_moved = false;
        separator
    }
}

/// Joins wrapped lines and gives each sentence a line, so that it does not matter where a paragraph wraps.
fn by_sentence(text: &str) -> String {
    static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([\p{Ll}\d)][.!?]) (\p{Lu})").unwrap());
    let mut joined = String::new();
    let mut was_full = false;
    for line in text.lines() {
        if !joined.is_empty() {
            joined.push(if was_full || line.starts_with(char::is_lowercase) { ' ' } else { '\n' });
        }
        joined.push_str(line);
        was_full = line.chars().count() >= FULL_LINE_CHARS;
    }
    SENTENCE_END.replace_all(&joined, "$1\n$2").into()
}
