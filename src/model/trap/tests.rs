//! Trap detection against sites that are given as functions.

use std::collections::VecDeque;

use super::*;
use crate::model::link::Link;
use crate::model::url::{CanonicalUrl, url};

/// Crawls a site given as a function from a URL's tail to its text and links.
/// Returns the number of pages fetched and the trap named, if any.
fn crawl(start: &str, site: impl Fn(&str) -> (String, Vec<String>)) -> (usize, Option<String>) {
    let mut queue = VecDeque::from([url(&format!("http://h.example{start}"))]);
    let mut seen: HashSet<_> = queue.iter().cloned().collect();
    let mut digests = HashSet::new();
    let mut runs = HashMap::<String, StaleStreak>::new();
    let mut fetched = 0;
    let mut named = None;
    while let Some(page) = queue.pop_front() {
        fetched += 1;
        assert!(fetched < 30_000, "the crawl does not end");
        let (text, hrefs) = site(&page.as_str()["http://h.example".len()..]);
        let resolve = |href: &String| CanonicalUrl::new(page.as_url().join(href).unwrap(), &[]).unwrap();
        let urls: Vec<_> = hrefs.iter().map(resolve).collect();
        let parts: Vec<_> = urls.iter().map(UrlParts::from).collect();
        let own = UrlParts::from(&page);
        let kind = classify(own, &parts);
        let signature = page_signature(own, kind, &parts, [VisibleContent::Text(&text)].into_iter());
        let link = |url: &CanonicalUrl| Link {
            fingerprint: url.fingerprint(),
            sequel: is_sequel(own, kind, url.into()),
            url: url.clone(),
        };
        let mut links: Vec<_> = urls.iter().map(link).collect();
        links.retain(|link| !seen.contains(&link.url));
        let gave_links = links.iter().any(|link| !link.sequel);
        let run = runs.entry(signature.family.clone()).or_default();
        if links.iter().any(|link| link.sequel)
            && let Some(trap) = run.observe(&signature, gave_links, |digest| digests.insert(digest))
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
        assert!(pages < 200, "{hrefs:?}: {pages}");
        assert!(trap.is_some(), "{hrefs:?}: {pages}");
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
    assert!(crawl("/list?page=1", |tail| (format!("No results on page {}.", number(tail)), next(tail))).1.is_some());
}

#[test]
fn pagers_and_calendars_that_vary_only_in_their_numbers_end_at_last() {
    let window = |tail: &str| {
        (format!("Page {}", number(tail)), [1, 2].map(|step| format!("?page={}", number(tail) + step)).into())
    };
    let offsets = |tail: &str| {
        (format!("Showing {} to {}", number(tail), number(tail) + 20), vec![format!("?from={}", number(tail) + 20)])
    };
    let timed =
        |tail: &str| (format!("Made in 0.{}s", number(tail) * 7919), vec![format!("?year={}", number(tail) + 1)]);
    for (_, trap) in [crawl("/list?page=1", window), crawl("/list?from=0", offsets), crawl("/events?year=2020", timed)]
    {
        assert!(trap.unwrap().contains("differ only by number"));
    }
}

#[test]
fn a_calendar_of_empty_grids_ends() {
    let (pages, trap) = crawl("/cal?month=24000", |tail| {
        let days: Vec<_> = (1..=28 + number(tail) % 4).map(|day| day.to_string()).collect();
        (format!("Mon Tue Wed {}", days.join(" ")), vec![format!("?month={}", number(tail) + 1)])
    });
    assert!(pages < 110, "{pages}");
    assert!(trap.is_some(), "{pages}");
}

#[test]
fn pages_that_link_each_other_with_a_fresh_token_end() {
    let (pages, trap) = crawl("/a", |tail| {
        let token = Fingerprint::of(tail.as_bytes()).0.map(|byte| format!("{byte:02x}")).concat();
        (format!("Page {}", &tail[..2]), ["a", "b", "c"].map(|page| format!("/{page}?s={token}")).into())
    });
    assert!(pages < 1500, "{pages}");
    assert!(trap.is_some(), "{pages}");
}

#[test]
fn dated_pages_of_small_numbers_are_whole() {
    let draws = |tail: &str| {
        let balls =
            Fingerprint::of(tail.as_bytes()).0[..6].iter().map(|byte| (byte % 49).to_string()).collect::<Vec<_>>();
        (
            balls.join(" "),
            Vec::from_iter((number(tail) < 1000).then(|| format!("?year=2024&page={}", number(tail) + 1))),
        )
    };
    assert_eq!(crawl("/draws?year=2024&page=1", draws), (1000, None));
}

#[test]
fn real_catalogues_are_whole() {
    let next =
        |tail: &str, name: &str| Vec::from_iter((number(tail) < 3000).then(|| format!("?{name}={}", number(tail) + 1)));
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
    let sources = |tail: &str| match tail.matches('/').count() {
        1 => (String::new(), (0..100).map(|n| format!("project{n}/src/")).collect()),
        3 => (String::new(), vec!["src/".into()]),
        _ => (String::new(), vec![]),
    };
    assert_eq!(crawl("/", sources), (201, None));
    let archive = |tail: &str| match tail.matches('/').count() {
        1 | 2 => (String::new(), (0..40).map(|n| format!("{n:02}/")).collect()),
        _ => (String::new(), vec![]),
    };
    assert_eq!(crawl("/", archive), (1641, None));
}
