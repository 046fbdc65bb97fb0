//! The tree is the one that html5ever builds by itself, here into the tree of `dom_query`.

use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use html5ever::tokenizer::TokenizerOpts;
use html5ever::tree_builder::TreeBuilderOpts;
use proptest::prelude::*;

use super::{Builder, inner_html};

/// Pieces of tokens, whole and broken.
const SYNTAX: &str = "<a href=|<A\nHREF = '|<a href=\"|<p class=x CLASS=y |<br/|<path d=x/|<g /|x|é|\0| |\n|\r|\r\n|\t|\"|'|>|/>|<|</|=|/|-|\
    &amp;|&amp|&lt|&notit;|&nbsp;|&#x80;|&#13;|&#0;|&#xD800;|&#99999999999;|&#|&|;|<!--|-->|--!>|<!|<?|<![CDATA[|]]>|\u{feff}|\
    <!doctype html>|<!DOCTYPE html PUBLIC \"-//W3C//DTD HTML 3.2//EN\">|<script>|<SCRIPT |</script>|</script|<style>|</style >|\
    <title>|</title>|<textarea>|</TEXTAREA>|<xmp>|</xmp>|<iframe>|</iframe>|<noscript>|<noframes>|<plaintext>|<pre>|<template>|\
    </template>|<p>|</p x=y>|<b>|</b>|</a>|<li>|<table>|<tr>|<td>|</table>|<select>|<option>|<frameset>|<svg>|</svg>|\
    <use xlink:href=a viewbox xmlns=s>|<foreignObject>|<math>|<mi>|<html a=b>|<body c=d>|</body>|<meta charset=utf-8>|<div>|<body>";
/// An element of each role, most twice over, and those that have rules of their own.
const ELEMENTS: &str = "div div p p a a b b i span span x-y ul ul li li dl dd dt h1 h2 section address br img input meta hr \
    table tr td td caption form button select option nobr pre template svg foreignObject math mi object ruby rt body html \
    head frameset noscript";

fn built(html: &str) -> String {
    let mut builder = Builder::new(html, usize::MAX);
    while builder.at < html.len() {
        assert!(builder.step().is_ok());
    }
    inner_html(&builder.finish().root())
}

fn built_by_html5ever(html: &str) -> String {
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let tokenizer = TokenizerOpts { discard_bom: false, ..TokenizerOpts::default() };
    let parser = html5ever::parse_document(dom_query::Document::default(), ParseOpts { tokenizer, tree_builder });
    parser.one(html).html().into()
}

/// Markup whose end tags mostly close the innermost element, as those of real pages do.
fn mostly_nested() -> impl Strategy<Value = String> {
    let names = prop::sample::select(ELEMENTS.split_whitespace().collect::<Vec<_>>());
    prop::collection::vec((0..12, names), 0..40).prop_map(|steps| {
        let mut open = Vec::new();
        let mut token = |(choice, name)| match choice {
            0..5 => {
                open.push(name);
                format!("<{name}{}>", if choice == 0 { " type=hidden" } else { "" })
            }
            5..8 => format!("</{}>", open.pop().unwrap_or(name)),
            8 => format!("</{name}>"),
            9 => "text".into(),
            10 => "\n".into(),
            _ => "<!--c-->".into(),
        };
        steps.into_iter().map(&mut token).collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded(10_000))]

    #[test]
    fn any_syntax_gives_the_tree_that_html5ever_builds(pieces in prop::collection::vec(prop::sample::select(SYNTAX.split('|').collect::<Vec<_>>()), 0..24)) {
        let html = pieces.concat();
        prop_assert_eq!(built(&html), built_by_html5ever(&html), "{:?}", html);
    }

    #[test]
    fn any_nesting_gives_the_tree_that_html5ever_builds(html in mostly_nested()) {
        prop_assert_eq!(built(&html), built_by_html5ever(&html), "{:?}", html);
    }
}

#[test]
fn deep_and_repeated_elements_give_the_tree_that_html5ever_builds() {
    for unit in ["<div>", "<span>x", "<b>x", "<ul><li>", "<div><p><b>x</p>", "<table><td><i>x</i>"] {
        let html = unit.repeat(200) + "</b></div></span>end";
        assert_eq!(built(&html), built_by_html5ever(&html), "{unit}");
    }
}
