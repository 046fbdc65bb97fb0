//! Making `a ~ b` cost the same for each element, however many siblings it has.
//!
//! The `selectors` crate looks through all earlier siblings for each `b`, which is quadratic in a long listing. So the
//! selector is rewritten as `b:-after(a)`, a pseudo-class whose results are cached.

use std::mem::take;

use cssparser::{ParseError, Parser, Token};

pub const AFTER: &str = "-after";
/// The most `~` in a selector that is rewritten. Each adds a level of brackets, on which the parser recurses.
const MAX_COMBINATORS: usize = 16;

/// Rewrites each `~` of a valid selector list. Those in `:has()` stay, since the crate caches that itself.
pub fn rewrite(css: &str) -> String {
    if css.matches('~').count() > MAX_COMBINATORS { css.into() } else { rewrite_list(&mut Parser::new(css)) }
}

fn rewrite_list(input: &mut Parser<'_>) -> String {
    let mut list = String::new();
    // The selector that is being read, from its last `~` on, and what stood before that.
    let mut selector = String::new();
    let mut earlier = None;
    loop {
        let start = input.position();
        let token = input.next_including_whitespace().ok().cloned();
        let ends_compound =
            matches!(token, None | Some(Token::WhiteSpace(_) | Token::Comma | Token::Delim('>' | '+' | '~')));
        if let Some(earlier) = earlier.take_if(|_: &mut String| ends_compound && !selector.trim().is_empty()) {
            selector.extend([":", AFTER, "(", &earlier, ")"]);
        }
        match token {
            None => return list + &selector,
            Some(Token::Delim('~')) => earlier = Some(take(&mut selector)),
            Some(Token::Comma) => list.extend([&take(&mut selector), ","]),
            Some(Token::Function(name)) if ["is", "not", "where"].contains(&&*name.to_ascii_lowercase()) => {
                selector.push_str(input.slice_from(start));
                selector.extend([&read_block(input), ")"]);
            }
            Some(Token::Function(_) | Token::SquareBracketBlock) => {
                read_block(input);
                selector.push_str(input.slice_from(start));
            }
            Some(_) => selector.push_str(input.slice_from(start)),
        }
    }
}

/// Reads to the end of the brackets that have just been opened, and returns their content rewritten.
fn read_block(input: &mut Parser<'_>) -> String {
    input.parse_nested_block(|block| Ok::<_, ParseError<()>>(rewrite_list(block))).unwrap_or_default()
}

#[test]
fn only_sibling_combinators_are_rewritten() {
    for (css, rewritten) in [
        ("h2~p", "p:-after(h2)"),
        ("a b~c.d>e,f", "c.d:-after(a b)>e,f"),
        ("a~b~c", "c:-after(b:-after(a))"),
        ("a:not(b~a)", "a:not(a:-after(b))"),
        ("a[b~=c]:contains('~'):has(~d)", "a[b~=c]:contains('~'):has(~d)"),
    ] {
        assert_eq!(rewrite(css), rewritten);
    }
}
