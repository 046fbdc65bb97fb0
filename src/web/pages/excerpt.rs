//! Text that is cut to fit a table's cell, with a search's matches marked.

use serde::Serialize;

use crate::model::scope::Pattern;

/// How many characters are kept before the first match, when the start of a text must be cut to reach it.
const LEAD_CHARS: usize = 30;

#[derive(Serialize)]
pub struct Excerpt {
    /// Plain text and matches in turn, starting with plain text.
    pieces: Vec<String>,
    pub is_cut: bool,
    pub has_match: bool,
}

impl Excerpt {
    /// Takes about `limit` characters of `text`, which include the start of the first match.
    pub fn new(text: &str, pattern: Option<&Pattern>, limit: usize) -> Self {
        let matches =
            || pattern.into_iter().flat_map(|pattern| pattern.find_all(text)).filter(|found| !found.is_empty());
        let end_from = |start: usize| text[start..].char_indices().nth(limit).map_or(text.len(), |(at, _)| start + at);
        let first = matches().next();
        let start = match &first {
            Some(found) if found.end > end_from(0) => {
                text[..found.start].char_indices().nth_back(LEAD_CHARS - 1).map_or(0, |(at, _)| at)
            }
            _ => 0,
        };
        let end = end_from(start);

        let mut pieces = Vec::new();
        let mut copied = start;
        for found in matches().take_while(|found| found.start < end) {
            pieces.push(text[copied..found.start].to_owned());
            copied = found.end.min(end);
            pieces.push(text[found.start..copied].to_owned());
        }
        pieces.push(format!("{}{}", &text[copied..end], if end < text.len() { "…" } else { "" }));
        if start > 0 {
            pieces[0].insert(0, '…');
        }
        Self { pieces, is_cut: start > 0 || end < text.len(), has_match: first.is_some() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_match_is_always_shown() {
        let far = format!("{}lamp{}", "é".repeat(100), "x".repeat(100));
        for (text, pattern, shown) in [
            ("a lamp, a LAMP", "(?i)lamp", "a |lamp|, a |LAMP|".into()),
            ("a chair", "lamp", "a chair".into()),
            ("a chair", "x*", "a chair".into()),
            (&far, "chair", format!("{}…", "é".repeat(40))),
            (&far, "lamp", format!("…{}|lamp|xxxxxx…", "é".repeat(30))),
            (&far, "é+", format!("|{}|…", "é".repeat(40))),
        ] {
            assert_eq!(Excerpt::new(text, Some(&pattern.parse().unwrap()), 40).pieces.join("|"), shown);
        }
    }
}
