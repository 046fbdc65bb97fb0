//! Selectors find the elements that those of `dom_query` do.

use proptest::prelude::*;

use super::{Css, MatchCache};
use crate::parse::dom;

const MARKUP: &str = "<div>|<div class='a b'>|</div>|<p class=a>|<p class=b id=i>|</p>|<h2>x</h2>|<p>x y</p>|<p> </p>|\
    <a href=u>x<b>y</b></a>|<fieldset disabled>|<legend><input></legend>|<input type=radio checked>|<input disabled>|\
    <select><optgroup disabled><option selected></optgroup><option></select>|<svg><a xlink:href=u /></svg>";
const COMPOUNDS: &str = "*|div|p|P|h2|a|.a|.b|p.a.b|#i|[href]|[*|href]|[class~=b]|:first-child|:nth-of-type(2)|:last-child|\
    :empty|:root|:link|:checked|:enabled|:disabled|:hover|:only-text|:contains('xy')|:has-text('y')|:not(h2 ~ p)|\
    :is(h2 ~ *, a)|:has(~ h2)|:has(h2 ~ p)|:not(.a)";

fn pieces(all: &'static str) -> impl Strategy<Value = String> {
    let pieces: Vec<_> = all.replace("[*|", "[*!").split('|').map(|piece| piece.replace("[*!", "[*|")).collect();
    prop::sample::select(pieces)
}

fn selector() -> impl Strategy<Value = String> {
    let combinator = prop::sample::select(&[" ", " > ", " + ", " ~ ", "~", ", "][..]);
    let rest = prop::collection::vec((combinator, pieces(COMPOUNDS)), 0..3);
    (pieces(COMPOUNDS), rest).prop_map(|(first, rest)| rest.iter().fold(first, |css, (join, next)| css + join + next))
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn a_selector_finds_what_another_library_does(markup in prop::collection::vec(pieces(MARKUP), 0..14), css in selector()) {
        let html = markup.concat();
        let tree = dom::parse(&html).unwrap();
        let found: Vec<_> = Css::parse(&css, false).unwrap().elements(tree.root(), &MatchCache::default()).map(|it| it.id).collect();
        let elements = tree.root().descendants().filter(crate::parse::tree::NodeRef::is_element);
        let ours: Vec<_> = elements.map(|element| found.contains(&element.id)).collect();

        let document = dom_query::Document::from(html.as_str());
        let matcher = dom_query::Matcher::new(&css).unwrap();
        let theirs: Vec<_> = document.select("*").nodes().iter().map(|element| element.is_match(&matcher)).collect();
        prop_assert_eq!(ours, theirs, "{} in {}", css, html);
    }
}
