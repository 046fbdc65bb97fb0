//! Reading a page's tokens into a tree. html5ever's tokenizer goes a character at a time, so it gets only rare ones.

use std::borrow::Cow;
use std::cell::Cell;

use html5ever::tendril::TendrilSink;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{Tag, TagKind, Token, TokenSink, TokenSinkResult, TokenizerOpts};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};
use html5ever::{ParseOpts, Parser, QualName, ns};
use memchr::{memchr3, memmem};

use super::nesting::{Nesting, Role};
use super::sink::{Handle, Sink};
use super::storage::{Attribute, NodeData, Tree};
use crate::parse::tokens::{Attributes, comment_length, ends_name, find_near, raw_text_length, script_length};

/// How many open elements are looked through after each tag, on average, to start a [`Nesting`].
const ELEMENTS_PER_TAG: usize = 32;

pub struct Builder<'a> {
    parser: Parser<Sink<'a>>,
    html: &'a str,
    /// How far it has read.
    pub at: usize,
    /// Where the next `&`, carriage return or NUL is. Until there, text is just as it is written.
    plain_until: usize,
    /// Set while the markup is well nested, and is added to the tree without html5ever.
    nesting: Option<Nesting>,
    /// How many tags to leave to html5ever before trying to start a nesting again.
    tags_to_skip: usize,
    /// The attributes of the tag that is being read.
    attributes: Vec<Attribute<'a>>,
    /// The limit on one element's attributes. Checking them for duplicates is quadratic.
    max_attributes: usize,
}

pub struct TooManyAttributes;

type Unescape = fn(&str) -> Cow<'_, str>;

impl<'a> Builder<'a> {
    pub fn new(html: &'a str, max_attributes: usize) -> Self {
        let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
        let tokenizer = TokenizerOpts { discard_bom: false, ..TokenizerOpts::default() };
        let sink = Sink { tree: Tree::for_page(html.len()).into(), reopened: Cell::new(None) };
        let parser = html5ever::parse_document(sink, ParseOpts { tokenizer, tree_builder });
        Self {
            parser,
            html,
            at: 0,
            plain_until: 0,
            nesting: None,
            tags_to_skip: 0,
            attributes: Vec::new(),
            max_attributes,
        }
    }

    pub fn node_count(&self) -> usize {
        self.tree_builder().sink.tree.borrow().len()
    }

