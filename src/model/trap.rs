//! Telling an endless supply of URLs from a large site.
//!
//! A URL's shape alone never cuts it off, since real catalogues are numbered and real paths repeat.
//! The shape only sorts pages into families, and marks the links that lead to more of a family: its
//! *sequels*. A page is *stale* if it says nothing that the job has not read already, and gives no
//! new link but sequels. After a run of stale pages, the sequels of further stale ones are skipped.
//! One page with something new ends the run.

use std::collections::HashMap;

use super::request::Link;
use super::url::{CanonicalUrl, Fingerprint};

const DATE_WORDS: &[&str] = &["year", "yr", "month", "week", "day", "date", "cal", "calendar"];
const CALENDAR_NAMES: &str = "january february march april may june july august september october november december \
                              monday tuesday wednesday thursday friday saturday sunday";

/// Pages that differ only by their own number may be a real, if dull, catalogue: so the run is long.
const COUNTING_PATIENCE: u32 = 20_000;

/// How a family makes more of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Growth {
    #[strum(to_string = "a relative link that leads ever deeper")]
    Recursion,
    #[strum(to_string = "URLs that grow by repeating or re-escaping themselves")]
    Swelling,
    #[strum(to_string = "a calendar with nothing in it")]
    Calendar,
    #[strum(to_string = "a series of pages with the same content")]
    Series,
}

impl Growth {
    /// How many stale pages in a row are borne.
    fn patience(self) -> u32 {
        match self {
            Self::Recursion | Self::Swelling => 20,
            Self::Calendar | Self::Series => 100,
        }
    }
}

/// A piece of what a reader sees on a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content<'a> {
    Text(&'a str),
    LinkText(&'a str),
    /// An image's address.
    Image(&'a str),
}

/// A page that links to more of its own family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub growth: Growth,
    pub family: String,
    /// What it says, less whatever merely echoes its URL.
    pub digest: Fingerprint,
    /// For a page that only counts up or down: what it says, less all numbers.
    pub outline: Option<Fingerprint>,
}

/// The current run of stale pages in a family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub stale: u32,
    pub counting: u32,
}

impl Run {
    /// Takes in a page, and names the trap if its sequels should not be followed.
    /// `is_new` tells whether a digest is met for the first time in the job.
    pub fn observe(
        &mut self,
        page: &Sighting,
        gave_links: bool,
        mut is_new: impl FnMut(Fingerprint) -> bool,
    ) -> Option<String> {
        let extend = |run: u32, fresh: bool| if fresh || gave_links { 0 } else { run.saturating_add(1) };
        self.stale = extend(self.stale, is_new(page.digest));
        self.counting = extend(self.counting, page.outline.is_none_or(is_new));
        if self.stale > page.growth.patience() {
            Some(format!("{}, at {}", page.growth, page.family))
        } else if self.counting > COUNTING_PATIENCE {
            Some(format!("a series of pages that differ only by number, at {}", page.family))
        } else {
            None
        }
    }
}

/// Finds the page's family, and marks the sequels among its links.
pub fn mark_sequels(page: &CanonicalUrl, links: &mut [Link]) -> Growth {
    let growth = if links.iter().any(|link| recurses(page, &link.url)) {
        Growth::Recursion
    } else if is_swollen(page) {
        Growth::Swelling
    } else if is_dated(page) {
        Growth::Calendar
    } else {
        Growth::Series
    };
    for link in links {
        link.sequel = match growth {
            Growth::Recursion => descent(page, &link.url).is_some(),
            Growth::Swelling => is_swollen(&link.url),
            Growth::Calendar => is_dated(&link.url) || shape(page).eq(shape(&link.url)),
            Growth::Series => shape(page).eq(shape(&link.url)),
        };
    }
    growth
}

/// Describes a page whose links have been through [`mark_sequels`].
pub fn sight<'a>(
    page: &CanonicalUrl,
    growth: Growth,
    links: &[Link],
    content: impl Iterator<Item = Content<'a>> + Clone,
) -> Sighting {
    let family = match growth {
        Growth::Recursion | Growth::Swelling => format!("{}/", page.host()),
        Growth::Calendar | Growth::Series => format!("{}{}", page.host(), shape(page).collect::<Vec<_>>().join("/")),
    };
    let sequels = || links.iter().filter(|link| link.sequel).map(|link| &link.url);
    let has_digit = |word: &str| word.bytes().any(|b| b.is_ascii_digit());
    let digest = match growth {
        Growth::Recursion => digest(&family, sequels().filter_map(|link| descent(page, link))),
        Growth::Swelling => digest(
            &family,
            words(content.clone()).filter(|word| !has_digit(word) && !word.contains(['%', '/', ';', '='])),
        ),
        Growth::Calendar => {
            digest(&family, words(content.clone()).flat_map(alphanumeric_runs).filter(|word| !is_date_part(word)))
        }
        Growth::Series => digest(&family, content.clone().filter_map(without_page_numbers)),
    };
    let counts = growth == Growth::Series && sequels().all(|link| is_step(page, link));
    let outline = counts
        .then(|| self::digest(&format!("outline {family}"), words(content).filter(|word| !echoes_number(word, page))));
    Sighting { growth, family, digest, outline }
}

