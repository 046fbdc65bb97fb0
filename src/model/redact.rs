//! Removing our own secrets from what a server or a command says.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use data_encoding::{HEXLOWER, HEXUPPER};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::Regex;

use super::mask::MASK;

/// The length of the shortest part of a secret that is masked. An echo may be cut short, but a shorter part could be an
/// ordinary word.
const PLAIN_FRAGMENT: usize = 12;
/// The same length for base64. It can be shorter, since base64 looks like no word.
const BASE64_FRAGMENT: usize = 8;

/// Masks secrets in a text, in every encoding in which they may be echoed.
#[derive(Default)]
pub struct Redactor {
    fragments: HashSet<Vec<u8>>,
    /// A pattern for each whole secret.
    spellings: Vec<Regex>,
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        let escaped = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
        let bytes = secret.as_bytes();
        self.spellings.extend(spellings_of(secret).filter(|_| !secret.is_empty()));
        let in_a_form: String = url::form_urlencoded::byte_serialize(bytes).collect();
        let in_json = serde_json::Value::from(secret).to_string();
        for spelling in [
            secret,
            &escaped,
            &in_a_form,
            &in_json[1..in_json.len() - 1],
            &HEXLOWER.encode(bytes),
            &HEXUPPER.encode(bytes),
        ] {
            self.add_fragments(spelling, PLAIN_FRAGMENT);
        }
        // Base64 spells the same bytes in three ways, depending on how many come before them.
        for lead in ["", " ", "  "] {
            self.add_base64(&format!("{lead}{secret}"));
        }
    }

    /// Adds only the base64 of a message, which holds a secret and may hold harmless words too.
    pub fn add_base64(&mut self, message: &str) {
        self.add_fragments(&BASE64_STANDARD_NO_PAD.encode(message), BASE64_FRAGMENT);
    }

    fn add_fragments(&mut self, spelling: &str, length: usize) {
        let bytes: Vec<u8> = words(spelling).flat_map(str::bytes).collect();
        let length = length.min(bytes.len()).max(1);
        self.fragments.extend(bytes.windows(length).map(Vec::from));
    }

    /// Whether these bytes hold part of a secret.
    pub fn finds_secret_in(&self, bytes: &[u8]) -> bool {
        if self.spellings.iter().any(|pattern| pattern.is_match(bytes)) {
            return true;
        }
        let bytes: Vec<u8> = bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let lengths: HashSet<_> = self.fragments.iter().map(Vec::len).collect();
        lengths.into_iter().any(|length| bytes.windows(length).any(|fragment| self.fragments.contains(fragment)))
    }

    /// Gives the text on one line, with a mask for each word that holds part of a secret.
    pub fn redact(&self, text: &str) -> String {
        // Spaces are ignored, because a server may wrap a secret over several lines.
        let mut words: Vec<_> = words(text).collect();
        let mut bytes = Vec::new();
        let mut word_of_byte = Vec::new();
        for (index, word) in words.iter().enumerate() {
            bytes.extend(word.bytes());
            word_of_byte.resize(bytes.len(), index);
        }
        for length in 1..=PLAIN_FRAGMENT {
            for (start, fragment) in bytes.windows(length).enumerate() {
                if self.fragments.contains(fragment) {
                    words[word_of_byte[start]..=word_of_byte[start + length - 1]].fill(MASK);
                }
            }
        }
        for word in &mut words {
            if self.spellings.iter().any(|pattern| pattern.is_match(word.as_bytes())) {
                *word = MASK;
            }
        }
        words.dedup_by(|word, previous| *word == MASK && *previous == MASK);
        words.join(" ")
    }
}

/// A pattern for a secret in which any symbol may be escaped as in a URL, JSON or HTML. It is `None` if the secret is
/// too long for one.
pub fn spellings_of(secret: &str) -> Option<Regex> {
    Regex::new(&secret.chars().map(spellings_of_char).collect::<String>()).ok()
}

fn spellings_of_char(c: char) -> String {
    if c.is_ascii_alphanumeric() {
        return c.into();
    }
    let literal = regex::escape(&c.to_string());
    let code = u32::from(c);
    let in_a_url: Vec<_> = c.to_string().bytes().map(|byte| format!("%(?:25)?{byte:02x}")).collect();
    let in_json: Vec<_> = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect();
    let in_html = format!("&#0*{code};|&#x0*{code:x};|&[a-z]{{2,8}};");
    let in_a_form = if c == ' ' { r"|\+" } else { "" };
    format!(r"(?:\\*{literal}|(?i-u:{}|{}|{in_html}){in_a_form})", in_a_url.concat(), in_json.concat())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_removed_however_it_is_echoed() {
        for (secret, echo, redacted) in [
            ("hunter2", "5.7.8 bad password 'hunter2' for me", "5.7.8 bad password *** for me"),
            ("hunter2", "got \0me\0hunter2", "got me ***"),
            ("hunter2", "got aHVudGVyMg== here", "got *** here"),
            ("hunter2", "got AG1lAGh1bnRlcjI= here", "got *** here"),
            ("hunter2", "got AG1lAGh1b nRlcjI= here", "got *** here"),
            ("hunter2", "got 68756e74657232", "got ***"),
            ("hunter@2", "got hunter%402", "got ***"),
            ("a!b@c-ü", "got a!b%40c-%c3%bc", "got ***"),
            ("a&b'c<ü", r"got a&amp;b&#x27;c\u003C\u00fc", "got ***"),
            ("abcd efgh ijkl mnop", "got abcdefghijklmnop", "got ***"),
            ("ya29.a0AfH6SMBx-long-token", "got ya29.a0AfH6SM... (cut)", "got *** (cut)"),
            ("wrong-password", "5.7.8 Username and password not accepted", "5.7.8 Username and password not accepted"),
            ("", "5.7.8 no", "5.7.8 no"),
        ] {
            let mut redactor = Redactor::default();
            redactor.add(secret);
            assert_eq!(redactor.redact(echo), redacted);
        }
    }
}
