//! The shell command that starts this process again, which `status` and the dashboard offer for work that it leaves.

use std::ffi::OsString;

use super::global::{DEFAULT_STORE, Global};
use crate::model::text::shell_word;

/// The command that repeats this run. `None` if it cannot be repeated, or may hold a secret.
pub fn command_line(global: &Global) -> Option<String> {
    if global.from_python {
        return None;
    }
    let words: Vec<String> = std::env::args_os().map(OsString::into_string).collect::<Result<_, _>>().ok()?;
    let directory = std::env::current_dir().ok()?;
    let location = global.location().ok()?;
    let is_default = location.file().is_some_and(|file| file.as_os_str() == DEFAULT_STORE);
    let flag = if is_default { String::new() } else { location.as_flag() };
    Some(format!("cd {} && {}{flag}", shell_word(directory.to_str()?), repeatable(&words)?))
}

/// Joins the words, without `--db`, and without `--accept`, which was meant for one run.
fn repeatable(words: &[String]) -> Option<String> {
    let mut kept = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        if word == "--db" {
            words.next();
        } else if word == "--accept" || word.starts_with("--db=") {
            // Left out.
        } else if may_hold_secret(word) || is_stream(word) || word == "--" || word.contains(['`', '\n']) {
            return None;
        } else {
            kept.push(shell_word(word));
        }
    }
    Some(kept.join(" "))
}

/// Whether a word may hold a secret. Any doubt counts, since anyone who can read the store's status sees the line.
fn may_hold_secret(word: &str) -> bool {
    let is_short_flags = word.starts_with('-') && !word.starts_with("--");
    let is_header = word.starts_with("--header") || is_short_flags && word.contains('H');
    let is_url_with_extras = word.contains("://") && word.contains(['@', '?', '#', ';']);
    let is_bare_url_with_query = word.contains('?') && word.contains('=');
    is_header
        || word.starts_with("--proxy")
        || word.starts_with("--notify")
        || is_url_with_extras
        || is_bare_url_with_query
}

/// Whether a word names a pipe or a device. The line could not repeat what was piped in or out.
fn is_stream(word: &str) -> bool {
    word == "-" || word.starts_with("/dev/") || word.starts_with("/proc/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_is_kept_only_if_it_is_whole_and_holds_no_secret() {
        let cases = [
            ("crawl s.toml -o out.csv", Some("crawl s.toml -o out.csv")),
            ("crawl https://a.example/ --field url=a@href", Some("crawl https://a.example/ --field 'url=a@href'")),
            ("watch a.toml --accept --db postgres://u:secret@h/d", Some("watch a.toml")),
            ("--db=x.db watch a.toml --once", Some("watch a.toml --once")),
            ("crawl s.toml -H Authorization:secret", None),
            ("crawl s.toml -qHAuthorization:secret", None),
            ("crawl s.toml --header=Authorization:secret", None),
            ("crawl s.toml --proxy u:secret@h:1", None),
            ("crawl https://u:secret@a.example/", None),
            ("crawl https://a.example/?key=secret", None),
            ("crawl a.example/?key=secret", None),
            ("crawl -", None),
            ("crawl /dev/fd/63", None),
        ];
        for (typed, expected) in cases {
            let words: Vec<_> = typed.split(' ').map(String::from).collect();
            assert_eq!(super::repeatable(&words).as_deref(), expected, "{typed}");
        }
    }
}
