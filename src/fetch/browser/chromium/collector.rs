//! Keeping the items that leave a page, as those of a virtual list do when they are scrolled away.
//!
//! The hard part is to tell an item that has changed, such as by a picture that has loaded, from an element that now
//! shows another item. In doubt, both versions are kept: a copy can be seen, and a loss cannot.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

/// The items that are on the page now, as page.js reports them.
#[derive(Deserialize)]
pub struct ItemsOnPage {
    /// An id for each, in page order. An item gets a new one whenever its markup changes.
    ids: Vec<u64>,
    /// Those whose ids are new.
    changed: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: u64,
    /// The id that its element had before.
    previous: Option<u64>,
    text: String,
    links: String,
    /// How far down the page it is, in pixels.
    depth: f64,
    html: String,
}

/// What has been done to the page since its items were last looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Movement {
    Scroll,
    Click,
}

#[derive(Default)]
pub struct Collector {
    present: Vec<Item>,
    /// The markup of the items that have left, in page order.
    pub departed: String,
    /// A hash of each different item so far.
    seen: HashSet<u64>,
    pub next_id: u64,
}

impl Item {
    fn content(&self) -> (&str, &str) {
        (&self.text, &self.links)
    }

    fn has_all_the_words_of(&self, other: &Self) -> bool {
        let words: HashSet<_> = self.text.split(' ').collect();
        other.text.split(' ').all(|word| word.is_empty() || words.contains(word))
    }
}

impl Collector {
    /// How many different items there have been.
    pub fn distinct(&self) -> usize {
        self.seen.len()
    }

    /// Starts on the next page of a listing.
    pub fn forget_departed(&mut self) {
        self.departed.clear();
    }

    pub fn update(&mut self, ItemsOnPage { ids, changed }: ItemsOnPage, movement: Movement) {
        self.next_id += changed.len() as u64;
        let unique_links = self.unique_links();
        let still_there: HashSet<_> = ids.iter().collect();
        let (kept, gone): (Vec<_>, Vec<_>) = self.present.drain(..).partition(|item| still_there.contains(&item.id));

        let mut redrawn: HashMap<_, usize> = HashMap::new();
        for item in &changed {
            *redrawn.entry(item.content()).or_default() += 1;
        }
        let by_links: HashMap<_, _> = changed.iter().map(|item| (&item.links, item)).collect();
        let successors: HashMap<_, _> = changed.iter().filter_map(|item| Some((item.previous?, item))).collect();
        let is_shifted = |old: &Item| {
            redrawn.contains_key(&old.content())
                && successors.get(&old.id).is_some_and(|new| new.content() != old.content())
        };
        let has_shifted = gone.iter().any(is_shifted);
        let stays_in_place = movement == Movement::Scroll && !has_shifted;

        let mut updated = HashSet::new();
        for old in &gone {
            if let Some(count @ 1..) = redrawn.get_mut(&old.content()) {
                *count -= 1;
                continue;
            }
            let is_update = |new: &&&Item| {
                let is_filled_in = (old.links.is_empty() || old.links == new.links) && new.has_all_the_words_of(old);
                let is_in_place = stays_in_place && (new.depth - old.depth).abs() < 1.0 && old.links == new.links;
                is_filled_in && !has_shifted || is_in_place
            };
            let with_same_links = by_links.get(&old.links).filter(|_| unique_links.contains(&old.links));
            if let Some(new) = with_same_links.or(successors.get(&old.id).filter(is_update)) {
                // A blank placeholder was no item, so the one that fills it is new.
                updated.extend((old.content() != ("", "")).then_some(new.id));
            } else if old.content() != ("", "") {
                self.departed.push_str(&old.html);
            }
        }
        for item in changed.iter().filter(|item| !updated.contains(&item.id)) {
            self.seen.insert(std::hash::BuildHasher::hash_one(self.seen.hasher(), item.content()));
        }

        let mut by_id: HashMap<_, _> = kept.into_iter().chain(changed).map(|item| (item.id, item)).collect();
        self.present = ids.iter().filter_map(|id| by_id.remove(id)).collect();
    }

    /// The links that only one of several items has, and that therefore tell which item it is.
    fn unique_links(&self) -> HashSet<String> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for item in &self.present {
            *counts.entry(&item.links).or_default() += 1;
        }
        let is_unique = |(links, count): &(&str, usize)| *count == 1 && !links.is_empty() && self.present.len() > 1;
        counts.into_iter().filter(is_unique).map(|(links, _)| links.into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What has left a page that shows these lists in turn. Its elements are reused by position.
    fn departed(movement: Movement, scrolled: f64, lists: &[&[&str]]) -> String {
        let mut collector = Collector::default();
        let mut before: Vec<(u64, &str)> = Vec::new();
        for (turn, list) in (0..).zip(lists) {
            let mut changed = Vec::new();
            let mut now = Vec::new();
            for (row, &line) in (0..).zip(*list) {
                let last = before.get(now.len()).copied();
                if let Some(same) = last.filter(|(_, old)| *old == line) {
                    now.push(same);
                    continue;
                }
                let id = collector.next_id + changed.len() as u64;
                let (text, links) = line.split_once('@').unwrap_or((line, ""));
                let depth = f64::from(row) * 20.0 + f64::from(turn) * scrolled;
                let html = format!("[{text}]");
                changed.push(Item {
                    id,
                    previous: last.map(|(id, _)| id),
                    text: text.into(),
                    links: links.into(),
                    depth,
                    html,
                });
                now.push((id, line));
            }
            collector.update(ItemsOnPage { ids: now.iter().map(|(id, _)| *id).collect(), changed }, movement);
            before = now;
        }
        collector.departed
    }

    #[test]
    fn an_item_that_is_replaced_is_kept() {
        assert_eq!(
            departed(Movement::Scroll, 40.0, &[&["a", "b", "c"], &["c", "d", "e"], &["e", "f"]]),
            "[a][b][c][d]"
        );
        assert_eq!(departed(Movement::Scroll, 0.0, &[&["a", "b", "c"], &["b", "c", "d"]]), "[a]");
        assert_eq!(departed(Movement::Click, 0.0, &[&["a@/buy", "b@/buy"], &["c@/buy", "d@/buy"]]), "[a][b]");
        assert_eq!(departed(Movement::Click, 0.0, &[&["lamp@/1", "b@/2"], &["lamp XL@/3"]]), "[lamp][b]");
    }

    #[test]
    fn an_item_that_has_only_changed_is_not() {
        assert_eq!(departed(Movement::Click, 0.0, &[&["a", "b"], &["a", "b", "c"]]), "");
        assert_eq!(departed(Movement::Click, 0.0, &[&["", "lamp"], &["desk", "lamp $5"]]), "");
        assert_eq!(departed(Movement::Click, 0.0, &[&["a $1@/a", "b $1@/b"], &["b $2@/b", "a $2@/a"]]), "");
        assert_eq!(departed(Movement::Scroll, 0.0, &[&["a 10:00", "b 10:00"], &["a 10:01", "b 10:01"]]), "");
    }
}