fn digest<'a>(family: &str, parts: impl Iterator<Item = &'a str>) -> Fingerprint {
    let mut text = String::from(family);
    text.extend(parts.flat_map(|part| [" ", part]));
    Fingerprint::of(text.as_bytes())
}

fn words<'a>(content: impl Iterator<Item = Content<'a>>) -> impl Iterator<Item = &'a str> {
    content.filter_map(without_page_numbers).flat_map(str::split_ascii_whitespace)
}

/// A pager's own labels change from page to page without being content.
fn without_page_numbers(content: Content<'_>) -> Option<&str> {
    match content {
        Content::LinkText(label) if label.trim().parse::<i64>().is_ok() => None,
        Content::Text(text) | Content::LinkText(text) | Content::Image(text) => Some(text),
    }
}

fn alphanumeric_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The path's segments, with `*` for each that holds a digit.
fn shape(url: &CanonicalUrl) -> impl Iterator<Item = &str> {
    url.path().split('/').map(|segment| if segment.bytes().any(|b| b.is_ascii_digit()) { "*" } else { segment })
}

/// The rest of `link`, if it is in a directory below that of `page`.
fn descent<'a>(page: &CanonicalUrl, link: &'a CanonicalUrl) -> Option<&'a str> {
    link.path().strip_prefix(page.directory()).filter(|rest| rest.contains('/') && link.host() == page.host())
}

/// Whether `link` goes down by the very segments that `page` ends in, as a stray relative link does.
fn recurses(page: &CanonicalUrl, link: &CanonicalUrl) -> bool {
    descent(page, link).and_then(|rest| rest.rsplit_once('/')).is_some_and(|(step, _)| {
        let above = page.directory().strip_suffix('/').and_then(|directory| directory.strip_suffix(step));
        // Archives by date and stores sharded by hash repeat segments such as `01` and `ff` in earnest.
        above.is_some_and(|above| above.ends_with('/')) && !step.bytes().all(|b| b.is_ascii_hexdigit() || b == b'/')
    })
}

fn is_swollen(url: &CanonicalUrl) -> bool {
    fn repeats<'a>(parts: impl Iterator<Item = &'a str> + Clone) -> bool {
        let mut counts = HashMap::new();
        let mut count = |part| *counts.entry(part).and_modify(|count| *count += 1).or_insert(1);
        parts.clone().nth(4).is_some() && parts.into_iter().any(|part| count(part) >= 4)
    }
    ["%252525", "amp;amp;amp", "amp%3Bamp%3Bamp"].iter().any(|escapes| url.as_str().contains(escapes))
        || repeats(url.path().split('/'))
        || repeats(url.query().split(['&', '?']).filter_map(|pair| pair.split('=').next()))
}