    pub fn finish(self) -> Tree<'a> {
        self.parser.finish()
    }

    /// Reads a token, and with a tag the raw text that it opens. There must be something left.
    pub fn step(&mut self) -> Result<(), TooManyAttributes> {
        let rest = &self.html[self.at..];
        let past = |end: &str| memmem::find(rest.as_bytes(), end.as_bytes()).map_or(rest.len(), |at| at + end.len());
        match rest.as_bytes() {
            [0, ..] => self.delegate(1),
            [b'<', letter, ..] if letter.is_ascii_alphabetic() => return self.tag(TagKind::StartTag, 1),
            [b'<', b'/', letter, ..] if letter.is_ascii_alphabetic() => return self.tag(TagKind::EndTag, 2),
            bytes @ [b'<', b'!', b'-', b'-', ..] => self.comment(comment_length(bytes)),
            bytes
                if bytes.starts_with(b"<![CDATA[")
                    && self.tree_builder().adjusted_current_node_present_but_not_in_html_namespace() =>
            {
                self.delegate(past("]]>"));
            }
            [b'<', b'!' | b'?' | b'/', ..] => self.delegate(past(">")),
            bytes => {
                let length = 1 + find_near([b'<', 0], &bytes[1..]).unwrap_or(bytes.len() - 1);
                self.text(length, |text| htmlize::unescape(text));
            }
        }
        Ok(())
    }

    fn tree_builder(&self) -> &TreeBuilder<Handle, Sink<'a>> {
        &self.parser.tokenizer.sink
    }

    /// Passes the next `length` bytes to html5ever's own tokenizer. They must be a whole token, so that it is left
    /// between tokens.
    fn delegate(&mut self, length: usize) {
        self.end_nesting();
        self.parser.process(self.html[self.at..self.at + length].into());
        self.at += length;
    }

    fn comment(&mut self, length: usize) {
        let text = self.html[self.at + "<!--".len()..self.at + length].strip_suffix("-->");
        let (Some(text), Some(nesting)) = (text.filter(|text| !text.contains(['\r', '\0'])), &self.nesting) else {
            return self.delegate(length);
        };
        let mut tree = self.parser.tokenizer.sink.sink.tree.borrow_mut();
        let comment = tree.create(NodeData::Comment(text.into()));
        tree.insert(nesting.current(), comment, None);
        self.at += length;
    }

    fn text(&mut self, length: usize, unescape: Unescape) {
        if length == 0 {
            return;
        }
        let end = self.at + length;
        let text = self.decode(&self.html[self.at..end], end, unescape);
        match &self.nesting {
            Some(nesting) => self.tree_builder().sink.tree.borrow_mut().insert_text(nesting.current(), text, None),
            // Only a tag can change the tokenizer's state, so the result says nothing.
            None => drop(self.tree_builder().process_token(Token::CharacterTokens((*text).into()), 1)),
        }
        self.at = end;
    }

    /// Unescapes and normalizes a part of the current token. `end` is no earlier than where the part ends.
    fn decode(&mut self, part: &'a str, end: usize, unescape: Unescape) -> Cow<'a, str> {
        if self.plain_until <= self.at {
            let rest = &self.html.as_bytes()[self.at..];
            self.plain_until = self.at + memchr3(b'&', b'\r', 0, rest).unwrap_or(rest.len());
        }
        if end <= self.plain_until {
            return part.into();
        }
        if !part.contains(['\r', '\0']) {
            return unescape(part);
        }
        unescape(&part.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}")).into_owned().into()
    }

    fn tag(&mut self, kind: TagKind, opener: usize) -> Result<(), TooManyAttributes> {
        let start = self.at + opener;
        let rest = &self.html[start..];
        let written = &rest[..rest.bytes().position(ends_name).unwrap_or(rest.len())];
        let (values_end, end) = self.read_attributes(start + written.len())?;
        self.at = self.html.len().min(end + 1);
        // A tag that the input cuts short is dropped.
        if end == self.html.len() {
            return Ok(());
        }
        let name = lower_case(written);
        if self.nest(kind, &name) {
            return Ok(());
        }
        // Whether a frameset replaces the body depends on what is in that, so html5ever must see it all.
        if name == "frameset" && self.tags_to_skip < self.html.len() {
            *self = Self { tags_to_skip: usize::MAX, ..Self::new(self.html, self.max_attributes) };
            return Ok(());
        }
        self.end_nesting();
        let self_closing = self.html[values_end..end].ends_with('/');
        let tag = Tag { self_closing, ..as_token(kind, &name, &self.attributes) };
        let rest = &self.html.as_bytes()[self.at..];
        match self.tree_builder().process_token(Token::TagToken(tag), 1) {
            TokenSinkResult::Plaintext => self.text(rest.len(), |text| text.into()),
            TokenSinkResult::RawData(RawKind::Rcdata) => {
                self.text(raw_text_length(rest, written), |text| htmlize::unescape(text));
            }
            TokenSinkResult::RawData(RawKind::Rawtext) => self.text(raw_text_length(rest, written), |text| text.into()),
            TokenSinkResult::RawData(_) => self.text(script_length(rest), |text| text.into()),
            // After these, content goes by other rules, though the current element stays the same.
            _ if name == "html" || name == "body" && kind == TagKind::EndTag => {}
            _ => self.start_nesting(),
        }
        Ok(())
    }

    /// Reads a tag's attributes from `start`. Returns where the last of them ends, and where the tag's `>` is.
    fn read_attributes(&mut self, start: usize) -> Result<(usize, usize), TooManyAttributes> {
        self.attributes.clear();
        let mut attributes = Attributes { html: self.html, at: start };
        let mut values_end = start;
        while let Some((name, value)) = attributes.next() {
            if self.attributes.len() == self.max_attributes {
                return Err(TooManyAttributes);
            }
            values_end = attributes.at;
            let name = lower_case(name);
            if self.attributes.iter().all(|earlier| earlier.name != name) {
                let value = self.decode(value, values_end, |text| htmlize::unescape_attribute(text));
                self.attributes.push(Attribute { prefix: None, name, value });
            }
        }
        Ok((values_end, attributes.at))
    }

    /// Applies a tag to the tree if it is well nested, and returns whether it was.
    #[expect(clippy::ptr_arg, reason = "the tree keeps the name, borrowed from the page if it can be")]
    fn nest(&mut self, kind: TagKind, name: &Cow<'a, str>) -> bool {
        let Some(nesting) = &mut self.nesting else { return false };
        let mut tree = self.parser.tokenizer.sink.sink.tree.borrow_mut();
        if kind == TagKind::EndTag {
            return nesting.close(name, &tree);
        }
        let Some(role) = Role::of(name).filter(|&role| nesting.admits(name, role, &tree)) else { return false };
        let element = tree.create_element(name.clone(), true, self.attributes.drain(..));
        tree.insert(nesting.current(), element, None);
        nesting.open(element, role);
        true
    }

    fn start_nesting(&mut self) {
        if self.tags_to_skip > 0 {
            self.tags_to_skip -= 1;
            return;
        }
        let (nesting, cost) = Nesting::start(self.tree_builder());
        self.nesting = nesting;
        self.tags_to_skip = cost / ELEMENTS_PER_TAG;
    }

    /// Tells html5ever of the elements that are open without its knowledge, by giving it their start tags.
    fn end_nesting(&mut self) {
        let Some(nesting) = self.nesting.take() else { return };
        let builder = self.tree_builder();
        for id in nesting.into_open_elements() {
            let tree = builder.sink.tree.borrow();
            let tag = as_token(TagKind::StartTag, tree.node(id).name().unwrap_or_default(), tree.attributes(id));
            drop(tree);
            builder.sink.reopened.set(Some(id));
            drop(builder.process_token(Token::TagToken(tag), 1));
        }
    }
}

fn as_token(kind: TagKind, name: &str, attributes: &[Attribute<'_>]) -> Tag {
    let convert = |Attribute { name, value, .. }: &Attribute<'_>| html5ever::Attribute {
        name: QualName::new(None, ns!(), (**name).into()),
        value: (**value).into(),
    };
    let attrs = attributes.iter().map(convert).collect();
    Tag { kind, name: name.into(), self_closing: false, attrs, had_duplicate_attributes: false }
}

fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase() || byte == 0) {
        name.to_ascii_lowercase().replace('\0', "\u{fffd}").into()
    } else {
        name.into()
    }
}
