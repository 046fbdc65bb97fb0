//! How two texts differ: which blocks have changed, and which words in each. A block is a line.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// How long the shortest diff is searched for. After that the diff is still right, and only longer.
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// How many unchanged characters are kept on each side of a change.
const CONTEXT_CHARS: usize = 80;
/// How many new blocks are searched for the one that an old block has become.
const SEARCH_DISTANCE: usize = 20;

/// A block before and after. One of them is empty if the block has been added or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangedBlock<'a> {
    pub old: &'a str,
    pub new: &'a str,
}

/// A run of words in a changed block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Span {
    pub kind: SpanKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    Same,
    Removed,
    Added,
}

pub fn changed_blocks<'a>(old: &'a str, new: &'a str) -> Vec<ChangedBlock<'a>> {
    let old: Vec<_> = old.lines().collect();
    let new: Vec<_> = new.lines().collect();
    let mut blocks = Vec::new();
    for (tag, before, after) in diff(&old, &new, Instant::now() + TIME_LIMIT) {
        if tag != DiffTag::Equal {
            pair_up(&old[before], &new[after], &mut blocks);
        }
    }
    blocks
}

/// The changed blocks of two texts, each with its words marked.
pub fn marked_blocks(old: &str, new: &str) -> Vec<Vec<Span>> {
    let deadline = Instant::now() + TIME_LIMIT;
    changed_blocks(old, new).into_iter().map(|block| mark_words(block, deadline)).collect()
}

/// A block as plain text, such as `within [-30-]{+14+} days`.
pub fn as_plain_text(block: &[Span]) -> String {
    let marked = |Span { kind, text }: &Span| match kind {
        SpanKind::Same => text.clone(),
        SpanKind::Removed => format!("[-{text}-]"),
        SpanKind::Added => format!("{{+{text}+}}"),
    };
    block.iter().map(marked).collect()
}

fn diff(
    old: &[&str],
    new: &[&str],
    deadline: Instant,
) -> impl Iterator<Item = (DiffTag, Range<usize>, Range<usize>)> + use<> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline)).into_iter().map(|step| step.as_tag_tuple())
}

/// Pairs each of a run of old blocks with the new one that it has become, if any.
fn pair_up<'a>(old: &[&'a str], mut new: &[&'a str], blocks: &mut Vec<ChangedBlock<'a>>) {
    let added = |new: &&'a str| ChangedBlock { old: "", new };
    let new_words: Vec<_> = new.iter().map(|block| words(block)).collect();
    for (index, &block) in old.iter().enumerate() {
        let own = words(block);
        let candidates = &new_words[new_words.len() - new.len()..];
        let similar = candidates.iter().take(SEARCH_DISTANCE).position(|other| are_similar(&own, other));
        let in_its_place = (old.len() - index == new.len()).then_some(0);
        let Some(at) = similar.or(in_its_place) else {
            blocks.push(ChangedBlock { old: block, new: "" });
            continue;
        };
        blocks.extend(new[..at].iter().map(added));
        blocks.push(ChangedBlock { old: block, new: new[at] });
        new = &new[at + 1..];
    }
    blocks.extend(new.iter().map(added));
}

/// Whether at least half of the words of the shorter block are in the other.
fn are_similar(old: &HashSet<&str>, new: &HashSet<&str>) -> bool {
    2 * old.intersection(new).count() >= old.len().min(new.len()).max(1)
}

fn words(block: &str) -> HashSet<&str> {
    tokens(block).into_iter().filter(|token| *token != " ").collect()
}

/// Splits text into words and spaces. In a script without spaces, each character is a word.
fn tokens(text: &str) -> Vec<&str> {
    let stands_alone = |c: char| c == ' ' || matches!(c, '\u{e00}'..='\u{eff}' | '\u{3000}'..='\u{9fff}');
    let mut tokens = Vec::new();
    let mut start = 0;
    for (at, alone) in text.match_indices(stands_alone) {
        tokens.extend([&text[start..at], alone]);
        start = at + alone.len();
    }
    tokens.push(&text[start..]);
    tokens.retain(|token| !token.is_empty());
    tokens
}

fn mark_words(block: ChangedBlock<'_>, deadline: Instant) -> Vec<Span> {
    let old = tokens(block.old);
    let new = tokens(block.new);
    let mut spans = Vec::new();
    let mut removed = String::new();
    let mut added = String::new();
    for (tag, before, after) in diff(&old, &new, deadline) {
        // A space between two changed words is part of the change.
        let is_unchanged = tag == DiffTag::Equal && old[before.clone()] != [" "];
        if is_unchanged {
            end_change(&mut spans, &mut removed, &mut added);
            let text = shorten(
                &old[before.clone()].concat(),
                before.start > 0 || after.start > 0,
                before.end < old.len() || after.end < new.len(),
            );
            spans.push(Span { kind: SpanKind::Same, text });
        } else {
            removed.extend(old[before].iter().copied());
            added.extend(new[after].iter().copied());
        }
    }
    end_change(&mut spans, &mut removed, &mut added);
    spans
}

fn end_change(spans: &mut Vec<Span>, removed: &mut String, added: &mut String) {
    for (kind, text) in [(SpanKind::Removed, removed), (SpanKind::Added, added)] {
        if !text.is_empty() {
            spans.push(Span { kind, text: std::mem::take(text) });
        }
    }
}

/// Cuts unchanged text down to what is near a change.
fn shorten(text: &str, follows_a_change: bool, leads_to_a_change: bool) -> String {
    if text.chars().count() <= 2 * CONTEXT_CHARS {
        return text.into();
    }
    let tokens = tokens(text);
    let is_near = || {
        let mut chars = 0;
        move |token: &&&str| {
            chars += token.chars().count();
            chars <= CONTEXT_CHARS
        }
    };
    let start = if follows_a_change { tokens.iter().take_while(is_near()).count() } else { 0 };
    let end = if leads_to_a_change { tokens.iter().rev().take_while(is_near()).count() } else { 0 };
    format!("{}…{}", tokens[..start].concat(), tokens[tokens.len() - end..].concat())
}

#[test]
fn each_changed_block_is_given_with_its_words_marked() {
    let filler = "word ".repeat(100);
    let near = "word ".repeat(16);
    for (old, new, expected) in [
        ("a\nReturn within 30 days.\nb", "a\nReturn within 14 days.\nb", "Return within [-30-]{+14+} days."),
        ("Viewed 1\nsame\nNo fee", "Viewed 2\nsame\nA fee", "Viewed [-1-]{+2+}|[-No-]{+A+} fee"),
        ("a\nb", "a\nnew one\nb", "{+new one+}"),
        ("gone\nPay 5 now", "Pay 6 now", "[-gone-]|Pay [-5-]{+6+} now"),
        ("it is red and old", "it is blue or old", "it is [-red and-]{+blue or+} old"),
        ("営業時間は九時から", "営業時間は十時から", "営業時間は[-九-]{+十+}時から"),
        (&format!("{filler}old"), &format!("{filler}new"), &format!("…{near}[-old-]{{+new+}}")),
    ] {
        let lines: Vec<_> = marked_blocks(old, new).iter().map(|block| as_plain_text(block)).collect();
        assert_eq!(lines.join("|"), expected);
    }
}
