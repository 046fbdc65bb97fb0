//! Hiding the values of URL parameters that look like keys, in text that is sent, shown or logged.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

/// What is shown in place of a secret.
pub const MASK: &str = "***";

// Names are compared in lower case, without punctuation or trailing digits.

/// A name that holds one of these is a key's.
const NAME_PARTS: &str =
    "accesskey accesstoken apikey apitoken authkey authtoken credential passphrase passwd password secretkey";
/// A name that ends in one of these is a key's.
const NAME_ENDINGS: &str =
    "accesscode auth authcode authorization bearer hmac jwt key passcode pwd secret sessid sessionid signature token";
/// A name whose last word is one of these is a key's. As mere endings, they would match too much.
const LAST_WORDS: &str = "keys pass pw sig tokens";
/// These names are a key's only if the value is long: `code=DE` is a country.
const DOUBTFUL_NAMES: &str = "access api apiid appid applicationid clientid code k licence license session sid ticket";
/// These names end like a key's, and are not.
const HARMLESS_NAMES: &str = "continuationtoken donkey endkey groupkey hockey hotkey issuekey jockey monkey \
    nextpagetoken nexttoken pagekey pagetoken paginationtoken projectkey sortkey sslkey startkey turkey whiskey";
/// A long value that starts with one of these is a key, whatever its name. The first is the header of a JWT.
const VALUE_PREFIXES: &str =
    "eyJhbGci eyJ0eXAi AIza AKIA ghp_ github_pat_ glpat- sk-proj- sk_live_ sk_test_ xoxb- xoxp-";
const LONG_VALUE: usize = 16;
/// The shortest key that is masked without its name. A shorter one would be found in other text by chance.
const SHORTEST_ECHO: usize = 6;

/// Replaces the value of each parameter that looks like a key with [`MASK`].
///
/// The text may hold any number of URLs, whole, relative, cut short or percent-encoded inside another. JSON stays
/// valid. A `${VARIABLE}` is left as it is, and masking twice changes nothing.
pub fn mask_keys(text: &str) -> Cow<'_, str> {
    replace(text, find_keys(text))
}

/// Applies [`mask_keys`] to every string in a JSON value.
pub fn mask_keys_in_json(value: &mut Value) {
    edit_strings(value, &mask_keys);
}

/// Whether `given` is `text`, either as it is or as it is shown. A user may paste back what was masked.
pub fn is_shown_as(text: &str, given: &str) -> bool {
    text == given || given.contains(MASK) && mask_keys(text) == given
}

/// The keys in the URLs that the user gave.
///
/// Records are masked by these alone, because a link that a site gave may need its own token in order to work.
#[derive(Default)]
pub struct OwnKeys(HashSet<Vec<u8>>);

impl OwnKeys {
    pub fn add_url(&mut self, url: &str) {
        self.0.extend(find_keys(url).map(|key| decode(&url[key])));
    }

    /// As [`mask_keys`], but other keys are left as they are.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() {
            return Cow::Borrowed(text);
        }
        let own = find_keys(text).filter(|key| self.0.contains(&decode(&text[key.clone()])));
        replace(text, own)
    }

    /// Masks these keys wherever they stand, for a text that quotes a server: "invalid key abc123".
    pub fn mask_echoes(&self, text: &str) -> String {
        let mut text = text.to_owned();
        let keys = self.0.iter().filter_map(|key| str::from_utf8(key).ok());
        for key in keys.filter(|key| key.len() >= SHORTEST_ECHO) {
            text = text.replace(key, MASK);
            // The quotation may have been clipped in the middle of the key.
            let mut starts = key.char_indices().skip(SHORTEST_ECHO).map(|(end, _)| format!("{}…", &key[..end]));
            if let Some(start) = starts.find(|start| text.contains(start)) {
                text = text.replace(&start, &format!("{MASK}…"));
            }
        }
        text
    }

    /// Applies [`Self::mask`] to every string in a JSON value.
    pub fn mask_json(&self, value: &mut Value) {
        edit_strings(value, &|text| self.mask(text));
    }
}

fn edit_strings(value: &mut Value, edit: &impl Fn(&str) -> Cow<'_, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(edited) = edit(text) {
                *text = edited;
            }
        }
        Value::Array(items) => {
            for item in items {
                edit_strings(item, edit);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                edit_strings(member, edit);
            }
        }
        _ => {}
    }
}

fn replace(text: &str, keys: impl Iterator<Item = Range<usize>>) -> Cow<'_, str> {
    let mut masked = String::new();
    let mut copied = 0;
    for key in keys {
        masked.push_str(&text[copied..key.start]);
        masked.push_str(MASK);
        copied = key.end;
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[copied..]) }
}

