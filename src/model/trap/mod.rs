//! Telling an endless supply of URLs from a large site.
//!
//! A URL's shape alone never cuts it off, since real catalogues are numbered and real paths repeat.
//! The shape only sorts pages into families, and marks the links that lead to more of a family: its
//! *sequels*. A page is *stale* if it says nothing that the job has not read already, and gives no
//! new link but sequels. After a run of stale pages, the sequels of further stale ones are skipped.
//! One page with something new ends the run.

use std::collections::{HashMap, HashSet};

use super::url::Fingerprint;
use super::url_parts::UrlParts;

const DATE_WORDS: &[&str] = &["year", "yr", "month", "week", "day", "date", "cal", "calendar"];
const CALENDAR_NAMES: &str = "january february march april may june july august september october november december \
                              monday tuesday wednesday thursday friday saturday sunday";

/// How many pages in a row may differ only by their numbers. It is high, since they may be a real catalogue.
const MAX_COUNTING_PAGES: u32 = 20_000;
/// How far from a page's own number the links of its pager may be.
const PAGER_WIDTH: u64 = 5;
/// The same for a lone link, which may be to the next offset.
const STRIDE: u64 = 1000;

/// The way in which a family of pages keeps producing new URLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum TrapKind {
    #[strum(to_string = "a relative link that leads ever deeper")]
    Recursion,
    #[strum(to_string = "URLs that grow by repeating or re-escaping themselves")]
    Swelling,
    #[strum(to_string = "a calendar with nothing in it")]
    Calendar,
    #[strum(to_string = "a series of pages with the same content")]
    Series,
}

impl TrapKind {
    /// Its name in the stored identity of a family. It must never change.
    pub fn stored_name(self) -> &'static str {
        match self {
            Self::Recursion => "Recursion",
            Self::Swelling => "Swelling",
            Self::Calendar => "Calendar",
            Self::Series => "Series",
        }
    }

    /// How many stale pages in a row are allowed.
    fn max_stale_pages(self) -> u32 {
        match self {
            Self::Recursion | Self::Swelling => 20,
            Self::Calendar | Self::Series => 100,
        }
    }
}

/// A piece of what a reader sees on a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VisibleContent<'a> {
    Text(&'a str),
    LinkText(&'a str),
    /// The address of an image, a video or the like.
    Embedded(&'a str),
    /// A script, which may be where a page keeps its data.
    Script(&'a str),
}

/// What trap detection knows about a page that links to more of its own family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageSignature {
    pub kind: TrapKind,
    pub family: String,
    /// A hash of its content, without whatever merely echoes its URL.
    pub digest: Fingerprint,
    /// For a calendar, or a page that only counts up or down: a hash of its content without any numbers.
    pub outline: Option<Fingerprint>,
}

/// The current run of stale pages in a family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StaleStreak {
    pub stale: u32,
    pub counting: u32,
}

impl StaleStreak {
    /// Takes in a page, and names the trap if its sequels should not be followed.
    /// `is_new` tells whether a digest is met for the first time in the job.
    pub fn observe(
        &mut self,
        page: &PageSignature,
        gave_links: bool,
        mut is_new: impl FnMut(Fingerprint) -> bool,
    ) -> Option<String> {
        let extend = |run: u32, fresh: bool| if fresh || gave_links { 0 } else { run.saturating_add(1) };
        self.stale = extend(self.stale, is_new(page.digest));
        self.counting = extend(self.counting, page.outline.is_none_or(is_new));
        if self.stale > page.kind.max_stale_pages() {
            Some(format!("{}, at {}", page.kind, page.family))
        } else if self.counting > MAX_COUNTING_PAGES {
            Some(format!("a series of pages that differ only by number, at {}", page.family))
        } else {
            None
        }
    }
}

/// Finds how a page's family would grow, from its URL and all its links that are in scope.
pub fn classify(page: UrlParts<'_>, links: &[UrlParts<'_>]) -> TrapKind {
    if recurses(page, links) {
        TrapKind::Recursion
    } else if has_repeated_parts(page) {
        TrapKind::Swelling
    } else if is_dated(page) {
        TrapKind::Calendar
    } else {
        TrapKind::Series
    }
}