fn is_dated(url: &CanonicalUrl) -> bool {
    let names = url.query().split('&').filter_map(|pair| pair.split('=').next()).chain([url.path()]);
    let names_a_date =
        names.flat_map(alphanumeric_runs).any(|word| DATE_WORDS.iter().any(|date| date.eq_ignore_ascii_case(word)));
    let holds_a_date = [url.path(), url.query()].iter().any(|part| part.as_bytes().windows(8).any(is_year_and_month));
    let has_number = [url.path(), url.query()].iter().any(|part| part.bytes().any(|b| b.is_ascii_digit()));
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

fn is_date_part(word: &str) -> bool {
    let is_name = |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    match word.parse::<u32>() {
        Ok(number) => number <= 53 || (1700..2400).contains(&number),
        Err(_) => word.len() >= 3 && CALENDAR_NAMES.split(' ').any(is_name),
    }
}

fn last_number(text: &str) -> Option<u64> {
    text.rsplit(|c: char| !c.is_ascii_digit()).find(|run| !run.is_empty())?.parse().ok()
}

fn own_number(url: &CanonicalUrl) -> Option<u64> {
    last_number(url.query()).or_else(|| last_number(url.path()))
}

/// Whether `link` is the next, previous or first page, seen from `page`.
fn is_step(page: &CanonicalUrl, link: &CanonicalUrl) -> bool {
    own_number(page).is_some_and(|own| own_number(link).is_none_or(|other| other <= 1 || own.abs_diff(other) <= 1))
}

fn echoes_number(word: &str, page: &CanonicalUrl) -> bool {
    last_number(word).zip(own_number(page)).is_some_and(|(number, own)| number.abs_diff(own) <= 1)
}

#[cfg(test)]
mod tests {
    use std::collections::{HashSet, VecDeque};

    use super::*;
    use crate::model::url::url;

    /// Crawls a site given as a function from a URL's tail to its text and links.
    /// Returns the number of pages fetched and the trap named, if any.
    fn crawl(start: &str, site: impl Fn(&str) -> (String, Vec<String>)) -> (usize, Option<String>) {
        let mut queue = VecDeque::from([url(&format!("http://h.example{start}"))]);
        let mut seen: HashSet<_> = queue.iter().cloned().collect();
        let (mut digests, mut runs) = (HashSet::new(), HashMap::<String, Run>::new());
        let (mut fetched, mut named) = (0, None);
        while let Some(page) = queue.pop_front() {
            fetched += 1;
            assert!(fetched < 30_000, "the crawl does not end");
            let (text, hrefs) = site(&page.as_str()["http://h.example".len()..]);
            let link = |href: &String| {
                let url = CanonicalUrl::new(page.as_url().join(href).unwrap(), &[]).unwrap();
                Link { fingerprint: url.fingerprint(), url, sequel: false }
            };
            let mut links: Vec<_> = hrefs.iter().map(link).collect();
            let growth = mark_sequels(&page, &mut links);
            let sighting = sight(&page, growth, &links, [Content::Text(&text)].into_iter());
            links.retain(|link| !seen.contains(&link.url));
            let gave_links = links.iter().any(|link| !link.sequel);
            let run = runs.entry(sighting.family.clone()).or_default();
            if links.iter().any(|link| link.sequel)
                && let Some(trap) = run.observe(&sighting, gave_links, |digest| digests.insert(digest))
            {
                named = Some(trap);
                continue;
            }
            queue.extend(links.into_iter().map(|link| link.url).filter(|url| seen.insert(url.clone())));
        }
        (fetched, named)
    }

    fn number(tail: &str) -> u64 {
        last_number(tail).unwrap_or(0)
    }

    #[test]
    fn stray_relative_links_end_however_they_branch() {
        for hrefs in [&["lib/doc/"][..], &["css/", "img/x.html", "news/", "shop/", "team/"], &["../x/y/z"]] {
            let (pages, trap) =
                crawl("/wiki/", |tail| (format!("At {tail}"), hrefs.iter().map(ToString::to_string).collect()));
            assert!(pages < 200 && trap.is_some(), "{hrefs:?}: {pages}");
        }
    }

    #[test]
    fn a_query_that_swells_ends_after_its_real_pages() {
        let (pages, trap) = crawl("/list?q=%20&page=1", |tail| {
            let Some((query, _)) = tail.split_once("&page=") else { return (tail.into(), vec![]) };
            let mut links = vec![format!("{}&page={}", query.replace('%', "%25"), number(tail) + 1)];
            links.extend((number(tail) <= 60).then(|| format!("/item/{}", number(tail))));
            (format!("Results for {tail}, page {}", number(tail)), links)
        });
        assert!((120..150).contains(&pages), "{pages}");
        assert!(trap.unwrap().contains("re-escaping"));
    }

    #[test]
    fn an_empty_calendar_ends_though_it_prints_its_date() {
        let (pages, trap) = crawl("/stats?year=2020", |tail| {
            let year = number(tail);
            (format!("January {year}: no events"), vec![format!("?year={}", year - 1), format!("?year={}", year + 1)])
        });
        assert!(pages < 110, "{pages}");
        assert_eq!(trap.unwrap(), "a calendar with nothing in it, at h.example/stats");
    }

    #[test]
    fn a_pager_that_never_runs_out_ends() {
        let next = |tail: &str| vec![format!("?page={}", number(tail) + 1)];
        assert!(crawl("/list?page=1", |tail| ("No results".into(), next(tail))).0 < 110);
        assert!(
            crawl("/list?page=1", |tail| (format!("No results on page {}.", number(tail)), next(tail))).1.is_some()
        );
    }

    #[test]
    fn real_catalogues_are_whole() {
        let next = |tail: &str, name: &str| {
            Vec::from_iter((number(tail) < 3000).then(|| format!("?{name}={}", number(tail) + 1)))
        };
        assert_eq!(crawl("/item?id=1", |tail| (format!("Item {}", number(tail)), next(tail, "id"))), (3000, None));
        let figures = |tail: &str| (format!("Sales: {}", 5000 + number(tail) * 7), next(tail, "day"));
        assert_eq!(crawl("/stats?day=1", figures), (3000, None));
        let bare_pager = |tail: &str| {
            if tail.starts_with("/list") {
                ("Catalogue".into(), [next(tail, "page"), vec![format!("/item/{}", number(tail))]].concat())
            } else {
                ("Item".into(), vec![])
            }
        };
        assert_eq!(crawl("/list?page=1", bare_pager), (6000, None));
    }

    #[test]
    fn trees_that_repeat_their_names_are_whole() {
        let packages = |tail: &str| match tail.matches('/').count() {
            1 => (String::new(), (0..300).map(|n| format!("pkg{n}/")).collect()),
            2 => (String::new(), vec![tail[1..].into(), "tests/".into()]),
            _ => (String::new(), vec![]),
        };
        assert_eq!(crawl("/", packages), (901, None));
        let archive = |tail: &str| match tail.matches('/').count() {
            1 | 2 => (String::new(), (0..40).map(|n| format!("{n:02}/")).collect()),
            _ => (String::new(), vec![]),
        };
        assert_eq!(crawl("/", archive), (1641, None));
    }
}
