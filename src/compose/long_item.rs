//! Sharing the changed blocks of one item out among several messages.

use super::item::{Detail, DigestItem, FieldChange};
use crate::model::text_diff::Span;

/// The most messages that one item may fill.
const MAX_PARTS: usize = 10;
/// The longest run of words that is kept in one message.
const PIECE_CHARS: usize = 100;
const MAX_PIECES_PER_PART: usize = 2000;

/// A short run of words, with the indexes of its field's change and of its block.
struct Piece {
    change: usize,
    block: usize,
    span: Span,
}

/// Gives the item itself if it `fits`, and else parts of it that do. `source` is its source's name.
pub fn split<'a>(item: &DigestItem<'a>, source: &str, fits: impl Fn(&DigestItem<'a>) -> bool) -> Vec<DigestItem<'a>> {
    if !item.has_blocks() || fits(item) {
        return vec![item.clone()];
    }
    let mut frame = DigestItem { details: Vec::new(), ..item.clone() };
    let pieces = take_pieces(&mut frame);
    let mut rest = pieces.as_slice();
    let mut parts = Vec::new();
    while !rest.is_empty() && parts.len() < MAX_PARTS {
        let mut bare = frame.clone();
        if parts.len() == MAX_PARTS - 1 && !fits(&with_pieces(&bare, rest, item)) {
            let value = format!("More has changed than fits here. `holdfast export {source} --changes` has it all.");
            bare.details.push(Detail { name: "note".into(), value });
        }
        let counts: Vec<_> = (1..=rest.len().min(MAX_PIECES_PER_PART)).collect();
        let count = counts.partition_point(|&count| fits(&with_pieces(&bare, &rest[..count], item))).max(1);
        parts.push(with_pieces(&bare, &rest[..count], item));
        rest = &rest[count..];
        frame.is_continued = true;
    }
    parts
}

fn take_pieces(item: &mut DigestItem<'_>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (change, FieldChange { blocks, .. }) in item.changes.iter_mut().enumerate() {
        for (block, marked) in std::mem::take(blocks).into_iter().enumerate() {
            for Span { kind, text } in marked.spans {
                pieces.extend(runs_of_words(&text).map(|text| Piece {
                    change,
                    block,
                    span: Span { kind, text: text.into() },
                }));
            }
        }
    }
    pieces
}

/// Cuts text into runs of at most [`PIECE_CHARS`], after a space where there is one.
fn runs_of_words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.char_indices().nth(PIECE_CHARS) {
            Some((limit, _)) => text[..limit].rfind(' ').map_or(limit, |space| space + 1),
            None => text.len(),
        };
        let run;
        (run, text) = text.split_at(end);
        Some(run).filter(|run| !run.is_empty())
    })
}

/// A part that shows these pieces. The first part also has the short changes of the `whole` item.
fn with_pieces<'a>(frame: &DigestItem<'a>, pieces: &[Piece], whole: &DigestItem<'_>) -> DigestItem<'a> {
    let mut part = frame.clone();
    for block in pieces.chunk_by(|one, next| (one.change, one.block) == (next.change, next.block)) {
        let runs = block.chunk_by(|one, next| one.span.kind == next.span.kind);
        let join = |run: &[Piece]| Span { kind: run[0].span.kind, text: run.iter().map(|it| &*it.span.text).collect() };
        part.changes[block[0].change].blocks.push(runs.map(join).collect::<Vec<_>>().into());
    }
    for (change, original) in std::mem::take(&mut part.changes).into_iter().zip(&whole.changes) {
        let is_shown = if original.blocks.is_empty() { !frame.is_continued } else { !change.blocks.is_empty() };
        if is_shown {
            part.changes.push(change);
        }
    }
    part
}

#[test]
fn the_parts_fit_and_together_show_every_word() {
    use super::testing::{source, titled};
    use crate::model::diff::{Difference, Event};

    let length = |item: &DigestItem<'_>| item.facts().map(|fact| fact.len()).sum::<usize>();
    for (words, is_whole) in [(300, true), (3000, false)] {
        let words: Vec<_> = (0..words).map(|number| format!("w{number}")).collect();
        let mut change = titled(Event::Changed, "Terms");
        change.differences.push(Difference { field: "text".into(), old: "".into(), new: words.join(" ").into() });
        let parts = split(&DigestItem::of(&change, &source("")), "shop", |part| length(part) <= 400);
        assert!(parts.iter().all(|part| length(part) <= 400));
        let shown = parts.iter().flat_map(DigestItem::facts).collect::<String>().replace(['+', '{', '}'], " ");
        assert_eq!(shown.split(' ').filter(|word| word.starts_with('w')).eq(&words), is_whole);
        assert_eq!(shown.contains("holdfast export shop --changes"), !is_whole);
    }
}