/// Whether a link leads to more of its page's family.
pub fn is_sequel(page: UrlParts<'_>, kind: TrapKind, link: UrlParts<'_>) -> bool {
    renews_token(page, link)
        || match kind {
            TrapKind::Recursion => path_below(page, link).is_some(),
            TrapKind::Swelling => has_repeated_parts(link),
            TrapKind::Calendar => is_dated(link) || shape(page).eq(shape(link)),
            TrapKind::Series => shape(page).eq(shape(link)),
        }
}

/// Describes a page that has sequels among these links.
pub fn page_signature<'a>(
    page: UrlParts<'_>,
    kind: TrapKind,
    links: &[UrlParts<'_>],
    content: impl Iterator<Item = VisibleContent<'a>> + Clone,
) -> PageSignature {
    let family = match kind {
        TrapKind::Recursion | TrapKind::Swelling => format!("{}/", page.host),
        TrapKind::Calendar | TrapKind::Series => {
            format!("{}{}", page.host, shape(page).collect::<Vec<_>>().join("/"))
        }
    };
    let sequels = || links.iter().copied().filter(|&link| is_sequel(page, kind, link));
    let has_digit = |word: &str| word.bytes().any(|b| b.is_ascii_digit());
    let digest = match kind {
        TrapKind::Recursion => digest(&family, sequels().filter_map(|link| path_below(page, link))),
        TrapKind::Swelling => digest(
            &family,
            words(content.clone()).filter(|word| !has_digit(word) && !word.contains(['%', '/', ';', '='])),
        ),
        TrapKind::Calendar => {
            digest(&family, without_dates(page, words(content.clone()).flat_map(alphanumeric_runs).collect()))
        }
        TrapKind::Series => digest(&family, content.clone().filter_map(without_page_numbers)),
    };
    let few = sequels().nth(2).is_none();
    let reach = if few { STRIDE } else { PAGER_WIDTH };
    let only_counts = kind == TrapKind::Calendar || sequels().all(|link| is_step(page, link, reach));
    let outline =
        only_counts.then(|| self::digest(&format!("outline {family}"), words(content).filter(|word| !has_digit(word))));
    PageSignature { kind, family, digest, outline }
}

fn digest<'a>(family: &str, parts: impl Iterator<Item = &'a str>) -> Fingerprint {
    let mut text = String::with_capacity(16 << 10) + family;
    for part in parts {
        text.push(' ');
        text.push_str(part);
    }
    Fingerprint::of(text.as_bytes())
}

fn words<'a>(content: impl Iterator<Item = VisibleContent<'a>>) -> impl Iterator<Item = &'a str> {
    content
        .filter(|content| !matches!(content, VisibleContent::Script(_)))
        .filter_map(without_page_numbers)
        .flat_map(str::split_ascii_whitespace)
}

/// The text of a piece of content, unless it is a pager's number. Those change from page to page without being content.
fn without_page_numbers(content: VisibleContent<'_>) -> Option<&str> {
    match content {
        VisibleContent::LinkText(label) if label.trim().parse::<i64>().is_ok() => None,
        VisibleContent::Text(text)
        | VisibleContent::LinkText(text)
        | VisibleContent::Embedded(text)
        | VisibleContent::Script(text) => Some(text),
    }
}

fn alphanumeric_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The path's segments, with `*` for each that holds a digit.
fn shape(url: UrlParts<'_>) -> impl Iterator<Item = &str> {
    url.path.split('/').map(|segment| if segment.bytes().any(|b| b.is_ascii_digit()) { "*" } else { segment })
}

/// The rest of `link`, if it is in a directory below that of `page`.
fn path_below<'a>(page: UrlParts<'_>, link: UrlParts<'a>) -> Option<&'a str> {
    link.path.strip_prefix(page.directory()).filter(|rest| rest.contains('/') && link.host == page.host)
}

/// Whether `page` was reached by going down twice by its own links, as stray relative links lead to.
fn recurses<'a>(page: UrlParts<'a>, links: &[UrlParts<'_>]) -> bool {
    // Archives by date and stores sharded by hash repeat segments such as `01` and `ff` in earnest.
    let steps = || {
        let steps = links.iter().filter_map(|link| Some(path_below(page, *link)?.rsplit_once('/')?.0));
        steps.filter(|step| !step.bytes().all(|b| b.is_ascii_hexdigit() || b == b'/'))
    };
    let above = |directory: &'a str, step: &str| {
        directory.strip_suffix('/')?.strip_suffix(step).filter(|above| above.ends_with('/'))
    };
    let parents: HashSet<_> = steps().filter_map(|step| above(page.directory(), step)).collect();
    parents.iter().any(|parent| steps().any(|step| above(parent, step).is_some()))
}

