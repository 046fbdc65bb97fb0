//! JSON as sites write it: inside scripts, with line breaks in its strings, and cut in the middle of an emoji.

use std::borrow::Cow;

use serde_json::Value;

/// How many `=` are tried as the assignment that the JSON follows.
const MOST_ASSIGNMENTS: usize = 20;

pub fn whole(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&mended(text)))
}

/// It may follow an assignment, as in `window.data = {…};`.
pub fn embedded(script: &str) -> Option<Value> {
    let script = script.trim_start().trim_start_matches(['/', '*', ' ']);
    let script = script.strip_prefix("<![CDATA[").unwrap_or(script);
    let first = |text: &str| serde_json::Deserializer::from_str(text).into_iter::<Value>().next();
    let at = |start: usize| {
        let text = script[start..].trim_start();
        text.starts_with(['{', '[']).then(|| first(text)?.or_else(|error| first(&mended(text)).ok_or(error)?).ok())?
    };
    let after_assignment = || script.match_indices('=').take(MOST_ASSIGNMENTS).find_map(|(sign, _)| at(sign + 1));
    script.find(['{', '[']).and_then(at).or_else(after_assignment)
}

/// With the control characters in its strings escaped, and each half of a surrogate pair that stands alone replaced.
fn mended(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest, mut is_in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(first) = rest.chars().next() {
        let kept = |length: usize| (Cow::Borrowed(&rest[..length]), length);
        let (piece, length) = match (first, unit(rest)) {
            (_, Some(0xd800..0xdc00)) if matches!(unit(&rest[6..]), Some(0xdc00..0xe000)) => kept(12),
            (_, Some(0xd800..0xe000)) => ("\u{fffd}".into(), 6),
            ('\\', _) => kept(rest.ceil_char_boundary(2)),
            ('\0'..' ', _) if is_in_string => (format!("\\u{:04x}", u32::from(first)).into(), 1),
            _ => kept(first.len_utf8()),
        };
        is_in_string ^= first == '"';
        mended.push_str(&piece);
        rest = &rest[length..];
    }
    mended
}

#[test]
fn what_sites_get_wrong_is_read_and_what_is_cut_short_is_not() {
    let text = "{\n\"a\": \"x\\\"\ny \\ud83d \\ud83d\\ude00\"}";
    let expected = serde_json::json!({ "a": "x\"\ny \u{fffd} \u{1f600}" });
    assert_eq!(whole(text).unwrap(), expected);
    for script in ["//<![CDATA[\nJSON\n//]]>", "/* <![CDATA[ */JSON", "if (a) { b() } window.data = JSON;"] {
        assert_eq!(embedded(&script.replace("JSON", text)).as_ref(), Some(&expected), "{script}");
    }
    for cut in ["{\"a\": \"x\n", "{\"a\": \"\\", "[\"\\ud83d"] {
        assert!(whole(cut).unwrap_err().is_eof() && embedded(cut).is_none(), "{cut}");
    }
}
