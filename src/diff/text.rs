//! What is particular to comparing text: noise, and a page that has lost most of its words.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::coverage::PageId;
use super::problems::{ACCEPT, Problem, Urgency};
use super::version::Version;
use crate::model::diff::{Difference, Stamp};
use crate::model::text::clip;
use crate::model::text_diff::{ChangedBlock, changed_blocks};
use crate::model::trend::has_dropped;
use crate::model::units::{count, counted};
use crate::model::verdict::FindingCode;
use crate::source::Source;

/// A shorter text may lose any part of itself, as "In stock" does when it becomes "Sold".
const MIN_CHARS_TO_DROP: u64 = 100;
/// In how many cycles in a row a block must change to be taken for noise.
const NOISY_AFTER: u32 = 3;
const MAX_NOISY_BLOCKS: usize = 20;
/// The longest block that a suggested regex spells out. Of a longer one it has a few words around the change.
const MAX_PATTERN_BYTES: usize = 60;
const CONTEXT_WORDS: usize = 2;

static PRICE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Sc}|\b(USD|EUR|GBP|CHF|kr|zł)\b").unwrap());
static DIGITS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]+").unwrap());

/// Whether a difference between two versions is worth telling.
pub fn is_news(Difference { field, old, new }: &Difference, [before, after]: [&Version; 2], source: &Source) -> bool {
    if let Some(text_field) = source.text_field() {
        // A baseline from a release that did not keep the text has nothing to compare it with.
        let is_first_text = field == text_field && !before.listed.contains_key(text_field);
        let has_text = after.listed.get(text_field).is_some_and(Value::is_string);
        if is_first_text || field == "length" && has_text || field == "title" && is_narrowed(source) {
            return false;
        }
    }
    match (old, new) {
        (Value::String(old), Value::String(new)) => source.without_noise(old) != source.without_noise(new),
        _ => true,
    }
}

fn is_narrowed(source: &Source) -> bool {
    source.watch.as_ref().is_some_and(|watch| !watch.select.is_empty())
}

/// The problem of a page whose text has shrunk by more than `max_drop`.
pub fn loss_of_text(old: &Version, new: &Version, page: PageId, is_excused: bool, source: &Source) -> Option<Problem> {
    let field = source.text_field()?;
    let [before, now] = [old, new].map(|version| version.listed.get(field).and_then(Value::as_str).unwrap_or(""));
    let [chars_before, chars_now] = [before, now].map(|text| text.chars().count() as u64);
    let has_gone_blank = chars_before > 0 && chars_now == 0 && !is_narrowed(source);
    let has_shrunk = chars_before >= MIN_CHARS_TO_DROP && has_dropped(chars_before, chars_now, source.verify.max_drop);
    if !has_gone_blank && !has_shrunk {
        return None;
    }
    let text = format!(
        "The page {} has lost most of its text: it has {}, down from {}, and starts \"{}\". This is not reported as a \
         change. If the page really is so short now, {ACCEPT}",
        clip(&new.page, 300),
        counted(chars_now, "character"),
        count(chars_before),
        clip(&now.replace('\n', " "), 150)
    );
    let problem = Problem::general(&json!(["text", page]), FindingCode::TextDropped, text, is_excused);
    Some(Problem { page: Some(page), urgency: Urgency::AtOnce, ..problem })
}

/// Counts the cycles in a row in which each block has changed. Gives a regex for each that has done so too often.
pub fn track_noise(streaks: &mut BTreeMap<Stamp, u32>, differences: &[Difference], source: &Source) -> Vec<String> {
    let earlier = std::mem::take(streaks);
    let mut noise = Vec::new();
    for Difference { old, new, .. } in differences {
        let (Some(old), Some(new)) = (old.as_str(), new.as_str()) else { continue };
        let old = source.without_noise(old);
        let new = source.without_noise(new);
        for (stamp, pattern) in changed_blocks(&old, &new).into_iter().filter_map(pattern_for).take(MAX_NOISY_BLOCKS) {
            let streak = earlier.get(&stamp).map_or(1, |streak| streak.saturating_add(1));
            if streaks.insert(stamp, streak).is_none() && streak >= NOISY_AFTER {
                noise.push(pattern);
            }
        }
    }
    noise
}

/// A regex that matches what has changed in a block and little else, with a stamp of the words around the change.
///
/// There is none if no word has stayed, since it would match too much. Nor is there one for a price, which is news.
fn pattern_for(ChangedBlock { old, new }: ChangedBlock<'_>) -> Option<(Stamp, String)> {
    if PRICE.is_match(new) {
        return None;
    }
    let with_any_digits = |text: &str| DIGITS.replace_all(&regex::escape(text), r"\d+").replace('\'', r"\x27");
    let old: Vec<_> = old.split(' ').map(with_any_digits).zip(old.split(' ')).collect();
    let new: Vec<_> = new.split(' ').map(with_any_digits).zip(new.split(' ')).collect();
    let join = |words: &[(String, &str)]| words.iter().map(|(pattern, _)| &**pattern).collect::<Vec<_>>().join(" ");
    let same_start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let ends = old[same_start..].iter().rev().zip(new[same_start..].iter().rev());
    let same_end = ends.take_while(|(old, new)| old == new).count();
    let start = &new[same_start.saturating_sub(CONTEXT_WORDS)..same_start];
    let end = &new[new.len() - same_end..][..same_end.min(CONTEXT_WORDS)];
    let middle = join(&new[same_start..new.len() - same_end]);

    let around = [join(start), join(end)];
    if !start.iter().chain(end).any(|(_, word)| word.contains(char::is_alphabetic)) {
        return None;
    }
    let stamp = Stamp::of(&json!(around));
    let only_digits_differ = join(&old) == join(&new);
    if only_digits_differ && join(&new).len() <= MAX_PATTERN_BYTES {
        return Some((stamp, join(&new)));
    }
    let middle = if only_digits_differ { middle.as_str() } else { ".*" };
    Some((stamp, [&around[0], middle, &around[1]].join(" ").trim().into()))
}

#[test]
fn the_suggested_regex_silences_the_change_and_spares_other_text() {
    let long = "We have been selling fine lamps and shades for many years";
    for (old, new, expected) in [
        ("Viewed 9 times", "Viewed 10 times", Some(r"Viewed \d+ times")),
        ("10:15", "10:16", None),
        ("Price: $40", "Price: $41", None),
        ("Today's tip: rest", "Today's tip: drink water", Some(r"Today\x27s tip: .*")),
        (
            &format!("{long} to 7 happy buyers here"),
            &format!("{long} to 8 happy buyers here"),
            Some(r"years to \d+ happy buyers"),
        ),
        ("apples", "pears", None),
        ("", "a new block", None),
    ] {
        let pattern = pattern_for(ChangedBlock { old, new }).map(|(_, pattern)| pattern);
        assert_eq!(pattern.as_deref(), expected);
        if let Some(regex) = pattern.map(|pattern| Regex::new(&pattern).unwrap()) {
            assert_eq!(regex.replace(old, ""), regex.replace(new, ""));
        }
    }
}