/// One byte of text, with its escapes undone.
#[derive(Clone, Copy)]
struct Symbol {
    byte: u8,
    /// How many times it was percent-encoded: 0 for `&`, 1 for `%26`, 2 for `%2526`.
    depth: usize,
    /// The offset just after its spelling.
    end: usize,
}

impl Symbol {
    fn at(text: &str, start: usize) -> Option<Self> {
        let rest = text.as_bytes().get(start..)?;
        if rest.starts_with(b"%") {
            let mut depth = 1;
            let mut digits = start + 1;
            while hex_byte(text, digits) == Some(b'%') && hex_byte(text, digits + 2).is_some() {
                depth += 1;
                digits += 2;
            }
            if let Some(byte) = hex_byte(text, digits) {
                return Some(Self { byte, depth, end: digits + 2 });
            }
        }
        // Some JSON writers spell `&` as `\u0026`.
        if rest.starts_with(b"\\u00")
            && let Some(byte) = hex_byte(text, start + 4)
        {
            return Some(Self { byte, depth: 0, end: start + 6 });
        }
        // An escaped backslash is taken whole, so that a mask cannot cut it in half.
        let length = if rest.starts_with(b"\\\\") { 2 } else { 1 };
        Some(Self { byte: *rest.first()?, depth: 0, end: start + length })
    }
}

fn hex_byte(text: &str, at: usize) -> Option<u8> {
    let digits = text.get(at..at + 2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
    u8::from_str_radix(digits, 16).ok()
}

fn symbols(text: &str, start: usize) -> impl Iterator<Item = Symbol> {
    std::iter::successors(Symbol::at(text, start), |last| Symbol::at(text, last.end))
}

fn decode(text: &str) -> Vec<u8> {
    symbols(text, 0).map(|symbol| symbol.byte).collect()
}

/// Gives the places of the values to hide, in order. It takes linear time.
fn find_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        while let Some(symbol) = Symbol::at(text, position) {
            position = symbol.end;
            if !matches!(symbol.byte, b'?' | b'&' | b';' | b'#') {
                continue;
            }
            let Some(value) = key_after(text, symbol) else { continue };
            position = value.end;
            if !is_hidden(&text[value.clone()]) {
                return Some(value);
            }
        }
        None
    })
}

/// Gives the place of the value of the parameter after `separator`, if that looks like a key.
fn key_after(text: &str, separator: Symbol) -> Option<Range<usize>> {
    let mut name = String::new();
    for symbol in symbols(text, separator.end) {
        if symbol.byte == b'=' {
            let start = symbol.end;
            let is_key = is_key_name(&name) || is_key_value(&name, text, start);
            return is_key.then(|| start..value_end(text, start, separator.depth));
        }
        if !symbol.byte.is_ascii_alphanumeric() && !b"_-.[]$:".contains(&symbol.byte) {
            break;
        }
        name.push(symbol.byte.into());
    }
    None
}