/// Whether `link` has a fresh value for what looks like a session id in `page`.
fn renews_token(page: UrlParts<'_>, link: UrlParts<'_>) -> bool {
    fn tokens(url: UrlParts<'_>) -> impl Iterator<Item = (&str, &str)> {
        let is_token = |value: &str| value.len() >= 8 && value.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        url.query.split('&').filter_map(|pair| pair.split_once('=')).filter(move |(_, value)| is_token(value))
    }
    tokens(page)
        .any(|(name, old)| tokens(link).any(|(other, new)| other == name && new != old && new.len() == old.len()))
}

fn has_repeated_parts(url: UrlParts<'_>) -> bool {
    fn repeats<'a>(parts: impl Iterator<Item = &'a str> + Clone) -> bool {
        let mut counts = HashMap::new();
        let mut count = |part| *counts.entry(part).and_modify(|count| *count += 1).or_insert(1);
        parts.clone().nth(4).is_some() && parts.into_iter().any(|part| count(part) >= 4)
    }
    ["%252525", "amp;amp;amp", "amp%3Bamp%3Bamp"].iter().any(|escapes| url.text.contains(escapes))
        || repeats(url.path.split('/'))
        || repeats(url.query.split(['&', '?']).filter_map(|pair| pair.split('=').next()))
}

fn is_dated(url: UrlParts<'_>) -> bool {
    let names = url.query.split('&').filter_map(|pair| pair.split('=').next()).chain([url.path]);
    let names_a_date =
        names.flat_map(alphanumeric_runs).any(|word| DATE_WORDS.iter().any(|date| date.eq_ignore_ascii_case(word)));
    let holds_a_date = [url.path, url.query].iter().any(|part| part.as_bytes().windows(8).any(is_year_and_month));
    let has_number = [url.path, url.query].iter().any(|part| part.bytes().any(|b| b.is_ascii_digit()));
    holds_a_date || names_a_date && has_number
}

/// `/2031/04`, `=2031-04` and the like.
fn is_year_and_month(window: &[u8]) -> bool {
    matches!(
        window,
        [
            b'/' | b'=' | b'-' | b'_',
            b'1' | b'2',
            b'0'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
            b'/' | b'-',
            b'0' | b'1',
            b'0'..=b'9'
        ]
    )
}

/// Leaves out the names of months and days, numbers that echo the URL, and the runs that make a grid of days.
/// Any other number may be the very data that the page is for.
fn without_dates<'a>(page: UrlParts<'_>, words: Vec<&'a str>) -> impl Iterator<Item = &'a str> {
    let in_url = [page.path, page.query].into_iter().flat_map(|part| part.split(|c: char| !c.is_ascii_digit()));
    let own: Vec<u64> = in_url.filter_map(|run| run.parse().ok()).collect();
    let numbers: Vec<Option<u64>> = words.iter().map(|word| word.parse().ok()).collect();
    let is_date = move |index: usize, word: &str| {
        let Some(number) = numbers[index] else {
            let is_name = |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
            return word.len() >= 3 && CALENDAR_NAMES.split(' ').any(is_name);
        };
        let neighbours = numbers[index.saturating_sub(1)..].iter().take(3).flatten();
        neighbours.into_iter().any(|other| other.abs_diff(number) == 1)
            || own.iter().any(|own| own.abs_diff(number) <= 1)
    };
    words.into_iter().enumerate().filter(move |&(index, word)| !is_date(index, word)).map(|(_, word)| word)
}

fn last_number(text: &str) -> Option<u64> {
    text.rsplit(|c: char| !c.is_ascii_digit()).find(|run| !run.is_empty())?.parse().ok()
}

fn own_number(url: UrlParts<'_>) -> Option<u64> {
    last_number(url.query).or_else(|| last_number(url.path))
}

/// Whether `link` is the first page, or one within `reach` of `page`.
fn is_step(page: UrlParts<'_>, link: UrlParts<'_>, reach: u64) -> bool {
    own_number(page).is_some_and(|own| own_number(link).is_none_or(|other| other <= 1 || own.abs_diff(other) <= reach))
}

#[cfg(test)]
mod tests;
