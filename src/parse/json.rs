//! JSON as sites write it: with line breaks in its strings, cut in the middle of an emoji, and with very long ids.

use std::borrow::Cow;

use serde_json::Value;

/// The fewest digits that an integer can have and not fit in 64 bits.
const FEWEST_BIG_DIGITS: usize = 19;

/// Parses one JSON value. An integer that does not fit in 64 bits becomes the text of its digits.
pub fn whole(text: &str) -> serde_json::Result<Value> {
    serde_json::from_slice(&quote_big_integers(text.as_bytes()))
        .or_else(|_| serde_json::from_slice(&quote_big_integers(repair(text).as_bytes())))
}

/// Says where some text stops being JSON, for a message to the user.
pub fn describe_error(error: &serde_json::Error) -> String {
    let what = if error.is_eof() { "it ends too early," } else { "parsing failed" };
    format!("{what} at line {}, column {}", error.line(), error.column())
}

/// Puts quotes round each integer that does not fit in 64 bits, which `serde_json` would round to a float.
pub fn quote_big_integers(json: &[u8]) -> Cow<'_, [u8]> {
    let mut quoted = Vec::new();
    let mut copied = 0;
    let mut at = 0;
    while let Some(&byte) = json.get(at) {
        let rest = &json[at..];
        let length = match byte {
            b'"' => string_length(rest),
            b'-' | b'0'..=b'9' => rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count(),
            _ => 1,
        };
        if length >= FEWEST_BIG_DIGITS && is_big_integer(&rest[..length]) {
            quoted.extend([&json[copied..at], b"\"", &rest[..length], b"\""].into_iter().flatten());
            copied = at + length;
        }
        at += length;
    }
    if copied == 0 {
        return Cow::Borrowed(json);
    }
    quoted.extend(&json[copied..]);
    Cow::Owned(quoted)
}

fn is_big_integer(token: &[u8]) -> bool {
    let digits = token.strip_prefix(b"-").unwrap_or(token);
    let fits = |text: &str| text.parse::<u64>().is_ok() || text.parse::<i64>().is_ok();
    digits.iter().all(u8::is_ascii_digit) && !str::from_utf8(token).is_ok_and(fits)
}

/// The length of the string that `json` starts with, quotes and all.
fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    json.len()
}

/// Repairs JSON by escaping the control characters in its strings, and replacing each lone surrogate.
fn repair(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(text.len());
    let mut rest = text;
    let mut is_in_string = false;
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
        repaired.push_str(&piece);
        rest = &rest[length..];
    }
    repaired
}

#[test]
fn what_sites_get_wrong_is_read_and_what_is_cut_short_is_not() {
    let text = "{\n\"a\": \"x\\\"\ny \\ud83d \\ud83d\\ude00\"}";
    let expected = serde_json::json!({ "a": "x\"\ny \u{fffd} \u{1f600}" });
    assert_eq!(whole(text).unwrap(), expected);
    for cut in ["{\"a\": \"x\n", "{\"a\": \"\\", "[\"\\ud83d", "[100000000000000000001"] {
        assert!(whole(cut).unwrap_err().is_eof(), "{cut}");
    }
}

#[test]
fn an_integer_keeps_every_digit() {
    let cases = [
        ("100000000000000000001", r#""100000000000000000001""#),
        (
            r#"{"a":[18446744073709551616,-9223372036854775809]}"#,
            r#"{"a":["18446744073709551616","-9223372036854775809"]}"#,
        ),
        ("[18446744073709551615,-9223372036854775808]", "[18446744073709551615,-9223372036854775808]"),
        (
            r#"["\" 100000000000000000001","\\",100000000000000000002]"#,
            r#"["\" 100000000000000000001","\\","100000000000000000002"]"#,
        ),
        ("[0.500000000000000000000000,1e-00000000000000000000001]", "[0.5,0.1]"),
    ];
    for (json, expected) in cases {
        assert_eq!(whole(json).unwrap().to_string(), expected);
    }
}