fn normalise_name(name: &str) -> String {
    let letters = name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
    letters.trim_end_matches(|c: char| c.is_ascii_digit()).into()
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_key_name(name: &str) -> bool {
    let whole = normalise_name(name);
    if is_listed(HARMLESS_NAMES, &whole) {
        return false;
    }
    let last_word = name.rsplit(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty()).unwrap_or("");
    NAME_PARTS.split(' ').any(|part| whole.contains(part))
        || NAME_ENDINGS.split(' ').any(|ending| whole.ends_with(ending))
        || is_listed(LAST_WORDS, &last_word.to_ascii_lowercase())
}

/// Whether the value at `start` is a key, though its name does not prove that.
fn is_key_value(name: &str, text: &str, start: usize) -> bool {
    let bytes = symbols(text, start).map(|symbol| symbol.byte);
    let opaque = bytes.take_while(|byte| byte.is_ascii_alphanumeric() || b"_-+/=.".contains(byte));
    let head: Vec<u8> = opaque.take(LONG_VALUE).collect();
    if head.len() < LONG_VALUE {
        return false;
    }
    is_listed(DOUBTFUL_NAMES, &normalise_name(name))
        || VALUE_PREFIXES.split(' ').any(|prefix| head.starts_with(prefix.as_bytes()))
}

/// Finds the end of a value in a URL that has been percent-encoded `depth` times.
fn value_end(text: &str, start: usize, depth: usize) -> usize {
    let mut end = start;
    for symbol in symbols(text, start) {
        let ends_parameter = symbol.depth <= depth && matches!(symbol.byte, b'&' | b'#');
        let ends_url = symbol.depth == 0 && (symbol.byte <= b' ' || b"\"'<>".contains(&symbol.byte));
        let is_json_escape = matches!(text.as_bytes()[end..], [b'\\', b'"' | b'n' | b'r' | b't', ..]);
        if ends_parameter || ends_url || is_json_escape {
            break;
        }
        end = symbol.end;
    }
    // Punctuation at the end belongs to the sentence around the URL.
    start + text[start..end].trim_end_matches(['.', ',', ':', ';', ')', ']', '`', '…']).len()
}

/// Whether a value tells nothing: it is empty, masked already, or the name of a variable.
fn is_hidden(value: &str) -> bool {
    let value = decode(value);
    let variable = value.strip_prefix(b"${").and_then(|rest| rest.strip_suffix(b"}"));
    let is_variable =
        variable.is_some_and(|name| name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_'));
    value.is_empty() || value == MASK.as_bytes() || is_variable
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_tell_keys_from_other_parameters() {
        let keys = "key api_key apiKey API-KEY api%5Fkey hapikey key2 api_key[] auth%5Btoken%5D access_token token_auth \
                    $$app_token client_secret password user_pass pwd sig X-Amz-Signature X-Amz-Credential AWSAccessKeyId";
        for name in keys.split(' ') {
            assert_eq!(mask_keys(&format!("/a?{name}=x1&b=2")), format!("/a?{name}=***&b=2"));
        }
        let others = "q id page keyword keywords author monkey bypass design sort_key pageToken code appid secretary";
        for name in others.split(' ') {
            assert!(matches!(mask_keys(&format!("/a?{name}=x1&b=2")), Cow::Borrowed(_)), "{name}");
        }
    }

    #[test]
    fn a_key_is_masked_wherever_its_url_stands() {
        for (text, masked) in [
            ("https://h.example/?a=1&key=s/3+c=&b=2#top", "https://h.example/?a=1&key=***&b=2#top"),
            ("/a?key=s3c: HTTP 500 (from /b?token=t0k).", "/a?key=***: HTTP 500 (from /b?token=***)."),
            ("`/a?key=s3c`, '/b?key=s3c' </c?key=s3c>", "`/a?key=***`, '/b?key=***' </c?key=***>"),
            ("/a?key=s3…", "/a?key=***…"),
            ("/a?key=sé%26c|t", "/a?key=***"),
            ("/a;token=s3c /b#access_token=s3c", "/a;token=*** /b#access_token=***"),
            ("/a?b=1&amp;key=s3c&amp;c=2", "/a?b=1&amp;key=***&amp;c=2"),
            ("/in?to=https://h.example/?key=s3c&b=2", "/in?to=https://h.example/?key=***&b=2"),
            ("/in?to=%2Fa%3Fkey%3Ds%2526c%26b%3D2&c=3", "/in?to=%2Fa%3Fkey%3D***%26b%3D2&c=3"),
            ("/in?to=%252Fa%253fkey%253ds3c&c=3", "/in?to=%252Fa%253fkey%253d***&c=3"),
            (
                r#"{"a":"/?b=1\u0026key=s\/c\\","c":"\"/?key=s3c\""}"#,
                r#"{"a":"/?b=1\u0026key=***","c":"\"/?key=***\""}"#,
            ),
            ("/a?appid=0123456789abcdef&code=DE", "/a?appid=***&code=DE"),
            ("/a?x=sk_live_0123456789&y=0123456789abcdef", "/a?x=***&y=0123456789abcdef"),
            ("/a?key=${KEY}&token=$%7BT%7D&sig=&pw=***", "/a?key=${KEY}&token=$%7BT%7D&sig=&pw=***"),
            ("/a?key=${KEY}s3c", "/a?key=***"),
            ("the key=value form? key=value", "the key=value form? key=value"),
        ] {
            assert_eq!(mask_keys(text), masked);
        }
    }

    #[test]
    fn a_sites_own_token_stays_in_a_record() {
        let mut own = OwnKeys::default();
        own.add_url("https://h.example/?api_key=s%2Fc");
        assert_eq!(own.mask("/file?token=t0k&api_key=s/c"), "/file?token=t0k&api_key=***");
    }

    #[test]
    fn an_echo_of_the_users_key_is_masked_without_its_name() {
        let mut own = OwnKeys::default();
        own.add_url("https://h.example/?api_key=abcdef123&key=a");
        assert_eq!(own.mask_echoes("a bad key abcdef123, \"abcdef1…\""), "a bad key ***, \"***…\"");
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn masking_is_stable_and_keeps_json_valid(
            text in r#"(\?key=|&|%3Fkey%3D|%|25|26|\\|u0026|u00|n|"|é|…|\u{1b}|\n|\.|a| ){0,12}"#
        ) {
            let masked = mask_keys(&text);
            prop_assert_eq!(&mask_keys(&masked), &masked);
            let json = Value::from(text.as_str()).to_string();
            prop_assert!(serde_json::from_str::<String>(&mask_keys(&json)).is_ok());
        }
    }
}
