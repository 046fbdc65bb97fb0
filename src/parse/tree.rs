//! Feeds html5ever's tree builder. Its own tokenizer goes a character at a time, so it is given only what is rare.
//! A property test holds the result to html5ever's own.

use std::borrow::Cow;

use dom_query::Document;
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{Tag, TagKind, Token, TokenSink, TokenSinkResult, TokenizerOpts};
use html5ever::tree_builder::TreeBuilderOpts;
use html5ever::{Attribute, LocalName, ParseOpts, Parser, QualName, ns};
use memchr::{memchr3, memmem};

use super::tokens::{Attributes, comment_length, ends_name, find_near, raw_text_length, script_length};

pub struct Builder<'a> {
    parser: Parser<Document>,
    html: &'a str,
    /// A copy of `html` that the tree's texts are slices of, so that each needs no allocation of its own.
    shared: StrTendril,
    /// How far it has read.
    pub at: usize,
    /// The limit on one element's attributes. Checking them for duplicates is quadratic.
    max_attributes: usize,
}

pub struct TooManyAttributes;

impl<'a> Builder<'a> {
    pub fn new(html: &'a str, max_attributes: usize) -> Self {
        let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
        let tokenizer = TokenizerOpts { discard_bom: false, ..TokenizerOpts::default() };
        let parser = html5ever::parse_document(Document::default(), ParseOpts { tokenizer, tree_builder });
        Self { parser, html, shared: html.into(), at: 0, max_attributes }
    }

    pub fn document(&self) -> &Document {
        &self.parser.tokenizer.sink.sink
    }

    pub fn finish(self) -> Document {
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
            bytes @ [b'<', b'!', b'-', b'-', ..] => self.delegate(comment_length(bytes)),
            bytes
                if bytes.starts_with(b"<![CDATA[")
                    && self.parser.tokenizer.sink.adjusted_current_node_present_but_not_in_html_namespace() =>
            {
                self.delegate(past("]]>"));
            }
            [b'<', b'!' | b'?' | b'/', ..] => self.delegate(past(">")),
            bytes => self
                .text(1 + find_near([b'<', 0], &bytes[1..]).unwrap_or(bytes.len() - 1), |text| htmlize::unescape(text)),
        }
        Ok(())
    }

    /// Passes the next `length` bytes to html5ever's own tokenizer. They must be a whole token, so that it is left
    /// between tokens.
    fn delegate(&mut self, length: usize) {
        self.parser.process(self.html[self.at..self.at + length].into());
        self.at += length;
    }

    fn emit(&self, token: Token) -> TokenSinkResult<dom_query::NodeId> {
        self.parser.tokenizer.sink.process_token(token, 1)
    }

    fn text(&mut self, length: usize, unescape: fn(&str) -> Cow<'_, str>) {
        if length > 0 {
            // Only a tag can change the tokenizer's state.
            let _continue =
                self.emit(Token::CharacterTokens(self.tendril(&self.html[self.at..self.at + length], unescape)));
            self.at += length;
        }
    }

    /// Turns a slice of the page into a string for the tree. It is copied only if it needs unescaping or normalizing.
    fn tendril(&self, part: &str, unescape: fn(&str) -> Cow<'_, str>) -> StrTendril {
        if memchr3(b'&', b'\r', 0, part.as_bytes()).is_some() {
            return (*unescape(&part.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}"))).into();
        }
        let start = part.as_ptr().addr().wrapping_sub(self.html.as_ptr().addr());
        if let Ok(start) = u32::try_from(start)
            && let Ok(length) = u32::try_from(part.len())
            && let Ok(shared) = self.shared.try_subtendril(start, length)
        {
            return shared;
        }
        part.into()
    }

    fn tag(&mut self, kind: TagKind, opener: usize) -> Result<(), TooManyAttributes> {
        let rest = &self.html[self.at + opener..];
        let written = &rest[..rest.bytes().position(ends_name).unwrap_or(rest.len())];
        let mut tag = Tag {
            kind,
            name: lower_case(written),
            self_closing: false,
            attrs: Vec::new(),
            had_duplicate_attributes: false,
        };
        let mut attributes = Attributes { html: rest, at: written.len() };
        let mut values_end = written.len();
        while let Some((name, value)) = attributes.next() {
            let name = lower_case(name);
            if tag.attrs.len() == self.max_attributes {
                return Err(TooManyAttributes);
            }
            if tag.attrs.iter().any(|earlier| earlier.name.local == name) {
                tag.had_duplicate_attributes = true;
            } else {
                let value = self.tendril(value, |text| htmlize::unescape_attribute(text));
                tag.attrs.push(Attribute { name: QualName::new(None, ns!(), name), value });
            }
            values_end = attributes.at;
        }
        self.at = self.html.len().min(self.at + opener + attributes.at + 1);
        // One that the input cuts short is dropped.
        if attributes.at < rest.len() {
            tag.self_closing = rest[values_end..attributes.at].ends_with('/');
            let rest = &self.html.as_bytes()[self.at..];
            match self.emit(Token::TagToken(tag)) {
                TokenSinkResult::Plaintext => self.text(rest.len(), |text| text.into()),
                TokenSinkResult::RawData(RawKind::Rcdata) => {
                    self.text(raw_text_length(rest, written), |text| htmlize::unescape(text));
                }
                TokenSinkResult::RawData(RawKind::Rawtext) => {
                    self.text(raw_text_length(rest, written), |text| text.into());
                }
                TokenSinkResult::RawData(_) => self.text(script_length(rest), |text| text.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

fn lower_case(name: &str) -> LocalName {
    if name.bytes().any(|byte| byte.is_ascii_uppercase() || byte == 0) {
        name.to_ascii_lowercase().replace('\0', "\u{fffd}").into()
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECES: &str = "<a href=|<A\nHREF = '|<a href=\"|<p class=x CLASS=y |<br/|<path d=x/|<g /|x|é|\0| |\n|\r|\r\n|\t|\"|'|>|/>|<|</|=|/|-|\
        &amp;|&amp|&lt|&notit;|&#x80;|&#13;|&#0;|&#xD800;|&#99999999999;|&#|&|;|<!--|-->|--!>|<!|<?|<![CDATA[|]]>|\u{feff}|\
        <!doctype html>|<!DOCTYPE html PUBLIC \"-//W3C//DTD HTML 3.2//EN\">|<script>|<SCRIPT |</script>|</script|<style>|</style >|\
        <title>|</title>|<textarea>|</TEXTAREA>|<xmp>|</xmp>|<iframe>|</iframe>|<noscript>|<noframes>|<plaintext>|<pre>|<template>|\
        </template>|<p>|</p x=y>|<b>|</b>|</a>|<li>|<table>|<tr>|<td>|</table>|<select>|<option>|<frameset>|<svg>|</svg>|\
        <foreignObject>|<math>|<mi>|<html a=b>|<body c=d>|</body>|<meta charset=utf-8>";

    fn built(html: &str) -> String {
        let mut builder = Builder::new(html, usize::MAX);
        while builder.at < html.len() {
            assert!(builder.step().is_ok());
        }
        builder.finish().html().into()
    }

    proptest! {
        #![proptest_config(crate::seeded(20_000))]

        #[test]
        fn builds_the_tree_that_html5ever_does(pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..24)) {
            let html = pieces.concat();
            let mut whole = Builder::new(&html, usize::MAX);
            whole.delegate(html.len());
            prop_assert_eq!(built(&html), String::from(whole.finish().html()), "{:?}", html);
        }
    }
}
